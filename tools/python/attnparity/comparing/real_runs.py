"""The handlers of the runs that use a program's own kernels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable
from attnparity.call import Call
from attnparity.comparing.intent import Problems
from attnparity.comparing.probe import CHEAP_PROBE_CALLS, can_probe, has_plain_inputs, keys_seen, probe_calls
from attnparity.comparing.program import Program
from attnparity.known_kernels import DEFAULT_PROFILE
from attnparity.live.copies import in_use
from attnparity.live.gradients import tap
from attnparity.live.seen import Handler, Kind, Seen
from attnparity.tensors import to_core
from attnparity.watching.callers import Callers
from attnparity.watching.observer import Judge, Observed, why_hidden
from attnparity.watching.reading import Reader, Unreadable, call_of, core_output, live_rows, output_of


def is_recomputed() -> bool:
    """A checkpoint makes its calls again during the backward pass. They are no further layers."""
    return bool(torch._C._current_graph_task_id() != -1)


def keep_gradients(traced: _core.TracedCall, seen: Seen, returned: Any) -> None:
    def keep(dout: Tensor, found: dict[int, Tensor]) -> None:
        traced.gradients = [to_core(found[i], "a gradient") for i in range(3)] if len(found) == 3 else []

    if (out := seen.own_output(returned)).requires_grad:
        tap(seen.inputs, out, seen.first_node, keep, [])


def with_output(seen: Seen, returned: Any, out: Tensor) -> Any:
    """`out` has the axes of the stated q."""
    own, out = seen.own_output(returned), seen.convention.placed(seen.stated, out)
    if seen.stated.out is not None:
        own.copy_(out)
        return returned
    out = torch.empty_like(own).copy_(out)
    return out if returned is own else (out, *returned[1:])


class RealRun(Judge):
    """With `for_gradients`, only those count: the outputs have been judged in another run."""

    def __init__(
        self,
        program: Program,
        log: _core.CallLog,
        reader: Reader,
        callers: Callers,
        for_gradients: bool,
        tick: Callable[[], None],
    ) -> None:
        super().__init__(log, reader, callers, program.profile)
        self.calls: list[_core.TracedCall] = []
        self.inputs: list[Call] = []
        self.promotable: dict[str, tuple[str, str]] = {}
        """What was not judged, and a promoted run covers: each with its reason and remedy."""
        self.doubt = ""
        self.met: set[object] = set()
        self.has_refused = False
        self._program = program
        self._for_gradients = for_gradients
        self._tick = tick
        self._probed: list[object] = []
        self._has_failed = False

    def __call__(self, seen: Seen) -> Any:
        self._tick()
        seen = self._program.substitute(seen)
        self.met.add(seen.origin)
        try:
            return seen.run() if is_recomputed() else super().__call__(seen)
        except NoOutput as stop:
            if self._program.is_judged and not self.has_refused:
                self.log.refuse(self._site(seen, seen.profile), self._for_gradients, stop.verdict, stop.reason)
            self.has_refused = True
            raise

    def _site(self, seen: Seen, profile: str) -> _core.CallSite:
        layer, step = self._program.place(len(self.calls), self.callers.name())
        return self.site(seen, profile, layer, self._program.name, step)

    def hidden(self, place: str, remedy: str, *, is_promotable: bool) -> None:
        if not is_promotable:
            return super().hidden(place, remedy, is_promotable=False)
        self.promotable[f"the calls inside {place}"] = why_hidden(place), remedy

    def unreadable(self, seen: Seen, error: Unreadable) -> None:
        if seen.kind is Kind.EAGER and not seen.stated.dropout:
            self.promotable["the calls of an eager function that does more than its arguments say"] = (
                f"The call of eager {error}.",
                "",
            )
            return
        self.doubt = f"But a call of {seen.name} {error}."
        super().unreadable(seen, error)

    def observed(self, seen: Seen, observed: Observed, untouchable: Untouchable, returned: Any) -> Any:
        module, site = self.callers.name(), self._site(seen, observed.profile)
        problems = self._program.problems(len(self.calls), module, seen, observed.call)
        judged = problems.judged()
        self.calls.append(_core.TracedCall(len(self.calls), module, judged, observed.out, site.profile))
        self.inputs.append(observed.call)
        if not self._program.is_judged:
            return returned
        if self._for_gradients:
            keep_gradients(self.calls[-1], seen, returned)
        else:
            verdict = self.judge(site, seen, observed, judged, untouchable)
            self.doubt = self.doubt or (site.doubt if verdict == "inconclusive" else "")
            self._judge_mask(site, seen, observed.call, problems, verdict)
        return self.await_gradients(site, seen, observed, [judged, problems.meant], returned)

    def _judge_mask(self, site: _core.CallSite, seen: Seen, call: Call, problems: Problems, verdict: str) -> None:
        """It is probed if that is cheap, at the first call of each mask, and at the first failure."""
        mask = seen.stated.options.get("attn_mask")
        is_new = all(mask is not other for other in self._probed)
        is_first_failure = verdict == "fail" and not self._has_failed
        self._has_failed |= is_first_failure
        is_due = is_first_failure or (
            self._program.place(0, "")[1] is None and (is_new or probe_calls(seen) <= CHEAP_PROBE_CALLS)
        )
        applied = None
        if self._program.intent.probes_masks and is_due and can_probe(seen):
            self._probed += [mask] * is_new
            with suppress(NoOutput):  # The report counts the probes that ran.
                applied = keys_seen(seen, call)
        elif problems.has_intent and seen.kind is not Kind.FUNCTION:
            applied = _core.effective_mask(problems.own)
        if applied is not None:
            intended = _core.effective_mask(problems.judged())
            self.log.judge_mask(site, intended, _core.on_rows(applied, _core.live_rows(intended)))


class Substitute(Handler):
    """It only puts the program's implementation in place."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __call__(self, seen: Seen) -> Any:
        with torch.compiler.set_stance("default"):
            return self._program.substitute(seen).run()


class Repeat(Handler):
    """It also gives each kernel the Q, K and V that another run's had, where they fit."""

    def __init__(self, program: Program, reader: Reader, own: RealRun, first: RealRun) -> None:
        self.isolated: list[_core.TracedCall] = []
        self._program = program
        self._reader = reader
        self._own, self._first = own, first
        self._layer = -1

    def __call__(self, seen: Seen) -> Any:
        seen = self._program.substitute(seen)
        try:
            self._reader.stated(seen)
        except Unreadable:
            return seen.run_opened(self)
        self._layer += not is_recomputed()
        if (
            self._own is not self._first
            and not is_recomputed()
            and self._layer < len(self._own.calls) == len(self._first.calls)
        ):
            with torch.no_grad(), suppress(NoOutput):
                self._replay(seen, self._own.inputs[self._layer], self._first.inputs[self._layer])
        return seen.run()

    def _replay(self, seen: Seen, own: Call, first: Call) -> None:
        if not has_plain_inputs(seen) or first.scattered or first.axes.layout != "bhsd":
            return
        pairs = list(zip(own.given.values(), first.given.values(), seen.inputs, strict=True))
        if own.shape != first.shape or any(
            x.dtype != y.dtype or x.ndim != y.ndim or x.shape != z.shape for x, y, z in pairs
        ):
            return
        inputs = [y if y.ndim < 3 else y.repeat_interleave(max(x.shape[-3] // y.shape[-3], 1), -3) for x, y, _ in pairs]
        if all(x.shape == z.shape for x, z in zip(inputs, seen.inputs, strict=True)):
            again = seen.with_inputs(*(torch.empty_like(z).copy_(x) for x, z in zip(inputs, seen.inputs, strict=True)))
            out, traced = core_output(own, output_of(again, again.run())), self._own.calls[self._layer]
            self.isolated.append(_core.TracedCall(self._layer, "", traced.problem, out, _core.Profile(DEFAULT_PROFILE)))


class Alike(Handler):
    """The program's own kernels, with 0 for the rows that see no key."""

    def __init__(self, program: Program, reader: Reader) -> None:
        self._program = program
        self._reader = reader

    def __call__(self, seen: Seen) -> Any:
        seen = self._program.substitute(seen)
        with _disable_current_modes(), torch.compiler.set_stance("default"):
            returned = seen.run()
            try:
                stated, out = self._reader.stated(seen), output_of(seen, returned)
                call = call_of(in_use(stated), out)
            except Unreadable:
                return returned
            return with_output(
                seen, returned, out.masked_fill(~live_rows(call, _core.effective_mask(call.unaudited_problem)), 0)
            )
