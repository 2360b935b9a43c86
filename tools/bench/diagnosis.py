"""Scores diagnosis over the fault catalogue, from outputs alone and with probes, and its cost beside the check's."""

import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from _shared import PROGRAMS

PROGRAM = PROGRAMS / "bench_diagnosis"


@dataclass(frozen=True)
class Case:
    fault: str
    causes: list[str]
    cost: float  # In checks.


def parse(line: str) -> tuple[Case, Case, int, float]:
    """The case from its outputs alone, the same with probes, the rows that it shrank to, and the cost of its sites."""
    variant, _, check, sites, alone_seconds, alone, probed_seconds, probed, rows, _, _ = line.split("\t")

    def case(causes: str, seconds: str) -> Case:
        return Case(variant.split("/")[0], causes.split(",") if causes else [], float(seconds) / float(check))

    return case(alone, alone_seconds), case(probed, probed_seconds), int(rows), float(sites) / float(check)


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


def score(title: str, cases: list[Case], least_named: float) -> dict[str, bool]:
    """Prints a table, and returns whether each target was met."""
    print(f"{title:27}{'cases':>6}" + "".join(f"{name:>13}" for name in [*OUTCOMES, "median cost", "worst cost"]))
    for fault in dict.fromkeys(case.fault for case in cases):
        print_row(fault, [case for case in cases if case.fault == fault])
    print_row("all", cases)
    print(f"One cause only, the true one: {statistics.mean(case.causes == [case.fault] for case in cases):.1%}\n")
    total = shares(cases)
    return {
        f"{title}, the true cause named in {least_named:.0%}": total["named"] >= least_named,
        f"{title}, named first in 80%": total["first"] >= 0.8,
        f"{title}, a wrong cause alone in under 2%": total["wrong alone"] < 0.02,
    }


def score_pairs() -> dict[str, bool]:
    counts = dict.fromkeys(["both named", "one named", "no cause", "a wrong cause first"], 0)
    costs = []
    for line in subprocess.check_output([str(PROGRAM), "--pairs"], text=True, timeout=1800).splitlines():
        first, second, check, seconds, ids = line.split("\t")
        faults, causes = {first.split("/")[0], second.split("/")[0]}, ids.split(",")
        if faults <= set(causes):
            counts["both named"] += 1
        else:
            counts["no cause" if not ids else "one named" if causes[0] in faults else "a wrong cause first"] += 1
        costs.append(float(seconds) / float(check))
    print(f"{len(costs)} pairs of faults: " + ", ".join(f"{name} {n / len(costs):.1%}" for name, n in counts.items()))
    print(f"Their cost: median {statistics.median(costs):.1f}, worst {max(costs):.1f}")
    return {"both faults of a pair named in 70%": counts["both named"] >= 0.7 * len(costs)}


def main() -> bool:
    """Prints the tables, and returns whether every target was met."""
    lines = subprocess.check_output([str(PROGRAM)], text=True, timeout=1800).splitlines()
    alone, probed, rows, sites = map(list, zip(*map(parse, lines), strict=True))
    targets = score("from outputs alone", alone, 0.9) | score("with probes", probed, 0.95) | score_pairs()
    targets["a cause from outputs alone, in 20 times the check's CPU time"] = max(case.cost for case in alone) <= 20
    print(f"The search for rounding sites costs a mean of {statistics.mean(sites):.1f} more, at worst {max(sites):.0f}")
    print(f"Rows of a shrunk case, over all heads: median {statistics.median(rows):g}, most {max(rows)}")
    for target, met in targets.items():
        print(f"{target}: {'met' if met else 'MISSED'}")
    return all(targets.values())
