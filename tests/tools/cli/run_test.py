import contextlib
import json
import os
import pty
import resource
import shlex
import subprocess

import pytest

LAYERS = 3
STACK = ("run", "flex-vs-sdpa", "--set", f"layers={LAYERS}")
SMALL = ("run", "flex-vs-sdpa", "--set", "layers=1", "--set", "seq_len=20")


def strict_json(text):
    def refuse(token):
        raise ValueError(f"{token} is not JSON")

    return json.loads(text, parse_constant=refuse)


def flash_against_flex(report):
    return [pair for pair in report["pairs"] if {pair["a"], pair["b"]} == {"flash", "flex"}]


@pytest.fixture(scope="module")
def demo(attnparity, tmp_path_factory):
    """A short stack, run from a folder that has nothing to do with the project."""
    folder = tmp_path_factory.mktemp("elsewhere")
    process = attnparity(*STACK, "--json", "report.json", cwd=folder)
    assert process.returncode == 0, process.stdout + process.stderr
    assert os.listdir(folder) == ["report.json"]
    return process.stdout, strict_json((folder / "report.json").read_text())


def test_the_terminal_report_leads_with_the_verdict_and_fits(demo):
    text, report = demo
    lines = text.splitlines()
    assert lines[0].startswith("PASS") and "rounding noise" in lines[0]
    assert len(lines) <= 75 and max(map(len, lines)) <= 100
    assert "\x1b" not in text
    assert "noise band" in text
    assert report["findings"] and all(finding["question"] in text for finding in report["findings"])


def test_the_json_report_has_the_documented_shape(demo):
    _, report = demo
    assert (report["format"], report["verdict"]) == ("attnparity.report/1", "pass")
    outputs = {(result["backend"], result["layer"]) for result in report["results"] if result["tensor"] == "out"}
    assert outputs == {(backend, layer) for backend in ("flash", "flex", "math") for layer in range(LAYERS)}
    for result in report["results"]:
        assert (result["case"], result["verdict"], result["causes"]) == ("flex-vs-sdpa", "pass", [])
        assert result["device"].startswith(("host:", "cuda:")) and result["profile"] in ("fused", "exact")
        assert all(result["stats"][name] > 0 for name in ("max_abs", "max_rel", "rel_l2", "max_ulp"))
        assert 0 < result["stats"]["budget_used"] <= 1
    assert {pair["mode"] for pair in report["pairs"]} == {"isolated", "propagated"}
    for pair in report["pairs"]:
        assert pair["case"] == "flex-vs-sdpa" and pair["layer"] in range(LAYERS)
        assert pair["mismatch_fraction"] == pair["mismatches"] / pair["elements"]
        assert pair["max_abs"] >= 0 and pair["max_rel"] >= 0


def test_flash_and_flex_are_bit_identical_only_when_aligned(attnparity, demo):
    apart = flash_against_flex(demo[1])
    aligned = flash_against_flex(strict_json(attnparity(*STACK, "--aligned", "--json", "-").stdout))
    assert [pair["bit_identical"] for pair in apart] == [False] * 2 * LAYERS
    assert [pair["bit_identical"] for pair in aligned] == [True] * 2 * LAYERS


def test_the_replay_gives_the_same_report_on_any_thread_count(attnparity):
    first = attnparity(*SMALL, "--set", 'name="it\'s $HOME"', "--backends", "math,flex", "--threads", 1, "--json", "-")
    provenance = strict_json(first.stdout)["provenance"]
    assert attnparity("--version").stdout == f"attnparity {provenance['version']}\n"
    program, *words = shlex.split(provenance["replay"])
    assert program == "attnparity"
    assert attnparity(*words, "--threads", 3, "--json", "-").stdout == first.stdout


@pytest.mark.parametrize(
    ("choice", "code", "verdict"),
    [
        (("--backends", "flash"), 3, "INCONCLUSIVE"),
        (("--backends", "flash,math"), 3, "INCONCLUSIVE"),
        (("--set", 'backends=["flash", "math"]'), 3, "INCONCLUSIVE"),
        ((), 0, "PASS"),
    ],
)
def test_unsupported_is_never_a_pass_of_what_was_named(attnparity, choice, code, verdict):
    process = attnparity(*SMALL, "--set", "dtype=fp32", *choice)
    assert (process.returncode, process.stdout.split()[0]) == (code, verdict)
    assert "Not judged: " in " ".join(process.stdout.split())
    assert "fp32" in process.stdout.partition("  Open  " if code else "  Not run  ")[2]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_declines(attnparity_path, no_color, coloured):
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    output = b""
    with subprocess.Popen([attnparity_path, *SMALL], stdout=terminal, env=environment):
        os.close(terminal)
        with contextlib.suppress(OSError):  # A terminal's end of file is an error.
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    assert output.startswith(b"\x1b[1;32mPASS" if coloured else b"PASS")


def test_a_failed_save_leaves_the_old_report_whole(attnparity, tmp_path):
    old = '{"format": "attnparity.report/1"}'
    (tmp_path / "report.json").write_text(old)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    process = attnparity(*SMALL, "--json", "report.json", cwd=tmp_path, preexec_fn=limit_file_size)
    assert (process.returncode, process.stderr) == (2, "attnparity: cannot write report.json: File too large\n")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"report.json": old}


def test_a_failed_write_to_standard_output_is_an_error(attnparity):
    with open("/dev/full", "w") as full:
        process = attnparity(*SMALL, stdout=full)
    assert process.returncode == 2
    assert process.stderr == "attnparity: cannot write standard output: No space left on device\n"


def test_a_scenario_is_held_to_the_memory_limit_before_it_runs(attnparity):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    process = attnparity(*SMALL, "--set", "batch=2000", "--threads", 1, preexec_fn=limit_memory)
    assert process.returncode == 2
    assert "ulimit allows 1.1 GB" in process.stderr
