import faulthandler
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import attnparity as ap
import materials
import pytest
import torch
import worker_kernels as kernels
from materials import installed
from reported import by_case_and_tensor

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")

ROOT = Path(__file__).parents[3]
CAUSAL = {f"causal/{length}": {"mask": "causal", "seq_len": length} for length in range(17, 22)}
PLAIN = {f"plain/{dtype}": {"dtype": dtype} for dtype in ("bf16", "fp16", "fp32")}
CASES = {
    **CAUSAL,
    "deadly": {"seq_len": kernels.DEADLY_KEYS},
    "softcap": {"softcap": 2},
    "grouped": {"heads": 4, "kv_heads": 2, "batch": 2, "gradients": True},
    "bias": {"bias": True},
    **PLAIN,
}
write_suite = partial(materials.write_suite, defaults={"heads": 2, "seq_len": 19, "head_dim": 32})


@pytest.fixture
def gate(tmp_path):
    return partial(ap.gate, suite=write_suite(tmp_path / "suite.json", CASES))


def forked(**options):
    return ProcessPoolExecutor(2, multiprocessing.get_context("fork"), **options)


@pytest.fixture
def pool():
    with forked() as executor:
        yield executor


def crashes(report):
    return [case for (case, _), verdict in by_case_and_tensor(report).items() if verdict == "crashed"]


@pytest.mark.parametrize(
    ("fn", "options", "verdict"),
    [
        (kernels.right, {"require": ["repeatable", "batch-invariant"]}, "pass"),
        (kernels.right, {"shard": "3/3", "require_all": True}, "fail"),
        (kernels.right, {"shard": "13/13"}, "inconclusive"),
        (kernels.right, {"device": "host:sm80", "case": "plain/*"}, "inconclusive"),
        (
            kernels.right,
            {"convention": "sdpa", "layout": "bshd", "case": "plain/bf16", "overrides": {"seq_len": 3}},
            "fail",
        ),
        (kernels.right, {"against": kernels.one_key_too_many, "require": "same-bits"}, "fail"),
        (kernels.one_key_too_many, {"search": 8, "seed": 3, "overrides": {"seq_len": 20, "head_dim": 16}}, "fail"),
    ],
)
def test_the_report_is_that_of_one_whole_run(gate, pool, fn, options, verdict):
    whole, sharded = gate(fn, **options), gate(fn, **options, executor=pool)
    assert sharded.to_dict() == whole.to_dict()
    assert sharded.details() == whole.details()
    assert whole.verdict == verdict


def test_a_case_is_fitted_alike_whatever_was_refused_before_it(gate, pool):
    small = {"q_len": 8, "kv_len": 8, "head_dim": 16, "value_dim": 16, "heads": 1, "kv_heads": 1}
    options = {"case": "plain/bf16", "search": 56, "overrides": small}
    sharded = by_case_and_tensor(gate(kernels.right, **options, executor=pool))
    assert sharded == by_case_and_tensor(gate(kernels.right, **options))
    assert any("@fitted:mask" in case for case, _ in sharded)


def test_threads_leave_the_random_state_alone(gate):
    state = torch.get_rng_state()
    options = {"suite": "quick", "case": "dropout/*", "overrides": {"seq_len": 24}}
    fn = torch.nn.functional.scaled_dot_product_attention
    with ThreadPoolExecutor(4) as threads:
        report = gate(fn, **options, executor=threads)
    assert torch.equal(torch.get_rng_state(), state)
    assert report.to_dict() == gate(fn, **options).to_dict()
    assert report


def test_a_shard_reads_an_lse_as_the_calls_before_it_showed(tmp_path, pool):
    cases = {"oblong": {}} | {f"square/{size}": {"heads": size, "seq_len": size} for size in (3, 4, 5)}
    report = ap.gate(kernels.lse_tokens_first, write_suite(tmp_path / "lse.json", cases), executor=pool)
    assert by_case_and_tensor(report) == {(case, tensor): "pass" for case in cases for tensor in ("out", "lse")}


def test_workers_need_none_of_the_callers_files(tmp_path, monkeypatch):
    """They work in another folder, where the relative paths lead nowhere."""
    write_suite(tmp_path / "base.json", dict(list(CAUSAL.items())[:2]))
    write_suite(tmp_path / "suite.json", PLAIN, extends="base.json")
    (tmp_path / "mine.json").write_text(json.dumps({"format": "attnparity.profile/1", "base": "fused"}))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    gate = partial(ap.gate, suite="suite.json", profile="mine.json+rounded-scores", baseline="errors.json", name="mine")
    steps = [
        (kernels.right, {"update_baseline": True}),
        (kernels.right, {"require": "same-bits"}),
        (kernels.one_key_too_many, {"accept": "causal/*"}),
        (kernels.one_key_too_many, {}),
    ]

    def history(executor):
        Path("errors.json").unlink(missing_ok=True)
        return [(gate(fn, **more, executor=executor).to_dict(), Path("errors.json").read_text()) for fn, more in steps]

    with forked(initializer=os.chdir, initargs=("elsewhere",)) as executor:
        sharded = history(executor)
    assert sharded == history(None)
    assert [report["verdict"] for report, _ in sharded] == ["pass"] * len(steps)
    assert not list(Path("elsewhere").iterdir())


@pytest.mark.parametrize("how", [None, signal.SIGKILL, signal.SIGSEGV])
def test_the_case_that_kills_a_worker_is_crashed_and_the_rest_are_judged(gate, how):
    with forked(initializer=faulthandler.disable) as executor:
        report = gate(partial(kernels.dies, how=how), executor=executor)
    survivor = gate(lambda q, k, v, is_causal=False: kernels.right(q, k, v, is_causal))
    assert by_case_and_tensor(report) == by_case_and_tensor(survivor) | {("deadly", "out"): "crashed"}
    assert report.verdict == "fail"
    assert "killed its worker" in repr(report)
    assert "case='deadly'" in repr(report)
    assert "a new one of the same settings" in report.to_dict()["notes"][-1]
    assert not multiprocessing.active_children()


def test_a_deadly_case_can_be_a_known_failure(gate, pool, tmp_path):
    baseline = tmp_path / "errors.json"
    options = {"case": ["deadly", "plain/*"], "baseline": baseline, "executor": pool}
    assert gate(kernels.dies, accept="deadly", **options)
    assert '"crashed"' in baseline.read_text()
    assert crashes(report := gate(kernels.dies, **options)) == ["deadly"]
    assert report


@pytest.mark.parametrize(("needs_mask", "suffix"), [(True, "@fitted:dtype=bf16"), (False, "")])
def test_a_death_is_not_put_down_to_a_call_that_was_refused(attnparity, tmp_path, pool, needs_mask, suffix):
    """Fitting tries the case's length and its mask apart, and only the fitted case has both."""
    case = "plain/fp32/d128/causal/rising-129"
    others = [
        each["name"] for each in json.loads(attnparity("gate", "--print").stdout)["cases"] if each["name"] != case
    ]
    suite = write_suite(tmp_path / "one.json", {}, extends="quick", exclude=others)
    report = ap.gate(partial(kernels.dies_in_bf16, needs_mask=needs_mask), suite, executor=pool)
    assert crashes(report) == [case + suffix]
    assert ("on a variation" in report.to_dict()["results"][-1]["reason"]) == (not suffix)


def test_a_death_that_does_not_recur_is_no_pass(gate, pool, tmp_path):
    report = gate(partial(kernels.dies_once, marker=tmp_path / "died"), case="plain/*", executor=pool)
    assert set(by_case_and_tensor(report).values()) == {"pass"}
    assert report.verdict == "inconclusive"
    assert "A worker died" in repr(report)


def test_a_death_while_failures_are_explained_loses_no_verdict(gate, pool):
    report = gate(kernels.dies_on_few_queries, case="causal/*", executor=pool)
    assert list(by_case_and_tensor(report).values()) == ["fail"] * 5
    assert all(result["causes"] for result in report.to_dict()["results"])
    assert "died while the failures were being explained" in report.details()


def test_a_device_that_a_case_left_unusable_blames_no_other(gate, monkeypatch):
    zeros = torch.zeros

    def fail(*args, **keywords):
        raise RuntimeError("an illegal memory access was encountered")

    def spoils(q, k, v, is_causal=False):
        if k.shape[2] == kernels.DEADLY_KEYS:
            monkeypatch.setattr(torch, "zeros", fail)
            fail()
        return kernels.right(q, k, v, is_causal)

    whole = gate(spoils)
    monkeypatch.setattr(torch, "zeros", zeros)
    with ThreadPoolExecutor(1) as thread:
        sharded = gate(spoils, executor=thread)
    assert crashes(sharded) == ["deadly"]
    assert sharded.to_dict() == whole.to_dict()
    assert "left the device unusable" in sharded.to_dict()["open"][0]["reason"]


def test_only_workers_call_the_function_and_each_on_one_thread(gate):
    with forked(initializer=torch.set_num_threads, initargs=(2,)) as executor:
        report = gate(kernels.counts_threads, case="plain/*", executor=executor)
        assert executor.submit(torch.get_num_threads).result() == 2
    reasons = [result["reason"] for result in report.to_dict()["results"]]
    assert len(reasons) == 3
    assert all("1 threads" in reason and not reason.endswith(f" {os.getpid()}") for reason in reasons)


def test_what_cannot_be_used_is_an_error_and_no_crash(gate, pool):
    with pytest.raises(ValueError, match=r"(?s)Can't (pickle|get) .*lambda.*top level of a module"):
        gate(lambda q, k, v: q, executor=pool)
    with pytest.raises(ap.InputError, match="has no case 'absent'"):
        gate(kernels.right, case="absent", executor=pool)
    with pytest.raises(ValueError, match="device must be one that PyTorch can use"):
        gate(kernels.right, device="cuda:99", executor=pool)
    with pytest.raises(TypeError, match=r"executor must be a concurrent\.futures\.Executor"):
        gate(kernels.right, executor=ProcessPoolExecutor)
    pool.shutdown()
    with pytest.raises(ValueError, match="after shutdown"):
        gate(kernels.right, executor=pool)


class Scripted(Executor):
    """It runs its first task, and gives each later one a future from `later`."""

    def __init__(self, later):
        self.later, self.futures = later, []

    def submit(self, fn, *args):
        self.futures.append(self.later() if self.futures else Future())
        if len(self.futures) == 1:
            self.futures[0].set_result(fn(*args))
        return self.futures[-1]


def test_ctrl_c_cancels_the_shards(gate):
    class Interrupted(Future):
        def result(self):
            raise KeyboardInterrupt

    executor = Scripted(Interrupted)
    with pytest.raises(KeyboardInterrupt):
        gate(kernels.right, executor=executor)
    assert [future.cancelled() for future in executor.futures] == [False, True, True, True, True]


def test_an_executor_that_fails_by_itself_blames_no_case(gate):
    def lost():
        future = Future()
        future.set_exception(ConnectionError("the scheduler is gone"))
        return future

    def broken():
        raise BrokenExecutor

    with pytest.raises(RuntimeError, match=r"does not call the function.*the scheduler is gone"):
        gate(kernels.right, executor=Scripted(lost))
    with pytest.raises(RuntimeError, match="no other Scripted could be made"):
        gate(kernels.right, executor=Scripted(broken))


ON_DASK = """
import json, sys
import attnparity as ap, dask, distributed, worker_kernels as kernels
from distributed import Client, LocalCluster


dask.config.set({"distributed.scheduler.allowed-failures": 1})
dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})  # A worker then restarts quickly.
distributed.utils.get_mp_context().set_forkserver_preload(["attnparity.gating", "distributed"])
wrong = lambda q, k, v, is_causal=False: kernels.one_key_too_many(q, k, v, is_causal)
cluster = LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
with cluster, Client(cluster) as client:
    runs = [(wrong, None), (wrong, client.get_executor()), (kernels.dies, client.get_executor())]
    print(json.dumps([ap.gate(fn, sys.argv[1], executor=executor).to_dict() for fn, executor in runs]))
"""


def test_a_dask_cluster(tmp_path):
    dask = installed("dask")
    own = {"PYTHONPATH": f"{dask}:{ROOT / 'tests/support'}", "OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", ON_DASK, write_suite(tmp_path / "suite.json", CASES)]
    process = subprocess.run(command, env=os.environ | own, text=True, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr
    whole, sharded, deadly = json.loads(process.stdout)
    assert sharded == whole
    assert whole["gate"]["common"][0]["causes"]
    report = ap.Report.from_dict(deadly)
    assert crashes(report) == ["deadly"]
    assert list(by_case_and_tensor(report).values()).count("pass") == 12
    assert not deadly["open"]
