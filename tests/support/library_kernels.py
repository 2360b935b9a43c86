"""Attention with the signatures of the libraries, as a newcomer would write it: a loop over sequences, in fp32."""

import functools
import math
from itertools import count, pairwise

import torch

PAGE_FAULTS = ("pages-sorted", "page-end-lost", "offset-in-32-bits", "unused-slot-read")
BAND_FAULTS = ("window-too-wide", "other-diagonal")


class _ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.factor, None


class _UnwrittenGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return torch.empty_like(gradient)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def refuse(**arguments):
    for name, value in arguments.items():
        if value is not None and (isinstance(value, torch.Tensor) or value):
            raise NotImplementedError(f"it does not take {name}")


def briefly(fn, calls=24):
    """It refuses the hundreds of calls with which the gate would look into its failure."""
    made = count()

    @functools.wraps(fn)
    def brief(*args, **kwargs):
        if next(made) >= calls:
            raise NotImplementedError("enough")
        return fn(*args, **kwargs)

    return brief


def scaled(x, descale, b=0):
    """[tokens, heads, dim] in fp32. A descale is a number, or has one entry for each head or group of heads."""
    if not isinstance(descale, torch.Tensor):
        return x.float() * (1.0 if descale is None else descale)
    own = descale[b] if descale.ndim == 2 else descale
    return x.float() * own.repeat_interleave(x.shape[1] // len(own))[:, None]


def result_dtype(q):
    return q.dtype if q.element_size() > 1 else torch.bfloat16


class Kernels:
    """Each method has a library's signature. With a `fault`, those that can have it do."""

    def __init__(self, fault=None):
        self.fault = fault

    def one(self, q, k, v, scale, causal=False, window=(-1, -1), *, from_top=False, softcap=0, **more):
        """One sequence of [tokens, heads, dim]. It gives the output in fp32, and the LSE as [heads, tokens]."""
        slopes, sinks, bias, p = (more.get(name) for name in ("slopes", "sinks", "bias", "p"))
        if self.fault == "empty-gradients-unwritten" and 0 in (len(q), len(k)):
            q, k, v = map(_UnwrittenGradient.apply, (q, k, v))
        k, v = (x.float().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        scores = torch.einsum("qhd,khd->hqk", q.float(), k) * (q.shape[2] ** -0.5 if scale is None else scale)
        if softcap:
            scores = softcap * torch.tanh(scores / softcap)
        ahead = torch.arange(len(k)) - torch.arange(len(q))[:, None]
        if slopes is not None:
            scores = scores - slopes[:, None, None] * (ahead - len(k) + len(q)).abs()
        if from_top == (self.fault == "other-diagonal"):
            ahead = ahead - len(k) + len(q)
        left, right = (math.inf if side is None or side < 0 else side for side in window)
        hidden = (ahead < -left - (self.fault == "window-too-wide")) | (ahead > (0 if causal else right))
        if bias is not None:
            scores, hidden = scores + bias, hidden | (bias == -math.inf)
        scores = scores.masked_fill(hidden, -math.inf)
        if sinks is not None:
            scores = torch.cat([scores, sinks.float()[:, None, None].expand(-1, len(q), 1)], -1)
        weights = scores.softmax(-1).nan_to_num()[..., : len(k)]
        if p:
            weights = weights * (torch.rand(weights.shape) >= p) / (1 - p)
            if self.fault == "backward-scales-by-p":
                weights = _ScaledGradient.apply(weights, (1 - p) / p)
        return torch.einsum("hqk,khd->qhd", weights, v), scores.detach().logsumexp(-1)

    def from_pages(self, pool, pages, length):
        size, length = pool.shape[1], int(length)
        pages = pages[: -(-length // size)].tolist()
        if self.fault == "pages-sorted":
            pages.sort()
        if self.fault == "offset-in-32-bits":
            pages = [page * pool.stride(0) % 2**31 // pool.stride(0) for page in pages]
        tokens = torch.cat([pool[0, :0].float(), *(pool[page].float() for page in pages)])
        if self.fault == "unused-slot-read":
            tokens = tokens + 0 * tokens[length:].sum()
        if self.fault == "page-end-lost":  # As with a tile of the largest power of two that fits in a page.
            tokens = tokens * (torch.arange(len(tokens)) % size < 2 ** int(math.log2(size)))[:, None, None]
        return tokens[:length]

    def sequences(self, qs, ks, vs, scale, causal, window, descales=(None,) * 3, slopes=None, **more):
        descales = (*descales[:2], None) if self.fault == "v-descale-lost" else descales
        results = [
            self.one(
                *(scaled(x, descale, b) for x, descale in zip(own, descales, strict=True)),
                scale,
                causal,
                window,
                slopes=slopes[b] if slopes is not None and slopes.ndim == 2 else slopes,
                **more,
            )
            for b, own in enumerate(zip(qs, ks, vs, strict=True))
        ]
        return [out.to(result_dtype(qs[0])) for out, _ in results], [lse for _, lse in results]

    def packed(self, q, k, v, cu_q, cu_k, used_k, table, *args, **more):
        lengths = cu_k.diff() if used_k is None else used_k
        if table is None:
            ks, vs = ([x[i : i + n] for i, n in zip(cu_k.tolist(), lengths.tolist(), strict=False)] for x in (k, v))
        else:
            ks, vs = ([self.from_pages(x, row, n) for row, n in zip(table, lengths, strict=True)] for x in (k, v))
        outs, lses = self.sequences([q[i:j] for i, j in pairwise(cu_q.tolist())], ks, vs, *args, **more)
        out, padding = torch.cat(outs), len(q) - int(cu_q[-1])
        return torch.nn.functional.pad(out, (0, 0, 0, 0, 0, padding)), torch.nn.functional.pad(
            torch.cat(lses, 1), (0, padding)
        )

    def cached(self, q, caches, new, lengths, rows, starts, table, *args, **more):
        room = caches[0].shape[1] * (1 if table is None else table.shape[1])
        lengths = torch.as_tensor(room if lengths is None else lengths).expand(len(q)).tolist()
        found = [], []
        for b, length in enumerate(lengths):
            row, start = b if rows is None else rows[b], 0 if starts is None else starts[b]
            for cache, tokens, own in zip(caches, new, found, strict=True):
                end, size = length + (0 if tokens is None else tokens.shape[1]), cache.shape[1]
                for place in range(length, end - (self.fault == "append-one-short")):
                    cache[row if table is None else table[b, place // size], place % size] = tokens[b, place - length]
                own.append(cache[row, start:end] if table is None else self.from_pages(cache, table[b], end))
        return [torch.stack(x) for x in self.sequences(q, *found, *args, **more)]

    # fmt: off
    def fa2(self, q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0,
            alibi_slopes=None, deterministic=False, return_attn_probs=False):
        outs, lses = self.sequences(q, k, v, softmax_scale, causal, window_size, softcap=softcap, slopes=alibi_slopes,
                                    p=dropout_p)
        return (torch.stack(outs), torch.stack(lses), None) if return_attn_probs else torch.stack(outs)

    def fa3(self, q, k, v, softmax_scale=None, causal=False, qv=None, q_descale=None, k_descale=None, v_descale=None,
            window_size=(-1, -1), attention_chunk=0, softcap=0.0, num_splits=1, pack_gqa=None, deterministic=False,
            sm_margin=0):
        refuse(qv=qv, attention_chunk=attention_chunk)
        descales = q_descale, k_descale, v_descale
        return torch.stack(self.sequences(q, k, v, softmax_scale, causal, window_size, descales, softcap=softcap)[0])

    def fa2_varlen(self, q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=0.0,
                   softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None,
                   deterministic=False, return_attn_probs=False, block_table=None):
        assert max_seqlen_q >= cu_seqlens_q.diff().max() and max_seqlen_k >= cu_seqlens_k.diff().max()
        out, lse = self.packed(q, k, v, cu_seqlens_q, cu_seqlens_k, None, block_table, softmax_scale, causal,
                               window_size, softcap=softcap, slopes=alibi_slopes, p=dropout_p)
        return (out, lse, None) if return_attn_probs else out

    def fa4_varlen(self, q, k, v, qv=None, cu_seqlens_q=None, cu_seqlens_k=None, max_seqlen_q=None, max_seqlen_k=None,
                   min_seqlen_k=None, seqused_q=None, seqused_k=None, gather_kv_indices=None, page_table=None,
                   softmax_scale=None, causal=False, window_size=(None, None), learnable_sink=None, softcap=0.0,
                   num_splits=1, pack_gqa=None, deterministic=False, score_mod=None, score_mod_bwd=None, mask_mod=None,
                   block_sparse_tensors=None, aux_tensors=None, aux_scalars=None, return_lse=False,
                   scheduler_metadata=None, seqlen_k_per_split=None, disable_scheduler_metadata=False,
                   gather_bwd_recompute_p=False, gather_bwd_token_chunk=None, config=None, scales=None):
        refuse(qv=qv, seqused_q=seqused_q, score_mod=score_mod, mask_mod=mask_mod)
        assert -1 not in window_size and (page_table is None or cu_seqlens_k is None)
        out, lse = self.packed(q, k, v, cu_seqlens_q, cu_seqlens_k, seqused_k, page_table, softmax_scale, causal,
                               window_size, softcap=softcap, sinks=learnable_sink)
        return out, lse if return_lse else None

    def fa2_kvcache(self, q, k_cache, v_cache, k=None, v=None, rotary_cos=None, rotary_sin=None, cache_seqlens=None,
                    cache_batch_idx=None, cache_leftpad=None, block_table=None, softmax_scale=None, causal=False,
                    window_size=(-1, -1), softcap=0.0, rotary_interleaved=True, alibi_slopes=None, num_splits=0,
                    return_softmax_lse=False):
        refuse(rotary_cos=rotary_cos)
        out, lse = self.cached(q, (k_cache, v_cache), (k, v), cache_seqlens, cache_batch_idx, cache_leftpad,
                               block_table, softmax_scale, causal, window_size, softcap=softcap, slopes=alibi_slopes)
        return (out, lse) if return_softmax_lse else out

    def fa3_kvcache(self, q, k_cache, v_cache, k=None, v=None, qv=None, rotary_cos=None, rotary_sin=None,
                    cache_seqlens=None, cache_batch_idx=None, cache_leftpad=None, page_table=None, cu_seqlens_q=None,
                    cu_seqlens_k_new=None, max_seqlen_q=None, rotary_seqlens=None, q_descale=None, k_descale=None,
                    v_descale=None, softmax_scale=None, causal=False, window_size=(-1, -1), attention_chunk=0,
                    softcap=0.0, rotary_interleaved=True, scheduler_metadata=None, num_splits=0, pack_gqa=None,
                    sm_margin=0, return_softmax_lse=False):
        refuse(qv=qv, rotary_cos=rotary_cos, cu_seqlens_k_new=cu_seqlens_k_new, attention_chunk=attention_chunk)
        rest, caches = (softmax_scale, causal, window_size, (q_descale, k_descale, v_descale)), (k_cache, v_cache)
        if cu_seqlens_q is None:
            out, lse = self.cached(q, caches, (k, v), cache_seqlens, cache_batch_idx, cache_leftpad, page_table, *rest,
                                   softcap=softcap)
        else:
            refuse(k=k, cache_batch_idx=cache_batch_idx, cache_leftpad=cache_leftpad)
            table = torch.arange(len(k_cache))[:, None] if page_table is None else page_table
            out, lse = self.packed(q, *caches, cu_seqlens_q, None, cache_seqlens, table, *rest, softcap=softcap)
        return (out, lse, None, None) if return_softmax_lse else out

    def varlen_attn(self, query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, return_aux=None, scale=None,
                    window_size=(-1, -1), enable_gqa=False, seqused_k=None, block_table=None, num_splits=None):
        assert enable_gqa or query.shape[1] == key.shape[-2]
        out, lse = self.packed(query, key, value, cu_seq_q, cu_seq_k, seqused_k, block_table, scale, False, window_size)
        return (out, lse) if return_aux is not None and return_aux.lse else out

    def unified_attention(self, q, k, v, out, cu_seqlens_q, max_seqlen_q, seqused_k, max_seqlen_k, softmax_scale,
                          causal, window_size, block_table, softcap, q_descale, k_descale, v_descale,
                          seq_threshold_3D=None, num_par_softmax_segments=None, softmax_segm_output=None,
                          softmax_segm_max=None, softmax_segm_expsum=None, alibi_slopes=None, output_scale=None,
                          qq_bias=None, sinks=None, mm_prefix_range=None, rswa_prefix_lens=None, rswa_window=None,
                          use_alibi_sqrt=False, kv_quant_mode=0, k_scale_cache=None, v_scale_cache=None,
                          chunk_lookback=-1, use_td=False, mm_prefix_clamp_sliding_window=False,
                          window_aware_segments=True):
        refuse(output_scale=output_scale, qq_bias=qq_bias, use_alibi_sqrt=use_alibi_sqrt)
        descales = [x.flatten()[0].item() if kv_quant_mode == 1 and x is not None else None
                    for x in (q_descale, k_descale, v_descale)]
        out.copy_(self.packed(q, k, v, cu_seqlens_q, None, seqused_k, block_table, softmax_scale + 0.0, causal,
                              (window_size[0],) * 2, descales, softcap=softcap, slopes=alibi_slopes, sinks=sinks)[0])

    def single_prefill(self, q, k, v, scale_q=None, scale_k=None, scale_v=None, o_dtype=None, custom_mask=None,
                       packed_custom_mask=None, causal=False, kv_layout="NHD", pos_encoding_mode="NONE",
                       use_fp16_qk_reduction=False, sm_scale=None, window_left=-1, logits_soft_cap=None,
                       rope_scale=None, rope_theta=None, backend="auto", return_lse=False, kv_cache_sf=None,
                       k_scale=None, v_scale=None):
        refuse(packed_custom_mask=packed_custom_mask, pos_encoding_mode=pos_encoding_mode != "NONE")
        k, v = (x.transpose(0, 1) if kv_layout == "HND" else x for x in (k, v))
        bias = None if custom_mask is None else torch.where(custom_mask, 0, -math.inf)
        descales = scale_q, k_scale or scale_k, v_scale or scale_v
        (out,), (lse,) = self.sequences([q], [k], [v], sm_scale, causal and bias is None, (window_left, -1), descales,
                                        softcap=logits_soft_cap, bias=bias)
        lse = lse.T / (1 if self.fault == "lse-in-base-e" else math.log(2))
        return (out, lse) if return_lse else out

    def single_decode(self, q, k, v, kv_layout="NHD", pos_encoding_mode="NONE", use_tensor_cores=False, q_scale=None,
                      k_scale=None, v_scale=None, window_left=-1, logits_soft_cap=None, sm_scale=None, rope_scale=None,
                      rope_theta=None, return_lse=False):
        out, lse = self.single_prefill(q[None], k, v, q_scale, kv_layout=kv_layout, sm_scale=sm_scale,
                                       window_left=window_left, logits_soft_cap=logits_soft_cap, return_lse=True,
                                       k_scale=k_scale, v_scale=v_scale)
        return (out[0], lse[0]) if return_lse else out[0]

    def batch_prefill(self, q, paged_kv_cache, qo_indptr, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len,
                      causal=False, sm_scale=None, window_left=-1, logits_soft_cap=None, k_scale=None, v_scale=None,
                      return_lse=False):
        k, v = paged_kv_cache if isinstance(paged_kv_cache, tuple) else paged_kv_cache.unbind(1)
        table = [paged_kv_indices[i:j] for i, j in pairwise(paged_kv_indptr.tolist())]
        lengths = (paged_kv_indptr.diff() - 1) * k.shape[1] + paged_kv_last_page_len
        out, lse = self.packed(q, k, v, qo_indptr, None, lengths, table, sm_scale, causal, (window_left, -1),
                               (None, k_scale, v_scale), softcap=logits_soft_cap)
        return (out, lse.T / math.log(2)) if return_lse else out

    def memory_efficient_attention(self, query, key, value, attn_bias=None, p=0.0, scale=None, *, op=None,
                                   output_dtype=None):
        if hasattr(attn_bias, "q_seqinfo"):
            return self.block_diagonal(query[0], key[0], value[0], attn_bias, p, scale)[None]
        if attn_bias is None or isinstance(attn_bias, torch.Tensor):
            biases, band = [None] * len(query) if attn_bias is None else attn_bias, {}
        elif self.fault in BAND_FAULTS:
            biases, band = [None] * len(query), band_of(attn_bias)
        else:
            biases, band = [attn_bias.materialize((query.shape[1], key.shape[1]))] * len(query), {}
        own = zip(query, key, value, biases, strict=True)
        return torch.stack([self.one(q, k, v, scale, bias=x, p=p, **band)[0] for q, k, v, x in own]).to(query.dtype)

    def dot_product_attention(self, query, key, value, bias=None, mask=None, *, scale=None, is_causal=False,
                              query_seq_lengths=None, key_value_seq_lengths=None, local_window_size=None,
                              implementation=None, return_residual=False):
        refuse(query_seq_lengths=query_seq_lengths)
        total = torch.zeros(len(query), 1, query.shape[1], key.shape[1]) + (0 if bias is None else bias)
        total = total if mask is None else total.where(mask, -math.inf)
        lengths = [None] * len(query) if key_value_seq_lengths is None else key_value_seq_lengths
        outs, lses = zip(*(self.one(q, k[:n], v[:n], scale, is_causal, local_window_size or (-1, -1), from_top=True,
                                    bias=x[..., :n])
                           for q, k, v, x, n in zip(query, key, value, total, lengths, strict=True)), strict=True)
        out = torch.stack(outs).to(query.dtype)
        return (out, torch.stack(lses).mT.to(query.dtype)) if return_residual else out
    # fmt: on

    def block_diagonal(self, q, k, v, bias, p, scale):
        table, band = getattr(bias, "block_tables", None), band_of(bias)
        k, v = (x if table is None else x.unflatten(0, (-1, bias.page_size)) for x in (k, v))
        keys = bias.k_seqinfo.seqstart, getattr(bias.k_seqinfo, "seqlen", None), table
        causal, window = band.pop("causal"), band.pop("window")
        return self.packed(q, k, v, bias.q_seqinfo.seqstart, *keys, scale, causal, window, p=p, **band)[0]


def band_of(bias):
    """What one of xformers' classes hides in each sequence."""
    name = type(bias).__name__
    left = getattr(bias, "window_left", getattr(bias, "_window_size", 0) - 1)
    return {
        "causal": "Causal" in name or "Triangular" in name,
        "window": (left, getattr(bias, "window_right", -1)),
        "from_top": "BottomRight" not in name and "Padded" not in name,
    }


CONVENTIONS = {
    "fa2": "flash_attn",
    "fa3": "flash_attn",
    "fa2_varlen": "flash_attn_varlen",
    "fa4_varlen": "flash_attn_varlen",
    "fa2_kvcache": "flash_attn_kvcache",
    "fa3_kvcache": "flash_attn_kvcache",
    "varlen_attn": "torch_varlen",
    "unified_attention": "vllm_unified",
    "single_prefill": "flashinfer",
    "single_decode": "flashinfer",
    "batch_prefill": "flashinfer",
    "memory_efficient_attention": "xformers",
    "dot_product_attention": "jax",
}
