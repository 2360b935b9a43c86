"""Where code compares `tensor.dtype`, or reads a type's eps, a promoted run gets its real run's answer.

So it takes the same path, with the same constants. Any other use gets the truth: `x.to(y.dtype)` must stay an alias,
a table that is cached by type must be made anew, and a mask is filled with the least value of the type that holds it.
"""

from __future__ import annotations

import dis
import functools
import gc
import sys
from abc import ABC
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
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


@functools.lru_cache(maxsize=4096)
def _is_cached(code: CodeType) -> bool:
    functions = [each for each in gc.get_referrers(code) if type(each) is FunctionType]
    return any(type(each) is functools._lru_cache_wrapper for each in gc.get_referrers(*functions))


@contextmanager
def _answering_finfo(answer: _Answer) -> Iterator[None]:
    class Finfo(ABC):
        _true: Any
        _site: _Site

        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            true, frame = _FINFO(*args, **kwargs), sys._getframe(1)
            if torch.finfo is _FINFO or not _is_users(frame):
                return true
            info = super().__new__(cls)
            info._true, info._site = true, (frame.f_code, frame.f_lasti)
            return info

        def __getattr__(self, name: str) -> Any:
            true = object.__getattribute__(self, "_true")
            # What outlasts the run must be true.
            if name not in _PRECISION or torch.finfo is _FINFO or _is_cached(self._site[0]):
                return getattr(true, name)
            return getattr(_FINFO(answer(self._site, getattr(torch, true.dtype))), name)

    Finfo.register(_FINFO)
    with ExitStack() as stack:
        for module in list(sys.modules.values()):  # A plain look at a lazy module would load it.
            if (
                issubclass(type(module), ModuleType)
                and object.__getattribute__(module, "__dict__").get("finfo") is _FINFO
            ):
                stack.enter_context(replaced(module, "finfo", Finfo))
        yield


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
        self.eps_types: set[torch.dtype] = set()
        """Those whose eps the promoted runs were told."""
        self._comparisons, self._precisions = _Tape(), _Tape()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        with _answering_comparisons(self._comparisons.record), _answering_finfo(self._precisions.record):
            yield

    def forget_comparisons(self) -> None:
        self._comparisons = _Tape()
        self.has_hidden_fp64 = False

    @contextmanager
    def replayed(self, other_eps: Mapping[torch.dtype, torch.dtype]) -> Iterator[None]:
        comparisons, precisions = self._comparisons.player(), self._precisions.player()

        def compared(site: _Site, true: torch.dtype) -> torch.dtype:
            told = comparisons(site, true)
            self.has_hidden_fp64 |= told != true
            return told

        def precision(site: _Site, true: torch.dtype) -> torch.dtype:
            real = precisions(site, true)
            self.eps_types.add(real)
            return other_eps.get(real, real)

        def data_ptr(tensor: Tensor) -> int:
            if self.has_hidden_fp64 and tensor.dtype == torch.float64 and _is_users(sys._getframe(1)):
                raise TypeError("a kernel outside PyTorch would take fp64 memory for another type")
            return int(_BASE.data_ptr(tensor))

        with _answering_comparisons(compared), _answering_finfo(precision), replaced(Tensor, "data_ptr", data_ptr):
            yield
