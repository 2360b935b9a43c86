"""Runs a model with a given attention, in its own dtype or in fp64."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from attnparity import _core
from attnparity.autograd import recorded
from attnparity.model.call import Call
from attnparity.model.interception import Model, configs_of, intercepted, preserved, replaced
from attnparity.tensors import from_core, to_core

Attention = Callable[[int, Call], Tensor]
"""From a call and its number in the forward pass, which is its layer, to the output [B, Hq, Lq, Dv]."""


def exact_attention(layer: int, call: Call) -> Tensor:
    """The reference in fp64, with autograd: the attention of the fp64 model."""
    problem = call.problem()

    def backward(dout: Tensor) -> list[Tensor]:
        return [from_core(x, call.q) for x in _core.exact_gradients(problem, to_core(dout, "dout"))]

    out: Tensor = recorded(lambda: from_core(_core.Oracle(problem).exact(), call.q), backward, call.tensors())
    return out


def noisy_attention(seed: int, run: int, layer: int, call: Call) -> Tensor:
    out: Tensor = from_core(_core.noisy_attention(call.problem(), seed, run, layer), call.q)
    return out


class _ReadAsDouble(TorchFunctionMode):
    """Gives every operation an fp64 copy of these tensors: `model.double()`, with only one weight copied at a time."""

    def __init__(self, tensors: Iterable[Any]) -> None:
        super().__init__()
        self._tensors = {id(x): x for x in tensors if isinstance(x, Tensor) and x.is_floating_point()}

    def _promoted(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._promoted, value))
        return value.double() if id(value) in self._tensors else value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*self._promoted(args), **{key: self._promoted(value) for key, value in (kwargs or {}).items()})


@contextmanager
def inference(model: Model) -> Iterator[None]:
    """No dropout and no gradients; afterwards the model is as it was."""
    with preserved(model), torch.no_grad():
        model.eval()
        yield


def run_forward(model: Model, inputs: Mapping[str, Any], attention: Attention, *, fp64: bool = False) -> Any:
    """One forward pass, which may change the model unless it is `preserved`."""
    layers = count()

    def handle(call: Call) -> tuple[Tensor, None]:
        return attention(next(layers), call).transpose(1, 2).contiguous(), None

    with ExitStack() as stack:
        stack.enter_context(intercepted(model, handle))
        if fp64:
            for config in configs_of(model):  # The grouped products of a mixture of experts have no fp64.
                stack.enter_context(replaced(config, "_experts_implementation_internal", "eager"))
            features = [value for key, value in inputs.items() if not key.endswith("mask")]
            stack.enter_context(_ReadAsDouble([*model.parameters(), *model.buffers(), *features]))
        return model(**inputs, return_dict=True)
