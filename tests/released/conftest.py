import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def subjects():
    return SimpleNamespace(**runpy.run_path(HERE / "subjects.py"))


@pytest.fixture(scope="session")
def plugin(subjects, tmp_path_factory):
    return subjects.build_plugin(HERE / "0.1.0/include", tmp_path_factory.mktemp("plugin"))


@pytest.fixture(autouse=True)
def in_a_copy_of_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "0.1.0", tmp_path / "files"))


@pytest.fixture
def report_of(attnparity):
    """Runs the program, and gives its JSON report once the exit code is the one that `verdict` has."""

    def run(verdict, *words):
        done = attnparity(*words, "--json", "-")
        assert done.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[verdict], done.stderr + done.stdout[:3000]
        report = json.loads(done.stdout)
        assert (report["format"], report["verdict"]) == ("attnparity.report/1", verdict)
        return report

    return run
