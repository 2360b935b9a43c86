"""What the installed Python package tells pip, type checkers, and a user who lacks an extra."""

import importlib.metadata
import subprocess
import sys

import attnparity as ap
import pytest
from packaging.requirements import Requirement


def python(*args, cwd):
    return subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True)


def brought_by(extra):
    for requirement in map(Requirement, importlib.metadata.requires("attnparity")):
        if requirement.marker.evaluate({"extra": extra}):
            yield requirement.name
            yield from (name for inner in requirement.extras for name in brought_by(inner))


@pytest.fixture
def without_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch'\", name='torch')")
    return tmp_path


def test_each_function_that_needs_torch_names_an_extra_that_brings_it(without_torch):
    program = """
import attnparity as ap
from attnparity import *
for name in dir(ap):
    try:
        getattr(ap, name)
    except ModuleNotFoundError as error:
        print(name, str(error).partition("pip install 'attnparity[")[2].removesuffix("]'"))
"""
    extras = dict(line.split() for line in python("-c", program, cwd=without_torch).stdout.splitlines())
    assert [extras[name] for name in ("compare", "compare_model", "gate", "emulate")] == [
        "compare",
        "model",
        "gate",
        "emulate",
    ]
    assert all("torch" in brought_by(extra) for extra in extras.values())
    assert "triton" in brought_by("emulate") and "transformers" in brought_by("model")


def test_watching_a_script_without_torch_is_bad_input(without_torch):
    done = python("-m", "attnparity.watch", "torch.py", cwd=without_torch)
    assert done.returncode == 2 and done.stderr.endswith("pip install 'attnparity[compare]'\n")


def test_a_type_checker_knows_every_public_name(tmp_path):
    names = [*ap.__all__, *ap._LAZY]
    lines = [
        "import attnparity as ap",
        *(f"reveal_type(ap.{name})" for name in names),
        "ap.gate(print, serach=1)",
        "ap.chek",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-torch.*,transformers.*,triton.*,numpy.*,jax.*]\nfollow_imports=skip\nfollow_imports_for_stubs=1"
    )
    printed = python("-m", "mypy", "--strict", "user.py", cwd=tmp_path).stdout
    assert printed.count('Revealed type is "def ') == len(names), printed
    assert printed.count(" error: ") == 2 and '"serach"' in printed and '"chek"' in printed, printed
