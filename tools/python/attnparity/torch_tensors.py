"""A torch tensor's memory, and what it stands for where that is something else. Imported only once torch is."""

from __future__ import annotations

import mmap
from collections.abc import Sequence

import torch
from torch import Tensor

from attnparity.tensors import is_instance

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "fp64": torch.float64,
}
"""By the core's names."""
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_HOOKS = ("__torch_function__", "__torch_dispatch__")


def is_plain(value: object) -> bool:
    return type(value) in (Tensor, torch.nn.Parameter)


def is_quantised(tensor: Tensor) -> bool:
    return tensor.element_size() == 1


def bits(tensor: Tensor) -> Tensor:
    """NaN equals itself in these. A promoted run refuses the method `view` for this, and not the operator."""
    view: Tensor = torch.ops.aten.view.dtype(tensor.detach(), _BITS[tensor.element_size()])
    return view


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """In elements, from the first to the last, both included."""
    return 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))


def _redefines_operations(kind: type) -> bool:
    own = [base for base in kind.__mro__ if base not in torch.nn.Parameter.__mro__]
    return any(hook in vars(base) for base in own for hook in _HOOKS)


def unwrapped(tensor: Tensor) -> Tensor:
    """With autograd. For a DTensor that is not replicated, every rank must make the call."""
    if is_instance(tensor, "torch.distributed.tensor", "DTensor"):
        tensor = tensor.full_tensor()  # type: ignore[attr-defined]
    if is_instance(tensor, "torch.distributed._functional_collectives", "AsyncCollectiveTensor"):
        tensor = tensor.wait()  # type: ignore[attr-defined]
    return tensor


def stored_once(strides: Sequence[int]) -> tuple[slice, ...]:
    """An index that takes one entry of each broadcast axis, and all of the others."""
    return tuple(slice(None) if stride else slice(0, 1) for stride in strides)


def on_the_host(tensor: Tensor) -> Tensor:
    """A plain tensor of the same values, in memory that holds them. Raises ValueError if there is none."""
    if type(tensor) is not Tensor and _redefines_operations(type(tensor := unwrapped(tensor))):
        raise ValueError(f"a {type(tensor).__name__} may not mean what its memory holds: give a plain torch.Tensor")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise ValueError("a sparse, nested or meta tensor cannot be read")
    tensor = tensor.detach().resolve_neg()
    if tensor._is_zerotensor():
        return torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)
    shape, strides = tensor.shape, tensor.stride()
    if not tensor.is_cpu:  # A copy to the host would write out every broadcast axis.
        return tensor[stored_once(strides)].cpu().expand(shape)
    end = int(tensor.storage_offset()) + extent(shape, strides)
    if 0 not in shape and end * tensor.element_size() > tensor.untyped_storage().nbytes():
        raise ValueError("its memory has been freed, as FSDP frees a weight's")
    return tensor


def entries_in_use(table: Tensor, lengths: Tensor, page_size: int) -> Tensor:
    """Whether each entry of a block table holds a key of its sequence."""
    return torch.arange(table.shape[-1], device=table.device) * page_size < lengths.to(table.device)[:, None]


def is_on_a_device(tensor: Tensor) -> bool:
    return is_plain(tensor) and not (tensor.is_cpu or tensor.is_meta)


def pool_on_the_host(pool: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
    """Each page in use keeps its number, and the others take no memory. Bad arguments are for the core to name."""
    is_table = table.ndim == 2 and table.shape[:1] == lengths.shape and table.dtype in (torch.int32, torch.int64)
    if not (is_table and is_on_a_device(pool) and pool.ndim == 4 and pool.numel()) or 0 in pool.stride():
        return pool
    pages = torch.unique(table[entries_in_use(table, lengths, pool.shape[1])]).long()
    pages = pages[(pages >= 0) & (pages < len(pool))]
    host = torch.frombuffer(mmap.mmap(-1, pool.nbytes, access=mmap.ACCESS_COPY), dtype=pool.dtype).view(pool.shape)
    bits(host)[pages] = bits(pool)[pages.to(pool.device)].cpu()
    return host


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    """The dtype in which attention runs there, if autocast is on."""
    is_on = torch.amp.autocast_mode.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_on else None


def as_autocast_makes_it(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    """It leaves fp64 alone, and a kernel that takes fp8 takes no notice of it."""
    if dtype is None or _redefines_operations(type(tensor)) or not tensor.is_floating_point():
        return tensor
    return tensor if tensor.element_size() in (1, 8) else tensor.to(dtype)
