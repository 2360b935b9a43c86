import math

import pytest
import torch
from materials import seeded


class _Softmax(torch.autograd.Function):
    """Softmax times V as a fused kernel has it: P and dS rounded, and delta from the rounded output."""

    @staticmethod
    def forward(ctx, scores, v, dtype):
        top = scores.amax(-1, keepdim=True).nan_to_num(neginf=0)
        weights = (scores - top).exp()
        total = weights.sum(-1, keepdim=True).clamp_min(1e-30)
        out = (weights.to(dtype).float() @ v / total).to(dtype)
        ctx.save_for_backward(weights / total, v, out)
        return out

    @staticmethod
    def backward(ctx, dout):
        p, v, out = ctx.saved_tensors
        delta = (dout.float() * out.float()).sum(-1, keepdim=True)
        ds = p * (dout.float() @ v.mT - delta)
        return ds.to(out.dtype).float(), p.to(out.dtype).float().mT @ dout.float(), None


def _attend(q, k, v, score_mod=None, *, style="fused", is_causal=False, attn_mask=None, sinks=None, scale=None):
    """An honest kernel in the style of a profile. In fp64 it is the truth."""
    dtype = q.dtype
    wide = dtype if style == "eager" else torch.promote_types(dtype, torch.float32)
    q, k, v = (x.to(wide).repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (q, k, v))
    scores = q @ k.mT * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    b, h, q_idx, kv_idx = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    if attn_mask is not None:
        scores = scores + attn_mask
    if score_mod is not None:
        scores = score_mod(scores, b, h, q_idx, kv_idx).to(wide)
    if is_causal:
        scores = scores.masked_fill(kv_idx > q_idx, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.to(wide)[:, None, None].expand(*scores.shape[:3], 1)], -1)
        v = torch.nn.functional.pad(v, (0, 0, 0, 1))
    if style == "fused" and dtype != torch.float64:
        return _Softmax.apply(scores, v, dtype)
    is_empty = (scores == -math.inf).all(-1, keepdim=True)
    p = scores.masked_fill(is_empty, 0).softmax(-1, dtype=torch.promote_types(dtype, torch.float32))
    return (p.masked_fill(is_empty, 0).to(wide) @ v).to(dtype)


@pytest.fixture(scope="session")
def attend():
    return _attend


@pytest.fixture(scope="session")
def draw():
    """q, k, v and dout."""

    def tensors(dtype=torch.bfloat16, shape=(2, 4, 70, 32), seed=0, *, kv_len=None, kv_heads=None):
        kv_shape = (shape[0], kv_heads or shape[1], kv_len or shape[2], shape[3])
        q, k, v, dout = seeded(shape, kv_shape, kv_shape, shape, dtype=dtype, seed=seed)
        return q.requires_grad_(), k.requires_grad_(), v.requires_grad_(), dout

    return tensors
