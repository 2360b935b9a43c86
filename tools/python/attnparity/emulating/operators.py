"""Has an operator of torch.library run the Python function that it has for CUDA."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket

from attnparity.emulating.disguising import never_compiled

_taken: dict[Any, Any] = {}
"""By operator, the library that holds its kernel for the CPU."""


def is_custom(func: object) -> bool:
    return isinstance(func, OpOverload | OpOverloadPacket) and not str(func).startswith(("aten.", "prim.", "prims."))


def take_cuda_kernel(func: Any) -> None:
    """One that is written in C++ would call the real CUDA, and is left alone."""
    overloads = [func] if isinstance(func, OpOverload) else [getattr(func, name) for name in func.overloads()]
    for op in overloads:
        namespace, name = op.name().split("::")
        if op not in _taken and f"{namespace}/{name}/CUDA" in torch.library._impls:
            library: Any = torch.library.Library
            _taken[op] = library(namespace, "IMPL")
            on_cuda = partial(op.redispatch, torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA))
            _taken[op].impl(name, on_cuda, "CPU", allow_override=True)


@contextmanager
def cuda_kernels_taken() -> Iterator[None]:
    try:
        yield
    finally:
        while _taken:
            _taken.popitem()[1]._destroy()


never_compiled(is_custom, take_cuda_kernel)
