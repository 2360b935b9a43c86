"""What `torch.cuda` and its kin answer for an A100 whose work is always finished."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from attnparity import _core
from attnparity.emulating.disguising import disguised
from attnparity.emulating.emulation import CAPABILITY, of_this_thread
from attnparity.emulating.generators import DEFAULT, GpuGenerator
from attnparity.emulating.placing import GPU, on_the_host
from attnparity.replacing import replaced

PROPERTIES = SimpleNamespace(
    **_core.a100_properties(),
    uuid="00000000-0000-0000-0000-000000000000",
    major=CAPABILITY[0],
    minor=CAPABILITY[1],
    is_integrated=0,
    is_multi_gpu_board=0,
)


def _always(value: object) -> Callable[..., Any]:
    return lambda *_, **__: value


class _Finished:
    device, device_index = GPU, GPU.index
    synchronize = wait = wait_event = wait_stream = _always(None)
    query = _always(True)

    def __init__(self, *_: object, **__: object) -> None:
        self._seconds = time.perf_counter()


class Event(_Finished):
    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._seconds - self._seconds) * 1000


class Stream(_Finished):
    cuda_stream = stream_id = priority = 0
    __exit__ = _always(None)

    def __enter__(self) -> Stream:
        return self

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class _NoChange(nullcontext[None]):
    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()


def _of_the_gpu(value: object) -> Callable[..., Any]:
    def answer(device: object = None) -> object:
        if device != -1:  # PyTorch's word for no device.
            on_the_host(device)
        return value

    return answer


def _by_device(real: type, on_the_gpu: type, default: str) -> type:
    """For a class whose first argument is a device."""

    class Choosing(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not stand_in:
                return super().__call__(*args, **kwargs)
            named = args[0] if args else kwargs.get("device")
            device = default if named is None else named
            return real(*args, **kwargs) if on_the_host(device) is device else on_the_gpu()

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, (real, on_the_gpu)) if cls is stand_in else super().__instancecheck__(instance)

    stand_in = Choosing(real.__name__, (real,), {})
    return stand_in


class _NoGraph:
    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError("ap.emulate() has no CUDA graphs")


_DOING_NOTHING = (
    "init _lazy_init set_per_process_memory_fraction synchronize set_stream empty_cache ipc_collect "
    "reset_peak_memory_stats reset_max_memory_allocated set_sync_debug_mode"
)
_ZERO = "current_device current_device_index memory_allocated memory_reserved max_memory_allocated max_memory_reserved"
_STAND_INS: dict[str, object] = {
    **dict.fromkeys(_DOING_NOTHING.split(), _always(None)),
    **dict.fromkeys(_ZERO.split(), _always(0)),
    **dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported"], _always(True)),
    **dict.fromkeys(["device", "device_of", "device_index", "_DeviceGuard", "stream", "StreamContext"], _NoChange),
    **dict.fromkeys(["current_stream", "default_stream"], _always(Stream())),
    **dict.fromkeys(["manual_seed", "manual_seed_all"], torch.default_generator.manual_seed),
    **dict.fromkeys(["mem_get_info", "get_memory_info"], _always((PROPERTIES.total_memory,) * 2)),
    **dict.fromkeys(["CUDAGraph", "graph", "make_graphed_callables"], _NoGraph),
    **dict.fromkeys(["set_device", "set_device_index"], _of_the_gpu(None)),
    **dict.fromkeys(["seed", "seed_all"], DEFAULT.seed),
    "current_accelerator": _always(torch.device(GPU.type)),
    "device_count": _always(1),
    "get_device_name": _of_the_gpu(PROPERTIES.name),
    "get_device_properties": _of_the_gpu(PROPERTIES),
    "is_current_stream_capturing": _always(False),
    "Stream": Stream,
    "Event": Event,
    "default_generators": (DEFAULT,),
    "initial_seed": torch.initial_seed,
    "get_rng_state": lambda device=None: DEFAULT.get_state(),
    "set_rng_state": lambda new_state, device=None: DEFAULT.set_state(new_state),
    "get_rng_state_all": lambda: [DEFAULT.get_state()],
    "set_rng_state_all": lambda new_states: DEFAULT.set_state(*new_states),
}
_OF_CUDA = {"get_device_capability": _of_the_gpu(CAPABILITY), "get_arch_list": _always(["sm_80"])}
_OF_NVTX = {
    **dict.fromkeys(["range_push", "range_pop", "range_start", "range_end", "mark"], _always(0)),
    "range": contextmanager(lambda *_, **__: (yield)),
}
_OF_TORCH = {
    "Generator": _by_device(torch.Generator, GpuGenerator, "cpu"),
    "Stream": _by_device(torch.Stream, Stream, GPU.type),
    "Event": _by_device(torch.Event, Event, GPU.type),
}


def _known_to(module: object) -> dict[str, object]:
    return {name: stand_in for name, stand_in in _STAND_INS.items() if name in vars(module)}


@contextmanager
def _autocast_on_both() -> Iterator[None]:
    """CUDA's flags are set for the code that reads them, and the CPU's for the operators."""
    kind: Any = torch.autocast
    enter, leave = kind.__enter__, kind.__exit__

    def enter_both(self: Any) -> Any:
        if self.device == GPU.type and of_this_thread():
            self.on_the_cpu = enter(kind("cpu", self.fast_dtype, self._enabled, self._cache_enabled))
        return enter(self)

    def leave_both(self: Any, *error: object) -> None:
        leave(self, *error)
        if twin := vars(self).pop("on_the_cpu", None):
            leave(twin, *error)

    with replaced(kind, "__enter__", enter_both), replaced(kind, "__exit__", leave_both):
        yield


@contextmanager
def cuda_answered() -> Iterator[None]:
    modules: dict[Any, dict[str, Any]] = {
        torch: _OF_TORCH,
        torch.version: {"cuda": torch.version.cuda or "12.8", "hip": None},
        torch._C: {"_cuda_getCurrentRawStream": _always(Stream.cuda_stream)},
        torch.cuda: _known_to(torch.cuda) | _OF_CUDA,
        torch.cuda.random: _known_to(torch.cuda.random),
        torch.accelerator: _known_to(torch.accelerator),
        torch.cuda.nvtx: _OF_NVTX,
        torch.backends.cuda: {"is_built": _always(True)},
    }
    with ExitStack() as stack:
        for module, stand_ins in modules.items():
            stack.enter_context(disguised(module, stand_ins))
        stack.enter_context(_autocast_on_both())
        yield
