"""A Triton attention kernel, forward and backward, written for a GPU and gated without one.

pip install triton==3.9.0
python examples/triton_kernel.py [CASE]...
"""

# Triton reads the annotations of a kernel's parameters, and makes their names' case a custom.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

import sys

import attnparity as ap
import torch
import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
LENGTHS = ["q_len", "kv_len"]  # Triton would compile anew for lengths that are 1, or multiples of 16.


@triton.jit
def load_rows(tensor, head, rows, length, DIM: tl.constexpr):
    places = (head * length + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    return tl.load(tensor + places, mask=rows[:, None] < length, other=0.0)


@triton.jit
def store_rows(tensor, head, rows, length, tile, DIM: tl.constexpr):
    places = (head * length + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    tl.store(tensor + places, tile.to(tensor.dtype.element_ty), mask=rows[:, None] < length)


@triton.jit
def scores_of(q, k, rows, keys, kv_len, scale, is_causal):
    """In base 2, and -inf where the key is hidden."""
    visible = (keys[None, :] < kv_len) & ((keys[None, :] <= rows[:, None]) | (is_causal == 0))
    return tl.where(visible, tl.dot(q, tl.trans(k)) * (scale * LOG2_E), float("-inf"))


@triton.autotune([triton.Config({"ROWS": 64, "KEYS": 64}), triton.Config({"ROWS": 128, "KEYS": 32})], key=["DIM"])
@triton.jit(do_not_specialize=LENGTHS)
def forward(
    Q, K, V, Out, Lse, q_len, kv_len, scale, is_causal, DIM: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr
):
    head, rows = tl.program_id(1), tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    q = load_rows(Q, head, rows, q_len, DIM)
    top, total = tl.full([ROWS], float("-inf"), tl.float32), tl.zeros([ROWS], tl.float32)
    out = tl.zeros([ROWS, DIM], tl.float32)
    for first in range(0, kv_len, KEYS):
        keys = first + tl.arange(0, KEYS)
        scores = scores_of(q, load_rows(K, head, keys, kv_len, DIM), rows, keys, kv_len, scale, is_causal)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, rescale = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * rescale + tl.sum(weights, 1)
        out = tl.dot(weights.to(q.dtype), load_rows(V, head, keys, kv_len, DIM), out * rescale[:, None])
    store_rows(Out, head, rows, q_len, out / total[:, None], DIM)
    tl.store(Lse + head * q_len + rows, top + tl.log2(total), mask=rows < q_len)


@triton.jit(do_not_specialize=LENGTHS)
def backward(
    Q, K, V, Dout, Lse, Delta, Dq, Dk, Dv, q_len, kv_len, scale, is_causal, DIM: tl.constexpr, TILE: tl.constexpr
):
    """A block owns some keys, and adds its share to every row of dQ."""
    head, keys = tl.program_id(1), tl.program_id(0) * TILE + tl.arange(0, TILE)
    k, v = load_rows(K, head, keys, kv_len, DIM), load_rows(V, head, keys, kv_len, DIM)
    dk, dv = tl.zeros([TILE, DIM], tl.float32), tl.zeros([TILE, DIM], tl.float32)
    for first in range(0, q_len, TILE):
        rows = first + tl.arange(0, TILE)
        q, dout = load_rows(Q, head, rows, q_len, DIM), load_rows(Dout, head, rows, q_len, DIM)
        lse = tl.load(Lse + head * q_len + rows, mask=rows < q_len, other=float("inf"))
        delta = tl.load(Delta + head * q_len + rows, mask=rows < q_len, other=0.0)
        weights = tl.exp2(scores_of(q, k, rows, keys, kv_len, scale, is_causal) - lse[:, None])
        dscores = (weights * (tl.dot(dout, tl.trans(v)) - delta[:, None])).to(q.dtype)
        dv = tl.dot(tl.trans(weights.to(q.dtype)), dout, dv)
        dk = tl.dot(tl.trans(dscores), q, dk)
        places = (head * q_len + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
        tl.atomic_add(Dq + places, tl.dot(dscores, k) * scale, mask=rows[:, None] < q_len, sem="relaxed")
    store_rows(Dk, head, keys, kv_len, dk * scale, DIM)
    store_rows(Dv, head, keys, kv_len, dv, DIM)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, scale, is_causal):
        batch, heads, q_len, dim = q.shape
        out, lse = torch.empty_like(q), torch.empty(batch, heads, q_len, dtype=torch.float32, device=q.device)
        ctx.settings = (q_len, k.shape[2], scale, is_causal, dim)
        forward[lambda config: (triton.cdiv(q_len, config["ROWS"]), batch * heads)](q, k, v, out, lse, *ctx.settings)
        ctx.save_for_backward(q, k, v, out, lse)
        return out

    @staticmethod
    def backward(ctx, dout):
        q, k, v, out, lse = ctx.saved_tensors
        dout = dout.contiguous()
        delta = (out.float() * dout.float()).sum(-1)
        dq, dk, dv = torch.zeros_like(q, dtype=torch.float32), torch.empty_like(k), torch.empty_like(v)
        grid = (triton.cdiv(k.shape[2], 64), k.shape[0] * k.shape[1])
        backward[grid](q, k, v, dout, lse, delta, dq, dk, dv, *ctx.settings, TILE=64, num_stages=1)
        return dq.to(q.dtype), dk, dv, None, None


def attention(q, k, v, is_causal=False, scale=None):
    assert q.is_cuda and torch.cuda.get_device_capability(q.device) >= (8, 0)
    if q.dtype not in (torch.float16, torch.bfloat16) or q.shape[3] not in (64, 128) or v.shape[3] != q.shape[3]:
        raise NotImplementedError("it takes 16-bit heads of 64 or 128")
    scale = q.shape[3] ** -0.5 if scale is None else scale
    return Attention.apply(q.contiguous(), k.contiguous(), v.contiguous(), scale, is_causal)


if __name__ == "__main__":
    report = ap.gate(attention, device="host:sm80", case=sys.argv[1:] or None)
    print(report)
    sys.exit(0 if report else 1)
