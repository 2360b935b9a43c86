"""One attention call of a model, and the problem that the model means by it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.model.masks import recipe_of, split_mask
from attnparity.tensors import to_core
from attnparity.torch_tensors import autocast_dtype

AttentionFunction = Callable[..., Any]
"""(module, query, key, value, attention_mask, **options) -> (output [B, Lq, Hq, Dv], weights), as in transformers."""

# The names that transformers gives to modules whose keys come from another sequence.
_CROSS_ATTENTION = re.compile("cross|encoder_attn|encoder_decoder_att|EncDec", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    module: torch.nn.Module
    path: str
    q: Tensor  # [B, Hq, Lq, D]
    k: Tensor  # [B, Hkv, Lk, D]
    v: Tensor  # [B, Hkv, Lk, Dv]
    mask: Tensor | None  # As eager attention gets it, so the window is in it.
    options: dict[str, Any]
    eager: AttentionFunction  # The model's own.

    @property
    def inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.q, self.k, self.v

    @property
    def dtype(self) -> torch.dtype:
        """In which a kernel receives q, k and v."""
        dtype = autocast_dtype(self.q.device)
        return self.v.dtype if dtype is None or self.q.dtype == torch.float64 else dtype

    def detached(self) -> Call:
        return replace(self, q=self.q.detach(), k=self.k.detach(), v=self.v.detach())

    @property
    def mask_shape(self) -> tuple[int, int, int, int]:
        return self.q.shape[0], self.q.shape[1], self.q.shape[2], self.k.shape[2]

    @property
    def scale(self) -> float | None:
        scale = self.options.get("scaling")
        return None if scale is None else float(scale)

    @property
    def softcap(self) -> float | None:
        return float(self.options.get("softcap") or 0) or None

    @cached_property
    def visible_and_added(self) -> tuple[Tensor | None, Tensor | None]:
        return (None, None) if self.mask is None else split_mask(self.mask[..., : self.k.shape[2]])

    @cached_property
    def real_queries(self) -> Tensor | None:
        """[B, Lq], false at padding; None if there is none. Kernels differ there: FlashAttention gives 0."""
        recipe = recipe_of(self.mask)
        real = recipe.real_queries() if recipe and not _CROSS_ATTENTION.search(self.path) else None
        return None if real is None or real.all() else real

    @cached_property
    def judged_pairs(self) -> Tensor | None:
        """The intended mask, in which rows of padding see no key, and so are reported apart."""
        visible = self.visible_and_added[0]
        return (
            visible if visible is None or self.real_queries is None else visible & self.real_queries[:, None, :, None]
        )

    def without_padding(self, rows: Tensor) -> Tensor:
        """A copy of `rows` [B, Hq, Lq, any], in the same layout, with 0 in those that are not judged."""
        copy = rows.clone()
        return copy if self.judged_pairs is None else copy.masked_fill_(~self.judged_pairs.any(-1, True), 0)

    def tensors(self) -> dict[str, Tensor]:
        """q, k and v as a kernel receives them, and any `bias` and `sinks`."""
        tensors = {name: x.to(self.dtype) for name, x in zip("qkv", self.inputs, strict=True)}
        biases = [x for x in (self.visible_and_added[1], self.options.get("position_bias")) if x is not None]
        if biases:
            tensors["bias"] = biases[0] if len(biases) == 1 else biases[0].float() + biases[1]
        if self.options.get("s_aux") is not None:
            tensors["sinks"] = self.options["s_aux"].reshape(-1)
        return tensors

    def problem(self) -> _core.Problem:
        tensors = {name: to_core(x, f"{name} of {self.path}") for name, x in self.tensors().items()}
        pairs = self.judged_pairs
        return _core.Problem(
            tensors["q"],
            tensors["k"],
            tensors["v"],
            mask=None if pairs is None else _core.Mask.from_boolean(self.mask_shape, to_core(pairs, "attention_mask")),
            scale=self.scale,
            softcap=self.softcap,
            bias=tensors.get("bias"),
            sinks=tensors.get("sinks"),
        )
