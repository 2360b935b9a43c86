"""Writes the Python calls that repeat a run of the gate, or a part of it."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from attnparity.conventions import Convention
from attnparity.gating.naming import name_of
from attnparity.gating.signature import Function, is_sdpa


def _expression_for(fn: Function, placeholder: str) -> str:
    """Its name, if that is a global which means this very function, and not one that it wraps."""
    if is_sdpa(fn):
        return "torch.nn.functional.scaled_dot_product_attention"
    if fn is getattr(sys.modules.get("jax.nn"), "dot_product_attention", None):
        return "jax.nn.dot_product_attention"
    module = sys.modules.get(getattr(fn, "__module__", ""))
    return name_of(fn) if getattr(module, name_of(fn), None) is fn else placeholder


def _literal(value: object) -> str:
    """A user's own convention has no spelling."""
    return "convention" if isinstance(value, Convention) else repr(value)


class Replay:
    def __init__(self, fn: Function, against: Function | None, arguments: Mapping[str, object]) -> None:
        """`arguments` are keywords of `gate`. Those that are None, false or empty are left out."""
        self._fn = _expression_for(fn, "fn")
        self._against = [] if against is None else [f"against={_expression_for(against, 'old_fn')}"]
        self._arguments = arguments

    def whole(self, shard: str | None) -> str:
        return self._call(shard=shard)

    def some_cases(self, cases: list[str]) -> str:
        changes: dict[str, object] = {"case": cases[0] if len(cases) == 1 else cases, "search": None, "seed": None}
        if cases[-1].startswith("search/") and not self._against:  # No baseline holds it.
            require = self._arguments["require"]
            assert isinstance(require, list)
            changes |= {"baseline": None, "require": [demand for demand in require if demand != "same-bits"]}
        return self._call(**changes)

    def _call(self, **changes: object) -> str:
        keywords = [f"{name}={_literal(value)}" for name, value in {**self._arguments, **changes}.items() if value]
        return f"ap.gate({', '.join([self._fn, *self._against, *keywords])})"
