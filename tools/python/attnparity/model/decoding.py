"""Greedy decoding with the KV cache, and the first step at which implementations choose differently.

The first implementation chooses the tokens, and the others are fed them, each with its own cache. Up to the first
step at which one would choose otherwise, that is exactly its own greedy decoding.
"""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.model.batch import Batch, is_causal_language_model
from attnparity.model.implementations import Implementation
from attnparity.model.interception import Model, transformers_model
from attnparity.model.judging import Judge
from attnparity.model.runner import Attention, exact_attention, inference, noisy_attention, run_forward
from attnparity.tensors import to_core


@dataclass(frozen=True)
class Decoded:
    name: str
    logits: Tensor  # [B, steps, candidates], on the host.

    @property
    def tokens(self) -> Tensor:
        return self.logits.argmax(-1)


class Decoder:
    def __init__(self, model: Model, batch: Batch, max_new_tokens: int) -> None:
        inner = transformers_model(model)
        if not is_causal_language_model(inner):
            raise ValueError(f"max_new_tokens needs a decoder-only language model, got {type(inner).__name__}")
        has_pair_mask = batch.real is None and batch.keywords.get("attention_mask") is not None
        others = batch.keywords.keys() - {"input_ids", "attention_mask", "labels"}
        if others or has_pair_mask or "input_ids" not in batch.keywords:
            raise ValueError(
                f"max_new_tokens needs inputs of input_ids and a 2D attention_mask alone, got {list(batch.keywords)}"
            )
        self._model = model
        self._most_steps = max_new_tokens
        self._ids: Tensor = batch.keywords["input_ids"]
        self._real = torch.ones_like(self._ids) if batch.real is None else batch.real.long()
        self._takes_positions = "position_ids" in inspect.signature(inner.forward).parameters
        stop = inner.generation_config.eos_token_id
        self._stop_tokens = torch.tensor([] if stop is None else stop, dtype=torch.long)

    def _inputs(self, tokens: Tensor, cached: int) -> dict[str, Any]:
        """For the prompt and then `tokens` [B, n], of which the cache holds the first `cached`."""
        real = pad(self._real, (0, tokens.shape[1]), value=1)
        ids = torch.cat([self._ids, tokens.to(self._ids)], dim=1)
        inputs = {"input_ids": ids[:, cached:], "attention_mask": real}
        if self._takes_positions:  # As generate numbers them: padding takes no position.
            inputs["position_ids"] = (real.cumsum(1) - 1).clamp(min=0)[:, cached:]
        return inputs

    def _after_prompt(self, logits: Tensor) -> Tensor:
        """[B, 1, candidates]: at each prompt's last real token, on whichever side the padding is."""
        last = self._real.cumsum(1).argmax(1).to(logits.device)
        return logits[torch.arange(len(last), device=logits.device), last][:, None]

    def has_stopped(self, tokens: Tensor) -> Tensor:
        """[B, n]: whether a sequence's end is at or before each step."""
        return torch.isin(tokens, self._stop_tokens).cumsum(1) > 0

    def decode(self, judge: Judge, implementation: Implementation, forced: Tensor | None) -> Decoded:
        """May raise NoOutput."""
        tokens = torch.empty(len(self._ids), 0, dtype=torch.long)
        cache, logits = None, []
        with inference(self._model):
            for step in range(self._most_steps):
                inputs = self._inputs(tokens, self._ids.shape[1] + step - 1 if step else 0)
                attention = partial(judge.decoding, implementation, step)
                output = run_forward(self._model, inputs | {"past_key_values": cache, "use_cache": True}, attention)
                cache = output.past_key_values
                logits.append((output.logits if step else self._after_prompt(output.logits)).cpu())
                tokens = torch.cat([tokens, logits[-1].argmax(-1)], dim=1) if forced is None else forced[:, : step + 1]
                if self.has_stopped(tokens)[:, -1].all():
                    break
        return Decoded(implementation.name, torch.cat(logits, dim=1))

    def score(self, tokens: Tensor, attention: Attention, *, fp64: bool = False) -> Tensor:
        """The logits from which each of `tokens` [B, n] is chosen, in one pass without a cache."""
        with inference(self._model):
            logits = run_forward(self._model, self._inputs(tokens[:, :-1], 0), attention, fp64=fp64).logits
        return torch.cat([self._after_prompt(logits), logits[:, self._ids.shape[1] :]], dim=1).cpu()


def _first_differences(decoder: Decoder, leader: Decoded, other: Decoded) -> list[tuple[int, int]]:
    """(sequence, step), up to and including the step at which the leader ends the sequence."""
    had_stopped = pad(decoder.has_stopped(leader.tokens)[:, :-1], (1, 0))
    differs = (leader.tokens != other.tokens) & ~had_stopped
    return [(sequence, int(steps.int().argmax())) for sequence, steps in enumerate(differs) if steps.any()]


def _choice(run: Decoded, place: tuple[int, int], tokenizer: Any) -> tuple[str, int, str, _core.Tensor]:
    token = int(run.logits[place].argmax())
    return run.name, token, "" if tokenizer is None else tokenizer.decode([token]), to_core(run.logits[place], "logits")


def compare_decoding(decoder: Decoder, judge: Judge, seed: int, tokenizer: Any) -> None:
    """Compares every implementation with the first; one that runs alone is compared with the fp64 model."""
    runs: list[Decoded] = []
    for implementation in judge.running:
        with suppress(NoOutput):  # The judge has recorded it.
            runs.append(decoder.decode(judge, implementation, runs[0].tokens if runs else None))
            judge.core.add_decoding(implementation.name, runs[-1].logits.shape[1])
    if not runs:
        return
    leader, others = runs[0], runs[1:]
    if not others:
        others = [Decoded(_core.Propagation.EXACT_NAME, decoder.score(leader.tokens, exact_attention, fp64=True))]
    flips = [(other, place) for other in others for place in _first_differences(decoder, leader, other)]
    if not flips:
        return

    tokens = leader.tokens[:, : max(step for _, (_, step) in flips) + 1]
    exact = decoder.score(tokens, exact_attention, fp64=True)
    noisy = [
        decoder.score(tokens, partial(noisy_attention, seed, run)) for run in range(_core.Propagation.NOISY_PASSES)
    ]
    for other, place in flips:
        judge.core.add_divergence(
            *place,
            _choice(leader, place, tokenizer),
            _choice(other, place, tokenizer),
            to_core(exact[place], "logits"),
            [to_core(logits[place], "logits") for logits in noisy],
        )
