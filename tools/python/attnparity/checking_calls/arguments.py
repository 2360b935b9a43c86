"""The arguments of one call, in the form that a convention reads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor

from attnparity.adapter import bits
from attnparity.conventions import Convention, Stated
from attnparity.gating.signature import Function, bound_arguments
from attnparity.jax_functions import as_torch
from attnparity.options import Options
from attnparity.watching.reading import snapshot


@dataclass(frozen=True)
class Arguments:
    """As the caller gave them."""

    fn: Function
    convention: Convention
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    def call(self) -> Any:
        return self.fn(*self.args, **self.kwargs)

    def for_reading(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With the function's own defaults, and all but the inputs by name, since versions differ in their order."""
        bound = bound_arguments(self.fn, self.args, dict(self.kwargs))
        if bound is None:
            return self.args, dict(self.kwargs)
        parameters = bound.signature.parameters
        names = [name for name, p in parameters.items() if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
        if len(bound.args) > len(names):
            return bound.args, bound.kwargs
        leading = 2 * self.convention.q_position + self.convention.positional(parameters)
        return bound.args[:leading], dict(zip(names[leading:], bound.args[leading:], strict=True)) | bound.kwargs

    @property
    def inputs(self) -> tuple[Any, ...]:
        return self.for_reading()[0][self.convention.q_position :][:3]

    def stated(self) -> Stated:
        args, kwargs = self.for_reading()
        return self.convention.read(*map(as_torch, args), **{name: as_torch(x) for name, x in kwargs.items()})

    def changed(self, change: Callable[[Any], Any]) -> Arguments:
        kwargs = {name: change(x) for name, x in self.kwargs.items()}
        return replace(self, args=tuple(map(change, self.args)), kwargs=kwargs)

    def with_inputs(self, inputs: list[Tensor]) -> Arguments:
        """One tensor may be two of them, so they go by their places."""
        first = self.convention.q_position
        bound = bound_arguments(self.fn, self.args, dict(self.kwargs))
        names = [] if bound is None else list(bound.signature.parameters)
        args, kwargs = list(self.args), dict(self.kwargs)
        for place, tensor in enumerate(inputs, first):
            if place < len(args):
                args[place] = tensor
            else:
                kwargs[names[place]] = tensor
        return replace(self, args=tuple(args), kwargs=kwargs)


def _pages_in_use(stated: Stated) -> Stated:
    """A pool may be most of a device's memory. A table that makes no sense is left for `check` to name."""
    table, lengths = stated.options.get("block_table"), stated.options.get("kv_lengths")
    if not (isinstance(table, Tensor) and isinstance(lengths, Tensor) and table.shape[:-1] == lengths.shape):
        return stated
    is_used = torch.arange(table.shape[-1], device=table.device) * stated.k.shape[1] < lengths.to(table.device)[:, None]
    pages, numbers = torch.unique(table[is_used], return_inverse=True)
    if not len(pages) or pages[0] < 0 or pages[-1] >= min(len(stated.k), len(stated.v)):
        return stated
    k, v = (bits(pool)[pages.long()].view(pool.dtype) for pool in (stated.k, stated.v))
    renumbered = torch.zeros_like(table).masked_scatter(is_used, numbers.to(table.dtype))
    return replace(stated, k=k, v=v, options=cast(Options, {**stated.options, "block_table": renumbered}))


def before_the_call(stated: Stated) -> Stated:
    """A copy that the call cannot overwrite."""
    own = _pages_in_use(stated)
    is_pool = own.k is stated.k and "block_table" in stated.options
    k, v = (own.k, own.v) if is_pool or own.k is not stated.k else (snapshot(own.k), snapshot(own.v))
    options = {name: snapshot(x) if type(x) in (Tensor, torch.nn.Parameter) else x for name, x in own.options.items()}  # type: ignore[arg-type]
    appends = tuple(replace(append, values=snapshot(append.values)) for append in own.appends)
    return replace(own, q=snapshot(own.q), k=k, v=v, options=cast(Options, options), appends=appends)
