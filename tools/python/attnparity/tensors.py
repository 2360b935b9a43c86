"""Carries tensors between the caller's library and the core. No library is imported unless the caller uses it."""

from __future__ import annotations

import sys
from typing import Any

from attnparity import _core

Array = Any
"""A tensor of PyTorch, NumPy, JAX or CuPy, or anything else with `__dlpack__`."""

_DLPACK_CPU = 1
_FP8 = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_OF_ML_DTYPES = {"bf16": "bfloat16", **_FP8}
"""NumPy's DLPack does not know them."""


def is_instance(value: object, library: str, class_name: str) -> bool:
    """Without importing `library`: if nobody has, `value` cannot come from it."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, getattr(module, class_name, ()))


def is_torch(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def _from_torch(tensor: Array) -> _core.Tensor:
    from attnparity.torch_tensors import on_the_host

    host = on_the_host(tensor)
    if (name := str(host.dtype).removeprefix("torch.")) in _FP8.values():  # Only newer releases export them.
        return _core.Tensor.from_bits(host.view(sys.modules["torch"].uint8), name)
    return _core.Tensor.from_dlpack(host)


def _from_numpy(array: Array) -> _core.Tensor:
    import numpy as np

    if is_instance(array, "numpy.ma", "MaskedArray") and array.mask.any():
        raise ValueError("a masked array has no values where it is masked: give its filled()")
    array = np.asarray(array)
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.name in _OF_ML_DTYPES.values():
        return _core.Tensor.from_bits(array.view(np.int16 if array.itemsize == 2 else np.uint8), array.dtype.name)
    return _core.Tensor.from_dlpack(array)


def _from_any(value: Array) -> _core.Tensor:
    if is_instance(value, "jax.core", "Tracer"):
        raise ValueError("a JAX tracer has no values to read: make the call outside jit, grad and vmap")
    if is_torch(value):
        return _from_torch(value)
    if is_instance(value, "numpy", "ndarray") or is_instance(value, "jax", "Array"):
        return _from_numpy(value)
    if is_instance(value, "cupy", "ndarray"):
        return _from_numpy(value.get(order="A"))
    if value.__dlpack_device__()[0] != _DLPACK_CPU:
        value = value.__dlpack__(max_version=(1, 0), dl_device=(_DLPACK_CPU, 0), copy=True)
    return _core.Tensor.from_dlpack(value)


def to_core(value: Array, name: str) -> _core.Tensor:
    """A view of `value`, or of its copy on the host, with its dtype. Errors call it `name`."""
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name} must be a tensor (PyTorch, NumPy, JAX, CuPy or DLPack), got {type(value).__name__}")
    try:
        return _from_any(value)
    except TypeError as error:
        raise TypeError(
            f"{name} must hold bf16, fp16, fp32, fp64, e4m3fn, e5m2, bool, uint8 or signed integer values, "
            f"got {type(value).__name__} of {getattr(value, 'dtype', 'an unknown dtype')}"
        ) from error
    except (ValueError, RuntimeError, BufferError) as error:
        raise ValueError(f"{name}: {error}") from error


def to_numpy(tensor: _core.Tensor) -> Array:
    import numpy as np

    array = np.from_dlpack(tensor.to_dlpack_bits())
    if tensor.dtype not in _OF_ML_DTYPES:
        return array
    import ml_dtypes

    return array.view(getattr(ml_dtypes, _OF_ML_DTYPES[tensor.dtype]))


def to_torch(tensor: _core.Tensor) -> Array:
    import torch

    if tensor.dtype in _FP8:
        return torch.utils.dlpack.from_dlpack(tensor.to_dlpack_bits()).view(getattr(torch, _FP8[tensor.dtype]))
    return torch.utils.dlpack.from_dlpack(tensor.to_dlpack())


def device_name(device: Any) -> str:
    """What a report calls a torch device."""
    return f"cuda:{sys.modules['torch'].cuda.get_device_name(device)}" if device.type == "cuda" else str(device.type)


def _to_jax(tensor: _core.Tensor, like: Array) -> Array:
    jax = sys.modules["jax"]
    with jax.enable_x64(True):  # JAX would otherwise round fp64 to fp32 without a word.
        return jax.device_put(to_numpy(tensor), next(iter(like.devices())))


def from_core(tensor: _core.Tensor, like: Array) -> Array:
    """`tensor` in the library of `like`, and on its device."""
    if is_torch(like):
        device_lacks_dtype = like.device.type == "mps" and tensor.dtype == "fp64"
        return to_torch(tensor).to("cpu" if device_lacks_dtype else like.device)
    if is_instance(like, "numpy", "ndarray"):
        return to_numpy(tensor)
    if is_instance(like, "jax", "Array"):
        return _to_jax(tensor, like)
    if is_instance(like, "cupy", "ndarray"):
        with like.device:
            return sys.modules["cupy"].asarray(to_numpy(tensor))
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(tensor.to_dlpack())
    return tensor.to_dlpack()
