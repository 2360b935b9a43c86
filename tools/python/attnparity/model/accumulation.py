"""Whether gradients that are accumulated over small batches are those of one large batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import Module

from attnparity.adapter import no_output
from attnparity.comparing.program import Program
from attnparity.comparing.runner import Bench, Run, Runner
from attnparity.comparing.start import preserved
from attnparity.model.batch import Batch, batch_for
from attnparity.model.implementations import Implementation
from attnparity.progress import Progress

QUESTION = "Do accumulated gradients equal the whole batch's?"


def _distance(a: Run, b: Run) -> float:
    pairs = list(zip(a.outputs.values(), b.outputs.values(), strict=True))
    return math.hypot(*(float((x - y).norm()) for x, y in pairs)) / (
        math.hypot(*(float(y.norm()) for _, y in pairs)) or 1
    )


def answer(model: Module, batches: Sequence[Batch], implementation: Implementation) -> str:
    """In fp64, at the first weights."""
    counts = [batch.label_count for batch in batches]

    def promoted(loss: Callable[[], Tensor]) -> Run:
        def gradients() -> Sequence[Tensor]:
            with implementation.applied(), torch.enable_grad():
                return torch.autograd.grad(
                    loss(), [x for x in model.parameters() if x.requires_grad], materialize_grads=True
                )

        runner = Runner(Program(implementation.name, gradients, substitute=implementation.in_place_of), bench)
        runner.has_backward = True
        return runner.promoted()

    def weighted(shares: Sequence[float]) -> Run:
        return promoted(
            lambda: torch.stack([batch.loss(model) * share for batch, share in zip(batches, shares, strict=True)]).sum()
        )

    try:
        with Progress() as progress, preserved(model):
            bench, large = Bench(model.eval(), progress), batch_for(batches[0].joined(list(batches[1:])), model)
            whole = promoted(lambda: large.loss(model))
            by_labels = weighted([count / sum(counts) for count in counts])
            by_batches = weighted([1 / len(counts)] * len(counts)) if len(set(counts)) > 1 else by_labels
    except Exception as error:
        return f"Cannot tell: {no_output(error).reason}"
    subject = f"in fp64, those of {len(batches)} batches, each weighted by its labels, "
    subject += f"are off by {_distance(by_labels, whole):.1g} (relative L2)"
    if not by_labels.trace().agrees_with(whole.trace()):
        return f"No: {subject}. The loss is no mean over labels, or the batch changes a sequence's outputs."
    if by_batches is by_labels:
        return f"Yes: {subject}."
    return f"Yes: {subject}. As a mean of the batches' means they would be off by {_distance(by_batches, whole):.2g}."
