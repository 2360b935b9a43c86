"""The functions and keywords that release 0.1.0 documented."""

import inspect
import json
from pathlib import Path

import attnparity as ap
import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask

CALL = "attn_mask mask_mod block_mask mask_tensors is_causal scale softcap sinks alibi_slopes enable_gqa layout"
CHECK = f"{CALL} profile lse dout grads sample_rows"
# Those that may be given by position, in their order, and then the others.
PARAMETERS = {
    "check": ("out q k v", CHECK),
    "assert_attention": ("out q k v", CHECK),
    "reference": ("q k v", CALL),
    "attention": ("q k v", f"{CALL} backend"),
    "tolerance": ("q k v", f"{CALL} backend against profile try_faults"),
    "gate": ("fn suite profile device accepts", "case overrides shard require_all baseline update_baseline"),
    "capture": ("model path", "profile"),
    "compare_model": ("model inputs implementations", "profiles max_new_tokens tokenizer atol rtol seed"),
    "compare_training": ("model batches implementations", "steps seeds accumulation optimizer evaluate"),
}


def normal(*shape, seed, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


@pytest.fixture
def qkv():
    return normal(3, 1, 2, 24, 16, seed=0).unbind()


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_function_takes_its_arguments_by_position_and_by_name(name):
    positional, named = (words.split() for words in PARAMETERS[name])
    signature = inspect.signature(getattr(ap, name))
    assert list(signature.bind(*positional).arguments) == positional
    signature.bind(**dict.fromkeys(positional + named))


def test_the_keywords_of_a_call_mean_what_they_did():
    q, k, v = normal(1, 4, 6, 16, seed=1), normal(1, 2, 9, 16, seed=2), normal(1, 2, 9, 16, seed=3)
    bias, sinks, slopes = normal(6, 9, seed=4), normal(4, seed=5), normal(4, seed=6).abs()
    i, j = torch.arange(6)[:, None], torch.arange(9)
    scores = 3 * torch.tanh(0.5 * q.double() @ k.double().repeat_interleave(2, 1).mT / 3) + bias
    scores = (scores - slopes.double()[:, None, None] * (i + 3 - j).abs()).masked_fill(j > i, -torch.inf)
    scores = torch.cat([scores, sinks.double()[None, :, None, None].expand(1, 4, 6, 1)], -1)
    exact = (scores.softmax(-1)[..., :-1] @ v.double().repeat_interleave(2, 1)).transpose(1, 2)

    inputs = [x.transpose(1, 2) for x in (q, k, v)]
    terms = {"scale": 0.5, "softcap": 3.0, "sinks": sinks, "alibi_slopes": slopes}
    options = {"attn_mask": bias, "is_causal": True, "enable_gqa": True, "layout": "bshd", **terms}
    torch.testing.assert_close(ap.reference(*inputs, **options), exact)
    ap.assert_attention(ap.attention(*inputs, **options, backend="flex"), *inputs, **options)
    report = ap.check(exact.bfloat16(), *inputs, **options, lse=scores.logsumexp(-1).float(), profile="exact")
    assert [(r["tensor"], r["verdict"]) for r in report.to_dict()["results"]] == [("out", "pass"), ("lse", "pass")]


def test_every_form_of_mask_is_read(qkv, subjects):
    def causal(b, h, q, kv):
        return q >= kv

    right, wrong = subjects.my_attention(*qkv, is_causal=True), subjects.my_attention(*qkv)
    for form in (
        {"attn_mask": torch.ones(24, 24, dtype=torch.bool).tril()},
        {"mask_mod": causal},
        {"mask_mod": lambda b, h, q, kv: kv == 0 or q >= kv},
        {"mask_mod": "at[q_idx] >= at[kv_idx]", "mask_tensors": {"at": torch.arange(24)}},
        {"block_mask": create_block_mask(causal, None, None, 24, 24, device="cpu")},
        {"is_causal": True, "sample_rows": 8},
    ):
        assert (ap.check(right, *qkv, **form).verdict, ap.check(wrong, *qkv, **form).verdict) == ("pass", "fail")


def test_gradients_are_judged(qkv):
    inputs = [x.clone().requires_grad_() for x in qkv]
    out, dout = ap.attention(*inputs), normal(1, 2, 24, 16, seed=1)
    dq, dk, dv = torch.autograd.grad(out, inputs, dout)
    ap.assert_attention(out, *inputs, dout=dout, grads=(dq, dk, None))
    with pytest.raises(AssertionError):
        ap.assert_attention(out, *inputs, dout=dout, grads=(dq, dk, 2 * dv))


def test_a_tolerance_has_its_members(qkv):
    limits = ap.tolerance(*qkv, profile="eager")
    assert isinstance(limits, ap.Tolerance) and isinstance(limits, ap.Report)
    assert isinstance(limits.faults_let_through, list)
    torch.testing.assert_close(ap.attention(*qkv).double(), ap.reference(*qkv), atol=limits.atol, rtol=limits.rtol)
    assert ap.tolerance(*qkv, backend="flash", against="eager", try_faults=False).faults_let_through is None


def test_a_report_has_its_members(qkv):
    report = ap.check(ap.attention(*qkv), *qkv)
    assert report and "PASS" in str(report) and not ap.check(qkv[0], *qkv)
    report.save("saved.json")
    assert json.loads(Path("saved.json").read_text()) == report.to_dict()


def test_bad_input_is_a_value_error(qkv):
    assert issubclass(ap.InputError, ValueError) and isinstance(ap.__version__, str)
    with pytest.raises(ap.InputError):
        ap.set_thread_count(-1)
    with pytest.raises(ValueError, match="layout"):
        ap.reference(*qkv, layout="hbsd")


def test_the_gate_takes_its_keywords(subjects):
    def undeclared(q, k, v, **options):
        return subjects.my_attention(q, k, v, **options)

    options = {"case": "plain/*", "overrides": {"head_dim": 16}, "require_all": True}
    accepts = ["attn_mask", "enable_gqa"]
    for index, shard in enumerate(["1/2", (2, 2)], 1):
        report = ap.gate(undeclared, "suite.json", "exact", "cpu", accepts, shard=shard, **options).to_dict()
        assert (report["verdict"], report["gate"]["shard"]) == ("pass", {"index": index, "count": 2})


def test_models_are_compared_and_trained(subjects):
    model, inputs = subjects.tiny_model()
    report = ap.compare_model(
        model, inputs, {"a": "eager", "b": "flash"}, profiles={"b": "prescaled"}, max_new_tokens=2
    )
    assert report, report
    assert {(r["backend"], r["profile"]) for r in report.to_dict()["results"]} == {("a", "eager"), ("b", "prescaled")}
    assert len(report.to_dict()["model"]["layers"]) == 2

    options = {"optimizer": lambda weights: torch.optim.SGD(weights, 0.1), "evaluate": lambda trained: 1.0}
    report = ap.compare_training(model, [inputs], ["eager", "sdpa"], steps=1, seeds=[1], accumulation=[1], **options)
    assert report.verdict == "inconclusive"  # One seed is too few.
    assert {"runs", "differences"} <= report.to_dict()["model"]["training"].keys()
