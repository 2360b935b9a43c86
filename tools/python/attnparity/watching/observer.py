"""Judges each call by its own arguments, as it is made, and changes nothing."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable
from attnparity.call import Call, name_or_path
from attnparity.conventions import Stated
from attnparity.live.copies import Unwritten, in_use, snapshot
from attnparity.live.gradients import awaiting_gradients
from attnparity.live.results import lse_of
from attnparity.live.seen import Handler, Kind, Seen, current_handler
from attnparity.options import is_integer
from attnparity.progress import Progress
from attnparity.random_state import RandomState
from attnparity.report import Report
from attnparity.tensors import device_name
from attnparity.watching.callers import Callers, require_module
from attnparity.watching.dropout import Replay
from attnparity.watching.interception import Functions, Target, intercepting, targets_of
from attnparity.watching.reading import (
    Reader,
    Unreadable,
    call_of,
    core_output,
    live_rows,
    output_of,
)

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32, "fp64": torch.float64}


@dataclass(frozen=True)
class Observed:
    """A call that has been made. It holds copies, and no part of autograd's graph."""

    call: Call
    out: _core.Tensor
    lse: _core.Tensor | None
    profile: str
    unjudged: str
    """What it returned beside its output, if that is not judged."""


@torch.no_grad()
def _observed(seen: Seen, before: Stated, returned: Any, profile: str) -> Observed:
    out = output_of(seen, returned)
    call = call_of(before, out)
    lse, unjudged = lse_of(seen, returned, call)
    core_lse = None if lse is None else call.like_lse(snapshot(lse))
    default = call.unaudited_problem.default_profile
    profile = profile if default == "fused" else default
    return Observed(call, core_output(call, out.clone()), core_lse, profile, unjudged)


class _InnerProfile(Handler):
    """A function that calls a kernel rounds as that does."""

    def __init__(self, profile: str) -> None:
        self.profile = profile

    def __call__(self, seen: Seen) -> Any:
        self.profile = seen.profile if self.profile == "fused" else self.profile
        return seen.run(self)


def hiding_masked_rows(problem: _core.Problem) -> _core.Problem:
    """A row whose every key has a bias such as -1e9 sees none."""
    return problem.with_mask(_core.on_rows(problem.mask, _core.live_rows(_core.effective_mask(problem))))


class Watcher(Handler):
    """Makes each call as it is, and passes it to `observed` or `unreadable`."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._last_mask: Tensor | None = None

    def __call__(self, seen: Seen) -> Any:
        try:
            stated = self.reader.stated(seen)
        except Unreadable as error:
            self.unreadable(seen, error)
            return seen.run_opened(self)
        if not self.wants(seen):
            return seen.run()
        before = in_use(stated, partial(self._copy, stated))
        may_write = seen.kind is Kind.FUNCTION or not seen.is_like_sdpa
        untouchable = Unwritten(stated, before) if may_write else Untouchable({})
        inner, state = _InnerProfile(seen.profile), RandomState(stated.q.device) if stated.dropout else None
        returned = seen.run(inner)
        try:
            if state is not None:
                replay = Replay(seen, state, returned)
                try:
                    before = before.with_dropout(replay.kept())
                finally:
                    returned = replay.returned
            observed = _observed(seen, before, returned, inner.profile)
        except AssertionError as error:
            self.drops_wrongly(seen, str(error).removeprefix("FAIL").strip())
            return returned
        except (Unreadable, TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
            self.unreadable(seen, error if isinstance(error, Unreadable) else Unreadable(f"cannot be read: {error}"))
            return returned
        return self.observed(seen, observed, untouchable, returned)

    def _copy(self, stated: Stated, tensor: Tensor) -> Tensor:
        """Layers share one copy of their mask."""
        if tensor is not stated.options.get("attn_mask"):
            return snapshot(tensor)
        last = self._last_mask
        if last is None or (last.dtype, last.device) != (tensor.dtype, tensor.device) or not torch.equal(last, tensor):
            last = self._last_mask = snapshot(tensor)
        return last

    def wants(self, seen: Seen) -> bool:
        return True

    def unreadable(self, seen: Seen, error: Unreadable) -> None:
        raise NotImplementedError

    def drops_wrongly(self, seen: Seen, reason: str) -> None:
        """Only where the reader takes dropout."""
        raise NotImplementedError

    def observed(self, seen: Seen, observed: Observed, untouchable: Untouchable, returned: Any) -> Any:
        """Returns what the caller is to get."""
        raise NotImplementedError


class Judge(Watcher):
    """Gives each call to the log, and its gradients once they come."""

    def __init__(self, log: _core.CallLog, reader: Reader, callers: Callers, profile: _core.Profile | None) -> None:
        super().__init__(reader)
        self.log = log
        self.callers = callers
        self.profile = profile
        self.is_over = False
        self.lock = threading.RLock()
        self._judged = 0
        self._progress = Progress(may_draw_bar=False)

    def site(
        self, seen: Seen, profile: str, layer: int, name: str | None = None, step: int | None = None
    ) -> _core.CallSite:
        device = seen.device or device_name(seen.inputs[0].device)
        return _core.CallSite(
            name or seen.name, device, self.profile or _core.Profile(profile), layer, step, self.callers.name()
        )

    def hidden(self, place: str, remedy: str, *, is_promotable: bool) -> None:
        with self.lock:
            self.log.leave_open(place, f"Attention ran inside {place}, where it cannot be seen.", remedy)

    def unreadable(self, seen: Seen, error: Unreadable) -> None:
        with self.lock:
            self.log.leave_open(seen.name, f"The call of {seen.name} by {self.callers.name()} {error}.", error.remedy)

    def judge(
        self, site: _core.CallSite, seen: Seen, observed: Observed, problem: _core.Problem, untouchable: Untouchable
    ) -> str:
        with self.lock:
            try:
                untouchable.require_unchanged()
            except NoOutput as stop:
                self.log.refuse(site, False, stop.verdict, stop.reason)
                return stop.verdict
            if torch.finfo(_DTYPES[observed.out.dtype]).eps > torch.finfo(_DTYPES[problem.dtype]).eps:
                self.unreadable(
                    seen,
                    Unreadable(
                        f"returns {observed.out.dtype} for {problem.dtype} inputs", "Cast the inputs before the call."
                    ),
                )
            if observed.unjudged:
                self.log.excuse(observed.unjudged)
            if knobs := " and ".join(seen.stated.knobs):
                site.doubt = f"It is not the attention of its arguments, unless its {knobs} changes which keys it sees."
            return self._to_log(site, problem, observed.out, observed.lse, {})

    def _to_log(
        self,
        site: _core.CallSite,
        problem: _core.Problem,
        out: _core.Tensor,
        lse: _core.Tensor | None,
        gradients: dict[str, _core.Tensor],
    ) -> str:
        """Only with the lock."""
        self._judged += not gradients
        with self._progress:
            self._progress.update("judging gradients" if gradients else f"judging call {self._judged}")
            return self.log.judge(site, problem, out, lse, gradients)

    def await_gradients(
        self, site: _core.CallSite, seen: Seen, observed: Observed, problems: Sequence[_core.Problem], returned: Any
    ) -> Any:
        """`problems` has the call without its rows of padding, and then with them, for a dout that is not 0 there."""
        judge = partial(self._judge_gradients, site, observed, problems)
        return awaiting_gradients(seen, observed.call, returned, judge, self._excuse)

    def _excuse(self, what: str) -> None:
        with self.lock:
            if not self.is_over:
                self.log.excuse(what)

    def _judge_gradients(
        self,
        site: _core.CallSite,
        observed: Observed,
        problems: Sequence[_core.Problem],
        dout: Tensor,
        whole: dict[str, Tensor],
    ) -> None:
        call, dtype = observed.call, _DTYPES[problems[0].dtype]
        with self.lock:
            if self.is_over:
                return
            problem = problems[-1] if (dout * ~live_rows(call, problems[0].mask)).any() else problems[0]
            gradients = {name: call.like_input(x.to(dtype), name) for name, x in whole.items()}
            self._to_log(site, problem.with_dout(core_output(call, dout.to(dtype))), observed.out, None, gradients)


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

    def drops_wrongly(self, seen: Seen, reason: str) -> None:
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
            self.drops_wrongly(seen, flaw)
            return returned
        site, problem = (
            self.site(seen, observed.profile, self._number.value),
            hiding_masked_rows(observed.call.unaudited_problem),
        )
        self.judge(site, seen, observed, problem, untouchable)
        return self.await_gradients(site, seen, observed, [problem], returned)

    @property
    def report(self) -> Report:
        with self.lock:
            core = self.log.report()
        for name in self._unmet.values():
            core.leave_open(name, f"{name} is among the functions, and no call of it was seen.", "")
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
