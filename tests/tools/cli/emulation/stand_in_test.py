"""What a plugin meets in place of CUDA's runtime, and what is refused."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("unruly.cu")
SETTINGS = ["seq_len=1", "heads=1", "head_dim=16", "dtype=fp32"]
ONE_KEY = ["run", "causal", *(f"--set={setting}" for setting in SETTINGS)]
LINE = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "// The copy." in text)
AT_THE_COPY = f"unruly.cu:{LINE}"

EXPECTED = {
    "honest": ("pass",),
    "through-q": ("pass",),
    "tries-less": ("pass",),
    "empty-grid": ("pass",),
    "overruns": ("crashed", AT_THE_COPY, " v"),
    "overruns-and-exits": ("crashed", AT_THE_COPY),
    "overruns-on-a-thread": ("crashed", AT_THE_COPY),
    "writes-v": ("crashed", AT_THE_COPY, "input"),
    "fills-v": ("crashed", "cudaMemset writes to the input v"),
    "overfills-managed": ("crashed", "cudaMemset goes out of bounds"),
    "stops-short": ("crashed", "1 element of out unwritten", "out[0, 0, 0, 15]"),
    "copies-fresh-memory": ("crashed", "16 elements of out unwritten"),
    "no-opt-in": ("crashed", "last launch failed", "cudaFuncSetAttribute"),
    "no-opt-in-and-aborts": ("crashed", "signal 6", "49153 bytes of dynamic shared memory"),
    "texture": ("unsupported", "txq"),
    "cooperative": ("unsupported", "cooperative launch"),
    "driver": ("unsupported", "libunruly.so calls CUDA's driver"),
    "honest-afterwards": ("pass",),
}


@pytest.fixture(scope="module")
def plugin(nvcc):
    return nvcc(SOURCE)


@pytest.fixture(scope="module")
def report(emulated, plugin):
    return emulated(*ONE_KEY, "--plugin", plugin)[1]


@pytest.fixture
def refusal(attnparity):
    def run(library, device="host:sm80"):
        process = attnparity(*ONE_KEY, "--plugin", library, "--device", device)
        assert (process.returncode, process.stdout) == (2, ""), process.stdout
        return process.stderr

    return run


@pytest.mark.parametrize("backend", EXPECTED)
def test_each_way_to_go_wrong_has_its_verdict_and_its_words(report, backend):
    [result] = [result for result in report["results"] if result["backend"] == backend]
    verdict, *words = EXPECTED[backend]
    assert (result["verdict"], result["device"]) == (verdict, "host:sm80"), result["reason"]
    assert all(word in result["reason"] for word in words), result["reason"]


def test_a_note_says_what_was_not_emulated(report):
    assert any("could not run all of texture" in note and "txq" in note for note in report["notes"])


def test_a_note_says_what_did_not_run_as_ptx(emulated, plugin):
    code, report = emulated(*ONE_KEY, "--plugin", plugin, "--backends", "honest,math")
    assert code == 0 and {result["device"] for result in report["results"]} == {"host:sm80"}
    assert "For math, code that was compiled for the CPU ran, not PTX." in report["notes"]


def test_the_python_package_has_the_stand_in_too(plugin):
    flags = ["--plugin", plugin, "--backends", "honest", "--device", "host:sm80", "--json", "-"]
    process = subprocess.run([sys.executable, "-m", "attnparity", *ONE_KEY, *flags], capture_output=True, check=True)
    assert json.loads(process.stdout)["verdict"] == "pass"


def test_other_ways_to_build_run_too(emulated, nvcc):
    flags = ["-rdc=true", "--default-stream=per-thread", "--compress-mode=speed"]
    library = nvcc(SOURCE, *flags, target=["-cudart", "shared", "-arch=sm_80"])
    assert emulated(*ONE_KEY, "--plugin", library, "--backends", "honest")[0] == 0


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        (["-arch=compute_80"], "-cudart shared"),
        (["-cudart", "shared", "-arch=compute_90"], "-gencode arch=compute_80,code=compute_80"),
    ],
)
def test_a_build_that_cannot_run_is_refused_with_the_flag_to_add(nvcc, refusal, target, advice):
    assert advice in refusal(nvcc(SOURCE, target=target))


@pytest.mark.parametrize(
    ("call", "words"),
    [("cudaGraphLaunch(0\\,0)", "lacks that function"), ("cuModuleLoad(0\\,0)", "the driver's interface")],
)
def test_a_function_that_is_missing_is_named(nvcc, refusal, call, words):
    message = refusal(nvcc(SOURCE, f"-DALSO={call}"))
    assert call.partition("(")[0] in message and words in message


def test_a_damaged_fat_binary_is_an_input_error(plugin, refusal, tmp_path):
    header, terabyte = bytes.fromhex("50ed55ba01001000"), (1 << 40).to_bytes(8, "little")
    damaged = re.sub(re.escape(header) + b".{8}", header + terabyte, plugin.read_bytes(), flags=re.DOTALL)
    (tmp_path / "damaged.so").write_bytes(damaged)
    assert "fat binary is malformed" in refusal(tmp_path / "damaged.so")


def test_another_architecture_is_refused_by_name(plugin, refusal):
    assert "host:sm90 is not supported" in refusal(plugin, "host:sm90")
