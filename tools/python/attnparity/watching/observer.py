"""Judges each call by its own arguments, as it is made, and changes nothing."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable
from attnparity.call import Call
from attnparity.conventions import Stated
from attnparity.known_kernels import DEFAULT_PROFILE
from attnparity.live.copies import Unwritten, in_use, snapshot
from attnparity.live.dropout import WrongRate
from attnparity.live.gradients import awaiting_gradients
from attnparity.live.results import lse_of
from attnparity.live.seen import MISREADINGS, Handler, Kind, Seen
from attnparity.progress import Progress
from attnparity.random_state import RandomState
from attnparity.tensors import device_name
from attnparity.torch_tensors import DTYPES
from attnparity.watching.callers import Callers
from attnparity.watching.dropout import Replay
from attnparity.watching.reading import Reader, Unreadable, call_of, core_output, live_rows, output_of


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
    profile = profile if default == DEFAULT_PROFILE else default
    return Observed(call, core_output(call, out.clone()), core_lse, profile, unjudged)


class _InnerProfile(Handler):
    """A function that calls a kernel rounds as that does."""

    def __init__(self, profile: str) -> None:
        self.profile = profile

    def __call__(self, seen: Seen) -> Any:
        self.profile = seen.profile if self.profile == DEFAULT_PROFILE else self.profile
        return seen.run(self)


def why_hidden(place: str) -> str:
    return f"Attention ran inside {place}, where it cannot be seen."


def leave_unmet(log: _core.CallLog | _core.Report, function: str) -> None:
    log.leave_open(function, f"{function} is among the functions, and no call of it was seen.", "")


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
        except WrongRate as error:
            self.failed(seen, str(error))
        except Unreadable as error:
            self.unreadable(seen, error)
        except MISREADINGS as error:
            self.unreadable(seen, Unreadable(f"cannot be read: {error}"))
        else:
            return self.observed(seen, observed, untouchable, returned)
        return returned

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

    def failed(self, seen: Seen, reason: str) -> None:
        """For a flaw that is found outside the judge. Only a reader that takes dropout leads here."""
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
            self.log.leave_open(place, why_hidden(place), remedy)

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
            if torch.finfo(DTYPES[observed.out.dtype]).eps > torch.finfo(DTYPES[problem.dtype]).eps:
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
        call, dtype = observed.call, DTYPES[problems[0].dtype]
        with self.lock:
            if self.is_over:
                return
            problem = problems[-1] if (dout * ~live_rows(call, problems[0].mask)).any() else problems[0]
            gradients = {name: call.like_input(x.to(dtype), name) for name, x in whole.items()}
            self._to_log(site, problem.with_dout(core_output(call, dout.to(dtype))), observed.out, None, gradients)
