"""What `run` takes beside a whole scenario: the inputs of dumps, and a sample of the rows."""

import json
import shlex

import numpy as np
import pytest
import torch

Q, K, V = torch.randn(3, 1, 2, 40, 16, generator=torch.Generator().manual_seed(0)).half()
LONG = ("causal", "--set=heads=1", "--set=seq_len=700", "--set=head_dim=16")


@pytest.fixture
def run(attnparity, tmp_path):
    def report_of(*arguments, code=0):
        process = attnparity("run", *arguments, "--json", "-", cwd=tmp_path, timeout=300)
        assert process.returncode == code, process.stdout + process.stderr
        assert "--sample-rows" not in process.stderr
        return json.loads(process.stdout)

    return report_of


def test_every_form_of_a_dump_gives_the_same_inputs(run, tmp_path):
    torch.save({"q": Q, "k": K, "v": V, "out": Q, "is_causal": True}, tmp_path / "call.pt")
    torch.save({"x": Q.transpose(1, 2), "key": K.transpose(1, 2), "v": V.transpose(1, 2)}, tmp_path / "call.bin")
    np.savez(tmp_path / "call.npz", q=Q, k=K, v=V, is_causal=True)
    for name, tensor in {"q": Q, "k": K, "v": V}.items():
        np.save(tmp_path / f"{name}.npy", tensor)

    def errors(*arguments):
        return [result["stats"]["rel_l2"] for result in run(*arguments, "--backends", "flash")["results"]]

    causal = errors("call.pt")
    assert errors("call.npz") == errors("q.npy", "k.npy", "v.npy", "--mask", "causal") == causal
    assert errors("call.bin", "--name", "q=x", "--layout", "bshd", "--causal", "top-left") == causal
    assert errors(".") != causal
    assert any("saved outputs were not judged" in note for note in run("call.pt")["notes"])


def test_each_layer_of_a_dump_is_run_on_its_own_inputs(run, tmp_path):
    layers = {3: {"q": Q, "k": K, "v": V}, 5: {"q": K, "k": Q, "v": V, "is_causal": True}}
    torch.save({"layers": layers}, tmp_path / "layers.pt")
    report = run("layers.pt", "--backends", "faulty:mask-polarity,math", code=1)
    assert {(r["layer"], r["verdict"]) for r in report["results"] if r["backend"] == "math"} == {
        (3, "pass"),
        (5, "pass"),
    }
    assert "over 2 layers" in report["findings"][0]["answer"]


def test_a_sampled_run_says_so_and_its_replay_samples_too(run):
    report = run(*LONG, "--set=gradients=true", "--backends", "flash,math", "--sample-rows", 64)
    flash = {result["tensor"]: result for result in report["results"] if result["backend"] == "flash"}
    verdicts = {"out": "pass", "lse": "pass", "dq": "pass", "dk": "unsupported", "dv": "unsupported"}
    assert {name: result["verdict"] for name, result in flash.items()} == verdicts
    assert 64 * 16 <= flash["out"]["stats"]["elements"] < 200 * 16
    assert "seeded sample" in flash["out"]["remarks"][-1] and "Only a sample" in report["findings"][0]["answer"]
    assert report["findings"][0]["answer"].startswith("Yes, in what was judged.")
    assert "not judged: dk and dv of flash;" in report["findings"][0]["answer"]
    assert report["provenance"]["title"].endswith("head dim 16, on a sample of the rows")
    assert report["tolerances"] == [] and report["pairs"][0]["elements"] == 700 * 16
    assert run(*shlex.split(report["provenance"]["replay"])[2:]) == report


@pytest.mark.parametrize("form", ["--markdown", "--junit", "--html"])
def test_every_format_says_that_it_is_of_a_sample(attnparity, tmp_path, form):
    x = torch.ones(1, 1, 200, 8)
    torch.save({"q": x, "k": x, "v": x, "out": x}, tmp_path / "call.pt")
    process = attnparity("check", "call.pt", "--sample-rows", 1, form, "-", cwd=tmp_path, timeout=60)
    assert process.returncode == 0 and "head dim 8, on a sample of the rows" in process.stdout
    assert "Every difference" not in process.stdout


def test_a_sample_whose_rows_see_no_key_does_not_speak_for_the_others(run):
    report = run(*LONG, "--set=mask=q_idx == 350", "--backends", "math", "--sample-rows", 1, code=3)
    assert report["results"][0]["reason"].startswith("No row of those judged sees a key")


def test_a_sample_fails_a_wrong_kernel_and_one_of_every_row_is_a_whole_run(run):
    run(*LONG, "--backends", "faulty:wrong-scale", "--sample-rows", 64, code=1)
    small = ("causal", "--set=seq_len=40")
    assert run(*small, "--sample-rows", 64)["results"] == run(*small)["results"]


def test_very_many_pairs_bring_up_the_flag(attnparity, tmp_path):
    """Each input here is refused only once the work starts, which spares the test that work."""
    process = attnparity("run", "causal", "--set=seq_len=65536", "--set=dtype=fp16", "--set=inputs.k_offset=1e6")
    assert "fp16 cannot hold" in process.stderr and "--sample-rows" in process.stderr
    assert "if the mask hides few of the" in process.stderr

    x = torch.zeros(1, 1, 1, 1).expand(1, 1, 2**17, 1)
    torch.save({"q": x, "k": x, "v": x, "out": x}, tmp_path / "long.pt")
    for command in ("check", "run"):
        for flags, named in (((), True), (("--sample-rows", 64), False)):
            process = attnparity(command, "long.pt", "--mask", "q_idx", *flags, cwd=tmp_path, timeout=60)
            assert "must be boolean" in process.stderr and ("--sample-rows" in process.stderr) == named
