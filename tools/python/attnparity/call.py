"""The arguments of one attention call, validated and brought to the core."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from attnparity import _core
from attnparity.masks import read_masks
from attnparity.operands import Operands
from attnparity.options import Options, number, require_valid, window_of
from attnparity.tensors import Array, from_core, is_torch, to_core


def backend_name(value: object, argument: str = "backend") -> str:
    if not isinstance(value, str):
        raise TypeError(f"{argument} must be a name, got {type(value).__name__}")
    return value


def name_or_path(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a name or a path, got {type(value).__name__}")
    return os.fsdecode(value)


def float_tensor(value: Array, name: str) -> _core.Tensor:
    tensor = to_core(value, name)
    if not tensor.is_float:
        raise TypeError(f"{name} must be bf16, fp16, fp32 or fp64, got {tensor.dtype}")
    return tensor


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
        operands = Operands(self.given, options, out)
        self.axes, self.inputs, self.scattered = operands.axes, operands.inputs, operands.scattered
        self.shape = operands.core.mask_shape
        self.out_dims = [*self.shape[:3], self.inputs["v"].shape[-1]]
        self._device = q.device if is_torch(q) else "cpu"
        self._has_other_derivative = False
        self.parameters: dict[str, Parameter] = {}
        """By their names in the core."""

        attn_mask = self.received(options.get("attn_mask"))
        alignment = options.get("alignment")
        self.masks = read_masks(
            {"mask_mod": options.get("mask_mod"), "attn_mask": attn_mask, "block_mask": options.get("block_mask")},
            operands.core,
            band=operands.core.band(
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
        kept, dropout_p = options.get("dropout_mask"), options.get("dropout_p")
        self.unaudited_problem = _core.Problem(operands.core, self.masks.intended(), terms).with_dropout(
            0.0 if dropout_p is None else number(dropout_p, "dropout_p"),
            None if kept is None else self.axes.one_batch(to_core(kept, "dropout_mask"), "dropout_mask"),
        )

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

    def as_given(self, result: _core.Tensor, like: str = "q") -> Array:
        """A result of the core, stored as that input is, in the library of q and on its device."""
        is_scattered = like in self.scattered
        stored = self.unaudited_problem.unpadded(f"d{like}", result) if is_scattered else self.axes.from_core(result)
        return from_core(stored, self.given["q"])

    def like_output(self, value: Array, name: str) -> _core.Tensor:
        if "q" in self.scattered:
            return self.unaudited_problem.padded(name, float_tensor(value, name))
        return self.axes.result_to_core(float_tensor(value, name), name, self.out_dims)

    def like_lse(self, value: Array) -> _core.Tensor:
        if "q" in self.scattered:
            return self.unaudited_problem.padded("lse", float_tensor(value, "lse"))
        return self.axes.lse_to_core(float_tensor(value, "lse"), self.out_dims[:3])

    def like_input(self, value: Array, name: str) -> _core.Tensor:
        """A gradient. That of an input which was broadcast is a sum, which no budget covers."""
        gradient = float_tensor(value, f"d{name}")
        if name in self.scattered:
            return self.unaudited_problem.padded(f"d{name}", gradient)
        full_shape = self.full_shape(name)
        if gradient.shape == list(getattr(self.given[name], "shape", ())) != full_shape:
            raise ValueError(
                f"d{name} cannot be judged, as {name} is broadcast from {gradient.shape} to {full_shape}: take the "
                f"gradient of {name} expanded to that shape, or give None for it"
            )
        return self.axes.result_to_core(gradient, f"d{name}", self.inputs[name].shape)

    def full_shape(self, name: str) -> list[int]:
        """The caller's shape of an input, once it is broadcast."""
        shape = self.inputs[name].shape
        return shape if name in self.scattered else self.axes.shape_of(shape)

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
