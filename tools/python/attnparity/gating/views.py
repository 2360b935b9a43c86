"""Copies a case's inputs for a function that may overwrite them, without making them any easier to read."""

from __future__ import annotations

import torch

from attnparity import _core
from attnparity.tensors import to_torch

_HEAD_AXIS = 1
_TOKEN_AXIS = 2
_TOKENS_PAST_THE_END = 128  # As many as the largest common tile could reach.
_VECTOR_BYTES = 16


def _strides_with_more_heads(tensor: _core.Tensor, repeats: int) -> list[int]:
    """The axes keep their order in memory, and their gaps."""
    heads_span = tensor.strides[_HEAD_AXIS] * tensor.shape[_HEAD_AXIS]
    return [
        stride * repeats if axis != _HEAD_AXIS and stride >= heads_span > 0 else stride
        for axis, stride in enumerate(tensor.strides)
    ]


def private_view(tensor: _core.Tensor, device: torch.device, head_repeats: int = 1) -> torch.Tensor:
    """A bhsd tensor's values, strides and misalignment, in new memory that holds NaN between and after them."""
    source = to_torch(tensor)
    values = source.repeat_interleave(head_repeats, _HEAD_AXIS)
    strides = _strides_with_more_heads(tensor, head_repeats)
    first = source.data_ptr() % _VECTOR_BYTES // source.element_size()
    last = first + sum((size - 1) * stride for size, stride in zip(values.shape, strides, strict=True))
    memory_size = last + 1 + _TOKENS_PAST_THE_END * strides[_TOKEN_AXIS]
    memory = torch.full((memory_size,), torch.nan, dtype=source.dtype, device=device)
    view = memory.as_strided(values.shape, strides, first)
    stored = tuple(slice(None) if stride else slice(0, 1) for stride in strides)
    view[stored] = values[stored]
    return view.detach()
