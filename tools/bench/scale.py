"""Measures the memory and time of the reference, its budget and the verdict on long inputs."""

import resource
import subprocess

from _timing import PROGRAMS, Cost, Targets, best_seconds, ours

WINDOW = "mask=sliding_window(1024)"


def long_case(*keys: str) -> Cost:
    return ours("scale", "heads=1", *keys, repeats=1)


def describe(cost: Cost) -> str:
    return f"{cost.seconds:7.2f} s, {cost.megabytes:5.0f} MB"


def main() -> bool:
    targets = Targets()
    short, long = ours("scale", "heads=1", "seq_len=3277"), long_case("seq_len=32768")
    targets.show("causal, one head, length 3,277", describe(short))
    targets.show("causal, one head, length 32,768", describe(long), "500 MB", long.megabytes < 500)
    growth = long.megabytes / short.megabytes
    figure = f"memory {growth:.1f} times, time {long.seconds / short.seconds:.0f} times"
    targets.show("  ten times the length, a hundred times the pairs", figure, "memory 10", growth <= 10)
    targets.show("decode, 1 query on 1,048,576 keys", describe(long_case("q_len=1", "kv_len=1048576")))
    for length in (13107, 131072):
        targets.show(f"window of 1,024, length {length:,}", describe(long_case(f"seq_len={length}", WINDOW)))
        blocks = ours("block-mask", "heads=1", f"seq_len={length}", WINDOW, repeats=1)
        targets.show("  its block mask alone", f"{blocks.seconds:7.2f} s")

    command = [str(PROGRAMS / "attnparity"), "run", "flex-vs-sdpa", "--set", "seq_len=2102"]
    seconds = best_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 1)
    # The largest of all the children so far, so an upper bound.
    stack = Cost(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
    targets.show(
        "run flex-vs-sdpa --set seq_len=2102", describe(stack), "300 s, 4 GB", seconds < 300 and stack.megabytes < 4000
    )
    return targets.met
