"""Measures the memory and time of the reference, its budget and the verdict on long inputs."""

import subprocess
import time

from _shared import PROGRAMS, Cost, Targets, megabytes, ours

WINDOW = 1024


def one_head(*keys: str, processes: int = 5) -> Cost:
    """Each call has a new process. Repeated in one, a short case would reuse its pages, which a long one cannot."""
    return min((ours("scale", "heads=1", *keys, repeats=1) for _ in range(processes)), key=lambda cost: cost.seconds)


def visible_pairs(length: int, window: int) -> int:
    return sum(min(query + 1, window) for query in range(length))


def tenfold(targets: Targets, label: str, length: int, window: int, mask: str) -> Cost:
    """Shows how the cost grows from a tenth of `length` to all of it, and returns that of the longer case."""
    tenth = round(length / 10)
    short, long = one_head(f"seq_len={tenth}", mask, processes=15), one_head(f"seq_len={length}", mask)
    targets.show(f"{label}, length {tenth:,}", str(short))
    targets.show(f"{label}, length {length:,}", str(long))
    memory = long.megabytes / short.megabytes
    targets.show("  memory grows", f"{memory:7.1f} times", "10", memory <= 10)
    pairs = visible_pairs(length, window) / visible_pairs(tenth, window)
    targets.show("  time grows", f"{long.seconds / short.seconds:7.1f} times, and the visible pairs {pairs:.1f} times")
    return long


def command_cost(*words: str) -> Cost:
    """The peak memory is read while it runs: the figure that comes with its exit would be at least this process's."""
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen([PROGRAMS / "attnparity", *words], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, megabytes("VmHWM", process.pid))
            time.sleep(0.05)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, words)
    return Cost(time.perf_counter() - start, peak)


def main() -> bool:
    targets = Targets()
    causal = tenfold(targets, "causal, one head", 32768, 32768, "mask=causal")
    targets.show("  memory at that length", f"{causal.megabytes:7.0f} MB", "500", causal.megabytes < 500)
    window = f"mask=sliding_window({WINDOW})"
    tenfold(targets, f"window of {WINDOW:,}", 131072, WINDOW, window)
    blocks = ours("block-mask", "heads=1", "seq_len=131072", window, repeats=1)
    targets.show("  its block mask alone", f"{blocks.seconds:7.3f} s")
    targets.show("decode, 1 query on 1,048,576 keys", str(one_head("q_len=1", "kv_len=1048576", processes=2)))
    words = ("run", "flex-vs-sdpa", "--set", "seq_len=2102")
    stack = command_cost(*words)
    targets.show(" ".join(words), str(stack), "300 s, 4 GB", stack.seconds < 300 and stack.megabytes < 4000)
    return targets.met
