"""Times our kernels beside PyTorch's on a GPU. It needs only the installed package and a PyTorch with CUDA."""

import functools
import statistics
from collections.abc import Callable

import attnparity as ap
import torch
from _shared import DIM, HEADS, LENGTH, REPEATS, best_seconds
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.profiler import ProfilerActivity, profile

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


def torch_attention(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """From the host and back, as our backends work."""
    with sdpa_kernel(backend):
        return sdpa(q.cuda(), k.cuda(), v.cuda(), is_causal=True).cpu()


def kernel_seconds(work: Callable[[], object]) -> float:
    """The time that the GPU spends in kernels, without copies."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        work()
    on_device = [event for event in trace.events() if event.device_type.name == "CUDA"]
    kernels = [event for event in on_device if not event.name.startswith(("Memcpy", "Memset"))]
    if not kernels:
        raise RuntimeError("the profiler saw no kernel on the GPU")
    return float(sum(kernel.device_time for kernel in kernels)) / 1e6


def milliseconds(attention: Attention) -> list[float]:
    """The kernels of a forward pass, those of both passes, and a whole forward call."""
    q, k, v, dout = torch.randn(4, 1, HEADS, LENGTH, DIM, generator=torch.Generator().manual_seed(0)).bfloat16()
    leaves = [x.clone().requires_grad_() for x in (q, k, v)]

    def forward() -> None:
        attention(q, k, v)

    def both_passes() -> None:
        torch.autograd.grad(attention(*leaves), leaves, dout)

    both_passes()
    whole_call = best_seconds(forward)
    in_kernels = [statistics.median(kernel_seconds(work) for _ in range(REPEATS)) for work in (forward, both_passes)]
    return [1e3 * seconds for seconds in (*in_kernels, whole_call)]


def main() -> bool:
    if not torch.cuda.is_available():
        print("gpu: skipped, as it needs a GPU and a PyTorch with CUDA")
        return True
    print(f"1x{HEADS}x{LENGTH}x{DIM}, causal, bf16, on {torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"{'ms':28}{'forward':>10}{'and backward':>14}{'whole call':>12}")
    contenders: dict[str, Attention] = {
        name: functools.partial(ap.attention, is_causal=True, backend=name) for name in ("flash", "flex", "math")
    }
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH):
        contenders[f"SDPA's {backend.name}"] = functools.partial(torch_attention, backend)
    for name, attention in contenders.items():
        forward, both_passes, whole_call = milliseconds(attention)
        print(f"{name:28}{forward:10.3f}{both_passes:14.3f}{whole_call:12.2f}", flush=True)
    return True
