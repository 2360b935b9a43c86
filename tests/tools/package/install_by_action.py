"""Runs the GitHub Action as two jobs on new runners would, in the current folder. ./dev wheel has been run already."""

import os
import runpy
import shutil
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
run_action = runpy.run_path(ROOT / "tests/support/github_action.py")["run_action"]
workspace, action = Path.cwd(), Path.cwd() / "action"

shutil.copytree(ROOT / "tools/action", action / "tools/action")
for name in ("action.yml", "CMakeLists.txt"):
    shutil.copy(ROOT / name, action)
(action / "dev").write_text(f"#!/bin/sh\necho \"dev $*\" && cp -r '{ROOT}/dist' '{action}'\n")
(action / "dev").chmod(0o755)
plugin = runpy.run_path(ROOT / "tests/released/subjects.py")["build_plugin"](
    ROOT / "backends/plugin/include", workspace
)

for job, builds in (("first", True), ("second", False)):
    venv.create(job, with_pip=True, symlinks=True)
    environment = os.environ | {"PATH": f"{workspace / job / 'bin'}:{os.environ['PATH']}"}
    done = run_action({"plugin": plugin, "case": "plain/fp32/d64/*"}, workspace, action, environment)
    assert (done.status, done.verdict, "dev wheel" in done.log) == (0, "pass", builds), done.log
    assert (workspace / job / "bin/attnparity").exists() and "PASS" in done.summary
    shutil.rmtree(action / "dist", ignore_errors=True)
