"""Makes a transformers model take the path that it would, had it been loaded with another attention implementation."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from attnparity.comparing.start import preserved
from attnparity.replacing import replaced
from attnparity.watching.callers import is_pretrained

_SETTING = "_attn_implementation_internal"
_BYPASS = "reorder_and_upcast_attn"


def transformers_model(model: Module) -> Any:
    """The outermost PreTrainedModel in `model`, or None."""
    return next(filter(is_pretrained, model.modules()), None)


def model_name(model: Module) -> str:
    inner = transformers_model(model) or getattr(model, "_orig_mod", model)
    return str(getattr(inner, "name_or_path", "") or type(inner).__name__)


def dtype_name(weight: Tensor) -> str:
    return str(weight.dtype).removeprefix("torch.")


def _is_config(value: object) -> bool:
    return hasattr(value, "_attn_implementation") and not isinstance(value, Module)


def _twin(model: Any, **setting: str) -> dict[str, Module]:
    """The modules of the same model, built again with no weights."""
    config = copy.deepcopy(model.config)
    for part in (config, *filter(_is_config, vars(config).values())):
        part._attn_implementation_autoset = False  # Or transformers 4.51 would take any name unchecked.
    with preserved(None), torch.device("meta"):
        twin = type(model)._from_config(config, **setting)
    return dict(twin.named_modules())


class Path:
    """Some models choose their layers when they are built. What a name changes is what differs between two builds.

    Raises ValueError or ImportError, in transformers' words, if the model cannot take the name.
    """

    def __init__(self, model: Module, name: str, *, must_call: bool = False) -> None:
        """With `must_call`, GPT-2's eager attention does not bypass the interface."""
        self._changes: list[tuple[object, str, object]] = [
            (module, _BYPASS, False) for module in model.modules() if must_call and getattr(module, _BYPASS, False)
        ]
        inner = transformers_model(model)
        configs: dict[int, Any] = {
            id(x): x for module in model.modules() if _is_config(x := getattr(module, "config", None))
        }
        if all(config._attn_implementation == name for config in configs.values()):
            return
        names = dict.fromkeys(configs, name)
        try:
            before = _twin(inner)
        except TypeError:  # A class that needs more than its config. Its layers can only read that.
            before = {}
        try:
            after = _twin(inner, attn_implementation=name) if before else {}
        except ValueError:
            if inner.config._attn_implementation == name:  # It was loaded so, and left out a part that has only eager.
                return
            raise
        for path, module in inner.named_modules():
            if path in before and path in after:
                self._changes += _differences(module, before[path], after[path])
                config: Any = getattr(after[path], "config", None)
                if _is_config(config) and hasattr(module, "config"):
                    names[id(module.config)] = config._attn_implementation
        self._changes += [(config, _SETTING, names[key]) for key, config in configs.items()]

    @contextmanager
    def taken(self) -> Iterator[None]:
        with ExitStack() as stack:
            for owner, attribute, value in self._changes:
                if attribute == "__class__":
                    stack.callback(setattr, owner, attribute, type(owner))
                    owner.__class__ = value  # type: ignore[assignment]
                else:
                    stack.enter_context(replaced(owner, attribute, value))
            yield


def _differences(module: Module, before: Module, after: Module) -> list[tuple[object, str, object]]:
    plain = {name: x for name, x in vars(after).items() if isinstance(x, bool | int | float | str)}
    changes: list[tuple[object, str, object]] = [
        (module, name, x) for name, x in plain.items() if vars(before).get(name) != x
    ]
    return changes + [(module, "__class__", type(after))] * (type(module) is type(before) is not type(after))
