import functools

import attnparity as ap
import pytest
import torch
from library_kernels import Kernels, ints
from reported import screen
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.utils.checkpoint import checkpoint


def trained(attend, inputs):
    """With what is drawn afterwards."""
    torch.manual_seed(0)
    inputs = [x.clone().requires_grad_() for x in inputs]
    out = attend(*inputs)
    return out, *torch.autograd.grad(out, inputs, torch.randn_like(out))


def verdicts(attend, inputs, functions=()):
    with ap.watch(functions=functions) as watched:
        inside = trained(attend, inputs)
    assert all(map(torch.equal, inside, trained(attend, inputs)))
    return {r["tensor"]: r["verdict"] for r in watched.report.to_dict()["results"]}, watched.report


PASSES = dict.fromkeys(["out", "dq", "dk", "dv"], "pass")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("is_recomputed", [False, True])
def test_sdpa_is_judged_and_keeps_its_bits(normal, dtype, is_recomputed):
    attend = functools.partial(sdpa, dropout_p=0.2, is_causal=True)
    attend = functools.partial(checkpoint, attend, use_reentrant=False) if is_recomputed else attend
    found, report = verdicts(attend, normal(3, 2, 2, 40, 16, dtype=dtype))
    assert (found, report.verdict) == (PASSES, "pass"), report


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_multihead_attention_is_judged(normal, need_weights, dtype):
    torch.manual_seed(0)
    layer = torch.nn.MultiheadAttention(32, 2, dropout=0.3, dtype=dtype)
    found, report = verdicts(lambda *x: layer(*x, need_weights=need_weights)[0], normal(3, 20, 2, 32, dtype=dtype))
    assert found == PASSES, report


@pytest.mark.parametrize("dropped_in", [torch.float16, torch.float32])
@pytest.mark.parametrize("p", [0.004, 0.0004])
def test_a_factor_that_is_rounded_to_16_bits_is_rounding(normal, dropped_in, p):
    def spelled_out(q, k, v, dropout_p=p):
        return torch.dropout((q @ k.mT / 8).float().softmax(-1).to(dropped_in), dropout_p, True).to(v.dtype) @ v

    torch.manual_seed(0)
    q, k, v = normal(3, 1, 4, 256, 64, dtype=torch.float16)
    with ap.watch(functions=[spelled_out], profile="eager") as watched:
        spelled_out(q / 10, k, v + 30)
    assert watched.report.verdict == "pass", watched.report


def test_a_packed_call_is_judged_with_its_backward_pass(normal):
    def attend(fn):
        offsets = ints(0, 22, 30)
        return verdicts(lambda *x: fn(*x, offsets, offsets, 22, 22, 0.2), normal(3, 30, 2, 16), [fn])[0]

    assert attend(Kernels().fa2_varlen) == PASSES
    assert attend(Kernels("backward-scales-by-p").fa2_varlen) == PASSES | {"dq": "fail", "dk": "fail"}


def test_a_wrong_scale_or_rate_fails(normal):
    def unscaled(q, k, v, dropout_p=0.2):
        return sdpa(q, k, v, dropout_p=dropout_p) * (1 - dropout_p)

    def keeps_p(q, k, v, dropout_p=0.2):
        return sdpa(q, k, v, dropout_p=1 - dropout_p) * dropout_p / (1 - dropout_p)

    inputs = normal(3, 2, 2, 40, 16)
    assert verdicts(unscaled, inputs, [unscaled])[0]["out"] == "fail"
    report = verdicts(keeps_p, inputs, [keeps_p])[1]
    assert report.verdict == "fail" and "With a dropout_p of 0.2, it drops" in screen(report)


def test_a_generator_of_its_own_is_not_moved(normal):
    def own(q, k, v, dropout_p=0.5):
        draws.append(torch.rand(20, 20, generator=generator))
        return (q @ k.mT / 4).softmax(-1) * (draws[-1] > dropout_p) * 2 @ v

    generator, draws = torch.Generator().manual_seed(0), []
    with ap.watch(functions=[own]) as watched:
        own(*normal(3, 1, 2, 20, 16))
    assert (watched.report.verdict, len(draws)) == ("inconclusive", 1)
    assert "draws nothing from PyTorch's generator" in watched.report.to_dict()["open"][0]["reason"]


def test_a_watch_inside_another_shows_it_only_the_programs_calls(normal):
    with ap.watch() as outer, ap.watch() as inner:
        sdpa(*normal(3, 1, 2, 40, 16), dropout_p=0.2)
    assert [[r["verdict"] for r in x.report.to_dict()["results"]] for x in (outer, inner)] == [["pass"]] * 2
