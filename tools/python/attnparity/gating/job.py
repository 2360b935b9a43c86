"""A run of the gate as plain values, which another process can be sent, and what its report says of the function."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import torch

from attnparity import _core
from attnparity.conventions import SDPA, Convention, convention_for, recognised
from attnparity.conventions.jax import JAX
from attnparity.conventions.stated import is_knob, is_off
from attnparity.emulating.emulation import of_this_thread
from attnparity.emulating.entering import emulate
from attnparity.gating.advice import advice, on_foreign_keywords
from attnparity.gating.call import Callee
from attnparity.gating.emulated import DEVICE as EMULATED_DEVICE
from attnparity.gating.kernel import Kernel, try_out
from attnparity.gating.replay import Replay
from attnparity.gating.signature import Function, keywords_of, parameters_of
from attnparity.jax_functions import JaxOrTorch
from attnparity.known_kernels import CPU_FLASH_NOTE, CPU_FLASH_PROFILE, DEFAULT_PROFILE
from attnparity.progress import Progress
from attnparity.report import Report

_ALIGNMENTS = ("top-left", "bottom-right")


@dataclass(frozen=True)
class Request:
    """What the core reads of the arguments of `gate`."""

    name: str
    fingerprint: str
    against: str | None
    """The other build's name."""
    suite: str
    profile: str
    has_default_profile: bool
    cases: list[str]
    overrides: list[str]
    shard: str | None
    require_all: bool
    baseline: str | None
    updates_baseline: bool
    search: int
    seed: int
    require: list[str]
    accept: list[str]
    suite_files: dict[str, str] = field(default_factory=dict)
    """Texts by path, which are not read again."""
    baseline_copy: str | None = None


@dataclass(frozen=True)
class Gated:
    """A function, and what the user said of how to call it."""

    fn: Function
    name: str
    accepts: Iterable[str] | None
    device: torch.device
    emulated_as: str | None
    convention: str | Convention | None
    layout: str | None
    alignment: str | None

    def callee(self) -> Callee:
        """`accepts` without a convention lists keywords of SDPA's, whatever the others look like."""
        fn, choice, layout, alignment = self.fn, self.convention, self.layout, self.alignment
        for argument, value, known in [("layout", layout, _core.LAYOUTS), ("alignment", alignment, _ALIGNMENTS)]:
            if value is not None and value not in known:
                raise ValueError(f"{argument} must be one of {', '.join(known)}, got {value!r}")
        if choice is None:
            choice = (recognised(parameters_of(fn)) if self.accepts is None else None) or SDPA
        convention = convention_for(choice, ())
        if convention.write is None:
            raise ValueError(f"the gate needs a convention that has `write`, and {convention.name} only reads calls")
        declared = keywords_of(fn, self.accepts, convention)
        if alignment is not None and "alignment" in declared:
            raise ValueError("alignment is for a function that has one diagonal, but accepts lists that keyword")
        called, library = JaxOrTorch(fn) if convention is JAX else fn, convention.library_of(fn)
        return Callee(called, convention.but(layout, alignment), declared, self.device, library, self.emulated_as)


@dataclass(frozen=True)
class Job:
    function: Gated
    request: Request
    replay: Replay
    old: Report | None = None
    """The other build's run. Until a request that names one has this, the job is that run."""

    def gate(
        self, kernel: Kernel, suite: _core.Suite, progress: Callable[[str, int, int], None] = lambda *_: None
    ) -> _core.Gate:
        old = None if self.old is None else self.old._core
        return _core.Gate(kernel, suite, self.request, self.replay, progress, old)

    def run(self, progress: Progress) -> Report:
        kernel = Kernel(self.function.callee(), self.function.name)
        return self.report(kernel, self.gate(kernel, _core.Suite(self.request), progress.update).run())

    def report(self, kernel: Kernel, core: _core.Report) -> Report:
        """Adds what only the function's calls have shown."""
        request, fn, convention = self.request, self.function.fn, kernel.callee.convention
        if request.against is not None and self.old is None:
            return Report(core)
        for item in sorted(kernel.seen.unjudged):
            core.add_excused(item)
        if kernel.emulated:
            kernel.emulated.leave_open(kernel.name, core)
        if untested := _untested(kernel, fn, is_whole=not (request.cases or request.shard)):
            core.add_excused(f"what {kernel.name} does with {' or '.join(untested)}, which no case turned on")
        if foreign := [name for name in untested if name not in kernel.callee.declared]:
            core.add_note(on_foreign_keywords(kernel, foreign))
        if self.function.convention is None and convention.name != SDPA.name:
            core.add_note(f"{kernel.name} has the signature of the convention {convention.name}, and was called so.")
        if request.has_default_profile and request.profile == CPU_FLASH_PROFILE:
            core.add_note(CPU_FLASH_NOTE)
        elif request.has_default_profile and request.profile != DEFAULT_PROFILE:
            core.add_note(f"No profile was given, so {request.profile} was used, which is that of its library.")
        for note in advice(kernel, fn, request.profile, Report(core)):
            core.add_note(note)
        return Report(core)


def _untested(kernel: Kernel, fn: Function, *, is_whole: bool) -> list[str]:
    """Its parameters that may change the result. A part of a suite leaves out those that the rest may turn on."""
    convention, declared = kernel.callee.convention, kernel.callee.declared
    own = parameters_of(fn, convention.positional(declared))  # It may have more than its convention can write.
    names = dict.fromkeys([*declared, *(name for name, x in own.items() if is_off(x) and not is_knob(name, x))])
    done = {*(kernel.seen.turned_on if is_whole else kernel.seen.written), *convention.tuning, *convention.asks_for_lse}
    untested = [name for name in names if name not in done and not name.startswith("return_")]
    return untested if kernel.seen.written or kernel.seen.first_taken else []


def usable(device: str | torch.device) -> tuple[torch.device, str | None]:
    """Where the tensors lie, and the report's name for that if the calls are emulated."""
    is_inside = of_this_thread() is not None
    if str(device).startswith("host:"):
        with emulate(str(device).removeprefix("host:")):  # What keeps it from beginning is no fault of the function's.
            return torch.device("cpu"), EMULATED_DEVICE
    try:
        place = try_out(device)
        if is_inside and place.type == "cpu":
            return place, "cpu" if str(device).startswith("cpu") else EMULATED_DEVICE
        return place, None
    except Exception as error:
        lacks_a_gpu = str(device).startswith("cuda") and not torch.cuda.is_available()
        remedy = f'\nTo emulate a GPU, give device="{EMULATED_DEVICE}".' if lacks_a_gpu else ""
        raise ValueError(f"device must be one that PyTorch can use here, got {device!r}: {error}{remedy}") from None
