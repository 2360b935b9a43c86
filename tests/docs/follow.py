"""Follows a page of the docs in the current folder, as its reader would: python follow.py PAGE [--exact]

python   one that begins with "# NAME.py" is added to that file. The others run, one after another
text     what the Python block before it prints
diff     is applied to the file that its first line names
console  each command after a $ runs, and prints what stands below it
sh       runs, and succeeds
yaml     a workflow, whose uses of our action run, and pass

In an output, "..." stands for any text. PyTorch's errors depend on the CPU, so without --exact a number is held only in
the lines of SURE_LINE, and there to three digits.
"""

import contextlib
import io
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"
SURE_LINE = re.compile(r"\b(PASS|FAIL|INCONCLUSIVE|Cause|When|Judged:|lets through|failed,) |, atol=")

# The page is followed in the environment that ./dev would enter. Its two tasks would run this test again.
DEV = f"""#!/bin/sh
case "$1" in demo | test) exec grep -qx "./dev $1" '{ROOT}/.ci/run' ;; esac
exec "$@"
"""


def line_pattern(line, exact):
    def piece(text):
        if text == "...":
            return ".*?"
        if re.fullmatch(NUMBER, text) and not exact:
            if not SURE_LINE.search(line) or "is wrong in" in line:  # In some cases a fault lies at the limit.
                return f"[-+]?{NUMBER}"
            if three_digits := re.fullmatch(r"(-?0\.0*[1-9]\d\d)\d+", text):
                return re.escape(three_digits[1]) + r"\d*"
        return re.escape(text)

    return r"\s*".join(map(piece, re.findall(rf"\.\.\.|{NUMBER}|\S", line)))


def require_printed(shown, printed, exact):
    """The lines are printed one after another, somewhere. Where they wrap is free."""
    pattern = r"\s*".join(line_pattern(line, exact) for line in shown.splitlines() if line.strip())
    assert re.search(pattern, printed, re.DOTALL), f"the page shows\n{shown}\nbut this was printed\n{printed}"


def status_of(shown):
    if "INCONCLUSIVE" in shown:
        return 3
    return 1 if re.search(r"\bFAIL|^E  ", shown, re.MULTILINE) else 0


def run(command, shown, exact):
    done = subprocess.run(["bash", "-euc", command], capture_output=True, text=True)
    script = re.match(r"(?:\./dev )?python (\S+\.py)", command)
    only_prints = script and not re.search("exit", Path(script[1]).read_text(), re.IGNORECASE)
    is_example = script and script[1].startswith("examples/")  # It succeeds if it finds the fault that it plants.
    status = 0 if only_prints or is_example else status_of(shown)
    assert done.returncode == status, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    require_printed(shown, done.stdout, exact)


def patch(diff):
    name, *lines = diff.splitlines(keepends=True)
    file = Path(name.removeprefix("---").strip())
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1, f"{file} does not hold this once:\n{old}"
    file.write_text(file.read_text().replace(old, new))


def run_workflow(text):
    import yaml

    sys.path.append(str(ROOT / "tests/support"))
    from github_action import run_action

    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    ours = [step for step in steps if "attnparity" in step.get("uses", "")]
    assert ours, "the workflow does not use the action"
    for step in ours:
        done = run_action(step["with"], Path.cwd())
        assert (done.status, done.verdict) == (0, "pass"), done.log


def follow(page, exact=False):
    Path("dev").write_text(DEV)
    Path("dev").chmod(0o755)
    for folder in ("examples", "backends"):
        Path(folder).symlink_to(ROOT / folder)
    sys.path[0] = str(Path.cwd())
    module = sys.modules["example"] = ModuleType("example")  # torch.compile imports a function's module.
    blocks, printed = FENCE.findall(page), None
    assert blocks and 2 * len(blocks) == len(re.findall("```|~~~", page)), "not every block was found"
    for kind, text in blocks:
        before, printed = printed, None
        if kind == "python" and (name := re.match(r"# (\w+\.py)", text)):
            with open(name[1], "a") as file:
                file.write(text)
        elif kind == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(text, "example.py", "exec"), vars(module))
            printed = output.getvalue()
        elif kind == "text" and before is not None:
            require_printed(text, before, exact)
        elif kind == "diff":
            patch(text)
        elif kind == "console" and text.startswith("$ "):
            for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                run(command, shown, exact)
        elif kind == "sh":
            run(text, "", exact)
        elif kind == "yaml":
            run_workflow(text)
        else:
            raise AssertionError(f"this block cannot be followed:\n```{kind}\n{text}```")


if __name__ == "__main__":
    follow(Path(sys.argv[1]).read_text(), exact="--exact" in sys.argv[2:])
