"""Times the reference and the kernels beside PyTorch, in one run and on the same threads."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

TIMER = Path(__file__).resolve().parents[2] / "build" / "bin" / "bench_timer"
THREADS = len(os.sched_getaffinity(0))
HEADS, LENGTH, DIM = 14, 2102, 64
REPEATS = 5


def ours(work: str, repeats: int = REPEATS) -> float:
    scenario = [f"heads={HEADS}", f"seq_len={LENGTH}", f"head_dim={DIM}", "mask=causal"]
    return float(subprocess.check_output([str(TIMER), work, str(THREADS), str(repeats), *scenario]))


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def torch_math() -> float:
    generator = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, 1, HEADS, LENGTH, DIM, dtype=torch.float64, generator=generator)
    with sdpa_kernel(SDPBackend.MATH):
        return best_seconds(lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True))


def main() -> bool:
    """Prints the table, and returns whether every target was met."""
    torch.set_num_threads(THREADS)
    print(f"bf16 1x{HEADS}x{LENGTH}x{DIM}, causal, {THREADS} threads, PyTorch {torch.__version__}")
    baseline = torch_math()
    print(f"{'PyTorch fp64 math SDPA':34}{baseline:7.3f} s")
    met = True
    for label, seconds, target in [
        ("reference", ours("reference"), None),
        ("reference with budget", ours("budget"), 2.0),
        ("reference, budget and verdict", ours("verdict"), None),
        *[(f"{kernel} kernel", ours(kernel, 2), None) for kernel in ("flash", "flex", "math", "eager")],
    ]:
        ratio = baseline / seconds
        goal = "" if target is None else f"  (target {target:g}: {'met' if ratio >= target else 'MISSED'})"
        print(f"{label:34}{seconds:7.3f} s {ratio:6.2f} times as fast{goal}", flush=True)
        met = met and (target is None or ratio >= target)
    return met
