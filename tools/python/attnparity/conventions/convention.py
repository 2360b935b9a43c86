"""What a convention is: a library's way of writing one attention call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from attnparity.options import Options


@dataclass(frozen=True)
class Stated:
    """A call in `check`'s terms, with SDPA's axes."""

    q: Tensor
    k: Tensor
    v: Tensor
    options: Options
    dropout: float = 0.0
    unread: tuple[str, ...] = ()
    """Arguments that may change the result, and that the convention does not know."""
    knobs: tuple[str, ...] = ()
    """Others that it does not know, which are named as if they only tuned the kernel."""


def _first(returned: Any) -> tuple[Any, Tensor | None]:
    return returned[0] if isinstance(returned, tuple | list) and returned else returned, None


@dataclass(frozen=True)
class Convention:
    name: str
    read: Callable[..., Stated]
    """It has the library's signature, and takes any other argument by keyword."""
    q_position: int = 0
    """k and v follow it."""
    results: Callable[[Any], tuple[Any, Tensor | None]] = _first
    """From what the function returns, to its output and any LSE in base e."""
    returning: Callable[[Tensor, Callable[[], Tensor], Mapping[str, Any]], Any] = lambda out, lse, arguments: out
    """The reverse, for a stand-in. It also gets the arguments that came by keyword."""
    turned: Callable[[Tensor], Tensor] = lambda out: out
    """From the output's axes to SDPA's, and back."""
