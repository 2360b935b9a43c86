"""What one emulated block asks of its launches, and what they have done."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn
from weakref import WeakSet

import torch

ARCHITECTURE = "sm80"
CAPABILITY = (8, 0)
INSTALL_TESTED_TRITON = "pip install triton==3.9.0"


class KernelFault(RuntimeError):
    """An emulated kernel broke a rule. The message has the kernel, the block, the thread and the source line.

    Attributes:
        finding: "out-of-bounds", "misaligned", "write-to-input", "undefined-value", "race", "barrier", "endless-loop",
            "trap" or "launch".
        file, line: Of the source; "" and 0 if the kernel has no lines.
    """

    __module__ = "attnparity"

    def __init__(self, message: str, finding: str = "", file: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.finding, self.file, self.line = finding, file, line


@dataclass(frozen=True)
class Bounds:
    """The host's addresses that a kernel may touch through a pointer into one storage."""

    start: int
    stop: int
    is_writable: bool = True


@dataclass(frozen=True)
class Choice:
    """Of one launch of an autotuned kernel. Each config is in Triton's words."""

    kernel: str
    configs: tuple[str, ...]
    taken: str | None
    too_large: tuple[str, ...]
    spoiled: tuple[str, ...]
    """The arguments that tuning left changed, and that the next launch changed again."""


@dataclass(eq=False)
class Emulation:
    """A block inside another has a turn of its own, and shares all the containers."""

    turn: int = 0
    """An autotuned kernel takes the config of this number, modulo their count."""
    tuned: dict[object, list[Any]] = field(default_factory=dict)
    """By each kernel and key for which Triton would have tuned by now, the configs that pruning left then."""
    bounds: dict[int, Bounds] = field(default_factory=dict)
    """By a storage's address. Any other is writable, from end to end."""
    launches: Counter[str] = field(default_factory=Counter)
    choices: dict[Choice, None] = field(default_factory=dict)
    fresh: WeakSet[torch.UntypedStorage] = field(default_factory=WeakSet)
    """Those that began with every bit set, which no arithmetic of the machine gives."""
    stops: list[Exception] = field(default_factory=list)

    @property
    def first_stop(self) -> Exception | None:
        """A fault or a refusal of the machine, which the caller of the kernel may have caught."""
        return next(iter(self.stops), None)

    def stop(self, error: Exception) -> NoReturn:
        self.stops[:] = self.stops or [error]
        raise error from None


_entered: list[tuple[int, Emulation, object]] = []


@contextmanager
def as_current(emulation: Emulation) -> Iterator[None]:
    block = (threading.get_ident(), emulation, object())
    _entered.append(block)
    try:
        yield
    finally:
        _entered.remove(block)


def of_this_thread() -> Emulation | None:
    return next((each for thread, each, _ in reversed(_entered) if thread == threading.get_ident()), None)


def current() -> Emulation:
    """Triton's driver is the whole process's, so a thread that has entered none launches in the latest."""
    if not _entered:
        raise RuntimeError("this kernel was compiled under ap.emulate(), and runs only inside such a block")
    return of_this_thread() or _entered[-1][1]
