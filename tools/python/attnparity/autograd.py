"""Makes a call of the core a node of PyTorch's autograd graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from attnparity.tensors import Array

Backward = Callable[[Array, list[str]], Mapping[str, Array]]
"""From dout, and the names of the tensors that need gradients, to those that it has, which may be broadcast."""


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Callable[[], Array], backward: Backward, names: list[str], *tensors: Array) -> Array:
        out = output()
        ctx.run_backward, ctx.names = backward, names
        # The core reads all of these in place. Autograd objects if a saved one changes before the backward pass.
        ctx.save_for_backward(out, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, dout: Array) -> tuple[Array | None, ...]:
        saved = ctx.saved_tensors[1:]
        needed = [name for name, is_needed in zip(ctx.names, ctx.needs_input_grad[3:], strict=True) if is_needed]

        def compute() -> tuple[Array | None, ...]:
            gradients = ctx.run_backward(dout.detach(), needed)
            if missing := [name for name in needed if name not in gradients]:
                raise NotImplementedError(f"{missing[0]} requires grad, but only q, k and v have gradients: detach it")
            return tuple(
                gradients[name].sum_to_size(x.shape) if name in needed else None
                for name, x in zip(ctx.names, saved, strict=True)
            )

        function: Any = _Gradients
        return None, None, None, *function.apply(compute, dout, *saved)


class _Gradients(torch.autograd.Function):
    """With `once_differentiable` in its place, `torch.autograd.grad` would drop a second derivative in silence."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], tuple[Array | None, ...]], *_: Array) -> tuple[Array | None, ...]:
        return compute()

    @staticmethod
    def backward(ctx: Any, *_: Array) -> None:
        raise NotImplementedError("attnparity's attention has no second derivative")


def recorded(output: Callable[[], Array], backward: Backward, tensors: Mapping[str, Array]) -> Array:
    """What `output` returns, as a function of `tensors`: all the torch tensors of the call, by name."""
    function: Any = _Attention
    return function.apply(output, backward, list(tensors), *tensors.values())


def reads(tensor: Array, source: Array) -> bool:
    """Whether it is `source`, holds it, or was computed from it."""
    if tensor is source or tensor is source._base:
        return True
    return bool(source.requires_grad) and edge_of(source) in _edges_behind(tensor)


def is_cast_of(tensor: Array, source: Array) -> bool:
    node = tensor.grad_fn
    if node is None or not source.requires_grad or not node.name().startswith("ToCopyBackward"):
        return False
    return bool(node.next_functions[0] == edge_of(source))


def edge_of(tensor: Array) -> tuple[Any, int]:
    edge = torch.autograd.graph.get_gradient_edge(tensor)
    return edge.node, edge.output_nr


def _edges_behind(tensor: Array) -> Iterator[tuple[Any, int]]:
    return (edge for node in nodes_behind(tensor) for edge in node.next_functions)


def nodes_behind(tensor: Array) -> Iterator[Any]:
    """Each node of its autograd graph, once."""
    seen, pending = set(), [tensor.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(child for child, _ in node.next_functions)
            yield node
