"""PyTorch's compiled FlexAttention and SDPA get one mask_mod, and fail assert_close at every layer. Is that a bug?

Usage: python examples/flex_vs_sdpa.py [--layers N] [--length N]. The model is an untrained stack with 14 heads of
64, in bf16. It runs on a CPU; compiling flex_attention takes most of a minute.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import attnparity as ap
import torch
from torch import Tensor, nn
from torch.nn.attention.flex_attention import create_block_mask, create_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

HEADS, HEAD_DIM = 14, 64
WIDTH = HEADS * HEAD_DIM


def mixed_causal(length: int) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    """Two packed samples. Text is causal, and the image in the middle of each sample sees all of itself."""
    sixth = torch.arange(length) * 6 // length
    sample_id, is_image = sixth // 3, sixth % 3 == 1

    def mask_mod(b: Tensor, h: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
        return (sample_id[q_idx] == sample_id[kv_idx]) & ((q_idx >= kv_idx) | (is_image[q_idx] & is_image[kv_idx]))

    return mask_mod


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        nn.init.normal_(self.qkv.weight, std=1.5 * WIDTH**-0.5)

    def forward(self, x: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, HEAD_DIM)).permute(2, 0, 3, 1, 4).contiguous()
        mixed: Tensor = self.mix(attend(q, k, v).transpose(1, 2).flatten(2))
        return x + mixed


class Stack(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(depth))

    def forward(self, x: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        for layer in self.layers:
            x = layer(x, attend)
        return x


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--length", type=int, default=145)
    args = parser.parse_args()
    torch.manual_seed(0)
    mask_mod, sizes = mixed_causal(args.length), (None, None, args.length, args.length)
    compiled = torch.compile(flex_attention, fullgraph=True)  # Without fullgraph, it may silently run unfused.
    flex = partial(compiled, block_mask=create_block_mask(mask_mod, *sizes, device="cpu"))
    sdpa = partial(scaled_dot_product_attention, attn_mask=create_mask(mask_mod, *sizes, device="cpu"))

    # For your own model, change these three lines.
    model = Stack(args.layers).bfloat16()
    x = torch.randn(1, args.length, WIDTH).bfloat16()
    runs = {"flex": lambda: model(x, flex), "sdpa": lambda: model(x, sdpa)}

    report = ap.compare(runs, model=model, mask_mod=mask_mod)
    print(report)
    print("\nIs it rounding?", report.to_dict()["findings"][0]["answer"])
    return 0 if report.verdict == "pass" else 1


if __name__ == "__main__":
    sys.exit(main())
