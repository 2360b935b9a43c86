"""Finds which weights a call kept, and leaves its results and the random state as the call left them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from attnparity.live.copies import in_use
from attnparity.live.dropout import kept_weights
from attnparity.live.seen import Kind, Seen
from attnparity.promoting.journal import address_of
from attnparity.random_state import RandomState, random_state_kept
from attnparity.torch_tensors import bits
from attnparity.watching.reading import NO_DROPOUT, Unreadable, call_of

_MOST_WEIGHTS = 2**27
_MOST_CALLS = 64


def _obstacle(seen: Seen, before: RandomState) -> str | None:
    (batch, heads, queries, keys), mask = call_of(in_use(seen.stated)).shape, seen.stated.options.get("attn_mask")
    if seen.kind is Kind.OPERATOR:
        return "is made by compiled code"
    if not before.has_torch_moved():  # More calls might move a generator that cannot be put back.
        return "draws nothing from PyTorch's generator"
    if batch * heads * queries * keys > _MOST_WEIGHTS or keys > _MOST_CALLS * seen.stated.v.shape[-1]:
        return "is too large for its mask to be read"
    is_argument = any(mask is x for x in (*seen.args, *seen.kwargs.values()))
    if isinstance(mask, Tensor) and mask.is_floating_point() and not is_argument:
        adds = (mask != 0) & (mask > torch.finfo(mask.dtype).min)
        return "has a bias under which a kept weight may look dropped" if adds.any() else None
    return None


def _results(seen: Seen, returned: Any) -> list[Tensor]:
    return [x for x in tree_leaves((returned, seen.stated.out)) if isinstance(x, Tensor) and address_of(x)]


class Replay:
    """Right after the call. The program is to get `returned`, whether or not the mask is found."""

    def __init__(self, seen: Seen, before: RandomState, returned: Any) -> None:
        self.returned = returned
        self._seen, self._before, self._after = seen, before, RandomState(seen.stated.q.device)
        self._is_overwritten = False

    def kept(self) -> Tensor:
        """Raises Unreadable, ValueError or WrongRate."""
        seen = self._seen
        if seen.kept is not None:
            return seen.kept
        if obstacle := _obstacle(seen, self._before):
            raise Unreadable(f"has attention dropout, and {obstacle}", NO_DROPOUT)
        values = [bits(x).clone() for x in _results(seen, self.returned)]
        with random_state_kept(seen.stated.q.device):
            self._before.restore()
            try:
                return kept_weights(replace(seen, function=self._again))
            finally:
                if self._is_overwritten:  # It has a buffer of its own, whose place in autograd's graph is lost too.
                    self.returned = seen.run()
                for result, value in zip(_results(seen, self.returned), values, strict=True):
                    if not torch.equal(bits(result), value):
                        bits(result.data).copy_(value)

    def _again(self, probe: Seen) -> Any:
        try:
            returned = self._seen.function(probe)
        except Exception as error:
            raise Unreadable(f"has attention dropout, and cannot be made again: {error}", NO_DROPOUT) from error
        real = set(map(address_of, _results(self._seen, self.returned)))
        self._is_overwritten |= not real.isdisjoint(map(address_of, _results(probe, returned)))
        if self._after.has_torch_moved():
            raise Unreadable("has attention dropout, and draws other numbers when it is made again", NO_DROPOUT)
        return returned
