"""What a convention is: a library's way of writing one attention call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from attnparity.adapter import items_of, without_partial
from attnparity.conventions.stated import Stated
from attnparity.conventions.writing.case import Case, Declared

Written = tuple[Sequence[Any], Mapping[str, Any]]
"""The arguments that go by position, and those that go by keyword. One that is None is not needed."""


def _first(returned: Any) -> tuple[Any, Tensor | None]:
    return items_of(returned)[0], None


def out_and_lse(returned: Any) -> tuple[Any, Tensor | None]:
    """For a library that returns its output, or a tuple that starts with that and the LSE."""
    out, lse, *_ = *items_of(returned), None
    return out, lse if isinstance(lse, Tensor) else None


def defaults_of(read: Callable[..., Stated], leading: int = 3) -> dict[str, Any]:
    """None for a parameter that is required."""
    parameters = list(inspect.signature(read).parameters.values())[leading:]
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return {p.name: None if p.default is p.empty else p.default for p in named}


def declaring(**features: str) -> Callable[[Declared], set[str]]:
    """A function has a feature if it declares one of these keywords, which are parted by spaces."""
    return lambda declared: {name for name, needs in features.items() if not needs or declared.keys() & needs.split()}


@dataclass(frozen=True)
class Library:
    """What holds for a library's own functions, and not for others with their signature."""

    modules: tuple[str, ...]
    limits: Callable[[Case], Mapping[str, object]] = lambda case: {}
    """Each of its stated limits, and whether the case breaks it."""
    profile: str | None = None


@dataclass(frozen=True, eq=False)
class Convention:
    name: str
    read: Callable[..., Stated]
    """It has the library's signature, with its defaults, and takes any other argument by keyword."""
    q_position: int = 0
    """k and v follow it."""
    results: Callable[[Any], tuple[Any, Tensor | None]] = _first
    """From what the function returns, to its output and any LSE: in base e, and with its tokens last."""
    returning: Callable[[Tensor, Callable[[], Tensor], Mapping[str, Any]], Any] = lambda out, lse, arguments: out
    """The reverse, for a stand-in. It also gets the arguments that came by keyword, with the function's defaults."""
    turned: Callable[[Tensor], Tensor] = lambda out: out
    """From the output's axes to those of the stated q, and back. The gate does not use it."""
    write: Callable[[Case], Written | list[Written]] | None = None
    """States a case of the gate, or raises NotImplementedError. The output must be laid out as the q that it gives.
    A list has a call for each sequence of a packed q, for a library that takes one at a time."""
    layout: str | None = "bhsd"
    """Of `Case.batched`. None if the library has no choice of one."""
    alignment: str = "top-left"
    """Of `Case.band`."""
    features: Collection[str] | Callable[[Declared], Collection[str]] = ()
    """The further kinds of case that it can write: "packed", "paged", "kv_lengths", "quantised_kv" and so on."""
    groups_heads: bool | str = True
    """Whether K and V may have fewer heads than Q, or the keyword that a function declares to say so."""
    has_backward: bool = True
    defines_empty_rows: bool = True
    """False if the library may give NaN for a row that sees no key. A packed q then leaves such rows out."""
    asks_for_lse: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that do, with their values."""
    other_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Of the keywords that `read` knows without declaring them."""
    marks: Callable[[Declared], object] = lambda declared: False
    """Whether a signature is unmistakably the library's."""
    positional: Callable[[Declared], int] = lambda declared: 3
    """How many arguments `write` gives by position."""
    libraries: tuple[Library, ...] = ()
    tuning: Collection[str] = ()
    """The keywords that do not change what is computed."""
    watched: Mapping[str, str] = field(default_factory=dict)
    """Of a built-in one: by module, the name of the library's function there, which is seen without being listed."""

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Of each keyword that it knows."""
        return {
            **dict.fromkeys(self.asks_for_lse),
            **self.other_defaults,
            **defaults_of(self.read, self.q_position + 3),
        }

    def library_of(self, function: Any) -> Library | None:
        module = f"{getattr(without_partial(function), '__module__', '')}."
        return next((own for own in self.libraries if any(module.startswith(f"{x}.") for x in own.modules)), None)

    def outputs(self, stated: Stated, returned: Any) -> tuple[Tensor, Tensor | None]:
        """The output and any LSE, as `check` takes them beside `stated`. Raises ValueError."""
        out, lse = self.results(returned)
        out = out if stated.out is None else stated.out
        if not isinstance(out, Tensor):
            raise ValueError(f"it must return a tensor, or a tuple that starts with one, got {type(out).__name__}")
        lse = None if stated.lse_caveat else lse
        if stated.frame is None:
            return self.turned(out), lse
        if out.shape[:-1] != stated.frame.shape:
            raise ValueError(f"it returned {list(out.shape)} for a q of {[*stated.frame.shape, 'D']}")
        return stated.frame.pick(out), None if lse is None else stated.frame.pick_lse(lse)

    def placed(self, stated: Stated, out: Tensor) -> Tensor:
        """An output with the axes of the stated q, as the library lays it out."""
        return self.turned(out) if stated.frame is None else stated.frame.place(out)

    def standing_in(self, stated: Stated, out: Tensor, lse: Callable[[], Tensor], arguments: Mapping[str, Any]) -> Any:
        """The reverse of `outputs`. It also writes to the arguments that the library would."""
        frame = stated.frame
        out = self.placed(stated, out)
        with torch.no_grad():
            for append in stated.appends:
                append.cache[append.slots] = append.values
        out = out if stated.out is None else stated.out.copy_(out)
        return self.returning(out, lse if frame is None else lambda: frame.place_lse(lse()), arguments)

    def but(self, layout: str | None, alignment: str | None) -> Convention:
        """For a function that differs from the library in these."""
        if layout is not None and self.layout is None:
            raise ValueError(f"layout cannot be given with the convention {self.name}, which has no batch axis")
        return replace(self, layout=layout or self.layout, alignment=alignment or self.alignment)
