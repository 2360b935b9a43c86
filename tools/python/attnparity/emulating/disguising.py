"""Attributes that tell a user's code of a GPU, and tell PyTorch and attnparity the truth.

Those two choose kernels, profiles and generators by the device, and a module of theirs that is first imported in an
emulated block would keep a wrong answer for good.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import FrameType, ModuleType
from typing import Any

import torch
from torch._dynamo.eval_frame import skip_code
from torch.overrides import TorchFunctionMode

FOR_USERS = "_for_users_"
"""Before a name, it gives the stand-in to anyone."""
_TOLD_THE_TRUTH = ("torch.", "functorch.", "attnparity.")
_ACTING_FOR_USERS = ("torch.amp.autocast_mode.", "torch.cuda.amp.common.", "torch.random.")
"""They look up the device that the user named."""
_MISSING = object()


class Disguise(TorchFunctionMode):
    """Only where such a mode is on can a GPU be named to PyTorch, so only there is one told of."""


def is_users(frame: FrameType) -> bool:
    module = f"{frame.f_globals.get('__name__')}."
    return module in _ACTING_FOR_USERS or not module.startswith(_TOLD_THE_TRUTH)


def _is_disguised() -> bool:
    modes: Any = torch.overrides._get_current_function_mode_stack
    return torch._C._is_torch_function_mode_enabled() and any(isinstance(mode, Disguise) for mode in modes())


def by_caller(truth: Callable[[Any], Any], for_users: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A getter, or a method of no arguments."""

    def get(owner: Any) -> Any:
        return (for_users if is_users(sys._getframe(1)) and _is_disguised() else truth)(owner)

    return get


def never_compiled(*functions: Callable[..., Any]) -> None:
    """Under torch.compile, each would be compiled as a frame of the user's."""
    for function in functions:
        skip_code(function.__code__)


class _Costume:
    """A class for a module. A user's patch of an attribute takes the stand-in's place.

    To undo a patch, its maker writes back what it had read, which may be the stand-in. So the module keeps this class,
    which does nothing outside a block, until the last patch is undone.
    """

    def __init__(self, module: ModuleType, stand_ins: Mapping[str, object]) -> None:
        self.is_worn = False
        self._module, self._kind, self._stand_ins = module, type(module), stand_ins
        self._truths = {name: vars(module).get(name, _MISSING) for name in stand_ins}
        self._patched: set[str] = set()
        members = {name: self._attribute(name) for name in stand_ins}
        members |= {FOR_USERS + name: property(partial(self._for_users, name)) for name in stand_ins}
        module.__class__ = type(self._kind.__name__, (self._kind,), members)

    def _attribute(self, name: str) -> property:
        get = by_caller(partial(self._truth, name), partial(self._for_users, name))
        return property(get, lambda _, value: self._set(name, value), lambda _: self._set(name, _MISSING))

    def _truth(self, name: str, module: ModuleType) -> Any:
        if name not in vars(module):
            raise AttributeError(name)
        return vars(module)[name]

    def _for_users(self, name: str, module: ModuleType) -> Any:
        return self._truth(name, module) if name in self._patched else self._stand_ins[name]

    def _set(self, name: str, value: object) -> None:
        truth = self._truths[name]
        # None is both a truth, as of torch.version.cuda, and a common patch.
        if value is self._stand_ins[name] or (value is truth and (value is not None or name in self._patched)):
            value = truth
            self._patched.discard(name)
        else:
            self._patched.add(name)
        vars(self._module)[name] = value
        if value is _MISSING:
            del vars(self._module)[name]
        self.leave_if_idle()

    def leave_if_idle(self) -> None:
        if not (self.is_worn or self._patched):
            self._module.__class__ = self._kind
            del _costumes[self._module]


_costumes: dict[ModuleType, _Costume] = {}


@contextmanager
def disguised(module: ModuleType, stand_ins: Mapping[str, object]) -> Iterator[None]:
    """Users get the stand-ins in place of the module's own attributes, also through `from module import name`."""
    costume = _costumes[module] = _costumes.get(module) or _Costume(module, stand_ins)
    costume.is_worn = True
    try:
        yield
    finally:
        costume.is_worn = False
        costume.leave_if_idle()


never_compiled(is_users, _is_disguised, by_caller(id, id), _Costume._truth, _Costume._for_users)
