"""Libraries apply a descale only to a quantised tensor, and in a promoted run an fp8 tensor is fp64."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import torch

from attnparity.conventions import Stated
from attnparity.live.seen import Seen
from attnparity.options import Options
from attnparity.promoting.promotion import Promotion
from attnparity.promoting.steering import Steering


class Quantised:
    """Which inputs of a program's calls are quantised. A run in its own types shows that to the promoted ones."""

    def __init__(self) -> None:
        self._places: dict[tuple[object, ...], set[int]] = {}

    def restored(self, seen: Seen, mode: Steering, layer: int) -> Seen:
        """Under promotion, the call with the descales that it has in its own types."""
        key = (layer, seen.origin)
        if not isinstance(mode, Promotion):
            self._places[key] = {place for place, x in enumerate(seen.inputs) if x.element_size() == 1}
            return seen
        if not (places := self._places.get(key)):
            return seen
        convention = seen.convention

        def read(*args: Any, **kwargs: Any) -> Stated:
            with mode.paused():
                bytes_ = [
                    x.new_zeros((), dtype=torch.int8).expand(x.shape) if place - convention.q_position in places else x
                    for place, x in enumerate(args)
                ]
                narrow = convention.read(*bytes_, **kwargs)
            wide = convention.read(*args, **kwargs)
            descales = {name: x for name, x in narrow.options.items() if name.endswith("_descale")}
            return replace(wide, options=cast(Options, {**wide.options, **descales}), unread=narrow.unread)

        return replace(seen, convention=replace(convention, read=read))
