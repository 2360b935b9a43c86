"""One side of a comparison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from attnparity import _core
from attnparity.call import Call
from attnparity.comparing.intent import Intent, Problems
from attnparity.live.seen import Seen
from attnparity.watching.interception import Target


@dataclass(frozen=True)
class Program:
    name: str
    function: Callable[[], Any]
    profile: _core.Profile | None = None
    """Of all its calls, in place of each kernel's own."""
    intent: Intent = field(default_factory=lambda: Intent(None))
    targets: Sequence[Target] = ()
    substitute: Callable[[Seen], Seen] = lambda seen: seen
    """Puts another implementation in a call's place."""
    place: Callable[[int, str], tuple[int, int | None]] = lambda number, module: (number, None)
    """From a call's number and module, to its layer and its step of decoding."""
    fault: str = ""
    """Why it is to blame if it differs."""
    is_judged: bool = True
    """False for one that only stands by for the others."""

    def problems(self, number: int, module: str, seen: Seen, call: Call) -> Problems:
        return self.intent.problems(self.place(number, module)[0], module, seen, call)
