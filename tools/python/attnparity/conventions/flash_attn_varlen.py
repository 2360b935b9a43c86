"""flash_attn_varlen_func of FlashAttention 2, 3 and 4, and of vLLM's fork."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torch import Tensor

from attnparity.conventions import flash_attn
from attnparity.conventions.convention import Written, declaring
from attnparity.conventions.packing import queries_in_use, without_padding
from attnparity.conventions.stated import Stated
from attnparity.conventions.writing.bands import Band
from attnparity.conventions.writing.case import Case, Tokens


def read(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    *shared: Any,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    block_table: Tensor | None = None,
    page_table: Tensor | None = None,
    **other: Any,
) -> Stated:
    """Without offsets, which only FlashAttention 4 allows, an operand has a batch axis."""
    table, frame = page_table if block_table is None else block_table, None
    if cu_seqlens_q is not None:
        q, cu_seqlens_q, frame = queries_in_use(q, cu_seqlens_q, seqused_q)
    elif seqused_q is not None:
        other["seqused_q"] = seqused_q
    if table is None:
        k, v = without_padding(k, cu_seqlens_k), without_padding(v, cu_seqlens_k)
    elif cu_seqlens_k is not None:
        seqused_k, cu_seqlens_k = cu_seqlens_k.diff() if seqused_k is None else seqused_k, None
    storage = {"cu_seqlens_q": cu_seqlens_q, "cu_seqlens_k": cu_seqlens_k, "kv_lengths": seqused_k}
    storage |= {"block_table": table}
    layout = {"layout": "bshd"} if cu_seqlens_q is None or (table is None and cu_seqlens_k is None) else {}
    return flash_attn.state((q, k, v), storage | layout, {"frame": frame}, *shared, **other)


def key_tokens(case: Case, band: Band, table: str, offsets: str) -> tuple[Tokens, dict[str, Any]]:
    """K and V, with the keywords that find each sequence's. `table` has that keyword's spellings."""
    takes_lengths = "seqused_k" in case.declared
    written: dict[str, Any] = dict.fromkeys([*table.split(), "seqused_k"])
    takes_only_pages = case.requires(*table.split()) or (
        offsets not in case.declared and any(name in case.declared for name in table.split())
    )
    if case.operands.form("k") == "paged" or takes_only_pages:
        keys = case.paged(band)
        written[case.keyword("a pool of pages", *table.split())] = keys.table
        needs_offsets = not takes_lengths or case.requires(offsets)
        return keys, written | {
            offsets: keys.offsets if needs_offsets else None,
            **case.if_declared(seqused_k=keys.lengths),
        }
    has_gaps = case.operands.form("k") == "packed" and case.operands.kv_room != band.kv_lengths
    if has_gaps and takes_lengths and not any(span.start for span in band.keys):
        keys = case.packed("kv")
        return keys, written | {offsets: keys.offsets, "seqused_k": case.integers(band.kv_lengths)}
    keys = case.packed("kv", band)
    return keys, written | {offsets: keys.offsets, "seqused_k": keys.lengths if case.requires("seqused_k") else None}


def write(case: Case) -> Written:
    band = case.band(cuts="starts and ends")
    queries = case.packed("q")
    keys, written = key_tokens(case, band, "block_table page_table", "cu_seqlens_k")
    written |= {"cu_seqlens_q": queries.offsets} | flash_attn.keywords(case, band)
    written |= case.if_declared(max_seqlen_q=queries.longest, max_seqlen_k=keys.longest)
    return (*queries.tensors, *keys.tensors), written


FLASH_ATTN_VARLEN = replace(
    flash_attn.FLASH_ATTN,
    name="flash_attn_varlen",
    read=read,
    write=write,
    layout=None,
    features=declaring(packed="", kv_lengths="", paged="block_table page_table", **flash_attn.FEATURES),
    marks=lambda declared: "cu_seqlens_q" in declared,
    watched=dict.fromkeys(flash_attn.MODULES, "flash_attn_varlen_func"),
)
