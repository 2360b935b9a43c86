import json
import re
import resource
import shlex
from xml.etree import ElementTree

import pytest
from scalar_plugin import build_plugin

FEW = ("--case", "plain/bf16/d64/*/[dln]*")
SMALL = ("--set", "heads=1", "--set", "head_dim=8")  # A failure is followed by hundreds of experiments.
HOSTILE = '<b>"x"</b> & `y` | ~z~ #1 @me http://a.b \x1b \uffff $(exit)'


def test_quick_passes_pytorchs_kernels_and_says_what_it_left_out(attnparity, tmp_path):
    process = attnparity("gate", "--backends", "torch-math,torch-flash", "--verbose", "--json", tmp_path / "r.json")
    assert process.returncode == 0, process.stdout
    verdicts = [result["verdict"] for result in json.loads((tmp_path / "r.json").read_text())["results"]]
    assert set(verdicts) == {"pass", "unsupported"} and verdicts.count("pass") > 4 * verdicts.count("unsupported")
    assert "softcap" in process.stdout.partition("Not tested")[2]


def test_every_failure_has_a_command_that_replays_it(attnparity, tmp_path):
    process = attnparity(
        "gate",
        "--backends",
        "faulty:tail-keys-admitted,flash",
        *FEW,
        *SMALL,
        "--verbose",
        "--json",
        tmp_path / "r.json",
    )
    assert process.returncode == 1
    failures = [r for r in json.loads((tmp_path / "r.json").read_text())["results"] if r["verdict"] == "fail"]
    assert len({failure["case"] for failure in failures}) > 1
    assert all(failure["replay"] in process.stdout for failure in failures)
    again = attnparity(*shlex.split(failures[-1]["replay"])[1:], "--json", "-")
    assert again.returncode == 1 and failures[-1] in json.loads(again.stdout)["results"]


@pytest.mark.parametrize(
    ("bug", "verdict", "reason"),
    [
        ("", "pass", ""),
        ("raise(SIGSEGV)", "crashed", "signal 11"),
        ("pause()", "crashed", "timeout of 2 s"),
        ("out[rows] = 0", "crashed", "4 bytes changed past the end"),
        ("out[-1] = NAN", "crashed", "before the start"),
        ("out[0] += 0 * v[keys]", "fail", "NaN"),
    ],
)
def test_a_plugin_that_misbehaves_loses_only_that_case(attnparity, tmp_path, bug, verdict, reason):
    build_plugin(tmp_path / "mine.so", bug=bug)
    process = attnparity("gate", "suite.json", "--plugin", "mine.so", "--timeout", 2, "--json", "-", cwd=tmp_path)
    results = json.loads(process.stdout)["results"]
    assert [result["verdict"] for result in results] == ["pass", verdict, "pass"]
    assert reason in results[1]["reason"]
    assert (
        attnparity(*shlex.split(results[1]["replay"])[1:], cwd=tmp_path).returncode == process.returncode == bool(bug)
    )


def test_run_takes_a_plugin_and_gives_it_no_dropout(attnparity, tmp_path):
    build_plugin(tmp_path / "mine.so")
    (tmp_path / "call.json").write_text('{"dtype": "fp32", "heads": 1, "head_dim": 1, "seq_len": 9}')
    command = ("run", "call.json", "--plugin", "mine.so", "--backends", "math", "--json", "-")
    for more, code, verdict in [((), 0, "pass"), (("--set", "dropout=0.1"), 3, "unsupported")]:
        process = attnparity(*command, *more, cwd=tmp_path)
        assert process.returncode == code
        results = json.loads(process.stdout)["results"]
        assert {(r["backend"], r["verdict"]) for r in results} == {("mine", verdict), ("math", verdict)}


def test_four_shards_merge_into_the_reports_of_a_whole_run(attnparity, tmp_path):
    gate = ("gate", "--backends", "flash,faulty:tail-keys-admitted", *FEW, *SMALL)
    formats = ("json", "junit", "markdown")
    whole = attnparity(*gate, *(f"--{name}=whole.{name}" for name in formats), cwd=tmp_path)
    for shard in "1234":
        attnparity(*gate, "--shard", f"{shard}/4", "--json", shard, cwd=tmp_path)
    merged = attnparity("report", *"3142", *(f"--{name}=merged.{name}" for name in formats), cwd=tmp_path)
    assert (merged.returncode, merged.stdout) == (1, whole.stdout)
    for name in formats:
        assert (tmp_path / f"merged.{name}").read_text() == (tmp_path / f"whole.{name}").read_text()
    incomplete = attnparity("report", *"124", cwd=tmp_path)
    assert incomplete.returncode == 2 and "shard 3 of 4 is missing" in incomplete.stderr


def test_a_baseline_survives_an_interrupted_update_and_a_failing_run(attnparity, tmp_path):
    path = tmp_path / "baseline.json"
    gate = ("gate", *FEW, "--baseline", path, "--backends")
    assert attnparity(*gate, "math", "--update-baseline").returncode == 0
    written = path.read_text()
    assert "bit-identical" in attnparity(*gate, "math").stdout

    coarser = attnparity(*gate, "flash")
    assert coarser.returncode == 1 and "less accurate than the baseline" in coarser.stdout
    assert attnparity(*gate, "flash,flex").returncode == 2
    assert attnparity(*gate, "faulty:wrong-scale", "--update-baseline").returncode == 1

    def stop_half_way():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(written) // 2,) * 2)

    interrupted = attnparity(*gate, "flash", "--update-baseline", preexec_fn=stop_half_way)
    assert interrupted.returncode == 2 and "cannot write" in interrupted.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == written


def test_a_gate_fits_one_screen(attnparity):
    passing = attnparity("gate", "--case", "one/*/softcap", "--case", "far/bf16/dim-576", "--require", "repeatable")
    assert passing.returncode == 0 and len(passing.stdout.splitlines()) <= 10
    faults = ",".join(
        f"faulty:{name}" for name in ("wrong-scale", "mask-ignored", "tail-keys-dropped", "mask-off-by-one")
    )
    failing = attnparity("gate", "--backends", faults, "--case", "plain/fp32/d64/causal/last-key-65", *SMALL)
    assert failing.returncode == 1 and len(failing.stdout.splitlines()) <= 30
    assert all(f"  {label} " in failing.stdout for label in ("Cause", "When", "Smallest", "Replay"))


def test_two_builds_of_a_plugin_and_a_known_failure(attnparity, tmp_path):
    build_plugin(tmp_path / "old.so")
    build_plugin(tmp_path / "mine.so", bug="out[0] += 1")

    def changes(code, *args):
        process = attnparity("gate", "suite.json", "--json", "-", *args, cwd=tmp_path)
        assert process.returncode == code, process.stderr
        return [entry["change"] for entry in json.loads(process.stdout)["gate"]["baseline"]]

    assert changes(1, "--plugin=mine.so", "--against=old.so") == ["bit-identical", "now-failing", "bit-identical"]
    assert changes(0, "--plugin=old.so", "--against=mine.so")[1] == "mended"
    changes(1, "--plugin=old.so", "--against=mine.so", "--require=same-bits")
    changes(0, "--plugin=mine.so", "--baseline=b.json", "--accept=2 keys")
    assert changes(0, "--plugin=mine.so", "--baseline=b.json")[1] == "still-failing"


def test_shards_against_different_builds_do_not_merge(attnparity, tmp_path):
    for shard, old in (("1", "flex"), ("2", "math")):
        attnparity(
            "gate", *FEW, "--backends=flash", "--against", old, f"--shard={shard}/2", "--json", shard, cwd=tmp_path
        )
    merged = attnparity("report", "1", "2", cwd=tmp_path)
    assert merged.returncode == 2 and "options differ" in merged.stderr


def test_shards_against_different_baselines_do_not_merge(attnparity, tmp_path):
    for shard, earlier in (("1", "flash"), ("2", "math")):
        gate = ("gate", *FEW, "--baseline", f"{earlier}.json", "--backends")
        attnparity(*gate, earlier, "--update-baseline", cwd=tmp_path)
        attnparity(*gate, "flash", "--shard", f"{shard}/2", "--json", shard, cwd=tmp_path)
    merged = attnparity("report", "1", "2", cwd=tmp_path)
    assert merged.returncode == 2 and "options differ" in merged.stderr


def test_a_name_stays_text_in_junit_and_markdown(attnparity, tmp_path):
    cases = [{"name": HOSTILE, "seq_len": 20}, {"name": "dropout", "dropout": 0.5}]
    (tmp_path / "suite.json").write_text(json.dumps({"name": HOSTILE, "cases": cases}))
    backends = ("--backends", "faulty:wrong-scale/one,reference")
    process = attnparity("gate", "suite.json", *backends, "--junit", "r.xml", "--markdown", "-", cwd=tmp_path)
    assert process.returncode == 1, process.stderr

    root = ElementTree.parse(tmp_path / "r.xml").getroot()
    for count, path in [("tests", "testcase"), ("failures", "failure")]:
        assert int(root.get(count)) == len(list(root.iter(path))) > 0
    assert sum(int(suite.get("skipped")) for suite in root) == len(list(root.iter("skipped"))) > 0
    assert "skipped" not in root.attrib
    assert all("time" in element.attrib for element in [root, *root, *root.iter("testcase")])
    assert root.find("*/testcase[failure]").get("name").startswith('<b>"x"</b> & `y`')

    prose = re.sub(r"^(`{3,})sh\n.*\n\1$", "", process.stdout, flags=re.MULTILINE)
    assert process.stdout.startswith("## FAIL") and r"\`y\` \| \~z\~ \#1" in prose
    assert not re.search(r"<|(?<!\\)[`@$]|://|\x1b", prose)
