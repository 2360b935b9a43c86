"""Cuts a run into shards for an executor's workers, and finds the cases that kill them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from attnparity.gating.in_worker import Part, SentJob, Shard
from attnparity.gating.job import Job
from attnparity.gating.sparing import Spared
from attnparity.gating.workers import Death, Workers
from attnparity.progress import Progress
from attnparity.report import Report

_MOST_SHARDS = 64
"""Enough for a large machine, and few enough for a cluster that queues a job for each."""
_LEAST_CASES = 4
"""Each shard learns anew what the function refuses, which costs about as much as a few small cases."""
_STEPS = [
    (Spared.VARIATIONS, Spared.CASE),
    (Spared.NOTHING, None),
    (Spared.FITTED_CASE, Spared.CASE_FOR_A_VARIATION),
]
"""How one case is run until it has a record, and what a death then blames."""


def run_in_shards(job: Job, workers: Workers, progress: Progress) -> Report:
    """A shard holds consecutive cases, so that most follow the call that they follow in a whole run."""
    sent = SentJob(job)
    total = workers.begin(sent.count_cases)
    count = max(min(_MOST_SHARDS, total // _LEAST_CASES), min(total, _LEAST_CASES))
    ends = [total * number // count for number in range(count + 1)] if count else []
    run = _Run(sent, workers, progress, total)
    parts = run.judge([Shard(range(*pair)) for pair in pairwise(ends)])
    parts = run.with_lse_settled(parts)
    progress.update("joining the shards")
    (report,) = workers.attempt([partial(sent.join, parts, may_call=True)])
    if isinstance(report, Death):
        report = workers.call(partial(sent.join, parts, may_call=False))
        report._core.add_note("A worker died while the failures were being explained, so what they share is not known.")
    if (death := run.unexplained_death(parts)) is not None:
        reason = f"A worker died ({death}), and none of the cases that were lost killed one when it ran alone."
        remedy = "Run the gate again. If it recurs, look for a race, or for memory that an earlier call spoils."
        report._core.leave_open(job.function.name, reason, remedy)
    return report


class _Run:
    def __init__(self, job: SentJob, workers: Workers, progress: Progress, total: int) -> None:
        self._job, self._workers, self._progress = job, workers, progress
        self._done, self._total = 0, total
        self._losses: list[tuple[Death, list[Shard]]] = []

    def judge(self, shards: Sequence[Shard]) -> list[Part]:
        """A death blames no case while others run too, so the cases of a lost shard run one at a time.

        A pool loses its waiting shards as well. The deadly one is among the first, and the rest go back to all workers.
        """
        parts, suspects = [], 1
        while shards:
            outcomes = self._workers.attempt([partial(self._job.run_shard, shard) for shard in shards], self._count)
            parts += [outcome for outcome in outcomes if isinstance(outcome, Part)]
            deaths = {shard: end for shard, end in zip(shards, outcomes, strict=True) if isinstance(end, Death)}
            if not deaths:
                break
            lost, first = list(deaths), next(iter(deaths.values()))
            self._losses.append((first, lost))
            suspects = suspects if first.took_all else len(lost)
            for shard in lost[:suspects]:
                parts += [self._alone(replace(shard, cases=range(case, case + 1))) for case in shard.cases]
            shards, suspects = lost[suspects:], 2 * suspects
        return sorted(parts, key=lambda part: part.shard.cases.start)

    def _alone(self, shard: Shard) -> Part:
        """Its variations run only once the case itself has, which tells whose a death is."""
        for spared, blamed in _STEPS:
            (part,) = self._workers.attempt([partial(self._job.run_shard, replace(shard, spared=spared))])
            if isinstance(part, Death):
                self._losses.append((part, [shard]))
                if blamed is not None:
                    part = self._workers.call(partial(self._job.run_shard, replace(shard, spared=blamed)))
            if isinstance(part, Part):
                self._count(part)
                return part
        raise AssertionError("the last step gives a record or raises")

    def _count(self, part: Part | None) -> None:
        self._done = min(self._done + (len(part.shard.cases) if part else 0), self._total)
        self._progress.update("judging in the workers", self._done, self._total)

    def with_lse_settled(self, parts: list[Part]) -> list[Part]:
        """Where an LSE's shape fits two orders, earlier calls decide, and another shard may have made those."""
        kept, again, has_tokens_first = [], [], False
        for part in parts:
            if has_tokens_first and part.seen.lse.was_in_doubt:
                again.append(Shard(part.shard.cases, lse_has_tokens_first=True))
            else:
                kept.append(part)
            has_tokens_first |= part.seen.lse.has_tokens_first is True
        return sorted(kept + self.judge(again), key=lambda part: part.shard.cases.start)

    def unexplained_death(self, parts: Sequence[Part]) -> Death | None:
        """One that may be the function's doing, so that the run must not pass."""
        deadly = {part.shard.cases.start for part in parts if part.deadly}
        return next((death for death, lost in self._losses if all(deadly.isdisjoint(x.cases) for x in lost)), None)
