"""compare_model: the passes that it makes, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.model.batch import Batch
from attnparity.model.call import Call
from attnparity.model.decoding import Decoder, compare_decoding
from attnparity.model.gradients import compare_gradients
from attnparity.model.implementations import DEFAULT_CHOICES, Choices, Implementation, report_of, resolve
from attnparity.model.interception import Model, model_name, no_calls_error, transformers_model
from attnparity.model.judging import Judge
from attnparity.model.runner import Attention, exact_attention, inference, noisy_attention, run_forward
from attnparity.report import Report
from attnparity.tensors import to_core


@dataclass(frozen=True)
class _Recorded:
    paths: list[str]  # The module behind each attention call.
    core: _core.ForwardPass
    logits: _core.Tensor
    gives_logits: bool
    targets: _core.Tensor | None


def _record(model: Model, batch: Batch, attention: Attention, *, fp64: bool = False) -> _Recorded:
    """One forward pass. What is kept of it is on the host, and without padding."""
    paths, outputs = [], []

    def recording(layer: int, call: Call) -> Tensor:
        out = attention(layer, call)
        paths.append(call.path)
        outputs.append(to_core(call.without_padding(out), "out"))
        return out

    with inference(model):
        output = run_forward(model, batch.keywords, recording, fp64=fp64)
    if not paths:
        raise no_calls_error(model)
    gives_logits = "logits" in output
    last = (
        output["logits"] if gives_logits else next(x for x in output.values() if isinstance(x, Tensor) and x.ndim > 1)
    )
    logits = to_core(batch.rows(last), "logits")
    targets = batch.targets(last) if gives_logits else None
    labels = None if targets is None else to_core(targets, "labels")
    return _Recorded(paths, _core.ForwardPass(outputs, logits), logits, gives_logits, labels)


def _title(name: str, model: Any, batch: Batch, layers: int) -> str:
    dtype = str(model.dtype).removeprefix("torch.")
    ids = batch.keywords.get("input_ids")
    tokens = "" if ids is None else f", {'x'.join(map(str, ids.shape))} tokens"
    return f"{name}: {dtype}{tokens}, {layers} layer{'' if layers == 1 else 's'}"


def _notes(batch: Batch, implementations: Sequence[Implementation]) -> list[str]:
    notes = [
        "Dropout is off: the model ran in eval mode.",
        "The fp64 model has the same weights, and the reference as its attention. Steps that the model's code casts "
        "to fp32, usually RMSNorm and RoPE, stay in fp32.",
    ]
    if batch.real is not None and not batch.real.all():
        notes.append(
            f"Padding, {int((~batch.real).sum())} of {batch.real.numel()} tokens, is reported apart as rows that see "
            "no key, and is left out of every other figure."
        )
    if batch.has_labels:
        notes.append("Gradients pass through q, k and v: a learned bias or sink is held constant.")
    notes += [
        f"{each.name} is not registered with AttentionMaskInterface, so transformers gives it no mask."
        for each in implementations
        if each.name in ALL_ATTENTION_FUNCTIONS and each.name not in ALL_MASK_ATTENTION_FUNCTIONS
    ]
    return notes


def compare_model(
    model: Model,
    inputs: Mapping[str, Any] | Tensor,
    implementations: Choices = DEFAULT_CHOICES,
    *,
    profiles: Mapping[str, str] | None = None,
    max_new_tokens: int = 0,
    tokenizer: Any = None,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    seed: int = 0,
) -> Report:
    """Runs a transformers model with each attention implementation, and judges every layer against fp64.

    The model is left as it was found, also after an exception.

    Args:
        inputs: a tokenizer's output, a dict of the model's arguments, or a tensor of token ids. With `labels`,
            gradients are judged too.
        implementations: names known to transformers, names of attnparity's kernels, or attention functions with
            transformers' signature. A dict gives each its name in the report.
        profiles: by name, where an implementation may round. The default for one's own is "fused".
        max_new_tokens: how many steps of greedy decoding to compare, with the KV cache.
        tokenizer: gives the text of the tokens at which decoding diverges.
        atol, rtol: for counting mismatches between implementations. They have no part in the verdict.
        seed: of the harmless rounding from which the noise band comes.
    """
    inner = transformers_model(model)
    for argument, value in {"max_new_tokens": max_new_tokens, "seed": seed}.items():
        if not isinstance(value, int) or not 0 <= value < 2**63:
            raise ValueError(f"{argument} must be an integer of 0 or more, got {value!r}")
    if not (atol >= 0 and rtol >= 0):
        raise ValueError(f"atol and rtol must be 0 or more, got {atol} and {rtol}")
    chosen = resolve(implementations, profiles or {}, model)
    batch = Batch(inputs, inner)
    decoder = Decoder(model, batch, max_new_tokens) if max_new_tokens else None
    name = model_name(model)

    exact = _record(model, batch, exact_attention, fp64=True)
    described = [(each.name, each.device, each.profile) for each in chosen]
    judge = Judge(_core.ModelComparison(name, exact.paths, described, atol, rtol), chosen)
    propagation = _core.Propagation(exact.core, exact.gives_logits, exact.targets)
    propagation.add_rounded(_record(model, batch, judge.isolated).core)
    for run in range(_core.Propagation.NOISY_PASSES):
        propagation.add_noisy(_record(model, batch, partial(noisy_attention, seed, run)).core)
    for implementation in judge.running:
        own = partial(judge.propagated, implementation)
        with suppress(NoOutput):  # The judge has recorded it.
            propagation.add_run(implementation.name, _record(model, batch, own).core, _record(model, batch, own).logits)
    if batch.has_labels:
        compare_gradients(model, batch, judge)
    if decoder:
        compare_decoding(decoder, judge, seed, tokenizer)
    title = _title(name, inner, batch, len(exact.paths))
    return report_of(judge.core.report(propagation, title, seed, _notes(batch, chosen)), implementations, chosen)
