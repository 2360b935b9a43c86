"""What Python tests work on: seeded tensors, suite files, models, and the packages that stay off the path."""

import json
from pathlib import Path

import httpx
import huggingface_hub
import pytest
import torch
from huggingface_hub import errors

BUILD = Path(__file__).parents[2] / "build"


def seeded(*shapes, dtype=torch.bfloat16, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def write_suite(path, cases, **keys):
    """`cases` has each one's keys by its name."""
    named = [{"name": name, **own} for name, own in cases.items()]
    path.write_text(json.dumps({"format": "attnparity.suite/1", "cases": named, **keys}))
    return path


def downloaded(name):
    """The model's name, once its files are at hand."""
    try:
        for file in ("config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download(name, file, etag_timeout=10)
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError, httpx.TransportError) as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")
    return name


def installed(name):
    folder = next(BUILD.glob(f"{name}-[0-9]*[0-9]"), None)
    if folder is None:
        pytest.fail(f"{name} is not in {BUILD}: run ./dev test-packages")
    return folder
