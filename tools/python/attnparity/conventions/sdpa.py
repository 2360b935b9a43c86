"""torch.nn.functional.scaled_dot_product_attention, and functions that add the keywords of `check` to it."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.conventions.convention import Convention, Written, declaring
from attnparity.conventions.stated import Stated, stating
from attnparity.conventions.writing.arguments import keywords_from
from attnparity.conventions.writing.case import REQUIRED, Case, Declared, on_the_cpu
from attnparity.conventions.writing.masks import as_block_mask, as_mask_mod

_MASK_FORMS = ("attn_mask", "block_mask", "mask_mod")
_TABLES = ("cu_seqlens_q", "cu_seqlens_k", "block_table", "kv_lengths")
_LISTED_TERMS = ("q_descale", "k_descale", "v_descale", "dropout_mask")
_TERMS = ("scale", "softcap", "sinks", "score_mod", "dropout_p", *_LISTED_TERMS)
LISTED_KEYWORDS = ("window", "alignment", *_TABLES, *_LISTED_TERMS)
"""To other people these names mean other things, so a function gets them only if `accepts` lists them."""


def read(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    mask_mod: Any = None,
    block_mask: Any = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    score_mod: Any = None,
    **other: Any,
) -> Stated:
    masks = {"attn_mask": attn_mask, "is_causal": is_causal, "mask_mod": mask_mod, "block_mask": block_mask}
    terms = {"scale": scale, "softcap": softcap, "sinks": sinks, "score_mod": score_mod}
    return stating((query, key, value), masks | terms, other, is_lenient=True, dropout=dropout_p)


TORCH_SIGNATURE = inspect.Signature(
    [each for each in inspect.signature(read).parameters.values() if each.kind is not each.KEYWORD_ONLY]
)
"""Of PyTorch's own function, which cannot be inspected. A wrapper of it may take more keywords."""


def _band(case: Case) -> dict[str, Any] | None:
    """The mask in `is_causal`, `window` and `alignment`, if those that are declared can state it."""
    for alignment in ("top-left", "bottom-right") if "alignment" in case.declared else (case.alignment,):
        for band in case.bands(alignment):
            is_causal = band.window == (-1, 0) and "is_causal" in case.declared
            if is_causal or "window" in case.declared:
                case.mask_is_said()
                keywords = {"is_causal": True} if is_causal else {"window": band.window}
                return keywords | case.if_declared(alignment=alignment)
    return None


def _attn_mask(case: Case, visible: Tensor) -> Tensor:
    case.mask_is_said()
    return case.bias(visible) if case.is_biased else case.mask(visible)


def _beside_causal(case: Case) -> dict[str, Any] | None:
    """The mask as `is_causal`, and an `attn_mask` that hides only the rest. None if it shows a later key."""
    q_len, kv_len = case.shape[2:]
    later = torch.ones(q_len, kv_len, dtype=torch.bool).triu(1 + (case.alignment != "top-left") * (kv_len - q_len))
    if (case.visible & later).any() or case.operands.stored.keys() & _TABLES:
        return None
    return {"is_causal": True, "attn_mask": _attn_mask(case, case.visible | later)}


def _mask_keywords(case: Case) -> dict[str, Any]:
    names = {name for name in _MASK_FORMS if case.declared.get(name) is REQUIRED}
    takes_both = {"is_causal", "attn_mask"} <= case.declared.keys() and names <= {"attn_mask"}
    if case.causal_beside_mask and takes_both and (both := _beside_causal(case)) is not None:
        return both
    if case.is_biased:
        names.add(case.keyword("a bias or ALiBi", "attn_mask"))
    elif case.rows.is_masked and not names:
        if (band := _band(case)) is not None:
            return band
        is_causal = any(band.window == (-1, 0) for band in case.bands())
        names.add(case.keyword(*["a causal mask", "is_causal"] if is_causal else ["this mask"], *_MASK_FORMS))
    if names:
        case.mask_is_said()
    forms = {
        "attn_mask": lambda: _attn_mask(case, case.visible),
        "block_mask": lambda: as_block_mask(case.visible, case.shape, case.device),
        "mask_mod": lambda: as_mask_mod(case.visible, case.shape, case.device),
    }
    return {name: forms[name]() for name in sorted(names)}  # type: ignore[no-untyped-call]


def _keywords(case: Case) -> dict[str, Any]:
    """All but the tables, which come with the operands."""
    written: dict[str, Any] = dict.fromkeys((*_MASK_FORMS, "is_causal", "window", "enable_gqa", *_TABLES))
    written |= case.if_declared(alignment="top-left" if case.declared.get("alignment") is not None else None)
    written |= _mask_keywords(case) | case.terms(**{name: name for name in _TERMS if name != "dropout_mask"})
    if "dropout_mask" in case.declared:
        written |= case.terms(dropout_mask="dropout_mask")
    return written | case.if_declared(enable_gqa=case.kv_heads != case.shape[1])


def keywords_for(problem: _core.Problem, declared: Declared, device: torch.device) -> dict[str, Any]:
    """For a dense call whose operands the caller has. Raises NotImplementedError if it needs another keyword."""
    with on_the_cpu():
        case = Case(problem, declared, device)
        return keywords_from(_keywords(case), case, SDPA.defaults)


def write(case: Case) -> Written:
    """The operands are as the case stores them, which is as `check` takes them."""
    written, operands = _keywords(case), case.operands
    for name in operands.stored.keys() & _TABLES:
        written[case.keyword("this storage", name)] = operands.stored[name].to(case.device, copy=True)
    q = case.batched("q") if operands.form("q") == "dense" else case.packed("q").tensors
    if operands.form("k") == "paged":
        return (*q, *case.paged().tensors), written
    return (*q, *(case.batched("kv") if operands.form("k") == "dense" else case.packed("kv").tensors)), written


SDPA = Convention(
    "sdpa",
    read,
    write=write,
    groups_heads="enable_gqa",
    features=declaring(
        score_mod="score_mod",
        packed="cu_seqlens_q cu_seqlens_k",
        paged="block_table",
        kv_lengths="kv_lengths",
        quantised_kv="k_descale",
        quantised_q="q_descale",
        dropout="dropout_p",
        dropout_mask="dropout_mask",
    ),
)
