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
from torch import Tensor

from attnparity import _core
from attnparity.adapter import as_no_output
from attnparity.model.batch import Batch
from attnparity.model.call import Call
from attnparity.model.gradients import norm_of
from attnparity.model.implementations import Implementation
from attnparity.model.interception import Model, intercepted, no_calls_error

MakeOptimizer = Callable[[list[torch.nn.Parameter]], torch.optim.Optimizer]
Evaluate = Callable[[Model], Any]


def _shuffled_forever(batches: Sequence[Batch], seed: int) -> Iterator[Batch]:
    generator = random.Random(seed)
    while True:
        yield from generator.sample(batches, len(batches))


def _accumulate(model: Model, batches: Sequence[Batch]) -> float:
    """Adds the gradient of the mean loss over the labels of all `batches`, and returns that loss."""
    labels = sum(batch.label_count for batch in batches)
    total = 0.0
    for batch in batches:
        loss = batch.loss_of(model(**batch.labelled, return_dict=True)).float() * (batch.label_count / labels)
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

    def run(self, start: Model, implementation: Implementation, accumulation: int, seed: int) -> _core.TrainingRun:
        """Trains a copy of `start`. It seeds torch's generators, and may raise NoOutput."""
        model = copy.deepcopy(start).eval()
        was_called = False

        def handle(call: Call) -> tuple[Tensor, None]:
            nonlocal was_called
            was_called = True
            return implementation.attend(call).transpose(1, 2).contiguous(), None

        torch.manual_seed(seed)
        losses, norms = [], []
        with intercepted(model, handle), torch.enable_grad():
            for loss, norm in self._steps(model, accumulation, seed):
                if not was_called:
                    raise no_calls_error(model)
                losses.append(loss)
                norms.append(norm)
                if not math.isfinite(loss + norm):
                    return _core.TrainingRun(implementation.name, accumulation, seed, losses, norms, math.nan)
            return _core.TrainingRun(implementation.name, accumulation, seed, losses, norms, self._metric(model))

    def _steps(self, model: Model, accumulation: int, seed: int) -> Iterator[tuple[float, float]]:
        """Each step's loss and gradient norm, from before its update."""
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = self.optimizer(weights)
        owned = {weight for group in getattr(optimizer, "param_groups", ()) for weight in group["params"]}
        if owned.isdisjoint(weights):
            raise ValueError("optimizer must return a torch optimizer of the parameters that it is given")
        batches = _shuffled_forever(self.batches, seed)
        for _ in range(self.steps):
            model.zero_grad()
            loss = _accumulate(model, list(islice(batches, accumulation)))
            yield loss, norm_of([weight.grad for weight in weights if weight.grad is not None])
            optimizer.step()
            torch.clear_autocast_cache()  # Within one autocast block, it would keep the old weights' casts.

    def _metric(self, model: Model) -> float:
        if self.evaluate is None:
            return math.nan
        with torch.no_grad():
            metric = self.evaluate(model)
        try:
            return float(metric)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"evaluate must return one number, got {type(metric).__name__}") from error
