"""Fuzzes the file and expression parsers with libFuzzer, under the address and undefined-behaviour sanitizers."""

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
FOLDERS = ("base/core", "base/numeric", "base/tensor", "base/io", "call")
TARGETS = {"files": seeds.files, "expressions": seeds.expressions}
CLANG = ["clang", "--driver-mode=g++", "-std=c++20", "-O1", "-gline-tables-only", "-D_GLIBCXX_ASSERTIONS"]
CLANG += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", "-ffp-contract=off"]


def compile_one(source: Path) -> str:
    name = source.relative_to(ROOT)
    output = WORK / "objects" / name.with_suffix(".o")
    output.parent.mkdir(parents=True, exist_ok=True)
    includes = ["-I.", f"-idirafter{sys.prefix}/include"]
    subprocess.run(["ccache", *CLANG, *includes, "-c", str(name), "-o", str(output)], cwd=ROOT, check=True)
    return str(output)


def compile_parsers() -> list[str]:
    sources = [path for folder in FOLDERS for path in sorted((ROOT / "framework" / folder).rglob("*.cpp"))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(compile_one, [path for path in sources if path.stem not in ("version", "profile_file")]))


def fuzz(target: str, objects: list[str], seconds: int, seed: int) -> bool:
    """Inputs that reach new code stay in the corpus for the next run."""
    program, corpus, log = (WORK / f"{target}{suffix}" for suffix in ("", ".corpus", ".log"))
    libraries = [f"-L{sys.prefix}/lib", f"-Wl,-rpath,{sys.prefix}/lib", "-lfmt", "-lz"]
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
    objects = compile_parsers()
    clean = [fuzz(target, objects, arguments.seconds, arguments.seed) for target in arguments.targets or TARGETS]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
