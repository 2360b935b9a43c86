"""Runs one program in each of the ways that a comparison needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor

from attnparity import _core
from attnparity.comparing.outputs import outputs_in
from attnparity.comparing.program import Program
from attnparity.comparing.quantised import Quantised
from attnparity.comparing.real_runs import Alike, Substitute
from attnparity.comparing.stand_ins import Noise, StandIn
from attnparity.comparing.start import Start
from attnparity.live.seen import Handler
from attnparity.progress import Progress
from attnparity.promoting.constants import Perturbation
from attnparity.promoting.dtypes import DtypeAnswers
from attnparity.promoting.promotion import Promotion
from attnparity.promoting.steering import Choice, Steering, making_causal_bias
from attnparity.tensors import to_core
from attnparity.watching.callers import Callers
from attnparity.watching.interception import intercepting
from attnparity.watching.reading import Reader


class Bench:
    """What the runs of one comparison share."""

    def __init__(self, model: torch.nn.Module | None, progress: Progress, seed: int = 0) -> None:
        self.start = Start(model)
        self.reader = Reader()
        self.callers = Callers(model)
        self.progress = progress
        self.seed = seed


@dataclass
class Run:
    outputs: dict[str, Tensor]
    gradients: dict[str, Tensor]
    """Those that it left on the model's weights."""
    unread: dict[str, bool]
    has_backward: bool
    calls: list[_core.TracedCall] = field(default_factory=list)
    mode: Steering = field(default_factory=Steering)

    def trace(self, weights: Mapping[str, Tensor] | None = None) -> _core.Trace:
        """With the gradients of `weights`, which has one of the right shape for each. One that the run lacks is 0."""
        own = {
            name: self.gradients[name] if name in self.gradients else torch.zeros_like(x)
            for name, x in (weights or {}).items()
        }
        gradients = {f"the gradient of {name}": x for name, x in own.items()}
        return _core.Trace(self.calls, [(name, to_core(x, name)) for name, x in (self.outputs | gradients).items()])


class Runner:
    """Each method may raise whatever the program does."""

    def __init__(self, program: Program, bench: Bench, *, keeps_gradients: bool = False) -> None:
        self.program = program
        self.has_backward = False
        self.opens_functions = True
        self.choices: Sequence[Choice] = ()
        """The promoted run's, once there is one."""
        self.narrowed: Mapping[int, torch.dtype] = {}
        """The storages that promoted runs are to round, to match another program's."""
        self.dtype_answers = DtypeAnswers()
        self._quantised = Quantised()
        self._bench = bench
        self._keeps_gradients = keeps_gradients

    def run(self, label: str, handler: Handler, mode: Steering | None = None, *, is_compiled: bool = True) -> Run:
        start = self._bench.start
        self._bench.progress.begin(f"{self.program.name}, {label}")
        with ExitStack() as stack:
            stack.enter_context(start.restored())
            stack.enter_context(intercepting(handler, self.program.targets))
            if mode is not None or not is_compiled:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if mode is not None:
                for context in (making_causal_bias(), start.learning(mode), mode):
                    stack.enter_context(context)
            before = start.backward_passes
            outputs, unread = outputs_in(self.program.function())
            has_backward = start.backward_passes > before
            gradients = outputs_in(start.new_gradients())[0] if has_backward else {}
        self.has_backward |= has_backward
        return Run(outputs, gradients, unread, has_backward, getattr(handler, "calls", []), mode or Steering())

    def _standing_in(self, label: str, mode: Steering, noise: Noise | None = None) -> Run:
        bench = self._bench
        handler = StandIn(
            self.program,
            bench.reader,
            bench.callers,
            mode,
            bench.progress.tick,
            noise,
            self._quantised,
            keeps_gradients=self._keeps_gradients and noise is None,
            opens_functions=self.opens_functions,
        )
        return self.run(label, handler, mode)

    def _steering(self) -> Steering:
        return Steering(self._bench.start.journal, self.choices)

    def rounded(self) -> Run:
        """The first one, which has no choices to follow, also records the answers."""
        with nullcontext() if self.choices else self.dtype_answers.recorded():
            return self._standing_in("rounded once", self._steering())

    def noisy(self, number: int) -> Run:
        seed = self._bench.seed
        return self._standing_in(
            "with noise", self._steering(), lambda problem, layer: _core.noisy_attention(problem, seed, number, layer)
        )

    def promoted(
        self,
        perturbation: Perturbation | None = None,
        forced: Sequence[Choice] = (),
        other_eps: Mapping[torch.dtype, torch.dtype] | None = None,
    ) -> Run:
        start = self._bench.start
        mode = Promotion(
            start.journal, start.leaves if self.has_backward else None, perturbation, forced, self.narrowed
        )
        with self.dtype_answers.replayed(other_eps or {}):
            return self._standing_in("in fp64", mode)

    def again(self, *, is_compiled: bool = True) -> Run:
        return self.run("again", Substitute(self.program), is_compiled=is_compiled)

    def alike(self) -> Run:
        return self.run("with fp64's choices", Alike(self.program, self._bench.reader), self._steering())
