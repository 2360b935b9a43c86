"""Lets a JAX function, or its arrays, stand where torch's are expected."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

from torch import Tensor

from attnparity.adapter import NoOutput, items_of, no_output
from attnparity.autograd import recorded
from attnparity.tensors import is_instance, to_core, to_numpy, to_torch

_CALLS_KEPT = 200
"""Each compiled program maps memory, and a whole suite of them would pass the 65,530 maps that Linux allows."""


def as_torch(value: Any) -> Any:
    """A copy of a JAX or NumPy array, or of each in a tuple or list. Raises ValueError for a JAX tracer."""
    if type(value) in (tuple, list):
        return type(value)(map(as_torch, value))
    if is_instance(value, "jax", "Array") or is_instance(value, "numpy", "ndarray"):
        return to_torch(to_core(value, "an array").contiguous()).clone()
    return value


def _as_jax(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return sys.modules["jax"].device_put(to_numpy(to_core(value, "an input")).copy())


def _compiled(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Under jit, which compiles once for a shape, not once for each operation. What jit cannot run runs as it is."""
    jax, calls = sys.modules["jax"], itertools.count(1)
    jitted = jax.jit(lambda constants, arrays, named: fn(*arrays, **dict(constants), **named), static_argnums=0)

    def call(*arrays: Any, **keywords: Any) -> Any:
        if next(calls) % _CALLS_KEPT == 0:
            jax.clear_caches()
        named = {name: x for name, x in keywords.items() if isinstance(x, jax.Array)}
        try:
            return jitted(tuple(item for item in keywords.items() if item[0] not in named), arrays, named)
        except Exception:
            return fn(*arrays, **keywords)

    return call


def _through_jax(fn: Callable[..., Any], inputs: tuple[Tensor, ...], keywords: dict[str, Any]) -> Any:
    jax, device = sys.modules["jax"], inputs[0].device
    arrays, keywords = [_as_jax(x) for x in inputs], {name: _as_jax(x) for name, x in keywords.items()}
    if not any(x.requires_grad for x in inputs):
        return as_torch(fn(*arrays, **keywords))

    def split(*arrays: Any) -> tuple[Any, Any]:
        out, *extras = items_of(fn(*arrays, **keywords))
        return out, tuple(extras)

    out, pull_back, extras = jax.vjp(split, *arrays, has_aux=True)

    def backward(dout: Tensor, names: list[str]) -> dict[str, Tensor]:
        return {name: as_torch(x).to(device) for name, x in zip("qkv", pull_back(_as_jax(dout)), strict=True)}

    result = recorded(lambda: as_torch(out).to(device), backward, dict(zip("qkv", inputs, strict=True)))
    return result, *as_torch(extras)


class JaxOrTorch:
    """A function of torch tensors, made from one whose signature does not tell which library's it takes.

    It takes JAX's if a call with those returns. Until a call of either kind does, both are tried.
    """

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._takes_jax: bool | None = None

    @cached_property
    def _on_arrays(self) -> Callable[..., Any]:
        return _compiled(self._fn)

    def __call__(self, *inputs: Tensor, **keywords: Any) -> Any:
        if self._takes_jax:
            return _through_jax(self._on_arrays, inputs, keywords)
        errors = {}
        if self._takes_jax is None and "jax" in sys.modules:
            try:
                returned, self._takes_jax = _through_jax(self._on_arrays, inputs, keywords), True
                return returned
            except Exception as error:
                errors["JAX arrays"] = no_output(error)
        try:
            returned = self._fn(*inputs, **keywords)
        except Exception as error:
            if not errors and (self._takes_jax is False or "jax" not in sys.modules):
                raise
            if not errors:  # It has only now imported JAX.
                return self(*inputs, **keywords)
            raise _joined(errors | {"torch tensors": no_output(error)}) from error
        if is_instance(items_of(returned)[0], "jax", "Array"):  # JAX reads some torch tensors as they are.
            self._takes_jax = True
            return self(*inputs, **keywords)
        self._takes_jax = False
        return returned


def _joined(errors: dict[str, NoOutput]) -> NoOutput:
    refusals = [error for error in errors.values() if error.verdict == "unsupported"]
    both = "; ".join(f"with {kind}, {error.reason}" for kind, error in errors.items())
    return refusals[0] if refusals else NoOutput("crashed", both)
