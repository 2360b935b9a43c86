"""Reads what a FlexAttention BlockMask makes the compiled kernel do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attnparity import _core
from attnparity.tensors import Array, is_instance, to_core, to_torch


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


def visible_pairs(block_mask: Any, name: str, own_answers: _core.Tensor, shape: Sequence[int]) -> _core.Tensor:
    """All of each full block, and of each partial block what the BlockMask's own mask_mod answered."""
    import torch

    q_len, kv_len = shape[2:]
    q_block, kv_block = block_mask.BLOCK_SIZE
    block_of_key = torch.arange(kv_len, device="cpu") // kv_block
    kv_blocks = int(block_of_key[-1]) + 1
    partial = _times_listed(block_mask.kv_num_blocks, block_mask.kv_indices, kv_blocks)
    full = torch.zeros_like(partial)
    if block_mask.full_kv_num_blocks is not None:
        full = _times_listed(block_mask.full_kv_num_blocks, block_mask.full_kv_indices, kv_blocks)
    if partial.shape[2] * q_block < q_len:
        raise ValueError(f"{name} must have block lists for {q_len} queries, got {partial.shape[2]} x {q_block}")
    if (partial + full).max() > 1:
        raise ValueError(f"{name} lists a block twice for one row, so FlexAttention would count its keys twice")

    own = to_torch(own_answers).expand(-1, -1, q_len, kv_len)
    batch, heads = map(max, own.shape[:2], partial.shape[:2], full.shape[:2])
    visible = own.new_empty((batch, heads, q_len, kv_len))
    for row, first in enumerate(range(0, q_len, q_block)):
        in_full, in_partial = (times[:, :, row, None, block_of_key] > 0 for times in (full, partial))
        queries = slice(first, first + q_block)
        visible[:, :, queries] = in_full | (in_partial & own[:, :, queries])
    return to_core(visible, name)
