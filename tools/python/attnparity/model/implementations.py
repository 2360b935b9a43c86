"""The attention implementations that a model can be run with: transformers', our backends, and the user's."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.nn import Module

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.gating.signature import Function, is_sdpa
from attnparity.known_kernels import DEFAULT_PROFILE
from attnparity.live.seen import Kind, Seen
from attnparity.model.calling import Guard, with_backend, with_interface, with_sdpa
from attnparity.model.paths import Path, transformers_model
from attnparity.report import Report
from attnparity.watching.interception import function_name

Choice = str | Function
Choices = Sequence[Choice] | Mapping[str, Choice]

# The user did not ask for these, so one that cannot run leaves nothing open. No tuple of the caller's is this one.
DEFAULT_CHOICES = tuple(["eager", "sdpa"])
_KERNEL_PREFIX = "attnparity:"  # For a backend whose name transformers has too.
NO_CALL = "the model made no attention call that it could stand in for (nor does the fast path of torch.backends.mha)"


@dataclass(frozen=True)
class Implementation:
    name: str
    path: Path | None = None
    substitute: Callable[[Seen], Seen] | None = None
    needs_calls: bool = True
    """False for one of transformers' own, which a model may have built in."""
    refusal: str = ""
    registered_as: str = ""
    gets_no_mask: bool = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Raises NoOutput if the model cannot take it."""
        if self.refusal:
            raise NoOutput("unsupported", self.refusal)
        with ExitStack() as stack:
            if self.path is not None:
                stack.enter_context(self.path.taken())
            if self.needs_calls:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield

    def in_place_of(self, seen: Seen) -> Seen:
        return seen if self.substitute is None or seen.kind is Kind.OPERATOR else self.substitute(seen)


def _registered() -> Mapping[str, Any]:
    registered: Mapping[str, Any] = getattr(sys.modules["transformers.modeling_utils"], "ALL_ATTENTION_FUNCTIONS", {})
    return registered


def _guarding_interface(*, is_own: bool) -> Callable[[Seen], Seen]:
    """transformers' own kernels refuse a device, a dtype or a shape by raising any kind of exception."""
    guard = Guard(refuses_by_any_exception=is_own)
    return lambda seen: replace(seen, function=partial(guard, seen.function)) if seen.convention.q_position else seen


def _from_transformers(label: str, name: str, model: Module) -> Implementation:
    is_own = name == "eager" or getattr(_registered()[name], "__module__", "").startswith("transformers.")
    try:
        path = Path(model, name)
    except (ValueError, ImportError, KeyError) as error:
        return Implementation(label, refusal=str(error).partition(" Please ")[0])
    if name in DEFAULT_CHOICES:
        return Implementation(label, path, needs_calls=False)
    masks = getattr(sys.modules.get("transformers.masking_utils"), "ALL_MASK_ATTENTION_FUNCTIONS", _registered())
    return Implementation(
        label,
        path,
        _guarding_interface(is_own=is_own),
        needs_calls=not is_own,
        registered_as=name,
        gets_no_mask=name not in masks,
    )


def _stand_ins_path(model: Module) -> Path | None:
    """Eager's mask says all that the model intends. But only some models make their eager attention a call."""
    inner = transformers_model(model)
    has_call = inner is not None and any(
        hasattr(sys.modules[type(x).__module__], "eager_attention_forward") for x in inner.modules()
    )
    return Path(model, "eager", must_call=True) if has_call else None


def _from_function(label: str, function: Function, model: Module) -> Implementation:
    parameters = [] if is_sdpa(function) else list(inspect.signature(function).parameters)
    is_like_sdpa = is_sdpa(function) or "attn_mask" in parameters or "is_causal" in parameters[3:4]
    has_interface = "module" in parameters[:1] or (transformers_model(model) is not None and not is_like_sdpa)
    guard = partial(Guard(), partial(with_interface if has_interface else with_sdpa, function))

    def substitute(seen: Seen) -> Seen:
        if has_interface and not seen.convention.q_position:
            return seen
        return replace(seen, name=label, kind=Kind.FUNCTION, function=guard, profile=DEFAULT_PROFILE)

    return Implementation(label, _stand_ins_path(model), substitute)


def _from_backend(label: str, backend: str, model: Module) -> Implementation:
    device, profile = _core.backend_device_and_profile(backend)
    guard = partial(Guard(), partial(with_backend, backend))
    return Implementation(
        label,
        _stand_ins_path(model),
        lambda seen: replace(seen, name=label, kind=Kind.KERNEL, function=guard, profile=profile, device=device),
    )


def _resolve_one(label: str, choice: Choice, model: Module) -> Implementation:
    if callable(choice):
        return _from_function(label, choice, model)
    if not isinstance(choice, str):
        raise TypeError(f"implementations must hold names or attention functions, got {type(choice).__name__}")
    theirs = (
        [] if transformers_model(model) is None else ["eager", *(name for name in _registered() if "|" not in name)]
    )
    if choice in theirs:
        return _from_transformers(label, choice, model)
    if choice == "sdpa":
        return _from_function(label, torch.nn.functional.scaled_dot_product_attention, model)
    if choice.removeprefix(_KERNEL_PREFIX) in _core.backend_names():
        return _from_backend(label, choice.removeprefix(_KERNEL_PREFIX), model)
    known = dict.fromkeys([*theirs, "sdpa", *(name for name in _core.backend_names() if ":" not in name)])
    raise ValueError(f"implementations: unknown name {choice!r}; known are {', '.join(known)}")


def resolve(choices: Choices, model: Module) -> list[Implementation]:
    if isinstance(choices, str) or not isinstance(choices, Sequence | Mapping):
        raise TypeError(f"implementations must be a list or a dict, got {type(choices).__name__}")
    labelled = (
        list(choices.items())
        if isinstance(choices, Mapping)
        else [(c if isinstance(c, str) else function_name(c), c) for c in choices]
    )
    labels = [label for label, _ in labelled]
    if not labels or len({*labels, _core.EXACT_NAME}) <= len(labels):
        raise ValueError(f"implementations must have one or more distinct names, other than 'fp64', got {labels}")
    return [_resolve_one(label, choice, model) for label, choice in labelled]


def report_of(core: _core.Report, choices: Choices, implementations: Sequence[Implementation]) -> Report:
    """It passes only if something was judged of each implementation that the user named."""
    for implementation in () if choices is DEFAULT_CHOICES else implementations:
        core.add_named_backend(implementation.name)
    return Report(core)
