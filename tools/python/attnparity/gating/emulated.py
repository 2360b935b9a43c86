"""The gate on the device host:sm80: each call of the function is emulated, and held to the case's memory."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.emulating.emulation import ARCHITECTURE, Bounds, Emulation, KernelFault
from attnparity.emulating.entering import emulating, has_triton
from attnparity.emulating.placing import mark_unwritten
from attnparity.extras import install_line
from attnparity.gating.call import CaseCall
from attnparity.gating.seen import Seen
from attnparity.tensors import to_core
from attnparity.torch_tensors import extent

DEVICE = f"host:{ARCHITECTURE}"
_MOST_NAMED_CONFIGS = 6
_MOST_HANGS = 8
"""To find one takes the machine many seconds, so a kernel that always hangs would make a gate of hours."""
_NOT_RUN = f"it was not run, since a kernel never ended in {_MOST_HANGS} other cases"


def _bounds(tensors: Iterable[Tensor], writable: Iterable[Tensor]) -> dict[int, Bounds]:
    """From a tensor's first element to its last. The spare memory around a case's inputs would hide an overrun."""
    open_storages = {x.untyped_storage().data_ptr() for x in writable}
    bounds: dict[int, Bounds] = {}
    for x in filter(Tensor.numel, tensors):
        storage, start = x.untyped_storage().data_ptr(), x.data_ptr()
        stop = start + extent(x.shape, x.stride()) * x.element_size()
        other = bounds.get(storage, Bounds(start, stop))
        bounds[storage] = Bounds(min(start, other.start), max(stop, other.stop), storage in open_storages)
    return bounds


def _lack(error: BaseException | None) -> str | None:
    """Words for an error which says only that this GPU, or this machine, cannot run the case."""
    if error is None:
        return None
    words = " ".join(str(error).split())
    if isinstance(error, ModuleNotFoundError) and error.name == "triton":
        return f"Triton is not installed: {install_line('emulate')}"
    if type(error).__module__.startswith("triton."):
        if type(error).__name__ == "OutOfResources":
            return f"it does not fit an A100: {words}"
        if "not supported in this architecture" in words:
            return f"Triton does not compile it for an A100: {getattr(error, 'error_message', None) or words}"
    return _lack(error.__cause__)


class EmulatedCalls:
    """Of one function."""

    def __init__(self, device_name: str, seen: Seen) -> None:
        self.device_name = device_name
        self._case, self._turn, self._attempt = "", 0, 0
        self._emulation = Emulation()
        self._tuned: dict[object, list[Any]] = {}
        self._seen = seen

    def begin_case(self, name: str, origin: str, has_earlier_call: bool) -> None:
        """The config follows from the name of the suite's case alone: a replay, a shard and a variation keep it."""
        self._case, self._turn = name, zlib.crc32(origin.encode())
        self._attempt = -int(has_earlier_call)

    def begin_attempt(self) -> None:
        """The first that a case judges tunes every key anew, so the gate's second call is a later one of each."""
        if self._attempt <= 0:
            self._tuned = {}
        self._attempt += 1

    def _begin(self, call: CaseCall, *, is_forward: bool) -> Emulation:
        case = call.case
        writable = [case.given[name].tensor for name in ("q", *(name for name, _, _ in case.appends))]
        outs = [] if case.out is None else [case.out]
        self._emulation = Emulation(self._turn, self._tuned, _bounds(call.tensors, writable + outs))
        if outs and is_forward:
            mark_unwritten(outs[0], self._emulation)
        return self._emulation

    @contextmanager
    def running(self, call: CaseCall, *, is_forward: bool) -> Iterator[None]:
        """Raises NoOutput for what stopped a kernel, whatever the function then made of it."""
        if len(self._seen.hung) >= _MOST_HANGS and self._case not in self._seen.hung:
            raise NoOutput("unsupported", _NOT_RUN)
        emulation = self._begin(call, is_forward=is_forward)
        try:
            with emulating(emulation):
                yield
            self._seen.launches.setdefault(self._case, 0)
        except Exception as error:
            if emulation.first_stop is None and (lack := _lack(error)):
                raise NoOutput("unsupported", lack) from error
            if emulation.first_stop is None:
                raise
        finally:
            self._count(emulation)
        if isinstance(emulation.first_stop, KernelFault):
            self._seen.faulted.add(self._case)
            if emulation.first_stop.finding == "endless-loop":
                self._seen.hung.add(self._case)
            raise NoOutput("crashed", str(emulation.first_stop))  # With a cause, it could pass for a library's refusal.
        if emulation.first_stop is not None:
            raise NoOutput("unsupported", str(emulation.first_stop)) from emulation.first_stop

    def _count(self, emulation: Emulation) -> None:
        if emulation.launches:
            self._seen.launches[self._case] += emulation.launches.total()
        for choice in emulation.choices:
            self._seen.choices[choice].add(self._case)

    def require_written(self, problem: _core.Problem, name: str, result: Tensor, padded: Tensor) -> None:
        """Only in memory that was marked: PyTorch's casts on a CPU may set every bit of a NaN too."""
        is_marked = self._emulation.launches and result.untyped_storage() in self._emulation.fresh
        if is_marked and (finding := _core.find_unwritten(problem, name, to_core(padded, name))):
            self._seen.faulted.add(self._case)
            raise NoOutput("crashed", f"it {finding}")

    def leave_open(self, name: str, report: _core.Report) -> None:
        if len(self._seen.hung) >= _MOST_HANGS:
            reason = f"The gate calls {name} no more once it has hung in {_MOST_HANGS} cases or variations of them."
            report.leave_open(name, reason, "Mend the loop, or choose other cases with case=.")
        if self._has_launched_nothing():
            remedy = (
                "Leave out device= to judge that." if has_triton() else f"Install Triton: {install_line('emulate')}"
            )
            report.leave_open(name, f"{name} launched no GPU kernel: it ran on the CPU, unemulated.", remedy)

    def _has_launched_nothing(self) -> bool:
        """Though the function returned, as a wrapper does that falls back to PyTorch."""
        return self.device_name == DEVICE and bool(self._seen.launches) and not any(self._seen.launches.values())

    def notes(self, name: str, results: list[dict[str, Any]]) -> list[str]:
        """They count the report's cases, and not the variations that the gate tried besides."""
        judged = {x["case"] for x in results if x["verdict"] != "unsupported"}
        failed = {x["case"] for x in results if x["verdict"] in ("fail", "crashed")}
        counts = [count for case, count in self._seen.launches.items() if case in judged]
        idle, cases = counts.count(0), len(counts)
        notes = []
        if self.device_name == DEVICE and idle and not self._has_launched_nothing():
            notes.append(f"{name} launched no kernel in {idle} of {cases} cases, which ran on the CPU, unemulated.")
        elif self.device_name != DEVICE and idle < cases:
            notes.append(f'{name} launched kernels, which were emulated. Give device="{DEVICE}" to record that.')
        kernels = dict.fromkeys(choice.kernel for choice in self._seen.choices)
        spoiled = ((x.kernel, each) for x, cases in self._seen.choices.items() if cases & failed for each in x.spoiled)
        notes += [
            f"Tuning spoils {argument}: Triton launches {kernel} many times at a key's first call, and each launch "
            f"changes it anew. List {argument} in the autotuner's reset_to_zero or restore_value."
            for kernel, argument in dict.fromkeys(spoiled)
        ]
        return notes + [self._on_configs(kernel, judged, failed) for kernel in kernels]

    def _on_configs(self, kernel: str, judged: set[str], failed: set[str]) -> str:
        choices = {choice: cases & judged for choice, cases in self._seen.choices.items() if choice.kernel == kernel}
        configs = dict.fromkeys(config for choice in choices for config in choice.configs)
        ran = {
            config: {x for choice, cases in choices.items() if choice.taken == config for x in cases}
            for config in configs
        }
        too_large = {config for choice in choices for config in choice.too_large}

        def outcome(config: str) -> str:
            cases, bad = len(ran[config]), len(ran[config] & failed)
            if not cases:
                return "does not fit" if config in too_large else "not reached"
            return f"{bad} of {cases} failed" if bad else f"{cases} {'case' if cases == 1 else 'cases'}"

        order = sorted(configs, key=lambda config: (not ran[config] & failed, bool(ran[config])))
        shown = max(_MOST_NAMED_CONFIGS, sum(bool(cases & failed) for cases in ran.values()))
        named = [f"{config} ({outcome(config)})" for config in order[:shown]]
        named += [f"and {len(order) - shown} more, with no failure"] * (len(order) > shown)
        return f"{kernel} ran with {sum(map(bool, ran.values()))} of its {len(configs)} configs: {'; '.join(named)}."
