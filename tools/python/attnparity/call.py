"""The arguments of one attention call, validated and brought to the core."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attnparity import _core
from attnparity.axes import Axes
from attnparity.masks import read_masks
from attnparity.options import Options, number, require_valid, window_of
from attnparity.tensors import Array, from_core, is_torch, to_core


def name_or_path(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a name or a path, got {type(value).__name__}")
    return os.fsdecode(value)


def float_tensor(value: Array, name: str) -> _core.Tensor:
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
        raise _core.InputError(f"{error} (read with layout={options.get('layout', 'bhsd')!r})") from None
    kv_heads = inputs[1].shape[1]
    if not options.get("enable_gqa", True) and kv_heads not in (1, shape[1]):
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
class Parameter:
    """A tensor that the scores depend on."""

    keyword: str
    """What the caller knows it by."""
    given: Array
    core: _core.Tensor

    def gradient_shape(self) -> list[int]:
        """In the core, where all batch axes are one."""
        if math.prod(self.core.shape) != math.prod(self.given.shape):
            raise ValueError(f"{self.keyword} has no gradient here: expand it along all the batch axes, or along none")
        return self.core.shape


class Call:
    """With `keeps_bias`, an additive mask is a bias even if it only hides keys, so that it has a gradient."""

    def __init__(
        self, q: Array, k: Array, v: Array, options: Options, out: Array | None = None, *, keeps_bias: bool = False
    ) -> None:
        require_valid(options)
        self.options = options
        self.received = _as_the_kernel_gets_them(q, out)
        self.given = {name: self.received(value) for name, value in {"q": q, "k": k, "v": v}.items()}
        tensors = {name: float_tensor(value, name) for name, value in self.given.items()}
        self.axes = Axes(tensors, options.get("layout", "bhsd"))
        inputs = _broadcast([self.axes.input_to_core(tensor, name) for name, tensor in tensors.items()])
        self.inputs = dict(zip("qkv", inputs, strict=True))
        self.out_dims = [*inputs[0].shape[:3], inputs[2].shape[3]]
        self.shape = _mask_shape(inputs, options)
        self._device = q.device if is_torch(q) else "cpu"
        self._has_other_derivative = False
        self.parameters: dict[str, Parameter] = {}
        """By their names in the core."""

        attn_mask = self.received(options.get("attn_mask"))
        alignment = options.get("alignment")
        self.masks = read_masks(
            {"mask_mod": options.get("mask_mod"), "attn_mask": attn_mask, "block_mask": options.get("block_mask")},
            self.shape,
            band=_core.Mask.band(
                self.shape,
                bool(options.get("is_causal")),
                window_of(options),
                "top-left" if alignment is None else alignment,
            ),
            mask_tensors=options.get("mask_tensors") or {},
            device=self._device,
            read_tensor=lambda value, name: self.axes.one_batch(to_core(value, name), name),
            keeps_bias=keeps_bias or _is_trained(attn_mask),
        )
        if self.masks.bias is not None:
            self.parameters["bias"] = Parameter("attn_mask", attn_mask, self.masks.bias)
        terms = self._terms(options)
        self.unaudited_problem = _core.Problem(inputs[0], inputs[1], inputs[2], self.masks.intended(), terms)

    def problem(self) -> _core.Problem:
        """For computing an output, where there is no report in which masks could be shown to disagree."""
        self.masks.require_agreement()
        return self.unaudited_problem

    def require_derivative(self) -> None:
        if self._has_other_derivative:
            raise ValueError(
                "score_mod has no gradients here: an autograd.Function or no_grad gives it another derivative than "
                "that of its values. Write that part with detach()"
            )

    def with_dout(self, problem: _core.Problem, dout: Array) -> _core.Problem:
        self.require_derivative()
        return problem.with_dout(self.like_output(self.received(dout), "dout"))

    def as_given(self, result: _core.Tensor) -> Array:
        """A result of the core with the axes and library of q, and on its device."""
        return from_core(self.axes.from_core(result), self.given["q"])

    def like_output(self, value: Array, name: str) -> _core.Tensor:
        return self.axes.result_to_core(float_tensor(value, name), name, self.out_dims)

    def _terms(self, options: Mapping[str, Any]) -> dict[str, float | _core.Tensor | _core.ScoreMod]:
        terms: dict[str, float | _core.Tensor | _core.ScoreMod] = {}
        for name, axes in _core.plain_terms().items():
            if (value := options.get(name)) is None:
                continue
            if axes is None:
                terms[name] = number(value, name)
            else:
                tensor = self.axes.one_batch(float_tensor(value, name), name, len(axes.removeprefix("b")))
                self.parameters[name] = Parameter(name, value, tensor)
        terms |= {name: parameter.core for name, parameter in self.parameters.items()}
        if options.get("score_mod") is not None:
            terms["score_mod"] = self._score_mod(options["score_mod"])
        return terms

    def _score_mod(self, score_mod: object) -> _core.ScoreMod:
        if isinstance(score_mod, str):
            source = score_mod
            named = {**(self.options.get("mask_tensors") or {}), **(self.options.get("score_tensors") or {})}
        elif callable(score_mod):
            from attnparity.tracing import trace_score_mod

            traced = trace_score_mod(score_mod, self._device, taken={"q", "k", "v", *self.parameters})
            source, named, self._has_other_derivative = traced.source, traced.tensors, traced.has_other_derivative
        else:
            raise TypeError(f"score_mod must be a function or an expression, got {type(score_mod).__name__}")
        tensors = {name: to_core(value, f"the score_mod's {name}") for name, value in named.items()}
        # Each element of an expanded tensor has a gradient of its own.
        tensors |= {name: tensors[name].contiguous() for name, value in named.items() if _is_trained(value)}
        compiled = _core.ScoreMod(self.shape, source, tensors)
        for name, tensor in compiled.tensors.items():
            if name in self.parameters or name in self.inputs:
                raise ValueError(f"the score_mod's tensor {name!r} has the name of another tensor of the call")
            if tensor.is_float:
                self.parameters[name] = Parameter(name, named[name], tensor)
        return compiled


def _is_trained(value: Array) -> bool:
    return is_torch(value) and bool(value.requires_grad)
