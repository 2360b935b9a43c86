"""How calls and processes end: at Python's exit, at Ctrl-C, and on memory that is not there."""

import signal
import subprocess
import sys
from pathlib import Path

import attnparity as ap
import pytest
import torch

ROOT = Path(__file__).resolve().parents[3]

PRELUDE = """
import atexit, os, threading
import numpy as np
started = threading.Event()
q = np.random.default_rng(0).normal(size=(1, 1, 256, 64)).astype("f4")
huge = np.broadcast_to(np.ones(16, np.float16), (1, 1, 1 << 20, 16))

def start_daemon(call):
    def forever():
        while True:
            call()
            started.set()
    threading.Thread(target=forever, daemon=True).start()
    started.wait()
"""


def python(script):
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "ap.check(q, q, q, q)",
        "ap.attention(q[:, :, :1], q, q, backend='math')",
        "(started.set(), ap.reference(huge, huge, huge[..., :1]))",
        "ap.gate(lambda q, k, v: (started.set(), ap.attention(q, k, v))[1])",
    ],
    ids=["check", "short calls", "endless call", "gate"],
)
def test_python_exits_while_a_daemon_thread_is_in_a_call(call):
    # Freeing the object takes long enough for the thread to ask for the GIL during the shutdown.
    slow_exit = (
        "import time\nclass Slow:\n    def __del__(self, sleep=time.sleep): sleep(0.3)\nsys.modules['slow'] = Slow()"
    )
    assert python(f"import sys, attnparity as ap\n{slow_exit}\nstart_daemon(lambda: {call})") == (0, "", "")


def test_an_exit_handler_may_still_wait_for_a_thread_that_checks():
    script = """
atexit.register(lambda: (started.clear(), started.wait(), started.clear(), started.wait(), print("checked")))
import attnparity as ap
start_daemon(lambda: ap.check(q, q, q, q))
"""
    assert python(script) == (0, "checked\n", "")


def test_the_threads_of_a_forked_child_may_check():
    script = """
import multiprocessing, attnparity as ap
child = multiprocessing.get_context("fork").Process(target=start_daemon, args=[lambda: ap.check(q, q, q, q)])
child.start()
child.join()
print(child.exitcode)
"""
    assert python(script)[:2] == (0, "0\n")


def test_ctrl_c_in_a_probe_stops_the_gate():
    shapes = []

    def wrong_until_interrupted(q, k, v):
        shapes.append(q.shape)
        if not q.any():  # Only a probe has such a query.
            raise KeyboardInterrupt
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0)

    with pytest.raises(KeyboardInterrupt):
        ap.gate(wrong_until_interrupted, case="plain/bf16/d64/unmasked/last-key-65")
    assert len(shapes) > 1


def test_memory_that_is_not_there_is_refused():
    with pytest.raises(ap.InputError, match="no memory of its own"):
        ap._core.Tensor.from_dlpack(torch._efficientzerotensor(2, 3))
    assert ap._core.Tensor.from_dlpack(torch.empty(0, 3)).shape == [0, 3]


@pytest.mark.parametrize("module", [False, True], ids=["program", "python -m"])
def test_ctrl_c_ends_the_program_and_its_hung_worker(attnparity_path, tmp_path, module):
    sources = [f"-I{ROOT}/backends/plugin/include", ROOT / "tests/backends/plugin/unruly_plugin.c"]
    subprocess.run(["gcc", "-shared", "-fPIC", *sources, "-o", tmp_path / "unruly.so"], check=True)
    program = [sys.executable, "-m", "attnparity"] if module else [attnparity_path]
    flags = ["--plugin", tmp_path / "unruly.so", "--backends=hangs", "--set=dtype=fp32", "--set=mask=none"]
    with subprocess.Popen(
        [*program, "run", "causal", *flags, "--set=heads=1", "--set=kv_heads=1"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
    ) as process:
        assert b"the plugin hangs\n" in process.stderr
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=300)  # The worker holds the pipe too, so this waits for its end.
    assert process.returncode == -signal.SIGINT
