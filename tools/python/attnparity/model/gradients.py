"""The backward passes of compare_model: each layer's gradients on shared inputs, and those of the whole model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput, as_no_output
from attnparity.model.batch import Batch
from attnparity.model.call import Call
from attnparity.model.implementations import Implementation
from attnparity.model.interception import Model, preserved
from attnparity.model.judging import Judge
from attnparity.model.runner import Attention, exact_attention, run_forward
from attnparity.tensors import to_core

ROUNDED_NAME = "rounded once"
# A pass is judged on its own inputs if it errs this many times as much as one that only rounds. The judge then decides.
SUSPECT_ERROR = 4


@dataclass(frozen=True)
class _Layer:
    call: Call
    out: Tensor
    dout: Tensor
    gradients: Sequence[Tensor]  # dq, dk and dv.


@dataclass(frozen=True)
class _BackwardPass:
    weights: Sequence[Tensor]  # Their gradients.
    layers: list[_Layer]


@contextmanager
def _stand_in_weights(model: Model, *, fp64: bool) -> Iterator[list[Tensor]]:
    """Gives the model new leaves for weights, so that no hook or .grad of its own is touched. Yields the trainable.

    All require grad, so that frozen layers get a dout too. If none is trainable, all count as trainable.
    """
    leaves = {
        weight: torch.nn.Parameter(weight.detach().double() if fp64 else weight.detach())
        for weight in model.parameters()
        if weight.is_floating_point()
    }
    with preserved(model), torch.enable_grad():
        model.eval()
        for module in model.modules():
            module._parameters.update({name: leaves[x] for name, x in module._parameters.items() if x in leaves})
        yield [leaf for weight, leaf in leaves.items() if weight.requires_grad] or list(leaves.values())


def _with_own_inputs(call: Call) -> Call:
    """Its q, k and v feed this call alone, and no gradient passes through its bias or sinks."""

    def constant(value: Any) -> Any:
        return value.detach() if isinstance(value, Tensor) and value.requires_grad else value

    q, k, v = (x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in call.inputs)
    options = {key: constant(value) for key, value in call.options.items()}
    return replace(call, q=q, k=k, v=v, mask=constant(call.mask), options=options)


def _backward_pass(model: Model, batch: Batch, attention: Attention, *, fp64: bool = False) -> _BackwardPass:
    calls: list[Call] = []
    outputs: list[Tensor] = []

    def recording(layer: int, call: Call) -> Tensor:
        calls.append(_with_own_inputs(call))
        outputs.append(attention(layer, calls[-1]))
        return outputs[-1]

    with _stand_in_weights(model, fp64=fp64) as weights:
        loss = batch.loss_of(run_forward(model, batch.labelled, recording, fp64=fp64))
        inputs = [x for call in calls for x in call.inputs]
        found = iter(torch.autograd.grad(loss, [*outputs, *inputs, *weights], materialize_grads=True))
    douts = [next(found).detach() for _ in calls]
    layers = [
        _Layer(call.detached(), out.detach(), dout, [next(found) for _ in call.inputs])
        for call, out, dout in zip(calls, outputs, douts, strict=True)
    ]
    return _BackwardPass(list(found), layers)


def norm_of(tensors: Iterator[Tensor] | Sequence[Tensor]) -> float:
    """Of all their elements, summed in fp64."""
    return math.hypot(*(float(torch.linalg.vector_norm(x.detach(), dtype=torch.float64)) for x in tensors))


def _relative_error(got: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    error, size = norm_of(a - b for a, b in zip(got, exact, strict=True)), norm_of(exact)
    return error and (error / size if size else math.inf)


def _add_pass(judge: Judge, name: str, got: _BackwardPass, exact: _BackwardPass) -> list[float]:
    """Returns the relative errors of dq, dk and dv, layer after layer."""
    layers = [
        [norm_of(a.gradients), *(_relative_error([x], [y]) for x, y in zip(a.gradients, b.gradients, strict=True))]
        for a, b in zip(got.layers, exact.layers, strict=True)
    ]
    judge.core.add_gradients(name, norm_of(got.weights), _relative_error(got.weights, exact.weights), layers)
    return [error for _, *errors in layers for error in errors]


def _judged_tensors(out: Tensor, gradients: Sequence[Tensor], dout: Tensor) -> list[_core.Tensor]:
    return [to_core(x.to(dout.dtype), "a gradient") for x in (out, *gradients)]


def _output_and_gradients(implementation: Implementation, call: Call, dout: Tensor) -> list[_core.Tensor]:
    """May raise NoOutput."""
    with torch.enable_grad():
        call = _with_own_inputs(call)
        out = implementation.attend(call)
        with as_no_output():
            gradients = torch.autograd.grad(out, call.inputs, dout, materialize_grads=True)
    return _judged_tensors(out, gradients, dout)


def _judge_layer(
    judge: Judge, implementations: Sequence[Implementation], number: int, layer: _Layer
) -> list[Implementation]:
    """Returns those that gave gradients."""
    dout = layer.call.without_padding(layer.dout)
    oracle = _core.Oracle(layer.call.problem().with_dout(to_core(dout, "dout")))
    running = []
    for implementation in implementations:
        try:
            outcome = (_output_and_gradients(implementation, layer.call, dout), "", "")
            running.append(implementation)
        except NoOutput as refusal:
            outcome = refusal.outcome
        judge.core.judge_gradients(implementation.name, number, oracle, outcome)
    return running


def _judge_isolated(
    model: Model, batch: Batch, judge: Judge, exact: _BackwardPass
) -> tuple[list[Implementation], list[float]]:
    """On the inputs and dout of a pass with the reference, rounded once.

    Returns the implementations that always gave gradients, and that pass's errors.
    """
    rounded = _backward_pass(model, batch, lambda layer, call: exact_attention(layer, call).to(call.dtype))
    errors = _add_pass(judge, ROUNDED_NAME, rounded, exact)
    running = judge.running
    with preserved(model):
        model.eval()
        for number, layer in enumerate(rounded.layers):
            running = _judge_layer(judge, running, number, layer)
    return running, errors


def _judge_own_pass(judge: Judge, implementation: Implementation, own: _BackwardPass) -> None:
    """The gradients that the model really got: a kernel with a cache or other state may not give them again."""
    for number, layer in enumerate(own.layers):
        if not math.isfinite(norm_of([*layer.call.inputs, layer.dout])):
            continue
        if torch.equal(layer.dout, layer.call.without_padding(layer.dout)):
            oracle = _core.Oracle(layer.call.problem().with_dout(to_core(layer.dout, "dout")))
            outcome = (_judged_tensors(layer.out, layer.gradients, layer.dout), "", "")
            judge.core.judge_gradients(implementation.name, number, oracle, outcome)
        else:  # They hold the part of the padding, which has no reference.
            _judge_layer(judge, [implementation], number, layer)


def compare_gradients(model: Model, batch: Batch, judge: Judge) -> None:
    exact = _backward_pass(model, batch, exact_attention, fp64=True)
    _add_pass(judge, _core.Propagation.EXACT_NAME, exact, exact)
    running, rounding_errors = _judge_isolated(model, batch, judge, exact)
    for implementation in running:
        with suppress(NoOutput):  # The judge has recorded it.
            own = _backward_pass(model, batch, partial(judge.propagated, implementation))
            errors = _add_pass(judge, implementation.name, own, exact)
            if not all(error <= SUSPECT_ERROR * usual for error, usual in zip(errors, rounding_errors, strict=True)):
                _judge_own_pass(judge, implementation, own)
