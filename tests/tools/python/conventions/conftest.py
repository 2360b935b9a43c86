import importlib
import importlib.machinery
import importlib.util
import sys

import pytest
from materials import installed


@pytest.fixture
def source():
    """Of a library, by its package and its path there."""
    return lambda package, path: installed(f"libraries/{package}") / path


@pytest.fixture(scope="module")
def jax():
    """It stays off the path of other tests, where transformers would find SciPy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(installed("jax"))
        yield importlib.import_module("jax")


@pytest.fixture
def attn_bias(source, monkeypatch):
    """xformers is installed, as far as its own classes of masks go."""
    package = importlib.util.module_from_spec(importlib.machinery.ModuleSpec("xformers", None, is_package=True))
    name = "xformers.ops.fmha.attn_bias"
    spec = importlib.util.spec_from_file_location(name, source("xformers", "xformers/ops/fmha/attn_bias.py"))
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "xformers", package)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module
