"""Times our kernels beside PyTorch's on a GPU. Both sides pay for copying the inputs there and the output back."""

import subprocess

import torch
from _timing import DIM, HEADS, LENGTH, PROGRAMS, Targets, best_seconds, ours
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

NO_GPU = 3


def torch_seconds(backend: SDPBackend) -> float:
    q, k, v = torch.randn(3, 1, HEADS, LENGTH, DIM, generator=torch.Generator().manual_seed(0)).bfloat16()
    with sdpa_kernel(backend):
        return best_seconds(lambda: sdpa(q.cuda(), k.cuda(), v.cuda(), is_causal=True).cpu())


def main() -> bool:
    if subprocess.run([str(PROGRAMS / "attnparity"), "selftest"], capture_output=True).returncode == NO_GPU:
        print("gpu: skipped, as there is no usable GPU")
        return True
    targets = Targets()
    for kernel, backend in [
        ("flash", SDPBackend.FLASH_ATTENTION),
        ("flex", SDPBackend.FLASH_ATTENTION),
        ("math", SDPBackend.MATH),
    ]:
        seconds = ours(f"{kernel}@cuda").seconds
        if torch.cuda.is_available():
            targets.ratio(
                f"`{kernel}`; SDPA's {backend.name} on {torch.cuda.get_device_name()}", seconds, torch_seconds(backend)
            )
        else:
            targets.show(f"`{kernel}` (this PyTorch has no CUDA to compare with)", f"{seconds:6.3f} s")
    return targets.met
