"""The attention implementations that a model can be run with: transformers', our kernels, and the user's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable, as_no_output, call_function
from attnparity.autograd import recorded
from attnparity.model.call import AttentionFunction, Call
from attnparity.model.interception import Model, replaced, transformers_model
from attnparity.model.masks import recipe_of
from attnparity.report import Report
from attnparity.tensors import device_name, from_core, to_core

Choice = str | AttentionFunction
Choices = Sequence[Choice] | Mapping[str, Choice]

# The user did not ask for these, so one that cannot run leaves nothing open. No tuple of the caller's is this one.
DEFAULT_CHOICES = tuple(["eager", "sdpa"])
KERNEL_PREFIX = "attnparity:"  # For a kernel whose name transformers has too.


@dataclass(frozen=True)
class Implementation:
    name: str
    device: str
    profile: str
    attend: Callable[[Call], Tensor]  # Returns [B, Hq, Lq, Dv], or raises NoOutput.


def _is_flash(name: str) -> bool:
    return getattr(ALL_ATTENTION_FUNCTIONS.get(name), "__name__", "") == "flash_attention_forward"


def _is_transformers_own(name: str) -> bool:
    return name == "eager" or getattr(ALL_ATTENTION_FUNCTIONS[name], "__module__", "").startswith("transformers.")


def default_profile(name: str, device: torch.device) -> str:
    if name == "eager":
        return "eager"
    return "torch-cpu" if name == "sdpa" and device.type == "cpu" else "fused"


def _mask_for(name: str, call: Call) -> Any:
    recipe = recipe_of(call.mask)
    if recipe is None and call.mask is not None and _is_flash(name):
        raise NotImplementedError(f"{name} cannot take a mask of query-key pairs")
    return _copy(recipe.form(name) if recipe else call.mask)


def call_by_name(name: str, call: Call) -> tuple[Tensor, Any]:
    """Makes the call that the model would make if `name` were its implementation."""
    return _call_with_mask(name, call, _mask_for(name, call))


def _call_with_mask(name: str, call: Call, mask: Any) -> tuple[Tensor, Any]:
    config = getattr(call.module, "config", None)
    if name == "eager" and getattr(config, "reorder_and_upcast_attn", False):
        raise NotImplementedError("with reorder_and_upcast_attn, eager attention bypasses the attention interface")
    function = call.eager if name == "eager" else ALL_ATTENTION_FUNCTIONS[name]
    with ExitStack() as stack:
        if config is not None:  # FlashAttention finds its version there.
            stack.enter_context(replaced(config, "_attn_implementation_internal", name))
        if name == "flex_attention":  # Dynamo would fall back to the unfused implementation.
            stack.enter_context(torch._dynamo.config.patch(fail_on_recompile_limit_hit=True))
        result: tuple[Tensor, Any] = function(call.module, call.q, call.k, call.v, mask, **call.options)
    return result


def _copy(value: Any) -> Any:
    """For a callee that may write to it. It keeps a tensor's strides, as a kernel may misread them."""
    if not isinstance(value, Tensor) or 0 in value.stride():
        return value
    return value.new_empty_strided(value.shape, value.stride()).copy_(value)


class _Function:
    """An attention function of transformers' interface, by its name or as it is. It lasts for one run of a model."""

    def __init__(self, choice: Choice, *, refuses_by_any_exception: bool = False) -> None:
        self._choice = choice
        self._refuses_by_any_exception = refuses_by_any_exception
        self._has_worked: set[bool] = set()  # With gradients, and without.

    def __call__(self, call: Call) -> Tensor:
        needs_grad = torch.is_grad_enabled() and any(x.requires_grad for x in call.inputs)
        try:
            out = self._output(replace(call, q=_copy(call.q), k=_copy(call.k), v=_copy(call.v)))
        except NoOutput as stop:
            if needs_grad in self._has_worked:
                stop.verdict = "crashed"
            elif self._refuses_by_any_exception and stop.__cause__ is not None:
                stop.verdict = "unsupported"
            raise
        batch, heads, queries, _ = call.mask_shape
        shape, dtype = [batch, queries, heads, call.v.shape[3]], call.dtype
        if list(out.shape) != shape or out.dtype != dtype:
            got = f"{out.dtype} {list(out.shape)}"
            raise NoOutput("fail", f"its output must be {dtype} {shape}, as (batch, length, heads, dim), got {got}")
        if needs_grad and not out.requires_grad:
            raise NoOutput("unsupported", "it has no backward pass: its output does not require grad")
        self._has_worked.add(needs_grad)
        return out.transpose(1, 2)

    def _output(self, call: Call) -> Tensor:
        with as_no_output():
            if isinstance(self._choice, str):
                mask = _mask_for(self._choice, call)
                run = partial(_call_with_mask, self._choice, call, mask)
            else:
                mask = _copy(call.mask)
                run = partial(self._choice, call.module, call.q, call.k, call.v, mask, **call.options)
        return call_function(run, Untouchable({"key": call.k, "value": call.v, "attention_mask": mask}))[0]


def _refuse(reason: str, call: Call) -> Tensor:
    raise NoOutput("unsupported", reason)


def _run_kernel(kernel: _core.ModelKernel, call: Call) -> Tensor:
    problem = call.problem()

    def run(dout: Tensor | None = None) -> list[Tensor]:
        tensors, verdict, reason = kernel.run(problem, None if dout is None else to_core(dout, "dout"))
        if not tensors:
            raise NoOutput(verdict, reason)
        return [from_core(x, call.q) for x in tensors]

    out: Tensor = recorded(lambda: run()[0], lambda dout: run(dout)[1:], call.tensors())
    return out


def _from_transformers(name: str, model: Any) -> Callable[[Call], Tensor]:
    if not _is_transformers_own(name):
        return _Function(name)
    try:
        # Unlike set_attn_implementation, this never substitutes another kernel.
        model.get_correct_attn_implementation(name)
    except (ValueError, ImportError) as error:
        return partial(_refuse, str(error).partition(" Please ")[0])
    # These refuse a device, a dtype or a shape by raising any kind of exception.
    return _Function(name, refuses_by_any_exception=True)


def _resolve_one(label: str, choice: Choice, model: Any) -> Implementation:
    device = device_name(model.device)
    if callable(choice):
        return Implementation(label, device, "fused", _Function(choice))
    if not isinstance(choice, str):
        raise TypeError(f"implementations must hold names or attention functions, got {type(choice).__name__}")
    if choice == "eager" or choice in ALL_ATTENTION_FUNCTIONS:
        return Implementation(label, device, default_profile(choice, model.device), _from_transformers(choice, model))
    if choice.removeprefix(KERNEL_PREFIX) in _core.ModelKernel.names():
        kernel = _core.ModelKernel(choice.removeprefix(KERNEL_PREFIX))
        return Implementation(label, kernel.device, kernel.profile, partial(_run_kernel, kernel))
    theirs = ["eager", *(name for name in ALL_ATTENTION_FUNCTIONS if "|" not in name)]
    ours = [name for name in _core.ModelKernel.names() if ":" not in name and name not in theirs]
    raise ValueError(f"implementations: unknown name {choice!r}; known are {', '.join(theirs + ours)}")


def _label(choice: Choice) -> str:
    return choice if isinstance(choice, str) else getattr(choice, "__name__", type(choice).__name__)


def resolve(choices: Choices, profiles: Mapping[str, str], model: Model) -> list[Implementation]:
    if isinstance(choices, str) or not isinstance(choices, Sequence | Mapping):
        raise TypeError(f"implementations must be a list or a dict, got {type(choices).__name__}")
    labelled = list(choices.items()) if isinstance(choices, Mapping) else [(_label(c), c) for c in choices]
    labels = [label for label, _ in labelled]
    if not labels or len({*labels, _core.Propagation.EXACT_NAME}) <= len(labels):
        raise ValueError(f"implementations must have one or more distinct names, other than 'fp64', got {labels}")
    if unknown := [name for name in profiles if name not in labels]:
        raise ValueError(f"profiles names {unknown}, but the implementations are {labels}")
    resolved = [_resolve_one(label, choice, transformers_model(model)) for label, choice in labelled]
    return [replace(each, profile=str(profiles.get(each.name, each.profile))) for each in resolved]


def report_of(core: _core.Report, choices: Choices, implementations: Sequence[Implementation]) -> Report:
    """It passes only if something was judged of each implementation that the user named."""
    for implementation in () if choices is DEFAULT_CHOICES else implementations:
        core.add_named_backend(implementation.name)
    return Report(core)
