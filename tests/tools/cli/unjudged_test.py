"""A tensor that was surely meant to count is never passed over with only a note."""

import numpy as np
import pytest


@pytest.fixture
def call():
    v = np.random.default_rng(0).standard_normal((1, 2, 1, 8)).astype(np.float16)
    return {"q": v, "k": v, "v": v, "out": v}


def test_an_output_in_a_file_of_its_own_or_under_another_name(attnparity, tmp_path, call):
    np.savez(tmp_path / "call.npz", **call)
    np.savez(tmp_path / "both.npz", **call, out_triton=-call["v"])
    np.save(tmp_path / "triton.npy", -call["v"])
    assert attnparity("check", "call.npz", cwd=tmp_path).returncode == 0
    for files, name in [(("call.npz", "triton.npy"), "triton"), (("both.npz",), "out_triton")]:
        refused = attnparity("check", *files, cwd=tmp_path)
        assert refused.returncode == 2 and f"--name out.{name}={name}" in refused.stderr
        assert attnparity("check", *files, "--name", f"out.{name}={name}", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize("command", ["run", "tolerance"])
def test_a_command_that_judges_no_saved_output_only_notes_it(attnparity, tmp_path, call, command):
    np.savez(tmp_path / "both.npz", **call, out_triton=-call["v"])
    process = attnparity(command, "both.npz", "--backends", "math", cwd=tmp_path)
    assert process.returncode == 0 and "out_triton" in process.stdout


def test_a_setting_that_cannot_be_read(attnparity, tmp_path, call):
    np.savez(tmp_path / "call.npz", **call, causal="top-left")
    refused = attnparity("check", "call.npz", cwd=tmp_path)
    assert refused.returncode == 2 and "--causal" in refused.stderr
