"""The mask that a model intends, and the form in which transformers would give it to each implementation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS, eager_mask

_RECIPE = "_attnparity_recipe"


class MaskRecipe:
    """The arguments with which a model asked for a mask."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        # A static cache moves its offsets in place before the mask is used.
        self._arguments = {
            key: value.clone() if isinstance(value, Tensor) else value for key, value in arguments.items()
        }
        self._forms: dict[str, Any] = {}

    def form(self, implementation: str) -> Any:
        """A tensor, a BlockMask, or None, which is also what a name without a mask builder gets from transformers."""
        if implementation not in self._forms:
            build = eager_mask if implementation == "eager" else ALL_MASK_ATTENTION_FUNCTIONS.get(implementation)
            self._forms[implementation] = build(**self._arguments) if build else None
        return self._forms[implementation]

    def real_queries(self) -> Tensor | None:
        """[B, Lq], false at padding, if the queries and the keys are one sequence. None if nothing says."""
        padding: Tensor | None = self._arguments.get("attention_mask")
        first = int(self._arguments.get("q_offset", 0))
        end = first + self._arguments["q_length"]
        return None if padding is None or padding.shape[-1] < end else padding[:, first:end].bool()


def build_intended_mask(**arguments: Any) -> Tensor:
    """Stands in for the eager mask builder. Its mask is always written out, and carries its recipe to the call."""
    mask: Tensor = eager_mask(**arguments | {"allow_is_bidirectional_skip": False})
    setattr(mask, _RECIPE, MaskRecipe(arguments))
    return mask


def recipe_of(mask: Tensor | None) -> MaskRecipe | None:
    """None for a mask that the user or the model's own code made, which every implementation gets as it is."""
    recipe: MaskRecipe | None = getattr(mask, _RECIPE, None)
    return recipe


def split_mask(mask: Tensor) -> tuple[Tensor, Tensor | None]:
    """Where keys are visible, and what is added to their scores, if anything is."""
    if not mask.is_floating_point():
        return mask.bool(), None
    visible = ~(mask <= torch.finfo(mask.dtype).min)
    added = mask.masked_fill(~visible, 0)
    return visible, added if added.any() else None
