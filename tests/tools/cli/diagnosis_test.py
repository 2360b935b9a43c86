import json
import os
import re
import shlex

import pytest

MISINDEXED = ("run", "dynamic-mask", "--backends", "faulty:mask-misindexed")


@pytest.fixture
def outputs(attnparity, tmp_path):
    """Runs a command in an empty folder, and gives its results for `out` once it has ended with `status`."""

    def run(status, *args):
        process = attnparity(*args, "--json", "-", cwd=tmp_path)
        assert process.returncode == status, process.stdout + process.stderr
        return [result for result in json.loads(process.stdout)["results"] if result["tensor"] == "out"]

    return run


def causes(result):
    return [cause["id"] for cause in result["causes"]]


def said(result):
    return " ".join(result["remarks"])


@pytest.mark.parametrize("flags", [(), ("--set", "dtype=bf16", "--backends", "flash,flex")])
def test_dynamic_mask_passes_on_honest_backends(outputs, flags):
    results = outputs(0, "run", "dynamic-mask", *flags)
    assert [result["verdict"] for result in results] == ["pass", "pass"]
    assert all("could not have shown" in said(result) and "Probes" not in said(result) for result in results)


@pytest.mark.parametrize("variant", ["", "/head-0", "/transposed", "/bias-head-0", "/bias-transposed"])
def test_a_misindexed_mask_is_named_read_out_and_shrunk(outputs, tmp_path, variant):
    (result,) = outputs(1, "run", "dynamic-mask", "--backends", f"faulty:mask-misindexed{variant}")
    assert causes(result)[0] == "mask-misindexed"
    assert f"departure in the {'scores' if 'bias' in variant else 'mask'}" in said(result)
    assert "Its logits, read out" in said(result)
    assert int(re.search(r"Shrunk to fp32, .*?, (\d+) quer", said(result)).group(1)) <= 4
    assert "--save-failures" in said(result) and os.listdir(tmp_path) == []


def test_a_saved_case_replays_and_passes_once_the_kernel_is_right(outputs, tmp_path):
    (result,) = outputs(1, *MISINDEXED, "--set", "name=../../up", "--save-failures", "my cases")
    (dump,) = (tmp_path / "my cases").iterdir()
    assert os.listdir(tmp_path) == ["my cases"]
    for command in [result["replay"], said(result).split("again: ")[1]]:
        (again,) = outputs(1, *shlex.split(command)[1:])
        assert "mask-misindexed" in causes(again)
    outputs(0, "run", dump, "--backends", "math")


def test_a_folder_that_cannot_be_made_is_refused(attnparity, tmp_path):
    (tmp_path / "file").touch()
    process = attnparity(*MISINDEXED, "--save-failures", tmp_path / "file" / "cases")
    assert (process.returncode, process.stdout) == (2, "") and "--save-failures" in process.stderr


def test_the_gate_shrinks_the_first_few_failures_of_each_shard(outputs, tmp_path):
    cases = [{"name": f"case {n}", "seq_len": 20 + n, "heads": 1, "head_dim": 16} for n in range(6)]
    (tmp_path / "suite.json").write_text(json.dumps({"format": "attnparity.suite/1", "cases": cases}))
    gate = ("gate", "suite.json", "--backends", "faulty:wrong-scale")
    whole = outputs(1, *gate)
    assert all(causes(result)[0] == "wrong-scale" for result in whole)
    assert ["Shrunk to" in " ".join(result.get("remarks", [])) for result in whole] == [True] * 3 + [False] * 3
    second = outputs(1, *gate, "--shard", "2/2")
    assert [result["case"] for result in second] == ["case 1", "case 3", "case 5"]
    assert all("Shrunk to" in " ".join(result["remarks"]) for result in second)
