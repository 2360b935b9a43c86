"""Finds out which of the gate's keywords a function takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from attnparity.conventions import SDPA, Convention
from attnparity.conventions.sdpa import LISTED_KEYWORDS, TORCH_SIGNATURE
from attnparity.conventions.writing.case import Declared

Function = Callable[..., Any]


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


def _listed(accepts: Iterable[str] | None, convention: Convention) -> dict[str, Any]:
    if accepts is None:
        return {}
    if isinstance(accepts, str) or not isinstance(accepts, Iterable):
        raise TypeError(f"accepts must be a list of keywords, got {type(accepts).__name__}")
    listed = dict.fromkeys(accepts)
    known = [*convention.defaults, *(LISTED_KEYWORDS if convention.write is SDPA.write else ())]
    for name in listed:
        if name not in known:
            raise ValueError(f"accepts must list some of {', '.join(known)}, got {name!r}")
    return listed


def _called_by(fn: Function) -> tuple[inspect.Signature | None, tuple[Any, ...], dict[str, Any]]:
    """The signature behind partials and decorators with `**kwargs`, and the arguments that the partials give it."""
    called = getattr(fn, "_orig_mod", fn).forward if isinstance(fn, torch.nn.Module) else fn  # It may be compiled.
    if inspect.ismethod(called):  # Unwrapping it would lose its binding to self.
        return _signature(called, follow_wrapped=True), (), {}
    inner = inspect.unwrap(called, stop=lambda outer: isinstance(outer, partial) or _spells_out_keywords(outer))
    if not isinstance(inner, partial):
        return TORCH_SIGNATURE if is_sdpa(inner) else _signature(inner), (), {}
    signature, args, given = _called_by(inner.func)
    return signature, args + inner.args, given | inner.keywords


def parameters_of(fn: Function, leading: int = 1) -> Declared:
    """Those that may go by keyword, after `leading` by position. The value that a partial gives one is its default."""
    signature, args, given = _called_by(fn)
    return {
        name: given.get(name, parameter.default)
        for place, (name, parameter) in enumerate(signature.parameters.items() if signature else ())
        if parameter.kind is parameter.KEYWORD_ONLY
        or (parameter.kind is parameter.POSITIONAL_OR_KEYWORD and place >= len(args) + leading)
    }


def keywords_of(fn: Function, accepts: Iterable[str] | None, convention: Convention = SDPA) -> Declared:
    """Those of the convention's that `fn` declares or `accepts` lists."""
    signature, args, given = _called_by(fn)
    listed = {name: given.get(name, default) for name, default in _listed(accepts, convention).items()}
    inputs = ["q", "k", "v"][: convention.positional({**listed, **parameters_of(fn)})]
    declared = parameters_of(fn, len(inputs))
    keywords = listed | {name: x for name, x in declared.items() if name in convention.defaults or name in listed}
    if signature is not None:
        try:
            signature.bind(*args, *inputs, **given | keywords)
        except TypeError as error:
            raise TypeError(
                f"fn must be callable as fn({', '.join([*inputs, *keywords])}): {error}, which the convention "
                f"{convention.name} cannot give"
            ) from None
    return keywords


def signature_of(fn: Function) -> tuple[inspect.Signature | None, dict[str, Any]]:
    """Less what its partials give by position; and what they give by keyword. None if it is not known."""
    signature, leading, given = _called_by(fn)
    return signature and signature.replace(parameters=list(signature.parameters.values())[len(leading) :]), given
