"""States a case's mask and score terms in the keywords that a function takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask

from attnparity import _core
from attnparity.gating.score_mod import as_function
from attnparity.gating.signature import REQUIRED, Defaults
from attnparity.tensors import to_torch

_MASK_FORMS = ("attn_mask", "block_mask", "mask_mod")
_FLEX_BLOCK = 128


class _Case:
    """Makes each keyword's value, in memory of its own."""

    def __init__(self, problem: _core.Problem, device: torch.device) -> None:
        self._problem = problem
        self._device = device
        self._shape = _core.mask_shape(problem.q, problem.k, problem.v)
        self._visible: torch.Tensor = to_torch(problem.mask.dense())
        self.is_masked = not self._visible.all()
        self._terms: dict[str, Any] = problem.terms
        self.has_additive_terms = "bias" in self._terms or "alibi_slopes" in self._terms

    def band(self, taken: Defaults) -> dict[str, Any] | None:
        """The mask in `is_causal`, `window` and `alignment`, if those that are taken can state it."""
        q_len, kv_len = self._shape[2:]
        for alignment, diagonal in {"top-left": 0, "bottom-right": kv_len - q_len}.items():
            aligned = {"alignment": alignment} if "alignment" in taken else {}
            if not aligned and alignment != "top-left":
                break
            if "is_causal" in taken and self._is_band(True, [-1, -1], alignment):
                return {"is_causal": True} | aligned
            if "window" in taken and (window := self._window(diagonal)) and self._is_band(False, window, alignment):
                return {"window": tuple(window)} | aligned
        return None

    @property
    def is_causal(self) -> bool:
        return self._is_band(True, [-1, -1], "top-left")

    def _window(self, diagonal: int) -> list[int] | None:
        """The narrowest that holds the first head's visible pairs, with a side open where it hides no key."""
        q_len, kv_len = self._shape[2:]
        ahead = (torch.arange(kv_len) - torch.arange(q_len)[:, None] - diagonal).expand(q_len, kv_len)
        seen = ahead[self._visible[0, 0].expand(q_len, kv_len)]
        if seen.numel() == 0:
            return None
        return [
            -1 if side.max() == own.max() else max(0, int(own.max())) for side, own in ((-ahead, -seen), (ahead, seen))
        ]

    def _is_band(self, is_causal: bool, window: list[int], alignment: str) -> bool:
        band = _core.Mask.band(self._shape, is_causal, window, alignment)
        return band is not None and bool((self._visible == to_torch(band.dense())).all())

    def beside_causal(self) -> dict[str, Any] | None:
        """The mask as `is_causal`, and an `attn_mask` that hides only the rest. None if it shows a later key."""
        later = torch.ones(self._shape[2:], dtype=torch.bool).triu(1)
        if (self._visible & later).any():
            return None
        return {"is_causal": True, "attn_mask": self._as_attn_mask(self._visible | later)}

    def attn_mask(self) -> torch.Tensor:
        return self._as_attn_mask(self._visible)

    def _as_attn_mask(self, visible: torch.Tensor) -> torch.Tensor:
        if not self.has_additive_terms:
            return visible.to(self._device, copy=True)
        terms = self._additive_terms().where(visible, -math.inf)
        # Rounding them to 16 bits would be an error of ours, for which the function would be blamed.
        dtype = to_torch(self._problem.q).dtype
        is_exact = torch.equal(terms.to(dtype).double(), terms)
        return terms.to(self._device, dtype if is_exact else torch.float32)

    def mask_mod(self) -> Callable[..., torch.Tensor]:
        """It also answers for the rest of the last blocks, which a kernel may ask about."""
        batch, heads, q_len, kv_len = self._shape
        padded = torch.nn.functional.pad(self._visible, (0, -kv_len % _FLEX_BLOCK, 0, -q_len % _FLEX_BLOCK))
        visible = padded.to(self._device).repeat(batch // padded.shape[0], heads // padded.shape[1], 1, 1)
        return lambda b, h, q_idx, kv_idx: visible[b, h, q_idx, kv_idx]

    def block_mask(self) -> Any:
        batch, heads, q_len, kv_len = self._shape
        mask_mod = self.mask_mod()
        with self._device:
            return create_block_mask(mask_mod, batch, heads, q_len, kv_len, device=self._device)

    def _additive_terms(self) -> torch.Tensor:
        q_len, kv_len = self._shape[2:]
        terms = torch.zeros((), dtype=torch.float64)
        if "bias" in self._terms:
            terms = to_torch(self._terms["bias"].unbroadcast()).double()
        if "alibi_slopes" in self._terms:
            slopes = to_torch(self._terms["alibi_slopes"].unbroadcast()).double()
            distance = (torch.arange(q_len)[:, None] + kv_len - q_len - torch.arange(kv_len)).abs()
            terms = terms - slopes[:, :, None, None] * distance
        return terms


def _first_taken(names: tuple[str, ...], taken: Defaults, need: str) -> str:
    for name in names:
        if name in taken:
            return name
    raise NotImplementedError(f"{need} needs the keyword {' or '.join(names)}, which the function does not declare")


def _mask_keywords(case: _Case, taken: Defaults, *, causal_beside_mask: bool) -> dict[str, Any]:
    names = {name for name in _MASK_FORMS if taken.get(name) is REQUIRED}
    takes_both = {"is_causal", "attn_mask"} <= taken.keys() and names <= {"attn_mask"}
    if causal_beside_mask and takes_both and (both := case.beside_causal()) is not None:
        return both
    if case.has_additive_terms:
        names.add(_first_taken(("attn_mask",), taken, "a bias or ALiBi"))
    elif case.is_masked and not names:
        if (band := case.band(taken)) is not None:
            return band
        forms = ("is_causal", *_MASK_FORMS) if case.is_causal else _MASK_FORMS
        names.add(_first_taken(forms, taken, "a causal mask" if case.is_causal else "this mask"))
    return {name: getattr(case, name)() for name in sorted(names)}


def features_of(taken: Defaults) -> set[str]:
    """Those that `keywords_for` either passes on or refuses. Only a function that takes a score_mod meets its cases."""
    return {"softcap", "bias", "alibi_slopes", "sinks"} | ({"score_mod"} & taken.keys())


def keywords_for(
    problem: _core.Problem, taken: Defaults, device: torch.device, *, causal_beside_mask: bool = False
) -> dict[str, Any]:
    """Raises NotImplementedError if the case needs a keyword that is not among `taken`."""
    default_scale = 1 / math.sqrt(problem.q.shape[3])
    with torch.device("cpu"):  # Whatever the default device is.
        needed = _mask_keywords(_Case(problem, device), taken, causal_beside_mask=causal_beside_mask)
    terms: dict[str, Any] = problem.terms
    if terms["scale"] != default_scale:
        needed[_first_taken(("scale",), taken, "a scale other than 1/sqrt(D)")] = terms["scale"]
    if "softcap" in terms:
        needed[_first_taken(("softcap",), taken, "a softcap")] = terms["softcap"]
    if "sinks" in terms:
        needed[_first_taken(("sinks",), taken, "a sink")] = to_torch(terms["sinks"]).to(device, copy=True)
    if "score_mod" in terms:
        needed["score_mod"] = as_function(terms["score_mod"], device)
    if "enable_gqa" in taken and problem.k.shape[1] != problem.q.shape[1]:
        needed["enable_gqa"] = True

    # The others are left to their defaults, which are then tested too, unless those would switch something on.
    neutral = {"is_causal": False, "enable_gqa": False, "scale": default_scale, "alignment": "top-left"}
    return {name: neutral.get(name) for name, default in taken.items() if not _is_off(default)} | needed


def tensors_in(keywords: dict[str, Any]) -> dict[str, Any]:
    """The values of `keywords_for`, with a BlockMask's fields in its place."""
    block_mask = keywords.get("block_mask")
    fields = {} if block_mask is None else vars(block_mask)
    return keywords | {f"block_mask.{name}": value for name, value in fields.items()}


def _is_off(default: object) -> bool:
    return default is None or (isinstance(default, int | float) and default == 0)
