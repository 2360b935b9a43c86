"""A fused attention and its backward pass in plain PyTorch, with a place for each loss of precision."""

import torch


def same(x):
    return x


def scores(q, k, is_causal, edit=same):
    s = edit(q.float() @ k.float().mT * q.shape[-1] ** -0.5)
    return s.masked_fill(torch.ones(s.shape[-2:], dtype=torch.bool).triu(1), -torch.inf) if is_causal else s


def forward(q, k, v, is_causal):
    """The output and the LSE. Autograd through it rounds dP."""
    s = scores(q, k, is_causal)
    top = s.amax(-1, keepdim=True)
    p = (s - top).exp()
    total = p.sum(-1, keepdim=True)
    return (p.to(q.dtype).float() @ v.float() / total).to(q.dtype), top + total.log()


def backward(q, k, v, dout, is_causal, *, block=32, **edits):
    """The output and the gradients. `edits` replace what is done to s, lse, product, delta, dp, p, ds and the sums."""

    def at(place, x):
        return edits.get(place, (lambda x: x.to(q.dtype)) if place in ("p", "ds") else same)(x).float()

    def product(a, b, place):
        total = 0
        for left, right in zip(a.split(block, -1), b.float().split(block, -2), strict=True):
            total = at(place, total + left @ right)
        return total

    out, lse = forward(q, k, v, is_causal)
    p = (scores(q, k, is_causal, lambda s: at("s", s)) - at("lse", lse)).exp()
    delta = at("delta", at("product", dout.float() * out.float()).sum(-1, keepdim=True))
    ds, scale = at("ds", p * (at("dp", dout.float() @ v.float().mT) - delta)), q.shape[-1] ** -0.5
    dq, dk = product(ds, k, "dq_sum") * scale, product(ds.mT, q, "dkv_sum") * scale
    grads = dq, dk, product(at("p", p).mT, dout, "dkv_sum")
    return out, [gradient.to(q.dtype) for gradient in grads]
