"""Makes what a function allocates and does not write hold NaN, and not the 0 that is often the right answer."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

_M_PERTURB = -6
_ALL_BITS_SET = 0x100
"""glibc fills a new block with the complement of the low byte. That is NaN in every floating-point type."""
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" and "MALLOC_PERTURB_" not in os.environ else None


@contextmanager
def fresh_memory_poisoned(like_results: Sequence[Tensor]) -> Iterator[None]:
    """It works in the allocators: PyTorch's own switch for this also chooses other kernels.

    A device's allocator hands out the blocks that were last freed, so some of the results' sizes are freed here.
    """
    blocks = [torch.full(x.shape, torch.nan, dtype=x.dtype, device=x.device) for x in like_results if not x.is_cpu]
    del blocks
    if _GLIBC is None:
        yield
        return
    _GLIBC.mallopt(_M_PERTURB, _ALL_BITS_SET)
    try:
        yield
    finally:
        _GLIBC.mallopt(_M_PERTURB, 0)
