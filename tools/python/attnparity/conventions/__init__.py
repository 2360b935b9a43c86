"""Reads a library's arguments as one attention call. Each convention is a small file."""

from __future__ import annotations

from collections.abc import Sequence

from attnparity.conventions.convention import Convention, Stated
from attnparity.conventions.flex import FLEX
from attnparity.conventions.interface import INTERFACE
from attnparity.conventions.sdpa import SDPA

__all__ = ["Convention", "Stated", "convention_for"]

_BY_NAME = {each.name: each for each in (SDPA, FLEX, INTERFACE)}


def convention_for(choice: Convention | str | None, parameters: Sequence[str]) -> Convention:
    """Without a choice, the one that a function's first parameters show."""
    if isinstance(choice, Convention):
        return choice
    if choice is None:
        return INTERFACE if "module" in parameters[:1] else FLEX if "score_mod" in parameters[3:4] else SDPA
    if choice not in _BY_NAME:
        raise ValueError(f"a convention must be one of {', '.join(_BY_NAME)}, or a Convention, got {choice!r}")
    return _BY_NAME[choice]
