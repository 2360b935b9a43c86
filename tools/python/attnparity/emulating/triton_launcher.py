"""Launches a compiled Triton kernel on the PTX machine."""

from __future__ import annotations

import functools
import math
import operator
import re
import struct
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from triton.backends.nvidia import driver as cuda_driver
from triton.runtime import _allocation

from attnparity import _core
from attnparity.emulating.emulation import INSTALL_TESTED_TRITON, Bounds, KernelFault, current

_FLOAT_FORMATS = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}
_KEPT_KERNELS = 256
_INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_PLACE = re.compile(r"^\s*\.loc\s.*$", re.MULTILINE)

_Argument = tuple[int, int | None]
"""A scalar's bits; or with a region's number, an offset into that."""


@functools.lru_cache(_KEPT_KERNELS)
def _parsed(name: str, ptx: bytes) -> _core.PtxKernel:
    """LLVM numbers the lines of an `asm` as if the source had them, and so gives a load the line after its own."""
    text = _INLINE_ASM.sub(lambda asm: _PLACE.sub("", asm[0]), ptx.decode(errors="replace"))
    return _core.PtxKernel(text, name)


def load(name: str, ptx: bytes) -> _core.PtxKernel:
    try:
        return _parsed(name, ptx)
    except _core.Unsupported as error:
        current().stop(NotImplementedError(str(error)))
    except _core.InputError as error:
        current().stop(NotImplementedError(f"the machine cannot read the PTX of {name}: {error}"))


def _flattened(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, Triton's type and the value of each parameter that the PTX has for this one."""
    if isinstance(kind, tuple):
        for place, (inner, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{place}]", inner, item)
    elif kind.startswith("tensordesc"):  # Before sm_90 it is a pointer and some integers.
        if not hasattr(cuda_driver, "decompose_descriptor"):
            current().stop(NotImplementedError(f"a TensorDescriptor needs a later Triton: {INSTALL_TESTED_TRITON}"))
        base, *numbers = cuda_driver.decompose_descriptor(value)
        yield name, "*", base
        yield from ((name, "i64", number) for number in numbers)
    elif kind != "constexpr":
        yield name, kind, value


def _bits(kind: str, value: Any) -> int:
    if kind == "bf16":  # Triton's own launcher truncates.
        return _bits("fp32", value) >> 16
    if kind not in _FLOAT_FORMATS:
        return operator.index(value or 0) % 2**64
    try:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[kind], value), "little")
    except OverflowError:
        return _bits(kind, math.copysign(math.inf, value))


class _Regions:
    """One for each storage, named by the parameters that point into it."""

    def __init__(self) -> None:
        self._names: dict[Bounds, list[str]] = {}

    def pointer(self, name: str, value: Any) -> _Argument:
        tensor = value if isinstance(value, Tensor) else getattr(value, "base", None)  # That of triton.reinterpret.
        if not isinstance(tensor, Tensor):
            return value.data_ptr(), None
        if not tensor.is_cpu:
            raise ValueError(f"{name} is on the device {tensor.device}: make it, or move it, inside ap.emulate()")
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        bounds = current().bounds.get(start) or Bounds(start, start + storage.nbytes())
        self._names.setdefault(bounds, []).append(name)
        address = value.data_ptr() or start + int(tensor.storage_offset()) * tensor.element_size()  # 0 if it is empty.
        return (address - bounds.start) % 2**64, list(self._names).index(bounds)

    def listed(self) -> list[tuple[str, int, int, bool]]:
        return [(" or ".join(names), x.start, x.stop - x.start, x.is_writable) for x, names in self._names.items()]


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature, self._metadata = source.signature, metadata

    def __call__(self, *given: Any) -> None:
        blocks, (stream, kernel, _, about, enter_hook, exit_hook), values = given[:3], given[3:9], given[9:]
        if enter_hook is not None:
            enter_hook(about)
        if all(blocks):
            self._launch(kernel, [operator.index(count) for count in blocks], stream, values)
        if exit_hook is not None:
            exit_hook(about)

    def _parameters(self, values: tuple[Any, ...], blocks: int, stream: object) -> Iterator[tuple[str, str, Any]]:
        for (name, kind), value in zip(self._signature.items(), values, strict=True):
            yield from _flattened(str(name), kind, value)
        size, alignment = self._metadata.global_scratch_size, self._metadata.global_scratch_align
        scratch = _allocation._allocator.get()(blocks * size, alignment, stream) if size else None
        yield "Triton's scratch memory", "*", scratch
        yield "the profiler's scratch memory", "*", None

    def _launch(self, kernel: _core.PtxKernel, blocks: list[int], stream: object, values: tuple[Any, ...]) -> None:
        emulation, regions, metadata = current(), _Regions(), self._metadata
        parameters = list(self._parameters(values, math.prod(blocks), stream))  # It keeps the scratch memory alive.
        arguments = [
            regions.pointer(name, x) if kind[0] == "*" and hasattr(x, "data_ptr") else (_bits(kind, x), None)
            for name, kind, x in parameters
        ]
        emulation.launches[metadata.name] += 1
        threads = metadata.num_warps * metadata.warp_size
        try:
            found = kernel.launch(blocks, threads, metadata.shared, arguments, regions.listed())
        except (_core.Unsupported, _core.InputError) as error:
            emulation.stop(NotImplementedError(str(error)))
        if found is None:
            return
        fault = KernelFault(*found)
        if fault.finding == "host-address":
            emulation.stop(NotImplementedError(f"only pointers that are a kernel's arguments are emulated: {fault}"))
        emulation.stop(fault)
