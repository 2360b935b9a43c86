"""Times the reference, gradients and our kernels from C++, beside PyTorch, in one run and on the same threads."""

from collections.abc import Callable
from functools import partial

import torch
from _shared import DIM, HEADS, LENGTH, REPEATS, THREADS, Targets, best_seconds, ours
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

DOCUMENTS = 8
DGEMM_SIZE = 2048
KERNELS = ("flash", "flex", "math", "eager")
ROUNDS = 3


def torch_seconds(backend: SDPBackend, mask: torch.Tensor | None = None, backward: bool = False) -> float:
    generator = torch.Generator().manual_seed(0)
    q, k, v, dout = torch.randn(4, 1, HEADS, LENGTH, DIM, dtype=torch.float64, generator=generator)
    inputs = [x.requires_grad_(backward) for x in (q, k, v)]

    def work() -> None:
        out = sdpa(q, k, v, attn_mask=mask, is_causal=mask is None)
        if backward:
            torch.autograd.grad(out, inputs, dout)

    with sdpa_kernel(backend):
        return best_seconds(work, 3 if backend == SDPBackend.MATH else REPEATS)


def dgemm_seconds() -> float:
    a = torch.randn(DGEMM_SIZE, DGEMM_SIZE, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return best_seconds(lambda: a @ a, 2)


def our_seconds(work: str, *keys: str, threads: int = THREADS, repeats: int = REPEATS) -> float:
    return ours(work, *keys, threads=threads, repeats=repeats).seconds


def timers() -> dict[str, Callable[[], float]]:
    position = torch.arange(LENGTH)
    document = position * DOCUMENTS // LENGTH
    packed = (document[:, None] == document) & (position[:, None] >= position)
    same_mask = f"mask=(q_idx * {DOCUMENTS} // q_len == kv_idx * {DOCUMENTS} // kv_len) & (q_idx >= kv_idx)"
    return {
        "dgemm": dgemm_seconds,
        "fused SDPA with is_causal": partial(torch_seconds, SDPBackend.FLASH_ATTENTION),
        "reference output": partial(our_seconds, "reference"),
        "math SDPA": partial(torch_seconds, SDPBackend.MATH),
        "fused SDPA, dense mask": partial(torch_seconds, SDPBackend.FLASH_ATTENTION, packed),
        "a verdict on documents": partial(our_seconds, "verdict", same_mask),
        "math SDPA, both passes": partial(torch_seconds, SDPBackend.MATH, backward=True),
        "gradients with budgets": partial(our_seconds, "gradients", repeats=2),
        **{f"`{kernel}` on the CPU": partial(our_seconds, kernel, repeats=1) for kernel in KERNELS},
        **{
            f"heads={heads}, threads={threads}": partial(
                our_seconds, "verdict", f"heads={heads}", threads=threads, repeats=REPEATS * HEADS // heads
            )
            for heads in (HEADS, 1)
            for threads in (1, 2)
        },
    }


# Our work, what it is timed beside, and how many times as fast it must be.
RATIOS = [
    ("reference output", "fused SDPA with is_causal", 1.3),
    ("a verdict on documents", "fused SDPA, dense mask", 4),
    ("gradients with budgets", "math SDPA, both passes", 2.5),
    *((f"`{kernel}` on the CPU", "math SDPA", 0.5 if kernel == "flash" else None) for kernel in KERNELS),
    *((f"heads={heads}, threads=2", f"heads={heads}, threads=1", 1.8) for heads in (HEADS, 1)),
]


def main() -> bool:
    torch.set_num_threads(THREADS)
    print(f"1x{HEADS}x{LENGTH}x{DIM}, causal, {THREADS} threads, against PyTorch {torch.__version__} in fp64")
    # In rounds, so that a slow spell of a shared machine does not fall on one side of a ratio.
    rounds = [{name: timer() for name, timer in timers().items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in rounds[0]}
    targets = Targets()
    for work, baseline, least in RATIOS:
        targets.ratio(f"{work}; {baseline}", best[work], best[baseline], least)
    rate = 2 * HEADS * LENGTH * (LENGTH + 1) * DIM / best["reference output"]
    share = rate / (2 * DGEMM_SIZE**3 / best["dgemm"])
    targets.show("the reference's rate on the visible pairs", f"{rate / 1e9:.0f} GFLOP/s, {share:.0%} of dgemm's")
    return targets.met
