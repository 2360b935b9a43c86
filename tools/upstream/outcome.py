"""What a gate found, as a row of the table, and whether that is what we know of its kernel."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import attnparity as ap

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/upstream"
DEVICE = "host:sm80"

_Result = dict[str, Any]
_WRONG = ("fail", "crashed")


@dataclass(frozen=True)
class KnownFault:
    """A true fault of an upstream kernel. docs/reference/upstream.md explains each."""

    name: str
    pattern: str
    """It is sought in "CASE TENSOR VERDICT: REASON"."""

    def explains(self, result: _Result) -> bool:
        return bool(re.search(self.pattern, "{case} {tensor} {verdict}: {reason}".format_map(result), re.DOTALL))


@dataclass(frozen=True)
class Outcome:
    report: ap.Report
    known: tuple[KnownFault, ...] = ()
    answers: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        """Of cases; or of layers, where there is one case. A case has passed only if all that it asks for has."""
        units: dict[object, list[_Result]] = defaultdict(list)
        for result in self.report.to_dict()["results"]:
            units[result["case"], result["backend"], result["layer"]].append(result)
        counts = dict.fromkeys(["passed", "with gradients", "inconclusive", "wrong", "findings", "unsupported"], 0)
        for results in units.values():
            kind = _kind({result["verdict"] for result in results})
            counts[kind] += 1
            counts["with gradients"] += kind == "passed" and any(result["tensor"] == "dq" for result in results)
        return {"ran": len(units) - counts["unsupported"]} | counts

    def surprises(self) -> list[str]:
        """The versions are pinned, so a known fault that no longer shows is one too."""
        fields = self.report.to_dict()
        wrong = [result for result in fields["results"] if result["verdict"] in _WRONG]
        unexplained = [result for result in wrong if not any(fault.explains(result) for fault in self.known)]
        found = ["{case}, {tensor}: {reason}".format_map(result) for result in unexplained]
        found += [f"no case shows that {x.name}" for x in self.known if not any(map(x.explains, wrong))]
        found += ["{name}: {reason}".format_map(item) for item in fields["open"]]
        if not (found or wrong or self.report):
            found.append(f"the verdict is {self.report.verdict}")
        return found


def _kind(verdicts: set[str]) -> str:
    kinds = {"crashed": "findings", "fail": "wrong", "inconclusive": "inconclusive", "unsupported": "unsupported"}
    return next((kind for verdict, kind in kinds.items() if verdict in verdicts), "passed")
