"""compare_model: the runs that it builds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.call import Call
from attnparity.comparing.comparison import Comparison
from attnparity.comparing.intent import Intent, MaskMods
from attnparity.comparing.program import Program
from attnparity.comparing.run import Profiles, ask_about_arguments, profiles_by_name, require_settings
from attnparity.comparing.runner import Bench
from attnparity.comparing.start import preserved
from attnparity.live.seen import Seen
from attnparity.model.batch import Batch, TokenBatch, batch_for
from attnparity.model.decoding import Decoder, compare_decoding
from attnparity.model.implementations import DEFAULT_CHOICES, NO_CALL, Choices, Implementation, report_of, resolve
from attnparity.model.invariants import Work, batch_invariant, find_faults
from attnparity.model.paths import dtype_name, model_name
from attnparity.progress import Progress
from attnparity.report import Report
from attnparity.tensors import to_core
from attnparity.watching.callers import real_queries, require_module, running_padding
from attnparity.watching.interception import Functions, Target, targets_of
from attnparity.watching.reading import mask_of


class _ModelIntent(Intent):
    """Packed documents do not see each other, and nothing sees padding, even where a kernel is not told of it."""

    probes_masks = True

    def __init__(self, mask_mod: MaskMods, batch: Batch, maskless: set[str]) -> None:
        super().__init__(mask_mod)
        self._documents = batch.documents if isinstance(batch, TokenBatch) else None
        self._maskless = maskless

    def real_queries(self, call: Call) -> Tensor | None:
        return None if "q" in call.scattered else real_queries(call.shape[0], call.shape[2])

    def mask(self, layer: int, module: str, seen: Seen, call: Call) -> _core.Mask | None:
        given, narrowing = super().mask(layer, module, seen, call), []
        if call.scattered:  # Its places are not those of the model's tokens.
            return given
        batch, _, q_len, kv_len = call.shape
        padding = running_padding()[0] if given is not None or seen.name in self._maskless else None
        if padding is not None and padding.shape == (batch, kv_len):
            narrowing.append(padding[:, None, None])
        if given is None and (documents := self._documents) is not None and documents.shape[1] == q_len == kv_len:
            narrowing.append(documents[:, None, :, None] == documents[:, None, None])
        for visible in narrowing:
            given = (given or _core.effective_mask(call.unaudited_problem)) & mask_of(call.shape, visible)
        return given


class _Programs:
    def __init__(
        self,
        model: Module,
        chosen: Sequence[Implementation],
        profiles: Mapping[str, _core.Profile],
        intent: Intent,
        targets: Sequence[Target],
    ) -> None:
        self._model = model
        self._chosen = {each.name: each for each in chosen}
        self._profiles = profiles
        self._intent = intent
        self._targets = targets

    def __call__(self, name: str, work: Work) -> Program:
        implementation, met = self._chosen[name], []

        def substitute(seen: Seen) -> Seen:
            own = implementation.in_place_of(seen)
            met.append(own is not seen)
            return own

        def run() -> Any:
            met.clear()
            with implementation.applied():
                returned = work(self._model)
            if implementation.needs_calls and not any(met):
                raise NoOutput("unsupported", NO_CALL)
            return returned

        return Program(name, run, self._profiles.get(name), self._intent, self._targets, substitute)


@contextmanager
def _stand_in_weights(model: Module) -> Iterator[dict[str, Tensor]]:
    """Gives the model new leaves for weights, so that no hook or .grad of its own is touched. Yields the trainable.

    All require grad, so that frozen layers get a dout too. If none is trainable, all count as trainable.
    """
    weights = {name: x for name, x in model.named_parameters() if x.is_floating_point()}
    leaves = {weight: torch.nn.Parameter(weight.detach()) for weight in weights.values()}
    with preserved(model), torch.enable_grad():
        for module in model.modules():
            module._parameters.update({name: leaves[x] for name, x in module._parameters.items() if x in leaves})
        trainable = {name: x for name, x in weights.items() if x.requires_grad} or weights
        yield {name: leaves[weight] for name, weight in trainable.items()}


def _compare_gradients(
    model: Module, batch: Batch, names: Sequence[str], programs: _Programs, bench: Bench, log: _core.CallLog
) -> None:
    with _stand_in_weights(model) as trainable:

        def gradients(model: Module) -> dict[str, Tensor]:
            leaves: list[Tensor] = [x for x in model.parameters() if x.requires_grad]
            found = dict(
                zip(leaves, torch.autograd.grad(batch.loss(model), leaves, materialize_grads=True), strict=True)
            )
            return {f"the gradient of {name}": found[weight] for name, weight in trainable.items()}

        comparison = Comparison(Bench(model, bench.progress, bench.seed), log, _core.Returned.GRADIENTS)
        comparison.run([programs(name, gradients) for name in names])
        if comparison.errors and not comparison.sides and isinstance(comparison.errors[0], ValueError):
            raise comparison.errors[0]
        comparison.conclude()


def _title(model: Module, batch: Batch, layers: int) -> str:
    dtype = next((dtype_name(x) for x in model.parameters() if x.is_floating_point()), "no weights")
    ids = batch.keywords.get("input_ids")
    tokens = "" if ids is None else f", {'x'.join(map(str, ids.shape))} tokens"
    return f"{model_name(model)}: {dtype}{tokens}, {layers} layer{'' if layers == 1 else 's'}"


def _add_notes(log: _core.CallLog, batch: Batch, implementations: Sequence[Implementation]) -> None:
    log.note("Dropout is off: the model ran in eval mode.")
    if isinstance(batch, TokenBatch) and batch.real is not None and not batch.real.all():
        log.note(
            f"Padding, {int((~batch.real).sum())} of {batch.real.numel()} tokens, is reported apart as rows that see "
            "no key, and is left out of every other figure."
        )
    for each in implementations:
        if each.gets_no_mask:
            log.note(f"{each.name} is not registered with AttentionMaskInterface, so transformers gives it no mask.")


def compare_model(
    model: Module,
    inputs: Mapping[str, Any] | tuple[Any, ...] | Tensor,
    implementations: Choices = DEFAULT_CHOICES,
    mask_mod: MaskMods = None,
    *,
    functions: Functions = (),
    profiles: Profiles = None,
    max_new_tokens: int = 0,
    tokenizer: Any = None,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    seed: int = 0,
) -> Report:
    """Runs a model with each attention implementation, and compares those runs as `compare` does.

    The model is left as it was found, also after an exception.

    Args:
        model: any torch.nn.Module.
        inputs: a dict or a tuple of the model's arguments, such as a tokenizer's output, or one tensor. With
            `labels`, a transformers model's gradients are compared too.
        implementations: names known to transformers, names of attnparity's backends, or attention functions with
            transformers' signature or SDPA's. A dict gives each its name in the report.
        mask_mod, functions: as for `compare`.
        profiles: by name, where an implementation may round. The default for one's own is "fused".
        max_new_tokens: how many steps of greedy decoding to compare, with the cache.
        tokenizer: gives the text of the tokens at which decoding diverges.
        atol, rtol: for counting mismatches between implementations. They have no part in the verdict.
        seed: of the harmless rounding from which the noise band comes.
    """
    require_module(model)
    require_settings(atol, rtol, max_new_tokens=max_new_tokens, seed=seed)
    chosen, batch, targets = resolve(implementations, model), batch_for(inputs, model), targets_of(functions)
    names = [each.name for each in chosen]
    intent = _ModelIntent(mask_mod, batch, {each.registered_as for each in chosen if each.gets_no_mask})
    programs = _Programs(model, chosen, profiles_by_name(profiles, names), intent, targets)
    decoder = Decoder(model, batch, max_new_tokens) if max_new_tokens else None
    log = _core.CallLog(model_name(model), names)
    _add_notes(log, batch, chosen)

    with Progress() as progress, preserved(model), torch.inference_mode(False), torch.no_grad():
        model.eval()
        bench = Bench(model, progress, seed)
        comparison = Comparison(bench, log)
        faults = partial(find_faults, batch, programs, bench) if isinstance(batch, TokenBatch) else None
        comparison.run([programs(name, batch.forward) for name in names], faults)
        ask_about_arguments(comparison, log, intent, targets)
        comparison.conclude()
        running = [side.name for side in comparison.sides]
        for name in names:
            if name not in running and log.has_judged(name) and not log.has_failed(name):
                log.leave_open(
                    name, f"{name} did not run: the calls that were judged under its name are the model's own.", ""
                )
        gives_logits, labels = (batch.gives_logits, batch.targets) if isinstance(batch, TokenBatch) else (False, None)
        invariant = batch_invariant(batch) if isinstance(batch, TokenBatch) and running and mask_mod is None else None
        is_alike_alone = (
            invariant and not any(map(log.has_failed, running)) and invariant.holds(running[0], programs, bench)
        )
        if batch.has_labels and running:
            _compare_gradients(model, batch, running, programs, bench, log)
        if decoder and running:
            compare_decoding(decoder, running, programs, bench, log, tokenizer)
        core = comparison.core.report(
            log, gives_logits, None if labels is None else to_core(labels, "labels"), atol, rtol
        )
    if invariant and is_alike_alone is False and not any(map(log.has_failed, running)):
        core.add_finding(
            "Does the batch change a sequence's outputs?",
            f"Yes, whatever the implementation: even in fp64, {invariant.breach}. "
            "With padding on the left, give position_ids.",
        )
    core.set_title(_title(model, batch, max((len(side.real.calls) for side in comparison.sides), default=0)))
    core.set_seed(seed)
    return report_of(core, implementations, chosen)
