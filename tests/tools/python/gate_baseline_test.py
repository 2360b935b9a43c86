"""Known failures, accepted losses, two builds side by side, and what may be required of the bits."""

import functools
import itertools
import json
from xml.etree import ElementTree

import attnparity as ap
import pytest
import torch
from materials import write_suite

LENGTHS = (100, 200, 300)


def kernel(wrong_at=(), crashes_at=(), rounds_weights=False, order=None):
    """`order` gives the number of keys by which to turn the sum, which changes its bits in fp32."""

    def attention(q, k, v):
        keys = k.shape[2]
        if (wrong_at or crashes_at) and not (keys in LENGTHS and q.shape[1:] == v.shape[1:] == (2, keys, 64)):
            raise NotImplementedError("no test here looks into a failure")
        assert keys not in crashes_at
        turn = order(q) if order else 0
        k, v = k.roll(turn, 2), v.roll(turn, 2)
        weights = (q.float() @ k.float().mT * q.shape[3] ** -0.5).softmax(-1)
        weights = weights.to(q.dtype).float() if rounds_weights else weights
        return (weights @ v.float() * (2 if keys in wrong_at else 1)).to(q.dtype)

    return attention


@pytest.fixture
def gate(tmp_path):
    cases = {f"keys-{keys}": {"seq_len": keys} for keys in LENGTHS}
    return functools.partial(
        ap.gate, suite=write_suite(tmp_path / "suite.json", cases, defaults={"batch": 2, "heads": 2})
    )


@pytest.fixture
def held(gate, tmp_path):
    return functools.partial(gate, baseline=tmp_path / "baseline.json")


def changes(report):
    return [entry["change"] for entry in report.to_dict()["gate"]["baseline"]]


def stored_format(folder):
    return json.loads((folder / "baseline.json").read_text())["format"]


def test_a_known_failure_passes_a_new_one_fails_and_a_mended_one_is_reported(held, tmp_path):
    assert not held(kernel(wrong_at=[100, 200]), accept="keys-100")
    assert not (tmp_path / "baseline.json").exists()
    assert held(kernel(wrong_at=[100]), accept="keys-100")
    assert stored_format(tmp_path) == "attnparity.baseline/2"

    known = held(kernel(wrong_at=[100]))
    assert known and changes(known) == ["still-failing", "bit-identical", "bit-identical"]
    assert "But for 1 known failure" in str(known) and "keys-100" in str(known) and len(str(known).splitlines()) <= 10
    assert ap.Report.from_dict(known.to_dict()).verdict == "pass"
    known.save(tmp_path / "known.xml")
    assert len(list(ElementTree.parse(tmp_path / "known.xml").iter("skipped"))) == 1

    new = held(kernel(wrong_at=[100, 200]))
    assert not new and changes(new) == ["still-failing", "now-failing", "bit-identical"]
    assert not held(kernel(crashes_at=[100]))
    assert not held(kernel(wrong_at=[100]), overrides={"seed": 1}, case="keys-100")

    assert changes(held(kernel(), update_baseline=True))[0] == "mended"
    assert stored_format(tmp_path) == "attnparity.baseline/1"
    assert not held(kernel(wrong_at=[100]))


def test_a_known_failure_does_not_excuse_the_loss_of_another_tensor(held):
    def with_lse(q, k, v):
        return kernel(wrong_at=[100])(q, k, v), (q.float() @ k.float().mT / 8).logsumexp(-1)

    assert held(with_lse, name="mine", accept="keys-100")
    assert not held(lambda q, k, v: q[0] if k.shape[2] == 100 else with_lse(q, k, v), name="mine")


def test_known_failures_alone_are_no_pass(held):
    assert held(kernel(wrong_at=[100, 200, 300]), accept="*").verdict == "inconclusive"


def test_a_loss_can_be_accepted_and_a_gain_is_shown(held, tmp_path):
    held(kernel(), update_baseline=True)
    coarser = kernel(rounds_weights=True)
    assert changes(held(coarser)) == ["less-accurate"] * 3
    assert not held(coarser, accept="keys-100")
    assert held(coarser, accept="keys-*")
    assert changes(held(coarser)) == ["bit-identical"] * 3
    gain = held(kernel())
    assert gain and changes(gain) == ["more-accurate"] * 3
    gain.save(tmp_path / "gain.md")
    assert "| more accurate | attention | keys-100 | out |" in (tmp_path / "gain.md").read_text()


def test_two_builds_are_compared_case_by_case(gate):
    assert changes(gate(kernel(), against=kernel(wrong_at=[100]))) == ["mended", "bit-identical", "bit-identical"]
    both = gate(kernel(wrong_at=[100, 200]), against=kernel(wrong_at=[100]))
    assert not both and changes(both) == ["still-failing", "now-failing", "bit-identical"]
    assert not gate(kernel(wrong_at=[100]), against=kernel(wrong_at=[100]))
    assert not gate(kernel(rounds_weights=True), against=kernel())
    assert len(changes(gate(kernel(), against=kernel(), search=3))) > 3


def unsteady():
    turns = itertools.count()
    return kernel(order=lambda q: next(turns))


@pytest.mark.parametrize(
    ("make", "broken"),
    [
        (kernel, set()),
        (lambda: kernel(order=lambda q: 1), {"same-bits"}),
        (lambda: kernel(order=lambda q: q.shape[0] % 2), {"batch-invariant"}),
        (unsteady, {"repeatable", "batch-invariant"}),
    ],
)
def test_what_is_required_of_the_bits_must_hold(gate, make, broken):
    gate = functools.partial(gate, overrides={"dtype": "fp32"})
    assert gate(make())
    for demand in ("repeatable", "batch-invariant"):
        assert bool(gate(make(), require=demand)) == (demand not in broken)
    if make is not unsteady:
        assert bool(gate(make(), require=["same-bits"], against=kernel())) == ("same-bits" not in broken)


def test_a_requirement_that_no_case_tests_is_open(gate):
    assert gate(kernel(), require="batch-invariant", overrides={"batch": 1}).verdict == "inconclusive"


def test_a_kernel_that_stops_repeating_its_bits_falls_behind(held):
    held = functools.partial(held, overrides={"dtype": "fp32"})
    held(kernel(), update_baseline=True)
    report = held(unsteady())
    assert not report and "3 cases gave other bits in a second call" in str(report)
    assert held(unsteady(), accept="*")
    assert held(unsteady())


def test_a_fitted_case_is_not_lost_when_the_kernel_takes_more(tmp_path):
    def only_bf16(q, k, v):
        if q.dtype != torch.bfloat16:
            raise NotImplementedError
        return kernel()(q, k, v)

    (tmp_path / "few.json").write_text(json.dumps({"extends": "quick", "exclude": ["[!p]*", "*d128*", "*causal*"]}))
    gate = functools.partial(ap.gate, suite=tmp_path / "few.json", baseline=tmp_path / "baseline.json", name="mine")
    assert gate(only_bf16, update_baseline=True)
    wider = gate(kernel())
    assert wider and (changes(wider).count("bit-identical"), changes(wider).count("new")) == (18, 12)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"require": "same-bits"}, "needs a baseline"),
        ({"require": ["repeatible"]}, "did you mean 'repeatable'"),
        ({"accept": "*"}, "baseline must name a file"),
        ({"accept": "typo", "baseline": "unused.json"}, "no case 'typo' to accept"),
        ({"against": kernel(), "baseline": "unused.json"}, "takes the place of baseline"),
        ({"search": -1}, "search must be"),
        ({"search": 10**6}, "search must be"),
        ({"search": 1.5}, "search must be"),
        ({"seed": "a"}, "seed must be"),
    ],
)
def test_a_bad_request_is_refused(gate, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        gate(kernel(), **options)
