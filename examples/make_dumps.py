"""Saves what PyTorch's attention implementations return for one Q, K, V and mask, and prints how to check them.

Usage: python examples/make_dumps.py FOLDER. It runs on a CPU; compiling flex_attention takes most of a minute.
"""

import argparse
import shlex
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, create_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

BATCH, HEADS, LENGTH, HEAD_DIM = 1, 4, 200, 64

# Causal within each of three packed documents. attnparity takes the expression that mask_mod returns.
document = torch.bucketize(torch.arange(LENGTH), torch.tensor([60, 150]), right=True)
MASK = "(document[q_idx] == document[kv_idx]) & (q_idx >= kv_idx)"


def mask_mod(b: Tensor, h: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
    return (document[q_idx] == document[kv_idx]) & (q_idx >= kv_idx)


def flex(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    block_mask = create_block_mask(mask_mod, None, None, LENGTH, LENGTH, device="cpu")
    # Without fullgraph, Dynamo may silently run the unfused implementation instead.
    out: Tensor = torch.compile(flex_attention, fullgraph=True)(q, k, v, block_mask=block_mask)
    return out


def sdpa(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return scaled_dot_product_attention(q, k, v, attn_mask=visible)


def eager(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """Rounds where Hugging Face's eager attention does: everything but the softmax is in the input's dtype."""
    additive_mask = torch.where(visible, 0, torch.finfo(q.dtype).min).to(q.dtype)
    scores: Tensor = q @ k.mT * HEAD_DIM**-0.5 + additive_mask
    return scores.softmax(dim=-1, dtype=torch.float32).to(q.dtype) @ v


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    q, k, v = (torch.randn(BATCH, HEADS, LENGTH, HEAD_DIM, dtype=torch.bfloat16) for _ in range(3))
    visible = create_mask(mask_mod, None, None, LENGTH, LENGTH, device="cpu")
    inputs = {"q": q, "k": k, "v": v, "document": document}
    outputs = {
        "flex": flex(q, k, v),
        "flash": sdpa(SDPBackend.FLASH_ATTENTION, q, k, v, visible),
        "math": sdpa(SDPBackend.MATH, q, k, v, visible),
        "eager": eager(q, k, v, visible),
    }
    profiles = {"flex": "fused", "flash": "torch-cpu", "math": "exact", "eager": "eager"}

    # A file per implementation, described on the command line.
    for name, out in outputs.items():
        path = folder / f"{name}.safetensors"
        save_file(inputs | {"out": out.contiguous()}, path)
        print(shlex.join(["attnparity", "check", str(path), "--mask", MASK, "--profile", profiles[name]]))

    # All four in one file that describes itself. Its report also compares them with each other.
    path = folder / "all.safetensors"
    metadata = {"format": "attnparity.dump/1", "mask": MASK} | {f"profile.{name}": profiles[name] for name in outputs}
    save_file(inputs | {f"out.{name}": out.contiguous() for name, out in outputs.items()}, path, metadata)
    print(shlex.join(["attnparity", "check", str(path)]))


if __name__ == "__main__":
    main()
