"""Begins and ends an emulated block."""

from __future__ import annotations

import importlib.util
import operator
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from torch.autograd.function import BackwardCFunction

from attnparity.emulating.cuda_queries import cuda_answered
from attnparity.emulating.dynamo import tracing_disguised
from attnparity.emulating.emulation import ARCHITECTURE, INSTALL_TESTED_TRITON, Emulation, as_current, of_this_thread
from attnparity.emulating.inductor import inductor_emulated
from attnparity.emulating.operators import cuda_kernels_taken
from attnparity.emulating.placing import CudaIsTheCpu, tensors_disguised
from attnparity.extras import needing
from attnparity.replacing import replaced


def emulate(architecture: str = ARCHITECTURE, *, config: int = 0) -> AbstractContextManager[None]:
    """In this block "cuda" is the CPU, and Triton's kernels run there, as PTX, with every access checked.

    A module that asks about the GPU as it is imported must be imported in such a block. A kernel that breaks a rule
    raises KernelFault, and one that the machine cannot run raises NotImplementedError.

    Args:
        architecture: Only "sm80", an A100.
        config: Which config an autotuned kernel takes, modulo their count. Nothing is timed.
    """
    require_emulated(architecture)
    return _block(operator.index(config))


@contextmanager
def _block(turn: int) -> Iterator[None]:
    with emulating(replace(of_this_thread() or Emulation(), turn=turn)):
        yield


def require_emulated(architecture: object) -> None:
    if architecture != ARCHITECTURE:
        raise ValueError(f"architecture must be {ARCHITECTURE!r}, the only one that is emulated, got {architecture!r}")


def has_triton() -> bool:
    spec = importlib.util.find_spec("triton")
    return spec is not None and spec.origin is not None  # A mere folder of that name has none.


@contextmanager
def emulating(emulation: Emulation) -> Iterator[None]:
    with needing("emulate"), _patches.held(), as_current(emulation), CudaIsTheCpu():
        yield


def _backward_emulated() -> AbstractContextManager[None]:
    """The backward pass of an autograd function is emulated if its forward pass was, even after the block."""

    def apply(node: Any, method: Any, emulation: Emulation, *gradients: Any) -> Any:
        with emulating(of_this_thread() or emulation):
            return method(node(), *gradients)

    def begin(node: Any) -> None:
        emulation = of_this_thread()
        for name in ("apply", "apply_boxed"):
            if emulation is not None and hasattr(node, name):
                setattr(node, name, partial(apply, weakref.ref(node), getattr(type(node), name), emulation))

    return replaced(BackwardCFunction, "__init__", begin)


def _patch_all(stack: ExitStack) -> None:
    if has_triton():
        try:
            from attnparity.emulating.triton_driver import triton_emulated
        except ImportError as error:
            raise ImportError(
                f"the installed Triton cannot be emulated ({error}): {INSTALL_TESTED_TRITON} numpy"
            ) from error
        stack.enter_context(triton_emulated())
    stack.enter_context(inductor_emulated(has_triton=has_triton()))
    stack.enter_context(tensors_disguised())
    stack.enter_context(cuda_answered())
    stack.enter_context(tracing_disguised())
    stack.enter_context(cuda_kernels_taken())
    stack.enter_context(_backward_emulated())


class _Patches:
    """They are the whole process's: made as the first block of any thread begins, and undone as the last ends."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = threading.RLock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                with ExitStack() as stack:
                    _patch_all(stack)
                    self._undo = stack.pop_all()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


_patches = _Patches()
