import torch
from library_kernels import Kernels

kernels = Kernels()
"""A test plants its fault here."""


def _run(name, arguments):
    if arguments["q"].dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError("it takes only fp16 and bf16")
    if kernels.fault == "neighbours-key" and "cu_seqlens_k" in arguments:
        arguments["cu_seqlens_k"] = arguments["cu_seqlens_k"].clone()
        arguments["cu_seqlens_k"][1] -= 1
        arguments["max_seqlen_k"] = arguments["max_seqlen_k"] + 1
    return getattr(kernels, name)(**arguments)


# fmt: off
def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0,
                    alibi_slopes=None, deterministic=False, return_attn_probs=False):
    return _run("fa2", locals())


def flash_attn_varlen_func(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=0.0,
                           softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None,
                           deterministic=False, return_attn_probs=False, block_table=None):
    return _run("fa2_varlen", locals())


def flash_attn_with_kvcache(q, k_cache, v_cache, k=None, v=None, rotary_cos=None, rotary_sin=None, cache_seqlens=None,
                            cache_batch_idx=None, cache_leftpad=None, block_table=None, softmax_scale=None,
                            causal=False, window_size=(-1, -1), softcap=0.0, rotary_interleaved=True,
                            alibi_slopes=None, num_splits=0, return_softmax_lse=False):
    return _run("fa2_kvcache", locals())
