"""Copies a case's inputs for a function that may overwrite them, without making them any easier to read."""

from __future__ import annotations

from typing import Any

import torch

from attnparity import _core
from attnparity.tensors import to_torch

_TOKEN_AXIS = 2
_TOKENS_PAST_THE_END = 128  # As many as the largest common tile could reach.
_VECTOR_BYTES = 16


def private_view(tensor: _core.Tensor, device: torch.device) -> torch.Tensor:
    """A bhsd tensor's values, strides and misalignment, in new memory that holds NaN between and after them."""
    source, strides = to_torch(tensor), tensor.strides
    first = source.data_ptr() % _VECTOR_BYTES // source.element_size()
    last = first + sum((size - 1) * stride for size, stride in zip(source.shape, strides, strict=True))
    memory_size = last + 1 + _TOKENS_PAST_THE_END * strides[_TOKEN_AXIS]
    memory = torch.full((memory_size,), torch.nan, dtype=source.dtype, device=device)
    view = memory.as_strided(source.shape, strides, first)
    stored = tuple(slice(None) if stride else slice(0, 1) for stride in strides)
    view[stored] = source[stored]
    return view.detach()


class _Alias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor) -> torch.Tensor:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def overwritable(leaf: torch.Tensor) -> torch.Tensor:
    """The same memory, as the result of an earlier step: autograd forbids writing to a leaf."""
    function: Any = _Alias
    alias: torch.Tensor = function.apply(leaf)
    return alias
