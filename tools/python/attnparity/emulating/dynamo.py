"""Tells a user's code of the GPU while torch.compile traces it too. Dynamo guards its graphs by the active modes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch._dynamo.variables import ConstantVariable, PythonModuleVariable, TensorVariable

from attnparity.emulating.disguising import FOR_USERS, is_users
from attnparity.emulating.emulation import of_this_thread
from attnparity.emulating.placing import SAID
from attnparity.replacing import replaced


def _of_tensor(read: Any, tensor: Any, frame: Any, name: str) -> Any:
    is_said = name in SAID and tensor.device is not None and tensor.device.type == "cpu"
    return ConstantVariable.create(SAID[name]) if is_said else read(tensor, frame, name)


def _of_module(read: Any, module: Any, frame: Any, name: str) -> Any:
    return read(module, frame, FOR_USERS + name if hasattr(type(module.value), FOR_USERS + name) else name)


def _reading(read: Any, for_users: Any) -> Any:
    def var_getattr(owner: Any, frame: Any, name: str) -> Any:
        return for_users(read, owner, frame, name) if is_users(frame) and of_this_thread() else read(owner, frame, name)

    return var_getattr


@contextmanager
def tracing_disguised() -> Iterator[None]:
    with ExitStack() as stack:
        for kind, for_users in [(TensorVariable, _of_tensor), (PythonModuleVariable, _of_module)]:
            if read := vars(kind).get("var_getattr"):
                stack.enter_context(replaced(kind, "var_getattr", _reading(read, for_users)))
        yield
