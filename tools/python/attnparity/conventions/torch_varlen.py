"""torch.nn.attention.varlen.varlen_attn, which calls FlashAttention 2."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from attnparity.conventions import flash_attn, flash_attn_varlen
from attnparity.conventions.convention import Convention, Library, Written, declaring, out_and_lse
from attnparity.conventions.stated import Stated
from attnparity.conventions.writing.case import Case


def read(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seq_q: Tensor,
    cu_seq_k: Tensor | None,
    max_q: int | None = None,
    max_k: int | None = None,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    window_size: tuple[int, int] = (-1, -1),
    enable_gqa: bool = False,
    seqused_k: Tensor | None = None,
    block_table: Tensor | None = None,
    num_splits: int | None = None,
    **other: Any,
) -> Stated:
    """Its first release had `is_causal` in place of a window."""
    known: dict[str, Any] = {"causal": is_causal, "softmax_scale": scale, "window_size": window_size}
    known |= {"seqused_k": seqused_k, "block_table": block_table}
    return flash_attn_varlen.read(query, key, value, cu_seq_q, cu_seq_k, **known | other)


def write(case: Case) -> Written:
    band = case.band(cuts="starts and ends")
    queries = case.packed("q")
    keys, written = flash_attn_varlen.key_tokens(case, band, "block_table", "cu_seq_k")
    is_flag = band.window == (-1, 0) and "is_causal" in case.declared
    written |= {"cu_seq_q": queries.offsets, "is_causal": is_flag, "window_size": None if is_flag else band.window}
    written |= case.if_declared(max_q=queries.longest, max_k=keys.longest, enable_gqa=case.kv_heads != case.shape[1])
    return (*queries.tensors, *keys.tensors), written | case.terms(scale="scale")


def _returning(out: Tensor, lse: Callable[[], Tensor], arguments: Mapping[str, Any]) -> Any:
    return (out, lse()) if getattr(arguments.get("return_aux"), "lse", False) else out


def _request_for_lse() -> Any:
    try:
        from torch.nn.attention.varlen import AuxRequest
    except ImportError:  # Before PyTorch 2.10, where only other people's functions have this signature.
        return SimpleNamespace(lse=True)
    return AuxRequest(lse=True)


TORCH_VARLEN = Convention(
    "torch_varlen",
    read,
    results=out_and_lse,
    returning=_returning,
    write=write,
    layout=None,
    alignment="bottom-right",
    features=declaring(packed="", kv_lengths="", paged="block_table"),
    groups_heads="enable_gqa",
    asks_for_lse={"return_aux": _request_for_lse()},
    tuning={"num_splits"},
    marks=lambda declared: "cu_seq_q" in declared,
    libraries=(Library(("torch.nn.attention.varlen",), flash_attn.limits_of_2),),
    watched={"torch.nn.attention.varlen": "varlen_attn"},
)
