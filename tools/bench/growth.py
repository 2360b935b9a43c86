"""Measures how the program's time and memory grow with ten times the files, cases and layers."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from _shared import PROGRAMS, Cost, Targets
from attnparity import _core
from safetensors.torch import save_file

MOST_GROWTH = 10
NOISE = 1.15
"""Work that is linear grows just tenfold, so its time lies on either side of that."""
REPEATS = 3
FAULTY = "faulty:wrong-scale/twice"
SMALL = [f"--set={key}" for key in ("q_len=8", "kv_len=8", "head_dim=16", "value_dim=16", "heads=1", "kv_heads=1")]

# A child's peak memory starts at its parent's, so a small process stands between this one and the program.
LAUNCHER = """
import os, sys
silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silent), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""

Command = Callable[[Path, int], list[str]]
"""Writes inputs of that size in a folder, and returns the words that run the program on them."""


def cost_of(words: list[str], folder: Path, exit_code: int) -> Cost:
    """Processor time on one thread, with the report saved in every format."""
    reports = {name: folder / f"report.{name}" for name in _core.report_formats()}
    command = [str(PROGRAMS / "attnparity"), *words, "--threads=1", *(f"--{name}={x}" for name, x in reports.items())]
    run = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *command], cwd=folder, capture_output=True, text=True)
    code, seconds, megabytes = run.stdout.split()
    if int(code) != exit_code:
        raise RuntimeError(f"attnparity {words[0]} exited with {code}, not {exit_code}: {run.stderr}")
    for path in reports.values():
        path.unlink()
    return Cost(float(seconds), float(megabytes))


def call(number: int, *, is_wrong: bool = False) -> dict[str, torch.Tensor]:
    values = torch.randn(3, 1, 1, 4, 8, generator=torch.Generator().manual_seed(number))
    q, k, v = (x.clone() for x in values)
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0 if is_wrong else None)
    return {"q": q, "k": k, "v": v, "out": out.contiguous()}


def dumps(folder: Path, count: int, *, is_wrong: bool = False) -> list[str]:
    names = [f"{number}.safetensors" for number in range(count)]
    for number, name in enumerate(names):
        save_file(call(number, is_wrong=is_wrong), folder / name)
    return ["check", *names]


def gate(_: Path, count: int, *, backend: str = "reference") -> list[str]:
    return ["gate", f"--backends={backend}", "--case=plain/bf16/d64/causal/decode", f"--search={count}", *SMALL]


def reports(folder: Path, count: int) -> list[str]:
    words = [*dumps(folder, 1, is_wrong=True), "--json=-"]
    text = subprocess.run([PROGRAMS / "attnparity", *words], cwd=folder, capture_output=True, text=True).stdout
    for number in range(count):
        (folder / f"{number}.json").write_text(text.replace("0.safetensors", f"{number}.safetensors"))
    return ["report", *(f"{number}.json" for number in range(count))]


def gate_with_baseline(folder: Path, count: int) -> list[str]:
    """A baseline holds no searched case, so these are a suite's."""
    (folder / "suite.json").write_text(
        f'{{"format": "attnparity.suite/1", "cases": [{{"name": "x", "draw": {count}}}]}}'
    )
    words = ["gate", "suite.json", "--backends=reference", "--baseline=baseline.json", *SMALL]
    subprocess.run([PROGRAMS / "attnparity", *words, "--update-baseline"], cwd=folder, capture_output=True, check=True)
    return words


def stack(_: Path, count: int) -> list[str]:
    return ["run", "causal", "--device=host", f"--set=layers={count}", "--set=seq_len=8", "--set=heads=1"]


def recordings(folder: Path, count: int) -> list[str]:
    tensors = {f"layers.{layer}.{name}": x for layer in range(count) for name, x in call(layer).items()}
    for name in "ab":
        save_file(tensors, folder / f"{name}.safetensors")
    return ["diff", "a.safetensors", "b.safetensors"]


def tenfold(targets: Targets, label: str, command: Command, count: int, exit_code: int = 0) -> None:
    costs = []
    for size in (count, 10 * count):
        with tempfile.TemporaryDirectory() as name:
            words = command(Path(name), size)
            runs = [cost_of(words, Path(name), exit_code) for _ in range(REPEATS)]
        costs.append(cost := min(runs, key=lambda run: run.seconds))
        targets.show(label.format(f"{size:,}"), str(cost))
    time, memory = costs[1].seconds / costs[0].seconds, costs[1].megabytes / costs[0].megabytes
    targets.show("  time grows", f"{time:7.1f} times", f"{MOST_GROWTH}, and noise", time <= MOST_GROWTH * NOISE)
    targets.show("  memory grows", f"{memory:7.1f} times", str(MOST_GROWTH), memory <= MOST_GROWTH)


def main() -> bool:
    targets = Targets()
    tenfold(targets, "check, {} files that pass", dumps, 1000)
    tenfold(targets, "check, {} files that fail", partial(dumps, is_wrong=True), 300, exit_code=1)
    tenfold(targets, "report, {} files of failures", reports, 1000, exit_code=1)
    tenfold(targets, "gate, {} searched cases that pass", gate, 300)
    tenfold(targets, "gate, {} searched cases on a faulty kernel", partial(gate, backend=FAULTY), 300, exit_code=1)
    tenfold(targets, "gate, {} cases against a baseline", gate_with_baseline, 300)
    tenfold(targets, "run, {} layers", stack, 50)
    tenfold(targets, "diff, {} layers", recordings, 300)
    return targets.met
