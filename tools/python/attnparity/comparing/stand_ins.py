"""The handlers of the runs in which the reference stands in for a program's kernels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from attnparity import _core
from attnparity.call import Call
from attnparity.comparing.program import Program
from attnparity.comparing.quantised import Quantised
from attnparity.comparing.real_runs import is_recomputed, keep_gradients, with_output
from attnparity.conventions.flex import FLEX
from attnparity.functions import exact_attention
from attnparity.known_kernels import DEFAULT_PROFILE
from attnparity.live.copies import changed, in_use, snapshot
from attnparity.live.seen import Handler, Kind, Seen
from attnparity.promoting.journal import address_of
from attnparity.promoting.promotion import Promotion, widened
from attnparity.promoting.steering import Steering
from attnparity.replacing import replaced
from attnparity.watching.callers import Callers
from attnparity.watching.observer import hiding_masked_rows
from attnparity.watching.reading import Reader, Unreadable, call_of, core_output, live_rows, output_of
from attnparity.watching.standing_in import result_dtype, returning

Noise = Callable[[_core.Problem, int], _core.Tensor]
"""From a problem and its layer, to what an honest kernel could return."""

_NO_PROFILE = _core.Profile(DEFAULT_PROFILE)
_NOT_RUN = object()


class _Kernels(Handler):
    """Stands in for the kernels that one function calls."""

    def __init__(self, outer: StandIn) -> None:
        self.problems: list[_core.Problem] = []
        self.shapes: list[list[int] | None] = []
        """Of their rows. None for a call that is packed or paged."""
        self._outer = outer

    def __call__(self, seen: Seen) -> Any:
        if seen.kind is not Kind.KERNEL:
            return seen.run_opened(self)
        own = self._outer.prepared(seen)
        if (call := self._outer.read(own)) is None:
            return seen.run_opened(self)
        self.shapes.append(None if call.scattered else call.shape[:3])
        self.problems.append(hiding_masked_rows(call.unaudited_problem))
        return self._outer.stand_in(own, call, self.problems[-1])


class StandIn(Handler):
    """Under a Promotion, functions run as they are where PyTorch's own operators do all their work."""

    def __init__(
        self,
        program: Program,
        reader: Reader,
        callers: Callers,
        mode: Steering,
        tick: Callable[[], None],
        noise: Noise | None,
        quantised: Quantised,
        *,
        keeps_gradients: bool,
        opens_functions: bool,
    ) -> None:
        self.calls: list[_core.TracedCall] = []
        self._keeps_gradients = keeps_gradients
        self._opens_functions = opens_functions
        self._quantised = quantised
        self._program = program
        self._reader = reader
        self._callers = callers
        self._mode = mode
        self._tick = tick
        self._noise = noise

    def prepared(self, seen: Seen) -> Seen:
        """Under promotion, with the memory that the run reads and writes."""
        if seen.is_like_sdpa:
            return seen
        if isinstance(self._mode, Promotion):
            seen = seen.changed(self._mode.widened_in_place)
        return self._quantised.restored(seen, self._mode, len(self.calls))

    def read(self, seen: Seen) -> Call | None:
        try:
            stated = self._reader.stated(seen)
            stated = changed(stated, widened) if isinstance(self._mode, Promotion) else stated
            stated = in_use(stated, lambda x: x if x.requires_grad else snapshot(x))  # A cache may be overwritten.
            with self._mode.paused():
                return call_of(stated)
        except Unreadable as error:
            if seen.convention is FLEX and seen.kind is Kind.KERNEL:  # It cannot run under a mode.
                raise NotImplementedError(f"its call of flex_attention {error}") from None
            return None

    def stand_in(self, seen: Seen, call: Call, problem: _core.Problem) -> Any:
        with self._mode.paused():
            for written in (seen.stated.out, *(append.cache for append in seen.stated.appends)):
                if written is not None:
                    self._mode.will_write(written)
            value = None if self._noise is None else self._noise(problem, len(self.calls))
            returned = returning(seen, call, exact_attention(call, problem, value).to(result_dtype(seen, call)))
        derived = self._mode.derived if isinstance(self._mode, Promotion) else None
        if derived is not None and _values_address(seen) in derived:
            derived.add(address_of(seen.own_output(returned)))
        return returned

    def __call__(self, seen: Seen) -> Any:
        self._tick()
        seen = self._program.substitute(seen)
        if isinstance(self._mode, Promotion):
            self._mode.decides_outside |= self._mode.has_exported
        with replaced(self._mode, "is_in_attention", True):
            own = self.prepared(seen)
            call = self.read(own)
            if call is not None:
                return self._attend(own, call)
        return seen.run_opened(self)

    def _attend(self, seen: Seen, call: Call) -> Any:
        module = self._callers.name()
        with self._mode.paused():
            problems = self._program.problems(len(self.calls), module, seen, call)
        asked = problems.meant if seen.kind is Kind.FUNCTION else problems.own
        kernels = _Kernels(self)
        returned = self._as_it_is(seen, kernels)
        is_open = returned is not _NOT_RUN
        if not is_open:
            returned = self.stand_in(seen, call, asked)
        with self._mode.paused():
            out, rows = output_of(seen, returned), live_rows(call, asked.mask)
            if not rows.all():
                self._mode.has_empty_rows = True
                returned = with_output(seen, returned, out.masked_fill(~rows, 0))
            if is_recomputed():
                return returned
            fits = is_open and not call.scattered and kernels.shapes == [call.shape[:3]]
            given = kernels.problems[0] if fits else asked
            given = given.with_mask(_core.on_rows(given.mask, _core.live_rows(asked.mask)))
            traced = _core.TracedCall(
                len(self.calls), module, problems.judged(given), core_output(call, out), _NO_PROFILE
            )
            traced.is_spelled_out = is_open and not kernels.problems and seen.kind is not Kind.OPERATOR
            if seen.kind is not Kind.EAGER and (is_open or problems.has_intent):
                traced.asked = problems.judged()
            self.calls.append(traced)
            if self._keeps_gradients:
                keep_gradients(traced, seen, returned)
        return returned

    def _as_it_is(self, seen: Seen, kernels: _Kernels) -> Any:
        """_NOT_RUN for a kernel, and for a function that hands its work to code which no mode sees."""
        mode = self._mode
        if seen.kind in (Kind.WRAPPER, Kind.OPERATOR):
            return seen.run(kernels)
        if not isinstance(mode, Promotion) or seen.kind is Kind.KERNEL:
            return _NOT_RUN
        wide = seen.with_inputs(*map(widened, seen.inputs))
        if seen.kind is Kind.EAGER:
            return wide.run(kernels)
        if not self._opens_functions:
            return _NOT_RUN
        derived, before = {_values_address(wide)}, dict(mode.unpromoted)
        with suppress(Exception), replaced(mode, "derived", derived):
            returned = wide.run(kernels)
            if address_of(output_of(seen, returned)) in derived and mode.unpromoted == before:
                return returned
        mode.unpromoted = before
        mode.replaced.add(seen.name)
        return _NOT_RUN


def _values_address(seen: Seen) -> int:
    return address_of(seen.inputs[2] if len(seen.inputs) == 3 else seen.stated.v)
