"""The control of a training comparison: an implementation with harmless rounding added."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from attnparity.live.seen import Seen
from attnparity.torch_tensors import as_autocast_makes_it, autocast_dtype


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


class Control:
    """Rounds q, k, v, the output and their gradients anew, as another order of the sums that made them would."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}
        """Its own, so the model draws what it otherwise does."""

    def _round_again(self, x: Tensor) -> Tensor:
        if x.device not in self._generators:
            self._generators[x.device] = torch.Generator(x.device).manual_seed(self._seed)
        function: Any = _RoundAgain
        rounded: Tensor = function.apply(as_autocast_makes_it(x, autocast_dtype(x.device)), self._generators[x.device])
        return rounded

    def attend(self, seen: Seen) -> Any:
        returned = seen.with_inputs(*map(self._round_again, seen.inputs)).run()
        return (
            (self._round_again(returned[0]), *returned[1:])
            if isinstance(returned, tuple)
            else self._round_again(returned)
        )

    def round_layers(self, model: Module) -> None:
        """For a model whose attention is no call that can be seen: the same for what each matrix of weights gives."""
        for module in model.modules():
            if any(weight.ndim > 1 for weight in module.parameters(recurse=False)):
                module.register_forward_hook(
                    lambda _, args, out: self._round_again(out) if isinstance(out, Tensor) else None
                )
