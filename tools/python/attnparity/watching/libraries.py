"""The libraries' own attention functions, which are seen without being listed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from attnparity.conventions import BUILT_IN, Convention

_MODULES = dict.fromkeys(module for convention in BUILT_IN for module in convention.watched)

Receiver = Callable[[dict[Any, Convention]], None]
"""It gets functions, each with its convention."""


def _functions_of(name: str) -> dict[Any, Convention]:
    members = getattr(sys.modules.get(name), "__dict__", {})
    found = [(members.get(each.watched[name]), each) for each in BUILT_IN if name in each.watched]
    return {function: convention for function, convention in found if inspect.isfunction(function)}


class _AfterImport:
    """A finder that leaves the finding to the others."""

    def __init__(self, receive: Receiver) -> None:
        self._receive = receive
        self.loaders: list[SourceFileLoader] = []

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        later = [x for x in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(x, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and isinstance(loader := spec.loader, SourceFileLoader):
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                vars(loader).pop("exec_module", None)
                execute(module)
                if self in sys.meta_path:
                    self._receive(_functions_of(name))

            vars(loader)["exec_module"] = exec_module
            self.loaders.append(loader)
        return spec


@contextmanager
def library_functions_sent_to(receive: Receiver) -> Iterator[None]:
    """Those that are imported already, and those that the block imports. It imports none itself."""
    for name in _MODULES:
        receive(_functions_of(name))
    finder = _AfterImport(receive)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for loader in finder.loaders:  # One that was only looked for.
            vars(loader).pop("exec_module", None)
