"""A dynamic-mask kernel's mask matches its reference's exactly, yet their outputs differ by over 1. Where is the bug?

Usage: python examples/dynamic_mask.py. Each key has a value that is added to its scores, and each query keeps its 8
visible keys of the highest value. The kernel here adds one value to a whole row, and not each key's own.
"""

import sys
from typing import Any

import attnparity as ap
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

LENGTH, KEPT = 32, 8


def dynamic_mask(values: Tensor) -> Tensor:
    """[batch, heads, Lq, Lk]: a key's value where it is kept, and -inf elsewhere."""
    visible = values[:, :, None].masked_fill(torch.ones(LENGTH, LENGTH).triu(1).bool(), -torch.inf)
    return visible.masked_fill(visible < visible.topk(KEPT).values[..., -1:], -torch.inf)


def kernel(q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5 + attn_mask.amax(-1, keepdim=True)
    out: Tensor = scores.masked_fill(attn_mask.isneginf(), -torch.inf).softmax(-1) @ v
    return out


class Attention(torch.nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor, values: Tensor) -> Tensor:
        return scaled_dot_product_attention(q, k, v, dynamic_mask(values))


def main() -> int:
    torch.manual_seed(0)

    # For your own model, change these three lines.
    model = Attention()
    inputs = (*torch.randn(3, 1, 1, LENGTH, 32), 2 * torch.randn(1, 1, LENGTH))
    implementations: list[Any] = ["sdpa", kernel]

    report = ap.compare_model(model, inputs, implementations)
    print(report)
    causes = [cause["text"] for result in report.to_dict()["results"] for cause in result["causes"]]
    print("\nWhere is the bug?", *causes[:1] or [report.to_dict()["findings"][0]["answer"]])
    return 0 if report.verdict == "pass" else 1


if __name__ == "__main__":
    sys.exit(main())
