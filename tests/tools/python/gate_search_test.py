"""The gate finds what nobody listed, fits what a kernel refuses, and says what the failures share."""

import json

import attnparity as ap
import pytest
import torch
from materials import write_suite


def attention(q, k, v, attn_mask=None, is_causal=False):
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    if attn_mask is not None:
        scores = scores.where(attn_mask, -torch.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    if is_causal:
        scores = scores.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -torch.inf)
    hidden = scores.isneginf().all(-1, keepdim=True)
    return (scores.masked_fill(hidden, 0).softmax(-1).masked_fill(hidden, 0) @ v.float()).to(q.dtype)


def wrong_where(condition):
    def kernel(q, k, v, is_causal=False):
        return attention(q, k, v.roll(1, -1) if condition(q, k, v, is_causal) else v, is_causal=is_causal)

    return kernel


@pytest.fixture
def suite(tmp_path):
    def write(*cases, **keys):
        named = {f"case-{number}": {"heads": 2, **case} for number, case in enumerate(cases)}
        return write_suite(tmp_path / "suite.json", named, **keys)

    return write


def common(report):
    return report.to_dict()["gate"]["common"]


def verdicts(report):
    return {result["case"]: result["verdict"] for result in report.to_dict()["results"] if result["tensor"] == "out"}


def replayed(command, fn):
    return eval(command, {"ap": ap, "fn": fn})


@pytest.mark.parametrize(
    ("condition", "case", "expected"),
    [
        (lambda q, k, v, causal: k.shape[2] % 8 == 5, {"seq_len": 133}, {"Lk mod 8 = 5"}),
        (
            lambda q, k, v, causal: q.dtype == torch.float16 and v.shape[3] == 96,
            {"dtype": "fp16", "head_dim": 96, "seq_len": 40, "mask": "causal", "layout": "bshd"},
            {"fp16", "value size = 96"},
        ),
        (
            lambda q, k, v, causal: q.shape[2] == 1 and k.shape[2] > 512 and q.shape[0] > 1,
            {"q_len": 1, "kv_len": 700, "batch": 3},
            {"Lq = 1", "Lk > 512", "batch > 1"},
        ),
        (
            lambda q, k, v, causal: causal and q.shape[2] == k.shape[2] and q.shape[2] % 64 == 0,
            {"seq_len": 192, "mask": "causal"},
            {"a top-left causal mask", "Lq = Lk", "Lk mod 64 = 0"},
        ),
    ],
)
def test_the_conditions_of_a_failure_are_named(suite, condition, case, expected):
    (group,) = common(ap.gate(wrong_where(condition), suite({"seq_len": 9}, case)))
    assert {condition["text"] for condition in group["conditions"]} == expected
    assert group["cases"] == ["case-1"]


def test_two_faults_are_two_groups(suite):
    kernel = wrong_where(lambda q, k, v, causal: q.shape[3] == 96 or q.shape[0] > 2)
    report = ap.gate(
        kernel, suite({"seq_len": 9, "head_dim": 96}, {"seq_len": 9, "batch": 4}, {"seq_len": 5, "batch": 3})
    )
    assert [(group["text"].split(".")[0], group["cases"]) for group in common(report)] == [
        ("Only with batch > 2", ["case-1", "case-2"]),
        ("Only with head size = 96", ["case-0"]),
    ]


def test_a_crash_has_conditions_too(suite):
    kernel = wrong_where(lambda q, k, v, causal: q.shape[3] not in (64, 128) and 1 / 0)
    report = ap.gate(kernel, suite({"seq_len": 9, "head_dim": 256}))
    assert "ZeroDivisionError" in str(report) and "Only with head size other than 64 or 128." in str(report)
    assert "raise NotImplementedError" in str(report)


def test_a_cause_is_printed_only_if_it_fits_a_second_call(suite):
    def kernel(q, k, v, *, wrong):
        return attention(q * wrong(k), k, v)

    cases = suite({"seq_len": 40, "dtype": "fp32"})
    always = ap.gate(lambda q, k, v: kernel(q, k, v, wrong=lambda k: 1.25), cases)
    assert [cause["id"] for cause in common(always)[0]["causes"]] == ["wrong-scale"] and "Cause" in str(always)
    once = ap.gate(
        lambda q, k, v: (
            kernel(q, k, v, wrong=lambda k: 1.25)
            if k.shape[2] == 40 == q.shape[2] and k.shape[3] == 64
            else v.sum(2, True).expand(*q.shape[:3], -1)
        ),
        cases,
    )
    assert once.to_dict()["results"][0]["causes"] and "Cause" not in str(once)


def test_the_earlier_call_of_a_failure_is_found_and_replayed(suite):
    last = [0]

    def stale(q, k, v):
        is_wrong, last[0] = last[0] > 300 > k.shape[2], k.shape[2]
        return attention(q, k, v.roll(1, -1) if is_wrong else v)

    cases = suite({"seq_len": 20}, {"q_len": 2, "kv_len": 400}, {"seq_len": 30}, {"seq_len": 40})
    (group,) = common(ap.gate(stale, cases))
    assert (group["cases"], group["after"]) == (["case-2"], "case-1")
    assert verdicts(replayed(group["replay"], stale)) == {"case-1": "pass", "case-2": "fail"}


@pytest.mark.parametrize("lasts", [False, True])
def test_strides_that_are_kept_from_an_earlier_call_are_named(lasts):
    plans = {}

    def cached(q, k, v):
        strides = plans.get(k.shape, k.stride())
        if not lasts:
            plans.clear()
        plans[k.shape] = strides
        return attention(q, k, v if strides == k.stride() else v.roll(1, -1))

    (group,) = common(ap.gate(cached, case="far/bf16/other-strides-before"))
    assert "an earlier call of the same shape and other strides" in group["text"]


def test_a_failure_that_comes_and_goes_has_no_conditions(suite):
    calls = iter(range(10_000))
    (group,) = common(ap.gate(wrong_where(lambda *_: next(calls) % 5 == 0), suite({"seq_len": 9})))
    assert group["conditions"] == [] and "as in a race" in group["text"]


def narrow(kernel):
    def refusing(q, k, v, is_causal=False):
        if (q.dtype, q.shape[3], v.shape[3]) != (torch.float16, 72, 72) or k.shape[2] % 16 or not q.is_contiguous():
            raise NotImplementedError
        return kernel(q, k, v, is_causal=is_causal)

    return refusing


def test_refused_cases_are_fitted_and_replay_from_their_names(suite):
    few = suite(extends="quick", exclude=["[a-n]*", "one/fp*", "[p-z]*"])
    report = ap.gate(narrow(attention), few)
    assert report, report
    assert verdicts(report)["one/bf16/long-row@fitted:dtype=fp16,head_dim=72,kv_len=2064,value_dim=72"] == "pass"
    assert "tested on 22 cases (0 of 22 as they are, and 22 fitted" in str(report)

    kernel = narrow(wrong_where(lambda q, k, v, causal: k.shape[2] > 2048 and 1 / 0))
    (group,) = common(ap.gate(kernel, few))
    assert verdicts(replayed(group["replay"], kernel)) == {group["cases"][0]: "crashed"}


def test_what_the_user_chose_is_not_fitted(suite):
    assert ap.gate(narrow(attention), case="one/bf16/*").verdict == "inconclusive"
    assert ap.gate(narrow(attention), suite({"seq_len": 16})).verdict == "inconclusive"
    few = suite(extends="quick", exclude=["[a-u]*", "view-*"])
    assert ap.gate(narrow(attention), few, overrides={"dtype": "bf16"}).verdict == "inconclusive"


def test_a_search_finds_what_the_suite_lacks_and_stays_out_of_the_baseline(suite, tmp_path):
    cases, baseline = suite({"seq_len": 9}), tmp_path / "baseline.json"
    assert ap.gate(attention, cases, search=10, seed=5, require_all=True, baseline=baseline, update_baseline=True)
    assert {entry["case"] for entry in json.loads(baseline.read_text())["entries"]} == {"case-0"}

    kernel = wrong_where(lambda q, k, v, causal: q.shape[0] > 1 and q.shape[2] != k.shape[2])
    report = ap.gate(kernel, cases, search=10, seed=5)
    failure = next(result for result in report.to_dict()["results"] if result["verdict"] == "fail")
    assert failure["case"].startswith("search/5/") and "search=" not in failure["replay"]
    assert replayed(failure["replay"], kernel).to_dict()["results"][0] == failure
    assert len(str(report).splitlines()) <= 30


def test_a_searched_case_that_is_named_stays_out_of_the_baseline(suite, tmp_path):
    options = {"suite": suite({"seq_len": 9}), "baseline": tmp_path / "baseline.json"}
    ap.gate(attention, case=["case-0", "search/5/1"], update_baseline=True, **options)
    assert ap.gate(attention, **options)


def test_a_variation_past_the_limits_does_not_cost_the_verdict(suite):
    report = ap.gate(
        wrong_where(lambda q, k, v, causal: q.shape[3] > 2048 and 1 / 0), suite({"seq_len": 3, "head_dim": 2304})
    )
    assert "Only with head size > 2,048" in common(report)[0]["text"]


def test_overrides_keep_drawn_inputs_finite_and_cases_fitted(suite):
    seen = []
    far = {"case": "far/bf16/logits-1e12", "overrides": {"gradients": True}}
    ap.gate(lambda q, k, v: (seen.append((q.float() @ k.float().mT).max().item() / 8), attention(q, k, v))[1], **far)
    assert 2e5 < max(seen) < 4e5
    few = suite(extends="quick", exclude=["[!p]*", "*d128*", "*/bf16/*", "*/fp32/*", "*causal*", "*negative*"])
    assert ap.gate(narrow(attention), few, overrides={"kv_heads": 2})


def test_scores_that_overflow_fp16_fail_only_where_the_profile_does_not_round_them():
    def rounds(q, k, v, is_causal=False):
        return (q @ k.mT / 8).softmax(-1) @ v

    case = "far/fp16/below-mask-value"
    assert [verdicts(ap.gate(rounds, profile=name, case=case))[case] for name in ("eager", "fused")] == [
        "unsupported",
        "fail",
    ]


def test_is_causal_beside_a_mask_must_be_honoured_or_refused():
    def refuses(q, k, v, attn_mask=None, is_causal=False):
        assert attn_mask is None or not is_causal
        return attention(q, k, v, attn_mask, is_causal)

    def ignores(q, k, v, attn_mask=None, is_causal=False):
        return attention(q, k, v, attn_mask, is_causal and attn_mask is None)

    case = "far/bf16/causal-beside-a-mask"
    found = [verdicts(ap.gate(fn, case=case, require_all=True))[case] for fn in (attention, refuses, ignores)]
    assert found == ["pass", "unsupported", "fail"]


def test_the_html_has_a_map_of_the_kinds_that_failed(suite, tmp_path):
    kernel = wrong_where(lambda q, k, v, causal: q.dtype == torch.float16)
    ap.gate(kernel, suite({"seq_len": 9}, {"seq_len": 9, "dtype": "fp16"})).save(tmp_path / "gate.html")
    page = (tmp_path / "gate.html").read_text()
    assert all(cell in page for cell in ("<b>bf16</b>1 pass", "<b>fp16</b>1 of 1 fail", "<b>fp32</b>not tested"))
