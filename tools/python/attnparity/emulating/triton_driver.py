"""Has Triton compile for an A100 that is not there. Imported only where Triton is installed."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler import ASTSource
from triton.runtime.interpreter import InterpretedFunction

from attnparity.emulating.cuda_queries import PROPERTIES
from attnparity.emulating.emulation import CAPABILITY, current
from attnparity.emulating.triton_autotuner import one_config_taken, untimed
from attnparity.emulating.triton_launcher import Launcher, load
from attnparity.replacing import replaced

_INTERPRETED = (
    "TRITON_INTERPRET is set, or was when Triton or this kernel was imported, so Triton would interpret the Python "
    "source in place of the compiled kernel: unset it, and start a new process"
)
_PROPERTIES = {
    "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
    "max_num_regs": PROPERTIES.regs_per_multiprocessor,
    "multiprocessor_count": PROPERTIES.multi_processor_count,
    "warpSize": PROPERTIES.warp_size,
    "sm_clock_rate": PROPERTIES.clock_rate,
    "mem_clock_rate": PROPERTIES.memory_clock_rate,
    "mem_bus_width": PROPERTIES.memory_bus_width,
}


class _Backend(CUDABackend):  # type: ignore[misc]
    """Its binary is the PTX itself, which saves the time of ptxas. Its own hash keeps that from a real GPU's runs."""

    def make_cubin(self, ptx: str, *_: object) -> bytes:
        return ptx.encode()

    def hash(self) -> str:
        return f"{super().hash()}-attnparity-ptx"


class _EmulatedIndex(int):
    """Triton keeps kernels and limits in dicts, by the device's index. This 0 has other entries than a real GPU's."""

    def __hash__(self) -> int:
        return hash("attnparity")


def _load_binary(name: str, binary: bytes, *_: object) -> tuple[object, ...]:
    """With no handle of a module: Triton would give one back to whichever driver is active as the kernel is freed."""
    most_threads = PROPERTIES.max_threads_per_block
    return None, load(name, binary), PROPERTIES.regs_per_multiprocessor // most_threads, 0, most_threads


class _Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.launcher_cls = Launcher
        self.utils = SimpleNamespace(
            get_device_properties=lambda device=0: dict(_PROPERTIES),
            load_binary=_load_binary,
            unload_module=lambda module: None,
            set_printf_fifo_size=lambda size: None,
        )
        self.get_device_capability = lambda device=0: CAPABILITY
        self.get_current_stream = lambda device=0: 0
        self.set_current_device = lambda device: None

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_device(self) -> int:
        return _EmulatedIndex() if str(sys._getframe(1).f_globals.get("__name__")).startswith("triton.") else 0

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", CAPABILITY[0] * 10 + CAPABILITY[1], PROPERTIES.warp_size)

    def get_benchmarker(self) -> Any:
        return untimed

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        return torch.empty(0)


@contextmanager
def _with_true_lines() -> Iterator[None]:
    """Triton's cache would give a kernel the path of another file that once held the same text."""
    of_text = ASTSource.hash

    def of_text_and_path(source: Any) -> str:
        return hashlib.sha256(ascii((of_text(source), getattr(source.fn, "file_name", ""))).encode()).hexdigest()

    with replaced(ASTSource, "hash", of_text_and_path), triton.knobs.compilation.scope():
        triton.knobs.compilation.disable_line_info = False
        yield


@contextmanager
def triton_emulated() -> Iterator[None]:
    if triton.knobs.runtime.interpret or isinstance(triton.language.cdiv, InterpretedFunction):
        raise RuntimeError(_INTERPRETED)
    with (
        patch.dict(backends, nvidia=replace(backends["nvidia"], compiler=_Backend)),
        replaced(triton.runtime.driver, "_active", _Driver()),
        replaced(triton.runtime.driver, "_default", triton.runtime.driver.active),
        replaced(InterpretedFunction, "run", lambda *_, **__: current().stop(NotImplementedError(_INTERPRETED))),
        _with_true_lines(),
        one_config_taken(),
    ):
        yield
