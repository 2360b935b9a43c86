"""Scores diagnosis from outputs alone over the fault catalogue, and its cost beside the check's."""

import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "bench_diagnosis"


@dataclass(frozen=True)
class Case:
    fault: str
    causes: list[str]
    cost: float  # In checks.


def parse(line: str) -> Case:
    variant, _, check, diagnosis, causes, _ = line.split("\t")
    return Case(variant.split("/")[0], causes.split(",") if causes else [], float(diagnosis) / float(check))


OUTCOMES: dict[str, Callable[[Case], bool]] = {
    "named": lambda case: case.fault in case.causes,
    "first": lambda case: case.causes[:1] == [case.fault],
    "wrong alone": lambda case: bool(case.causes) and case.fault not in case.causes,
    "no cause": lambda case: not case.causes,
}


def shares(cases: list[Case]) -> dict[str, float]:
    return {name: sum(map(holds, cases)) / len(cases) for name, holds in OUTCOMES.items()}


def print_row(label: str, cases: list[Case]) -> None:
    costs = [case.cost for case in cases]
    cells = "".join(f"{share:13.1%}" for share in shares(cases).values())
    print(f"{label:27}{len(cases):6}{cells}{statistics.median(costs):13.1f}{max(costs):13.1f}")


def main() -> bool:
    """Prints the table, and returns whether every target was met."""
    cases = [parse(line) for line in subprocess.check_output([str(PROGRAM)], text=True, timeout=1800).splitlines()]
    print(f"{'fault':27}{'cases':>6}" + "".join(f"{name:>13}" for name in [*OUTCOMES, "median cost", "worst cost"]))
    for fault in dict.fromkeys(case.fault for case in cases):
        print_row(fault, [case for case in cases if case.fault == fault])
    print_row("all", cases)
    total = shares(cases)
    targets = {
        "the true cause named in 90%": total["named"] >= 0.9,
        "named first in 80%": total["first"] >= 0.8,
        "a wrong cause alone in under 2%": total["wrong alone"] < 0.02,
        "at most 20 times the check's CPU time": max(case.cost for case in cases) <= 20,
    }
    for target, met in targets.items():
        print(f"{target}: {'met' if met else 'MISSED'}")
    return all(targets.values())
