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
from torch import Tensor
from torch.nn import Module
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable, as_no_output, call_function
from attnparity.conventions import Stated
from attnparity.conventions.sdpa import keywords_for
from attnparity.gating.signature import Function, is_sdpa, keywords_of
from attnparity.live.seen import Kind, Seen
from attnparity.model.paths import Path, transformers_model
from attnparity.report import Report
from attnparity.torch_tensors import autocast_dtype
from attnparity.watching.interception import function_name
from attnparity.watching.reading import Unreadable, call_of
from attnparity.watching.standing_in import returning, through_backend

Choice = str | Function
Choices = Sequence[Choice] | Mapping[str, Choice]

# The user did not ask for these, so one that cannot run leaves nothing open. No tuple of the caller's is this one.
DEFAULT_CHOICES = tuple(["eager", "sdpa"])
KERNEL_PREFIX = "attnparity:"  # For a backend whose name transformers has too.
NO_CALL = "the model made no attention call that it could stand in for (nor does the fast path of torch.backends.mha)"
_SDPA_KEYWORDS = ("attn_mask", "is_causal", "scale", "enable_gqa")


def _copy(value: Any) -> Any:
    """For a callee that may write to it. It keeps a tensor's strides, as a kernel may misread them."""
    if not isinstance(value, Tensor) or 0 in value.stride():
        return value
    return value.new_empty_strided(value.shape, value.stride()).copy_(value)


class _Guard:
    """Holds an implementation to the gate's rules, for as long as one model is compared."""

    def __init__(self, *, refuses_by_any_exception: bool = False) -> None:
        self._refuses_by_any_exception = refuses_by_any_exception
        self._has_worked: set[bool] = set()  # With gradients, and without.

    def __call__(self, function: Callable[[Seen], Any], seen: Seen) -> Any:
        if seen.convention.libraries:  # Its cache and its `out` must be the program's own.
            with as_no_output():
                return function(seen)
        needs_grad = torch.is_grad_enabled() and any(x.requires_grad for x in seen.inputs)
        own = replace(seen, args=tuple(map(_copy, seen.args)))
        given = dict(zip(("key", "value", "attention_mask"), own.args[seen.convention.q_position + 1 :], strict=False))
        try:
            # The model runs uncompiled, so that its calls are met. The function may be compiled itself.
            with torch.compiler.set_stance("force_eager" if is_in_torch_dispatch_mode() else "default"):
                out, extras = call_function(partial(function, own), Untouchable(given))
        except NoOutput as stop:
            if needs_grad in self._has_worked:
                stop.verdict = "crashed"
            elif self._refuses_by_any_exception and stop.__cause__ is not None:
                stop.verdict = "unsupported"
            raise
        q, _, v = seen.inputs
        expected = seen.convention.turned(q.new_empty(()).expand(*q.shape[:-1], v.shape[-1])).shape
        dtype = v.dtype if v.dtype == torch.float64 else autocast_dtype(q.device) or v.dtype
        if out.shape != expected or out.dtype != dtype:
            raise NoOutput("fail", f"its output must be {dtype} {list(expected)}, got {out.dtype} {list(out.shape)}")
        if needs_grad and not out.requires_grad:
            raise NoOutput("unsupported", "it has no backward pass: its output does not require grad")
        self._has_worked.add(needs_grad)
        return (out, *extras) if extras else (out, None) if seen.convention.q_position else out


def _with_interface(function: Function, seen: Seen) -> Any:
    """It gets the mask written out, as eager attention may not."""
    (module, q, k, v, mask, *_), options = (*seen.arguments[0], None), seen.arguments[1]
    mask = options.get("attention_mask") if mask is None else mask
    mask = v.new_zeros(len(q), 1, q.shape[2], k.shape[2]) if mask is None else mask
    return function(module, q, k, v, mask, **{name: x for name, x in options.items() if name != "attention_mask"})


def _sdpa_keywords(stated: Stated, function: Function) -> tuple[Sequence[Tensor], dict[str, Any]]:
    """The call's own arguments, if the function declares them; else the same call in those that it does declare."""
    takes_any = is_sdpa(function) or any(
        p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values()
    )
    taken = keywords_of(function, _SDPA_KEYWORDS if takes_any else None)
    q, k, v = stated.q, stated.k, stated.v
    given: dict[str, Any] = {name: x for name, x in stated.options.items() if x is not None}
    if q.ndim > 2 and (repeats := q.shape[-3] // k.shape[-3]) > 1:
        given["enable_gqa"] = True
        if "enable_gqa" not in taken:
            k, v, _ = k.repeat_interleave(repeats, -3), v.repeat_interleave(repeats, -3), given.pop("enable_gqa")
    required = {name for name, default in taken.items() if default is inspect.Parameter.empty}
    if required <= given.keys() <= taken.keys():
        return (q, k, v), given
    problem = call_of(replace(stated, k=k, v=v)).unaudited_problem
    if "score_mod" in problem.terms and "score_mod" not in taken:
        raise NotImplementedError("a score_mod needs the keyword score_mod, which the function does not declare")
    return (q, k, v), keywords_for(problem, taken, q.device)


def _with_sdpa(function: Function, seen: Seen) -> Any:
    stated, options = seen.stated, seen.stated.options.copy()
    if options.keys() & _core.storage_names():
        raise NotImplementedError("a function with SDPA's signature cannot take a packed, paged or quantised call")
    is_turned = options.pop("layout", None) == "bshd"
    q, k, v = (x.transpose(1, 2) if is_turned else x for x in (stated.q, stated.k, stated.v))
    inputs, keywords = _sdpa_keywords(replace(stated, q=q, k=k, v=v, options=options), function)
    out = function(*inputs, **keywords)
    out = out[0] if isinstance(out, tuple) else out
    if not isinstance(out, Tensor) or out.ndim != q.ndim:
        return out
    return returning(seen, call_of(stated), out.transpose(1, 2).contiguous() if is_turned else out)


def _with_backend(backend: str, seen: Seen) -> Any:
    try:
        if seen.stated.dropout or seen.stated.unread:
            raise Unreadable("has dropout, or arguments that are not known")
        return through_backend(backend, seen)
    except (Unreadable, _core.InputError) as error:
        raise NoOutput("unsupported", str(error)) from None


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
    guard = _Guard(refuses_by_any_exception=is_own)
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
    guard = partial(_Guard(), partial(_with_interface if has_interface else _with_sdpa, function))

    def substitute(seen: Seen) -> Seen:
        if has_interface and not seen.convention.q_position:
            return seen
        return replace(seen, name=label, kind=Kind.FUNCTION, function=guard, profile="fused")

    return Implementation(label, _stand_ins_path(model), substitute)


def _from_backend(label: str, backend: str, model: Module) -> Implementation:
    device, profile = _core.backend_device_and_profile(backend)
    guard = partial(_Guard(), partial(_with_backend, backend))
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
    if choice.removeprefix(KERNEL_PREFIX) in _core.backend_names():
        return _from_backend(label, choice.removeprefix(KERNEL_PREFIX), model)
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
