"""Fuzzes files, expressions, the tables of calls, fat binaries and PTX with libFuzzer, under ASan and UBSan."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "fuzz"
CORE: tuple[str, ...] = (
    "framework/base/core",
    "framework/base/numeric",
    "framework/base/tensor",
    "framework/base/linalg",
)
CORE += tuple(f"framework/call/{name}" for name in ("backend", "expression", "mask", "problem", "score", "storage"))
FOLDERS = {
    "files": (*CORE, "framework/base/io", "framework/call/dump"),
    "expressions": CORE,
    "storage": (*CORE, "framework/judge", "reference"),
    "fat_binaries": ("framework/base/core", "backends/cudart/fat_binary.cpp"),
    "ptx": ("framework/base/core", "framework/base/numeric", "backends/simt/tensor_core*.cpp", "backends/ptx"),
}
UNUSED = ("version", "profile_file", "plain")
TARGETS = {name: getattr(seeds, name) for name in FOLDERS}
CLANG = ["clang", "--driver-mode=g++", "-std=c++20", "-O1", "-gline-tables-only", "-D_GLIBCXX_ASSERTIONS"]
CLANG += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", "-ffp-contract=off"]
CLANG += ["-DHWY_COMPILE_ONLY_STATIC"]


def compile_one(source: Path) -> str:
    name = source.relative_to(ROOT)
    output = WORK / "objects" / name.with_suffix(".o")
    output.parent.mkdir(parents=True, exist_ok=True)
    includes = ["-I.", "-Ibackends/simt/include", f"-idirafter{sys.prefix}/include"]
    # Tracing the arithmetic's comparisons would take nearly all the time, and lead nowhere.
    untraced = ["-fno-sanitize=fuzzer,fuzzer-no-link"] if re.search("linalg|judge|reference|simt", str(name)) else []
    subprocess.run(["ccache", *CLANG, *untraced, *includes, "-c", str(name), "-o", str(output)], cwd=ROOT, check=True)
    return str(output)


def units_of(folder: str) -> list[Path]:
    """One for the folder, as in the product's build, but for the files that cannot share one."""
    if folder.endswith(".cpp"):
        return sorted(ROOT.glob(folder))
    sources = [path for path in sorted((ROOT / folder).rglob("*.cpp")) if path.stem not in UNUSED]
    alone = [path for path in sources if path.parent.name == "steps" or "HWY_TARGET_INCLUDE" in path.read_text()]
    unit = WORK / "units" / f"{folder.replace('/', '_')}.cpp"
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text("".join(f'#include "{path.relative_to(ROOT)}"\n' for path in sources if path not in alone))
    return [unit, *alone]


def compile_for(target: str) -> list[str]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(compile_one, [unit for folder in FOLDERS[target] for unit in units_of(folder)]))


def fuzz(target: str, objects: list[str], seconds: int, seed: int) -> bool:
    """Inputs that reach new code stay in the corpus for the next run."""
    program, corpus, log = (WORK / f"{target}{suffix}" for suffix in ("", ".corpus", ".log"))
    libraries = [f"-L{sys.prefix}/lib", f"-Wl,-rpath,{sys.prefix}/lib", "-lfmt", "-lz", "-lzstd", "-lhwy"]
    entry = compile_one(Path(__file__).resolve().with_name(f"{target}.cpp"))
    subprocess.run([*CLANG, entry, *objects, *libraries, "-o", str(program)], check=True)
    corpus.mkdir(exist_ok=True)
    for number, content in enumerate(TARGETS[target]()):
        (corpus / f"seed-{number}").write_bytes(content)

    limits = [f"-max_total_time={seconds}", "-timeout=5", "-malloc_limit_mb=128", "-max_len=8192"]
    with log.open("w") as output:
        command = [str(program), *limits, f"-seed={seed}", f"-artifact_prefix={WORK}/{target}-", str(corpus)]
        status = subprocess.run(command, stderr=output, check=False).returncode
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log.read_text(errors="replace"))
    if status != 0 or not done:
        print(f"{target}: FAILED; see {log}")
        return False
    print(f"{target}: {int(done[1]):,} inputs, {int(done[2]):,} edges covered, nothing found")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=list(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    targets = arguments.targets or TARGETS
    clean = [fuzz(target, compile_for(target), arguments.seconds, arguments.seed) for target in targets]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
