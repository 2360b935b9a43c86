"""The plain CUDA kernel of examples/nvcc_plugin passes the gate with no GPU, and fails it after each small edit."""

from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[4] / "examples" / "nvcc_plugin" / "attention.cu"
CASES = "--case=plain/fp16/d64/*"
ONE_CASE = "--case=plain/fp16/d64/causal/rising-129"

# The text, what takes its place, and for a finding of the machine, a piece of each line that it may name.
LOADS = ["cp.async.cg", "ldmatrix.sync"]
EDITS = {
    "barrier": ("__syncthreads();", "", LOADS),
    "wait": ("cp.async.wait_group 0;", "cp.async.wait_group 1;", LOADS),
    "load-bound": ("first_row + row < from.rows", "first_row + row <= from.rows", ["cp.async.cg"]),
    "store-bound": ("8 * row >= a.q.rows", "8 * row > a.q.rows", ["(out + 8 * n) ="]),
    "stride": ("head * from.head_stride", "head * from.batch_stride", ["cp.async.cg"]),
    "misaligned": ("pitch = dim + 8;", "pitch = dim + 4;", ["cp.async.cg"]),
    "endless-loop": ("piece += threads", "piece += threads * blockIdx.y", []),
    "mask": ("key > query +", "key > 1 + query +", None),
    "rescale": ("sum[row] *= rescale;", "", None),
}


@pytest.fixture(scope="module")
def plugin(nvcc):
    return nvcc(SOURCE)


def test_the_kernel_passes(emulated, plugin):
    code, report = emulated("gate", CASES, "--plugin", plugin)
    verdicts = [result["verdict"] for result in report["results"]]
    assert code == 0 and verdicts.count("pass") >= 8, report["results"]
    assert {result["device"] for result in report["results"]} == {"host:sm80"}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_of_one_line_fails_the_gate(emulated, nvcc, tmp_path, edit):
    old, new, lines = EDITS[edit]
    text = SOURCE.read_text()
    assert text.count(old) == 1
    (tmp_path / SOURCE.name).write_text(text.replace(old, new))
    code, report = emulated("gate", ONE_CASE, "--plugin", nvcc(tmp_path / SOURCE.name))
    [result] = report["results"]
    assert (code, result["verdict"]) == (1, "fail" if lines is None else "crashed"), result["reason"]
    assert "--device host:sm80" in result["replay"]
    places = [
        f"{SOURCE.name}:{n}" for n, line in enumerate(text.splitlines(), 1) for part in lines or [] if part in line
    ]
    assert not lines or any(place in result["reason"] for place in places), result["reason"]


def test_the_other_build_and_a_baseline_run_on_the_same_device(emulated, plugin, tmp_path):
    gate = ["gate", ONE_CASE, "--plugin", plugin]
    assert emulated(*gate, "--against", plugin, "--require", "same-bits")[0] == 0
    assert emulated(*gate, "--baseline", tmp_path / "baseline.json", "--update-baseline")[0] == 0
    assert emulated(*gate, "--baseline", tmp_path / "baseline.json", "--require", "same-bits")[0] == 0
