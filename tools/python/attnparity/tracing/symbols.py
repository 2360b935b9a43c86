"""Tensors whose elements are nodes of a graph, and the indexing of real tensors by them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from attnparity.tracing.graph import Graph, Untraceable

_MOST_ELEMENTS = 1024


@dataclass(frozen=True)
class Part:
    """Of a real tensor: each axis is fixed by a node, or still runs over a range."""

    tensor: Tensor
    axes: tuple[int | range, ...]

    @classmethod
    def whole(cls, tensor: Tensor) -> Part:
        return cls(tensor, tuple(map(range, tensor.shape)))

    @property
    def shape(self) -> list[int]:
        return [len(axis) for axis in self.axes if isinstance(axis, range)]

    def nodes(self, graph: Graph) -> Tensor:
        if math.prod(self.shape) > _MOST_ELEMENTS:
            raise Untraceable(f"for one pair, it computes with a tensor of shape {self.shape}")
        choices = [list(map(graph.literal, axis)) if isinstance(axis, range) else [axis] for axis in self.axes]
        return graph.ids([graph.element(self.tensor, at) for at in itertools.product(*choices)], self.shape)

    def indexed(self, graph: Graph, indices: Sequence[Any]) -> Part:
        free = [place for place, axis in enumerate(self.axes) if isinstance(axis, range)]
        skipped = [slice(None)] * (len(free) - len(indices) + 1)
        indices = [one for index in indices for one in (skipped if index is Ellipsis else [index])]
        if len(indices) > len(free):
            raise IndexError(f"too many indices for a tensor of shape {self.shape}")
        axes = list(self.axes)
        for place, index in zip(free, indices, strict=False):
            axes[place] = _select(graph, axes[place], index, self.tensor.shape[place])
        return Part(self.tensor, tuple(axes))


def _select(graph: Graph, axis: Any, index: Any, size: int) -> int | range:
    if isinstance(index, slice):
        return axis[index]  # type: ignore[no-any-return]
    if isinstance(index, Symbol) and index.ndim == 0 and axis == range(size):
        return int(nodes_of(graph, index))
    if isinstance(index, Symbol) and index.ndim == 0:
        return graph.element(torch.tensor(axis, device="cpu"), [int(nodes_of(graph, index))])
    if type(index) is int or (isinstance(index, Tensor) and index.ndim == 0 and index.dtype != torch.bool):
        return graph.literal(axis[index])
    raise Untraceable("it indexes (__getitem__) with something other than single integers and slices")


class Symbol(Tensor):
    graph: Graph
    content: Tensor | Part
    """A Part is written out only when it is computed with: `documents[b]` is usually indexed again."""

    shares_memory = False
    """With a view, which would not follow a change in place."""

    __hash__ = None  # type: ignore[assignment]  # Or `kv_idx in {0, 1}` would be false without a word.

    @staticmethod
    def __new__(cls: Any, graph: Graph, content: Tensor | Part, dtype: torch.dtype) -> Symbol:
        symbol: Symbol = Tensor._make_wrapper_subclass(cls, content.shape, dtype=dtype, device=graph.device)  # type: ignore[attr-defined, unused-ignore]
        symbol.graph, symbol.content = graph, content
        return symbol

    def __repr__(self) -> str:  # type: ignore[override]
        return f"a traced {self.dtype} tensor of shape {list(self.shape)}"

    def detached(self) -> Symbol:
        """Autograd also detaches what it saves, which only __torch_dispatch__ sees."""
        if isinstance(self.content, Part):
            return Symbol(self.graph, Part(self.content.tensor.detach(), self.content.axes), self.dtype)
        nodes = [self.graph.add("detach({})", node) for node in self.content.flatten().tolist()]
        return Symbol(self.graph, self.graph.ids(nodes, self.shape), self.dtype)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Left to torch, an index of no axes would be read as a number."""
        graph_of([args, kwargs]).left_autograd |= not torch.is_grad_enabled()
        if func is Tensor.__getitem__:
            tensor, indices = args[0], args[1] if isinstance(args[1], tuple) else (args[1],)
            part = tensor.content if isinstance(tensor, Symbol) else Part.whole(tensor)
            if isinstance(part, Part) and not any(index is None for index in indices):
                graph = graph_of(args)
                return Symbol(graph, part.indexed(graph, indices), tensor.dtype)
        if func in (Tensor.detach, torch.detach, Tensor.data.__get__):  # type: ignore[attr-defined]
            return args[0].detached()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        from attnparity.tracing.operations import run

        return run(func, args, kwargs or {})


def graph_of(arguments: Any) -> Graph:
    return next(leaf.graph for leaf in tree_leaves(arguments) if isinstance(leaf, Symbol))


def nodes_of(graph: Graph, value: Any, dtype: torch.dtype | None = None) -> Tensor:
    """Of a Symbol, a real tensor or a Python number. A tensor is converted to `dtype`."""
    if not isinstance(value, Tensor):
        return graph.ids([graph.literal(value)], ())
    if isinstance(value, Symbol):
        nodes = value.content.nodes(graph) if isinstance(value.content, Part) else value.content
    elif value.ndim == 0 and not value.requires_grad:
        nodes = graph.ids([graph.cast(graph.literal(value.item()), value.dtype)], ())
    else:
        nodes = Part.whole(value).nodes(graph)
    if dtype is None or dtype == value.dtype:
        return nodes
    return graph.ids([graph.cast(node, dtype) for node in nodes.flatten().tolist()], nodes.shape)
