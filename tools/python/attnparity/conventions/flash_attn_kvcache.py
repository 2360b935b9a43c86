"""flash_attn_with_kvcache of FlashAttention 2 and 3."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from attnparity.conventions import flash_attn
from attnparity.conventions.convention import Library, Written, declaring
from attnparity.conventions.packing import queries_in_use, without_padding
from attnparity.conventions.stated import Slots, Stated
from attnparity.conventions.writing.bands import Band
from attnparity.conventions.writing.case import Case
from attnparity.torch_tensors import bits, entries_in_use


def _slots(table: Tensor, page_size: int, starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """The page and the place in it of these keys of each sequence, end to end."""
    if ((starts < 0) | (ends < starts) | (ends > table.shape[1] * page_size)).any():
        raise ValueError(f"each sequence's keys must lie within the {table.shape[1] * page_size} slots of its cache")
    places = torch.cat([torch.arange(i, j) for i, j in zip(starts.tolist(), ends.tolist(), strict=True)])
    places = places.to(table.device)
    sequences = torch.arange(len(table), device=table.device).repeat_interleave(ends - starts)
    return table[sequences, places // page_size].long(), places % page_size


def _gathered(held: Slots, counts: Tensor, new: Tensor | None, added: Tensor) -> Tensor:
    """Each sequence's old keys and then its new ones, as a pool with one page for each."""
    cache, old = held.cache, held.values.split_with_sizes(counts.tolist())
    fresh = [x[:0] for x in old] if new is None else bits(new).split_with_sizes(added.tolist())
    pool = bits(cache.new_zeros(len(counts), max(int((counts + added).max()), 1), *cache.shape[2:]))
    for page, tokens in zip(pool, map(torch.cat, zip(old, fresh, strict=True)), strict=True):
        page[: len(tokens)] = tokens
    return pool.view(cache.dtype)


def read(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    *,
    cache_seqlens: Tensor | int | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    page_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    max_seqlen_q: int | None = None,
    rotary_interleaved: bool = True,
    **other: Any,
) -> Stated:
    """A cache with no table is a pool with one page for each sequence. `cache_seqlens` counts the left padding too."""
    frame, table, appends, held = None, page_table if block_table is None else block_table, [], []
    if cu_seqlens_q is not None:
        q, cu_seqlens_q, frame = queries_in_use(q, cu_seqlens_q)
    batch = len(q) if cu_seqlens_q is None else len(cu_seqlens_q) - 1
    own_pages = torch.arange(batch, dtype=torch.int32, device=q.device)[:, None]
    is_dense = table is None and cache_batch_idx is None and len(k_cache) == batch and cu_seqlens_q is None
    if cache_batch_idx is not None:
        table = cache_batch_idx[:, None] if table is None else table[cache_batch_idx]
    table = own_pages if table is None else table
    room = table.shape[1] * k_cache.shape[1]
    ends = torch.as_tensor(room if cache_seqlens is None else cache_seqlens, device=q.device).expand(batch)
    if k is not None and v is not None:
        added = torch.full_like(ends, k.shape[1]) if cu_seqlens_k_new is None else cu_seqlens_k_new.diff()
        k, v = (without_padding(x.flatten(0, -3), cu_seqlens_k_new) for x in (k, v))
        slots = _slots(table, k_cache.shape[1], ends, ends + added)
        appends = [Slots("k_cache", k_cache, slots, k), Slots("v_cache", v_cache, slots, v)]
    elif k is None and v is None:
        added = torch.zeros_like(ends)
    else:
        raise ValueError("k and v must be given together")
    if appends or cache_leftpad is not None:
        starts = torch.zeros_like(ends) if cache_leftpad is None else cache_leftpad
        slots = _slots(table, k_cache.shape[1], starts, ends)
        held = [Slots(name, x, slots, bits(x)[slots]) for name, x in (("k_cache", k_cache), ("v_cache", v_cache))]
        k_cache, v_cache = (_gathered(old, ends - starts, new, added) for old, new in zip(held, (k, v), strict=True))
        table, ends = own_pages, ends - starts + added
    storage = {"cu_seqlens_q": cu_seqlens_q, "block_table": None if is_dense else table, "kv_lengths": ends.int()}
    layout = {"layout": "bshd"} if cu_seqlens_q is None else {}
    fields = {"frame": frame, "appends": tuple(appends), "held": tuple(held)}
    return flash_attn.state((q, k_cache, v_cache), storage | layout, fields, **other)


def _appended(case: Case, band: Band, caches: tuple[Tensor, ...], table: Tensor | None) -> dict[str, Any]:
    """The queries' own keys, for the call to write. Not to a page that is shared, nor where a mask hides nothing."""
    count, ends = case.shape[2], case.integers([span.stop for span in band.keys])
    is_step = band.window != (-1, -1) and case.operands.form("q") == "dense" and count < min(band.kv_lengths)
    if not (is_step and {"k", "v", "cache_seqlens"} <= case.declared.keys() and case.layout == "bshd"):
        return {}
    table = case.integers(range(len(ends)))[:, None] if table is None else table
    slots = _slots(table, caches[0].shape[1], ends - count, ends)
    pages = table[entries_in_use(table, ends, caches[0].shape[1])]
    is_shared = torch.isin(pages, slots[0]).sum() > len(set(slots[0].tolist()))
    if is_shared or any(0 in cache.stride() for cache in caches):
        return {}
    written = {"cache_seqlens": ends - count}
    for name, cache in zip("kv", caches, strict=True):
        values = bits(cache)[slots].view(cache.dtype)
        case.appends.append((name, slots, values))
        written[name] = torch.unflatten(values.clone(), 0, (-1, count))
    return written


def write(case: Case) -> Written:
    cuts = "ends" * ("cache_seqlens" in case.declared) + " starts" * ("cache_leftpad" in case.declared)
    band = case.band(cuts=cuts)
    written: dict[str, Any] = dict.fromkeys(["k", "v", "block_table", "page_table", "cache_batch_idx"])
    if case.operands.form("q") == "dense":
        q = case.batched("q")
    else:
        queries = case.packed("q")
        q = queries.tensors
        written |= {"cu_seqlens_q": queries.offsets} | case.if_declared(max_seqlen_q=queries.longest)
    is_dense = case.operands.form("k") == "dense" and not case.requires("block_table", "page_table")
    shuffles = case.requires("cache_batch_idx") or ("cache_batch_idx" in case.declared and case.chance().random() < 0.5)
    if is_dense and shuffles:
        caches, rows = case.in_shuffled_rows()
        written["cache_batch_idx"], table = rows, rows[:, None]
    elif is_dense:
        caches, table = case.batched("kv"), None
    else:
        keys = case.paged(band, 256)
        caches, table, band = keys.tensors, keys.table, replace(band, keys=tuple(map(range, band.kv_lengths)))
        written[case.keyword("a pool of pages", "block_table", "page_table")] = table
    starts, ends = [span.start for span in band.keys], [span.stop for span in band.keys]
    if "cache_seqlens" in case.declared or not is_dense or "kv_lengths" in case.operands.stored:
        written["cache_seqlens"] = case.integers(ends)
    written["cache_leftpad"] = case.integers(starts) if any(starts) or case.requires("cache_leftpad") else None
    return (*q, *caches), written | flash_attn.keywords(case, band) | _appended(case, band, caches, table)


def _with_contiguous_cache(library: Library) -> Library:
    def limits(case: Case) -> dict[str, object]:
        is_strided = any(case.operands.stored[name].stride(-1) != 1 for name in "kv")
        return {**library.limits(case), flash_attn.CONTIGUOUS_CACHE: is_strided}

    return replace(library, limits=limits)


FLASH_ATTN_KVCACHE = replace(
    flash_attn.FLASH_ATTN,
    name="flash_attn_kvcache",
    read=read,
    write=write,
    features=declaring(
        packed="cu_seqlens_q", kv_lengths="cache_seqlens", paged="block_table page_table", **flash_attn.FEATURES
    ),
    has_backward=False,
    tuning={*flash_attn.FLASH_ATTN.tuning, "rotary_interleaved", "max_seqlen_q"},
    marks=lambda declared: "cache_seqlens" in declared,
    libraries=tuple(map(_with_contiguous_cache, flash_attn.LIBRARIES)),
    watched=dict.fromkeys(flash_attn.MODULES, "flash_attn_with_kvcache"),
)
