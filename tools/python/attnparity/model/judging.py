"""Has the core judge the attention calls of a running model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.model.call import Call
from attnparity.model.implementations import Implementation
from attnparity.model.probe import can_probe, keys_seen, probe_calls
from attnparity.tensors import from_core, to_core

CHEAP_PROBE_CALLS = 4  # A probe that needs no more calls than this is made at every layer.


class Judge:
    """Its methods `isolated`, `propagated` and `decoding` are attentions for `run_forward`."""

    def __init__(self, core: _core.ModelComparison, implementations: Sequence[Implementation]) -> None:
        self.core = core
        self.running = list(implementations)  # Those that gave an output at every isolated call.
        self._masks_probed: list[Tensor | None] = []
        self._failed: set[str] = set()

    def isolated(self, layer: int, call: Call) -> Tensor:
        """Judges every implementation on this call, and gives the model the reference, rounded once."""
        oracle = _core.Oracle(call.problem())
        is_new_mask = all(call.mask is not mask for mask in self._masks_probed)
        if is_new_mask:
            self._masks_probed.append(call.mask)
        probe = is_new_mask or probe_calls(call) <= CHEAP_PROBE_CALLS
        outputs = []
        for implementation in list(self.running):
            try:
                out = self._attend(implementation, call, layer, None)
            except NoOutput:
                self.running.remove(implementation)
                continue
            self._judge(implementation, call, out, oracle, (layer, None), probe=probe)
            outputs.append((implementation.name, to_core(call.without_padding(out), "out")))
        self.core.add_isolated_pairs(layer, outputs)
        rounded: Tensor = from_core(_core.rounded_attention(oracle), call.q)
        return rounded

    def propagated(self, implementation: Implementation, layer: int, call: Call) -> Tensor:
        """A crash or NaN on an implementation's own inputs counts, even if the shared ones did not show it."""
        out = self._attend(implementation, call, layer, None)
        if not out.isfinite().all() and all(x.isfinite().all() for x in (call.q, call.k, call.v)):
            self._judge(implementation, call, out, _core.Oracle(call.problem()), (layer, None), probe=False)
        return out

    def decoding(self, implementation: Implementation, step: int, layer: int, call: Call) -> Tensor:
        out = self._attend(implementation, call, layer, step)
        self._judge(implementation, call, out, _core.Oracle(call.problem()), (layer, step), probe=False)
        return out

    def _attend(self, implementation: Implementation, call: Call, layer: int, step: int | None) -> Tensor:
        try:
            return implementation.attend(call)
        except NoOutput as refusal:
            self.core.judge_call(implementation.name, layer, step, _core.Oracle(call.problem()), refusal.outcome)
            raise

    def _judge(
        self,
        implementation: Implementation,
        call: Call,
        out: Tensor,
        oracle: _core.Oracle,
        place: tuple[int, int | None],
        *,
        probe: bool,
    ) -> None:
        """The mask is probed if `probe` says so, and at an implementation's first failure."""
        name = implementation.name
        verdict = self.core.judge_call(name, *place, oracle, ([to_core(out, "out")], "", ""))
        is_first_failure = verdict == "fail" and name not in self._failed
        if is_first_failure:
            self._failed.add(name)
        if (probe or is_first_failure) and can_probe(call):
            with suppress(NoOutput):  # The report counts the probes that ran.
                self.core.judge_mask(name, *place, oracle, to_core(keys_seen(implementation, call), "keys"))
