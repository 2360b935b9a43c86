"""Finds out which of the gate's keywords a function takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

Function = Callable[..., Any]
Defaults = dict[str, Any]
"""The default of each keyword that a function takes, or REQUIRED."""

REQUIRED = inspect.Parameter.empty
KEYWORDS = ("attn_mask", "mask_mod", "block_mask", "is_causal", "scale", "enable_gqa", "softcap", "sinks")
_SDPA_DEFAULTS: Defaults = {"attn_mask": None, "is_causal": False, "scale": None, "enable_gqa": False}


def is_sdpa(fn: Function) -> bool:
    return fn is torch.nn.functional.scaled_dot_product_attention


def _signature(fn: Function, *, follow_wrapped: bool = False) -> inspect.Signature | None:
    try:
        return inspect.signature(fn, follow_wrapped=follow_wrapped)
    except (TypeError, ValueError):
        return None


def _spells_out_keywords(fn: Function) -> bool:
    signature = _signature(fn)
    return signature is not None and all(p.kind is not p.VAR_KEYWORD for p in signature.parameters.values())


def _listed(accepts: Iterable[str] | None) -> Defaults:
    if accepts is None:
        return {}
    if isinstance(accepts, str) or not isinstance(accepts, Iterable):
        raise TypeError(f"accepts must be a list of keywords, got {type(accepts).__name__}")
    listed: Defaults = dict.fromkeys(accepts)
    for name in listed:
        if name not in KEYWORDS:
            raise ValueError(f"accepts must list some of {', '.join(KEYWORDS)}, got {name!r}")
    return listed


def keywords_of(fn: Function, accepts: Iterable[str] | None) -> Defaults:
    """Those that `fn` declares or `accepts` lists. A decorator with `**kwargs` has those of the function it wraps."""
    listed = _listed(accepts)
    called = fn.forward if isinstance(fn, torch.nn.Module) else fn
    inner = inspect.unwrap(called, stop=_spells_out_keywords)
    if is_sdpa(inner):
        return listed | _SDPA_DEFAULTS
    # Unwrapping a method loses its binding to self.
    signature = _signature(called, follow_wrapped=True) if inspect.ismethod(called) else _signature(inner)
    if signature is None:
        return listed
    keywords = listed | {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if name in KEYWORDS and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    try:
        signature.bind("q", "k", "v", **keywords)
    except TypeError as error:
        raise TypeError(f"fn must be callable as fn({', '.join(['q', 'k', 'v', *keywords])}): {error}") from None
    return keywords
