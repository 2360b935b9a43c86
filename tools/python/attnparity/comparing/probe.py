"""Measures which keys an implementation attends to."""

from __future__ import annotations

import operator
from dataclasses import replace

import torch

from attnparity import _core
from attnparity.call import Call
from attnparity.live.seen import Kind, Seen
from attnparity.watching.reading import mask_of, output_of

CHEAP_PROBE_CALLS = 4


def has_plain_inputs(seen: Seen) -> bool:
    """Others can take their place: they are the stated ones, dense, and with SDPA's axes."""
    stated = seen.stated
    is_stored = stated.options.keys() & {"layout", *_core.storage_names()} or stated.out is not None
    return not is_stored and all(map(operator.is_, (stated.q, stated.k, stated.v), seen.inputs))


def probe_calls(seen: Seen) -> int:
    """How many calls `keys_seen` makes."""
    return -(-seen.stated.k.shape[-2] // seen.stated.v.shape[-1])


def _without_bias(seen: Seen) -> Seen:
    return replace(
        seen,
        kwargs={
            key: torch.zeros_like(x) if key == "position_bias" and x is not None else x
            for key, x in seen.kwargs.items()
        },
    )


def can_probe(seen: Seen) -> bool:
    """A mask that also adds to the scores can starve a visible key of weight."""
    if not has_plain_inputs(seen):
        return False
    options = _without_bias(seen).stated.options
    mask = options.get("attn_mask")
    adds = mask is not None and mask.is_floating_point() and bool(((mask != 0) & (mask > _core.HIDING_BIAS)).any())
    return seen.kind is not Kind.OPERATOR and seen.inputs[0].ndim == 4 and not adds and options.get("score_mod") is None


@torch.no_grad()
def keys_seen(seen: Seen, call: Call) -> _core.Mask:
    """May raise NoOutput.

    With Q = 0, every key that a row sees has the same weight. With a 1 in V's channel c at key c alone, channel c of
    the output is that key's weight, and exactly 0 if it is hidden. One call reads as many keys as V has channels.
    """
    q, k, v = seen.inputs
    keys, channels = v.shape[2:]
    weights = []
    for first in range(0, keys, channels):
        marks = torch.zeros_like(v)
        marks[:, :, first:].diagonal(dim1=2, dim2=3).fill_(1)
        flat = _without_bias(seen).with_inputs(torch.zeros_like(q), torch.zeros_like(k), marks)
        weights.append(output_of(flat, flat.run())[..., : keys - first] > 0)
    return mask_of(call.shape, torch.cat(weights, dim=-1))
