import json

import pytest
import torch


@pytest.fixture
def report_of(attnparity, tmp_path):
    """Runs a command, and gives its JSON report once the exit status is the one that `verdict` has."""

    def run(verdict, *args):
        process = attnparity(*args, "--json", "report.json", cwd=tmp_path)
        assert process.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[verdict], process.stdout + process.stderr
        report = json.loads((tmp_path / "report.json").read_text())
        assert report["verdict"] == verdict
        return report

    return run


@pytest.fixture
def check(report_of):
    return lambda verdict, *args: report_of(verdict, "check", *args)


@pytest.fixture
def refused(attnparity, tmp_path):
    """Runs check, and gives its one message once it has ended with status 2 and no report."""

    def run(*args):
        process = attnparity("check", *args, "--json", "refused.json", cwd=tmp_path)
        assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (2, "", 1), process.stderr
        assert not (tmp_path / "refused.json").exists()
        return process.stderr

    return run


@pytest.fixture
def save(tmp_path):
    def write(content, name="dump.pt"):
        torch.save(content, tmp_path / name)
        return name

    return write
