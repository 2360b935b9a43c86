"""States a case's mask and score terms in the keywords that a function takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask

from attnparity import _core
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
        self.is_causal = bool((self._visible == to_torch(_core.Mask.causal(self._shape).dense())).all())
        self.has_additive_terms = problem.bias is not None or problem.alibi_slopes is not None

    def attn_mask(self) -> torch.Tensor:
        if not self.has_additive_terms:
            return self._visible.to(self._device, copy=True)
        terms = self._additive_terms().where(self._visible, -math.inf)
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
        if self._problem.bias is not None:
            terms = to_torch(self._problem.bias.unbroadcast()).double()
        if self._problem.alibi_slopes is not None:
            slopes = to_torch(self._problem.alibi_slopes.unbroadcast()).double()
            distance = (torch.arange(q_len)[:, None] + kv_len - q_len - torch.arange(kv_len)).abs()
            terms = terms - slopes[:, :, None, None] * distance
        return terms


def _first_taken(names: tuple[str, ...], taken: Defaults, need: str) -> str:
    for name in names:
        if name in taken:
            return name
    raise NotImplementedError(f"{need} needs the keyword {' or '.join(names)}, which the function does not declare")


def _mask_keywords(case: _Case, taken: Defaults) -> dict[str, Any]:
    names = {name for name in _MASK_FORMS if taken.get(name) is REQUIRED}
    if case.has_additive_terms:
        names.add(_first_taken(("attn_mask",), taken, "a bias or ALiBi"))
    elif case.is_masked and not names:
        forms = ("is_causal", *_MASK_FORMS) if case.is_causal else _MASK_FORMS
        names.add(_first_taken(forms, taken, "a causal mask" if case.is_causal else "this mask"))
    return {name: True if name == "is_causal" else getattr(case, name)() for name in sorted(names)}


def keywords_for(problem: _core.Problem, taken: Defaults, device: torch.device) -> dict[str, Any]:
    """Raises NotImplementedError if the case needs a keyword that is not among `taken`."""
    default_scale = 1 / math.sqrt(problem.q.shape[3])
    with torch.device("cpu"):  # Whatever the default device is.
        needed = _mask_keywords(_Case(problem, device), taken)
    if problem.scale != default_scale:
        needed[_first_taken(("scale",), taken, "a scale other than 1/sqrt(D)")] = problem.scale
    if problem.softcap is not None:
        needed[_first_taken(("softcap",), taken, "a softcap")] = problem.softcap
    if problem.sinks is not None:
        needed[_first_taken(("sinks",), taken, "a sink")] = to_torch(problem.sinks).to(device, copy=True)
    if "enable_gqa" in taken and problem.k.shape[1] != problem.q.shape[1]:
        needed["enable_gqa"] = True

    # The others are left to their defaults, which are then tested too, unless those would switch something on.
    neutral = {"is_causal": False, "enable_gqa": False, "scale": default_scale}
    return {name: neutral.get(name) for name, default in taken.items() if not _is_off(default)} | needed


def tensors_in(keywords: dict[str, Any]) -> dict[str, Any]:
    """The values of `keywords_for`, with a BlockMask's fields in its place."""
    block_mask = keywords.get("block_mask")
    fields = {} if block_mask is None else vars(block_mask)
    return keywords | {f"block_mask.{name}": value for name, value in fields.items()}


def _is_off(default: object) -> bool:
    return default is None or (isinstance(default, int | float) and default == 0)
