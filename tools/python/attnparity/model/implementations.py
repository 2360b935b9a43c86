"""The attention implementations that a model can be run with: transformers', our kernels, and the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from attnparity import _core
from attnparity.autograd import recorded
from attnparity.model.call import AttentionFunction, Call
from attnparity.model.interception import Model, replaced, transformers_model
from attnparity.model.masks import recipe_of
from attnparity.tensors import device_name, from_core, to_core

Choice = str | AttentionFunction
Choices = Sequence[Choice] | Mapping[str, Choice]

KERNEL_PREFIX = "attnparity:"  # For a kernel whose name transformers has too.


class NoOutput(Exception):
    """A call that gave nothing to judge. The verdict is unsupported, crashed, or fail for a wrong shape."""

    def __init__(self, verdict: str, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict
        self.reason = reason

    @property
    def outcome(self) -> tuple[list[_core.Tensor], str, str]:
        return [], self.verdict, self.reason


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


def call_by_name(name: str, call: Call) -> tuple[Tensor, Any]:
    """Makes the call that the model would make if `name` were its implementation."""
    config = getattr(call.module, "config", None)
    if name == "eager" and getattr(config, "reorder_and_upcast_attn", False):
        raise NotImplementedError("with reorder_and_upcast_attn, eager attention bypasses the attention interface")
    function = call.eager if name == "eager" else ALL_ATTENTION_FUNCTIONS[name]
    recipe = recipe_of(call.mask)
    if recipe is None and call.mask is not None and _is_flash(name):
        raise NotImplementedError(f"{name} cannot take a mask of query-key pairs")
    mask = recipe.form(name) if recipe else call.mask
    with ExitStack() as stack:
        if config is not None:  # FlashAttention finds its version there.
            stack.enter_context(replaced(config, "_attn_implementation_internal", name))
        if name == "flex_attention":  # Dynamo would fall back to the unfused implementation.
            stack.enter_context(torch._dynamo.config.patch(fail_on_recompile_limit_hit=True))
        result: tuple[Tensor, Any] = function(call.module, call.q, call.k, call.v, _copy(mask), **call.options)
    return result


def _copy(value: Any) -> Any:
    """For a callee that may write to it. It keeps a tensor's strides, as a kernel may misread them."""
    if not isinstance(value, Tensor) or 0 in value.stride():
        return value
    return value.new_empty_strided(value.shape, value.stride()).copy_(value)


def _call_function(function: AttentionFunction, call: Call) -> Any:
    return function(call.module, call.q, call.k, call.v, _copy(call.mask), **call.options)


def _describe(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


@contextmanager
def refusals(verdict_on_error: str) -> Iterator[None]:
    """Turns what an implementation raises into NoOutput."""
    try:
        yield
    except NoOutput:
        raise
    except (NotImplementedError, torch.OutOfMemoryError) as error:
        raise NoOutput("unsupported", _describe(error)) from error
    except Exception as error:
        raise NoOutput(verdict_on_error, _describe(error)) from error


def _guarded(run: Callable[[Call], Any], verdict_on_error: str, call: Call) -> Tensor:
    with refusals(verdict_on_error):
        returned = run(replace(call, q=_copy(call.q), k=_copy(call.k), v=_copy(call.v)))
    out = returned[0] if isinstance(returned, tuple) and returned else returned
    batch, heads, queries, _ = call.mask_shape
    shape, dtype = [batch, queries, heads, call.v.shape[3]], call.dtype
    if not isinstance(out, Tensor) or list(out.shape) != shape or out.dtype != dtype:
        got = f"{out.dtype} {list(out.shape)}" if isinstance(out, Tensor) else type(out).__name__
        raise NoOutput("fail", f"its output must be {dtype} {shape}, as (batch, length, heads, dim), got {got}")
    if torch.is_grad_enabled() and any(x.requires_grad for x in call.inputs) and not out.requires_grad:
        raise NoOutput("unsupported", "it has no backward pass: its output does not require grad")
    return out.transpose(1, 2)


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
        return partial(_guarded, partial(call_by_name, name), "crashed")
    try:
        # Unlike set_attn_implementation, this never substitutes another kernel.
        model.get_correct_attn_implementation(name)
    except (ValueError, ImportError) as error:
        return partial(_refuse, str(error).partition(" Please ")[0])
    # These refuse a device, a dtype or a shape by raising any kind of exception.
    return partial(_guarded, partial(call_by_name, name), "unsupported")


def _resolve_one(label: str, choice: Choice, model: Any) -> Implementation:
    device = device_name(model.device)
    if callable(choice):
        return Implementation(label, device, "fused", partial(_guarded, partial(_call_function, choice), "crashed"))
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
