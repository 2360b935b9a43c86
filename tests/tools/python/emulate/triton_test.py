"""Triton stays off the path of other tests, where PyTorch and transformers would find it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from materials import installed

ROOT = Path(__file__).parents[4]


@pytest.fixture
def python(tmp_path):
    triton = installed("triton")
    own = {"PYTHONPATH": f"{triton}:{ROOT / 'examples'}", "TRITON_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": "1"}

    def run(*args, **environment):
        command = [sys.executable, *map(str, args)]
        return subprocess.run(command, env=os.environ | own | environment, text=True, capture_output=True, check=False)

    return run


def test_the_tests_that_need_triton(python):
    files = sorted((Path(__file__).parent / "with_triton").glob("*.py"))
    process = python("-m", "pytest", "-p", "no:cacheprovider", *files)
    assert process.returncode == 0, process.stdout + process.stderr


def test_the_example_is_not_left_to_tritons_interpreter(python):
    process = python(ROOT / "examples/triton_kernel.py", TRITON_INTERPRET="1")
    assert process.returncode != 0 and "TRITON_INTERPRET is set" in process.stderr and not process.stdout
