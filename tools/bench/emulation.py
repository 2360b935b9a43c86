"""Times the PTX machine, with its checks on, against Triton's interpreter and against the fibers."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from runpy import run_path

from _shared import PROGRAMS, REPEATS, ROOT, THREADS, Targets, best_seconds

SHAPE = (1, 4, 512, 64)


def example_seconds(is_interpreted: bool) -> float:
    """Of the example's forward kernel with its first config, after a call that compiles it and is judged."""
    import attnparity as ap
    import torch

    example = run_path(str(ROOT / "examples" / "triton_kernel.py"))
    del example["forward"].configs[1:]
    q, k, v = torch.randn(3, *SHAPE, generator=torch.Generator().manual_seed(0)).half()

    def attention() -> torch.Tensor:
        out: torch.Tensor = example["Attention"].apply(q, k, v, SHAPE[3] ** -0.5, False)
        return out

    with nullcontext() if is_interpreted else ap.emulate():
        ap.assert_attention(attention(), q, k, v)
        return best_seconds(attention, 3 if is_interpreted else REPEATS)


def in_a_new_process(triton: Path, *, is_interpreted: bool) -> float:
    """Triton chooses its interpreter as it is imported."""
    environment = os.environ | {"PYTHONPATH": str(triton), "TRITON_INTERPRET": str(int(is_interpreted))}
    return float(subprocess.check_output([sys.executable, __file__], env=environment))


def main() -> bool:
    triton = next((ROOT / "build").glob("triton-[0-9]*[0-9]"), None)
    if triton is None:
        print("emulation: Triton is not in build/: run ./dev test-packages")
        return False
    print(f"The PTX machine at {'x'.join(map(str, SHAPE))} in fp16, on {THREADS} threads, compile time apart")
    targets = Targets()
    emulated, interpreted = (in_a_new_process(triton, is_interpreted=each) for each in (False, True))
    targets.ratio("examples/triton_kernel.py, against Triton's interpreter", emulated, interpreted, 15)
    flash = json.loads(subprocess.check_output([PROGRAMS / "bench_emulation"]))
    targets.ratio("our flash, against the fibers", flash["machine_seconds"], flash["fibers_seconds"], 1)
    targets.show("our flash: the same bits as the fibers", str(flash["same_bits"]), "True", flash["same_bits"])
    targets.show("our flash: parsing its PTX", f"{flash['parse_seconds']:6.3f} s")
    return targets.met


if __name__ == "__main__":
    print(example_seconds(os.environ["TRITON_INTERPRET"] == "1"))
