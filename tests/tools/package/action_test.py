"""The GitHub Action, with attnparity installed already. The guide to the gate runs its passing case."""

import json
import subprocess
from pathlib import Path

import pytest
from github_action import ROOT, run_action

KERNELS = """
def unscaled(q, k, v):
    return ((q.float() @ k.float().mT).softmax(-1) @ v.float()).to(q.dtype)

def refusing(q, k, v):
    raise NotImplementedError("never")
"""
CASES = "plain/bf16/d64/unmasked/*\nplain/fp16/d64/unmasked/*"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "leaving.py").write_text("raise SystemExit(0)")
    return tmp_path


def test_a_wrong_function_fails_the_job_and_the_summary_names_the_cause(workspace):
    done = run_action({"function": "kernels:unscaled", "case": CASES, "search": 3}, workspace)
    assert (done.status, done.verdict) == (1, "fail")
    assert "scale" in done.summary and "FAIL" in done.summary and "FAIL" in done.log
    assert {x.name for x in Path(done.reports).iterdir()} == {"gate.json", "gate.html", "gate.xml", "gate.md"}
    cases = {x["case"] for x in json.loads(Path(done.reports, "gate.json").read_text())["results"]}
    assert {case.split("/")[1] for case in cases if case.startswith("plain/")} == {"bf16", "fp16"}


def test_a_function_that_takes_no_case_does_not_pass(workspace):
    done = run_action({"function": "kernels:refusing", "case": CASES}, workspace)
    assert (done.status, done.verdict) == (3, "inconclusive")


def test_a_plugin_is_gated(workspace):
    source, include = ROOT / "tests/backends/plugin/correct_plugin.c", ROOT / "backends/plugin/include"
    subprocess.run(["cc", "-shared", "-fPIC", "-I", include, source, "-lm", "-o", "k.so"], cwd=workspace, check=True)
    done = run_action({"plugin": "k.so", "case": CASES, "suite": "full"}, workspace)
    assert (done.status, done.verdict) == (0, "pass") and "PASS" in done.summary


@pytest.mark.parametrize(
    ("inputs", "named"),
    [
        ({}, "function and plugin"),
        ({"function": "kernels:unscaled", "plugin": "k.so"}, "function and plugin"),
        ({"function": "kernels:absent"}, "absent"),
        ({"function": "leaving:attention"}, "SystemExit"),
        ({"plugin": "absent.so"}, "absent.so"),
        ({"plugin": "$(touch run) <b>.so"}, "$(touch run) <b>.so"),
    ],
)
def test_bad_input_fails_the_job_and_the_summary_names_it(workspace, inputs, named):
    done = run_action(inputs, workspace)
    assert (done.status, done.verdict) == (2, "")
    assert any(line.startswith("    ") and named in line for line in done.summary.splitlines())
    assert not (workspace / "run").exists()
