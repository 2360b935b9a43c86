"""Turns a case's score_mod into a function that FlexAttention can take, compiled or not."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.tensors import to_torch
from attnparity.torch_tensors import DTYPES

_ARGUMENTS = ("score", "b", "h", "q_idx", "kv_idx")
# These take a Python number on either side.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "true_divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "pow": operator.pow,
    "bitwise_left_shift": operator.lshift,
    "bitwise_right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
}


def _apply(name: str, dtype: torch.dtype, detail: Any, operands: list[Any]) -> Any:
    """At least one operand is a tensor."""
    first = operands[0]
    if name == "convert":
        return first.to(dtype)
    if name == "position":
        return torch.where(first < 0, first + detail, first)
    if name == "lookup":
        return detail[first]
    if name in _OPERATORS:
        return _OPERATORS[name](*operands)
    like = next(x for x in operands if isinstance(x, Tensor))
    if name == "where" and not isinstance(first, Tensor):
        operands = [torch.full_like(like, first, dtype=torch.bool), *operands[1:]]
    return getattr(torch, name)(
        *[x if isinstance(x, Tensor) else torch.full_like(like, x, dtype=dtype) for x in operands]
    )


def as_function(score_mod: _core.ScoreMod, device: torch.device) -> Callable[..., Tensor]:
    """It also takes tensors of indices that broadcast, as code other than FlexAttention's may give it."""
    tables = {name: to_torch(x.unbroadcast()).to(device, copy=True).flatten() for name, x in score_mod.tensors.items()}
    constants: dict[int, Any] = {}
    steps = []
    program = score_mod.steps
    for place, (name, dtype_name, operands, given) in enumerate(program):
        dtype, detail = DTYPES[dtype_name], tables[given] if isinstance(given, str) else given
        if name == "constant":
            constants[place] = bool(detail) if dtype == torch.bool else detail
        elif operands and all(operand in constants for operand in operands):
            values = [torch.tensor(constants[at], dtype=DTYPES[program[at][1]], device=device) for at in operands]
            constants[place] = _apply(name, dtype, detail, values).item()
        else:
            steps.append((place, name, dtype, detail, operands))

    def modified(score: Tensor, b: Tensor, h: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
        arguments = (score, b, h, q_idx, kv_idx)
        values = dict(constants)
        for place, name, dtype, detail, operands in steps:
            if name in _ARGUMENTS:
                argument = arguments[_ARGUMENTS.index(name)]
                values[place] = argument + detail if detail else argument
            else:
                values[place] = _apply(name, dtype, detail, [values[operand] for operand in operands])
        result = values[len(program) - 1]
        return result if isinstance(result, Tensor) else torch.full_like(score, result)

    return modified
