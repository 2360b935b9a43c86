"""Writes the dumps of this folder. It needs a GPU, a PyTorch with CUDA, and attnparity: python record.py FOLDER."""

import functools
import sys
from pathlib import Path

import attnparity as ap
import torch
from safetensors.torch import save_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa

DIM = 32
WINDOW = "(q_idx + 200 >= kv_idx) & (q_idx + 200 - kv_idx < 170)"


def window(b, h, q_idx, kv_idx):
    return (q_idx + 200 >= kv_idx) & (q_idx + 200 - kv_idx < 170)


def forced(backend, q, k, v, **mask):
    with sdpa_kernel(backend):
        return sdpa(q, k, v, **mask)


def causal_kernels():
    kernels = {
        name: functools.partial(ap.attention, is_causal=True, backend=name) for name in ("flash", "flex", "math")
    }
    for name in ("flash", "efficient", "cudnn"):
        backend = getattr(SDPBackend, f"{name.upper()}_ATTENTION")
        kernels[f"torch-{name}"] = functools.partial(forced, backend, is_causal=True)
    return kernels


def window_kernels(q_len, kv_len):
    visible = window(0, 0, torch.arange(q_len)[:, None], torch.arange(kv_len)).cuda()
    block_mask = create_block_mask(window, None, None, q_len, kv_len, device="cuda")
    return {
        **{name: functools.partial(ap.attention, mask_mod=WINDOW, backend=name) for name in ("flash", "flex", "math")},
        "torch-efficient": functools.partial(forced, SDPBackend.EFFICIENT_ATTENTION, attn_mask=visible),
        "torch-cudnn": functools.partial(forced, SDPBackend.CUDNN_ATTENTION, attn_mask=visible),
        "torch-flex": functools.partial(torch.compile(flex_attention), block_mask=block_mask),
    }


def record(path, dtype, q_len, kv_len, kernels, mask, with_gradients):
    generator = torch.Generator().manual_seed(0)
    lengths = {"q": q_len, "k": kv_len, "v": kv_len, "dout": q_len}
    tensors = {name: torch.randn(1, 1, n, DIM, generator=generator).to("cuda", dtype) for name, n in lengths.items()}
    dout = tensors["dout"] if with_gradients else tensors.pop("dout")
    for name, kernel in kernels.items():
        inputs = [tensors[x].clone().requires_grad_(with_gradients) for x in "qkv"]
        out = tensors[f"out.{name}"] = kernel(*inputs)
        if with_gradients:
            gradients = torch.autograd.grad(out, inputs, dout)
            tensors |= {f"d{x}.{name}": gradient for x, gradient in zip("qkv", gradients, strict=True)}
    origin = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    metadata = {"format": "attnparity.dump/1", "mask": mask, "recorded_on": origin}
    save_file({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, path, metadata)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    record(folder / "causal_bf16.safetensors", torch.bfloat16, 136, 136, causal_kernels(), "q_idx >= kv_idx", True)
    record(folder / "window_fp16.safetensors", torch.float16, 72, 272, window_kernels(72, 272), WINDOW, False)
