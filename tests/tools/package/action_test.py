"""The GitHub Action, with attnparity installed already. install_by_action.py installs it, and gates a plugin."""

import json
from pathlib import Path

import pytest
from github_action import run_action

KERNELS = """
def unscaled(q, k, v):
    return ((q.float() @ k.float().mT).softmax(-1) @ v.float()).to(q.dtype)

def refusing(q, k, v):
    raise NotImplementedError("never")

def leaving(q, k, v):
    import os
    os._exit(0)
"""
CASES = "plain/bf16/d64/unmasked/*\nplain/fp16/d64/unmasked/*"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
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
    assert run_action({"function": "kernels:refusing", "case": CASES, "require_all": "true"}, workspace).status == 1


@pytest.mark.parametrize(
    ("inputs", "named"),
    [
        ({}, "function and plugin"),
        ({"function": "kernels:unscaled", "plugin": "k.so"}, "function and plugin"),
        ({"function": "kernels:absent"}, "absent"),
        ({"function": "kernels:leaving"}, "status 0, and no report"),
        ({"plugin": "k.so", "require_all": "yes"}, "require_all must be true or false"),
        ({"plugin": "absent.so"}, "absent.so"),
        ({"plugin": "$(touch run) <b>.so"}, "$(touch run) <b>.so"),
    ],
)
def test_bad_input_fails_the_job_and_the_summary_names_it(workspace, inputs, named):
    done = run_action(inputs, workspace)
    assert (done.status, done.verdict) == (2, "")
    assert any(line.startswith("    ") and named in line for line in done.summary.splitlines())
    assert not (workspace / "run").exists()
