"""Backward passes that round more than `fused` allows, and bugs of the same size."""

import attnparity as ap
import backward_pass
import pytest
import torch
from reported import offered


def rounded(x):
    return x.bfloat16()


def tensors(seed=0, length=300, sharpness=1):
    q, k, v, dout = torch.randn(4, 1, 1, length, 64, generator=torch.Generator().manual_seed(seed)).bfloat16()
    return sharpness * q, k, v, dout


def checked(kernel, profile="fused", **options):
    q, k, v, dout = tensors(**options)
    out, grads = kernel(q, k, v, dout)
    return ap.check(out, q, k, v, is_causal=True, dout=dout, grads=tuple(grads), profile=profile)


def edited(**edits):
    return lambda *call: backward_pass.backward(*call, is_causal=True, **edits)


def autograd(q, k, v, dout):
    inputs = [x.clone().requires_grad_() for x in (q, k, v)]
    out, _ = backward_pass.forward(*inputs, is_causal=True)
    return out, torch.autograd.grad(out, inputs, dout)


def failures(report):
    return [result for result in report.to_dict()["results"] if result["verdict"] == "fail"]


def causes(report):
    return {cause["id"] for result in failures(report) for cause in result.get("causes", [])}


@pytest.mark.parametrize(
    ("kernel", "cause", "site"),
    [
        (edited(dp=rounded), "dp", "rounded-dp"),
        (edited(lse=rounded), "lse", "rounded-lse"),
        (edited(dq_sum=rounded, block=8), "accumulator", "rounded-dq-sums-8"),
        (edited(dq_sum=rounded, block=1), "accumulator", "rounded-dq-sums-1"),
        (edited(dkv_sum=rounded, block=8), "accumulator", "rounded-dkv-sums-8"),
    ],
)
def test_coarser_rounding_is_named_and_passes_under_the_profile_offered(kernel, cause, site):
    report = checked(kernel)
    assert causes(report) == {f"low-precision-{cause}"}, report
    assert all(result["reason"].startswith("Less precise, not wrong.") for result in failures(report))
    assert offered(report) == [f"fused+{site}"]
    assert checked(kernel, f"fused+{site}", seed=1, length=450).verdict == "pass"


def test_autograd_through_a_cast_of_p_is_not_told_that_its_delta_is_stale():
    report = checked(autograd, sharpness=4)
    assert causes(report) == {"low-precision-dp"} and offered(report) == ["fused+rounded-dp"], report
    assert checked(autograd, "fused+rounded-dp", sharpness=4, seed=1).verdict == "pass"


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (edited(delta=rounded), "delta"),
        (edited(delta=rounded, product=rounded), "delta"),
        (edited(s=rounded), "scores"),
    ],
)
def test_a_rounding_that_has_no_site_gets_a_cause_and_no_profile(kernel, cause):
    report = checked(kernel, sharpness=4)
    assert causes(report) == {f"low-precision-{cause}"} and not offered(report), report


@pytest.mark.parametrize(
    "edits",
    [
        {"p": lambda p: rounded(1.01 * p)},
        {"p": lambda p: rounded(p * (p > 2e-4))},
        {"lse": lambda lse: lse + 0.01},
        {"delta": lambda delta: 1.02 * delta},
        {"delta": lambda delta: delta.roll(1, -2)},
        {"dp": lambda dp: dp + dp.roll(1, -1) / 64},
        {"ds": lambda ds: rounded(1.02 * ds), "dq_sum": rounded, "block": 8},
    ],
)
def test_a_small_bug_is_not_called_rounding(edits):
    report = checked(edited(**edits))
    assert report.verdict == "fail" and not offered(report) and "Less precise" not in str(report), report
    assert not any(cause.startswith("low-precision") for cause in causes(report))
