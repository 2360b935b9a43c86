import functools
import re
import sys

import attnparity as ap
import pytest
import torch
from library_kernels import briefly
from materials import write_suite
from reported import notes
from torch.nn.attention.flex_attention import create_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.utils._python_dispatch import TorchDispatchMode

CASES = {
    "plain": {},
    "causal": {"mask": "causal"},
    "bottom-right": {"mask": "causal", "q_len": 5},
    "per-head": {"batch": 2, "mask": "(kv_idx + q_idx + h + 2 * b) % 3 > 0"},
    "bias": {"bias": True, "mask": "causal"},
    "alibi": {"alibi": True},
    "scale": {"scale": 0.3},
    "softcap": {"softcap": 2},
    "sinks": {"sinks": 2},
    "gqa": {"heads": 4, "kv_heads": 2, "layout": "bshd", "view": "padded", "gradients": True},
    "sliced": {"view": "sliced"},
    "broadcast": {"batch": 2, "view": "broadcast", "gradients": True},
}
UNMASKED = {"plain", "gqa", "sliced", "broadcast"}


@pytest.fixture
def gate(tmp_path):
    defaults = {"heads": 2, "seq_len": 19, "head_dim": 32}
    return functools.partial(ap.gate, suite=write_suite(tmp_path / "suite.json", CASES, defaults=defaults))


def results(report, tensor="out"):
    return {result["case"]: result for result in report.to_dict()["results"] if result["tensor"] == tensor}


def cases(report, verdict, tensor="out"):
    return {name for name, result in results(report, tensor).items() if result["verdict"] == verdict}


def formula(q, k, v, attn_mask=None, scale=None, softcap=None, sinks=None):
    scores = q.double() @ k.double().mT * (scale or q.shape[-1] ** -0.5)
    if softcap is not None:
        scores = softcap * torch.tanh(scores / softcap)
    if attn_mask is not None:
        scores = scores.where(attn_mask, -torch.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    lse = scores.logsumexp(-1, keepdim=True)
    if sinks is not None:
        lse = torch.logaddexp(lse, sinks.double()[:, None, None])
    return ((scores - lse).exp() @ v.double()).to(q.dtype)


def one_key_too_many(q, k, v, is_causal=False):
    return formula(q, k, v, torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(1) if is_causal else None)


def test_pytorchs_sdpa_passes_the_quick_suite_as_it_is():
    report = ap.gate(sdpa)
    assert report.verdict == "pass", report
    refusals = [result["reason"] for result in results(report).values() if result["verdict"] != "pass"]
    assert all(
        re.search("softcap|sinks|beside a mask|would mean little|ignores the scores", reason) for reason in refusals
    )
    assert "so torch-cpu was used" in report.details() and len(str(report).splitlines()) <= 10


def test_every_kind_of_case_can_be_stated(gate):
    report = gate(formula, require_all=True)
    assert report.verdict == "pass", report
    assert cases(report, "pass") == set(CASES)
    assert cases(report, "pass", "dk") == {"gqa", "broadcast"}


def test_a_planted_bug_fails_and_its_replay_repeats_it(gate):
    report = gate(one_key_too_many)
    assert (cases(report, "fail"), cases(report, "pass")) == ({"causal"}, UNMASKED)
    assert "bottom-right" in cases(report, "unsupported")
    replay = results(report)["causal"]["replay"]
    assert replay in str(report)
    again = eval(replay, {"ap": ap, "one_key_too_many": one_key_too_many, "fn": one_key_too_many})
    assert results(again) == {"causal": results(report)["causal"]}


def test_a_catch_all_declares_nothing(gate):
    def catch_all(q, k, v, **options):
        return formula(q, k, v, **options)

    assert cases(gate(catch_all), "pass") == UNMASKED
    assert cases(gate(catch_all, accepts=["scale"]), "pass") == UNMASKED | {"scale"}
    assert cases(gate(functools.wraps(formula)(catch_all)), "pass") == set(CASES)
    assert gate(lambda q, k, v: formula(q, k, v), require_all=True).verdict == "fail"


def test_a_partial_has_the_keywords_of_its_function(gate):
    report = gate(functools.partial(sdpa, dropout_p=0.0, enable_gqa=True))
    assert cases(report, "pass") == set(CASES) - {"softcap", "sinks"}
    assert (results(report)["plain"]["backend"], results(report)["plain"]["profile"]) == ("partial", "torch-cpu")
    assert cases(gate(functools.partial(lambda tile, q, k, v, scale: formula(q, k, v, scale=scale), 64)), "pass") == {
        *UNMASKED,
        "scale",
    }


@pytest.mark.parametrize(
    ("fn", "unsupported"),
    [
        (functools.partial(sdpa, is_causal=True, scale=0.5), {"softcap", "sinks"}),
        (functools.partial(formula, attn_mask=None, softcap=3, sinks=torch.zeros(2)), set()),
    ],
)
def test_what_a_partial_gives_is_overridden_as_any_default(gate, fn, unsupported):
    report = gate(fn)
    assert (cases(report, "pass"), cases(report, "unsupported")) == (set(CASES) - unsupported, unsupported)


def test_a_keyword_that_a_partial_turns_off_is_still_tested(gate):
    fn = functools.partial(lambda q, k, v, scale: formula(q, k, v), scale=None)
    assert cases(gate(fn, case=["plain", "scale"]), "fail") == {"scale"}


def test_a_partial_is_held_to_the_baseline_entries_named_partial(gate, tmp_path):
    def partial(q, k, v, scale=None):
        return formula(q, k, v, scale=scale)

    stored = {"case": ["plain", "scale"], "baseline": tmp_path / "baseline.json"}
    for fn in (partial, formula):
        gate(fn, update_baseline=True, **stored)
    assert (
        gate(functools.partial(lambda q, k, v, scale: partial(q, k, v, scale), scale=0.5), **stored).verdict == "pass"
    )
    lossy = functools.partial(lambda q, k, v: formula(q, k, v))
    assert gate(lossy, update_baseline=True, **stored).verdict == "fail"


def test_required_keywords_and_defaults_that_switch_something_on_are_given(gate):
    class Module(torch.nn.Module):
        def forward(self, q, k, v, mask_mod, scale=1.0, softcap=30.0):
            return formula(q, k, v, create_mask(mask_mod, *q.shape[:3], k.shape[2], "cpu"), scale, softcap), None

    assert cases(gate(Module()), "pass") == set(CASES) - {"bias", "alibi", "sinks"}


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_given_a_block_mask_and_has_no_gradients_on_a_cpu(gate):
    report = gate(flex_attention, case=["per-head", "gqa", "bias"])
    assert (cases(report, "pass"), cases(report, "unsupported")) == ({"per-head", "gqa"}, {"bias"})
    assert cases(report, "unsupported", "dq") == {"gqa"}


def test_strides_and_poison_reach_the_function(gate):
    seen = []

    def reads_one_key_too_far(q, k, v):
        seen.append((k.shape[1], k.stride(), k.data_ptr() % 16))
        longer = (*k.shape[:2], k.shape[2] + 1, k.shape[3])
        return formula(q, k, v) + 0 * k.as_strided(longer, k.stride()).sum()

    for case, layout in [("gqa", (4, (147 * 128, 32, 128, 1), 0)), ("sliced", (2, (2660, 1330, 70, 1), 2))]:
        seen.clear()
        assert cases(gate(briefly(reads_one_key_too_far, 4), case=case), "fail") == {case}
        assert seen[0] == layout


@pytest.mark.parametrize(("name", "case"), [("k", "gqa"), ("v", "plain"), ("attn_mask", "bias"), ("sinks", "sinks")])
def test_an_input_that_is_changed_is_a_crash(gate, name, case):
    def destructive(q, k, v, attn_mask=None, sinks=None):
        out = formula(q, k, v, attn_mask, sinks=sinks)
        locals()[name].data[..., -1] += 1  # No version counter sees this.
        return out

    result = results(gate(briefly(destructive, 4), case=case))[case]
    assert (result["verdict"], result["reason"]) == (
        "crashed",
        f"it changed its input {name}; only q may be overwritten",
    )


def test_q_may_be_overwritten_and_a_reused_result_does_not_reach_the_judge(gate):
    report = gate(lambda q, k, v: formula(q.mul_(2), k, v, scale=32**-0.5 / 2))
    assert (cases(report, "pass"), cases(report, "pass", "dq")) == (UNMASKED, {"gqa", "broadcast"})
    assert gate(briefly(lambda q, k, v: v.zero_(), 4), case="plain").verdict == "fail"
    result = torch.zeros(1, 2, 19, 32, dtype=torch.bfloat16)
    factors = iter([1, 2])
    assert (
        gate(briefly(lambda q, k, v: result.copy_(formula(q, k, v) * next(factors)), 2), case="plain").verdict == "fail"
    )


def raising(error):
    def fn(q, k, v):
        raise error

    return fn


@pytest.mark.parametrize(
    ("fn", "verdict", "reason"),
    [
        (raising(NotImplementedError("only fp16")), "unsupported", "only fp16"),
        (raising(KeyError("tile")), "crashed", "KeyError at gate_test.py:"),
        (lambda q, k, v: sys.exit(0), "crashed", "SystemExit"),
        (lambda q, k, v: None, "crashed", "must return a torch tensor"),
        (lambda q, k, v: formula(q, k, v).half(), "crashed", "must return q's dtype"),
        (lambda q, k, v: q[0], "fail", "shape"),
    ],
)
def test_what_goes_wrong_in_a_function_is_a_verdict(gate, fn, verdict, reason):
    for case in ("plain", "gqa"):
        report = gate(briefly(fn, 4), case=case)
        assert cases(report, verdict) == {case} and reason in results(report)[case]["reason"]
        assert not report


class StickyDevice(TorchDispatchMode):
    """Fails every operation once it is broken, as a GPU does."""

    is_broken = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if self.is_broken:
            raise RuntimeError("an earlier error")
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("error", [RuntimeError, NotImplementedError])
def test_cases_after_a_crash_that_breaks_the_device_are_not_run(gate, error):
    device = StickyDevice()

    def fn(q, k, v):
        if q.shape[1] == 4:
            device.is_broken = True
            raise error("misaligned address")
        return formula(q, k, v)

    with device:
        report = gate(fn, case=sorted(UNMASKED))
    assert (cases(report, "pass"), cases(report, "crashed")) == ({"plain"}, {"gqa"})
    assert "misaligned address" in results(report)["gqa"]["reason"]
    for later in ("sliced", "broadcast"):
        assert "not run, as the crash in case 'gqa'" in results(report)[later]["reason"]
    assert "case= or shard=" in report.to_dict()["open"][0]["remedy"]


def test_ctrl_c_stops_the_gate(gate):
    with pytest.raises(KeyboardInterrupt):
        gate(raising(KeyboardInterrupt()))


def with_dq_hook(hook):
    def fn(q, k, v):
        q = q.view_as(q)
        if q.requires_grad:
            q.register_hook(hook)
        return formula(q, k, v)

    return fn


@pytest.mark.parametrize(
    ("fn", "verdict"),
    [
        (with_dq_hook(lambda dq: 1.1 * dq), "fail"),
        (lambda q, k, v: formula(q.detach(), k, v), "fail"),
        (with_dq_hook(lambda dq: 1 / 0), "crashed"),
        (lambda q, k, v: formula(q, k, v).detach(), "unsupported"),
        (lambda q, k, v: torch.from_numpy(formula(q, k, v).float().numpy()), "unsupported"),
    ],
)
def test_gradients_are_judged_where_autograd_gives_them(gate, fn, verdict):
    report = gate(briefly(fn, 4), case="gqa")
    assert cases(report, "pass") == cases(report, verdict, "dq") == {"gqa"}


def test_a_wrapper_of_sdpa_is_told_which_profile_allows_its_sums(gate):
    options = {"case": "plain", "overrides": {"gradients": True, "q_len": 8000, "kv_len": 4}}
    report = gate(briefly(lambda q, k, v: sdpa(q, k, v), 4), **options)
    assert report.verdict == "fail"
    assert 'profile="torch-cpu" allows that' in notes(report)
    assert gate(lambda q, k, v: sdpa(q, k, v), profile="torch-cpu", **options)


def test_a_baseline_holds_a_function_to_its_own_accuracy(gate, tmp_path):
    def noisy(q, k, v):
        weights = (q.float() @ k.float().mT * 32**-0.5).softmax(-1)
        return weights.to(v.dtype) @ v

    options = {"case": "plain", "overrides": {"seq_len": 200}, "baseline": tmp_path / "baseline.json"}
    assert gate(formula, update_baseline=True, **options)
    assert "bit-identical" in str(gate(formula, **options))
    assert gate(noisy, **{**options, "baseline": None})
    assert not gate(noisy, **options)


def test_shards_share_out_the_cases(gate):
    first, second = gate(formula, shard="1/2"), gate(formula, shard=(2, 2))
    assert sorted([*results(first), *results(second)]) == sorted(CASES)
    assert "shard='2/2')" in second.details()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("fn", "flash"),
        ("fn", lambda q, k, v, window: q),
        ("suite", 3),
        ("profile", "fussed"),
        ("device", "meta"),
        ("accepts", "scale"),
        ("accepts", ["causal"]),
        ("case", "no-such"),
        ("case", []),
        ("shard", (0, 2)),
        ("overrides", ["seed=1"]),
        ("update_baseline", True),
    ],
)
def test_a_bad_argument_is_named(gate, name, value):
    with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
        gate(**{"fn": formula, name: value})


def test_a_pass_names_the_parameters_that_the_gate_never_set(gate):
    def own(q, k, v, causal=False, sm_scale=None, block_n=64):
        return formula(q, k, v)

    report = gate(own, case="plain")
    assert "what own does with causal or sm_scale, which no case turned on" in report.to_dict()["covers"]
    assert "The gate never sets causal or sm_scale" in " ".join(str(report).split())


def test_a_rival_that_fits_as_many_cases_is_named_too(tmp_path):
    def ignoring(q, k, v, is_causal=False):
        return formula(q, k, v)

    two_keys = {"heads": 2, "seq_len": 2, "mask": "causal"}
    suite = write_suite(tmp_path / "two.json", {f"d{d}": {"head_dim": d} for d in (16, 32)}, defaults=two_keys)
    cause = ap.gate(ignoring, suite).to_dict()["gate"]["common"]
    assert "The mask is ignored" in str(cause) and "This fits as well: The diagonal" in str(cause)
