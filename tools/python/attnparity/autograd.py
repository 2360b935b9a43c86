"""Makes a call of the core a node of PyTorch's autograd graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from attnparity.tensors import Array

Backward = Callable[[Array], list[Array]]
"""From dout to dq, dk and dv, each of the shape to which its input was broadcast."""

_DIFFERENTIABLE = ("q", "k", "v")


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Callable[[], Array], backward: Backward, names: list[str], *tensors: Array) -> Array:
        out = output()
        ctx.run_backward, ctx.names = backward, names
        # The core reads all of these in place. Autograd objects if a saved one changes before the backward pass.
        ctx.save_for_backward(out, *tensors)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dout: Array) -> tuple[Array | None, ...]:
        tensors = dict(zip(ctx.names, ctx.saved_tensors[1:], strict=True))
        for name, is_needed in zip(ctx.names, ctx.needs_input_grad[3:], strict=True):
            if is_needed and name not in _DIFFERENTIABLE:
                raise NotImplementedError(f"{name} requires grad, but only q, k and v have gradients: detach it")
        gradients = dict(zip(_DIFFERENTIABLE, ctx.run_backward(dout), strict=True))
        summed = [gradients[name].sum_to_size(x.shape) if name in gradients else None for name, x in tensors.items()]
        return (None, None, None, *summed)


def recorded(output: Callable[[], Array], backward: Backward, tensors: Mapping[str, Array]) -> Array:
    """What `output` returns, as a function of `tensors`: all the torch tensors of the call, by argument name."""
    function: Any = _Attention
    return function.apply(output, backward, list(tensors), *tensors.values())
