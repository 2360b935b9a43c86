"""jax.nn.dot_product_attention. Its arrays are torch tensors here: see attnparity.jax_functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from attnparity.conventions.convention import Convention, Library, Written, declaring, out_and_lse
from attnparity.conventions.packing import with_four_axes
from attnparity.conventions.stated import Frame, Stated, stating
from attnparity.conventions.writing.bands import Band
from attnparity.conventions.writing.case import Case

_LENGTHS = "key_value_seq_lengths"


def _within(lengths: Any, size: int) -> Tensor:
    column = torch.as_tensor(lengths)[:, None, None]
    return torch.arange(size, device=column.device) < column


def _lse_caveat(q: Tensor, k: Tensor, scale: float | None, bias: Tensor | None) -> str:
    """JAX rounds the LSE to q's dtype. No score passes |q| |k| scale + |bias|."""
    if q.dtype != torch.float16:
        return ""
    most = math.prod(float(torch.linalg.vector_norm(x.detach().float(), dim=-1).nan_to_num(0).max()) for x in (q, k))
    most *= q.shape[-1] ** -0.5 if scale is None else abs(float(scale))
    most += 0 if bias is None else float(bias.detach().float().nan_to_num(0, 0, 0).abs().max())
    return "where it may overflow fp16" if most + math.log(k.numel()) > torch.finfo(q.dtype).max else ""


def read(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: Tensor | None = None,
    key_value_seq_lengths: Tensor | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    **other: Any,
) -> Stated:
    """A negative side of its window is a distance too, and not open."""
    q, k, v = (x if x.ndim == 4 else with_four_axes(x) for x in (query, key, value))
    window = (local_window_size,) * 2 if isinstance(local_window_size, int) else local_window_size
    parts = [] if mask is None else [mask]
    zeros = None
    if query_seq_lengths is not None:
        parts.append(_within(query_seq_lengths, q.shape[1])[..., None])
        zeros = "the queries past query_seq_lengths", ~parts[-1].transpose(1, 2)
    if key_value_seq_lengths is not None:
        parts.append(_within(key_value_seq_lengths, k.shape[1])[:, :, None])
    if window is not None and min(window) < 0:
        ahead = torch.arange(k.shape[1], device=q.device) - torch.arange(q.shape[1], device=q.device)[:, None]
        parts.append((ahead >= -window[0]) & (ahead <= window[1]))
        window = None
    for part in parts:
        bias = part if bias is None else bias & part if bias.dtype == torch.bool else bias.where(part, -math.inf)
    options = {"attn_mask": bias, "is_causal": is_causal, "window": window, "scale": scale, "layout": "bshd"}
    frame = None if query.ndim == 4 else Frame(tuple(query.shape[:-1]), with_four_axes)
    return stating((q, k, v), options, other, frame=frame, zeros=zeros, lse_caveat=_lse_caveat(q, k, scale, bias))


def _band_keywords(case: Case, band: Band) -> dict[str, Any] | None:
    """None unless the function declares all that it needs. An open side is one that reaches every key."""
    is_causal, reach = band.is_causal and "is_causal" in case.declared, max(case.shape[2:])
    written: dict[str, Any] = {"is_causal": True} if is_causal else {}
    if band.left is not None or not (is_causal or band.right is None):
        written["local_window_size"] = tuple(reach if side is None else side for side in (band.left, band.right))
    if band.kv_lengths != [case.shape[3]] * case.shape[0]:
        written[_LENGTHS] = case.integers(band.kv_lengths)
    return written if written.keys() <= case.declared.keys() else None


def write(case: Case) -> Written:
    inputs = case.batched()
    written: dict[str, Any] = dict.fromkeys(["bias", "mask", "is_causal", "local_window_size", _LENGTHS])
    stated = (_band_keywords(case, band) for band in case.bands(cuts="ends"))
    if (band := next((keywords for keywords in stated if keywords is not None), None)) is not None:
        case.mask_is_said()
        written |= band
    else:
        written[case.keyword("this mask", "mask")] = case.mask()
    if case.is_biased:
        written[case.keyword("a bias or ALiBi", "bias")] = case.bias()
    case.lse_caveat = _lse_caveat(inputs[0], inputs[1], case.term("scale"), written["bias"])
    return inputs, written | case.terms(scale="scale")


def _results(returned: Any) -> tuple[Any, Tensor | None]:
    out, lse = out_and_lse(returned)
    return out, None if lse is None or lse.ndim < 2 else lse.mT


def _returning(out: Tensor, lse: Callable[[], Tensor], arguments: Mapping[str, Any]) -> Any:
    return (out, lse().detach().mT.to(out.dtype)) if arguments.get("return_residual") else out


def _limits(case: Case) -> dict[str, object]:
    return {"takes one head dim": case.head_dim != case.value_dim}


JAX = Convention(
    "jax",
    read,
    results=_results,
    returning=_returning,
    write=write,
    layout="bshd",
    features=declaring(kv_lengths=_LENGTHS),
    asks_for_lse={"return_residual": True},
    tuning={"implementation"},
    marks=lambda declared: (
        declared.keys() & {"query_seq_lengths", _LENGTHS} or {"local_window_size", "implementation"} <= declared.keys()
    ),
    libraries=(Library(("jax",), _limits, "fused+normalised-weights+rounded-dp"),),
)
