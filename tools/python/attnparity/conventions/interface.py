"""The attention interface of Hugging Face's transformers."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from attnparity.conventions.convention import Convention
from attnparity.conventions.stated import Stated
from attnparity.masks.block_mask import is_block_mask
from attnparity.options import Options


def _with_bias(mask: Tensor | None, bias: Tensor | None) -> Tensor | None:
    if mask is None or bias is None:
        return bias if mask is None else mask
    if not mask.is_floating_point():
        return torch.where(mask, bias, -math.inf)
    hidden = mask <= torch.finfo(mask.dtype).min
    added = mask.masked_fill(hidden, 0)
    total = bias.to(torch.promote_types(bias.dtype, torch.float32)) + added if added.any() else bias
    return torch.where(hidden, -math.inf, total)


def _implied(diagonal: str, module: Any, q_len: int, other: dict[str, Any]) -> Options:
    """What a function makes of the module and the keywords, where it gets no mask of pairs."""
    is_causal = other.get("is_causal")
    is_causal = bool(getattr(module, "is_causal", True) if is_causal is None else is_causal)
    if diagonal == "top-left":
        return {"is_causal": is_causal and q_len > 1}
    window = other.get("sliding_window")
    return {"is_causal": is_causal, "alignment": diagonal, "window": (window - 1, window - 1) if window else None}


def _read(
    diagonal: str | None,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any = None,
    **other: Any,
) -> Stated:
    """`diagonal` is that of the mask which the function implies, or None if it implies none."""
    mask, (q_len, kv_len) = attention_mask, (query.shape[2], key.shape[2])
    sinks, bias = other.get("s_aux"), other.get("position_bias")
    options: Options = {"scale": other.get("scaling"), "softcap": other.get("softcap")}
    options["sinks"] = None if sinks is None else sinks.reshape(-1)
    unread: tuple[str, ...] = ()
    if is_block_mask(mask):
        mask, options["block_mask"] = None, mask
    elif diagonal == "bottom-right" and mask is not None and mask.ndim == 2:  # Of padding, whose queries give 0.
        options |= _implied(diagonal, module, q_len, other)
        real = mask.bool()[:, -kv_len:]
        mask = real[:, None, None] & (real[:, None, -q_len:, None] if q_len == kv_len else True)
    elif diagonal is not None and mask is None:
        options |= _implied(diagonal, module, q_len, other)
        positions = other.get("position_ids")
        is_packed = other.get("cu_seq_lens_q") is not None or (positions is not None and (positions.diff() < 0).any())
        unread = ("position_ids",) if is_packed and diagonal == "bottom-right" else ()
    elif mask is not None:
        mask = mask[..., :kv_len] if mask.is_floating_point() else mask[..., :kv_len].bool()
    total = _with_bias(mask, bias)
    if "block_mask" in options and total is not None:
        options["score_mod"], options["score_tensors"] = (
            "score + added[b, h, q_idx, kv_idx]",
            {"added": total.expand(*query.shape[:3], kv_len)},
        )
    else:
        options["attn_mask"] = total
    return Stated(query, key, value, options, other.get("dropout") or 0.0, unread)


INTERFACE = Convention(
    "transformers",
    partial(_read, "bottom-right"),
    q_position=1,
    returning=lambda out, lse, arguments: (out, None),
    turned=lambda out: out.transpose(1, 2),
)
"""FlashAttention's wrapper, and any function that is not of transformers' own."""

INTERFACE_SDPA = replace(INTERFACE, read=partial(_read, "top-left"))
INTERFACE_EAGER = replace(INTERFACE, read=partial(_read, None))
"""Also FlexAttention's wrapper."""
