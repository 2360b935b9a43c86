"""A call's q, k and v as they are stored: dense, packed or paged, and plain or quantised."""

from __future__ import annotations

import array
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from attnparity import _core
from attnparity.axes import Axes
from attnparity.options import Options, is_integer
from attnparity.tensors import Array, is_torch, to_core, to_torch


def _table(value: Any, name: str) -> _core.Tensor:
    """A tensor; or a number for a descale, or lists of integers for the rest."""
    if name.endswith("_descale") and isinstance(value, numbers.Real) and not isinstance(value, bool):
        return _core.Tensor.from_dlpack(array.array("d", [float(value)]))
    if not isinstance(value, list | tuple) or name.endswith("_descale"):
        return to_core(value, name)
    is_nested = bool(value) and all(isinstance(row, list | tuple) and len(row) == len(value[0]) for row in value)
    entries = [entry for row in value for entry in row] if is_nested else value
    if not entries or not all(is_integer(entry) and abs(entry) < 2**63 for entry in entries):
        raise TypeError(f"{name} must be a tensor, a list of integers, or such lists of one length, got {value!r:.100}")
    table = _core.Tensor.from_dlpack(array.array("q", entries))
    return _core.reshaped(table, [len(value), len(value[0])]) if is_nested else table


def _pages_in_use(pool: Array, storage: Mapping[str, _core.Tensor]) -> Array:
    """A pool may be most of a device's memory."""
    if not (is_torch(pool) and {"block_table", "kv_lengths"} <= storage.keys()):
        return pool
    from attnparity.torch_tensors import pool_on_the_host

    return pool_on_the_host(pool, to_torch(storage["block_table"]), to_torch(storage["kv_lengths"]))


def _broadcast(inputs: Sequence[_core.Tensor]) -> list[_core.Tensor]:
    """A batch or head count of 1, as PyTorch does."""
    batch = max(tensor.shape[0] for tensor in inputs)
    kv_heads = max(tensor.shape[1] for tensor in inputs[1:])
    return [
        tensor.broadcast_to([batch if b == 1 else b, kv_heads if h == 1 else h, *rest])
        for tensor in inputs
        for b, h, *rest in [tensor.shape]
    ]


class Operands:
    """`out` is the call's output, if it is known. It shows the dtype of a call whose inputs are all quantised."""

    def __init__(self, given: Mapping[str, Array], options: Options, out: Array | None) -> None:
        named: Mapping[str, Any] = options
        storage = {name: _table(named[name], name) for name in _core.storage_names() if named.get(name) is not None}
        given = {name: x if name == "q" else _pages_in_use(x, storage) for name, x in given.items()}
        tensors = {name: to_core(x, name) for name, x in given.items()}
        self.scattered = "q" * ("cu_seqlens_q" in storage) + "kv" * bool(
            {"cu_seqlens_k", "block_table"} & storage.keys()
        )
        """The names of those that are packed or paged, and so have no layout."""
        dense = {
            name: tensor
            for name, tensor in tensors.items()
            if not self.scattered or (name not in self.scattered and len(tensor.shape) == 4)
        }
        self.axes = Axes(dense, options.get("layout", "bhsd"))
        self.inputs = tensors | {name: self.axes.input_to_core(tensor, name) for name, tensor in dense.items()}
        if not self.scattered:
            self.inputs = dict(zip("qkv", _broadcast(list(self.inputs.values())), strict=True))
        is_fp16 = str(getattr(out, "dtype", "")).removeprefix("torch.") == "float16"
        try:
            q, k, v = self.inputs.values()
            self.core = _core.Operands(q, k, v, storage, "fp16" if is_fp16 else "bf16")
        except _core.InputError as error:
            if not dense or str(error).startswith(tuple(storage)):
                raise
            raise _core.InputError(f"{error} (read with layout={self.axes.layout!r})") from None
        heads = self.core.mask_shape[1]
        if not options.get("enable_gqa", True) and self.core.kv_heads not in (1, heads):
            raise ValueError(
                f"k must have q's head count ({heads}) unless enable_gqa is true, got {self.core.kv_heads}"
            )
