"""Makes the runs of a comparison: a few always, and others where the core's answers call for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import torch

from attnparity import _core
from attnparity._core import Pass, Returned
from attnparity.adapter import no_output
from attnparity.comparing.exchange import exchanged
from attnparity.comparing.intent import BadIntent
from attnparity.comparing.program import Program
from attnparity.comparing.real_runs import RealRun, Repeat
from attnparity.comparing.runner import Bench, Run, Runner
from attnparity.comparing.side import Side
from attnparity.known_kernels import DEFAULT_PROFILE
from attnparity.promoting.constants import unshared
from attnparity.promoting.promotion import Promotion
from attnparity.promoting.steering import NEAR_TIE, Choice

_PERTURBED_RUNS = range(2, 17)  # The moves of a few constants may cancel in one, and in a loss those of any number.
_BY_CHANCE = 1e-4
_OUTSIDE = "But it makes choices outside PyTorch, where a near tie may have fallen the other way."
_CHANGES = "But {} also differs from itself: a run must start afresh each time that it is called."


def _narrowest(dtypes: Iterable[torch.dtype]) -> str:
    """fp8 counts as bf16, and its rounding as part of the program's growth."""
    eps = max((torch.finfo(dtype).eps for dtype in dtypes if dtype.is_floating_point), default=0)
    return (
        "bf16" if eps > torch.finfo(torch.float16).eps else "fp16" if eps > torch.finfo(torch.float32).eps else "fp32"
    )


def _draws(choices: Sequence[Choice]) -> list[torch.Tensor]:
    return [choice.value for choice in choices if choice.is_drawn]


class Comparison:
    def __init__(self, bench: Bench, log: _core.CallLog, returned: Returned = Returned.OUTPUTS) -> None:
        self.core = _core.RunComparison()
        self.sides: list[Side] = []
        self.errors: list[BaseException] = []
        """Those that the programs themselves raised."""
        self._bench = bench
        self._log = log
        self._returned = returned
        self._weights: dict[str, torch.Tensor] = {}

    def run(self, programs: Sequence[Program], find_faults: Callable[[Sequence[Side]], None] | None = None) -> None:
        """`find_faults` may set the fault of sides that differ. Call `conclude` afterwards."""
        is_main = self._returned == Returned.OUTPUTS
        self._bench.progress.total += len(programs) * (3 + is_main) + _core.NOISY_RUNS * (
            self._returned != Returned.DECODING
        )
        for program in programs:
            self._run_real(program)
        self._pair_gradients()
        for side in self.sides:
            # Where every side has failed, the fp64 run is to show what was meant.
            side.runner.opens_functions = not all(self._log.has_failed(each.name) for each in self.sides)
            self._promote(side)
        if len(promoted := [side for side in self.sides if side.promoted]) == 2 and self.differing():
            self._match(*promoted)
        if differing := self.differing():
            self._look_closer(differing)
            for a, b in combinations(self.differing(), 2):
                self._allow_for_constants(a, b)
            if find_faults and (still := self.differing()) and not any(self._log.has_failed(x.name) for x in still):
                find_faults(still)
        for side in self.sides:
            self._hold_to_band(side)
        for side in self.sides if is_main else ():
            self._repeat(side)

    def conclude(self) -> None:
        self.core.conclude(self._returned, self._log)

    def _pair_gradients(self) -> None:
        """One run may lose some. If none has them all, the runs train different weights."""
        every = {name: x for side in self.sides for name, x in side.real.gradients.items()}
        counts = [len(side.real.gradients) for side in self.sides]
        trained = [side for side in self.sides if side.real.has_backward]
        if every and min(counts) > 0 and max(counts) == len(every):
            self._weights = every
        elif any(len(side.real.outputs) < max(counts) for side in trained if len(side.real.gradients) < len(every)):
            reason = "The runs leave their gradients on different weights, so those were not compared."
            self._log.leave_open("gradients", reason, "Return the gradients from each run.")
        elif trained and self._returned == Returned.OUTPUTS:
            self._log.excuse("gradients that the runs do not return" + ("" if every else ", as no `model` holds them"))
        if self.sides and not (self._weights or self.sides[0].real.outputs):
            self._log.leave_open(
                "outputs",
                "The runs return nothing, so only their attention calls were compared.",
                "Return their results.",
            )

    def _add(self, side: Side, which: Pass, run: Run) -> None:
        self.core.add_trace(side.core, which, run.trace(self._weights))

    def _run_real(self, program: Program) -> None:
        """The rounded run comes first: it shows what is overwritten, and fills lazy caches in their own types."""
        bench, for_gradients = self._bench, self._returned == Returned.GRADIENTS
        runner, rounded = Runner(program, bench, keeps_gradients=for_gradients), None
        with suppress(Exception):  # If it is the program's fault, the real run shows it.
            rounded = runner.rounded()
        if rounded is None:
            with suppress(Exception):  # What it overwrites must still be known.
                runner.alike()
        watcher = RealRun(program, self._log, bench.reader, bench.callers, for_gradients, bench.progress.tick)
        try:
            real = runner.run("as it is", watcher)
        except BadIntent:
            raise
        except Exception as error:
            stop = no_output(error)
            if stop is not error and stop.verdict != "unsupported":
                self.errors.append(error)
            if not watcher.has_refused and program.is_judged:
                layer, step = program.place(0, "")
                site = _core.CallSite(
                    program.name, "-", program.profile or _core.Profile(DEFAULT_PROFILE), layer, step, ""
                )
                self._log.refuse(site, for_gradients, stop.verdict, stop.reason)
            return
        finally:
            watcher.is_over = True
        if not (real.outputs or real.gradients or real.calls):
            raise ValueError(f"{program.name} must return tensors, got nothing that holds numbers")
        for name, is_cache in real.unread.items():
            if is_cache:
                self._log.excuse(name)
            else:
                reason = f"{program.name} returns {name}, which cannot be read."
                self._log.leave_open(name, reason, "Return its tensors instead.")
        self.sides.append(Side(runner, watcher, real, rounded, self.core.add(program.name)))

    def _promoted_run(self, side: Side) -> Run:
        """On the path that its own types take, or else on the one that it has for fp64."""
        try:
            return side.runner.promoted()
        except Exception:
            if not side.runner.dtype_answers.has_hidden_fp64:
                raise
        side.runner.dtype_answers.forget_comparisons()
        promoted = side.runner.promoted()
        self._log.excuse(f"small faults on a path of {side.name} that cannot run in fp64")
        return promoted

    def _promote(self, side: Side) -> None:
        runner, unpromoted = side.runner, {}
        dtypes = {x.dtype for x in side.real.outputs.values()} | (side.rounded.mode.dtypes if side.rounded else set())
        try:
            side.promoted = self._promoted_run(side)
        except Exception as error:
            self._log.note(f"{side.name} could not run in fp64: {no_output(error).reason}")
        if side.promotion:
            runner.choices, unpromoted = side.promotion.choices, side.promotion.unpromoted
            for name in sorted(side.promotion.replaced):
                self._log.excuse(f"faults of {name} that hide in its rounding, as it cannot run in fp64")
            if runner.choices and side.rounded:
                with suppress(Exception):
                    side.rounded = runner.rounded()
        for operator, dtype in unpromoted.items():
            self._log.note(f"{operator} has no fp64. It ran in {_narrowest([dtype])}, and the limits are that type's.")
        for name, (reason, remedy) in side.watcher.promotable.items():
            self._log.excuse(name) if side.promoted else self._log.leave_open(name, reason, remedy)
        side.core.has_choices = not all(choice.is_exact for choice in runner.choices)
        side.core.has_fp8 = any(dtype.is_floating_point and dtype.itemsize == 1 for dtype in dtypes)
        if side.promoted and side.core.has_fp8:
            self._log.excuse("small faults in the scales of fp8, whose casts a promoted run leaves out")
        if side.promoted and side.watcher.has_compiled:
            self._log.excuse("small faults of compiled code, which is promoted uncompiled")
        side.core.set_types(real=_narrowest(dtypes), promoted=_narrowest(unpromoted.values()))
        side.core.has_backward = runner.has_backward
        side.core.doubt, side.core.fault = side.watcher.doubt, runner.program.fault
        for which, run in {Pass.REAL: side.real, Pass.PROMOTED: side.promoted, Pass.ROUNDED: side.rounded}.items():
            if run is not None:
                self._add(side, which, run)

    def differing(self) -> list[Side]:
        pairs = combinations([side for side in self.sides if side.promoted], 2)
        return list(
            dict.fromkeys(side for pair in pairs if self.core.differ(pair[0].core, pair[1].core) for side in pair)
        )

    def _match(self, a: Side, b: Side) -> None:
        """Where one side has rounded copies of the other's constants, that rounding can be taken out exactly."""
        for side, other in ((a, b), (b, a)):
            if side.promotion and other.promotion:
                side.runner.narrowed = side.promotion.constants.narrower_in(other.promotion.constants)
            if side.runner.narrowed:
                side.matched = side.runner.promoted()
                self._add(side, Pass.MATCHED, side.matched)

    def _look_closer(self, sides: Sequence[Side]) -> None:
        """What outlasts promotion and is no bug: other draws, a run that changes or is not all fp64, constants."""
        modes = {side: side.function.mode for side in sides if isinstance(side.function.mode, Promotion)}
        draws = [_draws(mode.choices) for mode in modes.values()]
        for (side, mode), own in zip(modes.items(), draws, strict=True):
            if len(own) != len(draws[0]) or not all(map(torch.equal, own, draws[0])):
                side.core.doubt = "But they draw other random numbers. For dropout, call model.eval() first."
                continue
            again = side.runner.promoted()
            perturbation = unshared(mode.constants, [other.constants for other in modes.values() if other is not mode])
            if not again.trace().agrees_with(side.function.trace()):
                side.core.doubt = _CHANGES.format(side.name)
            elif isinstance(again.mode, Promotion) and perturbation.moves_any_but(again.mode.constants):
                self._demote(side, "gets numbers from code outside PyTorch, which does not run in fp64")
            elif not side.core.has_choices and any(
                other.promoted and self.core.needs_rounding(side.core, other.core)
                for other in modes
                if other is not side
            ):
                self._demote(side, "relies on rounding: in fp64 it computes something else")
            elif perturbation:
                side.perturbation = perturbation
                for seed in range(_PERTURBED_RUNS.start):
                    self._perturb(side, seed)

    def _perturb(self, side: Side, seed: int) -> None:
        if side.perturbation:
            self._add(side, Pass.PERTURBED, side.runner.promoted(replace(side.perturbation, seed=seed)))

    def _allow_for_constants(self, a: Side, b: Side) -> None:
        """Rounding exceeds r times the largest of k moves with a chance below r ** -k."""
        with suppress(Exception):  # Then nothing excuses them.
            choices = a.function.mode.choices, b.function.mode.choices
            runs = exchanged((a.runner, b.runner), choices, (a.perturbation, b.perturbation))
            for side, run in zip((a, b), runs, strict=False):
                self._add(side, Pass.PERTURBED, run)
        for count in _PERTURBED_RUNS[:-1]:
            if not 1 < self.core.over_limit(a.core, b.core) < _BY_CHANCE ** (-1 / count):
                return
            self._perturb(a, count)
            self._perturb(b, count)

    def _demote(self, side: Side, why: str) -> None:
        self._log.note(f"{side.name} {why}.")
        if side.runner.choices:
            side.runner.choices = ()
            with suppress(Exception):
                side.rounded = side.runner.rounded()
                self._add(side, Pass.ROUNDED, side.rounded)
        self.core.demote(side.core)
        side.promoted = side.matched = None

    def _hold_to_band(self, side: Side) -> None:
        name = self.core.band_side(side.core)
        band = next(each for each in self.sides if each.name == name)
        if band.rounded and band.rounded.calls and not band.has_noise and self._returned != Returned.DECODING:
            band.has_noise = True
            with suppress(Exception):  # Noise may change a choice that the program cannot follow.
                for number in range(_core.NOISY_RUNS):
                    self._add(band, Pass.NOISY, band.runner.noisy(number))
        is_far = self.core.is_far(side.core)
        if (is_far or side.has_other_integers) and not self._log.has_failed(side.name):
            with suppress(Exception):  # Then nothing excuses it.
                self._seek_excuse(side, is_far)

    def _seek_excuse(self, side: Side, is_far: bool) -> None:
        """For a real run that is far from its promoted one. What runs under a mode is uncompiled."""

        def drift(*, is_compiled: bool) -> float:
            run = side.runner.again(is_compiled=is_compiled)
            return self.core.drift(side.core, run.trace(self._weights))

        mode = side.promotion
        if is_far and drift(is_compiled=True) > 1:
            side.core.doubt = _CHANGES.format(side.name)
        elif is_far and mode and mode.decides_outside:
            side.core.doubt = _OUTSIDE
        elif mode is None or not (mode.choices or mode.has_empty_rows):
            return
        elif is_far and drift(is_compiled=False) > _core.FAR_ABOVE:
            if mode.choices:
                side.core.doubt = (
                    "Uncompiled, it gives another result. That may be a near tie, or a bug of the compiler."
                )
        elif (alike := side.runner.alike()).mode.largest_gap > NEAR_TIE:
            side.core.wrong_choice = (
                "Its real run selects other elements than its fp64 run does, among NaN or at no near tie."
            )
            if mode.has_exported:
                side.core.doubt = _OUTSIDE
        else:
            self._add(side, Pass.ALIKE, alike)
            if side.has_other_integers:
                self._log.note(
                    f"{side.name} returns other integers than its fp64 run, as near ties fall the other way."
                )

    def _repeat(self, side: Side) -> None:
        repeat = Repeat(side.runner.program, self._bench.reader, side.watcher, self.sides[0].watcher)
        with suppress(Exception):  # The report then says nothing of it.
            self._log.set_repeatable(side.name, side.runner.run("again", repeat).trace().has_bits_of(side.real.trace()))
        for call in side.real.calls if side is self.sides[0] else repeat.isolated:
            side.core.add_isolated(call)
