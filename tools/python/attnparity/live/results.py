"""Finds the LSE among what a call returned."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from attnparity.adapter import items_of
from attnparity.call import Call
from attnparity.live.seen import Kind, Seen
from attnparity.lse import LseGuesser


def _guessed(second: Tensor, out: Tensor, call: Call) -> Tensor | None:
    """None if its shape is also that of the weights, or of an LSE with its tokens first."""
    _, heads, queries, keys = call.shape
    if second.shape[-2:] in ((queries, keys), (keys, queries)) or keys == 1 or heads == queries > 1:
        return None
    lse = second if second.shape == out.shape[:-1] else LseGuesser().guess(second, call.shape, out.shape[-1])
    return None if lse is None else lse.reshape(out.shape[:-1])


def lse_of(seen: Seen, returned: Any, call: Call) -> tuple[Tensor | None, str]:
    """As `check` takes it; or what is left unjudged, if anything. SDPA names none, so there it goes by its shape."""
    convention, stated = seen.convention, seen.stated
    (out, lse), second = convention.outputs(stated, returned), convention.results(returned)[1]
    if second is not None and stated.lse_caveat:
        return None, f"the LSE {stated.lse_caveat}"
    is_unnamed = convention.name == "sdpa" and seen.kind is Kind.FUNCTION  # An operator's extras are its own affair.
    if second is None and is_unnamed:
        second = next((x for x in items_of(returned)[1:] if isinstance(x, Tensor)), None)
        lse = None if second is None else _guessed(second, out, call)
    if second is None:
        return None, ""
    if lse is not None and not (lse.ndim == out.ndim and call.shape[3] == 1):  # Else it may be the weights.
        try:
            call.like_lse(lse)
            return lse, ""
        except (TypeError, ValueError):
            pass
    return None, f"what {seen.name} returns after its output, which cannot be taken for an LSE"
