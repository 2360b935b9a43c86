"""Times the Python calls that users make: a check beside the test that it replaces, a failing check, and `watch`."""

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import attnparity as ap
import torch
import transformers
from _shared import SMOL, THREADS, Cost, Targets, best_seconds, megabytes
from attnparity import _core
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as sdpa

ROUNDS = 7


@dataclass(frozen=True)
class Shape:
    batch: int
    heads: int
    kv_heads: int
    q_len: int
    kv_len: int
    dim: int

    def __str__(self) -> str:
        return f"{self.batch} x {self.heads}/{self.kv_heads} x {self.q_len:,}/{self.kv_len:,} x {self.dim}"


class Call:
    """In bf16, and causal unless it decodes."""

    def __init__(self, shape: Shape, value_mean: float = 0) -> None:
        generator = torch.Generator().manual_seed(0)
        sizes = [(shape.heads, shape.q_len), *[(shape.kv_heads, shape.kv_len)] * 2]
        self.q, self.k, self.v = (
            torch.randn(shape.batch, *size, shape.dim, generator=generator, dtype=torch.bfloat16) for size in sizes
        )
        self.v += value_mean
        self.keywords: dict[str, Any] = {"is_causal": shape.q_len > 1, "enable_gqa": shape.heads > shape.kv_heads}
        self.out = sdpa(self.q, self.k, self.v, **self.keywords)

    def usual_test(self) -> None:
        expected = sdpa(self.q.double(), self.k.double(), self.v.double(), **self.keywords)
        torch.testing.assert_close(self.out.double(), expected, atol=2e-2, rtol=2e-2)

    def check(self, out: Tensor | None = None) -> ap.Report:
        report = ap.check(self.out if out is None else out, self.q, self.k, self.v, **self.keywords)
        if report.verdict != ("pass" if out is None else "fail"):
            raise RuntimeError(str(report))
        return report

    def faults(self) -> dict[str, Tensor]:
        q, k, v = self.q, self.k, self.v
        stray = self.out.clone()
        stray[0, 1, -1, 3] += 0.1
        return {
            "the scale 5% off": sdpa(q, k, v, scale=1.05 * q.shape[-1] ** -0.5, **self.keywords),
            "the last 64 keys lost": sdpa(q, k[:, :, :-64], v[:, :, :-64], **self.keywords),
            "one element off, for no cause": stray,
            "1% too large, for no cause": self.out * 1.01,
        }


PREFILL, GROUPED = Shape(1, 12, 12, 1900, 1900, 64), Shape(1, 8, 2, 3000, 3000, 128)
DECODE, SMALL = Shape(24, 32, 8, 1, 2500, 128), Shape(2, 4, 4, 140, 140, 64)
TIMES_AS_FAST = {PREFILL: 1.2, GROUPED: 1.2, DECODE: 3, SMALL: 1.2}


def in_turn(*works: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """The best time of each. They take turns, so that a slow spell of the machine does not fall on one of them."""
    times = [[best_seconds(work, 1) for work in works] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def cost_of(work: Callable[[], object], repeats: int = 2) -> Cost:
    """The memory is what it adds to this process at its peak."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    return Cost(best_seconds(work, repeats), megabytes("VmHWM") - before)


def beside_the_usual_test(targets: Targets, *, has_targets: bool) -> None:
    for shape, least in TIMES_AS_FAST.items():
        call = Call(shape)
        ours, usual = in_turn(call.check, call.usual_test, rounds=100 * ROUNDS if shape == SMALL else ROUNDS)
        targets.ratio(f"  {shape}", ours, usual, least if has_targets else None)
    call = Call(PREFILL, value_mean=1)
    ours, usual = in_turn(call.check, call.usual_test)
    targets.ratio(f"  {PREFILL}, V off zero", ours, usual)


def failing(targets: Targets, shape: Shape) -> None:
    call = Call(shape)
    faults = call.faults()
    passing = cost_of(call.check)
    targets.show(f"  {shape}, passing", f"{passing.seconds:5.2f} s, {passing.megabytes:4.0f} MB")
    for label, out in faults.items():
        cost = cost_of(partial(call.check, out))
        causes = [cause["id"] for cause in call.check(out).to_dict()["results"][0]["causes"]]
        met = cost.seconds <= max(3 * passing.seconds, 0.5) and cost.megabytes <= 2 * passing.megabytes
        figure = (
            f"{cost.seconds:5.2f} s, {cost.megabytes:4.0f} MB, {cost.seconds / passing.seconds:.1f} times: {causes}"
        )
        targets.show(f"    {label}", figure, "3 times or 0.5 s, and twice the memory", met)


def tenfold(targets: Targets, axis: str, small: Shape, large: Shape) -> None:
    """Single runs on new memory, which a repeated small call would not pay for."""
    calls = [Call(small), Call(large)]
    runs = [[cost_of(call.check, 1) for call in calls] for _ in range(3)]
    few, many = (min(own, key=lambda cost: cost.seconds) for own in zip(*runs, strict=True))
    time, memory = many.seconds / few.seconds, many.megabytes / few.megabytes
    figure = f"time {time:4.1f} times, memory {memory:4.1f} times"
    targets.show(f"  ten times the {axis} of {small}", figure, "10", max(time, memory) <= 10)


@torch.no_grad()
def watched(targets: Targets, implementation: str) -> None:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        SMOL, dtype=torch.float32, attn_implementation=implementation
    )
    ids = torch.randint(1000, (1, 512), generator=torch.Generator().manual_seed(0))

    def watch() -> None:
        with ap.watch(model) as calls:
            model(ids)
        if not calls.report:
            raise RuntimeError(str(calls.report))

    ours, plain = in_turn(watch, lambda: model(ids), rounds=4)
    figure = f"{ours:5.2f} s against {plain:5.2f} s, {ours / plain:.2f} times as long"
    targets.show(f"  {implementation}", figure, "2", ours <= 2 * plain)


def main() -> bool:
    torch.set_num_threads(THREADS)
    cpu = re.findall(r"(?:model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{THREADS} threads of {', family '.join(cpu[1::-1])}, with {torch.backends.cpu.get_cpu_capability()}")
    targets = Targets()
    print(f"check, beside fp64 SDPA and assert_close of PyTorch {torch.__version__}")
    beside_the_usual_test(targets, has_targets=True)
    print("A failing check, with its cause")
    for shape in (Shape(2, 16, 16, 1, 65536, 128), PREFILL, GROUPED, DECODE):
        failing(targets, shape)
    print("Growth")
    base = Shape(1, 4, 4, 1024, 1024, 64)
    tenfold(targets, "heads", base, replace(base, heads=40, kv_heads=40))
    tenfold(targets, "batch", base, replace(base, batch=10))
    print("watch, on SmolLM2-135M in fp32 with 512 tokens")
    for implementation in ("sdpa", "eager"):
        watched(targets, implementation)
    print("check, held to AVX2, beside the same test, which is not")
    _core.hold_to_avx2(True)
    beside_the_usual_test(targets, has_targets=False)
    _core.hold_to_avx2(False)
    return targets.met
