"""Tries recommended tolerances on fresh seeds, and compares each atol with the least that would have held."""

import json
import math
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from _shared import PROGRAMS

ADVISED_SEEDS, FRESH_SEEDS = 5, 200
TARGET_RATIO = 5


@dataclass(frozen=True)
class Case:
    label: str
    scenario: str
    settings: str
    backends: str = "flash,flex"


CASES = [
    Case("causal", "causal", "heads=2 seq_len=145", "flash,flex,math,eager"),
    Case("no mask, fp16", "causal", "heads=2 seq_len=200 head_dim=32 mask=none dtype=fp16", "flash,flex,math,eager"),
    Case("peaked", "causal", "heads=2 seq_len=200 head_dim=32 inputs=peaked", "flash,flex,eager"),
    Case("documents", "packed-documents", "batch=1 heads=2 seq_len=300 head_dim=32"),
    Case("decode", "decode", "kv_len=500 head_dim=64"),
    Case("bias, ALiBi, sinks", "cross-attention", "heads=2 kv_heads=1 q_len=40 head_dim=32 value_dim=32"),
    Case("repeated keys", "causal", "heads=2 seq_len=145 head_dim=32 inputs=repeated"),
    Case("fp16 behind a sink", "attention-sink", "seq_len=200 head_dim=32", "flash"),
    Case("softcap", "sliding-window", "heads=2 seq_len=200 head_dim=32 mask.window=80", "flash"),
    Case("V off zero", "causal", "heads=2 seq_len=145 head_dim=32 inputs.values=offset", "flash"),
    Case("fp32", "causal", "heads=2 seq_len=100 head_dim=32 dtype=fp32", "math"),
]
STACK = Case("propagated", "flex-vs-sdpa", "heads=2 head_dim=32 seq_len=40 layers=4", "flash,math")


@dataclass(frozen=True)
class Line:
    a: str
    b: str
    rtol: float
    least_atol: float
    advised_atols: list[float]

    def holds(self) -> bool:
        return min(self.advised_atols) >= self.least_atol

    def ratio(self) -> float:
        return statistics.median(self.advised_atols) / self.least_atol if self.least_atol > 0 else math.inf


def single_calls(case: Case) -> Iterator[Line]:
    seeds = [str(ADVISED_SEEDS), str(FRESH_SEEDS)]
    command = [str(PROGRAMS / "bench_tolerances"), case.scenario, case.backends, *seeds, *case.settings.split()]
    for text in subprocess.check_output(command, text=True).splitlines():
        a, b, rtol, least, *advised = text.split()
        if b == "reference" or a == "flash":
            yield Line(a, b, float(rtol), float(least), [float(atol) for atol in advised])


def propagated_layers(case: Case) -> list[list[Line]]:
    """For each layer, a line for each comparison."""
    runs = []
    for seed in range(ADVISED_SEEDS + FRESH_SEEDS):
        settings = [f"--set={setting}" for setting in [*case.settings.split(), f"seed={seed}"]]
        command = [str(PROGRAMS / "attnparity"), "run", case.scenario, "--backends", case.backends, "--json", "-"]
        tolerances = json.loads(subprocess.check_output([*command, *settings]))["tolerances"]
        runs.append([tolerance for tolerance in tolerances if tolerance["mode"] == "propagated"])
    layers: dict[int, list[Line]] = {}
    for by_seed in zip(*runs, strict=True):
        first = by_seed[0]
        least = max(tolerance["needed_atol"] for tolerance in by_seed[ADVISED_SEEDS:])
        advised = [tolerance["atol"] for tolerance in by_seed[:ADVISED_SEEDS]]
        layers.setdefault(first["layer"], []).append(Line(first["a"], first["b"], first["rtol"], least, advised))
    return list(layers.values())


def show(label: str, line: Line, remark: str = "") -> None:
    print(
        f"{label:22}{line.a + ' / ' + line.b:20}{line.rtol:9g}{statistics.median(line.advised_atols):9g}"
        f"{line.least_atol:9.2g}{line.ratio():7.1f}  {'holds' if line.holds() else 'BROKEN'}{remark}",
        flush=True,
    )


def main() -> bool:
    """Prints the table. Every tolerance must hold, and a fused kernel's against the reference must be tight."""
    print(f"Advised by each of {ADVISED_SEEDS} seeds (the median is shown), tried on {FRESH_SEEDS} others")
    print(f"{'case':22}{'a / b':20}{'rtol':>9}{'atol':>9}{'least':>9}{'ratio':>7}")
    held = True
    for case in CASES:
        for line in single_calls(case):
            loose = line.a in ("flash", "flex") and line.b == "reference" and TARGET_RATIO < line.ratio() < math.inf
            show(case.label, line, f", but is over {TARGET_RATIO} times the least" if loose else "")
            held = held and line.holds() and not loose
    for layer, lines in enumerate(propagated_layers(STACK)):
        for line in lines:
            show(f"{STACK.label}, layer {layer}", line)
            held = held and line.holds()
    return held
