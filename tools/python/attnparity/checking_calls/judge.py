"""Turns what is found about one call into an AssertionError or a warning."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from attnparity.conventions import Convention, Stated
from attnparity.functions import check


@contextmanager
def readable(name: str, convention: Convention) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
        message = f"The call of {name} cannot be judged by the convention {convention.name}: {error}"
        raise AssertionError(message) from error


def warn(name: str, what: str) -> None:
    warnings.warn(f"Not judged in a call of {name}: {what}.", stacklevel=2)


@dataclass(frozen=True)
class Judge:
    name: str
    convention: Convention
    stated: Stated
    """With its inputs as they were before the call."""
    keywords: dict[str, Any]
    """Of `check`."""

    def require_pass(self, out: Tensor, **more: Any) -> None:
        __tracebackhide__ = True
        stated = self.stated
        with readable(self.name, self.convention):
            report = check(out, stated.q, stated.k, stated.v, **self.keywords, **more)
        if not report:
            doubts = [f"Its {knob} was taken not to change which keys it sees." for knob in stated.knobs]
            raise AssertionError("\n".join([f"In a call of {self.name}:", str(report), *doubts]))
