"""Puts on the CPU what is meant for a GPU, and has it say that it is on one."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._device import DeviceContext

from attnparity import _core
from attnparity.emulating.disguising import Disguise, by_caller, is_users, never_compiled
from attnparity.emulating.emulation import Emulation, current, of_this_thread
from attnparity.emulating.operators import is_custom, take_cuda_kernel
from attnparity.replacing import replaced

GPU = torch.device("cuda", 0)
_CPU = torch.device("cpu")
SAID = {"device": GPU, "is_cuda": True, "is_cpu": False}
_DEVICE_ARGUMENT = {"to": 1, "cuda": 1, "_parse_to": 0}
_UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_LARGEST_FILL_BYTES = 1 << 30
"""A larger tensor is a pool, whose pages take no memory until they are touched."""


def on_the_host(device: Any) -> Any:
    """The CPU for any spelling of the GPU. Anything else is returned as it is."""
    if isinstance(device, int) and not isinstance(device, bool):
        index = device
    elif isinstance(device, (str, torch.device)) and str(device).startswith("cuda"):
        index = torch.device(device).index
    else:
        return device
    if index:
        raise RuntimeError(f"ap.emulate() has one GPU, cuda:0, got {device}")
    return _CPU


def mark_unwritten(tensor: Tensor, emulation: Emulation) -> None:
    """Sets every bit of its storage, which is NaN in every floating-point type."""
    if type(tensor) is Tensor and tensor.is_cpu and not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        storage = tensor.untyped_storage()
        if storage.nbytes() <= _LARGEST_FILL_BYTES:
            ctypes.memset(storage.data_ptr(), _core.UNWRITTEN_FILL, storage.nbytes())
            emulation.fresh.add(storage)


def _is_uninitialised(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if name == "new":  # It takes either sizes or values.
        return all(isinstance(x, int | torch.Size) for x in args[1:])
    return name.partition(".")[0] in _UNINITIALISED and "out" not in kwargs


def _is_for_users(frame: FrameType) -> bool:
    """Looks past the handlers of other modes, and the wrappers of torch.ops."""
    is_relay = frame.f_code.co_name == "__torch_function__" or frame.f_globals.get("__name__") == "torch._ops"
    return _is_for_users(frame.f_back) if is_relay and frame.f_back else is_users(frame)


def _type_on_the_host(kind: Any) -> Any:
    if isinstance(kind, str):
        return kind.replace("torch.cuda.", "torch.")
    return kind.dtype if isinstance(kind, type(torch.FloatTensor)) else kind


def _moved(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if name == "device":  # Making a torch.device places nothing. An index alone would ask the real accelerator.
        return ((GPU.type, *args) if args and isinstance(args[0], int) else args), kwargs
    if (place := _DEVICE_ARGUMENT.get(name, len(args))) < len(args):
        args = (*args[:place], on_the_host(args[place]), *args[place + 1 :])
    if "device" in kwargs:
        kwargs = {**kwargs, "device": on_the_host(kwargs["device"])}
    if name == "type" and len(args) == 2:
        args = (args[0], _type_on_the_host(args[1]))
    if "generator" in kwargs:
        kwargs = {**kwargs, "generator": getattr(kwargs["generator"], "host", kwargs["generator"])}
    if "pin_memory" in kwargs:
        kwargs = {**kwargs, "pin_memory": False}
    return args, kwargs


class CudaIsTheCpu(Disguise):
    """torch.compile traces this handler, so what it cannot trace comes last."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        args, kwargs = _moved(name, args, kwargs or {})
        if name in ("cuda", "pin_memory"):
            return args[0].to(_CPU, memory_format=kwargs.get("memory_format", torch.preserve_format))
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if is_custom(func):
            take_cuda_kernel(func)
        if is_custom(func) or func in (Tensor.backward, torch.autograd.backward, torch.autograd.grad):
            return self._staying_on(func, types, args, kwargs)
        result = func(*args, **kwargs)
        if _is_uninitialised(name, args, kwargs) and _is_for_users(sys._getframe(1)):
            mark_unwritten(result, current())
        return result

    def _staying_on(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """A mode is off inside its own handler, but these call the user's code. An older PyTorch has no way."""
        redispatch = getattr(torch.overrides, "redispatch_function", None)
        if redispatch is None:
            return func(*args, **kwargs)
        with self:
            return redispatch(func, types, args, kwargs)


def _getter(truth: Any, said: object) -> Any:
    is_cpu: Any = torch._C.TensorBase.is_cpu

    def for_users(tensor: Tensor) -> Any:
        return said if is_cpu.__get__(tensor) else truth(tensor)

    never_compiled(for_users)
    return by_caller(truth, for_users)


@contextmanager
def tensors_disguised() -> Iterator[None]:
    begin: Any = DeviceContext.__init__  # Its mode lies under all others, and so has the last word.
    restore: Any = torch.serialization.default_restore_location

    def load(storage: object, location: str) -> Any:
        return restore(storage, str(on_the_host(location)) if of_this_thread() else location)

    with ExitStack() as stack:
        stack.enter_context(replaced(torch.serialization, "default_restore_location", load))
        for name, said in SAID.items():
            stack.enter_context(replaced(Tensor, name, property(_getter(getattr(Tensor, name).__get__, said))))
        stack.enter_context(replaced(Tensor, "get_device", _getter(Tensor.get_device, GPU.index)))
        stack.enter_context(replaced(Tensor, "record_stream", lambda tensor, stream: None))
        stack.enter_context(replaced(DeviceContext, "__init__", lambda self, device: begin(self, on_the_host(device))))
        yield


never_compiled(CudaIsTheCpu.__torch_function__, CudaIsTheCpu._staying_on, _moved, on_the_host, mark_unwritten)
never_compiled(_is_uninitialised, _is_for_users, _type_on_the_host)
