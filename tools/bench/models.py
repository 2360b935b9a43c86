"""Judges trained models: honest implementations must pass at every layer, and a planted fault must be traced."""

from collections.abc import Callable
from typing import Any

import attnparity as ap
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
HONEST = ("eager", "sdpa", "flash", "flex", "math")
PLANTED_LAYER = 7
TEXTS = (
    "The ferry left an hour late, so the surveyors reached the island after dark and put off their work until morning.",
    "def mean(values):\n    return sum(values) / len(values)",
    "Water boils at",
)


def window_one_key_short(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any) -> Any:
    """In one layer the window is one key shorter than the batch, so only the longest text's last token loses a key."""
    visible = mask == 0
    if module.layer_idx == PLANTED_LAYER:
        visible = visible.triu(2 - key.shape[2])
    return sdpa_attention_forward(module, query, key, value, visible, **options)


def judge(name: str, dtype: torch.dtype, padding_side: str) -> bool:
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side=padding_side, pad_token="<|endoftext|>")
    inputs = tokenizer(list(TEXTS), padding=True, return_tensors="pt")
    implementations: dict[str, str | Callable[..., Any]] = {honest: honest for honest in HONEST}
    implementations["planted"] = window_one_key_short
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    fields = ap.compare_model(model, inputs, implementations).to_dict()

    print(f"{fields['provenance']['title']}, padded on the {padding_side}")
    met = True
    for backend in implementations:
        results = [result for result in fields["results"] if result["backend"] == backend]
        others = {result["layer"]: result["verdict"] for result in results if result["verdict"] != "pass"}
        used = max((result["stats"]["budget_used"] for result in results if result["verdict"] == "pass"), default=0)
        print(
            f"  {backend:8} {len(results) - len(others):3} layers pass, using up to {used:.2f}; others: {others}",
            flush=True,
        )
        met = met and others == ({PLANTED_LAYER: "fail"} if backend == "planted" else {})
    return met


def main() -> bool:
    """Prints a line for each model, dtype and implementation, and returns whether all were as they must be."""
    settings = [(torch.bfloat16, "left"), (torch.float16, "right")]
    outcomes = [judge(name, dtype, padding_side) for name in MODELS for dtype, padding_side in settings]
    return all(outcomes)
