"""Turns a call that was seen into a problem for the core, and stands in for it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, cast

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from attnparity import _core
from attnparity.autograd import recorded
from attnparity.call import Call
from attnparity.conventions import Stated
from attnparity.functions import attention, exact_attention
from attnparity.options import Options
from attnparity.promoting.promotion import Promotion
from attnparity.tensors import from_core, to_core
from attnparity.watching.seen import Kind, Seen

_SAME_FUNCTION = 2**-20
"""In fp64. It is above a constant that was typed in fp32, and below what the judge could see."""


class Unreadable(Exception):
    """A call whose meaning is not known. Its text follows "the call"."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


def changed(stated: Stated, change: Callable[[Tensor], Tensor]) -> Stated:
    options = {name: change(x) if type(x) in (Tensor, torch.nn.Parameter) else x for name, x in stated.options.items()}  # type: ignore[arg-type]
    return replace(stated, q=change(stated.q), k=change(stated.k), v=change(stated.v), options=cast(Options, options))


def snapshot(tensor: Tensor) -> Tensor:
    """A copy, in which a broadcast axis stays one."""
    stored = tensor.detach()[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())]
    return stored.clone().expand(tensor.shape)


def call_of(stated: Stated, out: Tensor | None = None) -> Call:
    try:
        call = Call(stated.q, stated.k, stated.v, stated.options, out)
        call.masks.require_agreement()
    except (TypeError, ValueError) as error:
        raise Unreadable(f"cannot be read: {error}") from error
    return call


def output_of(seen: Seen, returned: Any) -> Tensor:
    """With SDPA's axes."""
    out = seen.convention.results(returned)[0]
    q, _, v = (seen.stated.q, seen.stated.k, seen.stated.v)
    turned = seen.convention.turned(out) if isinstance(out, Tensor) and out.ndim == q.ndim else out
    if not isinstance(turned, Tensor) or turned.shape[-2:] != (q.shape[-2], v.shape[-1]) or turned.ndim != q.ndim:
        got = list(out.shape) if isinstance(out, Tensor) else type(out).__name__
        raise Unreadable(
            f"returns {got}, which does not fit a q of {list(q.shape)} by the convention {seen.convention.name}"
        )
    return turned


def live_rows(call: Call, mask: _core.Mask) -> Tensor:
    """It broadcasts to the output."""
    rows: Tensor = call.as_given(_core.live_rows(mask))
    return rows


class Reader:
    """It remembers which modules' eager functions compute what their arguments say."""

    def __init__(self) -> None:
        self._is_plain: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()

    def stated(self, seen: Seen) -> Stated:
        """Raises Unreadable."""
        try:
            stated = seen.stated
        except (TypeError, AttributeError, IndexError, RuntimeError) as error:
            raise Unreadable(f"does not fit the convention {seen.convention.name}: {error}") from error
        if stated.unread:
            remedy = "Give it a convention, or a wrapper with SDPA's keywords."
            raise Unreadable(
                f"has {' and '.join(stated.unread)}, which the convention {seen.convention.name} does not know", remedy
            )
        if stated.dropout:
            raise Unreadable(
                "has attention dropout, and which weights it kept is not known", "Call model.eval() first."
            )
        if seen.kind is Kind.EAGER and not self._follows_arguments(seen):
            raise Unreadable("computes something else than its arguments say", "Compare whole runs with ap.compare.")
        return stated

    def _follows_arguments(self, seen: Seen) -> bool:
        """A boolean mask, which eager code adds to its scores, is a mistake for the judge to find."""
        mask = seen.stated.options.get("attn_mask")
        if mask is not None and not mask.is_floating_point():
            return True
        module = seen.args[0]
        if module not in self._is_plain:
            with _disable_current_modes(), torch.no_grad(), torch.autocast(seen.stated.q.device.type, enabled=False):
                self._is_plain[module] = _distance_in_fp64(seen) <= _SAME_FUNCTION
        return self._is_plain[module]


def _distance_in_fp64(seen: Seen) -> float:
    """Of the function from the reference, on seeded inputs: the call's own may be 0, or NaN."""
    generator = torch.Generator().manual_seed(0)
    q, k, v = (
        torch.randn(x.shape, generator=generator, dtype=torch.float64, device="cpu").to(x.device) for x in seen.inputs
    )
    wide = seen.with_inputs(q * 4, k, v)  # Large enough scores for a softcap to show.
    try:
        with Promotion():
            out = output_of(wide, wide.run())
        call = call_of(wide.stated)
        expected = exact_attention(call, call.unaudited_problem)
        error = torch.where(live_rows(call, _core.effective_mask(call.unaudited_problem)), out - expected, 0)
    except (RuntimeError, Unreadable):
        return float("inf")
    return float(error.norm() / expected.norm().clamp_min(1e-300))


def _refuse_gradient(*_: object) -> NoReturn:
    raise NotImplementedError("the LSE of a stand-in has no gradient")


def returning(seen: Seen, call: Call, out: Tensor) -> Any:
    """What the function would return, with the output's memory in the order of q's, as kernels have it."""
    q = seen.stated.q
    if seen.convention.turned(out) is not out:
        out = seen.convention.turned(out).contiguous()
    elif q.ndim == 4 and q.stride(1) < q.stride(2):
        out = out.transpose(1, 2).contiguous().transpose(1, 2)

    def lse() -> Tensor:
        exact = from_core(_core.Oracle(call.unaudited_problem).lse(), q).to(
            torch.promote_types(out.dtype, torch.float32)
        )
        result: Tensor = recorded(lambda: exact, _refuse_gradient, call.given)
        return result

    return seen.convention.returning(out, lse, seen.arguments[1])


def through_backend(backend: str, seen: Seen) -> Any:
    """Raises ValueError if the backend does not support the call."""
    stated = seen.stated
    call = call_of(stated)
    if backend == "reference":  # It also has the gradients of a bias.
        return returning(seen, call, exact_attention(call, call.unaudited_problem).to(call.given["q"].dtype))
    return returning(seen, call, attention(stated.q, stated.k, stated.v, backend=backend, **stated.options))


def core_output(call: Call, out: Tensor) -> _core.Tensor:
    return call.like_output(out.detach(), "its output")


def mask_of(shape: list[int], visible: Tensor) -> _core.Mask:
    return _core.Mask.from_boolean(shape, to_core(visible, "a mask"))
