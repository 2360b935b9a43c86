"""`pytest --attnparity`: a test whose attention calls fail the judge fails."""

from __future__ import annotations

import warnings
from collections.abc import Generator

import pytest

from attnparity.extras import needing


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--attnparity", action="store_true", help="judge every attention call that a test makes")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if not item.config.getoption("attnparity"):
        return (yield)
    with needing("compare"):
        from attnparity.watching import watch

    with watch() as watched:
        yield
    if not watched.saw_attention:
        return None
    report = watched.report
    if report.verdict == "fail":
        pytest.fail(report.details() if item.config.getoption("verbose") > 1 else str(report), pytrace=False)
    for unjudged in report.to_dict()["open"]:
        warnings.warn(f"attnparity could not judge all of this test. {unjudged['reason']}", stacklevel=1)
    return None
