"""FlashAttention-2, through the plugin in flash_attn/."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import attnparity as ap
from outcome import BUILD, DEVICE, KnownFault, Outcome

_FOLDER = Path(__file__).with_name("flash_attn")
_UNMASKED_LSE = KnownFault(
    "it writes past the end of the LSE", r"crashed: .*flash_fwd_kernel.h:1206: a write .* out of bounds"
)


@cache
def built_plugin() -> Path:
    folder, sources = BUILD / "flash_attn", BUILD / "sources/flash-attn-2.8.3"
    configure = ["-S", str(_FOLDER), "-B", str(folder), "-G", "Ninja"]
    configure += [f"-DFLASH_ATTN={sources}", "-DCMAKE_CUDA_COMPILER_LAUNCHER=ccache"]
    subprocess.run(["cmake", *configure], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True, stdout=sys.stderr)
    return folder / "libflash_attn.so"


def _gate(backend: str, cases: str = "", *known: KnownFault) -> Outcome:
    command = [sys.executable, "-m", "attnparity", "gate", str(_FOLDER / "undrawn.json")]
    command += ["--plugin", str(built_plugin())]
    command += ["--backends", backend, "--device", DEVICE, "--json", "-"]
    command += [f"--case={pattern}" for pattern in cases.split()]
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if not finished.stdout:
        sys.exit(f"the gate gave no report, and exited with {finished.returncode}")
    return Outcome(ap.Report.from_json(finished.stdout), known)


def whole_rows() -> Outcome:
    return _gate("flash-attn")


def split_rows() -> Outcome:
    return _gate("flash-attn-split", "plain/bf16/d64/*", _UNMASKED_LSE)


def split_rows_with_a_spare_lse() -> Outcome:
    cases = "plain/bf16/d64/* one/bf16/* lengths/bf16/* paths/bf16/lengths/* paged/bf16/*256* far/bf16/8200-keys"
    return _gate("flash-attn-split-spare-lse", cases)
