"""Greedy text under SDPA and under FlashAttention differs from the same token on, every time. Is it a near tie?

Usage: python examples/greedy_divergence.py [--model NAME_OR_FOLDER] [--steps N] [PROMPT...]. Without a GPU and
flash-attn, attnparity's own flash kernel stands in, on the CPU. Which prompts diverge depends on the machine.
"""

import argparse
import sys

import attnparity as ap
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import is_flash_attn_2_available

PROMPTS = ["On the far side of the valley", "My favourite thing to cook is", "The committee decided", "Last summer we"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=PROMPTS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=24)
    args = parser.parse_args()
    flash, device = ("flash_attention_2", "cuda") if is_flash_attn_2_available() else ("flash", "cpu")

    # For your own model, change these three lines.
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.bfloat16).to(device)
    tokenizer = AutoTokenizer.from_pretrained(args.model, padding_side="left")
    prompts = args.prompts

    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    report = ap.compare_model(model, inputs, ["sdpa", flash], max_new_tokens=args.steps, tokenizer=tokenizer)
    answers = [each for each in report.to_dict()["findings"] if "greedy" in each["question"]]
    print(report, *(f"{each['question']} {each['answer']}" for each in answers), sep="\n\n")
    return 0 if report.verdict == "pass" else 1


if __name__ == "__main__":
    sys.exit(main())
