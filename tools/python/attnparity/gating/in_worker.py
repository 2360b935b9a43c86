"""What a worker does of a gate's run: it judges some cases, or joins what all have judged."""

from __future__ import annotations

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from attnparity import _core
from attnparity.gating.emulated import DEVICE as EMULATED_DEVICE
from attnparity.gating.job import Job, Request, usable
from attnparity.gating.seen import Seen
from attnparity.gating.sparing import Spared, SparedKernel, VariationReached
from attnparity.lse import LseGuesser
from attnparity.report import Report

_fatal_cases: dict[str, str] = {}
"""By device: the case that left it unusable in this process."""
_last_suite: dict[uuid.UUID, _core.Suite] = {}
"""By its job. To load one takes longer than to judge a few small cases."""


@dataclass(frozen=True)
class Shard:
    cases: range
    spared: Spared = Spared.NOTHING
    lse_has_tokens_first: bool | None = None


@dataclass(frozen=True)
class Part:
    shard: Shard
    report: Report
    traces: list[Any]
    seen: Seen
    deadly: set[str]


class SentJob:
    """A job with the files that it reads, since a worker may not see the caller's."""

    def __init__(self, job: Job) -> None:
        request, self._identity = job.request, uuid.uuid4()
        self._job = replace(job, request=replace(request, suite_files=_core.read_gate_files(request)))
        baseline = request.baseline
        self._baseline = Path(baseline).read_bytes() if baseline and os.path.exists(baseline) else None
        path = _profile_path(request.profile)
        self._profile = (
            None if path is None else (Path(path).name, request.profile[len(path) :], Path(path).read_bytes())
        )

    def count_cases(self) -> int:
        with self._opened(Seen()) as (job, kernel):
            return job.gate(kernel, self._suite()).count_cases()

    def run_shard(self, shard: Shard) -> Part | None:
        """None only if it is to be spared variations, and comes to one."""
        seen = Seen(lse=LseGuesser(shard.lse_has_tokens_first))
        try:
            with self._opened(seen, shard.spared) as (job, kernel):
                core, traces = job.gate(kernel, self._suite()).run_part(shard.cases.start, len(shard.cases))
        except VariationReached:
            return None
        deadly = kernel.deadly_cases(Report(core))
        seen.faulted |= deadly
        return Part(shard, Report(core), traces, seen, deadly)

    def join(self, parts: Sequence[Part], *, may_call: bool) -> Report:
        seen = Seen()
        for part in parts:
            seen.add(part.seen)
        deadly = {case for part in parts for case in part.deadly}
        if deadly or not may_call:
            seen.first_taken = None  # The advice then tries no call in another layout.
        with self._opened(seen) as (job, kernel):
            core = job.gate(kernel, self._suite()).join(
                [(part.report._core, part.traces) for part in parts], deadly, may_call
            )
            _last_suite.clear()
            return job.report(kernel, core)

    @contextlib.contextmanager
    def _opened(self, seen: Seen, spared: Spared = Spared.NOTHING) -> Iterator[tuple[Job, SparedKernel]]:
        function, is_known = self._job.function, seen.fatal_case is not None
        device = EMULATED_DEVICE if function.emulated_as == EMULATED_DEVICE else str(function.device)
        try:
            function = replace(function, device=usable(device)[0])
        except ValueError:
            if device not in _fatal_cases:
                raise
            seen.fatal_case = seen.fatal_case or _fatal_cases[device]
        with tempfile.TemporaryDirectory(prefix="attnparity-") as folder:
            job = replace(self._job, function=function, request=self._request_in(Path(folder)))
            yield job, SparedKernel(function.callee(), function.name, seen, spared)
        if seen.fatal_case and not is_known:
            _fatal_cases[device] = seen.fatal_case

    def _suite(self) -> _core.Suite:
        if self._identity not in _last_suite:
            _last_suite.clear()
            _last_suite[self._identity] = _core.Suite(self._job.request)
        return _last_suite[self._identity]

    def _request_in(self, folder: Path) -> Request:
        request = replace(self._job.request, baseline_copy=str(folder / "baseline"))
        if self._baseline is not None:
            (folder / "baseline").write_bytes(self._baseline)
        if self._profile is None:
            return request
        name, sites, text = self._profile
        (folder / "profile").mkdir()
        (folder / "profile" / name).write_bytes(text)  # The file's name may be the profile's.
        return replace(request, profile=f"{folder / 'profile' / name}{sites}")


def _profile_path(profile: str) -> str | None:
    """The file in "mine.json+rounded-scores". A built-in profile's name is never a file's."""
    while profile and not os.path.isfile(profile):
        profile = profile.rpartition("+")[0]
    return profile if profile and not _core.is_builtin_profile(profile) else None
