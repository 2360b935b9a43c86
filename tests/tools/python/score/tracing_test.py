import math
import subprocess
import sys

import attnparity as ap
import pytest
import torch
import torch.nn.functional as F
from attnparity.tracing import trace_mask_mod
from torch.nn.attention.flex_attention import and_masks, create_mask, or_masks

B, H, L = 2, 4, 40
GENERATOR = torch.Generator().manual_seed(0)
TABLE = torch.randn(H, 2 * L, generator=GENERATOR, dtype=torch.float64)
POINTS = torch.randn(L, 3, generator=GENERATOR, dtype=torch.float64)
TEMPERATURE = torch.tensor(0.75, dtype=torch.float64)


def t5(score, b, h, q_idx, kv_idx):
    """The logarithm of 0 becomes an integer, in the branch that is not taken."""
    distance = (q_idx - kv_idx).abs()
    far = 8 + (torch.log(distance.float() / 8) / math.log(100 / 8) * 8).to(torch.long)
    bucket = torch.where(distance < 8, distance, torch.min(far, torch.full_like(far, 15)))
    return score + TABLE[h, bucket + (kv_idx > q_idx) * 16]


def in_place(score, b, h, q_idx, kv_idx):
    score = score * 2
    score += TABLE[h][kv_idx]
    return score.clamp_(max=1.5)


MODS = {
    "t5": t5,
    "in place": in_place,
    "identity": lambda s, b, h, i, j: s,
    "no score": lambda s, b, h, i, j: TABLE[h, j] + 0 * s,
    "activations": lambda s, b, h, i, j: F.silu(s) + F.softplus(s) + F.leaky_relu(s) + F.gelu(s, approximate="tanh"),
    "hides": lambda s, b, h, i, j: torch.where(i > j + h, s, -float("inf")),
    "fills": lambda s, b, h, i, j: s.masked_fill((i + j) % 2 == 0, -1e9),
    "slices": lambda s, b, h, i, j: s / TEMPERATURE + TABLE[:, 5:][h, j] + TABLE[..., i][h] + TABLE[h, 1:][j],
    "vectors": lambda s, b, h, i, j: s - (POINTS[i] - POINTS[j]).square().sum() + POINTS[i] @ POINTS[j].tanh(),
    "reductions": lambda s, b, h, i, j: s + POINTS[j].mean() + POINTS[i].max() * (POINTS[j] > 0).any(),
    "divisions": lambda s, b, h, i, j: s + torch.div(i - j, 3, rounding_mode="trunc") + torch.fmod(i - j, 5) + s % 0.75,
    "detach": lambda s, b, h, i, j: (
        s * s.detach().sigmoid() + ((4 * s).round() / 4 - s).detach() + TABLE[h].detach()[j]
    ),
    "minus zero": lambda s, b, h, i, j: s + torch.atan(1 / -(i - j).double()),
    "alpha": lambda s, b, h, i, j: torch.add(s, TABLE[h, j], alpha=0.5) + torch.rsub(s, 2, alpha=0.25) + 2**s,
}


@pytest.mark.parametrize("name", MODS)
def test_a_traced_function_means_what_torch_makes_of_it(name, draw):
    q, k, v, dout = draw(torch.float64, (B, H, L, 8))
    scores = q @ k.mT / 8**0.5
    modified = create_mask(lambda b, h, i, j: MODS[name](scores[b, h, i, j], b, h, i, j), B, H, L, L, "cpu")
    is_empty = modified.isinf().all(-1, keepdim=True)
    expected = modified.masked_fill(is_empty, 0).softmax(-1).masked_fill(is_empty, 0) @ v
    out = ap.reference(q, k, v, score_mod=MODS[name])
    ours, theirs = ([x, *torch.autograd.grad(x, (q, k, v), dout)] for x in (out, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("mod", "words"),
    [
        (lambda s, *at: torch.lgamma(s), "aten.lgamma"),
        (lambda s, *at: s + torch.rand_like(s), "aten.rand_like"),
        (lambda s, b, h, i, j: s + POINTS[j].sort().values[1], "aten.sort"),
        (lambda s, b, h, i, j: s if i >= j else s - 1, "`if`"),
        (lambda s, b, h, i, j: s + math.log(1 + i), "`item`"),
        (lambda s, b, h, i, j: s + TABLE[h, 3 * j], "index 81 is out of range .* kv_idx=27"),
        (lambda s, *at: (lambda both: both[0].mul_(2) + both.sum())(torch.stack([s, s])), "aten.mul_"),
        (lambda s, b, h, i, j: i >= j, "that is a mask"),
        (lambda b, h, i, j: i >= j, "positional argument"),
        ("score + tabel[h, kv_idx]", "unknown name 'tabel'"),
        ("where(causal, score, -inf)", "belongs in a mask"),
        (3, "must be a function or an expression"),
    ],
)
def test_what_cannot_be_traced_is_refused_by_name(mod, words, draw):
    q, k, v, _ = draw(shape=(B, H, L, 8))
    with pytest.raises((TypeError, ValueError), match=words):
        ap.check(q, q, k, v, score_mod=mod)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def test_gradients_that_the_trace_cannot_follow_are_refused(draw):
    q, k, v, dout = draw(shape=(B, H, L, 8))
    weights = torch.ones(H, requires_grad=True)
    with pytest.raises(ValueError, match="another derivative"):
        ap.check(q, q, k, v, score_mod=lambda s, *at: StraightThrough.apply(s), dout=dout, grads=(q, k, v))
    with pytest.raises(ValueError, match="its gradient is a sum"):
        ap.check(
            q,
            q,
            k,
            v,
            score_mod=lambda s, b, h, *at: s * weights[h] / weights.sum(),
            dout=dout,
            grads={weights: weights},
        )


def test_a_clamp_at_its_bound_has_torchs_slope(draw):
    q, k, v, dout = draw(torch.float64, (B, H, L, 8))
    table = torch.zeros(L, dtype=torch.float64, requires_grad=True)
    plain = ap.reference(q, k, v, attn_mask=table)
    for stated in (lambda s, b, h, i, j: s + table[j].clamp(0, 1), "score + clamp(table[kv_idx], 0, 1)"):
        out = ap.reference(
            q, k, v, score_mod=stated, score_tensors={"table": table} if isinstance(stated, str) else None
        )
        torch.testing.assert_close(*(torch.autograd.grad(x, table, dout, retain_graph=True) for x in (out, plain)))


def test_composed_masks_are_traced():
    document = torch.arange(L) // 7
    mask_mod = and_masks(lambda b, h, i, j: document[i] == document[j], or_masks(lambda b, h, i, j: i >= j))
    tensors = trace_mask_mod(mask_mod, "cpu").tensors
    assert [tensor is document for tensor in tensors.values()] == [True]


LONG_CALL = """
import torch, attnparity as ap
L = 32768
generator = torch.Generator().manual_seed(0)
q, k, v = torch.randn(3, 1, 1, L, 64, generator=generator).bfloat16()
document, table = torch.arange(L) // 1024, torch.randn(1, 2 * L, generator=generator)
call = dict(
    mask_mod=lambda b, h, i, j: (document[i] == document[j]) & (i >= j),
    score_mod=lambda score, b, h, i, j: score + table[h, i - j + L],
)
i, j = torch.arange(1024)[:, None], torch.arange(1024)
bias = table[0, i - j + L].masked_fill(j > i, -torch.inf)
parts = zip(*(x.split(1024, 2) for x in (q, k, v)))
out = torch.cat([((a.float() @ b.float().mT / 8 + bias).softmax(-1) @ c.float()).bfloat16() for a, b, c in parts], 2)
print(ap.check(out, q, k, v, **call).verdict, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_functions_take_no_memory_for_each_pair():
    verdict, peak_kb = subprocess.run([sys.executable, "-c", LONG_CALL], capture_output=True, check=True).stdout.split()
    print(f"32,768 x 32,768: {int(peak_kb) * 1024 / 1e6:.0f} MB")
    assert verdict == b"pass"
    assert int(peak_kb) * 1024 < 500e6
