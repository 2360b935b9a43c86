"""A tiled attention in plain PyTorch. Each option makes it round to the input type in one more place."""

import math

import torch


def inputs(lq=64, lk=512, dim=64, dtype=torch.bfloat16, heads=2, seed=0, logits=1.0, offset=0.0):
    generator = torch.Generator().manual_seed(seed)
    q, k, v = (torch.randn(1, heads, n, dim, generator=generator) for n in (lq, lk, lk))
    return (q * logits).to(dtype), k.to(dtype), (v + offset).to(dtype)


def attention(q, k, v, is_causal=False, softcap=None, sinks=None, *, rounds=(), tile=64, splits=1, edit=None):
    def stored(x, place):
        return x.to(q.dtype).float() if place in rounds else x

    scale = q.shape[-1] ** -0.5
    if "both" in rounds:
        s = stored(q.float() * math.sqrt(scale), "both") @ stored(k.float() * math.sqrt(scale), "both").mT
    elif "query" in rounds:
        s = stored(q.float() * scale * math.log2(math.e), "query") @ k.float().mT * math.log(2)
    else:
        s = stored(q.float() @ k.float().mT * scale, "scaled")
    if softcap:
        s = stored(softcap * torch.tanh(s / softcap), "capped")
    if edit:
        s = edit(s)
    if is_causal:
        s = s.masked_fill(torch.ones(s.shape[-2:], dtype=torch.bool).triu(1), -math.inf)

    outs, lses = [], []
    for keys in torch.arange(k.shape[2]).chunk(splits):
        top, total, out = torch.full_like(s[..., :1], -1e30), 0.0, 0.0
        for some in keys.split(tile):
            new = torch.maximum(top, s[..., some].amax(-1, keepdim=True))
            keep, p, top = (top - new).exp(), (s[..., some] - new).exp(), new
            total = total * keep + p.sum(-1, keepdim=True)
            out = stored(out * keep + p.to(q.dtype).float() @ v[:, :, some].float(), "accumulator")
        outs.append(stored(stored(out, "undivided") / stored(total, "sum").clamp(min=1e-30), "partials"))
        lses.append(stored(top + total.log(), "split-lse"))
    lse = torch.stack(lses).logsumexp(0)
    out = (torch.stack(outs) * (torch.stack(lses) - stored(lse, "lse")).exp()).sum(0)
    if sinks is not None:
        out = stored(out, "sinks") * stored(torch.sigmoid(stored(lse, "sinks") - sinks[:, None, None]), "sinks")
    return out.to(q.dtype)


def truncated_sums(q, k, v, order):
    """fp32 attention that meets the keys in `order`, a list of splits, and cuts each running sum towards 0."""
    p = torch.softmax(q.double() @ k.double().mT * q.shape[-1] ** -0.5, -1).float().double()
    out = torch.zeros(*q.shape[:3], v.shape[-1])
    for keys in order:
        part = torch.zeros_like(out)
        for j in keys:
            exact = part.double() + p[..., j, None] * v[:, :, j, None].double()
            part = exact.float()
            part = torch.where(part.double().abs() > exact.abs(), torch.nextafter(part, torch.zeros(())), part)
        out += part
    return out
