"""The logits under FlashAttention and under eager attention differ. Is that expected?

Usage: python examples/flash_vs_eager.py [--model NAME_OR_FOLDER]. Without a GPU and flash-attn, attnparity's own
flash kernel stands in, on the CPU.
"""

import argparse
import sys

import attnparity as ap
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import is_flash_attn_2_available

TEXTS = ["The bridge was closed for repairs, so the morning bus went round by the old mill.", "Bread needs flour and"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    name = parser.parse_args().model
    flash, device = ("flash_attention_2", "cuda") if is_flash_attn_2_available() else ("flash", "cpu")

    # For your own model, change these three lines.
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).to(device)
    tokenizer = AutoTokenizer.from_pretrained(name)
    texts = TEXTS

    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    report = ap.compare_model(model, inputs, [flash, "eager"])
    print(report)
    for finding in report.to_dict()["findings"]:
        if "logits" in finding["question"]:
            print(f"\n{finding['question']} {finding['answer']}")
    return 0 if report.verdict == "pass" else 1


if __name__ == "__main__":
    sys.exit(main())
