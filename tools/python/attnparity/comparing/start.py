"""The state in which every run of a comparison begins, and in which the last one leaves things."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partialmethod
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.optimizer import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from attnparity.autograd import nodes_behind
from attnparity.promoting.journal import Journal, refill
from attnparity.promoting.steering import Steering
from attnparity.replacing import replaced


@contextmanager
def preserved(model: torch.nn.Module | None) -> Iterator[None]:
    """Restores what a run may rebind or register: modes, hooks, buffers, cached lengths, random states."""
    # A module's hooks, buffers and parameters are in dicts among its attributes.
    attributes = [] if model is None else [vars(module) for module in model.modules()]
    tables = attributes + [value for table in attributes for value in table.values() if isinstance(value, dict)]
    copies = {id(table): dict(table) for table in tables if table}

    def restore() -> None:
        for table in tables:
            refill(table, copies.get(id(table), {}))

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    devices = [] if accelerator is None else [torch.accelerator.current_device_index()]
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices, device_type=getattr(accelerator, "type", "cpu")))
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        stack.callback(restore)
        yield


@contextmanager
def _training_preserved() -> Iterator[None]:
    """Restores the optimizers, schedulers and gradient scalers that a run uses."""
    journal = Journal()
    met: set[int] = set()

    def groups_of(optimizer: Optimizer) -> Any:
        own = vars(optimizer)
        if "param_groups" not in own:
            raise AttributeError("param_groups")
        for table in (own["state"], *own["state"].values(), *own["param_groups"]):
            journal.keep_table(table)
        return own["param_groups"]

    groups = property(groups_of, lambda optimizer, value: vars(optimizer).update(param_groups=value))

    def meeting(owner: object, access: Any, *args: object) -> Any:
        attributes = object.__getattribute__(owner, "__dict__")
        if id(owner) not in met and attributes:  # One that has none is being made by the run.
            for table in (attributes, *(each for each in attributes.values() if isinstance(each, dict))):
                journal.keep_table(table)
        met.add(id(owner))
        return access(owner, *args)

    with ExitStack() as stack:
        stack.callback(journal.undo)
        stack.enter_context(replaced(Optimizer, "param_groups", groups))
        for kind, name in product((LRScheduler, torch.GradScaler), ("__getattribute__", "__setattr__")):
            stack.enter_context(replaced(kind, name, partialmethod(meeting, getattr(object, name))))
        yield


class Start:
    """It learns from the runs what they change, and which tensors get gradients."""

    def __init__(self, model: torch.nn.Module | None) -> None:
        self.model = model
        self.journal = Journal()
        self.backward_passes = 0
        self._own = set() if model is None else set(map(id, (*model.parameters(), *model.buffers())))
        self._gradients: Any = WeakIdKeyDictionary()
        for weight in () if model is None else model.parameters():
            self._gradients[weight] = weight.grad
        for buffer in () if model is None else model.buffers():
            self.journal.keep_contents(buffer)

    @property
    def leaves(self) -> list[Tensor]:
        return list(self._gradients.keys())

    def new_gradients(self) -> dict[str, Tensor]:
        """Those that the run has left on the model's weights."""
        weights = () if self.model is None else self.model.named_parameters()
        return {name: weight.grad for name, weight in weights if weight.grad is not None}

    @contextmanager
    def learning(self, mode: Steering) -> Iterator[None]:
        """Of the changes that no mode sees: `weight.data = ...`, and `module.to(...)`."""
        data: Any = torch._C.TensorBase.data
        convert: Any = torch.nn.Module._apply

        def set_data(tensor: Tensor, value: Tensor) -> None:
            if mode.is_older(tensor) or (id(tensor) in self._own and not torch.nn.parameter.is_lazy(tensor)):
                self.journal.keep_data(tensor)
            data.__set__(tensor, value)

        def apply(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            if any(map(mode.is_older, module.buffers(recurse=False))):
                self.journal.keep_table(module._buffers)
            return convert(module, *args, **kwargs)

        with replaced(Tensor, "data", property(data.__get__, set_data)), replaced(torch.nn.Module, "_apply", apply):
            yield

    @contextmanager
    def restored(self) -> Iterator[None]:
        engine = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

        def run_backward(roots: Any, *args: Any, **kwargs: Any) -> Any:
            self.backward_passes += 1
            for node in (node for root in roots if isinstance(root, Tensor) for node in nodes_behind(root)):
                if (leaf := getattr(node, "variable", None)) is not None:
                    self._gradients.setdefault(leaf, leaf.grad)
            return engine(roots, *args, **kwargs)

        try:
            with (
                preserved(self.model),
                replaced(torch.autograd, "_engine_run_backward", run_backward),
                _training_preserved(),
                ExitStack() as first,
            ):
                first.callback(self.journal.undo)  # It may hold the default generator, as a run has seeded it.
                yield
        finally:
            torch.clear_autocast_cache()
            for leaf, gradient in self._gradients.items():
                leaf.grad = gradient if gradient is None or gradient.dtype == leaf.dtype else None
