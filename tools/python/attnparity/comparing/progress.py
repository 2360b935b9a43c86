"""Says on standard error what a long comparison is doing."""

from __future__ import annotations

import sys
import time

from attnparity import _core

_TICK_SECONDS = 0.2


class Progress:
    def __init__(self) -> None:
        self.total = 0
        """The runs that are expected. A failure adds some."""
        self._text = _core.ProgressText(draws_bar=sys.stderr.isatty())
        self._label = ""
        self._started = 0
        self._start = self._last = time.monotonic()

    def begin(self, label: str) -> None:
        self._label, self._started = label, self._started + 1
        self.tick()

    def tick(self) -> None:
        now = time.monotonic()
        if now - self._last >= _TICK_SECONDS:
            self._last = now
            self._write(
                self._text.update(self._label, self._started - 1, max(self.total, self._started), now - self._start)
            )

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        self._write(self._text.finish())

    @staticmethod
    def _write(text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)
