"""The gate's packed, paged, quantised and dropout cases, on a plugin in plain C."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FAMILIES = ("packed", "packed-backward", "lengths", "paged", "packed-paged", "quantised", "quantised-paged", "fp8")
NEW = [f"{family}/*" for family in (*FAMILIES, "dropout")]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for source, name in [("serving_plugin.c", "serving.so"), ("fake_cuda.c", "libcuda.so.1")]:
        flags = ["-O2", "-shared", "-fPIC", f"-I{ROOT}/backends/plugin/include"]
        subprocess.run(["cc", *flags, ROOT / "tests/backends/plugin" / source, "-lm", "-o", folder / name], check=True)
    return folder


@pytest.fixture
def gate(attnparity, libraries, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=os.pathsep)

    def run(code, backend, cases, *more):
        flags = ["--plugin", libraries / "serving.so", "--backends", backend, *(f"--case={case}" for case in cases)]
        process = attnparity("gate", *flags, *more, "--json", "report.json", cwd=tmp_path)
        assert process.returncode == code, process.stdout + process.stderr
        return json.loads((tmp_path / "report.json").read_text())["results"]

    return run


@pytest.mark.parametrize(("backend", "fp8_profile"), [("draws", "fp8"), ("handed", "fused")])
def test_an_honest_plugin_passes_every_case(gate, backend, fp8_profile):
    results = gate(0, backend, NEW)
    assert [(r["case"], r["tensor"], r["verdict"]) for r in results if r["verdict"] != "pass"] == []
    assert {f"{r['case'].split('/')[0]}/*" for r in results} == set(NEW)
    assert {r["case"].split("/")[0] for r in results if r["tensor"] == "dk"} == {"packed-backward", "dropout"}
    assert {r["profile"] for r in results if r["case"].startswith("fp8/")} == {fp8_profile}


@pytest.mark.parametrize(
    ("fault", "case", "tensor"),
    [
        ("sorts-pages", "packed-paged/bf16/16/*", "out"),
        ("32-bit-offset", "paged/bf16/far/16", "out"),
        ("reads-unused-slot", "paged/*/16/nan-slots/*", "out"),
        ("loses-v-descale", "quantised/bf16/e4m3/*", "out"),
        ("skips-empty-sequence", "packed-backward/bf16/empty/*", "dk"),
        ("scales-by-p", "dropout/bf16/0.1/packed", "dv"),
    ],
)
def test_a_planted_fault_fails(gate, fault, case, tensor):
    assert tensor in {r["tensor"] for r in gate(1, fault, [case]) if r["verdict"] == "fail"}


@pytest.mark.parametrize(
    ("fault", "case", "reason"),
    [
        ("changes-table", "paged/bf16/far/16", "changed its input block_table"),
        ("changes-page", "paged/bf16/far/16", "changed its input v"),
        ("changes-descale", "fp8/bf16/one/decode", "changed its input k_descale"),
        ("writes-past-lse", "packed-paged/bf16/16/*", "wrote out of bounds"),
    ],
)
def test_a_stray_write_is_a_crash(gate, fault, case, reason):
    assert {(r["verdict"], reason in r["reason"]) for r in gate(1, fault, [case])} == {("crashed", True)}


def test_a_released_plugin_with_every_bit_set_gets_none_of_the_cases(gate):
    results = gate(0, "released", [*NEW, "plain/bf16/d64/*/d*"], "--require-all")
    assert {r["case"].split("/")[0] for r in results} == {"plain"}


def test_a_quantised_dtype_must_be_declared(gate):
    results = gate(0, "e4m3-only", ["quantised/*"])
    expected = {("e4m3", "pass"), ("e5m2", "unsupported"), ("int8", "unsupported")}
    assert {(r["case"].split("/")[2], r["verdict"]) for r in results} == expected


def test_a_pool_reaches_the_gpu_if_there_is_room(gate, monkeypatch):
    results = gate(0, "on-gpu", ["paged/bf16/far/*", "dropout/bf16/0.1/packed"])
    assert {(r["device"], r["verdict"]) for r in results} == {("cuda:Fake GPU", "pass")}
    monkeypatch.setenv("FAKE_CUDA_FAILS", "cuMemAlloc_v2")
    results = gate(3, "on-gpu", ["paged/bf16/far/*"])
    assert {(r["verdict"], "no room" in r["reason"]) for r in results} == {("unsupported", True)}


@pytest.mark.parametrize("backend", ["draws", "on-gpu"])
def test_only_the_live_pages_of_a_pool_take_memory(attnparity_path, libraries, monkeypatch, backend):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=os.pathsep)
    flags = ["--plugin", libraries / "serving.so", "--backends", backend, "--case", "paged/bf16/far/*"]
    # A child starts with its parent's peak, so a small process must stand between pytest and the program.
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
    output = subprocess.check_output([sys.executable, "-c", measure, attnparity_path, "gate", *flags], text=True)
    assert int(output.split()[-1]) < 2**19  # In KiB. The two pools are 8 GiB.
