"""What runs have changed of the things that were there before them, and how to undo it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary


def address_of(tensor: Tensor) -> int:
    """Of its storage; 0 if it has no plain one."""
    is_weight = issubclass(type(tensor), torch.nn.Parameter) and not torch.nn.parameter.is_lazy(tensor)
    is_plain = (type(tensor) is Tensor or is_weight) and tensor.layout == torch.strided and not tensor.is_nested
    return tensor.untyped_storage().data_ptr() if is_plain and not tensor._is_zerotensor() else 0


def whole_storage(view: Tensor) -> Tensor:
    """As one axis of the view's type."""
    return view.new_empty(0).set_(view.untyped_storage())


def refill(table: dict[Any, Any], contents: dict[Any, Any]) -> None:
    table.clear()
    table.update(contents)


def _copy_back(storage: Any, contents: Any) -> None:
    if storage.nbytes() == contents.nbytes():
        storage.copy_(contents)


class Journal:
    """Each thing is kept as it was when it was first named. So what one run shows is undone after later ones too."""

    def __init__(self) -> None:
        self._undoing: dict[tuple[str, int], Callable[[], object]] = {}
        self._data: Any = WeakIdKeyDictionary()

    def keep_contents(self, tensor: Tensor) -> None:
        if (address := address_of(tensor)) and ("contents", address) not in self._undoing:
            storage: Any = tensor.untyped_storage()
            self._undoing["contents", address] = partial(_copy_back, storage, storage.clone())

    def keep_data(self, tensor: Tensor) -> None:
        """Which storage it has, and in what type."""
        self._data.setdefault(tensor, tensor.data)

    def keep_generator(self, generator: Any) -> None:
        self._undoing.setdefault(("generator", generator._cdata), partial(generator.set_state, generator.get_state()))

    def keep_table(self, table: dict[Any, Any]) -> None:
        if ("table", id(table)) not in self._undoing:
            self._undoing["table", id(table)] = partial(refill, table, dict(table))

    def undo(self) -> None:
        for undo in self._undoing.values():
            undo()
        for tensor, data in self._data.items():
            tensor.data = data
