"""What a model's outputs must not depend on. A side that breaks one which another keeps is to blame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from attnparity.comparing.intent import Intent
from attnparity.comparing.program import Program
from attnparity.comparing.runner import Bench, Runner
from attnparity.comparing.side import Side
from attnparity.model.batch import TokenBatch

Work = Callable[[Module], Any]
MakeProgram = Callable[[str, Work], Program]
"""From an implementation's name, and what to do with the model."""


@dataclass(frozen=True)
class Invariant:
    breach: str
    """Follows "In X,"."""
    first: Work
    second: Work

    def holds(self, name: str, make_program: MakeProgram, bench: Bench) -> bool | None:
        """In fp64. None if the model cannot be run so."""
        try:
            a, b = (
                Runner(replace(make_program(name, work), intent=Intent(None)), bench).promoted()
                for work in (self.first, self.second)
            )
        except Exception:
            return None
        return a.trace().agrees_with(b.trace())


def _other_tokens(batch: TokenBatch, name: str, where: Tensor, kept: Tensor, breach: str) -> Invariant:
    ids = batch.keywords[name]
    others = {name: torch.where(where, torch.where(ids == ids.max(), ids.min(), ids.max()), ids)}
    return Invariant(
        breach, lambda model: batch.whole_output(model)[kept], lambda model: batch.whole_output(model, **others)[kept]
    )


def batch_invariant(batch: TokenBatch) -> Invariant | None:
    """Of the sequence that has most padding."""
    ids, known = batch.keywords.get("input_ids"), {"input_ids", "attention_mask", "labels", "token_type_ids"}
    if ids is None or ids.ndim != 2 or batch.is_encoder_decoder or batch.has_pair_mask or batch.keywords.keys() - known:
        return None
    real = batch.real_among(ids)
    if len(ids) == 1 and real.all():
        return None
    row = int(real.sum(1).argmin())
    alone = {
        name: x[row, real[row]][None] if x is not None and x.shape == ids.shape else None
        for name, x in batch.keywords.items()
    }

    def own(output: Tensor, row: int, real: Tensor) -> Tensor:
        return output[row, real] if output.ndim > 2 else output[row]

    return Invariant(
        f"sequence {row} gives other outputs in its batch than alone",
        lambda model: own(batch.whole_output(model), row, real[row]),
        lambda model: own(batch.whole_output(model, **alone), 0, real[row, real[row]]),
    )


def _invariants_of(batch: TokenBatch) -> Iterator[Invariant]:
    name = "decoder_input_ids" if batch.is_encoder_decoder else "input_ids"
    if (ids := batch.keywords.get(name)) is None or ids.ndim != 2:
        return
    real = batch.real_among(ids)
    later = real.cumsum(1) > (real.sum(1, keepdim=True) + 1) // 2
    if (batch.is_causal or batch.is_encoder_decoder) and not batch.has_pair_mask:
        yield _other_tokens(batch, name, later, real & ~later, "later tokens change the outputs at earlier ones")
    if not real.all():
        yield _other_tokens(batch, name, ~real, real, "the tokens under the padding change the outputs at real ones")
    if invariant := batch_invariant(batch):
        yield invariant


def find_faults(batch: TokenBatch, make_program: MakeProgram, bench: Bench, sides: Sequence[Side]) -> None:
    for invariant in _invariants_of(batch):
        outcomes = {side: invariant.holds(side.name, make_program, bench) for side in sides}
        keepers = [side.name for side, holds in outcomes.items() if holds]
        breakers = [side for side, holds in outcomes.items() if holds is False] if keepers else []
        for side in breakers:
            side.core.fault = f"In {side.name}, {invariant.breach}, unlike in {keepers[0]}."
        if breakers:
            return
