"""Finds the windows, and the lengths of keys, that say exactly what a mask says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
from torch import Tensor

_FAR = 1 << 40


@dataclass(frozen=True)
class Band:
    """Inclusive distances from the diagonal. None is open."""

    left: int | None
    right: int | None
    keys: tuple[range, ...]
    """Those of each sequence that it is a band over. The others are hidden."""

    @property
    def is_causal(self) -> bool:
        return self.right == 0

    @property
    def window(self) -> tuple[int, int]:
        return -1 if self.left is None else self.left, -1 if self.right is None else self.right

    @property
    def kv_lengths(self) -> list[int]:
        return [len(span) for span in self.keys]


def _column(values: Sequence[int]) -> Tensor:
    return torch.tensor(values, device="cpu")[:, None, None]


class Rows:
    """The first key, the last and the count that each row sees, as [batch, heads or 1, queries]."""

    def __init__(self, visible: Tensor, q_lengths: Sequence[int], kv_lengths: Sequence[int], q_len: int) -> None:
        marks = visible.to(torch.uint8)
        self._q_lengths, self._kv_lengths = _column(q_lengths), kv_lengths
        self._queries = torch.arange(q_len, device="cpu")
        self._exists = self._queries < self._q_lengths
        self._count = marks.sum(-1) * self._exists
        self._first, self._last = marks.argmax(-1), marks.shape[3] - 1 - marks.flip(-1).argmax(-1)
        self._is_live = self._count > 0

    @property
    def has_empty_row(self) -> bool:
        return bool((self._exists & ~self._is_live).any())

    def live_queries(self) -> list[range] | None:
        """Of each sequence, those that see a key. None unless there are some, and they lie together in all heads."""
        starts = self._is_live[:, 0].to(torch.uint8).argmax(-1)[:, None, None]
        ends = starts + self._is_live[:, :1].sum(-1, keepdim=True)
        if not self._is_live.any() or (self._is_live != (self._queries >= starts) & (self._queries < ends)).any():
            return None
        return list(map(range, starts.flatten().tolist(), ends.flatten().tolist()))

    @cached_property
    def is_masked(self) -> bool:
        return not self._match(Band(None, None, tuple(map(range, self._kv_lengths))), self._queries)

    def bands(self, alignment: str, *, cuts_starts: bool = False, cuts_ends: bool = False) -> Iterator[Band]:
        """The plainest first. Where keys may be cut off, those that no query sees are, if that makes it a band."""
        seen_from = self._first.where(self._is_live, _FAR).amin((1, 2)).tolist()
        seen_to = (self._last + 1).where(self._is_live, 0).amax((1, 2)).tolist()
        tried = set()
        for cut_start, cut_end in product((False, True)[: 1 + cuts_starts], (False, True)[: 1 + cuts_ends]):
            ends = seen_to if cut_end else self._kv_lengths
            starts = [min(start, end) * cut_start for start, end in zip(seen_from, ends, strict=True)]
            origin = _column(starts) if alignment == "top-left" else _column(ends) - self._q_lengths
            if (keys := tuple(map(range, starts, ends))) not in tried:
                tried.add(keys)
                yield from self._over(keys, self._queries + origin)

    def _over(self, keys: tuple[range, ...], diagonal: Tensor) -> Iterator[Band]:
        left = int((diagonal - self._first).where(self._is_live, 0).max().clamp_min(0))
        right = int((self._last - diagonal).where(self._is_live, 0).max().clamp_min(0))
        widest = max(left, right)  # Some libraries have only windows that are alike on both sides.
        for sides in dict.fromkeys([*product((None, left), (None, right)), (widest, widest)]):
            if self._match(band := Band(*sides, keys), diagonal):
                yield band

    def _match(self, band: Band, diagonal: Tensor) -> bool:
        starts, ends = _column([span.start for span in band.keys]), _column([span.stop for span in band.keys])
        first = torch.maximum(diagonal - (_FAR if band.left is None else band.left), starts)
        last = torch.minimum(diagonal + (_FAR if band.right is None else band.right), ends - 1)
        count = (last - first + 1).clamp_min(0) * self._exists
        return bool(((self._count == count) & (~self._is_live | (self._first == first) & (self._last == last))).all())
