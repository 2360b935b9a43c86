"""The arguments of one attention call, validated and brought to the core."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from attnparity import _core
from attnparity.axes import Axes
from attnparity.masks import MaskSource, read_masks
from attnparity.tensors import Array, from_core, is_torch, to_core

_CASE_NAME = "call"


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


def _gradients(dout: Array | None, grads: Sequence[Array | None] | None) -> Sequence[Array | None]:
    """Either without the other is refused, as it would pass unjudged."""
    if grads is None:
        if dout is not None:
            raise ValueError("grads must be (dq, dk, dv) when dout is given, got None")
        return [None] * 3
    if not isinstance(grads, Sequence) or len(grads) != 3:
        size = f" of length {len(grads)}" if isinstance(grads, Sequence) else ""
        raise TypeError(f"grads must be (dq, dk, dv), got {type(grads).__name__}{size}")
    if all(gradient is None for gradient in grads):
        raise ValueError("grads must hold at least one gradient, got only None: has backward() been called?")
    if dout is None:
        raise ValueError("dout must be given with grads: it is the gradient that was passed to backward()")
    return grads


def _float_tensor(value: Array, name: str) -> _core.Tensor:
    tensor = to_core(value, name)
    if not tensor.is_float:
        raise TypeError(f"{name} must be bf16, fp16, fp32 or fp64, got {tensor.dtype}")
    return tensor


def _broadcast(inputs: Sequence[_core.Tensor]) -> list[_core.Tensor]:
    """A batch or head count of 1, as PyTorch does."""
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


def _as_the_kernel_gets_them(q: Array, out: Array | None) -> Callable[[Array], Array]:
    """Under autocast, the inputs are what it makes of them, unless `out` shows a kernel that took no notice of it."""
    if not is_torch(q):
        return lambda value: value
    from attnparity.torch_tensors import as_autocast_makes_it, autocast_dtype, unwrapped

    dtype = autocast_dtype(q.device)
    if out is not None and getattr(out, "dtype", None) != dtype:
        dtype = None
    return lambda value: as_autocast_makes_it(unwrapped(value), dtype) if is_torch(value) else value


@dataclass(frozen=True)
class Results:
    """What a kernel gave, and how it is to be judged. `attnparity.check` describes them."""

    out: Array
    lse: Array | None
    dout: Array | None
    grads: Sequence[Array | None] | None
    profile: object
    out_dtype: object
    sample_rows: object


class Call:
    def __init__(self, q: Array, k: Array, v: Array, options: Options, out: Array | None = None) -> None:
        if not (isinstance(options.is_causal, int) or type(options.is_causal).__name__ in ("bool", "bool_")):
            raise TypeError(f"is_causal must be True or False, got {type(options.is_causal).__name__}")
        if not isinstance(options.mask_tensors, Mapping | None):
            raise TypeError(f"mask_tensors must map names to tensors, got {type(options.mask_tensors).__name__}")
        self._received = _as_the_kernel_gets_them(q, out)
        self.given = {name: self._received(value) for name, value in {"q": q, "k": k, "v": v}.items()}
        self.options = options = replace(options, attn_mask=self._received(options.attn_mask))
        tensors = {name: _float_tensor(value, name) for name, value in self.given.items()}
        self._axes = Axes(tensors, options.layout)
        self._inputs = _broadcast([self._axes.input_to_core(tensor, name) for name, tensor in tensors.items()])
        self._masks = read_masks(
            {"mask_mod": options.mask_mod, "attn_mask": options.attn_mask, "block_mask": options.block_mask},
            _mask_shape(self._inputs, options),
            is_causal=bool(options.is_causal),
            mask_tensors=options.mask_tensors or {},
            device=q.device if is_torch(q) else "cpu",
            read_tensor=lambda value, name: self._axes.one_batch(to_core(value, name), name),
        )
        self._problem = _core.Problem(
            self._inputs[0],
            self._inputs[1],
            self._inputs[2],
            mask=self._masks.intended(),
            scale=_number(options.scale, "scale"),
            softcap=_number(options.softcap, "softcap"),
            alibi_slopes=self._per_head(options.alibi_slopes, "alibi_slopes"),
            bias=self._masks.bias,
            sinks=self._per_head(options.sinks, "sinks"),
        )
        self._out_dims = [*self._inputs[0].shape[:3], self._inputs[2].shape[3]]

    def problem(self) -> _core.Problem:
        """For computing an output, where there is no report in which masks could be shown to disagree."""
        self._masks.require_agreement()
        return self._problem

    def as_given(self, result: _core.Tensor) -> Array:
        """A result of the core with the axes and library of q, and on its device."""
        return from_core(self._axes.from_core(result), self.given["q"])

    def like_output(self, value: Array, name: str) -> _core.Tensor:
        return self._axes.result_to_core(_float_tensor(value, name), name, self._out_dims)

    def check(self, results: Results) -> _core.Report:
        masks, problem = self._masks, self._problem
        gradients = zip("qkv", self._inputs, _gradients(results.dout, results.grads), strict=True)
        if results.dout is not None:
            problem = problem.with_dout(self.like_output(self._received(results.dout), "dout"))
        lse = results.lse
        report = _core.check(
            problem,
            self.like_output(results.out, "out"),
            lse=None if lse is None else self._axes.lse_to_core(_float_tensor(lse, "lse"), self._out_dims[:3]),
            gradients=[self._gradient(name, tensor, value) for name, tensor, value in gradients],
            description=_core.describe_call(
                problem, self.options.scale is not None, self._axes.layout, masks.describe()
            ),
            profile=name_or_path(results.profile, "profile"),
            out_dtype=None if results.out_dtype is None else str(results.out_dtype),
            sample_rows=_row_count(results.sample_rows),
        )
        intended = masks.intended()
        if intended is not None and len(masks.forms) > 1:
            description = f"{masks.forms[0].name}, by which the output is judged"
            report.add_mask_audit(_CASE_NAME, description, intended, masks.comparisons())
        for note in masks.notes + self._doubts_on_layout():
            report.add_note(note)
        return report

    def _per_head(self, value: Array | None, name: str) -> _core.Tensor | None:
        return None if value is None else self._axes.one_batch(_float_tensor(value, name), name, 1)

    def _gradient(self, name: str, tensor: _core.Tensor, value: Array | None) -> _core.Tensor | None:
        """That of an input which was broadcast is a sum, which no budget covers."""
        if value is None:
            return None
        gradient, full_shape = _float_tensor(value, f"d{name}"), self._axes.shape_of(tensor.shape)
        if gradient.shape == list(getattr(self.given[name], "shape", ())) != full_shape:
            raise ValueError(
                f"d{name} cannot be judged, as {name} is broadcast from {gradient.shape} to {full_shape}: take the "
                f"gradient of {name} expanded to that shape, or give None for it"
            )
        return self._axes.result_to_core(gradient, f"d{name}", tensor.shape)

    def _doubts_on_layout(self) -> list[str]:
        """Plain self-attention fits every layout, so a wrong default can show only as an unlikely shape."""
        q, k, _ = self._inputs
        batch, heads, length, _ = k.shape
        if self._axes.layout != "bhsd" or max(batch, heads) <= length or q.shape[2] % length:
            return []
        return [
            f"{_CASE_NAME}: read as bhsd, k has batch {batch}, {heads} heads and length {length}; if that is wrong, "
            'give layout="bshd" or layout="sbhd".'
        ]
