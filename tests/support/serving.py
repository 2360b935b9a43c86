"""Packed, paged and quantised calls, and plain attention on them that shares no code with the product."""

import itertools
import math

import torch


def normal(*shape, seed, dtype=torch.bfloat16):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def offsets(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


def one_sequence(q, k, v, *, diagonal=None, left=None, slopes=None, kept=None, p=0.0, dtype=torch.float32):
    """q is (tokens, heads, dim). `diagonal` is the last key of query 0. Gives the output and a (heads, tokens) LSE."""
    group = q.shape[1] // k.shape[1]
    k, v = (x.to(dtype).repeat_interleave(group, 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q.to(dtype), k) / math.sqrt(q.shape[2])
    ahead = torch.arange(len(k)) - torch.arange(len(q))[:, None]
    if slopes is not None:
        scores = scores - slopes.to(dtype)[:, None, None] * (ahead - len(k) + len(q)).abs()
    seen = torch.ones_like(ahead, dtype=torch.bool) if diagonal is None else ahead <= diagonal
    if left is not None:
        seen &= ahead >= diagonal - left
    has_keys = seen.any(-1, keepdim=True)
    weights = scores.masked_fill(~seen & has_keys, -math.inf).softmax(-1) * has_keys
    if kept is not None:
        weights = weights * kept[:, : len(q), : len(k)] / (1 - p)
    return torch.einsum("hqk,khd->qhd", weights, v), scores.masked_fill(~seen, -math.inf).logsumexp(-1)


def sequences(qs, ks, vs, *, causal=False, kept=None, **options):
    """Packed results of lists of sequences. Each causal mask is bottom-right."""
    results = [
        one_sequence(
            q, k, v, diagonal=len(k) - len(q) if causal else None, kept=None if kept is None else kept[b], **options
        )
        for b, (q, k, v) in enumerate(zip(qs, ks, vs, strict=True))
    ]
    return torch.cat([out for out, _ in results]), torch.cat([lse for _, lse in results], dim=1)


def paged(ks, vs, page_size, *, spare_pages=3, seed=0):
    """Pools of shuffled pages with NaN in every unused slot, and a table whose unused entries are -1."""
    counts = [-(-len(k) // page_size) for k in ks]
    order = torch.randperm(sum(counts) + spare_pages, generator=torch.Generator().manual_seed(seed))
    table = torch.full((len(ks), max(counts)), -1, dtype=torch.int32)
    for row, pages in zip(table, order[: sum(counts)].split(counts), strict=True):
        row[: len(pages)] = pages
    pools = []
    for tensors in (ks, vs):
        junk = math.nan if tensors[0].is_floating_point() else 127
        pool = torch.full((len(order), page_size, *tensors[0].shape[1:]), junk).to(tensors[0].dtype)
        for row, tensor in zip(table, tensors, strict=True):
            for page, tokens in zip(row, tensor.split(page_size) if len(tensor) else [], strict=False):
                pool[page, : len(tokens)] = tokens
        pools.append(pool)
    return *pools, {"block_table": table, "kv_lengths": torch.tensor([len(k) for k in ks], dtype=torch.int32)}


def quantised(tensors, dtype):
    """Codes of each sequence, and descales of (sequences, heads)."""
    most = 127 if dtype == torch.int8 else torch.finfo(dtype).max
    descales = torch.stack([x.float().abs().amax((0, 2)) / most for x in tensors])
    codes = [(x.float() / descale[:, None]).clamp(-most, most) for x, descale in zip(tensors, descales, strict=True)]
    return [(x.round() if dtype == torch.int8 else x).to(dtype) for x in codes], descales


def dequantised(codes, descales, dtype=torch.float32):
    wide = torch.promote_types(dtype, torch.float32)
    return [(x.to(wide) * descale.to(wide)[:, None]).to(dtype) for x, descale in zip(codes, descales, strict=True)]


def draw(q_lengths, kv_lengths, *, heads=4, kv_heads=2, dim=32, dtype=torch.bfloat16):
    """Lists of each sequence's q, k and v."""
    shapes = [(q_lengths, heads), (kv_lengths, kv_heads), (kv_lengths, kv_heads)]
    return [
        normal(sum(lengths), count, dim, seed=seed, dtype=dtype).split(lengths)
        for seed, (lengths, count) in enumerate(shapes)
    ]
