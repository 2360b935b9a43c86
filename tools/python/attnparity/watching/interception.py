"""Sends every attention call that can be seen to a handler, and puts everything back afterwards."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.modules.module import register_module_module_registration_hook

from attnparity.adapter import without_partial
from attnparity.conventions import Convention, convention_for
from attnparity.conventions.flex import FLEX
from attnparity.conventions.interface import INTERFACE, INTERFACE_EAGER, INTERFACE_SDPA
from attnparity.known_kernels import DEFAULT_PROFILE
from attnparity.live.seen import Handler, Kind, Seen, current_handler, input_count, installed
from attnparity.watching.libraries import library_functions_sent_to
from attnparity.watching.multihead import see_multihead
from attnparity.watching.operators import calling, dispatch, operators_seen
from attnparity.watching.swapping import Function, hooked

Functions = Iterable[Function] | Mapping[Function, Convention | str | None]

_WRAPPERS = {"sdpa_attention_forward": INTERFACE_SDPA, "flex_attention_forward": INTERFACE_EAGER}


@dataclass(frozen=True)
class Target:
    """A Python function whose calls are attention calls."""

    function: Any
    name: str
    kind: Kind
    convention: Convention
    owner: object = None
    """Of a method: the one object whose calls count."""
    profile: str = DEFAULT_PROFILE

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function if self.owner is None else self.function.__get__(self.owner))


def function_name(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _target(given: Any, convention: Convention | str | None) -> Target:
    function = without_partial(given)
    if isinstance(function, torch.nn.Module):
        function = function.forward
    elif callable(function) and not inspect.isroutine(function):
        function = function.__call__
    owner = function.__self__ if inspect.ismethod(function) else None
    function = function if owner is None else function.__func__
    if not inspect.isfunction(function):
        raise TypeError(f"functions must hold Python functions, got {given!r}: wrap it in one, and call that")
    target = Target(function, function_name(function if owner is None else given), Kind.FUNCTION, FLEX, owner)
    chosen = convention_for(convention, {name: p.default for name, p in target.signature.parameters.items()})
    return replace(target, convention=chosen, kind=Kind.KERNEL if chosen.library_of(function) else Kind.FUNCTION)


def targets_of(functions: Functions) -> list[Target]:
    if callable(functions) or isinstance(functions, str) or not isinstance(functions, Iterable):
        raise TypeError(
            f"functions must be a list of functions, or a dict of their conventions, got {type(functions).__name__}"
        )
    chosen = functions if isinstance(functions, Mapping) else dict.fromkeys(functions)
    always_seen = (torch.nn.functional.scaled_dot_product_attention, flex_attention)
    return [_target(function, convention) for function, convention in chosen.items() if function not in always_seen]


def _see(targets: list[Target], function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    target = next((each for each in targets if each.owner is None or (args and args[0] is each.owner)), None)
    if target is None or current_handler() is None:
        return function(*args, **kwargs)
    if target.owner is not None:
        function, args = partial(function, args[0]), args[1:]
    signature = target.signature
    needed = target.convention.q_position + input_count(target.convention, signature)
    if len(args) < needed:
        bound = signature.bind(*args, **kwargs)
        args, kwargs = bound.args, bound.kwargs
    if len(args) < needed:
        return function(*args, **kwargs)
    return dispatch(
        Seen(
            target.name,
            target.kind,
            target.convention,
            calling(function),
            args,
            kwargs,
            signature,
            target.profile,
            origin=target.function,
        )
    )


def _is_of_transformers(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("transformers.")


def _interface_targets() -> Iterator[Target]:
    registered = getattr(sys.modules.get("transformers.modeling_utils"), "ALL_ATTENTION_FUNCTIONS", {})
    for name, function in registered.items():
        if not inspect.isfunction(function) or "|" in name:  # The paged ones have other arguments.
            continue
        if _is_of_transformers(function) and function.__name__ in _WRAPPERS:
            yield Target(function, name, Kind.WRAPPER, _WRAPPERS[function.__name__])
        else:
            yield Target(function, name, Kind.FUNCTION, INTERFACE)


def _eager_targets(module_names: Iterable[str]) -> Iterator[Target]:
    for name in module_names:
        function = (
            vars(sys.modules[name]).get("eager_attention_forward")
            if "modeling_" in name or name == "__main__"
            else None
        )
        if inspect.isfunction(function):
            is_own = function.__module__.startswith("transformers") and function.__name__ == "eager_attention_forward"
            yield Target(function, "eager", Kind.EAGER if is_own else Kind.FUNCTION, INTERFACE_EAGER, profile="eager")


class _Hooks:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._targets: dict[Any, list[Target]] = {}
        self._module_names: set[str] = set()

    def add(self, targets: Iterable[Target]) -> None:
        for target in targets:
            own = self._targets.setdefault(target.function, [])
            if not own:
                self._stack.enter_context(hooked(target.function, partial(_see, own)))
            if all(other.owner is not target.owner for other in own):
                own.append(target)

    def add_transformers(self, *_: object) -> None:
        """It is called again whenever a model is built, as a script imports transformers late."""
        fresh = sys.modules.keys() - self._module_names if len(sys.modules) != len(self._module_names) else set()
        self._module_names |= fresh
        self.add([*_interface_targets(), *_eager_targets(name for name in fresh if sys.modules[name])])


@contextmanager
def intercepting(handler: Handler, targets: Iterable[Target] = ()) -> Iterator[None]:
    with ExitStack() as stack:
        hooks = _Hooks(stack)
        hooks.add([Target(flex_attention, "flex", Kind.KERNEL, FLEX), *targets])
        hooks.add_transformers()
        stack.enter_context(library_functions_sent_to(lambda functions: hooks.add(targets_of(functions))))
        stack.enter_context(register_module_module_registration_hook(hooks.add_transformers))
        stack.enter_context(hooked(torch.nn.functional.multi_head_attention_forward, see_multihead))
        stack.enter_context(operators_seen())
        stack.enter_context(installed(handler))
        yield
