"""xformers.ops.memory_efficient_attention, and its forms that add the LSE."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import torch
from torch import Tensor

from attnparity.conventions.convention import Convention, Library, Written, out_and_lse
from attnparity.conventions.stated import Frame, Stated, stating
from attnparity.conventions.writing.case import Case, Declared
from attnparity.torch_tensors import is_plain

_ALIGNED_KEYS = 8
_TUNING = {"op": None, "output_dtype": None}
# Each class's diagonal, if it is causal. Only these very classes are read, as a subclass may hide other keys.
_DIAGONALS = {
    "LowerTriangularMask": "top-left",
    "LowerTriangularMaskWithTensorBias": "top-left",
    "LowerTriangularFromBottomRightMask": "bottom-right",
    "LowerTriangularFromBottomRightLocalAttentionMask": "bottom-right",
    "LocalAttentionFromBottomRightMask": None,
    "BlockDiagonalMask": None,
    "BlockDiagonalCausalMask": "top-left",
    "BlockDiagonalCausalLocalAttentionMask": "top-left",
    "BlockDiagonalCausalFromBottomRightMask": "bottom-right",
    "BlockDiagonalCausalLocalAttentionFromBottomRightMask": "bottom-right",
    "BlockDiagonalPaddedKeysMask": None,
    "BlockDiagonalLocalAttentionPaddedKeysMask": None,
    "BlockDiagonalCausalWithOffsetPaddedKeysMask": "bottom-right",
    "BlockDiagonalCausalLocalAttentionPaddedKeysMask": "bottom-right",
    "PagedBlockDiagonalPaddedKeysMask": None,
    "PagedBlockDiagonalCausalWithOffsetPaddedKeysMask": "bottom-right",
}


def _options_of(bias: Any) -> dict[str, Any]:
    diagonal = _DIAGONALS[type(bias).__name__]
    options = {"is_causal": diagonal is not None, "alignment": diagonal or "bottom-right"}
    options["attn_mask"] = getattr(bias, "_bias", None)
    if hasattr(bias, "_window_size"):
        options["window"] = (bias._window_size - 1, 0)
    elif hasattr(bias, "window_left"):
        options["window"] = (bias.window_left, bias.window_right)
    if hasattr(bias, "q_seqinfo"):
        options |= {"cu_seqlens_q": bias.q_seqinfo.seqstart, "kv_lengths": getattr(bias.k_seqinfo, "seqlen", None)}
        is_paged = hasattr(bias, "block_tables")
        options |= {"block_table": bias.block_tables} if is_paged else {"cu_seqlens_k": bias.k_seqinfo.seqstart}
    return options


def _with_one_axis_of_heads(x: Tensor) -> Tensor:
    return x[:, :, None] if x.ndim == 3 else x.flatten(2, -2)


def read(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Any = None,
    p: float = 0.0,
    scale: float | None = None,
    **other: Any,
) -> Stated:
    """There may be no axis of heads, or two, in which K and V are expanded. A packed call has a batch of 1."""
    is_class = type(attn_bias).__name__ in _DIAGONALS
    options = _options_of(attn_bias) if is_class else {"attn_mask": attn_bias if is_plain(attn_bias) else None}
    if (bias := options["attn_mask"]) is not None and query.ndim != 4:
        options["attn_mask"] = bias[:, None] if query.ndim == 3 else bias.flatten(1, 2)
    is_packed = "cu_seqlens_q" in options

    def pick(x: Tensor) -> Tensor:
        return _with_one_axis_of_heads(x)[0] if is_packed else _with_one_axis_of_heads(x)

    if "block_table" in options and key.ndim == 5 and key.stride(3) == value.stride(3) == 0:
        key, value = key[:, :, :, 0], value[:, :, :, 0]  # A pool is too large to write out.
    q, k, v = pick(query), pick(key), pick(value)
    if "block_table" in options:
        k, v = (torch.unflatten(x, 0, (-1, attn_bias.page_size)) for x in (k, v))
    unread = {"attn_bias": not (is_class or attn_bias is None or is_plain(attn_bias))}
    options |= {"scale": scale, "layout": None if is_packed else "bshd"}
    return stating((q, k, v), options, other, _TUNING, unread, dropout=p, frame=Frame(tuple(query.shape[:-1]), pick, 1))


def _classes() -> Any:
    """Without xformers there are none, and a function can only be given tensors."""
    return importlib.util.find_spec("xformers") and importlib.import_module("xformers.ops.fmha.attn_bias")


def _dense_class(case: Case, classes: Any) -> Any:
    if any(band.window == (-1, 0) for band in case.bands("top-left")):
        return classes.LowerTriangularMask()
    for band in case.bands("bottom-right"):
        if band.is_causal:
            causal = classes.LowerTriangularFromBottomRightMask()
            return causal if band.left is None else causal.make_local_attention(band.left + 1)
        if band.left is not None and band.right is not None:
            return classes.LocalAttentionFromBottomRightMask(band.left, band.right)
    return None


def _dense_bias(case: Case) -> Any:
    if not (case.is_biased or case.rows.is_masked):
        return None
    case.mask_is_said()
    if not case.is_biased and _classes() and (bias := _dense_class(case, _classes())) is not None:
        return bias
    bias, keys = case.bias(case.visible), case.shape[3]
    return bias.new_full((*case.shape[:3], keys + -keys % _ALIGNED_KEYS), torch.nan)[..., :keys].copy_(bias)


def _packed(case: Case, classes: Any) -> Written:
    """Its packed masks are causal or hide nothing, and the paged ones have no window."""
    packed = case.packed("q")
    lengths, queries = packed.lengths.tolist(), packed.tensors
    if case.operands.form("k") == "paged":
        band = case.band(lambda band: band.window in ((-1, -1), (-1, 0)))
        keys = case.paged(band)
        name = f"PagedBlockDiagonal{'CausalWithOffset' * band.is_causal}PaddedKeysMask"
        page_size = keys.tensors[0].shape[1]
        bias = getattr(classes, name).from_seqlens(lengths, band.kv_lengths, keys.table, page_size, device=case.device)
        return [x[None] for x in (*queries, *(pool.flatten(0, 1) for pool in keys.tensors))], {"attn_bias": bias}
    band = case.band(lambda band: band.is_causal or band.window == (-1, -1))
    bias = classes.BlockDiagonalMask.from_seqlens(lengths, band.kv_lengths, device=case.device)
    if band.is_causal:
        bias = (
            bias.make_causal_from_bottomright()
            if band.left is None
            else bias.make_local_attention_from_bottomright(band.left + 1)
        )
    return [x[None] for x in (*queries, *case.packed("kv", band).tensors)], {"attn_bias": bias}


def write(case: Case) -> Written:
    if case.operands.form("q") == case.operands.form("k") == "dense" and "kv_lengths" not in case.operands.stored:
        inputs, written = case.batched(), {"attn_bias": _dense_bias(case)}
    else:
        inputs, written = _packed(case, _classes())  # type: ignore[assignment]
    return inputs, written | case.terms(scale="scale", dropout_p="p")


def _features(declared: Declared) -> set[str]:
    packs = "attn_bias" in declared and _classes()
    return ({"packed", "paged", "kv_lengths"} if packs else set()) | ({"dropout"} if "p" in declared else set())


def _limits(case: Case) -> dict[str, object]:
    return {"takes a bias only in q's dtype": case.is_biased and case.bias().dtype != case.dtype}


XFORMERS = Convention(
    "xformers",
    read,
    results=out_and_lse,
    write=write,
    layout="bshd",
    alignment="bottom-right",
    features=_features,
    groups_heads=False,
    defines_empty_rows=False,
    other_defaults=_TUNING,
    tuning=_TUNING,
    marks=lambda declared: {"attn_bias", "p"} <= declared.keys(),
    libraries=(Library(("xformers", "mslk"), _limits),),
    watched={"xformers.ops.fmha": "memory_efficient_attention"},
)
