"""A mode that leaves a run's arithmetic alone, but settles what rounding alone could flip."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from attnparity import _core
from attnparity.promoting.journal import Journal, address_of
from attnparity.replacing import replaced

NEAR_TIE = 1 / _core.FAR_ABOVE
"""The widest gap, over the largest value on offer, that rounding is taken to close."""

_SAMPLE_ELEMS = 1024
_COMPARISONS = ("gt", "ge", "lt", "le")
_SELECTIONS = (*_COMPARISONS, "topk", "sort", "argmax", "argmin", "max", "min")
_DRAWS = ("rand", "normal", "bernoulli", "uniform", "multinomial", "exponential", "poisson", "native_dropout")


@dataclass(frozen=True)
class Choice:
    """The indices that an operation selected, the outcomes of a comparison, or the numbers that it drew."""

    name: str
    value: Tensor
    is_exact: bool
    """It compares whole numbers, such as positions, between which there is no near tie."""
    offered: Tensor | None = None
    """A sample of the values among which it chose."""
    near_tie: float = NEAR_TIE
    """The widest gap across which it is forced on another run."""

    @property
    def is_drawn(self) -> bool:
        return self.name not in _SELECTIONS


@dataclass(frozen=True)
class Facts:
    name: str
    written: tuple[tuple[int, str], ...]
    """The positions and names of the arguments that it changes."""
    is_view: bool
    is_composite: bool
    """A mode meets these only under inference_mode."""
    is_seeded: bool
    is_draw: bool


@functools.cache
def facts_of(op: Any) -> Facts:
    name, arguments = op.overloadpacket.__name__, op._schema.arguments
    written = tuple(
        (place, each.name)
        for place, each in enumerate(arguments)
        if (each.alias_info and each.alias_info.is_write) or each.name in ("running_mean", "running_var")
    )
    is_composite = op.namespace == "aten" and name != "scaled_dot_product_attention" and op._can_decompose()
    is_view, is_seeded = op.is_view or torch.Tag.inplace_view in op.tags, torch.Tag.nondeterministic_seeded in op.tags
    return Facts(name, written, is_view, is_composite, is_seeded, is_draw=is_seeded and name.startswith(_DRAWS))


def tensors_among(values: Any) -> Iterator[Tensor]:
    """In an operator's arguments or results."""
    for value in values if isinstance(values, tuple | list) else (values,):
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from tensors_among(value)


def written_by(facts: Facts, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    return list(
        tensors_among([args[place] if place < len(args) else kwargs.get(name) for place, name in facts.written])
    )


def _is_whole(value: Tensor | float) -> bool:
    return not (torch.as_tensor(value, dtype=torch.float64) % 1 > 0).any()


def _new_outside_modes(kind: type[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    with _disable_current_modes():
        return Tensor.__new__(kind, *args, **kwargs)


def making_causal_bias() -> AbstractContextManager[object]:
    """PyTorch cannot construct that subclass under a dispatch mode."""
    return replaced(CausalBias, "__new__", _new_outside_modes)


class Steering(TorchDispatchMode):
    """It records the run's choices, or forces those of another run on it. A softmax over no key gives 0.

    It also tells `journal` of each storage from before the run that it writes to, and of the generators that it uses.
    """

    def __init__(self, journal: Journal | None = None, forced: Sequence[Choice] = ()) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.choices: list[Choice] = []
        self.has_empty_rows = False
        self.largest_gap = 0.0
        """Between a value that it was forced to select and the one that it would have, over the largest on offer."""
        self.dtypes: set[torch.dtype] = set()
        self.is_paused = False
        self.is_in_attention = False
        """Other runs compute attention in other ways, so its choices are not counted."""
        self._forced = forced
        self._journal = journal or Journal()
        self._fresh = {0}

    def paused(self) -> AbstractContextManager[None]:
        """For the work of attnparity's own, which is no part of the run."""
        return replaced(self, "is_paused", True)

    def is_older(self, tensor: Tensor) -> bool:
        """Whether its storage is from before the run."""
        return address_of(tensor) not in self._fresh

    def will_write(self, tensor: Tensor) -> None:
        self.dtypes.add(tensor.dtype)
        if self.is_older(tensor):
            self._journal.keep_contents(tensor)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        facts, kwargs = facts_of(op), kwargs or {}
        if self.is_paused:
            return op(*args, **kwargs)
        if facts.is_composite:
            TorchDispatchMode.__enter__(self)  # type: ignore[no-untyped-call]
            try:
                return op.decompose(*args, **kwargs)
            finally:
                TorchDispatchMode.__exit__(self, None, None, None)  # type: ignore[no-untyped-call]
        if facts.is_view:
            return op(*args, **kwargs)
        for value in (*args, *kwargs.values()) if facts.is_seeded else ():
            if isinstance(value, torch.Generator):
                self._journal.keep_generator(value)
        result = self.compute(op, facts, args, kwargs)
        if facts.name == "_softmax" and result.numel() > 0 and not result.is_nested:
            is_empty = args[0].amax(args[1], keepdim=True) <= _core.HIDING_BIAS
            self.has_empty_rows |= bool(is_empty.any())
            return result.masked_fill_(is_empty, 0)
        if facts.is_draw or (facts.name in _SELECTIONS and args[0].is_floating_point() and not self.is_in_attention):
            self._choose(op, facts, args, kwargs, list(tensors_among(result)))
        return result

    def compute(self, op: Any, facts: Facts, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        for tensor in written_by(facts, args, kwargs):
            self.will_write(tensor)
        result = op(*args, **kwargs)
        for tensor in () if facts.written else tensors_among(result):
            self._fresh.add(address_of(tensor))
            self.dtypes.add(tensor.dtype)
        return result

    def _choose(
        self, op: Any, facts: Facts, args: Sequence[Any], kwargs: dict[str, Any], results: list[Tensor]
    ) -> None:
        chosen = results[-1]
        if not facts.is_draw and chosen.is_floating_point():  # The largest value alone, which does not jump.
            return
        forced = self._forced[len(self.choices)] if len(self.choices) < len(self._forced) else None
        is_exact = facts.name in _COMPARISONS and all(map(_is_whole, args))
        offered = None if facts.is_draw or is_exact or args[0].is_nested else _sample(args[0])
        self.choices.append(Choice(facts.name, chosen.clone(), is_exact, offered))
        if (
            forced is None
            or (forced.name, forced.value.shape) != (facts.name, chosen.shape)
            or facts.name == "native_dropout"
        ):
            return
        if not facts.is_draw and not torch.equal(chosen, forced.value):
            own, other = _alternatives(op, facts, args, kwargs, chosen, forced.value)
            gap = _gap(own, other, args[0])
            self.largest_gap = max(self.largest_gap, gap)
            if not gap <= forced.near_tie:
                return
            if len(results) == 2:
                results[0].copy_(other)
        chosen.copy_(forced.value)


def _sample(values: Tensor) -> Tensor:
    """Masked values all count as one."""
    return values.detach().flatten()[:: 1 + values.numel() // _SAMPLE_ELEMS].double().clamp(min=_core.HIDING_BIAS)


def moved(before: Choice, after: Choice) -> float:
    """The largest change of a value on offer between two runs, over the largest on offer."""
    a, b = before.offered, after.offered
    return _gap(a, b, a) if a is not None and b is not None and len(a) == len(b) > 0 else 0


def _alternatives(
    op: Any, facts: Facts, args: Sequence[Any], kwargs: dict[str, Any], own: Tensor, other: Tensor
) -> tuple[Tensor, Tensor]:
    """The values between which two outcomes of a choice decide differently."""
    if facts.name in _COMPARISONS:
        return args[0], torch.where(own == other, args[0], args[1])
    named = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    axis = named.get("dim", None if facts.name.startswith("arg") else -1)
    offered = args[0].flatten() if axis is None else args[0]
    return _selected(offered, axis or 0, own), _selected(offered, axis or 0, other)


def _selected(offered: Tensor, axis: int, indices: Tensor) -> Tensor:
    along = (
        indices.flatten() if offered.ndim == 1 else indices if indices.ndim == offered.ndim else indices.unsqueeze(axis)
    )
    return offered.gather(axis, along).reshape(indices.shape)


def _gap(own: Tensor, other: Tensor, offered: Tensor) -> float:
    gap = torch.where(own == other, 0, own.double() - other.double()).abs().nan_to_num(math.inf, math.inf).max()
    largest = torch.where(offered > _core.HIDING_BIAS, offered.abs(), 0).nan_to_num(0, 0).max()
    return float(gap and gap / largest)
