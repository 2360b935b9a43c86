"""The last step of action.yml: gates what its inputs name, and writes the job's summary and the step's outputs."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import textwrap
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import attnparity as ap

BAD_INPUT = 2
SUFFIXES = {"html": "html", "junit": "xml", "markdown": "md"}


def gate_function(name: str, options: dict[str, Any], saved: Path) -> None:
    sys.path[0] = os.getcwd()
    # A module may ask about the GPU as it is imported.
    with ap.emulate() if options.get("device") == "host:sm80" else nullcontext():
        function = pkgutil.resolve_name(name)
    ap.gate(function, **options).save(saved)


def gate_plugin(library: str, options: dict[str, Any], saved: Path) -> None:
    words = [options.pop("suite", "quick"), *(f"--case={pattern}" for pattern in options.pop("case", ()))]
    words += [f"--{flag}={value}" for flag, value in {**options, "plugin": library, "json": saved}.items()]
    done = subprocess.run([sys.executable, "-m", "attnparity", "gate", *words], capture_output=True, text=True)
    if not saved.exists():
        raise ValueError(done.stderr.strip() or f"attnparity ended with status {done.returncode}")


def gate(inputs: dict[str, str], saved: Path) -> None:
    options: dict[str, Any] = {name: value.strip() for name, value in inputs.items() if value.strip()}
    function, plugin = options.pop("function", None), options.pop("plugin", None)
    if bool(function) == bool(plugin):
        raise ValueError("give one of the inputs function and plugin")
    if "case" in options:
        options["case"] = options["case"].split()
    if "search" in options:
        options["search"] = int(options["search"])
    (gate_function if function else gate_plugin)(function or plugin, options, saved)


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    reports = Path(tempfile.mkdtemp(prefix="attnparity-", dir=os.environ["RUNNER_TEMP"]))
    try:
        gate(json.loads(os.environ["INPUTS"]), reports / "gate.json")
    except (Exception, SystemExit) as error:  # A module that calls sys.exit(0) as it is imported has not passed.
        traceback.print_exc()
        as_code = textwrap.indent("\n".join(f"{type(error).__name__}: {error}".splitlines()), "    ")
        append("GITHUB_STEP_SUMMARY", f"## attnparity judged nothing\n\n{as_code}\n")
        return BAD_INPUT
    files = [f"--{flag}={reports}/gate.{suffix}" for flag, suffix in SUFFIXES.items()]
    status = subprocess.run([sys.executable, "-m", "attnparity", "report", reports / "gate.json", *files]).returncode
    append("GITHUB_STEP_SUMMARY", (reports / "gate.md").read_text(encoding="utf-8"))
    append(
        "GITHUB_OUTPUT", f"verdict={json.loads((reports / 'gate.json').read_bytes())['verdict']}\nreports={reports}\n"
    )
    return status


if __name__ == "__main__":
    sys.exit(main())
