"""Compares runs of whole models: trained ones, with and without planted faults, and a tiny one of every family."""

from statistics import fmean
from typing import Any

import _families
import _planted
import attnparity as ap
import torch
import transformers
from _shared import SMOL, best_seconds

TEXTS = [
    "The ferry left an hour late, so the surveyors reached the island after dark and put off their work until morning.",
    "def mean(values):\n    return sum(values) / len(values)",
    "Water boils at",
]
MOST_TIMES = 25


def texts(name: str, side: str) -> dict[str, torch.Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(TEXTS, padding=True, return_tensors="pt"))


def loaded(kind: str, name: str, dtype: torch.dtype = torch.bfloat16) -> Any:
    return getattr(transformers, kind).from_pretrained(name, dtype=dtype)


def honest(model: Any, inputs: dict[str, torch.Tensor], implementations: list[str], steps: int = 0) -> bool:
    fields = ap.compare_model(model, inputs, implementations, max_new_tokens=steps).to_dict()
    pair = max(fields["model"]["runs"]["promoted"], key=lambda each: each["output_rel_l2"])
    used = max(result["stats"]["budget_used"] for result in fields["results"])
    curves = [curve["rel_l2"] for curve in fields["amplifications"][0]["curves"]]
    real = [each["rel_l2"] for each in fields["pairs"] if each["mode"] == "propagated" and each["b"] == "sdpa"]
    jump = max(error / max(torch.finfo(model.dtype).eps / 2, *real[:layer], 0) for layer, error in enumerate(real))
    above = max(
        error / top
        for curve in curves
        for error, top in zip(curve, fields["amplifications"][0]["band_high"], strict=True)
    )
    print(
        f"  {fields['provenance']['title']}: {fields['verdict']}. Budget used {used:.2f}; "
        f"promoted {pair['output_rel_l2']:.0e} of a limit of "
        f"{pair['output_limit']:.0e}; at most {above:.1f} times the band; largest jump {jump:.1f}",
        flush=True,
    )
    return bool(fields["verdict"] == "pass")


def trained() -> bool:
    generator, pair = torch.Generator().manual_seed(0), ["eager", "sdpa"]
    pixels, sound = (
        torch.rand(shape, generator=generator).bfloat16() * 2 - 1 for shape in ((1, 3, 224, 224), (1, 80, 3000))
    )
    t5, bert = "google-t5/t5-small", "google-bert/bert-base-uncased"
    outcomes = [
        honest(loaded("AutoModelForCausalLM", name, dtype), texts(name, side), [*pair, "flash", "flex", "math"])
        for name in (SMOL, "openai-community/gpt2")
        for dtype, side in ((torch.bfloat16, "left"), (torch.float16, "right"))
    ]
    outcomes += [
        honest(
            loaded("AutoModelForSeq2SeqLM", t5),
            texts(t5, "right") | {"decoder_input_ids": torch.zeros(3, 1).long()},
            pair,
            4,
        ),
        honest(
            loaded("AutoModelForImageClassification", "google/vit-base-patch16-224"), {"pixel_values": pixels}, pair
        ),
        honest(
            loaded("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny"),
            {"input_features": sound, "decoder_input_ids": torch.tensor([[50258, 50259, 50359]])},
            pair,
            2,
        ),
        honest(loaded("AutoModelForMaskedLM", bert), texts(bert, "right"), pair),
    ]
    return all(outcomes)


def planted() -> bool:
    model, ids = loaded("AutoModelForCausalLM", SMOL), texts(SMOL, "right")["input_ids"][:1]
    found = [_planted.find(model, ids, label, fault) for label, fault in _planted.FAULTS.items()]
    return all(found)


@torch.no_grad()
def cost() -> bool:
    ids = torch.randint(1000, (1, 512), generator=torch.Generator().manual_seed(0))

    def times(dtype: torch.dtype) -> float:
        """The machine's speed drifts, so plain runs come before, between and after, and each side has its mean."""
        model = loaded("AutoModelForCausalLM", SMOL, dtype)

        def run(name: str) -> Any:
            model.set_attn_implementation(name)
            return model(ids, use_cache=False).logits

        plain, compared = [], []
        for turn in range(4):
            plain += [best_seconds(lambda: wide(ids, use_cache=False), 1) for _ in range(4)]
            if turn < 3:
                compared.append(
                    best_seconds(lambda: ap.compare(lambda: run("eager"), lambda: run("sdpa"), model=model), 1)
                )
        ratio = fmean(compared) / fmean(plain)
        print(
            f"  eager against sdpa in {dtype}, on 512 tokens: {ratio:.1f} times "
            f"the {fmean(plain):.2f} s of one fp32 run (target {MOST_TIMES})"
        )
        return ratio

    wide = loaded("AutoModelForCausalLM", SMOL, torch.float32)
    wide(ids, use_cache=False)
    return max(times(dtype) for dtype in (torch.bfloat16, torch.float32)) <= MOST_TIMES


def families() -> bool:
    worst = _families.survey()
    return all(verdict in ("pass", "confirmed bug", "not tiny") for verdict in worst.values())


def main() -> bool:
    """The families come first: their workers are forked, which must precede any use of threads."""
    met = []
    for part in (families, trained, planted, cost):
        print(part.__name__, flush=True)
        met.append(part())
    return all(met)
