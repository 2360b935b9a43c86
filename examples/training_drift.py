"""Training gives other losses under another attention implementation. Is that more than rounding does anyway?

Usage: python examples/training_drift.py [--steps N] [--seeds N]. A tiny Llama learns to count, in bf16, with eager
attention, with SDPA, and with an attention whose backward pass is wrong.
"""

import argparse
import sys
from typing import Any

import attnparity as ap
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

TOKENS = 32


def make_model() -> Any:
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model("llama", vocab_size=TOKENS, initializer_range=0.1, use_cache=False, **sizes)
    models: Any = AutoModelForCausalLM
    return models.from_config(config, dtype=torch.bfloat16)


def counting(rows: int, generator: torch.Generator) -> Tensor:
    """Each row counts in a stride of its own, which only attention to the earlier tokens can tell."""
    start = torch.randint(TOKENS, (rows, 1), generator=generator)
    stride = torch.randint(1, 4, (rows, 1), generator=generator)
    return (start + stride * torch.arange(16)) % TOKENS


def wrong_backward(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    """Its output is right. Its backward pass treats the softmax's sum as a constant, so omits rowsum(dO x O)."""
    scores = query.float() @ key.float().mT * scaling + attention_mask
    weights = (scores - scores.logsumexp(-1, keepdim=True).detach()).exp()
    return (weights @ value.float()).to(value.dtype).transpose(1, 2), None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=12)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # Tensors this small gain nothing from more.
    generator = torch.Generator().manual_seed(0)
    held_out = counting(128, generator)

    def accuracy(model: Any) -> float:
        return float((model(held_out).logits[:, :-1].argmax(-1) == held_out[:, 1:]).float().mean())

    # For your own model, change these three lines.
    model, evaluate = make_model, accuracy
    batches = [counting(8, generator) for _ in range(32)]
    implementations: list[Any] = ["eager", "sdpa", wrong_backward]

    report = ap.compare_training(
        model,
        batches,
        implementations,
        steps=arguments.steps,
        seeds=arguments.seeds,
        optimizer=lambda weights: torch.optim.AdamW(weights, lr=1e-2),
        evaluate=evaluate,
    )

    print(report)
    verdicts = {(result["backend"], result["verdict"]) for result in report.to_dict()["results"]}
    if verdicts != {("sdpa", "pass"), ("wrong_backward", "fail")}:
        return 1
    print("\nSDPA against eager is within noise, and the wrong backward pass is biased.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
