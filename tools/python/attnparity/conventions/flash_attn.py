"""flash_attn_func of FlashAttention 2, 3 and 4, and what the library's other calls share with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from attnparity.conventions.convention import Convention, Library, Written, declaring, defaults_of, out_and_lse
from attnparity.conventions.packing import descales_in_use
from attnparity.conventions.stated import Stated, stating, window_from
from attnparity.conventions.writing.bands import Band
from attnparity.conventions.writing.case import Case, Declared

TUNING = {
    "deterministic": False,
    "num_splits": 1,
    "pack_gqa": None,
    "sm_margin": 0,
    "scheduler_metadata": None,
    "disable_scheduler_metadata": False,
    "min_seqlen_k": None,
    "seqlen_k_per_split": None,
    "config": None,
    "gather_bwd_token_chunk": None,
    "fa_version": 2,
}
ASKS_FOR_LSE = {"return_lse": True, "return_softmax_lse": True, "return_attn_probs": True}
CONTIGUOUS_CACHE = "takes a cache whose last axis is contiguous"
FEATURES = {"quantised_kv": "k_descale", "quantised_q": "q_descale", "dropout": "dropout_p"}


def _lse_caveat(has_alibi: bool, is_causal: bool) -> str:
    """With a window too, which the library drops once it reaches every key."""
    return "under causal ALiBi, which FlashAttention shifts" if has_alibi and is_causal else ""


def state(
    inputs: tuple[Tensor, Tensor, Tensor],
    storage: Mapping[str, Any],
    fields: Mapping[str, Any],
    /,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int | None, int | None] | None = (-1, -1),
    softcap: float | None = 0.0,
    alibi_slopes: Tensor | None = None,
    *,
    learnable_sink: Tensor | None = None,
    s_aux: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    out: Tensor | None = None,
    cp_world_size: int = 1,
    **other: Any,
) -> Stated:
    """The keywords that all its calls have. `s_aux`, `out` and `cp_world_size` are those of vLLM's fork."""
    window = window_from(*window_size or (None, None))
    descales, unread = descales_in_use(inputs, q_descale, k_descale, v_descale)
    options: dict[str, Any] = {"is_causal": causal, "window": window, "alignment": "bottom-right"}
    options |= {"scale": softmax_scale, "softcap": softcap or None, "alibi_slopes": alibi_slopes}
    options |= {"sinks": s_aux if learnable_sink is None else learnable_sink, **descales, **storage}
    return stating(
        inputs,
        options,
        other,
        TUNING,
        unread | {"cp_world_size": cp_world_size != 1},
        dropout=dropout_p,
        out=out,
        lse_caveat=_lse_caveat(alibi_slopes is not None, causal or (window is not None and window[1] == 0)),
        **fields,
    )


def read(q: Tensor, k: Tensor, v: Tensor, *shared: Any, **other: Any) -> Stated:
    return state((q, k, v), {"layout": "bshd"}, {}, *shared, **other)


def band_keywords(case: Case, band: Band) -> dict[str, Any]:
    """FlashAttention 4 writes an open side as None, and its default shows that."""
    is_causal = band.is_causal and "causal" in case.declared
    if band.left is None and (is_causal or band.right is None):
        return {"causal": is_causal, "window_size": None}
    name = case.keyword(*("a causal mask", "causal") if band.window == (-1, 0) else ("a window",), "window_size")
    return {"causal": is_causal, name: (band.left, band.right) if case.declared[name] == (None, None) else band.window}


def keywords(case: Case, band: Band) -> dict[str, Any]:
    case.lse_caveat = _lse_caveat(case.has("alibi_slopes"), band.window[1] == 0)
    return band_keywords(case, band) | case.terms(
        scale="softmax_scale",
        softcap="softcap",
        alibi_slopes="alibi_slopes",
        sinks="learnable_sink s_aux",
        dropout_p="dropout_p",
        q_descale="q_descale",
        k_descale="k_descale",
        v_descale="v_descale",
    )


def write(case: Case) -> Written:
    return case.batched(), keywords(case, case.band())


def returning(out: Tensor, lse: Callable[[], Tensor], arguments: Mapping[str, Any]) -> Any:
    """The versions are told apart by the parameters that only they have."""
    if "return_lse" in arguments:
        return out, lse() if arguments["return_lse"] or out.requires_grad else None
    if arguments.get("return_softmax_lse"):
        return (out, lse(), None, None) if "page_table" in arguments else (out, lse())
    if arguments.get("return_attn_probs"):
        return (out, lse(), out.new_empty(0)) if "dropout_p" in arguments else (out, lse())
    return out


def shared_limits(case: Case) -> dict[str, object]:
    q, k, v = (case.operands.stored[name] for name in "qkv")
    return {
        "takes neither fp32 nor int8": q.dtype in (torch.float32, torch.int8),
        "takes q, k and v of one dtype": not q.dtype == k.dtype == v.dtype,
        "takes head dims that are multiples of 16 bytes": any(x.shape[-1] * x.element_size() % 16 for x in (q, v)),
        CONTIGUOUS_CACHE: case.operands.form("k") == "paged" and k.stride(-1) != 1,
    }


def limits_of_2(case: Case) -> dict[str, object]:
    is_paged = case.operands.form("k") == "paged"
    return shared_limits(case) | {
        "takes one head dim, of at most 256": case.head_dim != case.value_dim or case.head_dim > 256,
        "takes pages of a multiple of 256 keys": is_paged and case.operands.stored["k"].shape[1] % 256,
        "takes no dropout beside a softcap": case.has("dropout_p") and case.has("softcap"),
    }


def _limits_of_later(case: Case) -> dict[str, object]:
    return shared_limits(case) | {
        "takes no fp8 e5m2": case.operands.stored["q"].dtype == torch.float8_e5m2,
        "takes head dims of at most 256": max(case.head_dim, case.value_dim) > 256,
        "takes unequal head dims only as (192, 128)": (case.head_dim, case.value_dim)
        not in ((case.head_dim, case.head_dim), (192, 128)),
    }


MODULES = ("flash_attn.flash_attn_interface", "flash_attn_interface", "flash_attn.cute.interface")
LIBRARIES = (
    Library(("flash_attn.flash_attn_interface",), limits_of_2),
    Library(("flash_attn_interface", "flash_attn_3", "fa3_fwd_interface", "flash_attn.cute"), _limits_of_later),
)


def _marks(declared: Declared) -> bool:
    """A `window_size` that is one number means something else."""
    return {"softmax_scale", "window_size"} <= declared.keys() and not isinstance(declared["window_size"], int)


FLASH_ATTN = Convention(
    "flash_attn",
    read,
    results=out_and_lse,
    returning=returning,
    write=write,
    layout="bshd",
    alignment="bottom-right",
    features=declaring(**FEATURES),
    asks_for_lse=ASKS_FOR_LSE,
    other_defaults=defaults_of(state) | TUNING,
    tuning={*TUNING, "out"},
    marks=_marks,
    libraries=LIBRARIES,
    watched=dict.fromkeys(MODULES, "flash_attn_func"),
)
