"""The plain CUDA kernel of examples/nvcc_plugin passes the gate with no GPU, and fails it after each small edit."""

from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[4] / "examples" / "nvcc_plugin" / "attention.cu"
TEXT = SOURCE.read_text()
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
    "mask": ("key > query +", "key > 1 + query +", None),
    "rescale": ("sum[row] *= rescale;", "", None),
}


@pytest.fixture(scope="module")
def plugin(nvcc):
    return nvcc(SOURCE)


@pytest.fixture
def edited(nvcc, tmp_path):
    def build(old, new):
        assert TEXT.count(old) == 1
        (tmp_path / SOURCE.name).write_text(TEXT.replace(old, new))
        return nvcc(tmp_path / SOURCE.name)

    return build


def names_a_line(result, pieces):
    numbers = [n for n, line in enumerate(TEXT.splitlines(), 1) if any(piece in line for piece in pieces)]
    return any(f"{SOURCE.name}:{n}" in result["reason"] for n in numbers)


def test_the_kernel_passes(emulated, plugin):
    code, report = emulated("gate", CASES, "--plugin", plugin)
    verdicts = [result["verdict"] for result in report["results"]]
    assert code == 0 and verdicts.count("pass") >= 8, report["results"]
    assert {result["device"] for result in report["results"]} == {"host:sm80"}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_of_one_line_fails_the_gate(emulated, edited, edit):
    old, new, lines = EDITS[edit]
    code, report = emulated("gate", ONE_CASE, "--plugin", edited(old, new))
    [result] = report["results"]
    assert (code, result["verdict"]) == (1, "fail" if lines is None else "crashed"), result["reason"]
    assert "--device host:sm80" in result["replay"]
    assert lines is None or names_a_line(result, lines), result["reason"]


def test_an_edit_that_loops_endlessly_crashes(emulated, edited):
    """In a run: the gate would seek the conditions of the hang until its time is up."""
    library = edited("piece += threads", "piece += threads * blockIdx.y")
    code, report = emulated("run", "causal", "--set=seq_len=64", "--set=dtype=fp16", "--plugin", library)
    [result] = report["results"]
    assert (code, result["verdict"]) == (1, "crashed"), result["reason"]
    assert "waited for none" in result["reason"] and names_a_line(result, ["cp.async.cg"]), result["reason"]


def test_the_other_build_and_a_baseline_run_on_the_same_device(emulated, plugin, tmp_path):
    gate = ["gate", ONE_CASE, "--plugin", plugin]
    assert emulated(*gate, "--against", plugin, "--require", "same-bits")[0] == 0
    assert emulated(*gate, "--baseline", tmp_path / "baseline.json", "--update-baseline")[0] == 0
    assert emulated(*gate, "--baseline", tmp_path / "baseline.json", "--require", "same-bits")[0] == 0
