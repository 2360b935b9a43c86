"""What the timed benchmarks share."""

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "bin"
THREADS = len(os.sched_getaffinity(0))
HEADS, LENGTH, DIM = 14, 2102, 64
REPEATS = 7


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def ours(work: str, *keys: str, threads: int = THREADS, repeats: int = REPEATS) -> Cost:
    """Runs bench_timer on the standard causal problem, changed by `keys`."""
    scenario = dict(heads=HEADS, seq_len=LENGTH, head_dim=DIM, mask="causal") | dict(key.split("=", 1) for key in keys)
    command = [str(PROGRAMS / "bench_timer"), work, str(threads), str(repeats)]
    command += [f"{key}={value}" for key, value in scenario.items()]
    return Cost(*map(float, subprocess.check_output(command).split()))


def best_seconds(work: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Targets:
    """Prints figures beside their targets, and remembers whether all were met."""

    def __init__(self) -> None:
        self.met = True

    def show(self, label: str, figure: str, target: str = "", met: bool = True) -> None:
        self.met = self.met and met
        goal = f"  (target {target}: {'met' if met else 'MISSED'})" if target else ""
        print(f"{label:58}{figure}{goal}", flush=True)

    def ratio(self, label: str, seconds: float, baseline: float, least: float | None = None) -> None:
        figure = f"{seconds:#7.3g} s against {baseline:#7.3g} s, {baseline / seconds:5.2f} times as fast"
        self.show(label, figure, f"{least:g}" if least else "", least is None or baseline / seconds >= least)
