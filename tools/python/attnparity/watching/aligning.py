"""Sends every attention call through one backend."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from attnparity import _core
from attnparity.call import backend_name
from attnparity.live.seen import Handler, Kind, Seen
from attnparity.watching.interception import Functions, intercepting, targets_of
from attnparity.watching.reading import Reader, Unreadable
from attnparity.watching.standing_in import through_backend


class _Aligner(Handler):
    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._reader = Reader()

    def __call__(self, seen: Seen) -> Any:
        if seen.kind in (Kind.WRAPPER, Kind.OPERATOR):  # What a wrapper forgets to pass on must still show.
            return seen.run(self)
        try:
            self._reader.stated(seen)
            return through_backend(self._backend, seen)
        except Unreadable as error:
            raise ValueError(
                f"the call of {seen.name} cannot be aligned: it {error}. {error.remedy}".strip()
            ) from error


@contextmanager
def aligned(backend: str = "reference", functions: Functions = ()) -> Iterator[None]:
    """Sends every attention call that `watch` would see through one backend, so that two paths give the same bits.

    Compiled code runs uncompiled in the block. A call that the backend cannot take raises ValueError.

    Args:
        backend: a name from `attnparity list`. The default is the fp64 reference, rounded once.
        functions: as for `watch`.
    """
    _core.backend_device_and_profile(backend_name(backend))
    with torch.compiler.set_stance("force_eager"), intercepting(_Aligner(backend), targets_of(functions)):
        yield
