"""Tolerances for unit tests that compare with `atol` and `rtol`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from attnparity import _core
from attnparity.call import Call, backend_name, name_or_path
from attnparity.options import Options
from attnparity.progress import Progress
from attnparity.report import Report
from attnparity.tensors import Array, to_core

if TYPE_CHECKING:
    from typing_extensions import Unpack

_REFERENCE = "reference"


@dataclass(frozen=True)
class TensorTolerance:
    """The tolerance of one tensor."""

    atol: float
    rtol: float
    faults_let_through: list[str] | None
    """The faulty kernels that the judge fails and this tolerance passes; None if none was tried."""


def _of_entry(entry: Mapping[str, Any]) -> TensorTolerance:
    were_tried = entry.get("faults_judged_wrong") is not None
    return TensorTolerance(entry["atol"], entry["rtol"], entry.get("faults_let_through", []) if were_tried else None)


class Tolerance(Report):
    """A report of one call's tolerances. It prints the lines to paste, and the faults that they would let through.

    `atol`, `rtol` and `faults_let_through` are the output's. `dq`, `dk` and `dv` each have the same three.
    """

    def __init__(self, core: _core.Report) -> None:
        super().__init__(core)
        fields = self.to_dict()
        self._tensors = {entry["tensor"]: _of_entry(entry) for entry in reversed(fields["tolerances"])}
        if "out" not in self._tensors:
            raise _core.InputError(" ".join(fields["notes"]) or "the report holds no tolerance")
        out = self._tensors["out"]
        self.atol, self.rtol, self.faults_let_through = out.atol, out.rtol, out.faults_let_through

    @property
    def dq(self) -> TensorTolerance:
        return self._of_gradient("dq")

    @property
    def dk(self) -> TensorTolerance:
        return self._of_gradient("dk")

    @property
    def dv(self) -> TensorTolerance:
        return self._of_gradient("dv")

    def _of_gradient(self, name: str) -> TensorTolerance:
        if name not in self._tensors:
            raise AttributeError(f"{name} has a tolerance only where dout is given, and holds no NaN or infinity")
        return self._tensors[name]


def _require_no_broadcast(call: Call) -> None:
    """The gradient of an input that was broadcast is a sum, which no budget covers."""
    for name, given in call.given.items():
        shape, full_shape = to_core(given, name).shape, call.full_shape(name)
        if shape != full_shape:
            raise ValueError(
                f"d{name} has no tolerance, as {name} is broadcast from {shape}: expand it to {full_shape}"
            )


def _sides(backend: object, against: object) -> list[str]:
    sides, other = [] if backend is None else [backend_name(backend)], backend_name(against, "against")
    if other == _REFERENCE:
        return sides
    if not sides:
        raise ValueError(
            f"backend must be named for a tolerance against {other!r}, as in "
            'backend="flash", against="torch-flash". `attnparity list` has the names'
        )
    return [*sides, other]


def tolerance(
    q: Array,
    k: Array,
    v: Array,
    *,
    dout: Array | None = None,
    backend: str | None = None,
    against: str = _REFERENCE,
    profile: str | os.PathLike[str] | None = None,
    try_faults: bool = True,
    **options: Unpack[Options],
) -> Tolerance:
    """The `atol` and `rtol` that an honest kernel meets on inputs like these. The other keywords are `check`'s.

    Args:
        dout: A gradient like those that the test passes to backward. With it, dq, dk and dv get tolerances too.
        backend: A built-in backend. With none, the tolerance is for any kernel of `profile`.
        against: The fp64 reference, or another built-in backend, such as "torch-flash" for PyTorch's SDPA.
        profile: Where the kernel may round. By default `fused`, or each named backend's own.
        try_faults: Runs every faulty kernel on these inputs, to tell which ones the tolerance would pass.

    Raises:
        TypeError, ValueError: An argument cannot be used, or the call has no tolerance, as in fp64.
    """
    call = Call(q, k, v, options)
    problem = call.problem()
    if dout is not None:
        _require_no_broadcast(call)
        problem = call.with_dout(problem, dout)
    with Progress() as progress:
        core = _core.tolerances(
            problem,
            backends=_sides(backend, against),
            profile=None if profile is None else name_or_path(profile, "profile"),
            try_faults=bool(try_faults),
            progress=progress.update,
        )
    return Tolerance(core)
