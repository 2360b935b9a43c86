"""The expression that a trace writes, a statement for each operation on single numbers."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from attnparity import _core

_CASTS = {
    torch.bool: "bool",
    torch.uint8: "byte",
    torch.int8: "char",
    torch.int16: "short",
    torch.int32: "int",
    torch.int64: "long",
    torch.float16: "half",
    torch.bfloat16: "bfloat16",
    torch.float32: "float",
    torch.float64: "double",
}
_MOST_NODES = 4000


class Untraceable(Exception):
    """Its text names the operation."""


def _variables(function: Callable[..., Any]) -> dict[int, str]:
    """What a plain function calls the objects that it captures, by their ids."""
    if not inspect.isfunction(function):
        return {}
    captured = inspect.getclosurevars(function)
    return {id(value): name for name, value in {**captured.globals, **captured.nonlocals}.items()}


class Graph:
    """A node is a number. Equal statements share one."""

    def __init__(self, function: Callable[..., Any], device: torch.device, taken: Collection[str]) -> None:
        self.device = device
        self.tensors: dict[str, Tensor] = {}
        self.left_autograd = False
        """Whether some of it ran under no_grad, as the forward pass of an autograd.Function does."""
        self._variables = _variables(function)
        self._taken = {*taken, *_core.reserved_names(), "out"}
        self._names: dict[int, tuple[str, Tensor]] = {}  # By id. A tensor is kept, so that no other gets its id.
        self._texts: list[str] = []
        self._statements: dict[str, int] = {}

    def argument(self, text: str) -> int:
        """A name or a literal, which needs no statement."""
        self._texts.append(text)
        return len(self._texts) - 1

    def add(self, form: str, *operands: int) -> int:
        """`form` has a field for each operand."""
        value = form.format(*(self._texts[operand] for operand in operands))
        if value not in self._statements:
            if len(self._statements) == _MOST_NODES:
                raise Untraceable(f"it takes over {_MOST_NODES:,} operations on single numbers")
            self._statements[value] = self.argument(f"_{len(self._statements)}")
        return self._statements[value]

    def literal(self, value: float) -> int:
        if isinstance(value, float) and math.isnan(value):
            return self.argument("(inf - inf)")
        if value == -(2**63) and isinstance(value, int):
            return self.argument(f"({value + 1} - 1)")
        return self.argument(f"({value!r})" if value < 0 else repr(value))

    def cast(self, node: int, dtype: torch.dtype) -> int:
        if dtype not in _CASTS:
            raise Untraceable(f"it computes in {dtype}")
        return self.add(_CASTS[dtype] + "({})", node)

    def element(self, tensor: Tensor, indices: Sequence[int]) -> int:
        base = tensor._base
        if base is not None and not tensor.is_leaf and base.is_contiguous() and base.dtype == tensor.dtype:
            # A view of a trained tensor reads that tensor, since it is the one whose gradient the caller has.
            offset = int(tensor.storage_offset() - base.storage_offset())
            places = torch.arange(base.numel(), device="cpu").as_strided(tensor.shape, tensor.stride(), offset)
            place = self._look_up(places, indices, key=tensor)
            steps = zip(base.stride(), base.shape, strict=True)
            return self._look_up(
                base, [self.add(f"{{}} // {max(step, 1)} % {size}", place) for step, size in steps], key=base
            )
        return self._look_up(tensor, indices, key=tensor)

    def ids(self, nodes: Sequence[int], shape: Sequence[int]) -> Tensor:
        """Nodes as a tensor, so that torch itself can slice, stack and broadcast them."""
        return torch.tensor(nodes, dtype=torch.int64, device="cpu").reshape(tuple(shape))

    def source(self, result: int) -> str:
        return (
            "".join(f"{self._texts[node]} = {value}; " for value, node in self._statements.items())
            + self._texts[result]
        )

    def _look_up(self, tensor: Tensor, indices: Sequence[int], key: Tensor) -> int:
        """`tensor` is the caller's `key`, or stands for it."""
        if id(key) not in self._names:
            own = self._variables.get(id(key), "")
            candidates = itertools.chain(
                [own] * (own.isascii() and own[:1].isalpha()), map("tensor{}".format, itertools.count())
            )
            name = next(name for name in candidates if name not in self._taken and name not in self.tensors)
            self._names[id(key)] = name, key
            self.tensors[name] = tensor
        name = self._names[id(key)][0]
        return self.add(f"{name}[{', '.join(['{}'] * len(indices))}]" if indices else name, *indices)
