"""Finds out which of the gate's keywords a function takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

Function = Callable[..., Any]
Defaults = dict[str, Any]
"""The default of each keyword that a function takes, or REQUIRED."""

REQUIRED = inspect.Parameter.empty
KEYWORDS = ("attn_mask", "mask_mod", "block_mask", "is_causal", "scale", "enable_gqa", "softcap", "sinks", "score_mod")
LISTED_KEYWORDS = ("window", "alignment")
"""To other people these names mean other things, so a function gets them only if `accepts` lists them."""


def _sdpa(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    **listed: Any,
) -> None:
    """The signature of PyTorch's SDPA, which cannot be inspected. A wrapper may take more keywords."""


def without_partial(fn: Function) -> Function:
    return without_partial(fn.func) if isinstance(fn, partial) else fn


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
        if name not in KEYWORDS + LISTED_KEYWORDS:
            raise ValueError(f"accepts must list some of {', '.join(KEYWORDS + LISTED_KEYWORDS)}, got {name!r}")
    return listed


def _called_by(fn: Function) -> tuple[inspect.Signature | None, tuple[Any, ...], dict[str, Any]]:
    """The signature behind partials and decorators with `**kwargs`, and the arguments that the partials give it."""
    called = getattr(fn, "_orig_mod", fn).forward if isinstance(fn, torch.nn.Module) else fn  # It may be compiled.
    if inspect.ismethod(called):  # Unwrapping it would lose its binding to self.
        return _signature(called, follow_wrapped=True), (), {}
    inner = inspect.unwrap(called, stop=lambda outer: isinstance(outer, partial) or _spells_out_keywords(outer))
    if not isinstance(inner, partial):
        return _signature(_sdpa if is_sdpa(inner) else inner), (), {}
    signature, args, given = _called_by(inner.func)
    return signature, args + inner.args, given | inner.keywords


def _declared(signature: inspect.Signature, positional: int, listed: Defaults) -> Defaults:
    """Less the first `positional` parameters, which are taken."""
    return {
        name: parameter.default
        for place, (name, parameter) in enumerate(signature.parameters.items())
        if name in KEYWORDS or name in listed
        if parameter.kind is parameter.KEYWORD_ONLY
        or (parameter.kind is parameter.POSITIONAL_OR_KEYWORD and place >= positional)
    }


def keywords_of(fn: Function, accepts: Iterable[str] | None) -> Defaults:
    """Those that `fn` declares or `accepts` lists. The value that a partial gives one is its default."""
    signature, args, given = _called_by(fn)
    listed = _listed(accepts)
    taken = listed | ({} if signature is None else _declared(signature, len(args), listed))
    keywords = {name: given.get(name, default) for name, default in taken.items()}
    if signature is not None:
        try:
            signature.bind(*args, "q", "k", "v", **given | keywords)
        except TypeError as error:
            raise TypeError(f"fn must be callable as fn({', '.join(['q', 'k', 'v', *keywords])}): {error}") from None
    return keywords
