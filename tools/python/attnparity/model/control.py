"""The control of a training comparison: an implementation with harmless rounding added."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.model.call import Call
from attnparity.model.implementations import Implementation


def _rounded_again(x: Tensor, generator: torch.Generator) -> Tensor:
    """`x` times 1 +/- its unit roundoff, rounded: a quarter of the elements move, by one ULP and without a trend."""
    wide = torch.float32 if x.element_size() == 2 else torch.float64
    draw = torch.rand(x.shape, generator=generator, dtype=wide, device=x.device) - 0.5
    return (x * (1 + torch.finfo(x.dtype).eps * draw)).to(x.dtype)


class _RoundAgain(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, generator: torch.Generator) -> Tensor:
        ctx.generator = generator
        return _rounded_again(x, generator)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _rounded_again(gradient, ctx.generator), None


def control_of(baseline: Implementation, seed: int) -> Implementation:
    """Rounds q, k, v, the output and their gradients anew, as another order of the sums that made them would."""
    generators: dict[torch.device, torch.Generator] = {}  # Its own, so that the model draws what it draws otherwise.

    def round_again(x: Tensor) -> Tensor:
        if x.device not in generators:
            generators[x.device] = torch.Generator(x.device).manual_seed(seed)
        function: Any = _RoundAgain
        rounded: Tensor = function.apply(x, generators[x.device])
        return rounded

    def attend(call: Call) -> Tensor:
        q, k, v = (round_again(x.to(call.dtype)) for x in call.inputs)
        return round_again(baseline.attend(replace(call, q=q, k=k, v=v)))

    return replace(baseline, name=_core.TRAINING_CONTROL, attend=attend)
