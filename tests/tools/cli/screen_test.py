"""Every command answers on one screen. ATTNPARITY_APPROVE=1 rewrites the approved outputs."""

import os
from pathlib import Path

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as sdpa

APPROVED = Path(__file__).parent / "approved"
RELEASED = Path(__file__).parents[2] / "released" / "0.1.0" / "reports"
SMALL = "--set seq_len=40 --set heads=2 --set head_dim=16"
COMMANDS = {
    "pass": f"run causal {SMALL} --backends flash --device host",
    "failure": f"run causal {SMALL} --backends faulty:mask-off-by-one",
    "open": f"run causal {SMALL} --set inputs.logit_offset=1e6 --backends math --device host",
}
FAULTS = "faulty:mask-off-by-one,faulty:wrong-scale,faulty:missed-rescale,faulty:tail-keys-dropped,faulty:truncation"


def assert_fits(text, most=30):
    lines = text.splitlines()
    assert 0 < len(lines) <= most, text
    assert all(len(line) <= 100 or line.startswith("  Replay ") for line in lines), text


@pytest.mark.parametrize("name", COMMANDS)
def test_the_approved_outputs(attnparity, name):
    printed = attnparity(*COMMANDS[name].split()).stdout
    if os.environ.get("ATTNPARITY_APPROVE"):
        (APPROVED / f"{name}.txt").write_text(printed)
    assert printed == (APPROVED / f"{name}.txt").read_text()
    assert_fits(printed, 11 if name == "pass" else 30)


def test_verbose_prints_the_rest_and_changes_nothing_else(attnparity):
    brief, verbose = (attnparity(*COMMANDS["failure"].split(), *flag) for flag in ([], ["--verbose"]))
    assert brief.returncode == verbose.returncode == 1
    assert "Largest error" in verbose.stdout
    assert "Largest error" not in brief.stdout
    assert "--verbose" not in verbose.stdout  # Its replay command leaves the flag out.


@pytest.mark.parametrize("command", ["run", "check", "diff", "tolerance", "gate", "report", "selftest"])
def test_each_command_takes_verbose(attnparity, command):
    assert "--verbose" in attnparity(command, "--help").stdout


@pytest.mark.parametrize("layers", [1, 40])
def test_many_failing_backends_fit(attnparity, layers):
    done = attnparity(*f"run causal {SMALL} --set layers={layers} --backends flash,{FAULTS}".split())
    assert_fits(done.stdout)
    assert "  Cause    The diagonal" in done.stdout
    assert "  Replay   attnparity run" in done.stdout


def test_a_deep_stack_keeps_its_five_answers_and_its_curve(attnparity):
    printed = attnparity(*f"run flex-vs-sdpa {SMALL} --set layers=100".split()).stdout
    assert_fits(printed)
    assert printed.count("? ") == 5
    assert "noise band (rounding alone)" in printed
    assert "attnparity's own kernels" in printed


def test_tolerances_stay_on_the_screen(attnparity):
    printed = attnparity(*f"tolerance flex-vs-sdpa {SMALL} --set layers=40".split()).stdout
    assert_fits(printed)
    assert "torch.testing.assert_close(actual, expected, atol=" in printed
    assert "atol grows to" in printed
    assert "math against reference: atol=" in printed


@pytest.mark.parametrize("command", ["check", "run", "tolerance"])
def test_many_dumps_fit_and_count_what_they_leave_out(attnparity, save, tmp_path, command):
    q, k, v = torch.randn(3, 1, 2, 24, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    outputs = {f"out_{scale}": sdpa(q, k, v, scale=scale) for scale in (1, 2, 3)}
    names = [save({"q": q, "k": k, "v": v, f"y{n}": q, "sliding_window": 4, **outputs}, f"{n}.pt") for n in range(12)]
    printed = attnparity(command, *names, cwd=tmp_path).stdout
    assert_fits(printed)
    assert "  Open     0.pt" in printed
    assert "more notes" in printed
    assert "11.pt: " in attnparity(command, *names, "--verbose", cwd=tmp_path).stdout


@pytest.mark.parametrize("name", ["check-pass", "model", "run-fail", "scenario-stack", "tolerance", "training"])
def test_a_saved_report_fits(attnparity, name):
    assert_fits(attnparity("report", RELEASED / f"{name}.json").stdout)
