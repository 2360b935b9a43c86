"""Runs code that was written for a GPU on the CPU, with its kernels on the PTX machine."""

from attnparity.emulating.emulation import KernelFault
from attnparity.emulating.entering import emulate

__all__ = ["KernelFault", "emulate"]
