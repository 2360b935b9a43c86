"""unified_attention, vLLM's Triton kernel."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from attnparity.conventions.convention import Convention, Library, Written, declaring
from attnparity.conventions.packing import is_uniform, queries_in_use
from attnparity.conventions.stated import Stated, stating, window_from
from attnparity.conventions.writing.bands import Band
from attnparity.conventions.writing.case import Case
from attnparity.torch_tensors import is_quantised

_UNSCALED, _SCALED_PER_TENSOR = 0, 1  # Of its KVQuantMode.
_DESCALES = ("q_descale", "k_descale", "v_descale")
_TUNING = {
    "seq_threshold_3D": None,
    "num_par_softmax_segments": None,
    "softmax_segm_output": None,
    "softmax_segm_max": None,
    "softmax_segm_expsum": None,
    "use_td": False,
    "window_aware_segments": True,
    "mm_prefix_clamp_sliding_window": False,  # It acts only on mm_prefix_range, which is unread.
}


def read(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    cu_seqlens_q: Tensor,
    max_seqlen_q: int | None = None,
    seqused_k: Tensor | None = None,
    max_seqlen_k: int | None = None,
    softmax_scale: float | None = None,
    causal: bool | Tensor = True,
    window_size: tuple[int, int] = (-1, -1),
    block_table: Tensor | None = None,
    softcap: float = 0.0,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    *,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    kv_quant_mode: int | None = None,
    chunk_lookback: int = -1,
    **other: Any,
) -> Stated:
    """Releases before `kv_quant_mode` apply the descales to every fp8 tensor, and none applies them to another."""
    q, cu_seqlens_q, frame = queries_in_use(q, cu_seqlens_q)
    is_causal = bool(causal.all() if isinstance(causal, Tensor) else causal)
    left = max(window_size[0], -1)
    given = zip(_DESCALES, (q, k, v), (q_descale, k_descale, v_descale), strict=True)
    descales = {name: x for name, own, x in given if is_quantised(own) and kv_quant_mode != _UNSCALED}
    options: dict[str, Any] = {"is_causal": is_causal, "window": window_from(left, -1 if is_causal else left)}
    options |= {"alignment": "bottom-right", "scale": softmax_scale, "softcap": softcap if softcap > 0 else None}
    options |= {"cu_seqlens_q": cu_seqlens_q, "block_table": block_table, "kv_lengths": seqused_k}
    options |= {name: x.flatten()[0].item() if isinstance(x, Tensor) else x for name, x in descales.items()}
    unread = {name: not is_uniform(x) for name, x in descales.items()} | {
        "causal": isinstance(causal, Tensor) and not is_uniform(causal),
        "alibi_slopes": alibi_slopes is not None and not _alibi_is_plain(is_causal, sinks is not None),
        "kv_quant_mode": kv_quant_mode not in (None, _UNSCALED, _SCALED_PER_TENSOR),
        "chunk_lookback": chunk_lookback > -1 and left > -1,
    }
    options |= {"alibi_slopes": alibi_slopes, "sinks": sinks}
    return stating((q, k, v), options, other, _TUNING, unread, out=out, frame=frame)


def _alibi_is_plain(is_causal: bool, has_sinks: bool) -> bool:
    """It adds slope x (key - context). Up to the diagonal that is ALiBi and a constant, which a sink would notice."""
    return is_causal and not has_sinks


def _is_symmetric(band: Band) -> bool:
    return band.left == band.right


def write(case: Case) -> Written:
    band = case.band(lambda band: band.is_causal, _is_symmetric, cuts="starts and ends")
    queries, keys = case.packed("q"), case.paged(band)
    written = case.terms(scale="softmax_scale", softcap="softcap", alibi_slopes="alibi_slopes", sinks="sinks")
    written |= case.terms(**{name: name for name in _DESCALES})
    if not is_quantised(queries.tensors[0]):
        written["q_descale"] = None  # vLLM always gives the other two, but some releases refuse this one.
    if (slopes := written["alibi_slopes"]) is not None and (
        slopes.ndim > 1 or not _alibi_is_plain(band.is_causal, case.has("sinks"))
    ):
        raise NotImplementedError("vLLM's ALiBi is causal, has one slope for each head, and takes no sinks")
    if not all(is_uniform(written[name]) for name in _DESCALES):
        raise NotImplementedError("vLLM has one descale for each tensor")
    if is_quantised(keys.tensors[0]):
        written |= {
            name: case.unit_descale()
            for name, own in zip(_DESCALES, (*queries.tensors, *keys.tensors), strict=True)
            if is_quantised(own) and written[name] is None and name in case.declared
        } | case.if_declared(kv_quant_mode=_SCALED_PER_TENSOR)
    written |= {"causal": band.is_causal, "window_size": None if band.left is None else band.window}
    written |= {"cu_seqlens_q": queries.offsets, "seqused_k": keys.lengths, "block_table": keys.table}
    written |= case.if_declared(max_seqlen_q=queries.longest, max_seqlen_k=keys.longest)
    if "out" in case.declared:
        written["out"] = case.output_for(queries.tensors[0])
    return (*queries.tensors, *keys.tensors), written


def _limits(case: Case) -> dict[str, object]:
    return {
        "takes one head dim": case.head_dim != case.value_dim,
        "takes a q whose last axis is contiguous": case.operands.stored["q"].stride(-1) != 1,
    }


VLLM_UNIFIED = Convention(
    "vllm_unified",
    read,
    returning=lambda out, lse, arguments: None,
    write=write,
    layout=None,
    alignment="bottom-right",
    features=declaring(packed="", kv_lengths="", paged="", quantised_kv="k_descale", quantised_q="q_descale"),
    has_backward=False,
    defines_empty_rows=False,
    other_defaults=_TUNING,
    tuning=_TUNING,
    marks=lambda declared: (
        {"out", "cu_seqlens_q", "seqused_k", "block_table"} <= declared.keys() and "cu_seqlens_k" not in declared
    ),
    libraries=(Library(("vllm",), _limits),),
    watched={f"{root}.attention.ops.triton_unified_attention": "unified_attention" for root in ("vllm", "vllm.v1")},
)
