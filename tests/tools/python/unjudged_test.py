"""A pass from Python is earned: all that was given, returned or called has been judged."""

import functools
import json
import locale
import shutil
import subprocess
from pathlib import Path

import attnparity as ap
import pytest
import torch
from library_kernels import briefly
from materials import seeded, write_suite
from reported import screen
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.utils.checkpoint import checkpoint

CASES = "plain/bf16/d64/unmasked/*"
FORWARD, BACKWARD = "plain/bf16/d64/unmasked/last-key-65", "backward/plain/bf16/unmasked/offset-v-129"


def inputs(q_len=40, kv_len=40, dtype=torch.bfloat16):
    return seeded(*((1, 2, length, 32) for length in (q_len, kv_len, kv_len)), dtype=dtype)


def exact(q, k, v, attn_mask=None, is_causal=False, scale=None):
    return sdpa(q.double(), k.double(), v.double(), attn_mask, is_causal=is_causal, scale=scale).to(q.dtype)


def lse_of(q, k):
    return (q.double() @ k.double().mT * q.shape[-1] ** -0.5).logsumexp(-1).float()


def gate_once(fn, case=FORWARD, **options):
    return ap.gate(briefly(fn, 4), case=case, **options)


def verdicts(report, tensor="out"):
    return {result["verdict"] for result in report.to_dict()["results"] if result["tensor"] == tensor}


@pytest.mark.parametrize("narrow", ["out", "lse", "dq"])
def test_a_narrower_result_passes_only_if_that_is_meant(narrow):
    q, k, v = (x.requires_grad_() for x in inputs(dtype=torch.float32))
    out = exact(q, k, v)
    results = {"out": out, "lse": lse_of(q, k), "dq": torch.autograd.grad(out, q, v)[0]}
    results[narrow] = results[narrow].bfloat16()
    check = functools.partial(
        ap.check, results["out"], q, k, v, lse=results["lse"], dout=v, grads=(results["dq"], None, None)
    )
    [item] = check().to_dict()["open"]
    assert (item["name"], 'out_dtype="bf16"' in item["remedy"]) == (narrow, True)
    assert check(out_dtype=torch.bfloat16).verdict == "pass"
    assert check(out_dtype="fp16").verdict == "inconclusive"


def test_an_fp16_subnormal_from_bf16_inputs_is_allowed_its_own_rounding():
    q, k, v = inputs()
    v *= 2.0**-17
    out = ap.reference(q, k, v).half()
    assert ap.check(out, q, k, v).verdict == "pass"
    assert ap.check(out + 2.0**-23, q, k, v).verdict == "fail"


@pytest.mark.parametrize("value", [6e4, 0.0])
def test_a_row_outside_the_sample_fails_if_it_is_outside_the_range_of_v(value):
    q, k, v = inputs(q_len=3000)
    v += 10
    out = exact(q, k, v)
    assert ap.check(out, q, k, v, sample_rows=16).verdict == "pass"
    out[0, 1, 1234, 5] = value
    assert ap.check(out, q, k, v, sample_rows=16).verdict == "fail"


def test_rows_outside_the_range_of_v_that_are_right_pass():
    q, k, v = inputs(q_len=3000)
    v += 10
    for terms in ({"sinks": torch.full([2], 5.0)}, {"mask_mod": "q_idx % 2 == 0"}):
        assert ap.check(ap.reference(q, k, v, **terms).bfloat16(), q, k, v, sample_rows=16, **terms).verdict == "pass"


def test_one_head_whose_budget_admits_an_output_that_ignores_the_scores():
    q, k, v = inputs()
    q[:, 1, :, -1], k[:, 1, :, -1] = 240, -250
    out = ap.attention(q, k, v, backend="eager")
    report = ap.check(out, q, k, v, profile="eager")
    assert (report.verdict, "head 1" in report.to_dict()["open"][0]["reason"]) == ("inconclusive", True)
    assert ap.check(exact(q, k, v), q, k, v, profile="eager").verdict == "pass"
    assert ap.check(exact(0 * q, k, v), q / 1024, k / 256, v, profile="eager").verdict == "pass"  # Really flat.


def test_in_the_gate_such_a_case_is_not_tested_but_is_held_to_the_baseline(tmp_path):
    def eager(q, k, v, attn_mask=None, is_causal=False):
        return ap.attention(q, k, v, attn_mask=attn_mask, is_causal=is_causal, backend="eager")

    cases = {"plain": {}, "far": {"inputs": {"logit_offset": -1e5}}}
    suite = write_suite(tmp_path / "suite.json", cases, defaults={"seq_len": 40, "heads": 1})
    gate = functools.partial(ap.gate, eager, suite, "eager", baseline=tmp_path / "b.json")
    assert str(gate(update_baseline=True)).startswith("PASS  eager was tested on 1 of 2 cases.")
    assert [entry["change"] for entry in gate(require_all=True).to_dict()["gate"]["baseline"]] == ["bit-identical"] * 2
    assert gate(case="far").verdict == "inconclusive"


def test_a_bias_of_zeros_and_ones_gets_a_remark_whatever_the_verdict():
    q, k, v = inputs()
    mask = torch.ones(40, 40).tril()
    for out, verdict in [(exact(q, k, v, mask.double()), "pass"), (exact(q, k, v, mask.bool()), "fail")]:
        report = ap.check(out, q, k, v, attn_mask=mask)
        assert (report.verdict, "make it boolean" in screen(report)) == (verdict, True)


def test_tensors_that_no_expression_reads_are_refused():
    q, k, v = inputs()
    with pytest.raises(ValueError, match="mask_tensors needs an expression"):
        ap.check(q, q, k, v, mask_tensors={"doc": torch.arange(40)})


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.442695, "fail"), (torch.nan, "fail")])
def test_an_lse_that_is_returned_is_judged_and_other_items_are_named(factor, verdict):
    report = gate_once(lambda q, k, v: (exact(q, k, v), None, lse_of(q, k) * factor, "seed"))
    assert (report.verdict, verdicts(report), verdicts(report, "lse")) == (verdict, {"pass"}, {verdict})
    assert "Not judged: item [3] of what fn returns." in report.to_dict()["covers"]


@pytest.mark.parametrize("store", [lambda lse: lse.mT, lambda lse: lse.flatten(0, 1), lambda lse: lse[..., None]])
def test_an_lse_in_another_shape(store):
    assert verdicts(ap.gate(lambda q, k, v: (exact(q, k, v), store(lse_of(q, k))), case=CASES), "lse") == {"pass"}
    assert verdicts(gate_once(lambda q, k, v: (exact(q, k, v), store(lse_of(q, k) + 1))), "lse") == {"fail"}


def test_a_slip_that_needs_gradients_is_a_crash():
    def scales_k(q, k, v):
        return exact(q, k.mul_(1) if k.requires_grad else k, v)

    assert verdicts(gate_once(scales_k, BACKWARD), "dq") == {"crashed"}


def test_a_baseline_that_cannot_be_written_keeps_the_report(tmp_path):
    def spoils_it(q, k, v):
        (tmp_path / "b.json").mkdir(exist_ok=True)
        return exact(q, k, v)

    report = ap.gate(spoils_it, case=CASES, baseline=tmp_path / "b.json", update_baseline=True)
    assert (report.verdict, verdicts(report), "not updated" in str(report)) == ("inconclusive", {"pass"}, True)


def test_the_call_on_one_batch_entry_is_judged():
    report = gate_once(lambda q, k, v: exact(q, k, v) * (len(q) > 1), overrides={"batch": 2})
    assert (report.verdict, "last entry alone" in screen(report)) == ("fail", True)


def slip():
    torch.ones(2, dtype=torch.bool).softmax(0)  # PyTorch's C++ raises NotImplementedError.


def refuse():
    raise NotImplementedError("not yet")


@pytest.mark.parametrize(("stop", "verdict"), [(slip, "crashed"), (refuse, "unsupported")])
def test_only_a_raise_statement_is_a_refusal(stop, verdict):
    def backward_stops(q, k, v):
        if q.requires_grad:
            q.register_hook(lambda dq: stop())
        return exact(q, k, v)

    assert verdicts(gate_once(lambda q, k, v: stop())) == {verdict}
    assert verdicts(gate_once(backward_stops, BACKWARD), "dq") == {verdict}


def test_a_backward_pass_that_autograd_objects_to_is_a_crash():
    def overwrites_its_weights(q, k, v):
        p = (q.double() @ k.double().mT * q.shape[-1] ** -0.5).softmax(-1)
        out = p @ v.double()
        p.zero_()
        return out.to(q.dtype)

    assert verdicts(gate_once(overwrites_its_weights, BACKWARD), "dq") == {"crashed"}


def test_a_function_that_takes_only_one_key_earns_no_pass(tmp_path):
    def copies_v(q, k, v):
        return v.expand(*q.shape[:3], -1).clone() if k.shape[2] == 1 else refuse()

    report = ap.gate(copies_v, write_suite(tmp_path / "few.json", {}, extends="quick", exclude=["[!o]*"]))
    assert (report.verdict, [item["kind"] for item in report.to_dict()["open"]]) == ("inconclusive", ["refusals"])


def test_a_pass_on_one_key_says_how_little_it_shows():
    q, k, v = inputs(q_len=1)
    assert "no row sees more than one key" in screen(ap.check(v[:, :, :1], q, k, v, is_causal=True))
    report = ap.gate(exact, case=CASES, overrides={"mask": "kv_idx == 0"})
    assert (report.verdict, "which no case could show" in report.to_dict()["covers"]) == ("pass", True)


def test_a_compiled_module_keeps_its_keywords():
    class Attention(torch.nn.Module):
        def forward(self, q, k, v, is_causal=False):
            return exact(q, k, v, is_causal=is_causal)

    assert ap.gate(torch.compile(Attention(), backend="eager"), case="plain/bf16/d64/causal/l*", require_all=True)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_a_reentrant_checkpoint_has_gradients():
    report = ap.gate(
        lambda q, k, v: checkpoint(exact, q, k, v, use_reentrant=True), case="backward/plain/bf16/unmasked/*"
    )
    assert (report.verdict, verdicts(report, "dq")) == ("pass", {"pass"})


def test_a_function_without_grouped_heads_is_judged_on_the_call_that_it_gets():
    report = ap.gate(exact, case="backward/mqa-decode", profile="exact")
    assert (report.verdict, verdicts(report, "dk")) == ("pass", {"pass"})


def rounding_p(q, k, v, dtype=torch.bfloat16):
    return ((q.double() @ k.double().mT / 8).softmax(-1).to(dtype).double() @ v.double()).to(q.dtype)


def closure(dtype):
    return lambda q, k, v: rounding_p(q, k, v, dtype)


@pytest.mark.parametrize(
    "pair",
    [
        (lambda q, k, v: exact(q, k, v), lambda q, k, v: rounding_p(q, k, v)),
        [functools.partial(rounding_p, dtype=dtype) for dtype in (torch.float32, torch.bfloat16)],
        [closure(dtype) for dtype in (torch.float32, torch.bfloat16)],
    ],
    ids=["lambdas", "partials", "closures"],
)
def test_two_functions_without_names_do_not_share_a_baseline_entry(tmp_path, pair):
    gate = functools.partial(
        ap.gate, case="plain/bf16/d64/unmasked/[dl]*", profile="eager", baseline=tmp_path / "b.json"
    )
    assert gate(pair[0], update_baseline=True)
    with pytest.raises(ValueError, match="the entries of another"):
        gate(pair[1])
    assert "Not judged: the entries of another" in gate(pair[1], update_baseline=True).to_dict()["covers"]
    for fn in pair:
        assert {entry["change"] for entry in gate(fn).to_dict()["gate"]["baseline"]} == {"bit-identical"}
    assert gate(pair[0], update_baseline=True, name="mine")
    assert len({entry["backend"] for entry in json.loads((tmp_path / "b.json").read_text())["entries"]}) == 3


def test_shards_under_two_profiles_do_not_merge(attnparity, tmp_path):
    for shard, profile in [(1, "fused"), (2, "eager")]:
        ap.gate(exact, case=CASES, shard=(shard, 2), profile=profile).save(tmp_path / f"{shard}.json")
    process = attnparity("report", "1.json", "2.json", cwd=tmp_path)
    assert (process.returncode, "a profile" in process.stderr) == (2, True)


@pytest.mark.skipif(
    not (shutil.which("localedef") and Path("/usr/share/i18n/locales/de_DE").exists()), reason="no de_DE"
)
def test_a_baseline_does_not_depend_on_the_locale(tmp_path, monkeypatch):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE.ISO-8859-1"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "de_DE.ISO-8859-1")
    try:
        error = ap.gate(exact, case=FORWARD).to_dict()["gate"]["measurements"][0]["error"]
    finally:
        monkeypatch.undo()
        locale.setlocale(locale.LC_NUMERIC, before)
    assert 0 < error < 0.01


def test_the_first_lines_say_that_grouped_heads_were_repeated():
    def covers(**overrides):
        report = ap.gate(lambda q, k, v: sdpa(q, k, v), case="plain/bf16/d64/unmasked/*", overrides=overrides)
        return report.to_dict()["covers"]

    assert "grouped heads" in covers(heads=2, kv_heads=1)
    assert "grouped heads" not in covers(heads=2, kv_heads=2)
