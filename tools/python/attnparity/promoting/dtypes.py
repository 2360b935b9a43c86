"""Where code compares `tensor.dtype`, a promoted run gets its real run's answer, and so takes the same path.

Any other use gets the truth: `x.to(y.dtype)` must stay an alias, and a table that is cached by type must be made anew.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor

from attnparity.replacing import replaced

_Site = tuple[CodeType, int]
_BASE: Any = torch._C.TensorBase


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


def _answering(answer: Callable[[_Site, torch.dtype], torch.dtype]) -> AbstractContextManager[object]:
    def dtype(tensor: Tensor) -> torch.dtype:
        true: torch.dtype = _BASE.dtype.__get__(tensor)
        frame = sys._getframe(1)
        if true.is_floating_point and _is_users(frame) and (offset := _comparison_after(frame.f_code, frame.f_lasti)):
            return answer((frame.f_code, offset), true)
        return true

    return replaced(Tensor, "dtype", property(dtype))


class DtypeAnswers:
    """They are kept by the comparison that asks, in order."""

    def __init__(self) -> None:
        self.has_hidden_fp64 = False
        self._answers: defaultdict[_Site, list[torch.dtype]] = defaultdict(list)

    def recorded(self) -> AbstractContextManager[object]:
        def answer(site: _Site, true: torch.dtype) -> torch.dtype:
            self._answers[site].append(true)
            return true

        return _answering(answer)

    def forget(self) -> None:
        self._answers.clear()
        self.has_hidden_fp64 = False

    @contextmanager
    def replayed(self) -> Iterator[None]:
        asked: Counter[_Site] = Counter()

        def answer(site: _Site, true: torch.dtype) -> torch.dtype:
            answers = self._answers.get(site, [true])
            asked[site] += 1
            told = answers[min(asked[site], len(answers)) - 1] if true == torch.float64 else true
            self.has_hidden_fp64 |= told != true
            return told

        def data_ptr(tensor: Tensor) -> int:
            if self.has_hidden_fp64 and tensor.dtype == torch.float64 and _is_users(sys._getframe(1)):
                raise TypeError("a kernel outside PyTorch would take fp64 memory for another type")
            return int(_BASE.data_ptr(tensor))

        with _answering(answer), replaced(Tensor, "data_ptr", data_ptr):
            yield
