"""The extras of pyproject.toml, and the line that installs one."""

from collections.abc import Iterator
from contextlib import contextmanager

_OPTIONAL = ("torch", "numpy", "triton", "transformers", "safetensors")


def install_line(extra: str) -> str:
    return f"pip install 'attnparity[{extra}]'"


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """If the block lacks a package that an extra brings, its error says how to install this one."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name in _OPTIONAL and not hasattr(error, "extra"):
            error.msg += f". To install what this needs: {install_line(extra)}"
            vars(error)["extra"] = extra
        raise
