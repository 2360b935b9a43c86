"""Runs the steps of action.yml as GitHub's runner would, with its cache in a folder."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import yaml

ROOT = Path(__file__).resolve().parents[2]


def evaluate(expression, context):
    """Of GitHub's expressions, those that Python reads alike once the operators and the names are replaced."""
    python = re.sub(r"\b(?:inputs|steps|runner)(?:\.[\w-]+)+", lambda name: repr(context.get(name[0], "")), expression)
    inputs = {name.removeprefix("inputs."): value for name, value in context.items() if name.startswith("inputs.")}
    return eval(python.replace("&&", "and").replace("||", "or"), {"toJSON": json.dumps, "inputs": inputs})


def expand(fields, context):
    return {k: re.sub(r"\$\{\{ (.*?) \}\}", lambda x: evaluate(x[1], context), v) for k, v in fields.items()}


def use_cache(action, path, stored):
    if action == "actions/cache/save@v4":
        shutil.copytree(path, stored)
        return {}
    assert action == "actions/cache/restore@v4"
    if not stored.exists():
        return {}
    shutil.copytree(stored, path)
    return {"cache-hit": "true"}


def run_action(inputs, workspace, folder=ROOT, environment=os.environ):
    """Gives the status, the log, the job's summary and the outputs. The cache lies in the workspace."""
    action = yaml.safe_load((folder / "action.yml").read_text())
    assert set(inputs) <= set(action["inputs"])
    temp = Path(tempfile.mkdtemp(dir=workspace))
    context = {f"inputs.{name}": str(inputs.get(name, "")) for name in action["inputs"]} | {"runner.temp": str(temp)}
    summary, output, status, log = temp / "summary", temp / "output", 0, ""
    summary.touch()
    given = {"GITHUB_ACTION_PATH": folder, "RUNNER_TEMP": temp, "GITHUB_STEP_SUMMARY": summary, "GITHUB_OUTPUT": output}
    for step in action["runs"]["steps"]:
        if status or not evaluate(step.get("if", "True"), context):
            continue
        if "uses" in step:
            fields = expand(step["with"], context)
            outputs = use_cache(step["uses"], fields["path"], Path(workspace) / "cache" / fields["key"])
        else:
            output.write_text("")
            command = [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            variables = {**environment, **given, **expand(step.get("env", {}), context)}
            done = subprocess.run(command, cwd=workspace, env=variables, capture_output=True, text=True)
            status, log = done.returncode, log + done.stdout + done.stderr
            outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
    outputs = expand({name: each["value"] for name, each in action["outputs"].items()}, context)
    return SimpleNamespace(status=status, log=log, summary=summary.read_text(), **outputs)
