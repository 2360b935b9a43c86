"""The result of a check."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Literal, cast

from attnparity import _core

Verdict = Literal["pass", "fail", "inconclusive"]


class Report:
    """What was judged, and why it passed or failed. It prints as one screen, and `details()` has the rest."""

    def __init__(self, core: _core.Report) -> None:
        self._core = core

    @classmethod
    def from_json(cls, text: str) -> Report:
        """Reads what `save("report.json")` or `attnparity ... --json` wrote."""
        return cls(_core.Report.from_json(text))

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Report:
        """The inverse of `to_dict`."""
        return cls.from_json(json.dumps(dict(fields), allow_nan=False))

    @property
    def verdict(self) -> Verdict:
        return cast(Verdict, self._core.verdict)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, as docs/reference/reports.md describes it."""
        fields: dict[str, Any] = json.loads(self._core.to_json())
        return fields

    def details(self) -> str:
        """The whole report, as `--verbose` prints it."""
        return self._core.to_details().rstrip("\n")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report in the format that the extension of `path` names."""
        self._core.save(os.fsencode(path))

    def __bool__(self) -> bool:
        """Whether it passed, so that `assert check(...)` cannot succeed by accident."""
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return self._core.to_text().rstrip("\n")

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self._core.to_html_fragment()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self._core.to_json(),)
