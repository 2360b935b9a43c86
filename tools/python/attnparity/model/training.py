"""compare_training: its arguments, and the runs that it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle, islice
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import Module

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.model import accumulation as accumulated
from attnparity.model.batch import Batch, batch_for
from attnparity.model.implementations import DEFAULT_CHOICES, Choices, Implementation, report_of, resolve
from attnparity.model.paths import dtype_name, model_name
from attnparity.model.trainer import Evaluate, MakeOptimizer, Trainer
from attnparity.progress import Progress
from attnparity.report import Report
from attnparity.tensors import device_name
from attnparity.watching.callers import require_module

_NOTES = [
    "Dropout is off: the model trained in eval mode.",
    "Within noise is said of these runs alone. compare_model with labels finds much smaller faults in gradients.",
]


def _default_optimizer(weights: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, lr=1e-4)


def _distinct_integers(values: object, name: str, least: int) -> list[int]:
    numbers = list(values) if isinstance(values, Iterable) else []
    if not numbers or not all(isinstance(x, int) and least <= x < 2**63 for x in numbers):
        raise ValueError(f"{name} must be a positive integer, or a list of integers from {least} up")
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name} must be distinct, got {numbers}")
    return numbers


def _starting_model(source: Module | Callable[[], Module], seed: int) -> Module:
    model: Any = source
    if callable(source) and not isinstance(source, torch.nn.Module):
        torch.manual_seed(seed)
        model = source()
    require_module(model)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise ValueError("model has no parameter that requires grad")
    return cast(Module, model)


def _read_batches(batches: object, most: int, model: Module) -> list[Batch]:
    """`most` bounds what is taken from an iterable that may never end."""
    if isinstance(batches, Mapping | str) or not isinstance(batches, Iterable):
        raise TypeError(f"batches must be a list or an iterable of batches, got {type(batches).__name__}")
    read = []
    for number, inputs in enumerate(batches if isinstance(batches, Sequence) else islice(batches, most)):
        try:
            read.append(batch_for(inputs, model))
        except (TypeError, ValueError) as error:
            raise type(error)(f"batches[{number}]: {error}") from error
        if read[-1].label_count == 0:
            raise ValueError(f"batches[{number}] has no labels to learn from")
    if not read:
        raise ValueError("batches is empty")
    return read


class _Experiment:
    def __init__(self, trainer: Trainer, implementations: Sequence[Implementation], progress: Progress) -> None:
        if len(implementations) < 2 or any(each.name == _core.TRAINING_CONTROL for each in implementations):
            names = [each.name for each in implementations]
            raise ValueError(f"implementations must be two or more, none named {_core.TRAINING_CONTROL!r}, got {names}")
        self._trainer = trainer
        self._progress = progress
        self._names = [each.name for each in implementations]
        self._runs: list[_core.TrainingRun] = []
        self._refusals: dict[str, tuple[str, str]] = {}  # A verdict and its reason, for those that stopped.

    def add_runs(self, start: Module, implementations: Sequence[Implementation], accumulation: int, seed: int) -> None:
        """An implementation that stops is not run again, and nothing is once the baseline has stopped."""
        baseline = implementations[0]
        for implementation, is_control in [*((each, False) for each in implementations), (baseline, True)]:
            self._progress.begin(f"{_core.TRAINING_CONTROL if is_control else implementation.name}, seed {seed}")
            if implementation.name in self._refusals or baseline.name in self._refusals:
                continue
            try:
                self._runs.append(self._trainer.run(start, implementation, accumulation, seed, is_control=is_control))
            except NoOutput as refusal:
                self._refusals[implementation.name] = (refusal.verdict, refusal.reason)

    def report(self, name: str, title: str, device: str) -> _core.Report:
        described = [(each, device, *self._refusals.get(each, ("", ""))) for each in self._names]
        return _core.training_report(name, described, self._runs, self._trainer.evaluate is not None, title, _NOTES)


def compare_training(
    model: Module | Callable[[], Module],
    batches: Iterable[Mapping[str, Any] | Tensor],
    implementations: Choices = DEFAULT_CHOICES,
    *,
    steps: int = 20,
    seeds: int | Sequence[int] = 10,
    accumulation: int | Sequence[int] = 2,
    optimizer: MakeOptimizer = _default_optimizer,
    evaluate: Evaluate | None = None,
) -> Report:
    """Makes the same short training run with each implementation, and tells whether they differ by more than noise.

    The verdict is pass for "within noise", fail for "biased", and inconclusive for "too few runs to tell".

    Args:
        model: a module, of which only copies are trained; or a function without arguments that makes
            one, and is called once for each seed, with torch seeded.
        batches: each as the `inputs` of `compare_model`, with labels. A language model needs none.
            A module that is not of transformers must return its loss.
        implementations: as for `compare_model`. The first is the baseline.
        steps: of the optimizer, in each run.
        seeds: how many, or which. A seed gives the order of the batches.
        accumulation: batches in each step. A number is tried beside 1; a list is tried as it is.
        optimizer: makes one from a list of parameters. The default is AdamW with a learning rate of 1e-4.
        evaluate: from a trained model to one number, such as accuracy. It runs with that run's attention.
    """
    if not isinstance(steps, int) or steps < 1:
        raise ValueError(f"steps must be an integer of 1 or more, got {steps!r}")
    for argument, function in {"optimizer": optimizer, "evaluate": evaluate}.items():
        if not callable(function) and (function is not None or argument == "optimizer"):
            raise TypeError(f"{argument} must be a function, got {type(function).__name__}")
    seeds = _distinct_integers(range(seeds) if isinstance(seeds, int) else seeds, "seeds", 0)
    sizes = sorted({1, accumulation}) if isinstance(accumulation, int) else accumulation
    accumulations = _distinct_integers(sizes, "accumulation", 1)

    with torch.random.fork_rng(), Progress() as progress:
        torch.manual_seed(seeds[0])  # For a DataLoader that shuffles.
        start = _starting_model(model, seeds[0])
        name, weight = model_name(start), next(x for x in start.parameters() if x.requires_grad)
        title = f"{name}: {dtype_name(weight)}, steps: {steps}, seeds: {len(seeds)}"
        trainer = Trainer(_read_batches(batches, steps * max(accumulations), start), steps, optimizer, evaluate)
        chosen = resolve(implementations, start)
        progress.total = len(seeds) * len(accumulations) * (len(chosen) + 1)
        experiment = _Experiment(trainer, chosen, progress)
        first = list(islice(cycle(trainer.batches), max(accumulations)))
        answer = accumulated.answer(start, first, chosen[0]) if len(first) > 1 else None
        for seed in seeds:
            if seed != seeds[0] and (other := _starting_model(model, seed)) is not start:
                start, chosen = other, resolve(implementations, other)
            for size in accumulations:
                experiment.add_runs(start, chosen, size, seed)
    core = experiment.report(name, title, device_name(weight.device))
    if answer:
        core.add_finding(accumulated.QUESTION, answer)
    return report_of(core, implementations, chosen[1:])  # The first is what the others are measured against.
