"""Puts a hook inside a Python function, so that it is met through every reference to that function."""

from __future__ import annotations

import inspect
import itertools
import types
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch._C._dynamo.eval_frame import set_eval_frame
from torch._dynamo.eval_frame import skip_code

from attnparity.replacing import replaced

Function = Callable[..., Any]
Hook = Callable[[Function, tuple[Any, ...], dict[str, Any]], Any]
"""It gets the function as it was, and the arguments."""

# Dynamo, which traces the stand-in, finds only the function as it was. Globals are all that it can read.
_STAND_IN = """
def outer({cells}):
    def stand_in(*args, **kwargs):
        if {name}.is_tracing():
            return {name}.original(*args, **kwargs)
        return {name}.enter({name}.original, args, kwargs)
        [{cells}]
    return stand_in
"""
_numbers = itertools.count()


def outside_dynamo(hook: Hook) -> Hook:
    """Under torch.compile the hook stays uncompiled, and the function that it calls is compiled as ever."""

    def enter(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        compiler = set_eval_frame(None)

        def as_before(*args: Any, **kwargs: Any) -> Any:
            prior = set_eval_frame(compiler)
            try:
                return function(*args, **kwargs)
            finally:
                set_eval_frame(prior)

        try:
            return hook(as_before, args, kwargs)
        finally:
            set_eval_frame(compiler)

    skip_code(enter.__code__)
    return enter


@dataclass(frozen=True)
class _Swap:
    """It is kept, as Dynamo would compile again for another."""

    name: str
    code: types.CodeType
    original_code: types.CodeType
    shared: types.ModuleType


_swaps: weakref.WeakKeyDictionary[Function, _Swap] = weakref.WeakKeyDictionary()


def _swap_for(function: Any) -> _Swap:
    if function in _swaps and function.__code__ in (_swaps[function].code, _swaps[function].original_code):
        return _swaps[function]
    name, scope = f"_attnparity_hook_{next(_numbers)}", {}  # type: ignore[var-annotated]
    cells = function.__code__.co_freevars
    exec(compile(_STAND_IN.format(name=name, cells=", ".join(cells)), __file__, "exec"), scope)
    code = scope["outer"](*cells).__code__
    skip_code(code)
    return _swaps.setdefault(function, _Swap(name, code, function.__code__, types.ModuleType(name)))


def copy_of(function: Any, **other_globals: object) -> Function:
    scope = function.__globals__ | other_globals if other_globals else function.__globals__
    code = _swaps[function].original_code if function in _swaps else function.__code__
    copy = types.FunctionType(code, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@contextmanager
def hooked(function: Any, hook: Hook) -> Iterator[None]:
    """A function that already has a hook keeps it."""
    swap = _swap_for(function)
    if function.__code__ is swap.code:
        yield
        return
    shared = vars(swap.shared)
    shared.update(original=copy_of(function), enter=outside_dynamo(hook), is_tracing=torch.compiler.is_dynamo_compiling)
    with ExitStack() as stack:
        stack.enter_context(replaced(function, "__signature__", inspect.signature(function)))
        function.__globals__[swap.name], function.__code__ = swap.shared, swap.code
        stack.callback(shared.update, original=None, enter=None)
        stack.callback(function.__globals__.pop, swap.name)
        stack.callback(setattr, function, "__code__", swap.original_code)
        yield
