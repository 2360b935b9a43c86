"""The keywords that say what a call computes. Every function that takes a call takes all of them."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from attnparity.tensors import Array

MaskSource = Any
"""A boolean or additive tensor, a BlockMask, a function of (b, h, q_idx, kv_idx), or an expression."""


class Options(TypedDict, total=False):
    """The score is scaled, capped, given the bias and ALiBi, modified by `score_mod`, and then masked."""

    attn_mask: MaskSource
    """Boolean (True = visible) or added to the scores. It broadcasts to (batch, heads, Lq, Lk)."""
    mask_mod: MaskSource
    """A function of (b, h, q_idx, kv_idx), or an expression. An `attn_mask` or `block_mask` beside it must agree."""
    block_mask: MaskSource
    """FlexAttention's BlockMask."""
    mask_tensors: Mapping[str, Array] | None
    """The tensors that an expression names."""
    is_causal: bool
    """Also hides the keys past the diagonal."""
    window: Sequence[int | None] | None
    """(left, right): also hides the keys that lie further before or after the diagonal. None or -1 is open."""
    alignment: str | None
    """The diagonal of `is_causal` and `window`: "top-left" unless given, or "bottom-right"."""
    scale: float | None
    """1 / sqrt(head dim) by default."""
    softcap: float | None
    """Each scaled score s becomes softcap * tanh(s / softcap)."""
    alibi_slopes: Array | None
    """Broadcasts to (batch, heads). Subtracts slope * |q_idx + Lk - Lq - kv_idx| from each score."""
    score_mod: Callable[..., Array] | str | None
    """FlexAttention's function of (score, b, h, q_idx, kv_idx), or an expression."""
    score_tensors: Mapping[str, Array] | None
    """More tensors for that expression."""
    sinks: Array | None
    """One more score per head in the softmax's sum, with no value."""
    enable_gqa: bool
    """False refuses grouped heads, as PyTorch does."""
    layout: str
    """Of q, k, v, the output and their gradients: "bhsd" by default, "bshd" or "sbhd". Not of masks, nor of
    tensors that are packed or paged."""
    cu_seqlens_q: Array | None
    """Where each sequence starts, and the last ends. q and the output are then (tokens, heads, dim), and the LSE
    (heads, tokens). In masks and scores, `b` is the sequence, and positions count from its start."""
    cu_seqlens_k: Array | None
    """The same for k and v."""
    block_table: Array | None
    """(sequences, pages). k and v are then (pages, page size, KV heads, dim). It needs `kv_lengths`."""
    kv_lengths: Array | None
    """The keys in use of each sequence, paged or not."""
    q_descale: Array | float | None
    """A value is what q stores times this: a number, or (sequences, KV heads)."""
    k_descale: Array | float | None
    v_descale: Array | float | None
    dropout_p: float | None
    """Weights that are kept are scaled by 1 / (1 - p). It needs `dropout_mask`."""
    dropout_mask: Array | None
    """True where a weight was kept. It broadcasts to (batch, heads, Lq, Lk)."""


def require_valid(options: Options) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        advice = [f"; did you mean {known!r}?" for known in difflib.get_close_matches(name, Options.__annotations__, 1)]
        raise TypeError(f"got an unexpected keyword argument {name!r}{''.join(advice)}")
    is_causal = options.get("is_causal", False)
    if not (isinstance(is_causal, int) or type(is_causal).__name__ in ("bool", "bool_")):
        raise TypeError(f"is_causal must be True or False, got {type(is_causal).__name__}")
    for name in ("mask_tensors", "score_tensors"):
        if not isinstance(options.get(name), Mapping | None):
            raise TypeError(f"{name} must map names to tensors, got {type(options.get(name)).__name__}")
    if not isinstance(options.get("alignment"), str | None):
        raise TypeError(f'alignment must be "top-left" or "bottom-right", got {type(options["alignment"]).__name__}')
    expressions = [
        name for name in ("attn_mask", "mask_mod", "block_mask", "score_mod") if isinstance(options.get(name), str)
    ]
    if options.get("mask_tensors") and not expressions:
        raise ValueError("mask_tensors needs an expression that reads them, in mask_mod")
    if options.get("score_tensors") and "score_mod" not in expressions:
        raise ValueError("score_tensors needs an expression that reads them, in score_mod")


def is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def window_of(options: Options) -> list[int]:
    """With -1 for an open side."""
    window = options.get("window")
    sides = (None, None) if window is None else window
    if not (isinstance(sides, Sequence) and len(sides) == 2 and all(x is None or is_integer(x) for x in sides)):
        raise TypeError(f"window must be (left, right), two distances from the diagonal, got {window!r}")
    return [-1 if side is None else max(-(2**62), min(int(side), 2**62)) for side in sides]


def number(value: Any, name: str) -> float:
    try:
        if not isinstance(value, str | bytes | bool):
            return float(value)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise TypeError(f"{name} must be one number, got {type(value).__name__}")
