"""Calls a user's attention function, by the same rules for the gate and for a model."""

from __future__ import annotations

import dis
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from attnparity.torch_tensors import bits

OWN_FOLDERS = (str(Path(__file__).parent), str(Path(torch.__file__).parent))
_MESSAGE_CHARS = 600


class NoOutput(Exception):
    """A call that gave nothing to judge. The verdict is unsupported, crashed, or fail for a wrong shape."""

    def __init__(self, verdict: str, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict
        self.reason = reason


def _is_refusal(error: BaseException) -> bool:
    """Only a `raise` statement is one. PyTorch's C++ raises the same type for any slip with a dtype or a device."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    is_statement = last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_statement and isinstance(error, NotImplementedError)


def no_output(error: BaseException) -> NoOutput:
    """A refusal in its own words; any other error with its type, and the last line of the user's that ran."""
    if isinstance(error, NoOutput):
        return error
    message = " ".join(str(error).split())[:_MESSAGE_CHARS]
    if not (message and _is_refusal(error)):
        frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(OWN_FOLDERS)]
        place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
        message = f"{type(error).__name__}{place}: {message}".removesuffix(": ")
    return NoOutput(
        "unsupported" if _is_refusal(error) else "crashed", message.encode(errors="backslashreplace").decode()
    )


@contextmanager
def as_no_output() -> Iterator[None]:
    """Ctrl-C passes through. SystemExit must not, or a function could end a run with status 0."""
    try:
        yield
    except NoOutput:
        raise
    except (Exception, SystemExit) as error:
        raise no_output(error) from error


def changed_input(name: str) -> NoOutput:
    return NoOutput("crashed", f"it changed its input {name}; only q may be overwritten")


class Untouchable:
    """The inputs that a call must leave as they are: all but Q. A cache or a mask is used again by the next one."""

    def __init__(self, inputs: Mapping[str, object]) -> None:
        tensors = {name: bits(value) for name, value in inputs.items() if isinstance(value, Tensor)}
        self._copies = {name: (view, view.clone()) for name, view in tensors.items()}

    def require_unchanged(self) -> None:
        for name, (view, before) in self._copies.items():
            if not torch.equal(view, before):
                raise changed_input(name)


def without_partial(fn: Any) -> Any:
    return without_partial(fn.func) if isinstance(fn, partial) else fn


def items_of(returned: Any) -> list[Any]:
    """The output, and then whatever was returned after it."""
    return list(returned) if isinstance(returned, tuple | list) and returned else [returned]


def tensor_output(out: object) -> Tensor:
    if not isinstance(out, Tensor):
        raise NoOutput(
            "crashed", f"it must return a torch tensor, or a tuple that starts with one, got {type(out).__name__}"
        )
    return out


def call_function(call: Callable[[], Any], untouchable: Untouchable) -> tuple[Tensor, list[Any]]:
    """The output, and what else was returned after it. Raises NoOutput."""
    with as_no_output():
        returned = call()
        untouchable.require_unchanged()
    out, *extras = items_of(returned)
    return tensor_output(out), extras
