import subprocess
import sysconfig
from pathlib import Path

import pytest
import torch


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


@pytest.fixture(scope="module")
def one_thread():
    """Tiny tensors gain nothing from PyTorch's threads, which spin while they wait for busy cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
