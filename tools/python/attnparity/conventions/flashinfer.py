"""FlashInfer's single_prefill_with_kv_cache and single_decode_with_kv_cache.

Also a function that takes the arguments of a batch wrapper's `plan` and `run` together.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from attnparity.conventions.convention import Convention, Library, Written, out_and_lse
from attnparity.conventions.packing import is_uniform, offsets_of, queries_in_use, with_four_axes, without_padding
from attnparity.conventions.stated import Frame, Stated, stating, window_from
from attnparity.conventions.writing.bands import Band
from attnparity.conventions.writing.case import Case, Declared
from attnparity.torch_tensors import entries_in_use, is_quantised

_PAGE_TABLES = ("paged_kv_indptr", "paged_kv_indices", "paged_kv_last_page_len")
_TUNING = {
    "backend": "auto",
    "use_tensor_cores": False,
    "use_fp16_qk_reduction": False,
    "o_dtype": None,
    "rope_scale": None,  # These two act only on a pos_encoding_mode, which is unread.
    "rope_theta": None,
} | dict.fromkeys(["num_qo_heads", "num_kv_heads", "head_dim_qk", "head_dim_vo", "page_size"])


def _require_within(name: str, entries: Tensor, least: Any, most: int, meaning: str) -> None:
    """`check` would find these faults too, but name its own keywords."""
    for place in ((entries < least) | (entries > most)).nonzero()[:1, 0].tolist():
        raise ValueError(f"{name}[{place}] is {int(entries[place])}, but must be {meaning}")


def _require_offsets(name: str, offsets: Tensor | None, within: str, count: int) -> None:
    if offsets is not None:
        before = torch.nn.functional.pad(offsets[:-1], (1, 0))
        _require_within(name, offsets, before, count, f"from the entry before it to the length of {within}, {count}")


def _pages(pool: Tensor, offsets: Tensor, pages: Tensor, in_last_page: Tensor) -> dict[str, Any]:
    count, page_size = pool.shape[:2]
    if offsets.ndim != 1 or offsets[1:].shape != in_last_page.shape:
        raise ValueError("paged_kv_indptr must be a vector with one entry more than paged_kv_last_page_len")
    _require_offsets("paged_kv_indptr", offsets, "paged_kv_indices", len(pages))
    places = torch.arange(len(pages), device=pages.device)
    used = pages.where((places >= int(offsets[0])) & (places < int(offsets[-1])), 0)
    _require_within("paged_kv_indices", used, 0, count - 1, f"one of the cache's {count} pages")
    filled = in_last_page.where(offsets.diff() > 0, 1)
    _require_within("paged_kv_last_page_len", filled, 1, page_size, f"from 1 to the page size, {page_size}")
    rows = [pages[start:end] for start, end in pairwise(offsets.tolist())]
    lengths = ((offsets.diff() - 1) * page_size + in_last_page).where(offsets.diff() > 0, 0)
    return {"block_table": torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), "kv_lengths": lengths}


def _product(*factors: Any) -> Any:
    given = [factor for factor in factors if factor is not None]
    return math.prod(given) if given else None


def read(
    q: Tensor,
    k: Any = None,
    v: Any = None,
    *,
    causal: bool = False,
    custom_mask: Tensor | None = None,
    window_left: int = -1,
    sm_scale: float | None = None,
    logits_soft_cap: float | None = None,
    kv_layout: str = "NHD",
    pos_encoding_mode: str = "NONE",
    q_scale: float | None = None,
    k_scale: float | None = None,
    v_scale: float | None = None,
    scale_q: Tensor | None = None,
    scale_k: Tensor | None = None,
    scale_v: Tensor | None = None,
    sinks: Tensor | None = None,
    out: Tensor | None = None,
    paged_kv_cache: Any = None,
    qo_indptr: Tensor | None = None,
    kv_indptr: Tensor | None = None,
    paged_kv_indptr: Tensor | None = None,
    paged_kv_indices: Tensor | None = None,
    paged_kv_last_page_len: Tensor | None = None,
    **other: Any,
) -> Stated:
    """A single request has no batch axis, and in decode no axis of queries either."""
    if paged_kv_cache is not None:
        k, v = paged_kv_cache.unbind(1) if isinstance(paged_kv_cache, Tensor) else paged_kv_cache
    k, v = (x.transpose(-3, -2) for x in (k, v)) if kv_layout == "HND" else (k, v)
    options: dict[str, Any] = {"attn_mask": custom_mask}
    if paged_kv_indptr is not None and paged_kv_indices is not None and paged_kv_last_page_len is not None:
        options |= _pages(k, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len)
        qo_indptr = offsets_of(torch.ones_like(paged_kv_last_page_len)) if qo_indptr is None else qo_indptr
    frame: Frame | None
    if qo_indptr is None:
        frame = Frame(tuple(q.shape[:-1]), with_four_axes, 0 if q.ndim == 3 else None)
        q, k, v, options["layout"] = frame.pick(q), k[None], v[None], "bshd"
    else:
        _require_offsets("qo_indptr", qo_indptr, "q", len(q))
        _require_offsets("kv_indptr", kv_indptr, "k", len(k))
        q, options["cu_seqlens_q"], frame = queries_in_use(q, qo_indptr)
        k, v, options["cu_seqlens_k"] = without_padding(k, kv_indptr), without_padding(v, kv_indptr), kv_indptr
    by_group = None if scale_q is None else scale_q.reshape(k.shape[-2], -1)
    options |= {"q_descale": _product(q_scale, None if by_group is None else by_group[:, 0])}
    options |= {"k_descale": _product(k_scale, scale_k), "v_descale": _product(v_scale, scale_v)}
    options |= {"is_causal": causal and custom_mask is None, "window": window_from(max(window_left, -1), None)}
    options |= {"alignment": "bottom-right", "scale": sm_scale, "softcap": logits_soft_cap or None, "sinks": sinks}
    unread = {
        "pos_encoding_mode": pos_encoding_mode != "NONE",
        "kv_layout": kv_layout not in ("NHD", "HND"),
        "custom_mask": custom_mask is not None and qo_indptr is not None,
        "scale_q": by_group is not None and bool((by_group != by_group[:, :1]).any()),
    }
    return stating((q, k, v), options, other, _TUNING, unread, out=out, frame=frame)


def _is_stated(band: Band) -> bool:
    return band.right in (None, 0)


def _requests(case: Case) -> list[Written]:
    """A call for each sequence."""
    is_decode = "causal" not in case.declared and "custom_mask" not in case.declared
    if is_decode and case.shape[2] > 1:
        raise NotImplementedError("a function with no keyword causal is taken to decode one query")
    masks: list[Any] = [None] * case.shape[0]
    if "custom_mask" in case.declared and not any(map(_is_stated, case.bands(cuts="starts and ends"))):
        if (case.visible != case.visible[:, :1]).any():
            raise NotImplementedError("a custom_mask is the same for all heads")
        masks = [mask.contiguous() for mask in case.mask()[:, 0].expand(case.shape[0], -1, -1)]
        band = Band(None, None, (range(case.shape[3]),) * case.shape[0])
    else:
        band = case.band(_is_stated, cuts="starts and ends")
    (queries,), keys = case.packed("q").tensors, case.packed("kv", band).tensors
    qs = queries if is_decode else torch.unflatten(queries, 0, (case.shape[0], -1))
    ks, vs = (x.split_with_sizes(band.kv_lengths) for x in keys)
    return [_call(case, (qs[b], ks[b], vs[b]), {"custom_mask": x}, band, slice(b, b + 1)) for b, x in enumerate(masks)]


def _batch(case: Case) -> Written:
    band, queries = case.band(_is_stated, cuts="starts and ends"), case.packed("q")
    written = case.if_declared(num_qo_heads=case.shape[1], num_kv_heads=case.kv_heads)
    written |= case.if_declared(head_dim_qk=case.head_dim, head_dim_vo=case.value_dim)
    if "qo_indptr" in case.declared or set(case.operands.q_lengths) != {1}:
        written["qo_indptr"] = queries.offsets
    if "paged_kv_indices" not in case.declared:
        keys = case.packed("kv", band)
        return _call(case, queries.tensors + keys.tensors, written | {"kv_indptr": keys.offsets}, band)
    keys = case.paged(band)
    page_size, lengths = keys.tensors[0].shape[1], keys.lengths
    counts = (lengths + page_size - 1) // page_size
    assert keys.table is not None
    pages = keys.table[entries_in_use(keys.table, lengths, page_size)]
    written |= dict(zip(_PAGE_TABLES, (offsets_of(counts), pages, (lengths - 1) % page_size + 1), strict=True))
    return _call(case, queries.tensors + keys.tensors, written | case.if_declared(page_size=page_size), band)


def _is_batch(declared: Declared) -> bool:
    return bool(declared.keys() & {"qo_indptr", "paged_kv_indices"})


def _descales(case: Case, sequences: slice) -> dict[str, Any]:
    """A number where it can be one, and else one for each head."""
    written: dict[str, Any] = {}
    for name in "qkv":
        descale, number = case.term(f"{name}_descale"), f"{name}_scale"
        written |= dict.fromkeys([number, f"scale_{name}"])
        if descale is None:
            written[number] = 1.0 if case.requires(number) else None
            continue
        descale = descale[sequences]
        if is_uniform(descale) and number in case.declared:
            written[number] = float(descale.flatten()[0])
        elif is_quantised(case.operands.stored["q"]) and (descale == descale[0]).all():
            heads = case.shape[1] if name == "q" else case.kv_heads
            written[f"scale_{name}"] = descale[0].repeat_interleave(heads // case.kv_heads)
        else:
            raise NotImplementedError("FlashInfer has one descale for each tensor, or with an fp8 Q for each head")
    return written


def _call(
    case: Case, inputs: tuple[Tensor, ...], written: dict[str, Any], band: Band, sequences: slice = slice(None)
) -> Written:
    q, k, v = inputs
    k, v = (x.transpose(-3, -2) for x in (k, v)) if case.declared.get("kv_layout") == "HND" else (k, v)
    written = {"custom_mask": None, "pos_encoding_mode": None} | written | _descales(case, sequences)
    written |= {"causal": band.is_causal, "window_left": band.left}
    written |= case.terms(scale="sm_scale", softcap="logits_soft_cap", sinks="sinks")
    if q.dtype != case.dtype:
        written |= case.if_declared(o_dtype=case.dtype)
    return ((q,), written | {"paged_kv_cache": (k, v)}) if "paged_kv_cache" in case.declared else ((q, k, v), written)


def write(case: Case) -> Written | list[Written]:
    return _batch(case) if _is_batch(case.declared) else _requests(case)


def _results(returned: Any) -> tuple[Any, Tensor | None]:
    out, lse = out_and_lse(returned)
    return out, None if lse is None else (lse.double() * math.log(2)).to(lse.dtype).movedim(0, -1)


def _returning(out: Tensor, lse: Callable[[], Tensor], arguments: Mapping[str, Any]) -> Any:
    return (out, (lse() / math.log(2)).movedim(-1, 0).contiguous()) if arguments.get("return_lse") else out


def _features(declared: Declared) -> set[str]:
    features = {"packed", "kv_lengths"} if _is_batch(declared) else set()
    needs = {"paged": {"paged_kv_indices"}, "quantised_kv": {"k_scale"}, "quantised_q": {"q_scale", "scale_q"}}
    return features | {name for name, keywords in needs.items() if declared.keys() & keywords}


def _limits(case: Case) -> dict[str, object]:
    q, k, v = (case.operands.stored[name] for name in "qkv")
    return {
        "takes neither fp32 nor int8": bool({q.dtype, k.dtype} & {torch.float32, torch.int8}),
        "takes head dims of 64, 128 and 256": case.head_dim not in (64, 128, 256) or case.head_dim != case.value_dim,
        "takes tensors whose last axis is contiguous": any(x.stride(-1) != 1 for x in (q, k, v)),
        "takes a causal mask only with as many keys as queries": case.rows.has_empty_row,
        "takes no window with an fp8 Q": is_quantised(q) and all(band.left is not None for band in case.bands()),
    }


FLASHINFER = Convention(
    "flashinfer",
    read,
    results=_results,
    returning=_returning,
    write=write,
    layout=None,
    alignment="bottom-right",
    features=_features,
    has_backward=False,
    asks_for_lse={"return_lse": True},
    other_defaults=_TUNING,
    tuning=_TUNING,
    marks=lambda declared: "sm_scale" in declared and declared.keys() & {"kv_layout", "logits_soft_cap", "qo_indptr"},
    positional=lambda declared: 1 if "paged_kv_cache" in declared else 3,
    libraries=(Library(("flashinfer",), _limits),),
    watched={"flashinfer.prefill": "single_prefill_with_kv_cache", "flashinfer.decode": "single_decode_with_kv_cache"},
)
