import json
import shutil
import subprocess

import pytest

FOR_THE_HOST = ("-cudart", "shared", "-gencode", "arch=compute_80,code=compute_80")


@pytest.fixture(scope="session")
def nvcc(attnparity_path, tmp_path_factory):
    """Builds a plugin as docs/reference/plugins.md says, unless `target` gives other flags."""
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")

    def build(source, *flags, target=FOR_THE_HOST):
        library = tmp_path_factory.mktemp("plugin") / f"lib{source.stem}.so"
        include = f"-I{attnparity_path.parents[1] / 'include'}"
        command = ["nvcc", "-shared", "-Xcompiler", "-fPIC", "-lineinfo", *target, include, source, *flags]
        subprocess.run([*command, "-o", library], check=True, timeout=300)
        return library

    return build


@pytest.fixture(scope="session")
def emulated(attnparity):
    """Runs a command on host:sm80, and gives its exit status and its report."""

    def run(*args):
        process = attnparity(*args, "--device", "host:sm80", "--json", "-", timeout=600)
        assert process.returncode != 2, process.stderr
        return process.returncode, json.loads(process.stdout)

    return run
