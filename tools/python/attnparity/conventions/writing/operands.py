"""Lays a case's q, k and v out as a function takes them, and brings its results back to [batch, heads, length, dim]."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.axes import CORE_LAYOUT, permutation
from attnparity.conventions.writing.memory import among_spare_rows, private_pool, private_view, token_major
from attnparity.tensors import to_torch
from attnparity.torch_tensors import bits

_JUNK = 96
"""Every dtype holds it, and a key or a value of this size cannot go unnoticed."""


@dataclass(frozen=True)
class Operand:
    tensor: Tensor
    padded: Callable[[Tensor], Tensor] | None = None
    """For a result that is laid out as `tensor` is. None for a pool, which has no gradient."""
    unpadded: Callable[[Tensor], Tensor] | None = None
    pages: Sequence[int] | None = None
    """Of a pool, the only ones that may be read."""


class Operands:
    """The stored form where a function can take it, as that has the case's hostile storage. Else they are restated."""

    def __init__(self, problem: _core.Problem, device: torch.device) -> None:
        self._problem = problem
        self._device = device
        self.stored: dict[str, Any] = {
            name: to_torch(x) if isinstance(x, _core.Tensor) else x for name, x in problem.stored.items()
        }
        batch, _, self._q_len, _ = problem.q.shape
        self._kv_len = problem.k.shape[2]
        self.q_lengths = self._lengths("cu_seqlens_q") or [self._q_len] * batch
        self.kv_room = self._lengths("cu_seqlens_k") or [self._kv_len] * batch
        """How many keys are stored for each sequence, in use or not."""
        self.kv_lengths: list[int] = self.stored["kv_lengths"].tolist() if "kv_lengths" in self.stored else self.kv_room

    def _lengths(self, offsets: str) -> list[int] | None:
        return self.stored[offsets].diff().tolist() if offsets in self.stored else None

    def _offsets(self, name: str) -> Tensor | None:
        return self.stored.get("cu_seqlens_q" if name == "q" else "cu_seqlens_k")

    def form(self, name: str) -> str:
        if name != "q" and "block_table" in self.stored:
            return "paged"
        return "dense" if self._offsets(name) is None else "packed"

    def _sequences(self, name: str, spans: Sequence[range]) -> list[Tensor]:
        """The bits of each, as [tokens, heads, dim]."""
        stored, offsets = bits(self.stored[name]), self._offsets(name)
        if self.form(name) == "paged":
            raise NotImplementedError("paged keys need a table of pages, which the function does not declare")
        whole = stored.transpose(1, 2) if offsets is None else [stored[i:j] for i, j in pairwise(offsets.tolist())]
        return [tokens[span.start : span.stop] for tokens, span in zip(whole, spans, strict=True)]

    def batched(self, name: str, layout: str) -> Operand:
        if self.form(name) != "dense":
            raise NotImplementedError(f"a {self.form(name)} {name} needs keywords which the function does not declare")
        there, back = permutation(CORE_LAYOUT, layout), permutation(layout, CORE_LAYOUT)
        tensor = private_view(self.stored[name], 2, self._device).permute(there).detach()
        return Operand(tensor, lambda x: x.permute(back), lambda x: x.permute(there))

    def in_rows(self, name: str, layout: str, rows: Sequence[int], count: int) -> Operand:
        tensor = among_spare_rows(self.stored[name], rows, count, self._device)
        return Operand(tensor.permute(permutation(CORE_LAYOUT, layout)).detach())

    def packed(self, name: str, spans: Sequence[range]) -> Operand:
        """Those tokens of each sequence, end to end."""
        stored, length = self.stored[name], self._q_len if name == "q" else self._kv_len
        if self.form(name) == "packed" and sum(map(len, spans)) == len(stored):
            tensor = private_view(stored, 0, self._device)
        else:
            tokens = torch.cat(self._sequences(name, spans))
            tensor = token_major(stored, tokens.shape, self._device)
            bits(tensor).copy_(tokens)

        def padded(result: Tensor) -> Tensor:
            whole = result.new_zeros(len(spans), result.shape[1], length, result.shape[2])
            for entry, span, part in zip(
                whole, spans, result.split_with_sizes([len(span) for span in spans]), strict=True
            ):
                entry[:, span.start : span.stop] = part[: max(length - span.start, 0)].transpose(0, 1)
            return whole

        def unpadded(whole: Tensor) -> Tensor:
            return torch.cat([x.transpose(0, 1)[span.start : span.stop] for x, span in zip(whole, spans, strict=True)])

        return Operand(tensor, padded, unpadded)

    def stored_pool(self, name: str) -> Operand:
        pages = self._problem.live_pages()
        return Operand(private_pool(self.stored[name], pages, self._device), pages=pages)

    def new_pool(self, name: str, spans: Sequence[range], table: Tensor, page_size: int) -> Operand:
        """The unused slots of a page hold finite junk, as libraries may require, and the unused last page NaN."""
        stored, sequences = self.stored[name], self._sequences(name, spans)
        pool = token_major(stored, (int(table.max()) + 2, page_size, *sequences[0].shape[1:]), self._device)
        pool[:-1] = _JUNK
        for pages, tokens in zip(table, sequences, strict=True):
            place = torch.arange(len(tokens), device="cpu")
            bits(pool)[pages[place // page_size], place % page_size] = tokens.to(self._device)
        return Operand(pool, pages=range(len(pool)))


def descending_table(lengths: Sequence[int], page_size: int) -> Tensor:
    """No page follows the one before it. Spare entries name page 0, which no sequence has."""
    counts = [-(-length // page_size) for length in lengths]
    table = torch.zeros(len(counts), max(*counts, 1), dtype=torch.int32, device="cpu")
    for row, count, end in zip(table, counts, accumulate(counts), strict=True):
        row[:count] = torch.arange(end, end - count, -1, device="cpu")
    return table
