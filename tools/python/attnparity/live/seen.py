"""One attention call as it is being made, and who gets to handle it."""

from __future__ import annotations

import enum
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from attnparity.conventions import Convention, Stated
from attnparity.known_kernels import DEFAULT_PROFILE

MISREADINGS = (TypeError, ValueError, AttributeError, IndexError, RuntimeError)
"""What a convention, or PyTorch under it, raises for arguments or results that do not fit it."""


class Kind(enum.Enum):
    KERNEL = "SDPA, FlexAttention, a library's own function or one of our backends: it means what its arguments say"
    OPERATOR = "a kernel's own operator, as a compiled graph calls it: nothing can stand in for it"
    WRAPPER = "transformers' own code around a kernel"
    EAGER = "a model's own eager function, which may compute more than its arguments say"
    FUNCTION = "anyone else's"


class Handler:
    """This one lets everything pass."""

    has_compiled = False
    """Inductor's code has run outside the attention calls."""

    def __call__(self, seen: Seen) -> Any:
        """Returns what the function does."""
        return seen.run()

    def hidden(self, place: str, remedy: str, *, is_promotable: bool) -> None:
        """Attention has run where it cannot be seen."""


_installed: list[Handler] = []
"""The last is for the threads that have none of their own, such as autograd's."""
_thread = threading.local()


def current_handler() -> Handler | None:
    own = getattr(_thread, "handlers", None) or _installed
    return own[-1] if own else None


@contextmanager
def handled_by(handler: Handler | None) -> Iterator[None]:
    """On this thread."""
    handlers = vars(_thread).setdefault("handlers", [])
    handlers.append(handler)
    try:
        yield
    finally:
        handlers.pop()


@contextmanager
def installed(handler: Handler) -> Iterator[None]:
    _installed.append(handler)
    try:
        with handled_by(handler):
            yield
    finally:
        _installed.remove(handler)


def input_count(convention: Convention, signature: inspect.Signature | None) -> int:
    return 3 if signature is None else convention.positional(signature.parameters)


@dataclass(frozen=True)
class Seen:
    name: str
    kind: Kind
    convention: Convention
    function: Callable[[Seen], Any]
    args: tuple[Any, ...]
    """q, k and v are among these."""
    kwargs: Mapping[str, Any]
    signature: inspect.Signature | None = None
    """The function's own, unless it is the convention's."""
    profile: str = DEFAULT_PROFILE
    device: str | None = None
    """Where it runs, if not where q lies."""
    origin: object = None
    """The Python function that was called."""
    first_node: int = field(default_factory=torch._C._autograd._get_sequence_nr)
    """Autograd's nodes from this number on are the call's."""
    other_gradients: list[bool] = field(default_factory=list)
    """Not empty once a gradient has entered the call other than through its output."""
    kept: Tensor | None = None
    """The weights that its dropout kept, where they are in plain sight."""

    def run(self, inner: Handler | None = None) -> Any:
        """`inner` gets the attention calls that this one makes."""
        with handled_by(inner):
            return self.function(self)

    def run_opened(self, inner: Handler) -> Any:
        """A kernel is no sum of the calls that it makes."""
        return self.run(None if self.kind in (Kind.KERNEL, Kind.OPERATOR) else inner)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """q, k and v; or q alone, where k and v are one argument."""
        return self.args[self.convention.q_position :][: input_count(self.convention, self.signature)]

    def own_output(self, returned: Any) -> Any:
        """The tensor that the program gets."""
        return self.convention.results(returned)[0] if self.stated.out is None else self.stated.out

    def with_inputs(self, *inputs: Tensor) -> Seen:
        first = self.convention.q_position
        return replace(self, args=(*self.args[:first], *inputs, *self.args[first + len(inputs) :]))

    def changed(self, change: Callable[[Tensor], Tensor]) -> Seen:
        """In every tensor among its arguments."""
        args, kwargs = tree_map_only(Tensor, change, (self.args, dict(self.kwargs)))
        return replace(self, args=args, kwargs=kwargs)

    @property
    def is_like_sdpa(self) -> bool:
        """Its inputs are dense, have SDPA's axes, and are not written to."""
        return self.convention.name in ("sdpa", "flex", "transformers")

    @cached_property
    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With the function's own defaults, and by keyword where it has a name for one that follows v and the mask."""
        if self.signature is None:
            return self.args, dict(self.kwargs)
        bound = self.signature.bind(*self.args, **self.kwargs)
        bound.apply_defaults()
        names = [name for name, p in self.signature.parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        leading = len(self.inputs) + 2 * self.convention.q_position
        if len(bound.args) > len(names):
            return bound.args, bound.kwargs
        return bound.args[:leading], dict(zip(names[leading:], bound.args[leading:], strict=True)) | bound.kwargs

    @cached_property
    def stated(self) -> Stated:
        args, kwargs = self.arguments
        return self.convention.read(*args, **kwargs)
