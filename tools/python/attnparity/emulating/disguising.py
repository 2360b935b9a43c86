"""Attributes that tell a user's code of a GPU, and tell PyTorch and attnparity the truth.

Those two choose kernels, profiles and generators by the device, and a module of theirs that is first imported in an
emulated block would keep a wrong answer for good.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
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


def _attribute(name: str, stand_in: object) -> property:
    def truth(module: ModuleType) -> Any:
        try:
            return vars(module)[name]
        except KeyError:
            raise AttributeError(name) from None

    return property(
        by_caller(truth, lambda _: stand_in),
        lambda module, value: vars(module).update({name: value}),
        lambda module: vars(module).pop(name),
    )


@contextmanager
def disguised(module: ModuleType, stand_ins: Mapping[str, object]) -> Iterator[None]:
    """Users get the stand-ins in place of the module's own attributes, also through `from module import name`."""
    kind = type(module)
    members = {name: _attribute(name, x) for name, x in stand_ins.items()}
    members |= {FOR_USERS + name: property(lambda _, x=x: x) for name, x in stand_ins.items()}  # type: ignore[misc]
    module.__class__ = type(kind.__name__, (kind,), members)
    try:
        yield
    finally:
        module.__class__ = kind


never_compiled(is_users, _is_disguised, by_caller(id, id))
