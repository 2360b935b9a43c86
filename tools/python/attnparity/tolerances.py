"""Tolerances for unit tests that compare with `atol` and `rtol`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from attnparity import _core
from attnparity.call import Call, name_or_path
from attnparity.options import Options
from attnparity.report import Report
from attnparity.tensors import Array

if TYPE_CHECKING:
    from typing_extensions import Unpack

_REFERENCE = "reference"


class Tolerance(Report):
    """A report of one tolerance. It prints the lines to paste, and the faults that they would let through."""

    def __init__(self, core: _core.Report) -> None:
        super().__init__(core)
        fields = self.to_dict()
        if not fields["tolerances"]:
            raise _core.InputError(" ".join(fields["notes"]) or "the report holds no tolerance")
        tolerance = fields["tolerances"][0]
        self.atol: float = tolerance["atol"]
        self.rtol: float = tolerance["rtol"]
        self.faults_let_through: list[str] | None = None
        """The faulty kernels that the judge fails and this tolerance passes; None if none was tried."""
        if tolerance.get("faults_judged_wrong") is not None:
            self.faults_let_through = tolerance.get("faults_let_through", [])


def _sides(backend: object, against: object) -> list[str]:
    if not isinstance(backend, str | None):
        raise TypeError(f"backend must be a name, got {type(backend).__name__}")
    if not isinstance(against, str):
        raise TypeError(f"against must be a name, got {type(against).__name__}")
    if against == _REFERENCE:
        return [] if backend is None else [backend]
    if backend is None:
        raise ValueError(f"backend must be named for a tolerance against {against!r}")
    return [backend, against]


def tolerance(
    q: Array,
    k: Array,
    v: Array,
    *,
    backend: str | None = None,
    against: str = _REFERENCE,
    profile: str | os.PathLike[str] | None = None,
    try_faults: bool = True,
    **options: Unpack[Options],
) -> Tolerance:
    """The `atol` and `rtol` that an honest kernel meets on inputs like these. The other keywords are `check`'s.

    Args:
        backend: A built-in backend. With none, the tolerance is for any kernel of `profile`.
        against: The fp64 reference, or another built-in backend.
        profile: Where the kernel may round. By default `fused`, or each named backend's own.
        try_faults: Runs every faulty kernel on these inputs, to tell which ones the tolerance would pass.

    Raises:
        TypeError, ValueError: An argument cannot be used, or the call has no tolerance, as in fp64.
    """
    call = Call(q, k, v, options)
    return Tolerance(
        _core.tolerances(
            call.problem(),
            backends=_sides(backend, against),
            profile=None if profile is None else name_or_path(profile, "profile"),
            try_faults=bool(try_faults),
        )
    )
