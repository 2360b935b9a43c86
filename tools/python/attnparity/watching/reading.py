"""Turns a call that was seen into a problem for the core, or says why it cannot be read."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from attnparity import _core
from attnparity.call import Call
from attnparity.conventions import Stated
from attnparity.functions import exact_attention
from attnparity.live.seen import MISREADINGS, Kind, Seen
from attnparity.promoting.promotion import Promotion
from attnparity.random_state import random_state_kept
from attnparity.tensors import from_core, to_core

NO_DROPOUT = "Call model.eval() first."
_SAME_FUNCTION = 2**-20
"""In fp64. It is above a constant that was typed in fp32, and below what the judge could see."""
_TRIED_QUERIES = 32


class Unreadable(Exception):
    """A call whose meaning is not known. Its text follows "the call"."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


def call_of(stated: Stated, out: Tensor | None = None) -> Call:
    try:
        call = Call(stated.q, stated.k, stated.v, stated.options, out)
        call.masks.require_agreement()
    except (TypeError, ValueError) as error:
        raise Unreadable(f"cannot be read: {error}") from error
    return call


def output_of(seen: Seen, returned: Any) -> Tensor:
    """As `check` takes it beside `seen.stated`."""
    stated = seen.stated
    q, given = stated.q, seen.own_output(returned)
    try:
        out, _ = seen.convention.outputs(stated, returned)
        if out.ndim == q.ndim and out.shape[-2:] == (q.shape[-2], stated.v.shape[-1]):
            return out
    except (ValueError, IndexError, RuntimeError) as error:
        if stated.frame is not None:
            raise Unreadable(f"cannot be read: {error}") from error
    got = list(given.shape) if isinstance(given, Tensor) else type(given).__name__
    raise Unreadable(
        f"returns {got}, which does not fit a q of {list(q.shape)} by the convention {seen.convention.name}"
    )


def live_rows(call: Call, mask: _core.Mask) -> Tensor:
    """It broadcasts to the output."""
    if "q" not in call.scattered:
        rows: Tensor = call.as_given(_core.live_rows(mask))
        return rows
    rows = from_core(_core.live_rows(mask).contiguous(), call.given["q"]).transpose(1, 2)
    return rows[torch.arange(rows.shape[1], device=rows.device) < lengths_of(call)[0].to(rows.device)[:, None]]


def lengths_of(call: Call) -> tuple[Tensor, Tensor]:
    """How many queries each sequence has, and how many keys."""
    tables: Mapping[str, Any] = call.options
    queries, keys = (
        torch.full(call.shape[:1], padded) if tables.get(name) is None else torch.as_tensor(tables[name]).diff()
        for name, padded in (("cu_seqlens_q", call.shape[2]), ("cu_seqlens_k", call.shape[3]))
    )
    return queries.cpu(), (keys if tables.get("kv_lengths") is None else torch.as_tensor(tables["kv_lengths"])).cpu()


class Reader:
    """It remembers which modules' eager functions compute what their arguments say."""

    def __init__(self, *, takes_dropout: bool = False) -> None:
        self._takes_dropout = takes_dropout
        self._is_plain: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()

    def stated(self, seen: Seen) -> Stated:
        """Raises Unreadable."""
        try:
            stated = seen.stated
        except MISREADINGS as error:
            raise Unreadable(f"does not fit the convention {seen.convention.name}: {error}") from error
        if stated.unread:
            remedy = "Give it a convention, or a wrapper with SDPA's keywords."
            raise Unreadable(
                f"has {' and '.join(stated.unread)}, which the convention {seen.convention.name} does not know", remedy
            )
        if stated.dropout and not self._takes_dropout:
            raise Unreadable("has attention dropout, and which weights it kept is not known", NO_DROPOUT)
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
                self._is_plain[module] = any(_distance_in_fp64(call) <= _SAME_FUNCTION for call in _trials(seen))
        return self._is_plain[module]


def _trials(seen: Seen) -> Iterator[Seen]:
    """A long call's last queries are quick to try, and see the most. Only some functions take them alone."""
    q, k, v = seen.inputs
    if (length := q.shape[-2]) > 4 * _TRIED_QUERIES:
        last = seen.changed(lambda x: x[..., -_TRIED_QUERIES:, :] if x.ndim == 4 and x.shape[-2] == length else x)
        yield last.with_inputs(last.inputs[0], k, v)
    yield seen


def _distance_in_fp64(seen: Seen) -> float:
    """Of the function from the reference, on seeded inputs: the call's own may be 0, or NaN."""
    generator = torch.Generator().manual_seed(0)
    drawn = (torch.randn(x.shape, generator=generator, dtype=torch.float32, device="cpu") for x in seen.inputs)
    q, k, v = (x.to(seen.inputs[0].device, torch.float64) for x in drawn)  # To draw in fp64 takes far longer.
    wide = seen.with_inputs(q * 4, k, v)  # Large enough scores for a softcap to show.
    if "dropout" in wide.kwargs:
        wide = replace(wide, kwargs={**wide.kwargs, "dropout": 0.0})
    try:
        with random_state_kept(q.device), Promotion():
            out = output_of(wide, wide.run())
        call = call_of(wide.stated)
        expected = exact_attention(call, call.unaudited_problem)
        error = torch.where(live_rows(call, _core.effective_mask(call.unaudited_problem)), out - expected, 0)
    except (RuntimeError, Unreadable):
        return float("inf")
    return float(error.norm() / expected.norm().clamp_min(1e-300))


def core_output(call: Call, out: Tensor) -> _core.Tensor:
    return call.like_output(out.detach(), "its output")


def mask_of(shape: list[int], visible: Tensor) -> _core.Mask:
    return _core.Mask.from_boolean(shape, to_core(visible, "a mask"))
