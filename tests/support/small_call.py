"""One small call with its right results, to be saved as dumps, and what `check` reports of them."""

import re
import shlex

import torch

B, H, L, D = 2, 3, 20, 16
Q, K, V, DOUT, NOISE = torch.randn(5, B, H, L, D, generator=torch.Generator().manual_seed(0)).bfloat16()
DISTANCE = torch.arange(L)[:, None] - torch.arange(L)
CAUSAL = DISTANCE >= 0
LENGTHS = torch.tensor([L, 13])
PADDING = torch.arange(L) < LENGTHS[:, None]


def attend(q=Q, k=K, v=V, mask=None, bias=0.0, scale=None, softcap=None, dout=None):
    """Every result in fp64, by its name in a dump."""
    q, k, v = (x.double().requires_grad_() for x in (q, k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = (softcap * torch.tanh(scores / softcap) if softcap else scores) + bias
    scores = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
    results = {"out": scores.softmax(-1) @ v, "lse": scores.logsumexp(-1)}
    if dout is not None:
        results |= zip(("dq", "dk", "dv"), torch.autograd.grad(results["out"], (q, k, v), dout.double()), strict=True)
    return {name: x.detach() for name, x in results.items()}


def out_of(**terms):
    return attend(**terms)["out"].bfloat16()


INPUTS = {"q": Q, "k": K, "v": V}
OUT, LSE = out_of(), attend()["lse"].float()
RIGHT = INPUTS | {"out": OUT}


def flags_in(report):
    """Each run of flags that the first open item offers."""
    return [
        shlex.split(flags)
        for flags in re.findall(r"(?:--[a-z-]+ (?:'.*?'|[^ ,]*[^ ,.]) ?)+", report["open"][0]["remedy"])
    ]


def judged(report):
    return [(result["backend"], result["tensor"], result["verdict"]) for result in report["results"]]


def each(call, change):
    return {name: change(x) for name, x in call.items()}
