"""What reports and baselines call a function."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType

import torch

from attnparity.gating.signature import Function

_MOST_DEPTH = 8


def name_of(fn: Function) -> str:
    """Stored baselines depend on this: in them, a lambda is `fn` and a partial is `partial`."""
    name = getattr(fn, "__name__", type(fn).__name__)
    return name if isinstance(name, str) and name.isidentifier() else "fn"


def fingerprint_of(fn: Function) -> str:
    """Tells apart the functions that have no name of their own, and is empty for the others."""
    if _has_name(fn):
        return ""
    return hashlib.sha256(repr(_identity(inspect.unwrap(fn), 0)).encode()).hexdigest()[:8]


def _has_name(value: object) -> bool:
    return str(getattr(value, "__name__", "" if isinstance(value, partial) else type(value).__name__)).isidentifier()


def _captured(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable is not assigned yet.
            values.append(cell.cell_contents)
    return values


def _identity(value: object, depth: int) -> object:
    """The same in every process. A named function is its name, so that editing a kernel does not change it."""
    parts: Sequence[object]
    if isinstance(value, bool | int | float | str | bytes | None):
        return value
    if isinstance(value, torch.dtype | Enum):
        return str(value)
    if isinstance(value, partial):
        parts = (value.func, value.args, value.keywords)
    elif isinstance(value, FunctionType) and not _has_name(value):
        captured = [item for item in _captured(value) if not isinstance(item, list | dict)]  # Those may be logs.
        parts = (value.__code__, value.__defaults__, value.__kwdefaults__, captured)
    elif isinstance(value, CodeType):
        parts = (value.co_code, value.co_names, value.co_consts)
    elif isinstance(value, dict):
        parts = tuple(value.items())
    elif isinstance(value, tuple | list):
        parts = value
    else:
        return getattr(value, "__qualname__", type(value).__qualname__)
    return [_identity(part, depth + 1) for part in parts] if depth < _MOST_DEPTH else None
