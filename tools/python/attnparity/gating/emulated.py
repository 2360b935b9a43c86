"""The gate on the device host:sm80: each call of the function is emulated, and held to the case's memory."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor

from attnparity.adapter import NoOutput, bits
from attnparity.emulating.emulation import ARCHITECTURE, INSTALL_TRITON, Bounds, Choice, Emulation, KernelFault
from attnparity.emulating.entering import emulating, has_triton
from attnparity.emulating.placing import mark_unwritten
from attnparity.gating.call import CaseCall

DEVICE = f"host:{ARCHITECTURE}"
_MOST_NAMED_CONFIGS = 6


def _bounds(tensors: Iterable[Tensor], writable: Iterable[Tensor]) -> dict[int, Bounds]:
    """From a tensor's first element to its last. The spare memory around a case's inputs would hide an overrun."""
    open_storages = {x.untyped_storage().data_ptr() for x in writable}
    bounds: dict[int, Bounds] = {}
    for x in filter(Tensor.numel, tensors):
        storage, start = x.untyped_storage().data_ptr(), x.data_ptr()
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
        stop = start + (last + 1) * x.element_size()
        other = bounds.get(storage, Bounds(start, stop))
        bounds[storage] = Bounds(min(start, other.start), max(stop, other.stop), storage in open_storages)
    return bounds


def _lack(error: BaseException | None) -> str | None:
    """Words for an error which says only that this GPU, or this machine, cannot run the case."""
    if error is None:
        return None
    words = " ".join(str(error).split())
    if isinstance(error, ModuleNotFoundError) and error.name == "triton":
        return f"Triton is not installed: {INSTALL_TRITON}"
    if type(error).__module__.startswith("triton."):
        if type(error).__name__ == "OutOfResources":
            return f"it does not fit an A100: {words}"
        if "not supported in this architecture" in words:
            return f"Triton does not compile it for an A100: {getattr(error, 'error_message', None) or words}"
    return _lack(error.__cause__)


class EmulatedCalls:
    """Of one function."""

    def __init__(self, device_name: str) -> None:
        self.device_name = device_name
        self._case = ""
        self._emulation = Emulation()
        self._launches: dict[str, int] = defaultdict(int)
        """By case, of those in which the function returned or launched."""
        self._choices: dict[Choice, set[str]] = defaultdict(set)

    def begin_case(self, name: str) -> None:
        self._case = name

    def _begin(self, call: CaseCall, *, is_forward: bool) -> Emulation:
        """The config follows from the case's name alone, so that a replay or a shard takes the same."""
        case, turn = call.case, zlib.crc32(self._case.encode())
        writable = [case.given[name].tensor for name in ("q", *(name for name, _, _ in case.appends))]
        outs = [] if case.out is None else [case.out]
        self._emulation = Emulation(turn, tuned=None, bounds=_bounds(call.tensors, writable + outs))
        if outs and is_forward:
            mark_unwritten(outs[0], self._emulation)
        return self._emulation

    @contextmanager
    def running(self, call: CaseCall, *, is_forward: bool) -> Iterator[None]:
        """Raises NoOutput for what stopped a kernel, whatever the function then made of it."""
        emulation = self._begin(call, is_forward=is_forward)
        try:
            with emulating(emulation):
                yield
            self._launches[self._case] += 0
        except Exception as error:
            if emulation.first_stop is None and (lack := _lack(error)):
                raise NoOutput("unsupported", lack) from error
            if emulation.first_stop is None:
                raise
        finally:
            self._count(emulation)
        if isinstance(emulation.first_stop, KernelFault):
            raise NoOutput("crashed", str(emulation.first_stop))  # With a cause, it could pass for a library's refusal.
        if emulation.first_stop is not None:
            raise NoOutput("unsupported", str(emulation.first_stop)) from emulation.first_stop

    def _count(self, emulation: Emulation) -> None:
        if emulation.launches:
            self._launches[self._case] += emulation.launches
        for choice in emulation.choices:
            self._choices[choice].add(self._case)

    def require_written(self, name: str, result: Tensor, judged: Tensor) -> None:
        """`judged` has the elements of `result` that count, as [batch, heads, length, dim]."""
        if not (self._emulation.launches and result.untyped_storage() in self._emulation.fresh):
            return
        places = (bits(judged) == -1).nonzero()
        if len(places):
            first = ",".join(map(str, places[0].tolist()))
            others = f", nor were {len(places) - 1:,} more of its {judged.numel():,} elements" * (len(places) > 1)
            raise NoOutput("crashed", f"{name}[{first}] was never written{others}")

    def untested(self, name: str) -> list[str]:
        if self.device_name != DEVICE or not self._launches or any(self._launches.values()):
            return []
        return [f"any GPU kernel, as {name} launched none"]

    def notes(self, name: str, failed: set[str]) -> list[str]:
        """`failed` has the cases that failed or crashed."""
        idle, cases = sum(not count for count in self._launches.values()), len(self._launches)
        notes = []
        if self.device_name == DEVICE and idle:
            where = "at all" if idle == cases else f"in {idle} of {cases} cases"
            notes.append(f"{name} launched no kernel {where}: what was judged there ran on the CPU, unemulated.")
            notes += [] if has_triton() else [f"Triton is not installed: {INSTALL_TRITON}"]
        elif self.device_name != DEVICE and idle < cases:
            notes.append(f'{name} launched kernels, which were emulated. Give device="{DEVICE}" to record that.')
        kernels = dict.fromkeys(choice.kernel for choice in self._choices)
        return notes + [self._on_configs(kernel, failed) for kernel in kernels]

    def _on_configs(self, kernel: str, failed: set[str]) -> str:
        choices = {choice: cases for choice, cases in self._choices.items() if choice.kernel == kernel}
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
