"""Routes a model's attention calls to a handler, and puts everything back afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedConfig, PreTrainedModel
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS

from attnparity.model.call import AttentionFunction, Call
from attnparity.model.masks import build_intended_mask

Model = Any
"""A transformers PreTrainedModel, or a module that wraps one."""

Handler = Callable[[Call], tuple[Tensor, Any]]
"""Returns what an attention function does."""

_INTERCEPTED = "_attnparity_intercepted"


def transformers_model(model: Model) -> Any:
    """The outermost PreTrainedModel in `model`."""
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        if isinstance(module, PreTrainedModel):
            return module
    raise TypeError(f"model must be a transformers model, got {type(model).__name__}")


def model_name(model: Model) -> str:
    inner = transformers_model(model)
    return str(inner.name_or_path or type(inner).__name__)


def configs_of(model: Model) -> list[Any]:
    configs = (getattr(module, "config", None) for module in model.modules())
    return list({id(config): config for config in configs if isinstance(config, PreTrainedConfig)}.values())


def no_calls_error(model: Model) -> ValueError:
    return ValueError(
        f"{type(model).__name__} made no call through transformers' attention interface, so there is nothing to judge"
    )


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    missing = object()
    before = vars(owner).get(name, missing)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if before is missing else setattr(owner, name, before)


@contextmanager
def preserved(model: Model) -> Iterator[None]:
    """Restores what a forward pass may rebind or register: modes, hooks, buffers, cached lengths, random states."""
    # A module's hooks, buffers and parameters are in dicts among its attributes.
    attributes = [vars(module) for module in model.modules()]
    tables = attributes + [value for table in attributes for value in table.values() if isinstance(value, dict)]
    saved = [(table, dict(table)) for table in tables]
    accelerators = {x.device for x in model.parameters() if x.device.type not in ("cpu", "meta")}
    try:
        with torch.random.fork_rng(accelerators, device_type=next((d.type for d in accelerators), "cpu")):
            yield
    finally:
        for table, contents in saved:
            table.clear()
            table.update(contents)


class _Router:
    """Sends the calls of one model's modules to a handler, and all others where they were going."""

    def __init__(self, model: Model, handler: Handler) -> None:
        self._paths = {module: path for path, module in model.named_modules()}
        self._handler = handler
        self._is_handling = False  # A user's attention function may itself ask the interface for another.

    def attend(
        self, name: str, eager: AttentionFunction, usual: AttentionFunction, /, *args: Any, **options: Any
    ) -> Any:
        if self._is_handling or args[0] not in self._paths:
            return usual(*args, **options)
        if name != "eager":
            raise RuntimeError(f"the model was switched to {name!r} while it was being captured or compared")
        by_keyword = ("module", "query", "key", "value", "attention_mask")[len(args) :]
        module, q, k, v, mask = (*args, *(options.pop(key, None) for key in by_keyword))
        if not isinstance(mask, Tensor | None):
            raise TypeError(f"attention_mask must be a tensor, got {type(mask).__name__}")
        with replaced(self, "_is_handling", True):
            return self._handler(Call(module, self._paths[module], q, k, v, mask, options, eager))


@contextmanager
def intercepted(model: Model, handler: Handler) -> Iterator[None]:
    """The model runs as it does with eager attention, whose mask says all that it intends, but calls `handler`."""
    if hasattr(transformers_model(model), _INTERCEPTED):
        raise RuntimeError("this model is already being captured or compared")
    router = _Router(model, handler)
    get_interface = AttentionInterface.get_interface

    def get_intercepting_interface(interface: Any, name: str, default: AttentionFunction) -> AttentionFunction:
        return partial(router.attend, name, default, get_interface(interface, name, default))

    builders = ALL_MASK_ATTENTION_FUNCTIONS._local_mapping | {"eager": build_intended_mask}
    with ExitStack() as stack:
        stack.enter_context(replaced(transformers_model(model), _INTERCEPTED, True))
        stack.enter_context(replaced(AttentionInterface, "get_interface", get_intercepting_interface))
        stack.enter_context(replaced(ALL_MASK_ATTENTION_FUNCTIONS, "_local_mapping", builders))
        for config in configs_of(model):
            stack.enter_context(replaced(config, "_attn_implementation_internal", "eager"))
        for module in model.modules():
            if getattr(module, "reorder_and_upcast_attn", False):  # GPT-2 would not call the interface.
                stack.enter_context(replaced(module, "reorder_and_upcast_attn", False))
        yield
