"""One short training run."""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch.nn import Module

from attnparity import _core
from attnparity.adapter import NoOutput, as_no_output
from attnparity.live.seen import Handler, Kind, Seen
from attnparity.model.batch import Batch
from attnparity.model.control import Control
from attnparity.model.implementations import NO_CALL, Implementation
from attnparity.progress import Progress
from attnparity.watching.interception import intercepting

MakeOptimizer = Callable[[list[torch.nn.Parameter]], torch.optim.Optimizer]
Evaluate = Callable[[Module], Any]


class _Attention(Handler):
    def __init__(self, implementation: Implementation, control: Control | None) -> None:
        self.calls = 0
        self.stand_ins = 0
        self._implementation = implementation
        self._control = control

    def __call__(self, seen: Seen) -> Any:
        own = self._implementation.in_place_of(seen)
        self.calls += seen.kind is not Kind.OPERATOR
        self.stand_ins += own is not seen
        return own.run() if self._control is None or seen.kind is Kind.OPERATOR else self._control.attend(own)


def _shuffled_forever(batches: Sequence[Batch], seed: int) -> Iterator[Batch]:
    generator = random.Random(seed)
    while True:
        yield from generator.sample(batches, len(batches))


def _accumulate(model: Module, batches: Sequence[Batch]) -> float:
    """Adds the gradient of the mean loss over the labels of all `batches`, and returns that loss."""
    labels = sum(batch.label_count for batch in batches)
    total = 0.0
    for batch in batches:
        loss = batch.loss(model).float() * (batch.label_count / labels)
        with as_no_output():
            torch.autograd.backward(loss)
        total += loss.item()
    return total


@dataclass(frozen=True)
class Trainer:
    batches: Sequence[Batch]
    steps: int
    optimizer: MakeOptimizer
    evaluate: Evaluate | None

    def run(
        self, start: Module, implementation: Implementation, accumulation: int, seed: int, *, is_control: bool = False
    ) -> _core.TrainingRun:
        """Trains a copy of `start`. It seeds torch's generators, and may raise NoOutput."""
        name, control = (_core.TRAINING_CONTROL, Control(seed)) if is_control else (implementation.name, None)
        attention = _Attention(implementation, control)
        losses, norms = [], []
        with implementation.applied(), intercepting(attention), torch.enable_grad():
            model = copy.deepcopy(start).eval()
            if control is not None and not self._makes_calls(model, implementation):
                control.round_layers(model)
            torch.manual_seed(seed)
            for loss, norm in self._steps(model, accumulation, seed):
                if implementation.needs_calls and not attention.stand_ins:
                    raise NoOutput("unsupported", NO_CALL)
                losses.append(loss)
                norms.append(norm)
                if not math.isfinite(loss + norm):
                    return _core.TrainingRun(name, accumulation, seed, losses, norms, math.nan)
            return _core.TrainingRun(name, accumulation, seed, losses, norms, self._metric(model))

    def _makes_calls(self, model: Module, implementation: Implementation) -> bool:
        attention = _Attention(implementation, None)
        with intercepting(attention):
            self.batches[0].loss(model)
        return attention.calls > 0

    def _steps(self, model: Module, accumulation: int, seed: int) -> Iterator[tuple[float, float]]:
        """Each step's loss and gradient norm, from before its update."""
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = self.optimizer(weights)
        owned = {weight for group in getattr(optimizer, "param_groups", ()) for weight in group["params"]}
        if owned.isdisjoint(weights):
            raise ValueError("optimizer must return a torch optimizer of the parameters that it is given")
        batches = _shuffled_forever(self.batches, seed)
        for _ in range(self.steps):
            Progress.tick()
            model.zero_grad()
            loss = _accumulate(model, list(islice(batches, accumulation)))
            norms = (torch.linalg.vector_norm(x.grad, dtype=torch.float64) for x in weights if x.grad is not None)
            yield loss, math.hypot(*map(float, norms))
            optimizer.step()
            torch.clear_autocast_cache()  # Within one autocast block, it would keep the old weights' casts.

    def _metric(self, model: Module) -> float:
        if self.evaluate is None:
            return math.nan
        with torch.no_grad():
            metric = self.evaluate(model)
        try:
            return float(metric)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"evaluate must return one number, got {type(metric).__name__}") from error
