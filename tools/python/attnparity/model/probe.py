"""Measures which keys an implementation attends to."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from attnparity.model.call import Call
from attnparity.model.implementations import Implementation


def probe_calls(call: Call) -> int:
    """How many calls `keys_seen` makes."""
    return -(-call.k.shape[2] // call.v.shape[3])


def can_probe(call: Call) -> bool:
    """A mask that also adds to the scores can starve a visible key of weight."""
    return call.visible_and_added[1] is None


def keys_seen(implementation: Implementation, call: Call) -> Tensor:
    """Boolean [B, Hq, Lq, Lk]. May raise NoOutput.

    With Q = 0, every key that a row sees has the same weight. With a 1 in V's channel c at key c alone, channel c of
    the output is that key's weight, and exactly 0 if it is hidden. One call reads as many keys as V has channels.
    """
    options = {
        key: torch.zeros_like(x) if key == "position_bias" and x is not None else x for key, x in call.options.items()
    }
    flat = replace(call, q=torch.zeros_like(call.q), options=options)
    keys, channels = call.v.shape[2:]
    seen = []
    for first in range(0, keys, channels):
        marks = torch.zeros_like(call.v)
        marks[:, :, first:].diagonal(dim1=2, dim2=3).fill_(1)
        seen.append(implementation.attend(replace(flat, v=marks))[..., : keys - first] > 0)
    return call.without_padding(torch.cat(seen, dim=-1))
