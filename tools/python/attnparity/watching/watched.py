"""`watch`: judges every call that a block makes."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import torch

from attnparity import _core
from attnparity.adapter import Untouchable
from attnparity.call import name_or_path
from attnparity.live.seen import Handler, Seen, current_handler
from attnparity.options import is_integer
from attnparity.report import Report
from attnparity.watching.callers import Callers, require_module
from attnparity.watching.interception import Functions, Target, intercepting, targets_of
from attnparity.watching.observer import Judge, Observed, hiding_masked_rows, leave_unmet
from attnparity.watching.reading import Reader, output_of


class Watched(Judge):
    """What `watch` gives. Its `report` is of the calls so far."""

    def __init__(
        self, model: torch.nn.Module | None, every: int, profile: _core.Profile | None, targets: Sequence[Target]
    ) -> None:
        log = _core.CallLog("watch" if model is None else type(model).__name__, [])
        super().__init__(log, Reader(takes_dropout=True), Callers(model), profile)
        self.outer: Handler | None = None
        self.saw_attention = False
        self._every = every
        self._numbers = count()
        self._number = threading.local()
        self._unmet = {target.function: target.name for target in targets}

    def __call__(self, seen: Seen) -> Any:
        self.saw_attention = True
        self._unmet.pop(seen.origin, None)
        outer = self.outer

        def passed_on(own: Seen) -> Any:
            """The program's call, and none that is made only to read it."""
            return outer(seen) if outer is not None and own.args is seen.args else seen.function(own)

        return super().__call__(replace(seen, function=passed_on))

    def failed(self, seen: Seen, reason: str) -> None:
        with self.lock:
            self.log.refuse(self.site(seen, seen.profile, self._number.value), False, "fail", reason)

    def hidden(self, place: str, remedy: str, *, is_promotable: bool) -> None:
        self.saw_attention = True
        super().hidden(place, remedy, is_promotable=is_promotable)

    def wants(self, seen: Seen) -> bool:
        self._number.value = next(self._numbers)
        if self._number.value % self._every == 0:
            return True
        with self.lock:
            self.log.excuse(f"all but one call in {self._every}")
        return False

    def observed(self, seen: Seen, observed: Observed, untouchable: Untouchable, returned: Any) -> Any:
        if seen.stated.zeros and (flaw := seen.stated.flaw_in_zeros(output_of(seen, returned))):
            self.failed(seen, flaw)
            return returned
        site = self.site(seen, observed.profile, self._number.value)
        problem = hiding_masked_rows(observed.call.unaudited_problem)
        self.judge(site, seen, observed, problem, untouchable)
        return self.await_gradients(site, seen, observed, [problem], returned)

    @property
    def report(self) -> Report:
        with self.lock:
            core = self.log.report()
        for name in self._unmet.values():
            leave_unmet(core, name)
        if not self.saw_attention:
            core.leave_open(
                "watch",
                "No attention call was seen.",
                "Name your own in functions=, or compare whole runs with ap.compare.",
            )
        return Report(core)


@contextmanager
def watch(
    model: torch.nn.Module | None = None,
    functions: Functions = (),
    every: int = 1,
    profile: str | os.PathLike[str] | None = None,
) -> Iterator[Watched]:
    """Judges every attention call in the block by its own arguments, with its gradients, and changes no bit.

    It sees SDPA, FlexAttention, nn.MultiheadAttention, transformers' attention interface, and the functions of
    FlashAttention and other libraries. Read the `report` of what it gives.

    Args:
        model: names the module behind each call.
        functions: other attention functions to see, or a dict from each to its convention.
        every: judges only one call in so many.
        profile: where every kernel may round. By default each has its own.
    """
    if model is not None:
        require_module(model)
    if not is_integer(every) or every < 1:
        raise ValueError(f"every must be an integer of 1 or more, got {every!r}")
    targets = targets_of(functions)
    watched = Watched(
        model, every, None if profile is None else _core.Profile(name_or_path(profile, "profile")), targets
    )
    watched.outer = current_handler()
    try:
        with intercepting(watched, targets):
            yield watched
    finally:
        watched.is_over = True
