"""The gate passes only if each backend, plugin and baseline that it was given has been put to a real test."""

import json
import subprocess

import pytest
from scalar_plugin import build_plugin

CASES = ("--case", "plain/bf16/d64/unmasked/*")


@pytest.fixture
def gate(attnparity, tmp_path):
    def run(code, *args):
        process = attnparity("gate", *args, "--json", "-", cwd=tmp_path)
        assert process.returncode == code, process.stdout[:2000] + process.stderr
        return json.loads(process.stdout)

    return run


@pytest.fixture
def plugin(tmp_path):
    """Builds one, and gives the arguments that gate it."""

    def build(name="a", count=1, keys=9, **second):
        library = tmp_path / f"{name}-{count}-{keys}.so"
        build_plugin(library, name, count=count, keys=keys, **second)
        return "suite.json", "--plugin", library

    return build


def kinds(report):
    return [item["kind"] for item in report["open"]]


def test_a_named_backend_must_run_and_a_default_one_need_not(gate):
    fp32 = ("--case", "plain/fp32/d64/unmasked/*")
    assert "Not judged: flash in" in gate(0, *fp32)["covers"]
    assert [item["name"] for item in gate(3, *fp32, "--backends", "math,flash")["open"]] == ["flash"]


def test_a_plugin_must_run_as_a_whole(gate, plugin):
    gate(0, *plugin(count=2, second_can="AP_CAN_BF16"))
    assert kinds(gate(3, *plugin(count=2, second_can="AP_CAN_BF16"), "--backends", "a,a2")) == ["backend"]
    assert kinds(gate(3, *plugin(keys=0), "--backends", "math")) == ["backend"]


def test_refusals_are_fine_once_a_case_could_have_shown_a_fault(attnparity, gate, plugin, tmp_path):
    assert kinds(gate(3, *plugin(keys=1))) == ["refusals"]
    gate(0, *plugin(keys=1), "--case", "1 keys")
    assert attnparity("gate", *plugin(keys=2), cwd=tmp_path).stdout.startswith("PASS  a was tested on 2 of 3 cases.")


@pytest.mark.parametrize(("keys", "code"), [(1, 3), (2, 0)])
def test_shards_leave_the_items_of_the_run_to_the_merge(attnparity, gate, plugin, tmp_path, keys, code):
    arguments = plugin(keys=keys)
    for shard in (1, 2):
        report = gate(0 if shard == 1 else code, *arguments, "--shard", f"{shard}/2")
        (tmp_path / f"{shard}.json").write_text(json.dumps(report))
    merged = attnparity("report", "2.json", "1.json", "--json", "-", cwd=tmp_path)
    assert (merged.returncode, json.loads(merged.stdout)) == (code, gate(code, *arguments))


def test_a_baseline_must_be_compared(gate):
    stored = ("--backends", "math", "--baseline", "b.json")
    gate(0, *CASES, *stored, "--update-baseline")
    gate(0, *CASES, *stored)
    assert kinds(gate(3, "--case", "plain/fp16/d64/unmasked/*", *stored)) == ["baseline"]


def test_a_kernel_that_its_plugin_no_longer_has_is_lost(gate, plugin):
    stored = ("--baseline", "b.json")
    for arguments in (plugin(count=2), plugin("b"), ("suite.json", "--backends", "math")):
        gate(0, *arguments, *stored, "--update-baseline")
    gate(0, *plugin(count=2), *stored)
    gate(0, *plugin(), *stored, "--backends", "a")
    lost = [entry["backend"] for entry in gate(1, *plugin(), *stored)["gate"]["baseline"] if entry["change"] == "lost"]
    assert lost == ["a2"] * 3


def test_a_kernel_that_was_added_later_or_renamed(gate, plugin):
    stored = ("--baseline", "b.json")
    gate(0, *plugin(), *plugin("b")[1:], *stored, "--update-baseline")
    assert kinds(gate(3, *plugin("renamed"), *plugin("b")[1:], *stored)) == ["kernel"]
    gate(0, *plugin(count=2), "--backends", "a2", *stored, "--update-baseline")
    gate(1, *plugin(), *stored)


def test_a_kernel_of_unknown_source_is_open(gate, plugin, tmp_path):
    gate(0, *plugin(count=2), "--baseline", "b.json", "--update-baseline")
    stored = json.loads((tmp_path / "b.json").read_text())
    for entry in stored["entries"]:
        del entry["source"]
    (tmp_path / "b.json").write_text(json.dumps(stored))
    gate(0, *plugin(count=2), "--baseline", "b.json")
    assert kinds(gate(3, *plugin(), "--baseline", "b.json")) == ["kernel"]


def test_updates_do_not_let_small_losses_add_up(gate, tmp_path):
    update = (*CASES, "--backends", "math", "--baseline", "b.json", "--update-baseline")
    gate(0, *update)
    stored = json.loads((tmp_path / "b.json").read_text())
    for entry in stored["entries"]:
        entry.update(error=entry["error"] * 0.95, hash="0")
    (tmp_path / "b.json").write_text(json.dumps(stored))
    gate(0, *update)
    entries = json.loads((tmp_path / "b.json").read_text())["entries"]
    assert [entry["error"] for entry in entries] == [entry["error"] for entry in stored["entries"]]
    assert all(entry["hash"] != "0" for entry in entries)


def test_updates_through_links_from_other_folders_take_turns(attnparity_path, tmp_path):
    jobs = 6
    cases = [{"name": f"c{number}", "seq_len": 100, "heads": 1} for number in range(jobs)]
    (tmp_path / "suite.json").write_text(json.dumps({"cases": cases}))
    for number in range(jobs):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "b.json").symlink_to("../b.json")
    command = [attnparity_path, "gate", "suite.json", "--backends=reference", "--update-baseline"]
    for _ in range(5):
        (tmp_path / "b.json").unlink(missing_ok=True)
        shards = [[*command, f"--shard={number + 1}/{jobs}", f"--baseline={number}/b.json"] for number in range(jobs)]
        running = [subprocess.Popen(shard, cwd=tmp_path, stdout=subprocess.DEVNULL) for shard in shards]
        assert [job.wait() for job in running] == [0] * jobs
        assert len({entry["case"] for entry in json.loads((tmp_path / "b.json").read_text())["entries"]}) == jobs


def test_an_override_is_for_the_cases_that_are_selected(attnparity, gate):
    gate(0, *CASES, "--backends", "math", "--set", "seq_len=20")
    assert attnparity("gate", "--set", "seq_len=20").returncode == 2
    refused = attnparity("gate", *CASES, "--set", 'backends=["faulty:wrong-scale"]')
    assert refused.returncode == 2 and "give --backends" in refused.stderr


def test_the_first_lines_name_a_backend_that_the_baseline_lacks(gate):
    gate(0, *CASES, "--backends", "math", "--baseline", "b.json", "--update-baseline")
    report = gate(0, *CASES, "--backends", "math,flash", "--baseline", "b.json")
    assert report["covers"].endswith("Not judged: flash against the baseline, which lacks it.")


def test_the_first_lines_name_the_cuda_version_that_did_not_run(gate, plugin, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = gate(0, *plugin(count=2, second="AP_CUDA, NAME"))
    assert "Not judged: the CUDA version of a" in report["covers"]
