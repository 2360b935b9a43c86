"""Says on standard error what long work is doing. Work that ends soon says nothing."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

from attnparity import _core

_TICK_SECONDS = 0.2


class _Shown(threading.local):
    progress: Progress | None = None


_shown = _Shown()
os.register_at_fork(after_in_child=lambda: setattr(_shown, "progress", None))  # It is the parent's to show.


class Progress:
    """Shows while its block runs, also during one long call of the core. Of nested blocks, only the outermost shows.

    It may be entered again, and counts only the time inside its blocks.
    """

    def __init__(self, label: str = "preparing", *, may_draw_bar: bool = True) -> None:
        """A bar would garble the output of a program that runs between the blocks."""
        self.total = 0
        """The steps that are expected; 0 if that is not known."""
        self._label = label
        self._done = self._begun = self._depth = 0
        self._text = _core.ProgressText(draws_bar=may_draw_bar and _is_terminal())
        self._seconds = self._entered = self._last = 0.0

    def begin(self, label: str) -> None:
        """The next step. There may be more than were expected."""
        self._begun += 1
        self.update(label, self._begun - 1, max(self.total, self._begun) if self.total else 0)

    def update(self, label: str, done: int = 0, total: int = 0) -> None:
        self._label, self._done, self.total = label, done, total
        self.tick()

    @staticmethod
    def tick() -> None:
        """Writes an update of the block that shows, if one is due."""
        shown, now = _shown.progress, time.monotonic()
        if shown is not None and now - shown._last >= _TICK_SECONDS:
            shown._last = now
            _write(shown._text.update(shown._label, shown._done, shown.total, shown._seconds + now - shown._entered))

    def __enter__(self) -> Progress:
        if _shown.progress is None:
            _shown.progress, self._entered = self, time.monotonic()
            _core.call_while_working(self.tick)
        self._depth += _shown.progress is self
        return self

    def __exit__(self, *error: object) -> None:
        if _shown.progress is not self:
            return
        self._depth -= 1
        if self._depth == 0:
            _core.call_while_working(None)
            _shown.progress = None
            self._seconds += time.monotonic() - self._entered
            _write(self._text.finish())


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


def _write(text: str) -> None:
    """A standard error that is closed, or absent, must not cost the result."""
    if text:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()
