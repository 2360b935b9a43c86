"""Memory for a function that may overwrite its inputs, in which they are no easier to read than the case's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from attnparity.torch_tensors import extent, stored_once

_TOKENS_PAST_THE_END = 128  # As many as the largest common tile could reach.
_VECTOR_BYTES = 16


def _misalignment(tensor: Tensor) -> int:
    return tensor.data_ptr() % _VECTOR_BYTES // tensor.element_size()


def poison(dtype: torch.dtype) -> float:
    return torch.nan if dtype.is_floating_point else torch.iinfo(dtype).max


def poisoned(like: Tensor, shape: Sequence[int], strides: Sequence[int], token_axis: int, device: Any) -> Tensor:
    """With the dtype and misalignment of `like`. It holds NaN, as does the memory between and after its elements."""
    first = _misalignment(like)
    size = first + extent(shape, strides) + _TOKENS_PAST_THE_END * strides[token_axis]
    return torch.full((size,), poison(like.dtype), dtype=like.dtype, device=device).as_strided(shape, strides, first)


def private_view(source: Tensor, token_axis: int, device: torch.device) -> Tensor:
    """Its values, strides and misalignment, in new memory that holds NaN between and after them."""
    view = poisoned(source, source.shape, source.stride(), token_axis, device)
    stored = stored_once(source.stride())
    view[stored] = source[stored]
    return view.detach()


def among_spare_rows(source: Tensor, rows: Sequence[int], count: int, device: torch.device) -> Tensor:
    """The same, with its batch entries at those of `count` rows."""
    shape, strides = source.shape[1:], source.stride()[1:]
    pitch = max(extent(shape, strides), *(size * stride for size, stride in zip(shape, strides, strict=True)))
    view = poisoned(source, (count, *shape), (pitch, *strides), 2, device)
    stored = stored_once(strides)
    for row, entry in zip(rows, source, strict=True):
        view[row][stored] = entry[stored]
    return view.detach()


def private_pool(source: Tensor, pages: Sequence[int], device: torch.device) -> Tensor:
    """The same for a pool of which only these pages may be touched: the others then take no memory."""
    if len(pages) == len(source):
        return private_view(source, 1, device)
    first = _misalignment(source)
    memory = torch.empty(first + extent(source.shape, source.stride()), dtype=source.dtype, device=device)
    pool = memory.as_strided(source.shape, source.stride(), first)
    for page in pages:
        pool[page] = source[page]
    return pool.detach()


def token_major(like: Tensor, shape: Sequence[int], device: torch.device) -> Tensor:
    """A poisoned [..., tokens, heads, dim], whose rows have the channel stride and the padding of those of `like`."""
    row = like.shape[-1] * like.stride(-1)
    pitches = [stride for size, stride in zip(like.shape[:-1], like.stride(), strict=False) if size > 1]
    strides = [min((pitch for pitch in pitches if row <= pitch <= 4 * row), default=row), like.stride(-1)]
    for size in reversed(shape[1:-1]):
        strides.insert(0, strides[0] * size)
    return poisoned(like, shape, strides, len(shape) - 3, device).detach()


class _Alias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, leaf: Tensor) -> Tensor:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


def overwritable(leaf: Tensor) -> Tensor:
    """The same memory, as the result of an earlier step: autograd forbids writing to a leaf."""
    function: Any = _Alias
    alias: Tensor = function.apply(leaf)
    return alias
