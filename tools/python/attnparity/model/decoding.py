"""Greedy decoding with the cache: whether that agrees with one full pass, and where implementations choose differently.

The first implementation chooses the tokens, and the others are fed them, each with its own cache. Up to the first
step at which one would choose otherwise, that is exactly its own greedy decoding.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import pad

from attnparity import _core
from attnparity.comparing.comparison import Comparison
from attnparity.comparing.runner import Bench, Runner
from attnparity.model.batch import Batch, TokenBatch
from attnparity.model.invariants import MakeProgram
from attnparity.model.paths import transformers_model
from attnparity.tensors import to_core

# No token has the id at which generate would end a sequence, and begin to pad it.
_GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "num_return_sequences": 1,
    "eos_token_id": 2**31 - 1,
    "disable_compile": True,
}


@dataclass(frozen=True)
class Decoded:
    name: str
    logits: Tensor  # [B, steps, candidates], on the host.

    @property
    def tokens(self) -> Tensor:
        return self.logits.argmax(-1)


class Decoder:
    """It decodes through `generate`, so the cache is the one that users get."""

    def __init__(self, model: Module, batch: Batch, max_new_tokens: int) -> None:
        inner = transformers_model(model)
        if not (isinstance(batch, TokenBatch) and inner.can_generate()):
            raise ValueError(
                f"max_new_tokens needs a transformers model that generates, got {type(inner or model).__name__}"
            )
        self._inner = inner
        self._prefix = "decoder_" if batch.is_encoder_decoder else ""
        self._fixed = {name: x for name, x in batch.keywords.items() if name != "labels"}
        ids = self._fixed.pop(self._prefix + "input_ids", None)
        self._fixed.pop(self._prefix + "attention_mask", None)
        if batch.is_encoder_decoder:
            ids = self._with_start_token(ids)
        if ids is None or batch.has_pair_mask or (self._fixed and not batch.is_encoder_decoder):
            raise ValueError(
                f"max_new_tokens needs inputs of input_ids and a 2D attention_mask alone, got {list(batch.keywords)}"
            )
        real = (
            torch.ones_like(ids)
            if batch.real is None
            else pad(batch.real.long(), (ids.shape[1] - batch.real.shape[1], 0), value=1)
        )
        self._real, order = real.sort(dim=1, stable=True)  # generate needs the padding on the left.
        self._ids: Tensor = ids.gather(1, order)
        self._most_steps = max_new_tokens
        stop = inner.generation_config.eos_token_id
        self._stop_tokens = torch.tensor([] if stop is None else stop, dtype=torch.long)
        self._logits: list[Tensor] = []
        self._calls: Counter[tuple[int, str]] = Counter()
        self._layers: dict[tuple[str, int], int] = {}
        self._places: dict[int, int] = {}

    def _with_start_token(self, ids: Tensor | None) -> Tensor:
        """As generate puts it before a decoder's prompt."""
        config, first = self._inner.generation_config, next(x for x in self._fixed.values() if isinstance(x, Tensor))
        token = next((x for x in (config.decoder_start_token_id, config.bos_token_id) if x is not None), None)
        if token is None:
            raise ValueError("max_new_tokens needs the model's decoder_start_token_id, which is not set")
        start = torch.full((len(first), 1), token, device=first.device)
        return start if ids is None else ids if (ids[:, :1] == start).any() else torch.cat([start, ids], dim=1)

    def place(self, number: int, module: str) -> tuple[int, int | None]:
        """A module keeps the layer that it has in the first step, where an encoder runs too."""
        step = len(self._logits)
        if module and number not in self._places:
            self._calls[step, module] += 1
            self._places[number] = self._layers.setdefault((module, self._calls[step, module]), len(self._layers))
        return self._places.get(number, 0), step

    def _inputs(self, tokens: Tensor) -> dict[str, Any]:
        """For the prompt and then `tokens` [B, n]."""
        real = pad(self._real, (0, tokens.shape[1]), value=1)
        ids = torch.cat([self._ids, tokens.to(self._ids)], dim=1)
        return (
            self._fixed
            | {self._prefix + "input_ids": ids}
            | ({} if self._prefix and real.all() else {self._prefix + "attention_mask": real})
        )

    def has_stopped(self, tokens: Tensor) -> Tensor:
        """[B, n]: whether a sequence's end is at or before each step."""
        return torch.isin(tokens, self._stop_tokens).cumsum(1) > 0

    def decode(self, forced: Tensor | None, model: Module, *, use_cache: bool = True) -> dict[str, Tensor]:
        from transformers import GenerationMixin, LogitsProcessorList, StoppingCriteriaList

        logits = self._logits
        for table in (logits, self._calls, self._places):
            table.clear()

        def choose(ids: Tensor, scores: Tensor) -> Tensor:
            tokens = logits[-1].argmax(-1) if forced is None else forced[:, len(logits) - 1]
            return torch.zeros_like(scores).scatter_(1, tokens[:, None].to(scores.device), 1)

        def is_done(ids: Tensor, scores: Tensor, **_: Any) -> Tensor:
            ended = forced is None and bool(self.has_stopped(ids[:, -len(logits) :].cpu())[:, -1].all())
            return torch.full((len(ids),), ended, device=ids.device)

        with self._inner.register_forward_hook(
            lambda _, args, output: logits.append(output.logits[:, -1].to("cpu", copy=True))
        ):
            GenerationMixin.generate(
                self._inner,
                **self._inputs(self._ids[:, :0]) | _GREEDY,
                max_new_tokens=self._most_steps if forced is None else forced.shape[1],
                use_cache=use_cache,
                logits_processor=LogitsProcessorList([choose]),
                stopping_criteria=StoppingCriteriaList([is_done]),
            )
        return {"logits": torch.stack(logits, dim=1)}

    def score(self, tokens: Tensor, model: Module) -> dict[str, Tensor]:
        """The logits from which each of `tokens` [B, n] is chosen, in one pass without a cache."""
        inputs = self._inputs(tokens[:, :-1])
        if not self._prefix and "position_ids" in inspect.signature(self._inner.forward).parameters:
            inputs["position_ids"] = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)  # As generate numbers them.
        return {
            "logits": TokenBatch.call(self._inner, inputs | {"use_cache": False}).logits[:, -tokens.shape[1] :].cpu()
        }


def _first_differences(decoder: Decoder, leader: Decoded, other: Decoded) -> list[tuple[int, int]]:
    """(sequence, step), up to and including the step at which the leader ends the sequence."""
    had_stopped = pad(decoder.has_stopped(leader.tokens)[:, :-1], (1, 0))
    differs = (leader.tokens != other.tokens) & ~had_stopped
    return [(sequence, int(steps.int().argmax())) for sequence, steps in enumerate(differs) if steps.any()]


def _choice(run: Decoded, place: tuple[int, int], tokenizer: Any) -> tuple[str, int, str, _core.Tensor]:
    token = int(run.logits[place].argmax())
    return run.name, token, "" if tokenizer is None else tokenizer.decode([token]), to_core(run.logits[place], "logits")


def _choose_tokens(decoder: Decoder, names: Sequence[str], make_program: MakeProgram, bench: Bench) -> Tensor | None:
    """Those of the first implementation that can decode. What stops the others is met again, and reported then."""
    for name in names:
        with suppress(Exception):
            return Runner(make_program(name, partial(decoder.decode, None)), bench).again().outputs["logits"].argmax(-1)
    return None


def compare_decoding(
    decoder: Decoder, names: Sequence[str], make_program: MakeProgram, bench: Bench, log: _core.CallLog, tokenizer: Any
) -> None:
    """Compares every implementation with the first; one that runs alone is compared with the fp64 model."""
    tokens = _choose_tokens(decoder, names, make_program, bench)
    runs: list[Decoded] = []
    works: list[Callable[..., Any]] = [decoder.score, partial(decoder.decode, use_cache=False)]
    for name in names:
        cached = replace(
            make_program(name, partial(decoder.decode, tokens)),
            place=decoder.place,
            fault="Its cache disagrees with one full pass.",
        )
        # A model may prepare each step's inputs in a way of its own. So a difference must also show step by step.
        for work in works:
            whole = replace(make_program(name, partial(work, tokens)), name=f"{name} without a cache", is_judged=False)
            comparison = Comparison(bench, log, _core.Returned.DECODING)
            comparison.run([cached] if tokens is None or log.has_failed(name) else [whole, cached])
            if tokens is None or log.has_failed(name) or (len(comparison.sides) == 2 and not comparison.differing()):
                break
        comparison.conclude()
        for side in comparison.sides:
            if side.name == name:
                runs.append(Decoded(name, side.real.outputs["logits"]))
                log.set_decoding_steps(name, runs[-1].logits.shape[1])
    if runs and tokens is not None:
        honest = next((run.name for run in runs if not log.has_failed(run.name)), runs[0].name)
        _add_divergences(
            decoder, runs, Runner(make_program(honest, partial(decoder.score, tokens)), bench), log, tokenizer
        )


def _add_divergences(decoder: Decoder, runs: list[Decoded], scorer: Runner, log: _core.CallLog, tokenizer: Any) -> None:
    leader, others = runs[0], runs[1:]
    if others and not any(_first_differences(decoder, leader, other) for other in others):
        return
    try:
        promoted = scorer.promoted()
    except Exception:
        return log.leave_open("greedy", "The model could not run in fp64, so near ties are not known.", "")
    exact, scorer.choices = promoted.outputs["logits"], promoted.mode.choices
    flips = [
        (other, place)
        for other in others or [Decoded(_core.EXACT_NAME, exact)]
        for place in _first_differences(decoder, leader, other)
    ]
    noisy = [scorer.noisy(number).outputs["logits"] for number in range(_core.NOISY_RUNS if flips else 0)]
    for other, place in flips:
        log.add_divergence(
            *place,
            _choice(leader, place, tokenizer),
            _choice(other, place, tokenizer),
            to_core(exact[place], "logits"),
            [to_core(logits[place], "logits") for logits in noisy],
        )
