"""Runs clang-format, clang-tidy, ruff and mypy over the project, or over the files and folders given."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
# Shared by checkouts, like the compiler's cache.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "attnparity"
TIDY_PASSES = CACHE / "tidy-passes"
C_FAMILY = (".c", ".h", ".cpp", ".hpp", ".cu", ".cuh")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def project_files(paths: list[str]) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *paths]
    listed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.splitlines()
    return [name for name in listed if (ROOT / name).is_file()]


@cache
def all_files() -> list[str]:
    return project_files([])


@cache
def direct_includes(name: str) -> list[str]:
    wanted = INCLUDE.findall((ROOT / name).read_text())
    return [file for file in all_files() if any(f"/{file}".endswith(f"/{include}") for include in wanted)]


def sources_of(unit: str) -> list[str]:
    """CMake writes a unit that includes the files which are compiled together."""
    paths = INCLUDE.findall(Path(unit).read_text()) if Path(unit).is_relative_to(BUILD) else [unit]
    return [os.path.relpath(path, ROOT) for path in paths]


def fingerprint(unit: str, command: str) -> str:
    """Covers all that decides clang-tidy's answer: the files, the project headers they reach, flags and versions."""
    reached, pending = {".clang-tidy", "pixi.toml"}, sources_of(unit)
    while pending:
        file = pending.pop()
        if file not in reached:
            reached.add(file)
            pending += direct_includes(file)
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for file in sorted(reached):
        digest.update((ROOT / file).read_bytes())
    return digest.hexdigest()


def tidy_one(unit: str, command: str) -> bool:
    passed = TIDY_PASSES / fingerprint(unit, command)
    if passed.exists():
        return True
    options = ["--quiet", "-p", str(BUILD), "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-error"]
    options.append(f"--extra-arg=-idirafter{sys.prefix}/include")  # The environment's GCC looks there unasked.
    result = subprocess.run(["clang-tidy", *options, unit], cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def tidy(files: list[str]) -> bool:
    """Checks what the host compiler builds; that takes in the CUDA kernels, which it compiles too."""
    subprocess.run(["cmake", "--build", str(BUILD), "--target", "build.ninja"], check=True, capture_output=True)
    TIDY_PASSES.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in entries}
    wanted = {name for name in files if name.endswith((".c", ".cpp"))}
    units = [unit for unit in commands if wanted.intersection(sources_of(unit))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda unit: tidy_one(unit, commands[unit]), units)))


def run_on(files: list[str], *command: str) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="rewrite the files instead of checking them")
    parser.add_argument("paths", nargs="*")
    arguments = parser.parse_args()
    files = project_files(arguments.paths)
    c_files = [name for name in files if name.endswith(C_FAMILY)]
    python_files = [name for name in files if name.endswith((".py", ".pyi"))]
    if arguments.format:
        outcomes = {
            "clang-format": run_on(c_files, "clang-format", "-i"),
            "ruff imports": run_on(python_files, "ruff", "check", "--quiet", "--select", "I", "--fix"),
            "ruff format": run_on(python_files, "ruff", "format", "--quiet"),
        }
    else:
        outcomes = {
            "clang-format": run_on(c_files, "clang-format", "--dry-run", "--Werror"),
            "ruff format": run_on(python_files, "ruff", "format", "--quiet", "--check"),
            "ruff": run_on(python_files, "ruff", "check", "--quiet"),
            "mypy": run_on(
                [name for name in python_files if not name.startswith("tests/")],
                "mypy",
                "--cache-dir",
                str(CACHE / "mypy"),
            ),
            "clang-tidy": tidy(c_files),
        }
    for tool, passed in outcomes.items():
        print(f"{tool}: {'ok' if passed else 'FAILED'}")
    return 0 if all(outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
