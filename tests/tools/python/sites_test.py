"""Kernels that round more than their profile says are told so, and kernels with bugs are not."""

import functools
import re

import attnparity as ap
import pytest
import torch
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
    ("twice-rounded-output", {"rounds": ["undivided"]}, {"offset": 3}, {}),
    ("rounded-accumulator-64", {"rounds": ["accumulator"]}, {"lk": 2048}, {}),
    ("rounded-accumulator", {"rounds": ["accumulator"], "tile": 1}, {"lq": 8}, {}),
]


def offered(report):
    found = re.search(r'profile="([^"]+)"', str(report))
    return found and found[1]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("site", "options", "sizes", "terms"), COARSER)
def test_a_site_is_named_first_with_a_profile_that_passes(site, options, sizes, terms, dtype):
    tensors = inputs(dtype=dtype, **sizes)
    out = attention(*tensors, **terms, **options)
    report = ap.check(out, *tensors, **terms)
    assert report.verdict == "fail"
    assert "less precise, not wrong" in str(report)[:200]
    assert offered(report) == f"fused+{site}"
    assert ap.check(out, *tensors, **terms, profile=offered(report)).verdict == "pass"
    assert ap.check(attention(*tensors, **terms), *tensors, **terms, profile=offered(report)).verdict == "pass"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("site", "options", "terms"),
    [
        ("rounded-sinks", {"rounds": ["sinks"]}, {"sinks": torch.tensor([5.0, 7.0])}),
        ("rounded-lse", {"rounds": ["split-lse"], "splits": 4}, {}),
    ],
)
def test_a_site_that_one_output_cannot_tell_from_others_still_covers_its_kernel(site, options, terms, dtype):
    tensors = inputs(dtype=dtype)
    out = attention(*tensors, **terms, **options)
    assert ap.check(out, *tensors, **terms).verdict == "fail"
    assert ap.check(out, *tensors, **terms, profile=f"fused+{site}").verdict == "pass"


def test_two_sites_are_named_together():
    tensors = inputs(lk=2048, logits=2)
    report = ap.check(attention(*tensors, rounds=["scaled", "accumulator"], tile=16), *tensors)
    assert offered(report) == "fused+rounded-scores+rounded-accumulator-16"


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
    assert offered(report) is None


@pytest.mark.parametrize("factor", [0.99, 1.004])
def test_an_output_that_is_too_small_or_too_large_is_not_called_rounding(factor):
    tensors = inputs(offset=3)
    report = ap.check((attention(*(x.float() for x in tensors)) * factor).bfloat16(), *tensors)
    assert report.verdict == "fail"
    assert offered(report) is None


def test_the_gate_gives_one_profile_for_all_its_cases():
    def kernel(q, k, v, is_causal=False):
        return attention(q, k, v, is_causal, rounds=["scaled", "partials"], splits=3)

    gate = functools.partial(ap.gate, kernel, case="plain/bf16/*")
    report = gate()
    assert report.verdict == "fail"
    assert "less precise, not wrong" in str(report)[:300]
    assert offered(report) == "fused+rounded-scores+rounded-partials"
    assert gate(profile=offered(report)).verdict == "pass"


def test_a_profile_file_takes_sites_too(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text('{"format": "attnparity.profile/1", "base": "fused"}')
    tensors = inputs(logits=4)
    out = attention(*tensors, rounds=["scaled"])
    assert 'add "+rounded-scores" to the profile\'s path' in " ".join(
        str(ap.check(out, *tensors, profile=path)).split()
    )
    assert ap.check(out, *tensors, profile=f"{path}+rounded-scores").verdict == "pass"
