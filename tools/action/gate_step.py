"""The last step of action.yml: gates what its inputs name, and writes the job's summary and the step's outputs."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections import deque
from pathlib import Path
from typing import Any

BAD_INPUT = 2
PROGRAM = [sys.executable, "-m", "attnparity"]


def gate_command(inputs: dict[str, str], report: Path) -> list[str]:
    options: dict[str, Any] = {name: value.strip() for name, value in inputs.items() if value.strip()}
    if ("function" in options) == ("plugin" in options):
        raise ValueError("give one of the inputs function and plugin")
    cases = options.pop("case", "").split()
    if (switch := options.pop("require_all", "false")) not in ("true", "false"):
        raise ValueError(f"require_all must be true or false, got {switch!r}")
    require_all = switch == "true"
    if "plugin" in options:
        words = [*PROGRAM, "gate", options.pop("suite", "quick"), f"--json={report}", *["--require-all"] * require_all]
        return words + [f"--{flag}={value}" for flag, value in [*options.items(), *(("case", x) for x in cases)]]
    function = options.pop("function")
    options |= {"case": cases or None, "search": int(options.get("search", 0)), "require_all": require_all}
    return [
        sys.executable,
        str(Path(__file__).with_name("gate_function.py")),
        function,
        json.dumps(options),
        str(report),
    ]


def gate(command: list[str], report: Path) -> None:
    """In another process, which a kernel may end with any status. So only the report counts."""
    last_lines: deque[str] = deque(maxlen=10)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace") as process:
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr)
            last_lines.append(line)
    if not report.exists():
        raise ValueError(f"{''.join(last_lines)}The gate ended with status {process.returncode}, and no report.")


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="attnparity-", dir=os.environ["RUNNER_TEMP"]))
    report = folder / "gate.json"
    try:
        gate(gate_command(json.loads(os.environ["INPUTS"]), report), report)
    except ValueError as error:
        print(f"attnparity: {str(error).splitlines()[-1]}", file=sys.stderr)
        append("GITHUB_STEP_SUMMARY", f"## attnparity has no verdict\n\n{textwrap.indent(str(error), '    ')}\n")
        return BAD_INPUT
    files = ["--html=gate.html", "--junit=gate.xml", "--markdown=gate.md"]
    status = subprocess.run([*PROGRAM, "report", report.name, *files], cwd=folder).returncode
    append("GITHUB_STEP_SUMMARY", (folder / "gate.md").read_text(encoding="utf-8"))
    append("GITHUB_OUTPUT", f"verdict={json.loads(report.read_bytes())['verdict']}\nreports={folder}\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
