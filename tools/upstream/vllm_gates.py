"""vLLM's Triton kernels, through their own wrappers."""

import functools
from collections.abc import Callable
from typing import Any

import attnparity as ap
import torch
from outcome import BUILD, DEVICE, KnownFault, Outcome
from torch import Tensor
from vllm_stand_ins import import_kernels

_LARGEST_TILE = 32
_SEGMENTS = 16  # As vLLM's engine gives.
# In fp32 it has no large logits, where TF32 would explain any error.
_DENSE = """
    plain/*16/* one/*16/* one/fp32/three-tiles one/fp32/gqa-6-on-2 one/fp32/window dim-256 dim-33 view-*
    two-sided-window huge-logits below-mask-value-* attention-sink
"""
_UNMASKED_TABLE = KnownFault(
    "it reads past the end of the block table", r"crashed: .*triton_unified_attention.py:571: a read .* out of bounds"
)


@functools.cache
def _wrapper(module: str, name: str) -> Any:
    with ap.emulate("sm80"):
        return getattr(import_kernels(BUILD / "sources/vllm-0.35.0", module), name)


def vllm_prefill(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    s_aux: Tensor | None = None,
) -> Tensor:
    """context_attention_fwd, under the names of flash_attn_varlen_func."""
    before, after = window_size
    is_causal = causal or after == 0
    limits = {
        "it takes as many keys as queries": not torch.equal(cu_seqlens_q, cu_seqlens_k),
        "it takes one head dim": q.shape[-1] != v.shape[-1],
        "it takes no stride for the last axis": any(x.stride(-1) != 1 for x in (q, k, v)),
        "it takes a window of 0 for none": before == 0,
    }
    for limit in filter(limits.get, limits):
        raise NotImplementedError(limit)
    out = torch.empty(q.shape, dtype=q.dtype, device=q.device)
    sequences = (cu_seqlens_q[:-1], cu_seqlens_q.diff(), max_seqlen_q)
    window = (max(before, 0), 0 if is_causal else max(after, 0))
    attend = _wrapper("triton_prefill_attention", "context_attention_fwd")
    attend(q, k, v, out, *sequences, is_causal, softmax_scale, *window, sinks=s_aux)
    return out


def _unified(more: Callable[[Tensor, Tensor], dict[str, object]]) -> Callable[..., None]:
    """unified_attention, with further keywords that are made from q and the block table."""
    attend = _wrapper("triton_unified_attention", "unified_attention")

    @functools.wraps(attend)
    def call(q: Tensor, k: Tensor, v: Tensor, **keywords: Any) -> None:
        attend(q, k, v, **keywords | more(q, keywords["block_table"]))

    return call


def _wide_table(q: Tensor, table: Tensor) -> dict[str, object]:
    """The engine's table is as wide as the longest sequence allowed, so a tile seldom reaches its end."""
    return {"block_table": torch.nn.functional.pad(table, (0, _LARGEST_TILE))}


def _room_for_splits(q: Tensor, table: Tensor) -> dict[str, object]:
    """With this it splits the keys of a causal call of up to 8 queries, and merges the parts in a second kernel."""
    tokens, heads, dim = q.shape
    sums = functools.partial(torch.empty, tokens, heads, _SEGMENTS, device=q.device)
    room = {"softmax_segm_output": sums(1 << (dim - 1).bit_length()), "softmax_segm_max": sums()}
    room |= {"softmax_segm_expsum": sums()}
    return _wide_table(q, table) | room | {"seq_threshold_3D": 128, "num_par_softmax_segments": _SEGMENTS}


def _gate(function: Callable[..., Any], cases: str, *known: KnownFault, convention: str = "vllm_unified") -> Outcome:
    """Triton's dot takes fp32 as TF32 unless a kernel says otherwise, and these do not."""
    return Outcome(ap.gate(function, "quick", "fused+tf32", DEVICE, case=cases.split(), convention=convention), known)


def prefill() -> Outcome:
    cases = f"{_DENSE} packed/* paths/bf16/packed/*"
    return _gate(vllm_prefill, cases, convention="flash_attn_varlen")


def paged() -> Outcome:
    return _gate(_unified(lambda q, table: {}), "plain/bf16/d64/* paged/bf16/*", _UNMASKED_TABLE)


def paged_with_a_wide_table() -> Outcome:
    cases = f"{_DENSE} paged/* packed-paged/* paths/bf16/paged/* quantised/*"
    return _gate(_unified(_wide_table), cases)


def paged_in_splits() -> Outcome:
    return _gate(_unified(_room_for_splits), "paged/bf16/*")
