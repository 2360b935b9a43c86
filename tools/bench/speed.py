"""Times the reference, the judge and the kernels beside PyTorch, in one run and on the same threads."""

import torch
from _timing import DIM, HEADS, LENGTH, THREADS, Targets, best_seconds, ours
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

DOCUMENTS = 8


def torch_seconds(backend: SDPBackend, mask: torch.Tensor | None = None, backward: bool = False) -> float:
    generator = torch.Generator().manual_seed(0)
    q, k, v, dout = torch.randn(4, 1, HEADS, LENGTH, DIM, dtype=torch.float64, generator=generator)
    inputs = [x.requires_grad_(backward) for x in (q, k, v)]

    def work() -> None:
        out = sdpa(q, k, v, attn_mask=mask, is_causal=mask is None)
        if backward:
            torch.autograd.grad(out, inputs, dout)

    with sdpa_kernel(backend):
        return best_seconds(work, 3 if backend == SDPBackend.MATH else 7)


def dgemm_rate() -> float:
    size = 2048
    a = torch.randn(size, size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return 2 * size**3 / best_seconds(lambda: a @ a, 3)


def main() -> bool:
    torch.set_num_threads(THREADS)
    print(f"1x{HEADS}x{LENGTH}x{DIM}, causal, {THREADS} threads, against PyTorch {torch.__version__} in fp64")
    targets = Targets()
    math = torch_seconds(SDPBackend.MATH)
    reference = ours("reference").seconds
    targets.ratio(
        "reference output; fused SDPA with is_causal", reference, torch_seconds(SDPBackend.FLASH_ATTENTION), 1.3
    )
    rate, dgemm = 2 * HEADS * LENGTH * (LENGTH + 1) * DIM / reference, dgemm_rate()
    targets.show("  its rate on the visible pairs", f"{rate / 1e9:.0f} GFLOP/s, {rate / dgemm:.0%} of dgemm's")
    targets.ratio("reference with budget; math SDPA", ours("budget").seconds, math, 2)
    verdict = ours("verdict").seconds
    targets.ratio("reference, budget and verdict; math SDPA", verdict, math, 4)
    targets.ratio("  with the reference's loops held to AVX2", ours("verdict", avx2=True).seconds, math)

    position = torch.arange(LENGTH)
    document = position * DOCUMENTS // LENGTH
    packed = (document[:, None] == document) & (position[:, None] >= position)
    same_mask = f"mask=(q_idx * {DOCUMENTS} // q_len == kv_idx * {DOCUMENTS} // kv_len) & (q_idx >= kv_idx)"
    dense = torch_seconds(SDPBackend.FLASH_ATTENTION, packed)
    targets.ratio(
        f"the same on {DOCUMENTS} documents; fused SDPA, dense mask", ours("verdict", same_mask).seconds, dense, 4
    )

    both_passes = torch_seconds(SDPBackend.MATH, backward=True)
    targets.ratio(
        "gradients with budgets; math SDPA, forward and backward",
        ours("gradients", repeats=3).seconds,
        both_passes,
        2.5,
    )
    for kernel in ("flash", "flex", "math", "eager"):
        least = 0.5 if kernel == "flash" else None
        targets.ratio(f"`{kernel}` on the CPU; math SDPA", ours(kernel, repeats=2).seconds, math, least)
    for heads in (HEADS, 1):
        one, two = (ours("verdict", f"heads={heads}", threads=n, repeats=7 * HEADS // heads).seconds for n in (1, 2))
        targets.ratio(f"verdict on 2 threads; on 1 thread, heads={heads}", two, one, 1.8)
    return targets.met
