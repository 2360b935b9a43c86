"""The attention interface of Hugging Face's transformers."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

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


def _is_causal(module: Any, other: dict[str, Any]) -> bool:
    is_causal = other.get("is_causal")
    return bool(getattr(module, "is_causal", True) if is_causal is None else is_causal)


def _implied(diagonal: str, module: Any, q_len: int, other: dict[str, Any]) -> Options:
    """What a function makes of the module and the keywords, where it gets no mask of pairs."""
    is_causal = _is_causal(module, other)
    if diagonal == "top-left":
        return {"is_causal": is_causal and q_len > 1}
    window = other.get("sliding_window")
    return {"is_causal": is_causal, "alignment": diagonal, "window": (window - 1, window - 1) if window else None}


def _within_band(diagonals: Tensor, keys: Tensor, module: Any, other: dict[str, Any]) -> Tensor:
    """[batch, queries, keys], from the place of each query's diagonal and that of each key."""
    reach, diagonals, keys = other.get("sliding_window") or 2**40, diagonals.long()[:, :, None], keys[:, None]
    return (keys > diagonals - reach) & (keys < diagonals + (1 if _is_causal(module, other) else reach))


def _unpadded(mask: Tensor, q_len: int, kv_len: int, module: Any, other: dict[str, Any]) -> Tensor:
    """Padding is taken out before the call, so a window counts real tokens, and a query of padding gives 0."""
    real = mask.bool()[:, -kv_len:]
    places = real.cumsum(1)
    visible = _within_band(places[:, -q_len:], places, module, other) & real[:, None]
    visible = visible if q_len == 1 < kv_len else visible & real[:, -q_len:, None]
    return pad(visible, (0, kv_len - real.shape[1]))[:, None]  # A static cache is longer than its mask.


def _offsets(query: Tensor, kv_len: int, module: Any, other: dict[str, Any]) -> tuple[Tensor, Tensor] | str | None:
    """Of packed queries and keys; or the argument that may mean packing, and may not; or None."""
    (batch, _, q_len, _), positions = query.shape, other.get("position_ids")
    if other.get("cu_seq_lens_q") is not None:
        offsets: tuple[Any, Any] = other["cu_seq_lens_q"], other.get("cu_seq_lens_k")
        if offsets[1] is None or offsets[0].shape != offsets[1].shape:
            return "cu_seq_lens_q"
        # A sequence that runs on into the next row is no mask of this call.
        rows = torch.arange(1, batch, device=offsets[0].device)[:, None]
        return (
            offsets if ((offsets[0] == rows * q_len) & (offsets[1] == rows * kv_len)).any(1).all() else "cu_seq_lens_q"
        )
    if positions is None:
        return None
    is_flash = "flash" in str(getattr(getattr(module, "config", None), "_attn_implementation", ""))
    if batch == 1 and positions.shape == (1, kv_len) == (1, q_len) and (is_flash or _is_causal(module, other)):
        later = (positions[0, 1:] == positions.min()).nonzero()[:, 0] + 1
        return (pad(pad(later, (1, 0)), (0, 1), value=q_len),) * 2 if len(later) else None
    return "position_ids" if (positions.diff() < 0).any() else None


def _packed(offsets: tuple[Tensor, Tensor], query: Tensor, kv_len: int, module: Any, other: dict[str, Any]) -> Tensor:
    """The offsets run through the whole batch. Each sequence has its diagonal at its bottom right."""
    sequences, from_end = [], []
    for own, length in zip(offsets, (query.shape[2], kv_len), strict=True):
        tokens = torch.arange(len(query) * length, device=query.device).view(-1, length)
        sequences.append(torch.searchsorted(own.to(tokens), tokens, right=True))
        from_end.append(tokens - own.to(tokens)[sequences[-1].clamp(max=len(own) - 1)])
    is_own = (sequences[0][:, :, None] == sequences[1][:, None]) & (sequences[0] < len(offsets[0]))[:, :, None]
    return (is_own & _within_band(from_end[0], from_end[1], module, other))[:, None]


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
    elif diagonal == "bottom-right" and mask is not None and mask.ndim == 2:
        mask = _unpadded(mask, q_len, kv_len, module, other)
    elif diagonal is not None and mask is None:
        offsets = _offsets(query, kv_len, module, other) if diagonal == "bottom-right" else None
        if isinstance(offsets, tuple):
            mask = _packed(offsets, query, kv_len, module, other)
        else:
            options |= _implied(diagonal, module, q_len, other)
            unread = () if offsets is None else (offsets,)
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
