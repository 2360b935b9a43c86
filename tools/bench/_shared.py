"""What the benchmarks share."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "build" / "bin"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THREADS = len(os.sched_getaffinity(0))
HEADS, LENGTH, DIM = 14, 2102, 64
REPEATS = 7


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.3f} s, {self.megabytes:5.0f} MB"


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


def megabytes(field: str, process: int | str = "self") -> float:
    """Of a field of its status, such as VmHWM. One that has just ended has none, which gives 0."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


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
