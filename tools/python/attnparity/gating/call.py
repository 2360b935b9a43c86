"""One call of a function on a case, in the arguments of its convention."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable, as_no_output, items_of, tensor_output
from attnparity.conventions import Convention
from attnparity.conventions.convention import Library
from attnparity.conventions.stated import Slots
from attnparity.conventions.writing.arguments import keywords_from, tensors_in, turned_on
from attnparity.conventions.writing.case import Case, Declared, on_the_cpu
from attnparity.conventions.writing.memory import poison
from attnparity.gating.fresh_memory import fresh_memory_poisoned
from attnparity.random_state import random_state_kept
from attnparity.torch_tensors import bits, is_quantised


@dataclass(frozen=True)
class Callee:
    fn: Callable[..., Any]
    convention: Convention
    declared: Declared
    device: torch.device
    library: Library | None = None
    """The one that `fn` belongs to."""
    emulated_as: str | None = None
    """If its calls are emulated: the report's name for the device."""

    @property
    def asking_for_lse(self) -> dict[str, Any]:
        """The keyword that does, unless it has none or returns the LSE anyway."""
        flags = {name: value for name, value in self.convention.asks_for_lse.items() if name in self.declared}
        is_on = any(self.declared[name] == value for name, value in flags.items())
        return {} if is_on else dict(list(flags.items())[:1])


@dataclass(frozen=True)
class Returned:
    out: Tensor
    """With the axes of the operand q."""
    lse: Tensor | None
    """The one that the convention names."""
    extras: Sequence[Any]
    """All that follows the output."""


class CaseCall:
    """Raises NotImplementedError if the convention, the function's signature or its library cannot take the case."""

    def __init__(self, callee: Callee, problem: _core.Problem, *, with_grad: bool, causal_beside_mask: bool) -> None:
        convention = callee.convention
        assert convention.write is not None
        self.problem, self._callee, self._seed = problem, callee, problem.dropout_seed
        with on_the_cpu():
            self.case = case = Case(
                problem,
                callee.declared,
                callee.device,
                convention.layout,
                convention.alignment,
                with_grad=with_grad,
                causal_beside_mask=causal_beside_mask,
                takes_empty_rows=convention.defines_empty_rows,
            )
            _require_within_limits(callee, case)
            written = convention.write(case)
            case.require_all_said(convention.name)
            calls = written if isinstance(written, list) else [written]
            self._calls = [(inputs, keywords_from(keywords, case, convention.defaults)) for inputs, keywords in calls]
        self.written = {name for _, keywords in calls for name in keywords}
        self.turned_on = {name for _, keywords in calls for name in turned_on(keywords, convention.defaults)}
        self.untouchable = Untouchable(self._read_only())
        for name, slots, values in case.appends:
            bits(case.given[name].tensor)[slots] = bits(torch.full_like(values, poison(values.dtype)))

    def _read_only(self) -> dict[str, Any]:
        """Of a large pool, only the pages that take memory."""
        case = self.case
        tensors = {name: x for name, x in tensors_in(self._calls[0][1]).items() if x is not case.out}
        for name in "kv":
            pool, pages = case.given[name].tensor, case.given[name].pages
            label = f"{name}_cache" if case.appends else name
            is_whole = pages is None or len(pages) == len(pool)
            tensors |= {label: pool} if is_whole else {f"{label}[{page}]": pool[page] for page in pages or ()}
        return tensors

    @property
    def tensors(self) -> list[Tensor]:
        """All that the function is given."""
        given = [x for inputs, keywords in self._calls for x in (*inputs, *tensors_in(keywords).values())]
        return [x for x in (*self.leaves, *given) if isinstance(x, Tensor)]

    @property
    def leaves(self) -> list[Tensor]:
        return [self.case.given[name].tensor for name in "qkv"]

    def run(self, more: Mapping[str, Any] | None = None) -> Returned:
        """Raises NoOutput."""
        seeded = nullcontext() if self._seed is None else random_state_kept(self._callee.device, self._seed)
        with as_no_output():
            with seeded, fresh_memory_poisoned([x for x in self.leaves[:1] if not is_quantised(x)]):
                parts = [self._invoke(inputs, {**keywords, **(more or {})}) for inputs, keywords in self._calls]
            for name, slots, values in self.case.appends:
                if not Slots(name, self.case.given[name].tensor, slots, values).is_there():
                    raise NoOutput("crashed", f"it did not append {name} to {name}_cache, from cache_seqlens on")
            self.untouchable.require_unchanged()
        first, lses = parts[0], [part.lse for part in parts if part.lse is not None]
        if len(parts) > 1:
            out = torch.cat([part.out.reshape(-1, *part.out.shape[-2:]) for part in parts])
            lse = torch.cat([x[:, None] if x.ndim == 1 else x for x in lses], -1) if len(lses) == len(parts) else None
            first = Returned(out, lse, first.extras)
        return replace(first, out=first.out.reshape(*self.leaves[0].shape[:-1], self.case.value_dim))

    def _invoke(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> Returned:
        try:
            returned = self._callee.fn(*inputs, **keywords)
        except Exception as error:
            if not (keywords.get("is_causal") and keywords.get("attn_mask") is not None):
                raise
            # PyTorch's own SDPA takes the two together on some paths, and raises a RuntimeError on others.
            raise NotImplementedError("it does not take is_causal beside a mask") from error
        case, q = self.case, inputs[0]
        out, lse = self._callee.convention.results(returned)
        out = tensor_output(out if case.out is None else case.out)
        self.require_wide(out)
        if out.shape != (*q.shape[:-1], case.value_dim):
            raise WrongShape(out, q, out.shape == (*case.shape[:3], case.value_dim))
        extras = items_of(returned)[1:]
        return Returned(out.clone() if len(self._calls) > 1 else out, lse, extras)  # The next may reuse its memory.

    def require_wide(self, result: Tensor) -> None:
        """The judge would allow a narrower result its own, coarser rounding."""
        dtype = self.case.dtype
        if is_quantised(result) or torch.promote_types(result.dtype, dtype) != result.dtype:
            raise NoOutput("crashed", f"it must return q's dtype ({dtype}) or a wider one, got {result.dtype}")

    def padded(self, name: str, result: Tensor) -> Tensor:
        """A result that is laid out as that operand is, as [batch, heads, length, dim]."""
        padded = self.case.given[name].padded
        assert padded is not None
        return padded(result.detach())

    def padded_lse(self, lse: Tensor) -> Tensor | None:
        """None unless it has its library's shape, once its tokens are last."""
        q, (batch, heads, queries, _) = self.leaves[0], self.case.shape
        if q.ndim == 4:  # Some kernels pad its tokens.
            return lse[..., :queries] if lse.ndim == 3 and lse[..., :queries].shape == (batch, heads, queries) else None
        lse = lse[:, None] if lse.ndim == 1 else lse[0] if lse.ndim == 3 and len(lse) == 1 else lse
        return self.padded("q", lse.mT[..., None])[..., 0] if lse.shape == (heads, len(q)) else None


class WrongShape(NoOutput):
    def __init__(self, out: Tensor, q: Tensor, is_bhsd: bool) -> None:
        super().__init__("fail", f"it returned the shape {list(out.shape)} for q of {list(q.shape)}")
        self.out, self.q_shape, self.is_bhsd = out, list(q.shape), is_bhsd

    @property
    def for_the_judge(self) -> Tensor:
        """It fails a wrong shape, but would take one that only a function of another layout should have given."""
        return self.out.detach()[None] if self.is_bhsd else self.out.detach()


def _require_within_limits(callee: Callee, case: Case) -> None:
    limits = {} if callee.library is None else callee.library.limits(case)
    for limit, is_broken in limits.items():
        if is_broken:
            raise NotImplementedError(f"its library {limit}")
