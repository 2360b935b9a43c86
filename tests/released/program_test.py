"""The commands, flags and exit codes that release 0.1.0 documented."""

import json
from pathlib import Path

import pytest
import torch

SMALL = ["--set", "seq_len=24", "--set", "heads=1", "--set", "head_dim=16"]
NAMES = {
    "backends": "reference flash flex math eager torch-math torch-flash torch-efficient torch-cudnn",
    "scenarios": "attention-sink causal cross-attention decode dynamic-mask flex-vs-sdpa packed-documents "
    "sliding-window",
    "suites": "quick full",
    "masks": "causal sliding-window prefix-lm documents padding mixed-modality top-k",
    "generators": "normal peaked outliers offset near-flat repeated sink rising",
    "profiles": "fused exact prescaled eager torch-cpu",
    "faults": "faulty:mask-misindexed faulty:missed-rescale",
}


@pytest.fixture
def dump_flags():
    """Saves call.pt, which passes only as these flags describe it."""
    q, k, v = torch.randn(3, 2, 3, 20, 16, generator=torch.Generator().manual_seed(0)).bfloat16().double()
    i, j = torch.arange(20)[:, None], torch.arange(20)
    hidden = torch.zeros(2, 20).index_fill(1, torch.tensor([3]), -50)
    scores = 2 * torch.tanh(0.5 * q @ k.mT / 2)
    out = scores.masked_fill((j > i) | (i - j >= 8) | (j == 3), -torch.inf).softmax(-1) @ v
    saved = {name: x.transpose(1, 2).float() for name, x in {"rotated": q, "k": k, "v": v}.items()}
    torch.save(saved | {"out": out.bfloat16().float(), "mask": hidden}, "call.pt")
    return [
        *("--mask", "q_idx - kv_idx < 8", "--causal", "top-left", "--scale", "0.5", "--softcap", "2"),
        *("--layout", "bshd", "--out-layout", "bhsd", "--name", "q=rotated", "--dtype", "bf16"),
        *("--mask-axes", "bk", "--masked-at", "-50"),
    ]


def backends(report):
    return {result["backend"] for result in report["results"]}


def test_check_run_and_tolerance_take_the_dump_flags(report_of, dump_flags):
    own = ["--profile", "exact", "--atol", "0.1", "--rtol", "0.1", "--sample-rows", "8"]
    (result,) = report_of("pass", "check", "call.pt", *dump_flags, *own)["results"]
    assert (result["profile"], result["problem"].split()[0]) == ("exact", "bf16")
    report_of("fail", "check", "call.pt", *dump_flags[2:])
    assert backends(report_of("pass", "run", "call.pt", *dump_flags)) == {"flash", "flex", "math"}
    assert report_of("pass", "tolerance", "call.pt", *dump_flags, "--skip-faults")["tolerances"][0]["atol"] > 0


def test_run_takes_its_flags(report_of, plugin):
    flags = ["--backends", "flash,flex", "--device", "host", "--aligned", "--threads", "1"]
    assert report_of("pass", "run", "causal", *SMALL, *flags)["pairs"][0]["bit_identical"]
    flags = ["--set", "dtype=fp32", "--set", "kv_heads=1", "--plugin", plugin, "--timeout", "100", "--sample-rows", "8"]
    assert "my-kernel" in backends(report_of("pass", "run", "causal", *SMALL, *flags, "--device", "auto"))
    report_of("fail", "run", "causal", *SMALL, "--backends", "faulty:mask-ignored", "--save-failures", "saved")
    report_of("fail", "check", *Path("saved").iterdir())


def test_tolerance_takes_its_flags(report_of):
    for flags in (["--backends", "flash,eager"], ["--profile", "eager"]):
        assert report_of("pass", "tolerance", "causal", *SMALL, *flags, "--skip-faults")["tolerances"][0]["atol"] > 0


def test_gate_takes_its_flags(attnparity, report_of):
    flags = ["--case", "plain/bf16/d64/causal/*", "--set", "head_dim=16", "--shard", "1/3", "--require-all"]
    report = report_of("pass", "gate", "quick", *flags, "--backends", "flash", "--device", "host", "--timeout", "9")
    assert len(report["gate"]["cases"]) == 2
    report_of("fail", "gate", "full", *flags, "--backends", "faulty:mask-ignored", "--save-failures", "saved")
    assert list(Path("saved").iterdir())
    assert json.loads(attnparity("gate", "full", "--print").stdout)["format"] == "attnparity.suite/1"


@pytest.mark.parametrize(
    "command",
    [
        ["run", "causal", *SMALL],
        ["check", "dumps/capture.safetensors"],
        ["tolerance", "causal", *SMALL, "--skip-faults"],
        ["gate", "suite.json", "--backends", "math"],
        ["report", "reports/gate.json"],
    ],
    ids=lambda command: command[0],
)
def test_a_command_saves_every_format(attnparity, command):
    flags = ["--json", "r.json", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md", "--threads", "2"]
    assert attnparity(*command, *flags).returncode == 0
    assert json.loads(Path("r.json").read_text())["verdict"] == "pass"
    assert "<html" in Path("r.html").read_text() and "<testsuite" in Path("r.xml").read_text()
    assert "PASS" in Path("r.md").read_text()
    assert attnparity(command[0], "--help").returncode == 0


@pytest.mark.parametrize("topic", NAMES)
def test_list_has_every_name(attnparity, topic):
    for done in (attnparity("list"), attnparity("list", topic)):
        assert done.returncode == 0 and set(NAMES[topic].split()) <= set(done.stdout.split())


def test_the_other_exit_codes(attnparity, report_of):
    assert attnparity("--version").returncode == 0
    assert attnparity("check", "missing.pt").returncode == attnparity("run", "causal", "--no-such").returncode == 2
    report_of("inconclusive", "run", "causal", *SMALL, "--set", "dtype=fp32", "--backends", "flash")
    assert attnparity("selftest", env={"CUDA_VISIBLE_DEVICES": ""}).returncode == 3
