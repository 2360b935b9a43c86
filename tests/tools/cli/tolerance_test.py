import json

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import scaled_dot_product_attention as sdpa

pytestmark = pytest.mark.usefixtures("one_thread")

SMALL = ["--set=heads=2", "--set=seq_len=70", "--set=head_dim=32"]


def inputs(seed):
    q, k, v = torch.randn(3, 1, 2, 70, 32, generator=torch.Generator().manual_seed(seed)).bfloat16()
    return {"q": q.clone(), "k": k.clone(), "v": v.clone()}


@pytest.fixture
def tolerance(attnparity, tmp_path):
    def run(*arguments, code=0):
        process = attnparity("tolerance", *arguments, "--json", "report.json", cwd=tmp_path, timeout=300)
        assert process.returncode == code, process.stdout + process.stderr
        return process.stdout, json.loads((tmp_path / "report.json").read_text())["tolerances"]

    return run


def test_the_pasted_line_holds_for_pytorch_on_fresh_seeds_and_is_tight(tolerance, tmp_path):
    save_file(inputs(0), tmp_path / "inputs.safetensors")
    text, [advice] = tolerance("inputs.safetensors", "--causal", "top-left", "--skip-faults")
    [line] = [line.strip() for line in text.splitlines() if "torch.testing.assert_close(" in line]
    least = 0
    for seed in range(1, 201):
        q, k, v = inputs(seed).values()
        actual, exact = sdpa(q, k, v, is_causal=True), sdpa(q.double(), k.double(), v.double(), is_causal=True)
        for expected in (exact, exact.bfloat16()):
            exec(line, {"torch": torch, "actual": actual, "expected": expected})
        least = max(least, ((actual - exact).abs() - advice["rtol"] * exact.abs()).max().item())
    assert advice["atol"] <= 5 * least
    with pytest.raises(AssertionError):
        exec(line, {"torch": torch, "actual": sdpa(q, k, v, is_causal=True, scale=0.19), "expected": exact})


def test_it_names_the_faults_that_get_through(tolerance):
    text, [advice] = tolerance("causal", *SMALL, "--backends", "flash")
    assert (advice["a"], advice["b"], advice["tensor"]) == ("flash", "reference", "out")
    missed = advice["faults_let_through"]
    assert any(name.startswith("faulty:truncation") for name in missed)
    assert not any(name.startswith("faulty:mask-polarity") for name in missed)
    assert len(missed) < advice["faults_judged_wrong"] and missed[0] in text and "WithinAbs" in text


def test_a_stack_has_a_tolerance_for_each_layer_and_mode(tolerance):
    text, tolerances = tolerance(
        "flex-vs-sdpa", *SMALL, "--set=layers=3", "--backends", "flex,flash", "--skip-faults", "--verbose"
    )
    assert [(t["a"], t["b"], t["mode"], t["layer"]) for t in tolerances] == [
        ("flex", "flash", mode, layer) for mode in ("isolated", "propagated") for layer in range(3)
    ]
    assert all(t["needed_atol"] <= t["atol"] for t in tolerances) and "propagated" in text


def test_markdown_tells_the_two_modes_apart(attnparity):
    arguments = ("flex-vs-sdpa", *SMALL, "--set=layers=2", "--backends", "math", "--skip-faults", "--markdown", "-")
    text = attnparity("tolerance", *arguments).stdout
    assert "| isolated | 1 | out |" in text and "| propagated | 1 | out |" in text


def test_a_wrong_saved_output_fails_and_earns_no_wider_tolerance(tolerance, tmp_path):
    tensors = inputs(0)
    outputs = {"out.right": sdpa(*tensors.values()), "out.wrong": sdpa(*tensors.values(), scale=0.3)}
    save_file(tensors | outputs, tmp_path / "dump.safetensors")
    _, [right] = tolerance("dump.safetensors", "--backends", "right", "--skip-faults")
    text, [wrong] = tolerance("dump.safetensors", "--backends", "wrong", "--skip-faults", code=1)
    assert wrong["atol"] == right["atol"] < wrong["needed_atol"] and text.startswith("FAIL")


def test_a_profile_that_no_kernel_has_gives_a_tolerance_and_judges_nothing(tolerance):
    _, [advice] = tolerance("causal", *SMALL, "--profile", "prescaled", "--skip-faults", code=3)
    assert advice["a"] == "kernel" and advice["atol"] > 0 and advice["needed_atol"] is None


@pytest.mark.parametrize(
    ("backends", "pair", "code"), [("flash", ("flash", "reference"), 3), ("math,flash", ("math", "flash"), 3)]
)
def test_a_backend_that_cannot_run_gets_the_tolerance_of_its_profile(tolerance, backends, pair, code):
    text, [advice] = tolerance("causal", *SMALL, "--set=dtype=fp32", "--skip-faults", "--backends", backends, code=code)
    assert (advice["a"], advice["b"]) == pair and advice["atol"] > 0 and advice["needed_atol"] is None
    note = " ".join(text.split()).partition("flash did not run, so the tolerance comes from its profile, fused, alone")
    assert "takes bf16 and fp16" in note[2] and "math did not run" not in text


def test_dropout_gets_its_tolerance_from_the_profile(tolerance):
    text, tolerances = tolerance("causal", *SMALL, "--set=dropout=0.1", "--skip-faults", code=3)
    assert tolerances and all(advice["atol"] > 0 for advice in tolerances)
    assert "did not run" in text and "dropout" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["casual"], "causal"),
        (["causal", "--backends", "flash,flex,math"], "one backend or two"),
        (["causal", "--backends", "flash,flash"], "twice"),
        (["causal", "--scale", "2"], "--set"),
        (["q.safetensors", "--set", "seed=1"], "--set"),
        (["q.safetensors"], "missing k"),
        (["absent.safetensors"], "absent.safetensors"),
    ],
)
def test_bad_usage_names_its_cause(attnparity, tmp_path, arguments, cause):
    save_file({"q": inputs(0)["q"]}, tmp_path / "q.safetensors")
    process = attnparity("tolerance", *arguments, cwd=tmp_path, timeout=60)
    assert (process.returncode, process.stdout) == (2, "") and cause in process.stderr
