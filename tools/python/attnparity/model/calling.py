"""Hands a model's attention call to a function or a backend that stands in for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable, as_no_output, call_function
from attnparity.conventions import Stated
from attnparity.conventions.sdpa import keywords_for
from attnparity.gating.signature import Function, is_sdpa, keywords_of
from attnparity.live.seen import Seen
from attnparity.torch_tensors import autocast_dtype
from attnparity.watching.reading import Unreadable, call_of
from attnparity.watching.standing_in import returning, through_backend

_SDPA_KEYWORDS = ("attn_mask", "is_causal", "scale", "enable_gqa")


def _copy(value: Any) -> Any:
    """For a callee that may write to it. It keeps a tensor's strides, as a kernel may misread them."""
    if not isinstance(value, Tensor) or 0 in value.stride():
        return value
    return value.new_empty_strided(value.shape, value.stride()).copy_(value)


class Guard:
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


def with_interface(function: Function, seen: Seen) -> Any:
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


def with_sdpa(function: Function, seen: Seen) -> Any:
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


def with_backend(backend: str, seen: Seen) -> Any:
    try:
        if seen.stated.dropout or seen.stated.unread:
            raise Unreadable("has dropout, or arguments that are not known")
        return through_backend(backend, seen)
    except (Unreadable, _core.InputError) as error:
        raise NoOutput("unsupported", str(error)) from None
