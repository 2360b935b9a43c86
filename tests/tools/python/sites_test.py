"""Kernels that round more than their profile says are told so, and kernels with bugs are not."""

import functools

import attnparity as ap
import pytest
import torch
from reported import offered, screen
from rounding_kernel import attention, inputs

# By site: the kernel's options, its inputs', and the call's terms.
COARSER = [
    ("rounded-query", {"rounds": ["query"]}, {"logits": 4}, {}),
    ("rounded-keys", {"rounds": ["both"]}, {"logits": 4}, {}),
    ("rounded-scores", {"rounds": ["scaled"]}, {"logits": 4}, {}),
    ("rounded-scores", {"rounds": ["capped"]}, {"logits": 4}, {"softcap": 30.0}),
    ("rounded-scores", {"rounds": ["scaled", "capped"]}, {"logits": 4}, {"softcap": 50.0}),
    ("rounded-sum", {"rounds": ["sum"]}, {"offset": 3}, {}),
    ("rounded-lse", {"rounds": ["lse"]}, {}, {}),
    ("rounded-partials", {"rounds": ["undivided"]}, {"offset": 3}, {}),
    ("rounded-accumulator-64", {"rounds": ["accumulator"]}, {"lk": 2048}, {}),
    ("rounded-accumulator", {"rounds": ["accumulator"], "tile": 1}, {"lq": 8}, {}),
]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("site", "options", "sizes", "terms"), COARSER)
def test_a_site_is_named_first_with_a_profile_that_passes(site, options, sizes, terms, dtype):
    tensors = inputs(dtype=dtype, **sizes)
    out = attention(*tensors, **terms, **options)
    report = ap.check(out, *tensors, **terms)
    assert report.verdict == "fail"
    assert "less precise, not wrong" in str(report)[:200]
    assert offered(report) == [f"fused+{site}"]
    assert ap.check(out, *tensors, **terms, profile=offered(report)[0]).verdict == "pass"
    assert ap.check(attention(*tensors, **terms), *tensors, **terms, profile=offered(report)[0]).verdict == "pass"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("site", "options", "terms"),
    [
        ("rounded-sinks", {"rounds": ["sinks"]}, {"sinks": torch.tensor([5.0, 7.0])}),
        ("twice-rounded-output", {"rounds": ["undivided"]}, {}),
        ("rounded-lse", {"rounds": ["split-lse"], "splits": 4}, {}),
    ],
)
def test_a_site_that_one_output_cannot_tell_from_others_still_covers_its_kernel(site, options, terms, dtype):
    tensors = inputs(dtype=dtype, offset=3 * (site == "twice-rounded-output"))
    out = attention(*tensors, **terms, **options)
    assert ap.check(out, *tensors, **terms).verdict == "fail"
    assert ap.check(out, *tensors, **terms, profile=f"fused+{site}").verdict == "pass"


def as_tf32(x, added):
    return ((x.view(torch.int32) + added) & -(1 << 13)).view(torch.float32)


@pytest.mark.parametrize("added", [0, 1 << 12], ids=["cut", "rounded"])
def test_tf32_is_named_by_its_replay_and_a_bug_of_its_size_is_not(added):
    q, k, v = inputs(dtype=torch.float32, offset=2)
    p = (as_tf32(q, added) @ as_tf32(k, added).mT / 8).softmax(-1)
    assert offered(ap.check(as_tf32(p, added) @ as_tf32(v, added), q, k, v)) == ["fused+tf32"]
    report = ap.check(attention(q, k, v, edit=lambda s: s.masked_fill(s < -3, -torch.inf)), q, k, v)
    assert report.verdict == "fail"
    assert not offered(report)


def test_two_sites_are_named_together():
    tensors = inputs(lk=2048, logits=2)
    report = ap.check(attention(*tensors, rounds=["scaled", "accumulator"], tile=16), *tensors)
    assert offered(report) == ["fused+rounded-scores+rounded-accumulator-16"]


def lose_a_key(s):
    return s.index_fill(-1, torch.tensor([100]), -torch.inf)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "edit",
    [
        lose_a_key,
        lambda s: s * 1.01,
        lambda s: s.clamp(max=3),
        lambda s: s + 0.01 * torch.sin(7 * s),
        lambda s: s + 0.02 * (torch.arange(s.shape[-1]) % 2),
        lambda s: (s * 32).round() / 32,
    ],
)
def test_a_small_bug_is_not_called_rounding(edit, dtype):
    tensors = inputs(dtype=dtype)
    report = ap.check(attention(*tensors, edit=edit), *tensors)
    assert report.verdict == "fail"
    assert not offered(report)


@pytest.mark.parametrize("shift", [1e-4 * torch.arange(2048), 0.03 * (torch.arange(2048) // 64 == 1)])
def test_wrong_weights_on_values_off_zero_are_not_called_rounding(shift):
    tensors = inputs(16, 2048, 32, torch.float16, heads=1, offset=1)
    report = ap.check(attention(*tensors, edit=lambda s: s + shift), *tensors)
    assert report.verdict == "fail"
    assert not offered(report)


@pytest.mark.parametrize("factor", [0.99, 0.998, 1.004])
def test_an_output_that_is_too_small_or_too_large_is_not_called_rounding(factor):
    tensors = inputs(offset=3)
    report = ap.check((attention(*(x.float() for x in tensors)) * factor).bfloat16(), *tensors)
    assert report.verdict == "fail"
    assert not offered(report)


@pytest.mark.parametrize("seed", range(4))
def test_a_backward_pass_with_a_wrong_lse_is_not_called_rounding(seed):
    tensors = inputs(64, 64, heads=1, logits=3, seed=seed)
    dout, noise, _ = inputs(64, 64, heads=1, seed=seed + 10)
    q, k, v, do = (x.float() for x in (*tensors, dout))
    s = q @ k.mT / 8
    out = (s.softmax(-1) @ v).bfloat16()
    p = s.softmax(-1) * (0.03 * noise[..., :1].float()).exp()
    ds = p * (do @ v.mT - (do * out).sum(-1, keepdim=True)) / 8
    report = ap.check(out, *tensors, dout=dout, grads=[x.bfloat16() for x in (ds @ k, ds.mT @ q, p.mT @ do)])
    assert report.verdict == "fail"
    assert not offered(report)


@pytest.mark.parametrize("order", ["query first", "baddbmm"])
def test_a_reading_that_only_the_gradients_show_is_heard(order):
    q, k, v = inputs(64, 64, dim=80, heads=1, logits=3)
    dout, v = v, torch.ones_like(v)
    tensors = q, k, v = [x.requires_grad_() for x in (q, k, v)]
    s = (q * 80**-0.5) @ k.mT if order == "query first" else (q.float() @ k.float().mT * 80**-0.5).bfloat16()
    out = s.float().softmax(-1).bfloat16() @ v
    report = ap.check(out, *tensors, dout=dout, grads=torch.autograd.grad(out, tensors, dout), profile="eager")
    assert [result["verdict"] for result in report.to_dict()["results"] if result["tensor"] == "dv"] == ["pass"]


@pytest.mark.parametrize(("dtype", "added"), [(torch.float32, 1e-3), (torch.float16, 1e-2)])
def test_a_number_added_to_the_softmax_sum_is_not_called_rounding(dtype, added):
    q, k, v = inputs(96, 96, dtype=dtype, logits=3)
    s = q.float() @ k.float().mT / 8
    p = (s - s.amax(-1, keepdim=True)).exp()
    report = ap.check((p @ v.float() / (p.sum(-1, keepdim=True) + added)).to(dtype), q, k, v)
    assert report.verdict == "fail"
    assert not offered(report)


def test_the_gate_gives_one_profile_for_all_its_cases():
    def kernel(q, k, v, is_causal=False):
        return attention(q, k, v, is_causal, rounds=["scaled", "partials"], splits=3)

    gate = functools.partial(ap.gate, kernel, case="plain/bf16/d64/*")
    report = gate()
    assert report.verdict == "fail"
    assert "less precise, not wrong" in str(report)[:300]
    assert offered(report) == ["fused+rounded-scores+rounded-partials"]
    assert gate(profile=offered(report)[0]).verdict == "pass"


def test_a_profile_file_takes_sites_too(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text('{"format": "attnparity.profile/1", "base": "fused"}')
    tensors = inputs(logits=4)
    out = attention(*tensors, rounds=["scaled"])
    assert 'add "+rounded-scores" to the profile\'s path' in screen(ap.check(out, *tensors, profile=path))
    assert ap.check(out, *tensors, profile=f"{path}+rounded-scores").verdict == "pass"
