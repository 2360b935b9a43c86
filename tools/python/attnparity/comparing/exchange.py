"""Two things follow from a run's types and outlast promotion: its eps, and the near ties that its weights decide."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from attnparity.comparing.runner import Run, Runner
from attnparity.promoting.constants import Perturbation
from attnparity.promoting.steering import NEAR_TIE, Choice, moved

_Eps = dict[torch.dtype, torch.dtype]


def _other_eps(own: Runner, other: Runner) -> _Eps:
    """Empty unless each reads the eps of a type that the other does not."""
    ours, theirs = own.dtype_answers.eps_types, other.dtype_answers.eps_types
    return dict.fromkeys(ours - theirs, min(theirs - ours, key=str)) if theirs - ours else {}


def _moves(runner: Runner, choices: Sequence[Choice], perturbation: Perturbation | None, eps: _Eps) -> list[float]:
    """Of the values on offer, at each choice. The run keeps its choices, or one flip would move all that follows."""
    if not (perturbation or eps) or all(choice.offered is None for choice in choices):
        return [0] * len(choices)
    return list(map(moved, choices, runner.promoted(perturbation, choices, eps).mode.choices))


def exchanged(
    runners: Sequence[Runner], choices: Sequence[Sequence[Choice]], perturbations: Sequence[Perturbation | None]
) -> list[Run]:
    """A promoted run of each of two, with the other's eps and near ties. Empty if those cannot differ."""
    eps = list(map(_other_eps, runners, runners[::-1]))
    # Both candidates of a choice move, in each run.
    gaps = [2 * (a + b) for a, b in zip(*map(_moves, runners, choices, perturbations, eps), strict=False)]
    if not (any(eps) or any(gaps)):
        return []
    near_ties = [min(gap, NEAR_TIE) or -math.inf for gap in gaps]
    return [
        own.promoted(None, [replace(x, near_tie=gap) for x, gap in zip(other, near_ties, strict=False)], its)
        for own, other, its in zip(runners, choices[::-1], eps, strict=True)
    ]
