import json
import re
import shlex

import numpy as np
import pytest

BAD_USAGE = {
    "": "name a command",
    "chek": "unknown command 'chek' (did you mean 'check'?)",
    "run": "SCENARIO is required",
    "run flex-vs-sdpa extra": "unexpected argument 'extra'",
    "run flex-vs-sdpa --jsn x": "unknown option '--jsn' (did you mean '--json'?)",
    "run flex-vs-sdpa --device gpu": "unknown --device 'gpu'",
    "run flex-vs-sdpa --threads -1": "threads must be",
    "run flex-vs-sdpa --backends flash,flx": "unknown backend 'flx' (did you mean 'flex'?)",
    "run flex-vs-sdpa --backends flash,flash": "'flash' is named twice",
    "run flex-vs-sdpa --backends \x1b[2J": r"unknown backend '\x1b[2J'",
    "run flex-vs-sdpa --set seq_lem=5": "seq_lem",
    "run flex-vs-sdpa --set kv_heads=4": "kv_heads must divide",
    "run flex-vs-sdpa --set 'mask=q_idx >= kv_id'": "kv_id",
    "run flex-vs-sdpa --sample-rows 64": "--sample-rows needs layers=1",
    "run causal --sample-rows 0": "at least 1, got 0",
    "run causal --causal top-left": "change it with --set",
    "run absent.pt --set seed=1": "absent.pt is a dump",
    "run absent.json": "absent.json",
    "run broken.json": "broken.json",
    "check absent.safetensors": "absent.safetensors",
    "check absent.safetensors --scale ''": "--scale: must not be empty",
    "check absent.safetensors --causal yes": "unknown --causal 'yes'",
    "check absent.safetensors --profile fast": "'fast'",
    "check absent.safetensors --atol nan": "--atol must be",
    "gate quik": "unknown suite 'quik' (did you mean 'quick'?)",
    "gate broken.json": "broken.json",
    "gate --shard 0/4": "I from 1 to N",
    "gate --case absent": "no case 'absent'",
    "gate --backends faulty:wrong-scal": "wrong-scale",
    "gate --plugin absent.so": "absent.so",
    "gate --timeout nan": "a timeout must be",
    "gate --update-baseline": "requires --baseline",
    "gate --baseline absent.json": "cannot read absent.json",
    "gate --baseline broken.json --update-baseline": "broken.json",
    "gate --baseline new.json --update-baseline --json new.json": "--json would overwrite",
    "gate --json - --junit -": "cannot both go to -",
    "report broken.json": "broken.json",
    "list colours": "unknown topic 'colours'",
    # The report's path is refused before the input is even read.
    "run broken.json --json absent/report.json": "cannot write absent/report.json",
    "run broken.json --json .": "cannot write .: Is a directory",
    "run broken.json --json ./broken.json": "--json would overwrite the input broken.json",
}


@pytest.mark.parametrize(("command", "message"), BAD_USAGE.items())
def test_bad_usage_gets_one_message_and_exit_2(attnparity, tmp_path, command, message):
    (tmp_path / "broken.json").write_text("{")
    process = attnparity(*shlex.split(command), cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.count("attnparity: ") == 1 and message in process.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"broken.json": "{"}


def test_a_failure_exits_1_and_pairs_use_the_given_tolerances(attnparity, tmp_path):
    ones = np.ones((1, 1, 4, 8), np.float32)  # Any average of ones is 1.
    for name, tensor in {"q": ones, "k": ones, "v": ones, "out.right": ones, "out.wrong": 1.5 * ones}.items():
        np.save(tmp_path / f"{name}.npy", tensor)
    for atol, mismatch_fraction in [(0.25, 1), (0.5, 0)]:
        process = attnparity("check", *tmp_path.glob("*.npy"), "--atol", atol, "--rtol", 0, "--json", tmp_path / "r")
        assert process.returncode == 1
        assert process.stdout.startswith("FAIL  wrong differs")
        assert json.loads((tmp_path / "r").read_text())["pairs"][0]["mismatch_fraction"] == mismatch_fraction


@pytest.mark.parametrize(
    ("command", "words"), [("", "selftest"), ("run", "--aligned"), ("check", "--causal"), ("list", "profiles")]
)
def test_help_goes_to_standard_output(attnparity, command, words):
    process = attnparity(*command.split(), "--help")
    assert (process.returncode, process.stderr) == (0, "")
    assert words in process.stdout


def test_list_names_what_is_built_in(attnparity):
    everything, profiles = attnparity("list"), attnparity("list", "profiles")
    assert (everything.returncode, profiles.returncode) == (0, 0)
    names = set(re.findall(r"^  (\S+)", everything.stdout, re.MULTILINE))
    assert names >= {"reference", "flash", "flex", "math", "eager", "torch-flash", "flex-vs-sdpa", "causal", "fused"}
    assert names >= {"quick", "full", "faulty:wrong-scale"}
    assert profiles.stdout in everything.stdout
    assert "fused" in profiles.stdout and "flex-vs-sdpa" not in profiles.stdout


def test_without_a_gpu_nothing_falls_back_to_the_host(attnparity, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    selftest = attnparity("selftest")
    assert selftest.returncode == 3 and "no GPU" in selftest.stdout
    run = attnparity("run", "flex-vs-sdpa", "--device", "cuda")
    assert (run.returncode, run.stdout) == (2, "") and "GPU" in run.stderr
