"""What a run's calls are meant to compute, where that is known apart from their arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from attnparity import _core
from attnparity.call import Call
from attnparity.live.seen import Seen
from attnparity.masks.mask_mod import mask_of_function
from attnparity.watching.observer import hiding_masked_rows
from attnparity.watching.reading import lengths_of, mask_of

MaskMod = Callable[..., Any]
MaskMods = MaskMod | Mapping[int | str, MaskMod] | None


class BadIntent(ValueError):
    """The caller's mistake, and not the run's."""


@dataclass(frozen=True)
class Problems:
    """Rows that see no key have no pair in any of them."""

    own: _core.Problem
    meant: _core.Problem
    real_queries: _core.Tensor | None
    has_intent: bool

    def judged(self, problem: _core.Problem | None = None) -> _core.Problem:
        """`meant`, or another problem of its shape, without the rows of padding."""
        problem = problem or self.meant
        return (
            problem if self.real_queries is None else problem.with_mask(_core.on_rows(problem.mask, self.real_queries))
        )


class Intent:
    probes_masks = False
    """Whether a function may be called again, to read off which keys it sees."""

    def __init__(self, mask_mod: MaskMods) -> None:
        by_layer = mask_mod if isinstance(mask_mod, Mapping) else {}
        if not (mask_mod is None or callable(mask_mod) or (by_layer and all(map(callable, by_layer.values())))):
            raise TypeError(f"mask_mod must be a function, or a dict of them by layer, got {type(mask_mod).__name__}")
        self._mask_mod = mask_mod
        self.unused: set[int | str | None] = set(by_layer) or (set() if mask_mod is None else {None})
        """The layers whose mask_mod has met no call. None stands for all."""

    def problems(self, layer: int, module: str, seen: Seen, call: Call) -> Problems:
        own = hiding_masked_rows(call.unaudited_problem)
        mask = self.mask(layer, module, seen, call)
        real = self.real_queries(call)
        rows = None if real is None else _core.live_rows(mask_of(call.shape, real[:, None, :, None]))
        return Problems(own, own if mask is None else call.unaudited_problem.with_mask(mask), rows, mask is not None)

    def real_queries(self, call: Call) -> Tensor | None:
        """[batch, Lq], false at padding."""
        return None

    def mask(self, layer: int, module: str, seen: Seen, call: Call) -> _core.Mask | None:
        mods = self._mask_mod
        key = next((key for key in (layer, module) if key in mods), -1) if isinstance(mods, Mapping) else None
        chosen = mods.get(-1 if key is None else key) if isinstance(mods, Mapping) else mods
        if chosen is None:
            return None
        self.unused.discard(key)
        queries, keys = lengths_of(call)
        cached = (keys - queries).to(seen.inputs[0].device)
        # With a cache, the queries are the last of the keys; in cross-attention, they are none of them.
        shift = int(cached[0]) if (cached == cached[0]).all() else None
        readings = [chosen, lambda b, h, i, j: chosen(b, h, i + (cached[b] if shift is None else shift), j)]
        is_ragged = bool((queries < call.shape[2]).any() or (keys < call.shape[3]).any())
        own, masks, errors = _core.effective_mask(call.unaudited_problem), [], []
        for reading in readings[: 1 + bool((cached > 0).any())]:
            try:
                mask = mask_of_function(reading, "mask_mod", call.shape, seen.inputs[0].device)
                comparison = _core.compare_masks(
                    call.unaudited_problem.with_mask(mask).mask if is_ragged else mask, "", own, ""
                )
                masks.append((comparison.only_in_a + comparison.only_in_b, mask))
            except (TypeError, ValueError) as error:
                errors.append(error)
        if not masks:
            raise BadIntent(f"at layer {layer}: {errors[0]}") from errors[0]
        return min(masks, key=lambda pair: pair[0])[1]
