"""The README, the tutorial and the guides do what they say, and the docs' links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from materials import downloaded, installed

FOLLOW = Path(__file__).with_name("follow.py")
ROOT = FOLLOW.parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/guides").glob("*.md"))]


def follow(page, folder, **environment):
    command = [sys.executable, FOLLOW, page]
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_can_be_followed(page, tmp_path):
    text = page.read_text()
    for model in re.findall(r'^name = "(.*/.*)"$', text, re.MULTILINE):
        downloaded(model)
    triton = {"PYTHONPATH": installed("triton"), "TRITON_CACHE_DIR": tmp_path / "triton"}
    environment = triton if "triton_kernel" in text else {}
    done = follow(page, tmp_path, **environment)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("page", "error"),
    [
        ("```python\n1 / 0\n```", "ZeroDivisionError"),
        ("```python\nprint('PASS')\n```\n```text\nFAIL\n```", "the page shows"),
        ("```console\n$ echo PASS in 24 cases\nPASS in 25 cases\n```", "the page shows"),
        ("```console\n$ echo a; echo b; echo c\na\nc\n```", "the page shows"),
        ("```console\n$ echo FAIL\nFAIL\n```", "echo FAIL: 0"),
        ("```python\n# a.py\nprint('FAIL'); exit()\n```\n```console\n$ python a.py\nFAIL\n```", "a.py: 0"),
        ("```sh\nfalse\ntrue\n```", "true\n: 1"),
        ("```sh\n./dev nothing\n```", "nothing\n: 127"),
        ("```python\n# a.py\nx = 1\n```\n```diff\n--- a.py\n-x = 2\n+x = 3\n```", "does not hold"),
        ("```text\nan output of nothing\n```", "cannot be followed"),
        ("```\nno language\n```", "cannot be followed"),
    ],
)
def test_a_wrong_page_is_found(page, error, tmp_path):
    (tmp_path / "page.md").write_text(page)
    done = follow("page.md", tmp_path)
    assert done.returncode == 1 and error in done.stderr


def prose(page):
    return runpy.run_path(FOLLOW)["FENCE"].sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))]
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert links and not broken
