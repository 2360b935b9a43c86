"""Finds the tensors in what a run returns."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from attnparity.tensors import is_instance
from attnparity.torch_tensors import unwrapped


def _parts(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping | SimpleNamespace):
        value = value if isinstance(value, Mapping) else vars(value)
        for key, item in value.items():
            yield from _parts(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list) and value and all(type(item) in (int, float) for item in value):
        yield name or "the output", torch.tensor(value, dtype=torch.float64 if float in map(type, value) else None)
    elif isinstance(value, tuple | list):
        for place, item in enumerate(value):
            yield from _parts(item, f"{name or 'output'}[{place}]")
    elif value is not None:
        yield name or "the output", value


def _as_tensor(value: Any) -> Tensor | None:
    if isinstance(value, str):
        return torch.tensor(list(map(ord, value)), dtype=torch.int64)
    if isinstance(value, numbers.Real):
        return (
            torch.tensor(int(value))
            if isinstance(value, numbers.Integral)
            else torch.tensor(float(value), dtype=torch.float64)
        )
    if is_instance(value, "numpy", "ndarray") and value.dtype.kind in "biufc":
        return torch.from_numpy(
            value.astype("int64" if value.dtype.kind == "u" else value.dtype.newbyteorder("="), "C")
        )
    if is_instance(value, "jax", "Array"):
        return from_dlpack(value).clone()
    return unwrapped(value).detach() if isinstance(value, Tensor) else None


def outputs_in(returned: Any) -> tuple[dict[str, Tensor], dict[str, bool]]:
    """Copies on the host, by name, and what cannot be read: for each, whether it is a cache, whose form is its own."""
    outputs, others = {}, {}
    for name, value in _parts(returned, ""):
        if (tensor := _as_tensor(value)) is None:
            others[f"{name} (a {type(value).__name__})"] = "Cache" in type(value).__name__
            continue
        tensor = tensor.to_padded_tensor(0) if tensor.is_nested else tensor.to_dense()
        tensor = tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor
        tensor = tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        outputs[name] = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return outputs, others
