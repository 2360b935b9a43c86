import subprocess
import sysconfig
from pathlib import Path

import httpx
import huggingface_hub
import pytest
import torch
from huggingface_hub import errors

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def attnparity_path():
    program = Path(sysconfig.get_path("scripts")) / "attnparity"
    if not program.exists():
        pytest.fail(f"{program} is not installed: run ./dev build")
    return program


@pytest.fixture(scope="session")
def attnparity(attnparity_path):
    """Runs the installed program and captures its output as text. Further keywords go to subprocess.run."""

    def run(*args, cwd=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run([attnparity_path, *map(str, args)], cwd=cwd, text=True, check=False, **options)

    return run


@pytest.fixture(scope="session")
def distilgpt2():
    """Its name, once its files are at hand."""
    name = "distilbert/distilgpt2"
    try:
        for file in ("config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download(name, file, etag_timeout=10)
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError, httpx.TransportError) as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")
    return name


@pytest.fixture(scope="session")
def with_triton(tmp_path_factory):
    """Variables for a process that has Triton. It stays off the path of the rest, where PyTorch would find it."""
    triton = next((ROOT / "build").glob("triton-[0-9]*[0-9]"), None)
    if triton is None:
        pytest.fail("Triton is not in build/: run ./dev test-packages")
    return {"PYTHONPATH": f"{triton}:{ROOT / 'examples'}", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}


@pytest.fixture(scope="module")
def one_thread():
    """Tiny tensors gain nothing from PyTorch's threads, which spin while they wait for busy cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
