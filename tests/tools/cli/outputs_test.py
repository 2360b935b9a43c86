"""Writing one output loses nothing: no other file, no line of a log, no other output."""

import json
import os
import subprocess

import pytest
import torch
from attnparity import _core

RUN = ("run", "flex-vs-sdpa", "--set", "layers=1", "--set", "seq_len=20", "--backends")
PASSING, FAILING = (*RUN, "math"), (*RUN, "faulty:wrong-scale")
FORMATS = list(_core.report_formats())
XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
COUNTS = 'tests="1" failures="1" errors="0" skipped="0"'
FIRST_JUNIT = f"""{XML}<testsuites name="a &gt; b" {COUNTS}>
  <testsuite name="flash" {COUNTS}>
    <testcase classname="flash" name="out">
      <failure type="fail" message="Wrong.">Wrong.</failure>
    </testcase>
  </testsuite>
</testsuites>
"""
FOREIGN = [
    ("json", '{"format": "attnparity.baseline/1", "entries": []}'),
    ("json", '{"runs": [{"format": "attnparity.report/1"}]}'),
    ("json", '{"format": ["attnparity.report/1"]}'),
    ("html", "<!DOCTYPE html>\n<html><title>Results</title></html>\n"),
    ("junit", FIRST_JUNIT.replace('name="out"', 'name="out" time="0.1"')),
    ("junit", XML + "<project/>\n"),
    ("markdown", "## PASS: my notes\n"),
]


@pytest.fixture
def run(attnparity, tmp_path):
    return lambda *args, **options: attnparity(*args, cwd=tmp_path, **options)


def assert_kept(run, kind, file):
    before = file.read_bytes()
    process = run(*PASSING, f"--{kind}", file)
    assert (process.returncode, process.stdout) == (2, "")
    assert f"will not replace {file}" in process.stderr and "give another path" in process.stderr
    assert file.read_bytes() == before


@pytest.mark.parametrize("kind", FORMATS)
def test_a_report_replaces_only_an_untouched_one_of_its_format(run, tmp_path, kind):
    file = tmp_path / "report"
    file.touch()
    assert run(*FAILING, f"--{kind}", file).returncode == 1
    failed = file.read_text()
    for other in set(FORMATS) - {kind}:
        assert_kept(run, other, file)
    for appended in ("My own notes.\n", "\n```sh\nls\n```\n", failed):
        file.write_text(failed + appended)
        assert_kept(run, kind, file)
    file.write_text(failed)
    assert run(*PASSING, f"--{kind}", file).returncode == 0
    assert "wrong-scale" not in file.read_text()


@pytest.mark.parametrize(("kind", "text"), FOREIGN)
def test_the_files_of_others_are_kept(run, tmp_path, kind, text):
    (tmp_path / "file").write_text(text)
    assert_kept(run, kind, tmp_path / "file")


def test_a_dump_is_kept(run, tmp_path):  # As after `check --json *.pt`.
    torch.save({"q": torch.ones(2)}, tmp_path / "a.pt")
    assert_kept(run, "json", tmp_path / "a.pt")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("json", '{"findings":[{"format":1}],"format":"attnparity.report/7"}'),
        ("junit", FIRST_JUNIT),
        ("junit", XML + '<!-- attnparity report -->\n<testsuites time="0"></testsuites>\n'),
    ],
)
def test_reports_of_other_versions_and_reformatted_ones_are_replaced(run, tmp_path, kind, text):
    (tmp_path / "file").write_text(text)
    assert run(*PASSING, f"--{kind}", "file").returncode == 0
    assert "math" in (tmp_path / "file").read_text()


def test_a_file_that_appears_during_the_work_is_kept(run, attnparity_path, tmp_path):
    saved = run(*PASSING, "--json", "-").stdout
    os.mkfifo(tmp_path / "pipe")
    command = [attnparity_path, "report", "pipe", "--html", "late"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        with (tmp_path / "pipe").open("w") as pipe:  # Opens once the work has begun.
            (tmp_path / "late").write_text("mine")
            pipe.write(saved)
        assert process.communicate()[0].startswith("PASS")
    assert (process.returncode, (tmp_path / "late").read_text()) == (2, "mine")


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/stderr", "/dev/fd/{}", "/proc/self/fd/{}", "link", "log"])
def test_a_stream_is_appended_to(run, tmp_path, path, mode):
    (tmp_path / "link").symlink_to("/dev/stderr")
    with (tmp_path / "log").open(mode, buffering=1) as log:
        log.write("earlier\n")
        streams = {"pass_fds": [log.fileno()]} if "{}" in path else {"stdout": log, "stderr": log}
        process = run(*PASSING, "--markdown", path.format(log.fileno()), **streams)
        log.write("later\n")
    text = (tmp_path / "log").read_text()
    assert process.returncode == 0 and text.startswith("earlier\n## PASS: ") and text.endswith("\nlater\n")
    assert "\n**attnparity** " in text
    assert ("\nPASS " in text) == (path in ("/dev/stderr", "link", "log"))


def test_two_streams_may_share_a_log_but_not_standard_output(run, tmp_path):
    with (tmp_path / "log").open("w") as log:
        assert (
            run(*PASSING, "--markdown", "/dev/stderr", "--junit", "/dev/stdout", stdout=log, stderr=log).returncode == 0
        )
    text = (tmp_path / "log").read_text()
    assert text.startswith("## PASS: ") and text.endswith("</testsuites>\n")
    assert "cannot both go to" in run(*PASSING, "--json", "-", "--junit", "/dev/stdout").stderr


def test_a_closed_descriptor_is_refused_before_the_work(run):
    process = run(*PASSING, "--json", "/dev/fd/9")
    assert (process.returncode, process.stdout) == (2, "") and "Bad file descriptor" in process.stderr


def test_dangling_links_are_followed(run, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "latest").symlink_to("runs/last")
    (tmp_path / "runs/last").symlink_to("7.json")
    assert "cannot both go to" in run(*PASSING, "--json", "latest", "--html", "runs/7.json").stderr
    assert run(*PASSING, "--json", "latest").returncode == 0
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "runs/last").is_symlink()
    assert json.loads((tmp_path / "runs/7.json").read_text())["verdict"] == "pass"


def test_failed_writes_lose_no_other_output(run, tmp_path):
    process = run(*PASSING, "--json", "/dev/full", "--html", "kept.html", "--markdown", "/dev/full")
    assert process.returncode == 2 and process.stdout.startswith("PASS")
    assert process.stderr == "attnparity: cannot write /dev/full: No space left on device\n" * 2
    assert (tmp_path / "kept.html").read_text().endswith("</html>\n")


def test_a_small_case_replaces_only_a_dump_and_its_loss_keeps_the_report(run, tmp_path):
    saving = (*FAILING, "--save-failures", "cases", "--json", "report.json")
    assert [run(*saving).returncode for _ in range(2)] == [1, 1]
    (case,) = (tmp_path / "cases").iterdir()
    case.write_text("mine")
    process = run(*saving)
    assert process.returncode == 2 and process.stdout.startswith("FAIL") and "will not replace" in process.stderr
    assert case.read_text() == "mine"
    assert "That case was not saved" in (tmp_path / "report.json").read_text()
