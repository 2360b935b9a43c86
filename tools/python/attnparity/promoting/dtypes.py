"""Where code compares `tensor.dtype`, or reads a type's eps, a promoted run gets its real run's answer.

So it takes the same path, with the same constants. Any other use gets the truth: `x.to(y.dtype)` must stay an alias,
a table that is cached by type must be made anew, and a mask is filled with the least value of the type that holds it.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import CodeType, FrameType
from typing import Any

import torch
import torch._dynamo  # Its tables must be filled with the true finfo.
from torch import Tensor

from attnparity.replacing import replaced

_Site = tuple[CodeType, int]
_Answer = Callable[[_Site, torch.dtype], torch.dtype]
_BASE: Any = torch._C.TensorBase
_FINFO = torch.finfo
_PRECISION = ("eps", "resolution", "tiny", "smallest_normal")


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in ("torch", "attnparity")


@functools.lru_cache(maxsize=4096)
def _comparison_after(code: CodeType, offset: int) -> int | None:
    """The offset of the comparison that consumes what the instruction at `offset` puts on the stack."""
    depth = 1
    for instruction in (each for each in dis.get_instructions(code) if each.offset > offset):
        if instruction.opname in ("COMPARE_OP", "CONTAINS_OP", "IS_OP") and depth <= 2:
            return instruction.offset
        depth += dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if depth < 1 or instruction.opname.startswith("RETURN"):
            break
    return None


def _answering_comparisons(answer: _Answer) -> AbstractContextManager[object]:
    def dtype(tensor: Tensor) -> torch.dtype:
        true: torch.dtype = _BASE.dtype.__get__(tensor)
        frame = sys._getframe(1)
        if true.is_floating_point and _is_users(frame) and (offset := _comparison_after(frame.f_code, frame.f_lasti)):
            return answer((frame.f_code, offset), true)
        return true

    return replaced(Tensor, "dtype", property(dtype))


class _Finfo:
    def __init__(self, true: Any, precision: Callable[[], torch.dtype]) -> None:
        self._true, self._precision = true, precision

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_FINFO(self._precision()) if name in _PRECISION else self._true, name)


def _answering_finfo(answer: _Answer) -> AbstractContextManager[object]:
    def finfo(*args: Any, **kwargs: Any) -> Any:
        true, frame = _FINFO(*args, **kwargs), sys._getframe(1)
        if torch.finfo is _FINFO or not _is_users(frame):  # A module that the run imported may have kept this function.
            return true
        return _Finfo(true, functools.partial(answer, (frame.f_code, frame.f_lasti), getattr(torch, true.dtype)))

    return replaced(torch, "finfo", finfo)


class _Tape:
    """The types that a run met, kept by the place that asked, in order."""

    def __init__(self) -> None:
        self._types: defaultdict[_Site, list[torch.dtype]] = defaultdict(list)

    def record(self, site: _Site, true: torch.dtype) -> torch.dtype:
        self._types[site].append(true)
        return true

    def player(self) -> _Answer:
        asked: Counter[_Site] = Counter()

        def play(site: _Site, true: torch.dtype) -> torch.dtype:
            types = self._types.get(site, [true])
            asked[site] += 1
            return types[min(asked[site], len(types)) - 1] if true == torch.float64 else true

        return play


class DtypeAnswers:
    def __init__(self) -> None:
        self.has_hidden_fp64 = False
        self.working_types: Collection[torch.dtype] = ()
        """That of each run. An eps of its own is part of a run's rounding, so all are told that of the finest."""
        self.has_finer_eps = False
        self._comparisons, self._precisions = _Tape(), _Tape()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        with _answering_comparisons(self._comparisons.record), _answering_finfo(self._precisions.record):
            yield

    def forget_comparisons(self) -> None:
        self._comparisons = _Tape()
        self.has_hidden_fp64 = False

    @contextmanager
    def replayed(self) -> Iterator[None]:
        comparisons, precisions = self._comparisons.player(), self._precisions.player()

        def compared(site: _Site, true: torch.dtype) -> torch.dtype:
            told = comparisons(site, true)
            self.has_hidden_fp64 |= told != true
            return told

        def precision(site: _Site, true: torch.dtype) -> torch.dtype:
            real = precisions(site, true)
            told = min(self.working_types, key=lambda dtype: _FINFO(dtype).eps) if real in self.working_types else real
            self.has_finer_eps |= told != real
            return told

        def data_ptr(tensor: Tensor) -> int:
            if self.has_hidden_fp64 and tensor.dtype == torch.float64 and _is_users(sys._getframe(1)):
                raise TypeError("a kernel outside PyTorch would take fp64 memory for another type")
            return int(_BASE.data_ptr(tensor))

        with _answering_comparisons(compared), _answering_finfo(precision), replaced(Tensor, "data_ptr", data_ptr):
            yield
