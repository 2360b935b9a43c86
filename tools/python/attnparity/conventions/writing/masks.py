"""A case's mask and additive terms, as tensors and functions in memory of their own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask

from attnparity.tensors import to_torch

_FLEX_BLOCK = 128


def additive_terms(terms: dict[str, Any], shape: Sequence[int], diagonals: Sequence[int]) -> Tensor:
    """The bias and ALiBi in fp64. `diagonals` has each sequence's count of keys less that of its queries."""
    total = torch.zeros((), dtype=torch.float64)
    if "bias" in terms:
        total = to_torch(terms["bias"].unbroadcast()).double()
    if "alibi_slopes" in terms:
        slopes = to_torch(terms["alibi_slopes"].unbroadcast()).double()
        shifts = torch.tensor(diagonals[:1] if len(set(diagonals)) == 1 else diagonals)[:, None, None, None]
        total = (
            total - slopes[:, :, None, None] * (torch.arange(shape[2])[:, None] + shifts - torch.arange(shape[3])).abs()
        )
    return total


def as_bias(terms: Tensor, visible: Tensor | None, dtype: torch.dtype) -> Tensor:
    """In fp32 unless `dtype` holds it: rounding it would be our error, for which the function would be blamed."""
    terms = terms if visible is None else terms.where(visible, -math.inf)
    return terms.to(dtype if torch.equal(terms.to(dtype).double(), terms) else torch.float32)


def as_mask_mod(visible: Tensor, shape: Sequence[int], device: torch.device) -> Callable[..., Tensor]:
    """It also answers for the rest of the last blocks, which a kernel may ask about."""
    batch, heads, q_len, kv_len = shape
    padded = torch.nn.functional.pad(visible, (0, -kv_len % _FLEX_BLOCK, 0, -q_len % _FLEX_BLOCK))
    whole = padded.to(device).repeat(batch // padded.shape[0], heads // padded.shape[1], 1, 1)
    return lambda b, h, q_idx, kv_idx: whole[b, h, q_idx, kv_idx]


def as_block_mask(visible: Tensor, shape: Sequence[int], device: torch.device) -> Any:
    batch, heads, q_len, kv_len = shape
    mask_mod = as_mask_mod(visible, shape, device)
    with device:
        return create_block_mask(mask_mod, batch, heads, q_len, kv_len, device=device)
