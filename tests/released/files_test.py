"""Files of earlier releases open, and mean what they meant."""

import json
from pathlib import Path

import attnparity as ap
import pytest

REPORTS = {
    "check-pass": "pass",
    "gate": "pass",
    "gate-objection": "fail",
    "model": "pass",
    "python-pass": "pass",
    "run-fail": "fail",
    "run-inconclusive": "inconclusive",
    "scenario-call": "pass",
    "scenario-stack": "pass",
    "tolerance": "pass",
    "training": "inconclusive",
}


def load(path):
    return json.loads(Path(path).read_text())


def known_part(new, old):
    """`new` without the fields that were added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(known_part, new, old))
    return new


def changes(report):
    return [entry["change"] for entry in report["gate"]["baseline"]]


def entry_count(baseline):
    return len(load(baseline)["entries"])


@pytest.mark.parametrize(("name", "verdict"), REPORTS.items())
def test_every_field_of_a_report_survives(report_of, name, verdict):
    path = Path(f"reports/{name}.json")
    stored = load(path)
    printed = report_of(verdict, "report", path)
    if not stored["provenance"]["replay"]:  # The program offers its own command where a report has none.
        printed["provenance"]["replay"] = ""
    assert known_part(printed, stored) == stored
    report = ap.Report.from_json(path.read_text())
    assert report.verdict == verdict
    assert known_part(report.to_dict(), stored) == stored
    assert known_part(ap.Report.from_dict(stored).to_dict(), stored) == stored
    for extension in ("html", "xml", "md"):
        report.save(f"again.{extension}")
        assert Path(f"again.{extension}").stat().st_size > 0


def test_shards_merge_into_the_whole_run(report_of):
    merged = report_of("pass", "report", "reports/gate-shard-2.json", "reports/gate-shard-1.json")
    whole = load("reports/gate.json")
    assert known_part(merged, whole) == whole


@pytest.mark.parametrize(
    ("flag", "path"),
    [
        ("--json", "reports/run-fail.json"),
        ("--html", "renderings/report.html"),
        ("--junit", "renderings/report.xml"),
        ("--markdown", "renderings/report.md"),
    ],
)
def test_a_new_report_replaces_an_old_one_of_its_kind(attnparity, flag, path):
    assert "mask-off-by-one" in Path(path).read_text()
    assert attnparity("report", "reports/check-pass.json", flag, path).returncode == 0
    assert "mask-off-by-one" not in Path(path).read_text()


def test_our_kernels_give_the_bits_of_their_baseline(report_of, subjects):
    for cases in (subjects.case_flags(subjects.KERNEL_CASES), ["suite.json"]):
        report = report_of("pass", "gate", *cases, "--device=host", "--baseline=baselines/kernels.json")
        assert changes(report) == ["bit-identical"] * entry_count("baselines/kernels.json")


def test_the_keys_of_a_suite_make_the_same_cases(report_of):
    flags = ["--backends=math", "--device=host", "--baseline=baselines/by-hand.json"]
    report = report_of("pass", "gate", "inputs/suite-by-hand.json", *flags)
    assert changes(report) == ["bit-identical"] * entry_count("baselines/by-hand.json")


def test_a_baseline_still_catches_a_loss(report_of):
    baseline = load("baselines/kernels.json")
    for entry in baseline["entries"]:
        entry.update(error=entry["error"] / 100, spread=entry["spread"] / 100, hash="0" * len(entry["hash"]))
    Path("better.json").write_text(json.dumps(baseline))
    assert "less-accurate" in changes(
        report_of("fail", "gate", "suite.json", "--device=host", "--baseline=better.json")
    )


def test_an_update_keeps_the_other_entries_of_a_baseline(report_of):
    before = load("baselines/kernels.json")["entries"]
    report_of(
        "pass", "gate", "suite.json", "--backends=reference", "--baseline=baselines/kernels.json", "--update-baseline"
    )
    after = load("baselines/kernels.json")["entries"]
    assert known_part([entry for entry in after if entry["backend"] != "reference"], before) == before
    assert len(after) > len(before)


def test_a_plugin_of_abi_1_runs_and_meets_its_baseline(report_of, subjects, plugin):
    cases = subjects.case_flags(subjects.PLUGIN_CASES)
    report = report_of("pass", "gate", "--plugin", plugin, *cases, "--baseline=baselines/plugin.json")
    assert len(changes(report)) == entry_count("baselines/plugin.json")
    assert set(changes(report)) <= {"bit-identical", "as-accurate"}
    passed = [result for result in report["results"] if result["verdict"] == "pass"]
    assert {(r["backend"], r["device"], r["profile"]) for r in passed} == {("my-kernel", "host:sm80", "exact")}
    assert {result["tensor"] for result in passed} == {"out", "lse", "dq", "dk", "dv"}


@pytest.mark.parametrize("kind", ["function", "lambda", "partial"])
def test_a_python_function_meets_its_baseline(subjects, kind):
    baseline = f"baselines/{kind}.json"
    report = ap.gate(subjects.FUNCTIONS[kind], case=subjects.FUNCTION_CASES, baseline=baseline)
    assert report, report
    assert len(changes(report.to_dict())) == entry_count(baseline)
    assert set(changes(report.to_dict())) <= {"bit-identical", "as-accurate"}


def test_cases_that_were_added_since_a_baseline_are_new(subjects):
    cases = [*subjects.FUNCTION_CASES, "far/bf16/dim-*", "drawn/bf16/?"]
    report = ap.gate(subjects.FUNCTIONS["function"], case=cases, baseline="baselines/function.json")
    assert report, report
    new = [entry["case"] for entry in report.to_dict()["gate"]["baseline"] if entry["change"] == "new"]
    assert new and all(name.startswith(("far/", "drawn/")) for name in new)


@pytest.mark.parametrize(("fault", "tensor"), [("mask-off-by-one", "out"), ("backward-delta", "dq")])
def test_a_saved_failure_fails_and_its_inputs_run(report_of, fault, tensor):
    (dump,) = Path("dumps").glob(f"faulty-{fault}-*")
    failure = next(result for result in report_of("fail", "check", dump)["results"] if result["verdict"] == "fail")
    assert failure["tensor"] == tensor
    assert fault in [cause["id"] for cause in failure["causes"]]
    report_of("pass", "run", dump, "--backends=math")


def test_a_capture_passes_at_every_call_and_may_be_replaced(report_of, subjects):
    def calls():
        results = report_of("pass", "check", "dumps/capture.safetensors")["results"]
        assert {(result["verdict"], result["profile"]) for result in results} == {("pass", "torch-cpu")}
        return [result["layer"] for result in results]

    assert calls() == [0, 1, 0, 1]
    model, inputs = subjects.tiny_model()
    with ap.capture(model, "dumps/capture.safetensors"):
        model(**inputs)
    assert calls() == [0, 1]


@pytest.mark.parametrize("name", ["call", "stack"])
def test_a_scenario_makes_the_same_problem(report_of, name):
    """Our kernels give the same bits on every machine, so their errors tell one problem from another."""

    def errors(report):
        return {(r["case"], r["backend"], r["layer"], r["tensor"]): r["stats"]["rel_l2"] for r in report["results"]}

    report = report_of("pass", "run", f"inputs/scenario-{name}.json", "--device=host")
    assert errors(report) == pytest.approx(errors(load(f"reports/scenario-{name}.json")), rel=1e-4)


def test_a_profile_loosens_the_budget(report_of):
    def first_result(profile):
        return report_of("pass", "check", "dumps/capture.safetensors", "--profile", profile)["results"][0]

    own, base = first_result("inputs/profile.json"), first_result("fused")
    assert own["profile"] == "split-kv"
    assert own["stats"]["budget_used"] < base["stats"]["budget_used"]


def test_the_second_formats_open(attnparity):
    folder = Path(__file__).parent / "0.2.0"
    stored = load(folder / "reports/known.json")
    assert stored["format"] == "attnparity.report/2" and "fail" in {x["verdict"] for x in stored["results"]}
    assert known_part(ap.Report.from_dict(stored).to_dict(), stored) == stored and stored["verdict"] == "pass"
    gate = ["gate", "--backends=faulty:tail-keys-dropped", "--case=plain/bf16/d64/causal/*"]
    assert attnparity(*gate).returncode == 1
    assert attnparity(*gate, "--baseline", folder / "baselines/known.json").returncode == 0
    assert attnparity("check", folder / "dumps/lengths.safetensors").returncode == 0
    assert attnparity("check", folder / "dumps/lengths.safetensors", "--ignore=kv_lengths").returncode == 1
