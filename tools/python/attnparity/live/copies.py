"""Copies only the part of a call's cache that it uses, and holds the call to what it may write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from attnparity.adapter import NoOutput, Untouchable, changed_input
from attnparity.conventions import Stated
from attnparity.options import Options
from attnparity.torch_tensors import bits, entries_in_use, is_plain, stored_once


def changed(stated: Stated, change: Callable[[Tensor], Tensor]) -> Stated:
    options = {name: change(cast(Tensor, x)) if is_plain(x) else x for name, x in stated.options.items()}
    return replace(stated, q=change(stated.q), k=change(stated.k), v=change(stated.v), options=cast(Options, options))


def snapshot(tensor: Tensor) -> Tensor:
    """A copy, in which a broadcast axis stays one."""
    return tensor.detach()[stored_once(tensor.stride())].clone().expand(tensor.shape)


def is_paged(stated: Stated) -> bool:
    return stated.options.get("block_table") is not None


def without_spare_slots(stated: Stated) -> Stated:
    """A dense cache, or one with a single page for each sequence, up to its longest sequence."""
    options = stated.options
    table, lengths = options.get("block_table"), options.get("kv_lengths")
    has_slots = options.get("layout") == "bshd" if table is None else getattr(table, "shape", ())[1:] == (1,)
    needs_all = any(options.get(name) is not None for name in ("cu_seqlens_k", "attn_mask"))
    if needs_all or not has_slots or not isinstance(lengths, Tensor) or not lengths.numel():
        return stated
    longest = max(int(lengths.max()), 1)
    return replace(stated, k=stated.k[:, :longest], v=stated.v[:, :longest])


def _without_spare_pages(stated: Stated) -> Stated:
    """A pool may be most of a device's memory. A table that makes no sense is left for `check` to name."""
    table, lengths = stated.options.get("block_table"), stated.options.get("kv_lengths")
    if not (isinstance(table, Tensor) and isinstance(lengths, Tensor) and table.shape[:-1] == lengths.shape):
        return stated
    is_used = entries_in_use(table, lengths, stated.k.shape[1])
    pages, numbers = torch.unique(table[is_used], return_inverse=True)
    if not len(pages) or pages[0] < 0 or pages[-1] >= min(len(stated.k), len(stated.v)):
        return stated
    k, v = (bits(pool)[pages.long()].view(pool.dtype) for pool in (stated.k, stated.v))
    renumbered = torch.zeros_like(table).masked_scatter(is_used, numbers.to(table.dtype))
    return replace(stated, k=k, v=v, options=cast(Options, {**stated.options, "block_table": renumbered}))


def in_use(stated: Stated, copy: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Stated:
    """With `copy` of each tensor. The pages of a pool are always copied."""
    own = without_spare_slots(stated)
    own = replace(own, appends=tuple(replace(append, values=copy(append.values)) for append in own.appends))
    if not is_paged(own):
        return changed(own, copy)
    pages = _without_spare_pages(own)
    return changed(pages, lambda x: x if x is pages.k or x is pages.v else copy(x))


class Unwritten(Untouchable):
    """`before` is what `in_use` copied."""

    def __init__(self, stated: Stated, before: Stated) -> None:
        super().__init__({name: x for name, x in stated.options.items() if type(x) is Tensor})
        self._stated, self._before = stated, before

    def require_unchanged(self) -> None:
        super().require_unchanged()
        before, now = self._before, in_use(self._stated)
        for append in before.appends:
            if not append.is_there():
                raise NoOutput("fail", f"it did not append its new tokens to {append.name}")
        written = [held.name for held in before.held if not held.is_there()]
        for name, x, old in (("k", now.k, before.k), ("v", now.v, before.v)):
            if is_plain(x) and not x.is_set_to(old) and not torch.equal(bits(x), bits(old)):
                written.append(name)
        if written:
            raise changed_input(written[0])
