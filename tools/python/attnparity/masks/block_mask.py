"""Reads what a FlexAttention BlockMask makes the compiled kernel do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attnparity import _core
from attnparity.tensors import Array, is_instance, to_core


def is_block_mask(value: object) -> bool:
    return is_instance(value, "torch.nn.attention.flex_attention", "BlockMask")


def require_fit(block_mask: Any, name: str, shape: Sequence[int]) -> None:
    *made_for, q_len, kv_len = (1, 1, *block_mask.shape)[-4:]
    leading_axes_fit = all(size in (1, wanted) for size, wanted in zip(made_for, shape, strict=False))
    if not leading_axes_fit or [q_len, kv_len] != list(shape[2:]):
        raise ValueError(
            f"{name} must be a BlockMask for (batch or 1, heads or 1, Lq, Lk) = {list(shape)}, "
            f"got one for {list(block_mask.shape)}"
        )


def _times_listed(counts: Array, indices: Array, kv_blocks: int) -> Array:
    """[batch or 1, heads or 1, query blocks, kv_blocks]: how often a row's list names each block."""
    import torch

    counts, indices = counts.cpu(), indices.cpu().long()
    used = (torch.arange(indices.shape[-1], device="cpu") < counts[..., None]) & (indices >= 0) & (indices < kv_blocks)
    times = indices.new_zeros((*indices.shape[:-1], kv_blocks))
    times.scatter_add_(-1, torch.where(used, indices, 0), used.long())
    return times[(None,) * (4 - times.dim())]


def visible_pairs(block_mask: Any, name: str, own: _core.Mask, shape: Sequence[int]) -> _core.Mask:
    """All of each full block, and of each partial block what the BlockMask's own mask_mod shows."""
    import torch

    q_len, kv_len = shape[2:]
    q_block, kv_block = block_mask.BLOCK_SIZE
    kv_blocks = -(-kv_len // kv_block)
    partial = _times_listed(block_mask.kv_num_blocks, block_mask.kv_indices, kv_blocks)
    full = torch.zeros_like(partial)
    if block_mask.full_kv_num_blocks is not None:
        full = _times_listed(block_mask.full_kv_num_blocks, block_mask.full_kv_indices, kv_blocks)
    if partial.shape[2] * q_block < q_len:
        raise ValueError(f"{name} must have block lists for {q_len} queries, got {partial.shape[2]} x {q_block}")
    if (partial + full).max() > 1:
        raise ValueError(f"{name} lists a block twice for one row, so FlexAttention would count its keys twice")

    def blocks(times: Array) -> _core.Mask:
        b, h = (index if size > 1 else 0 for index, size in zip("bh", times.shape, strict=False))
        source = f"listed[{b}, {h}, q_idx // {q_block}, kv_idx // {kv_block}]"
        return _core.Mask.from_expression(shape, source, {"listed": to_core(times > 0, name)})

    return blocks(full) | (blocks(partial) & own)
