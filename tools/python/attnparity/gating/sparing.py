"""Runs a case without the calls that kill a worker, so that the gate records them as it does any crash."""

from __future__ import annotations

from contextlib import AbstractContextManager
from enum import Enum, auto

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.gating.call import Callee, CaseCall
from attnparity.gating.kernel import Kernel
from attnparity.gating.seen import Seen
from attnparity.report import Report

_DEATH = "it killed its worker process, as a segmentation fault, an abort or a lack of memory does"


class Spared(Enum):
    """What the function is not called on. A refused case has variations: those that are tried, and the fitted one."""

    NOTHING = auto()
    VARIATIONS = auto()
    """The run ends at the first. With the kinds below, a crash is recorded in place of each call."""
    FITTED_CASE = auto()
    CASE = auto()
    CASE_FOR_A_VARIATION = auto()


class VariationReached(BaseException):
    """The gate would take an Exception for the function's."""


class SparedKernel(Kernel):
    """Unless nothing is spared, it is for one case. What the function's signature refuses is still refused."""

    def __init__(self, callee: Callee, name: str, seen: Seen, spared: Spared) -> None:
        super().__init__(callee, name, seen)
        self._spared, self._is_deadly = spared, False
        self._own_draws: int | None = None
        self._calls_to_come = 0
        self._case = ""
        self._spared_cases: set[str] = set()

    def deadly_cases(self, report: Report) -> set[str]:
        """Those that have a crash recorded in place of a call. A variation that was spared has no record."""
        results = report.to_dict()["results"] if self._spared_cases else []
        return self._spared_cases & {result["case"] for result in results if result["verdict"] == "crashed"}

    def begin_case(self, name: str, origin: str, has_earlier_call: bool) -> None:
        """The core calls it for each problem that it draws, and draws the case's own first."""
        super().begin_case(name, origin, has_earlier_call)
        self._case, self._calls_to_come = name, 1 + has_earlier_call
        self._own_draws = (self._calls_to_come if self._own_draws is None else self._own_draws) - 1
        if self._spared is Spared.VARIATIONS and self._own_draws < 0:
            raise VariationReached
        is_whole_case = self._spared in (Spared.CASE, Spared.CASE_FOR_A_VARIATION)
        self._is_deadly = is_whole_case or (self._spared is Spared.FITTED_CASE and name != origin)

    def forward(self, problem: _core.Problem, causal_beside_mask: bool) -> tuple[_core.Tensor, _core.Tensor | None]:
        self._calls_to_come -= 1
        return super().forward(problem, causal_beside_mask)

    def _running(self, call: CaseCall, *, is_forward: bool) -> AbstractContextManager[None]:
        if not self._is_deadly:
            return super()._running(call, is_forward=is_forward)
        if self._calls_to_come > 0:  # The gate would blame the case's earlier call, and which it was is not known.
            raise NoOutput("unsupported", _DEATH)
        self._spared_cases.add(self._case)
        is_own = self._spared is not Spared.CASE_FOR_A_VARIATION
        raise NoOutput(
            "crashed", _DEATH if is_own else f"on a variation that was tried to fit a refused case, {_DEATH}"
        )
