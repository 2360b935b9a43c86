"""What each of ATen's operations does to a Symbol. Those that are not here are decomposed into these, or refused."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from attnparity.tracing.graph import Graph, Untraceable
from attnparity.tracing.symbols import Part, Symbol, graph_of, nodes_of

_FUNCTIONS = (
    "abs exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan atan sinh cosh tanh sigmoid erf floor ceil round "
    "trunc relu logical_not"
)
_TRUNCATED = "where(({0} < 0) ^ ({1} < 0), -(abs({0}) // abs({1})), abs({0}) // abs({1}))"
_ARITHMETIC = {name: name + "({})" for name in _FUNCTIONS.split()} | {
    "add": "{} + {}",
    "sub": "{} - {}",
    "rsub": "{1} - {0}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "floor_divide": "{} // {}",
    "remainder": "{} % {}",
    "fmod": "{0} - " + _TRUNCATED + " * {1}",
    "pow": "{} ** {}",
    "neg": "-{}",
    "reciprocal": "1 / {}",
    "minimum": "minimum({}, {})",
    "maximum": "maximum({}, {})",
    "clamp_min": "maximum({}, {})",
    "clamp_max": "minimum({}, {})",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "bitwise_not": "~{}",
    "logical_and": "logical_and({}, {})",
    "logical_or": "logical_or({}, {})",
    "logical_xor": "logical_xor({}, {})",
    "__lshift__": "{} << {}",
    "__rshift__": "{} >> {}",
    "bitwise_left_shift": "{} << {}",
    "bitwise_right_shift": "{} >> {}",
}
# At its bound a clamp has the slope 1, and a maximum a half.
_CLAMPS = {"clamp_min": "where({0} < {1}, {1}, {0})", "clamp_max": "where({0} > {1}, {1}, {0})"}
_COMPARISONS = {
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "ge": "{} >= {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
}
_REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": torch.add,
    "prod": torch.mul,
    "any": torch.logical_or,
    "all": torch.logical_and,
    "amax": torch.maximum,
    "amin": torch.minimum,
}
_REARRANGEMENTS = (
    "view _unsafe_view select slice unsqueeze squeeze expand permute transpose t unbind split split_with_sizes stack "
    "cat flip roll repeat clone detach alias lift_fresh"
)
_FACTORIES = "new_ones new_zeros new_full new_empty ones_like zeros_like full_like empty_like"
_IN_OTHER_WORDS: dict[str, Callable[..., Any]] = {
    "dot": lambda a, b: (_widened(a) * _widened(b)).sum().to(a.dtype),
    "mean": lambda x, dim=None, keepdim=False: (
        (total := _widened(x).sum(dim, keepdim)).div(x.numel() // total.numel()).to(x.dtype)
    ),
    "log_sigmoid_forward": lambda x: (torch.where(x < 0, x - x.exp().log1p(), -(-x).exp().log1p()), x),  # No kink at 0.
    "isnan": lambda x: x != x,
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "clamp": lambda x, low=None, high=None: _clamped(x, low, high),
    "convert_element_type": lambda x, dtype: x.to(dtype),
}


def run(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = op.overloadpacket.__name__
    if name == "_local_scalar_dense":
        raise Untraceable(
            "it takes a Python value from an argument (`if`, `and`, `or`, `item`, `int`): use torch.where"
        )
    if op.namespace in ("aten", "prims") and (result := _known(op, name, args, kwargs)) is not NotImplemented:
        return result
    try:
        if (result := _decomposed(op, args, kwargs)) is not NotImplemented:
            return result
    except Untraceable as error:
        raise Untraceable(f"it calls {op.namespace}.{name}, and so {error}") from None
    raise Untraceable(f"it calls {op.namespace}.{name}, which expressions do not have")


def _known(op: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    graph = graph_of([args, kwargs])
    if "out" in kwargs:
        return NotImplemented
    if op._schema.is_mutable:
        return _in_place(op, name, args, kwargs)
    if name in _IN_OTHER_WORDS and not kwargs:
        return _IN_OTHER_WORDS[name](*args)
    if name in _FACTORIES.split():
        return op(*_stand_ins(args, whole=True), **{**kwargs, "device": "cpu"}).to(graph.device)
    if name in _REARRANGEMENTS.split():
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in tree_leaves(args) if isinstance(x, Tensor)])
        moved = op(*tree_map_only(Tensor, lambda x: nodes_of(graph, x, dtype).contiguous(), args), **kwargs)
        results = tree_map_only(Tensor, lambda nodes: Symbol(graph, nodes, dtype), moved)
        for symbol in tree_leaves([args[0], results]) if op.is_view and name != "detach" else ():
            symbol.shares_memory = True
        return results
    if name == "embedding" and len(args) == 2 and args[1].ndim == 0 and not isinstance(args[0], Symbol):
        return Symbol(graph, Part.whole(args[0]).indexed(graph, args[1:]), args[0].dtype)
    if name == "_to_copy":
        dtype = kwargs.get("dtype", args[0].dtype)
        return Symbol(graph, nodes_of(graph, args[0], dtype), dtype)
    if name in _REDUCTIONS or (name in ("max", "min") and len(args) == 1):
        return _reduced(graph, op, name if name in _REDUCTIONS else "a" + name, args, kwargs)
    if name in _COMPARISONS:
        return _pointwise(graph, _COMPARISONS[name], args, torch.result_type(*_stand_ins(args)), torch.bool)
    if name in _ARITHMETIC or name == "where":
        return _arithmetic(graph, op, name, args, kwargs)
    return NotImplemented


def _decomposed(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    from torch._decomp import decomposition_table

    if op in decomposition_table:
        return decomposition_table[op](*args, **kwargs)
    for_every_device = torch._C.DispatchKey.CompositeExplicitAutograd
    if op.namespace not in ("aten", "prims") and op.has_kernel_for_dispatch_key(for_every_device):
        return op._op_dk(for_every_device, *args, **kwargs)  # A custom operator is what its Python code does.
    return op.decompose(*args, **kwargs)


def _stand_ins(args: Sequence[Any], *, whole: bool = False) -> Any:
    """Real tensors, on which torch shows what dtype and shape it would give."""
    return tree_map_only(
        Tensor, lambda x: torch.ones(x.shape if whole else [1] * min(x.ndim, 1), dtype=x.dtype, device="cpu"), args
    )


def _pointwise(
    graph: Graph, form: str, args: Sequence[Any], computes_in: torch.dtype, dtype: torch.dtype, conditions: int = 0
) -> Symbol:
    operands = [nodes_of(graph, x, None if place < conditions else computes_in) for place, x in enumerate(args)]
    operands = list(torch.broadcast_tensors(*operands))  # type: ignore[no-untyped-call]
    nodes = [graph.add(form, *at) for at in zip(*(x.flatten().tolist() for x in operands), strict=True)]
    return Symbol(graph, graph.ids(nodes, operands[0].shape), dtype)


def _arithmetic(graph: Graph, op: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    options = dict(kwargs)
    if name == "rsub" and len(args) == 3:
        *args, options["alpha"] = args
    if (alpha := options.pop("alpha", 1)) != 1:
        return op(args[0] * alpha, args[1]) if name == "rsub" else op(args[0], args[1] * alpha)
    mode = options.pop("rounding_mode", None)
    if options:
        return NotImplemented
    dtype = op(*_stand_ins(args), **({} if mode is None else {"rounding_mode": mode})).dtype
    if name in _CLAMPS and dtype.is_floating_point:
        return _pointwise(graph, _CLAMPS[name], args, dtype, dtype)
    if name == "where":
        return _pointwise(graph, "where({}, {}, {})", args, dtype, dtype, conditions=1)
    return _pointwise(
        graph, {None: _ARITHMETIC[name], "floor": "{} // {}", "trunc": _TRUNCATED}[mode], args, dtype, dtype
    )


def _in_place(op: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    target, functional = args[0], name.replace("__i", "__") if name.startswith("__") else name.removesuffix("_")
    if not isinstance(target, Symbol) or target.ndim > 0 or target.shares_memory:
        raise Untraceable(f"it calls {op.namespace}.{name}, which would change a tensor that it has captured or sliced")
    if not hasattr(torch.ops.aten, functional):
        return NotImplemented
    target.content = nodes_of(target.graph, getattr(torch.ops.aten, functional)(*args, **kwargs), target.dtype)
    return target


def _widened(x: Tensor) -> Tensor:
    """torch sums 16-bit numbers in fp32."""
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


def _clamped(x: Tensor, low: Any, high: Any) -> Tensor:
    x = x if low is None else x.clamp_min(low)
    return x if high is None else x.clamp_max(high)


def _reduced(graph: Graph, op: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
    x, like = args[0], op(*_stand_ins(args, whole=True), **kwargs)
    dims = args[1] if len(args) > 1 else None
    axes = [axis % max(x.ndim, 1) for axis in ([dims] if isinstance(dims, int) else dims or range(x.ndim))][: x.ndim]
    wide = _widened(x.to(like.dtype))
    nodes = nodes_of(graph, wide).movedim(axes, list(range(len(axes)))).reshape(-1, math.prod(like.shape))
    total = functools.reduce(_REDUCTIONS[name], [Symbol(graph, row, wide.dtype) for row in nodes])
    return Symbol(graph, nodes_of(graph, total, like.dtype).reshape(like.shape), like.dtype)
