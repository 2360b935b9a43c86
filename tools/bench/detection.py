"""Scores the judge and the peers' pass rules on the same honest and faulty runs, as docs/reference/faults.md says."""

import json
import math
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from _shared import PROGRAMS, ROOT

RUNS_FILE = ROOT / "build" / "detection.jsonl"
# Far from the cases of `./dev sweep`, on which the judge was developed.
FIRST_CASE, CASES = 1_000_000, 150
PEERS = ("assert_close", "1e-2", "FA-2", "Flex", "llama.cpp", "FlashMLA")
BANDS = {"2 to 4": (2, 4), "4 to 16": (4, 16), "16 and more": (16, math.inf)}
TARGET = 0.95


@dataclass(frozen=True)
class Run:
    """One line of bench_detection's output."""

    origin: str
    scenario: str
    overrides: list[str]
    backend: str
    profile: str
    out: str
    any_failed: bool
    budget_used: float
    error_ratio: float
    peers_pass: dict[str, bool]

    @property
    def faulty(self) -> bool:
        return self.backend.startswith("faulty:")

    @property
    def variant(self) -> str:
        return self.backend.removeprefix("faulty:")

    @property
    def flagged(self) -> bool:
        """A fault counts as caught on the output alone, which is all that the peers see; any false alarm counts."""
        return self.out == "fail" if self.faulty else self.any_failed


def measure() -> list[Run]:
    program = [str(PROGRAMS / "bench_detection"), str(FIRST_CASE), str(CASES)]
    lines = subprocess.check_output(program, text=True, timeout=1800)
    RUNS_FILE.write_text(lines)
    return [Run(**json.loads(line)) for line in lines.splitlines()]


def percent(flags: list[bool]) -> str:
    """Only all is 100 and only none is 0."""
    if not flags:
        return "-"
    if all(flags) or not any(flags):
        return "100" if all(flags) else "0"
    return f"{min(max(100 * sum(flags) / len(flags), 0.1), 99.9):.1f}"


def rates(runs: list[Run]) -> list[str]:
    """The number of runs, then the share that each rule flags."""
    peers = [[not run.peers_pass[peer] for run in runs if peer in run.peers_pass] for peer in PEERS]
    return [str(len(runs)), percent([run.flagged for run in runs]), *map(percent, peers)]


def in_band(runs: list[Run], band: str) -> list[Run]:
    low, high = BANDS[band]
    return [run for run in runs if low <= run.error_ratio < high]


def grouped(runs: list[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(sorted(groups.items()))


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n{title}\n")
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")


def print_rates(title: str, label: str, groups: dict[str, list[Run]]) -> None:
    print_table(title, [label, "Count", "Ours", *PEERS], ([name, *rates(runs)] for name, runs in groups.items()))


def print_variants(counted: list[Run]) -> None:
    def caught(runs: list[Run]) -> str:
        return f"{sum(run.flagged for run in runs)}/{len(runs)}" if runs else "-"

    variants = grouped(counted, lambda run: f"`{run.variant}`")
    rows = ([name, *(caught(in_band(runs, band)) for band in BANDS)] for name, runs in variants.items())
    print_table("Caught by our judge, by variant and error ratio", ["Variant", *BANDS], rows)


def print_context(honest: list[Run], faulty: list[Run]) -> None:
    fused = [run for run in honest if run.backend in ("flash", "flex", "torch-flash")]
    doubled = sum(run.error_ratio >= 2 for run in fused)
    print(f"\nHonest fused kernels reach an error ratio of 2 in {doubled} of {len(fused)} runs.")
    print(f"{sum(run.out == 'inconclusive' for run in honest)} honest runs are inconclusive.")
    below = [run for run in faulty if run.error_ratio < 2]
    print(f"Of {len(below)} faulty runs below a ratio of 2, {sum(run.flagged for run in below)} fail all the same.")
    lse = [run for run in faulty if run.variant.startswith("lse-base")]
    print(
        f"lse-base leaves the output alone; its LSE fails in {sum(run.any_failed for run in lse)} of {len(lse)} runs."
    )


def main() -> bool:
    """Prints the tables, and returns whether the target was met."""
    runs = measure()
    honest = [run for run in runs if not run.faulty]
    faulty = [run for run in runs if run.faulty]
    counted = [run for run in faulty if run.error_ratio >= 2]
    print_rates("False alarms, %", "Backend", {**grouped(honest, lambda run: f"`{run.backend}`"), "all": honest})
    bands = {f"error ratio {band}": in_band(counted, band) for band in BANDS}
    origins = grouped(counted, lambda run: f"{run.origin} cases")
    print_rates("Caught, %", "Runs", {"all": counted, **bands, **origins})
    print_rates("Caught by fault, %", "Fault", grouped(counted, lambda run: f"`{run.variant.partition('/')[0]}`"))
    print_variants(counted)
    print_context(honest, faulty)

    alarms = sum(run.flagged for run in honest)
    caught = sum(run.flagged for run in counted)
    met = alarms == 0 and caught >= TARGET * len(counted)
    print(f"\nCaught {caught} of {len(counted)}, with {alarms} false alarms in {len(honest)} honest runs", end=" ")
    print(f"(target {TARGET:.0%} and none: {'met' if met else 'MISSED'}). Every run is in {RUNS_FILE}.")
    return met
