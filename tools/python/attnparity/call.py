"""The arguments of one attention call, validated and brought to the core."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from attnparity import _core
from attnparity.masks import MaskSource, read_masks
from attnparity.tensors import Array, from_core, is_torch, to_core

_CASE_NAME = "call"
_CORE_LAYOUT = "bhsd"


@dataclass(frozen=True)
class Options:
    """The keywords that say what a call computes. `attnparity.check` describes them."""

    attn_mask: MaskSource
    mask_mod: MaskSource
    block_mask: MaskSource
    mask_tensors: Mapping[str, Array] | None
    is_causal: bool
    scale: float | None
    softcap: float | None
    sinks: Array | None
    alibi_slopes: Array | None
    enable_gqa: bool
    layout: str

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Options:
        """Picks them out of a function's arguments."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})


def _number(value: Any, name: str) -> float | None:
    if value is None:
        return None
    try:
        if not isinstance(value, str | bytes | bool):
            return float(value)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise TypeError(f"{name} must be one number, got {type(value).__name__}")


def _row_count(value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"sample_rows must be an integer or None, got {type(value).__name__}")
    if not 1 <= int(value) < 2**63:
        raise ValueError(f"sample_rows must be from 1 to 2**63 - 1, got {value}")
    return int(value)


def name_or_path(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a name or a path, got {type(value).__name__}")
    return os.fsdecode(value)


def named_gradients(dout: Array | None, grads: Sequence[Array | None] | None) -> dict[str, Array | None]:
    """By their names in a dump. Either without the other is refused, as it would pass unjudged."""
    if grads is None:
        if dout is not None:
            raise ValueError("grads must be (dq, dk, dv) when dout is given, got None")
        return {}
    if not isinstance(grads, Sequence) or len(grads) != 3:
        size = f" of length {len(grads)}" if isinstance(grads, Sequence) else ""
        raise TypeError(f"grads must be (dq, dk, dv), got {type(grads).__name__}{size}")
    if all(gradient is None for gradient in grads):
        raise ValueError("grads must hold at least one gradient, got only None: has backward() been called?")
    if dout is None:
        raise ValueError("dout must be given with grads: it is the gradient that was passed to backward()")
    return {"dout": dout, **dict(zip(("dq", "dk", "dv"), grads, strict=True))}


def _floats(values: Mapping[str, Array | None]) -> dict[str, _core.Tensor]:
    return {name: _float_tensor(value, name) for name, value in values.items() if value is not None}


def _float_tensor(value: Array, name: str) -> _core.Tensor:
    tensor = to_core(value, name)
    if not tensor.is_float:
        raise TypeError(f"{name} must be bf16, fp16, fp32 or fp64, got {tensor.dtype}")
    return tensor


def _rearranged(tensor: _core.Tensor, source: str, target: str) -> _core.Tensor:
    return tensor.permuted([source.index(axis) for axis in target])


def _read_inputs(values: Mapping[str, Array], layout: str) -> list[_core.Tensor]:
    """q, k and v as bhsd, with a batch or head count of 1 broadcast as PyTorch does."""
    if layout not in _core.LAYOUTS:
        raise ValueError(f"layout must be one of {', '.join(_core.LAYOUTS)}, got {layout!r}")
    inputs: list[_core.Tensor] = []
    for name, value in values.items():
        tensor = _float_tensor(value, name)
        if len(tensor.shape) != 4 or 0 in tensor.shape:
            raise ValueError(f"{name} must have 4 axes ({layout}), none of size 0, got shape {tensor.shape}")
        inputs.append(_rearranged(tensor, layout, _CORE_LAYOUT))
    batch = max(tensor.shape[0] for tensor in inputs)
    kv_heads = max(tensor.shape[1] for tensor in inputs[1:])
    return [
        tensor.broadcast_to([batch if b == 1 else b, kv_heads if h == 1 else h, *rest])
        for tensor in inputs
        for b, h, *rest in [tensor.shape]
    ]


def _mask_shape(inputs: list[_core.Tensor], options: Options) -> list[int]:
    try:
        shape = _core.mask_shape(*inputs)
    except _core.InputError as error:
        raise _core.InputError(f"{error} (read with layout={options.layout!r})") from None
    kv_heads = inputs[1].shape[1]
    if not options.enable_gqa and kv_heads not in (1, shape[1]):
        raise ValueError(f"k must have q's head count ({shape[1]}) unless enable_gqa is true, got {kv_heads}")
    return shape


class Call:
    def __init__(self, q: Array, k: Array, v: Array, options: Options) -> None:
        if not (isinstance(options.is_causal, int) or type(options.is_causal).__name__ in ("bool", "bool_")):
            raise TypeError(f"is_causal must be True or False, got {type(options.is_causal).__name__}")
        if not isinstance(options.mask_tensors, Mapping | None):
            raise TypeError(f"mask_tensors must map names to tensors, got {type(options.mask_tensors).__name__}")
        self._given = {"q": q, "k": k, "v": v}
        self._layout = options.layout
        self._inputs = _read_inputs(self._given, options.layout)
        self._terms = _floats({"sinks": options.sinks, "alibi_slopes": options.alibi_slopes})
        self._scale = _number(options.scale, "scale")
        self._softcap = _number(options.softcap, "softcap")
        self._masks = read_masks(
            {"mask_mod": options.mask_mod, "attn_mask": options.attn_mask, "block_mask": options.block_mask},
            _mask_shape(self._inputs, options),
            is_causal=bool(options.is_causal),
            mask_tensors=options.mask_tensors or {},
            device=q.device if is_torch(q) else "cpu",
        )
        if self._masks.bias is not None:
            self._terms["bias"] = self._masks.bias

    def problem(self) -> _core.Problem:
        """For computing an output, where there is no report in which masks could be shown to disagree."""
        self._masks.require_agreement()
        q, k, v = self._inputs
        return _core.Problem(
            q,
            k,
            v,
            mask=self._masks.intended(),
            scale=self._scale,
            softcap=self._softcap,
            alibi_slopes=self._terms.get("alibi_slopes"),
            bias=self._terms.get("bias"),
            sinks=self._terms.get("sinks"),
        )

    def as_given(self, out: _core.Tensor) -> Array:
        """A bhsd result in the layout and library of q, and on its device."""
        return from_core(_rearranged(out, _CORE_LAYOUT, self._layout).contiguous(), self._given["q"])

    def as_bhsd(self, value: Array, name: str) -> _core.Tensor:
        return _rearranged(_float_tensor(value, name), self._layout, _CORE_LAYOUT)

    def check(
        self, out: Array, others: Mapping[str, Array | None], profile: str, sample_rows: int | None
    ) -> _core.Report:
        """Judges the call as a dump, which also holds `others`, so that it is told all that a file would be."""
        masks = self._masks
        tensors = {"out": _float_tensor(out, "out"), **_floats(others), **self._terms}
        for name, tensor in zip("qkv", self._inputs, strict=True):
            tensors[name] = _rearranged(tensor, _CORE_LAYOUT, self._layout)
            self._refuse_summed_gradient(name, tensors)
        saved = masks.forms[0].saved if masks.forms else None
        if isinstance(saved, _core.Tensor):
            tensors["mask"] = saved
        report = _core.check_tensors(
            _CASE_NAME,
            tensors,
            mask=saved if isinstance(saved, str) else None,
            mask_name=masks.forms[0].name if masks.forms else "",
            is_causal=masks.causal is not None,
            scale=self._scale,
            softcap=self._softcap,
            layout=self._layout,
            profile=profile,
            sample_rows=_row_count(sample_rows),
        )
        intended = masks.intended()
        if intended is not None and len(masks.forms) > 1:
            description = f"{masks.forms[0].name}, by which the output is judged"
            report.add_mask_audit(_CASE_NAME, description, intended, masks.comparisons())
        for note in masks.notes:
            report.add_note(note)
        return report

    def _refuse_summed_gradient(self, name: str, tensors: Mapping[str, _core.Tensor]) -> None:
        """The gradient of an input that was broadcast is a sum, which no budget covers."""
        gradient, full_shape = tensors.get(f"d{name}"), tensors[name].shape
        if gradient is not None and gradient.shape == to_core(self._given[name], name).shape != full_shape:
            raise ValueError(
                f"d{name} cannot be judged, as {name} is broadcast from {gradient.shape} to {full_shape}: take the "
                f"gradient of {name} expanded to that shape, or give None for it"
            )
