"""Outputs that an H100 gave, as record.py saved them. Each file's metadata names the card and the libraries."""

import json
from pathlib import Path

import attnparity as ap
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

RECORDINGS = [Path(__file__).with_name(f"{name}.safetensors") for name in ("causal_bf16", "window_fp16")]
pytestmark = pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)


def verdicts(attnparity, path, *flags):
    results = json.loads(attnparity("check", path, *flags, "--json", "-").stdout)["results"]
    return {f"{result['tensor']}.{result['backend']}": result["verdict"] for result in results}


def test_every_kernel_passes_and_fails_under_a_scale_that_is_two_percent_off(attnparity, path):
    names = set(load_file(path)) - {"q", "k", "v", "dout"}
    assert verdicts(attnparity, path) == dict.fromkeys(names, "pass")
    wrong = verdicts(attnparity, path, "--scale", 1.02 / 32**0.5)
    assert {wrong[name] for name in names if name.startswith("out.")} == {"fail"}


@pytest.mark.parametrize("backend", ["flash", "flex", "math"])
def test_our_kernels_give_the_recorded_bits(path, backend):
    saved = load_file(path)
    with safe_open(path, "pt") as file:
        mask = file.metadata()["mask"]
    inputs = [saved[name].requires_grad_() for name in "qkv"]
    results = {"out": ap.attention(*inputs, mask_mod=mask, backend=backend)}
    if "dout" in saved:
        results |= zip(("dq", "dk", "dv"), torch.autograd.grad(results["out"], inputs, saved["dout"]), strict=True)
    for name, result in results.items():
        assert torch.equal(result.detach().view(torch.int16), saved[f"{name}.{backend}"].view(torch.int16)), name
