"""PyTorch's compiled FlexAttention and SDPA get one mask_mod, and fail assert_close at every layer. Is that a bug?

Usage: python examples/flex_vs_sdpa.py [--layers N] [--length N]. The model is an untrained Qwen2 with 14 heads of
64, in bf16. It runs on a CPU; compiling flex_attention takes most of a minute.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import attnparity as ap
import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, create_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM, Qwen2Config

HEADS, HEAD_DIM, VOCABULARY = 14, 64, 512


def mixed_causal(length: int) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    """Two packed samples. Text is causal, and the image in the middle of each sample sees all of itself."""
    sixth = torch.arange(length) * 6 // length
    sample_id, is_image = sixth // 3, sixth % 3 == 1

    def mask_mod(b: Tensor, h: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
        return (sample_id[q_idx] == sample_id[kv_idx]) & ((q_idx >= kv_idx) | (is_image[q_idx] & is_image[kv_idx]))

    return mask_mod


def compare(layers: int, length: int) -> ap.Report:
    mask_mod = mixed_causal(length)
    block_mask = create_block_mask(mask_mod, None, None, length, length, device="cpu", BLOCK_SIZE=128)
    dense_mask = create_mask(mask_mod, None, None, length, length, device="cpu")
    compiled = torch.compile(flex_attention, fullgraph=True)  # Without fullgraph, it may silently run unfused.

    def flex(module: object, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scaling: float, **options: object) -> Any:
        return compiled(q, k, v, block_mask=block_mask, scale=scaling).transpose(1, 2), None

    def sdpa(module: object, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scaling: float, **options: object) -> Any:
        return scaled_dot_product_attention(q, k, v, attn_mask=dense_mask, scale=scaling).transpose(1, 2), None

    torch.manual_seed(0)
    config = Qwen2Config(
        vocab_size=VOCABULARY,
        hidden_size=HEADS * HEAD_DIM,
        intermediate_size=HEADS * HEAD_DIM // 4,
        num_hidden_layers=layers,
        num_attention_heads=HEADS,
        num_key_value_heads=HEADS,
        initializer_range=(HEADS * HEAD_DIM) ** -0.5,
    )
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    inputs = {"input_ids": torch.randint(VOCABULARY, (1, length)), "attention_mask": dense_mask}
    report: ap.Report = ap.compare_model(model, inputs, {"flex": flex, "sdpa": sdpa}, profiles={"sdpa": "torch-cpu"})
    return report


def print_answer(report: ap.Report) -> None:
    fields = report.to_dict()
    if report.verdict != "pass":
        print(f"\nIs it rounding? {fields['findings'][0]['answer']}")
        return
    inherited = [pair["mismatch_fraction"] for pair in fields["pairs"] if pair["mode"] == "propagated"]
    same_bits = [pair["bit_identical"] for pair in fields["pairs"] if pair["mode"] == "isolated"]
    print(
        "\nIt is rounding, not a bug: both read the mask alike, and on the same inputs each is within rounding of "
        f"fp64 at every layer. They mismatch on {inherited[0]:.1%} of elements at the first layer and "
        f"{inherited[-1]:.1%} at the last, as each layer inherits the rounding of those before it. Their bits agree "
        f"at {sum(same_bits)} of {len(same_bits)} layers. In a unit test, give each to attnparity.assert_attention "
        "instead of comparing the two."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--length", type=int, default=145)
    args = parser.parse_args()
    report = compare(args.layers, args.length)
    print(report)
    print_answer(report)
    return 0 if report.verdict == "pass" else 1


if __name__ == "__main__":
    sys.exit(main())
