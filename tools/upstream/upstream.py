"""Gates the real FlashAttention-2, FlexAttention and vLLM kernels on the PTX machine.

Exits 1 on anything but their known faults. The reports go to build/upstream/reports.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable

import field_case
import flash_attn_gates
import flex_gate
import vllm_gates
from outcome import BUILD, Outcome

RUNS: dict[str, Callable[[], Outcome]] = {
    "flash-attn": flash_attn_gates.whole_rows,
    "flash-attn-split": flash_attn_gates.split_rows,
    "flash-attn-split-spare-lse": flash_attn_gates.split_rows_with_a_spare_lse,
    "flex": flex_gate.run,
    "vllm-prefill": vllm_gates.prefill,
    "vllm-paged": vllm_gates.paged,
    "vllm-paged-wide-table": vllm_gates.paged_with_a_wide_table,
    "vllm-paged-split": vllm_gates.paged_in_splits,
    "flex-vs-sdpa": field_case.run,
}
_SHOWN_SURPRISES = 5


def print_table(rows: list[dict[str, object]]) -> None:
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev upstream", description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(RUNS), metavar="NAME", help=f"some of {', '.join(RUNS)}")
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")  # It is left as users have it.
    reports = BUILD / "reports"
    reports.mkdir(parents=True, exist_ok=True)
    rows, remarks, is_as_known = [], [], True
    for name in parser.parse_args().names or RUNS:
        print(f"upstream: {name}", file=sys.stderr, flush=True)
        began = time.monotonic()
        outcome = RUNS[name]()
        rows.append({"": name, **outcome.counts(), "seconds": round(time.monotonic() - began)})
        outcome.report.save(reports / f"{name}.json")
        (reports / f"{name}.txt").write_text(outcome.report.details() + "\n")
        surprises = outcome.surprises()
        is_as_known &= not surprises
        remarks += [f"{name}: {answer}" for answer in outcome.answers]
        remarks += [f"{name}: known fault: {fault.name}." for fault in outcome.known]
        remarks += [f"{name}: UNEXPECTED: {surprise}" for surprise in surprises[:_SHOWN_SURPRISES]]
    print_table(rows)
    print("", *remarks, f"{'PASS' if is_as_known else 'FAIL'}  The reports are in {reports}.", sep="\n")
    return 0 if is_as_known else 1


if __name__ == "__main__":
    sys.exit(main())
