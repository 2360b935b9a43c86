"""Takes from a call's cache only the part that it uses, and holds the call to what it may write there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from attnparity.adapter import NoOutput, Untouchable, bits
from attnparity.conventions import Stated
from attnparity.watching.reading import changed


def is_paged(stated: Stated) -> bool:
    return stated.options.get("block_table") is not None


def without_spare_slots(stated: Stated) -> Stated:
    """A dense cache, up to its longest sequence."""
    options = stated.options
    lengths = options.get("kv_lengths")
    needs_all = any(options.get(name) is not None for name in ("block_table", "cu_seqlens_k", "attn_mask"))
    if needs_all or options.get("layout") != "bshd" or not isinstance(lengths, Tensor) or not lengths.numel():
        return stated
    longest = max(int(lengths.max()), 1)
    return replace(stated, k=stated.k[:, :longest], v=stated.v[:, :longest])


def in_use(stated: Stated, copy: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Stated:
    """With `copy` of each tensor. The pages of a pool are always copied."""
    from attnparity.checking_calls.arguments import before_the_call  # That package imports this one.

    if is_paged(stated):
        return replace(before_the_call(stated), q=copy(stated.q))
    return changed(without_spare_slots(stated), copy)


class Unwritten(Untouchable):
    """`before` is what `in_use` copied."""

    def __init__(self, stated: Stated, before: Stated) -> None:
        own = without_spare_slots(stated)
        inputs = {} if is_paged(stated) else {"k": own.k, "v": own.v}
        super().__init__(inputs | {name: x for name, x in stated.options.items() if type(x) is Tensor})
        self._stated, self._before = stated, before

    def require_unchanged(self) -> None:
        super().require_unchanged()
        if is_paged(self._stated):
            now = in_use(self._stated)
            for name, x, before in (("k", now.k, self._before.k), ("v", now.v, self._before.v)):
                if x is not before and not torch.equal(bits(x), bits(before)):
                    raise NoOutput("crashed", f"it changed its input {name}; only q may be overwritten")
        for append in self._before.appends:
            if not torch.equal(bits(append.cache)[append.slots], bits(append.values)):
                raise NoOutput("fail", f"it did not append its new tokens to {append.name}")
