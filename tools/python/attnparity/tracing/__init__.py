"""Traces FlexAttention's functions into expressions, by calling them once on tensors that only record."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch

from attnparity.tracing.graph import Graph, Untraceable
from attnparity.tracing.symbols import Symbol, nodes_of


@dataclass(frozen=True)
class Traced:
    source: str
    tensors: dict[str, torch.Tensor]
    """Those that the expression names."""
    has_other_derivative: bool = False
    """Autograd gives the function another derivative than the expression has."""


_INDICES = dict.fromkeys(("b", "h", "q_idx", "kv_idx"), torch.int64)
_STEP = 2**-8


def trace_mask_mod(mask_mod: Callable[..., Any], device: Any) -> Traced:
    return _trace(mask_mod, _INDICES, device, ())


def trace_score_mod(score_mod: Callable[..., Any], device: Any, taken: Collection[str]) -> Traced:
    """No tensor gets one of the names that are `taken`."""
    try:
        return _trace(score_mod, {"score": torch.float32} | _INDICES, device, taken)
    except Untraceable as error:
        raise ValueError(f"score_mod cannot be traced: {error}") from None
    except Exception as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"score_mod(score, b, h, q_idx, kv_idx) failed: {error}") from error


def _trace(
    function: Callable[..., Any], arguments: dict[str, torch.dtype], device: Any, taken: Collection[str]
) -> Traced:
    graph = Graph(function, torch.device(device), taken)
    symbols = [Symbol(graph, graph.ids([graph.argument(name)], ()), dtype) for name, dtype in arguments.items()]
    with torch.autocast(graph.device.type, enabled=False), torch.enable_grad():
        result = function(*symbols)
    if not isinstance(result, torch.Tensor) or result.numel() != 1:
        shape = f" of shape {list(result.shape)}" if isinstance(result, torch.Tensor) else ""
        raise TypeError(f"it must return a tensor of one element, got a {type(result).__name__}{shape}")
    source = graph.source(int(nodes_of(graph, result)))
    has_other_derivative = "score" in arguments and graph.left_autograd and not _slope_is_true(function, graph.device)
    return Traced(source, graph.tensors, has_other_derivative)


def _slope_is_true(score_mod: Callable[..., Any], device: torch.device) -> bool:
    """Whether autograd's slope in the score is that of the function's values, at a few scores of the first pair."""
    with torch.inference_mode(False), torch.enable_grad():
        indices = [torch.zeros((), dtype=torch.int64, device=device)] * 4
        for value in (-2.3, -0.6, 0.35, 1.7):
            score = torch.tensor(value, device=device, requires_grad=True)
            result = score_mod(score * 1, *indices)
            slope = (
                torch.autograd.grad(result, score, materialize_grads=True)[0] if result.requires_grad else 0 * result
            )
            secant = (score_mod(score + _STEP, *indices) - score_mod(score - _STEP, *indices)) / (2 * _STEP)
            if secant.isfinite() and not torch.isclose(slope.float(), secant.float(), rtol=_STEP, atol=_STEP / 4):
                return False
    return True
