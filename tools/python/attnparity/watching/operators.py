"""Sees PyTorch's attention operators in its dispatcher. A mode would change which code runs, and so the bits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._dynamo.eval_frame import skip_code
from torch._inductor.output_code import CompiledFxGraph
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from attnparity.conventions import sdpa
from attnparity.conventions.stated import Stated
from attnparity.known_kernels import profile_of_sdpa
from attnparity.live.seen import Kind, Seen, current_handler, handled_by
from attnparity.replacing import replaced
from attnparity.tensors import is_instance
from attnparity.torch_tensors import is_plain
from attnparity.watching.swapping import Function, Hook, outside_dynamo

_aten = torch.ops.aten
_DEVICES = ("CPU", "CUDA", "XPU", "MPS")
_FUSED = ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention")
_FUSED_LAYERS = ("_native_multi_head_attention", "_transformer_encoder_layer_fwd")
# Inductor names its kernels after the operators that they replace.
_COMPILED_ATTENTION = re.compile(
    r"flex_attention|_safe_softmax|_scaled_dot_product\w*_backward|ops\.(flash_attn\w*|torch_attn)\."
)


def _is_real(x: object) -> bool:
    """A compiler traces with others. A DTensor is seen again, in its parts."""
    is_other = isinstance(x, FakeTensor | FunctionalTensor) or is_instance(x, "torch.distributed.tensor", "DTensor")
    return isinstance(x, Tensor) and not (is_other or x.is_meta or x.numel() == 0)


def dispatch(seen: Seen) -> Any:
    handler = current_handler()
    if handler is None or torch.compiler.is_compiling():
        return seen.function(seen)
    if any(hasattr(x, "shape") and not isinstance(x, Tensor) for x in seen.inputs):
        handler.hidden(f"{seen.name} on arrays that are not PyTorch's", "Wrap it in ap.checked.", is_promotable=False)
    if not all(map(_is_real, seen.inputs)):
        return seen.function(seen)
    with handled_by(None):
        if all(is_plain(x) and not x.is_nested for x in seen.inputs):
            return handler(seen)
        handler.hidden(f"{seen.name} on a subclass of Tensor", "Give it plain tensors.", is_promotable=False)
        return seen.function(seen)


def calling(function: Function) -> Callable[[Seen], Any]:
    return lambda seen: function(*seen.args, **seen.kwargs)


def _kernel(function: Function, hook: Hook) -> Function:
    enter = outside_dynamo(hook)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        return enter(function, args, kwargs)

    skip_code(kernel.__code__)
    return kernel


def _see_sdpa(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    profile = profile_of_sdpa(args[0].device)
    return dispatch(Seen("sdpa", Kind.KERNEL, sdpa.SDPA, calling(function), args, kwargs, profile=profile))


def _composite(*args: Any, **kwargs: Any) -> Any:
    return _aten.scaled_dot_product_attention.default._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _passing_on(op: Any) -> Function:
    def onward(keys: Any, *args: Any, **kwargs: Any) -> Any:
        return op.redispatch(keys.remove(DispatchKey.BackendSelect), *args, **kwargs)

    skip_code(onward.__code__)
    return onward


def _fused_hook(op: Any) -> Hook:
    def read(*args: Any, **kwargs: Any) -> Stated:
        named = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
        mask = named.get("attn_mask", named.get("attn_bias"))
        stated = sdpa.read(
            args[0],
            args[1],
            args[2],
            mask,
            named.get("dropout_p", 0),
            named.get("is_causal", False),
            named.get("scale"),
        )
        if op is _aten._scaled_dot_product_flash_attention.default:
            stated.options["alignment"] = "bottom-right"
        return stated

    def hook(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def call(seen: Seen) -> Any:
            return function(args[0], *seen.args, **seen.kwargs)

        convention, profile = replace(sdpa.SDPA, read=read), profile_of_sdpa(args[1].device)
        return dispatch(Seen("sdpa", Kind.OPERATOR, convention, call, args[1:], kwargs, profile=profile))

    return hook


def _see_fused_layer(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (handler := current_handler()) and not torch.compiler.is_compiling():
        remedy = (
            "Call torch.backends.mha.set_fastpath_enabled(False), or use ap.compare, which runs that layer in fp64."
        )
        handler.hidden("PyTorch's fused layer, the fast path of nn.MultiheadAttention", remedy, is_promotable=True)
    with handled_by(None):
        return function(*args, **kwargs)


_run_graph = CompiledFxGraph.__call__


def _see_graph(graph: Any, inputs: Any) -> Any:
    if handler := current_handler():
        handler.has_compiled = True
    if handler and _COMPILED_ATTENTION.search(graph.source_code):
        remedy = 'Compile the attention function alone, or run under torch.compiler.set_stance("force_eager").'
        handler.hidden("a compiled graph", remedy, is_promotable=False)
    return _run_graph(graph, inputs)


skip_code(_composite.__code__)


@contextmanager
def operators_seen() -> Iterator[None]:
    if CompiledFxGraph.__call__ is _see_graph:
        yield
        return
    with torch.library._scoped_library("aten", "IMPL") as library, replaced(CompiledFxGraph, "__call__", _see_graph):
        # Below autocast, so the arguments are those that the kernel gets. Inference mode skips autograd's keys.
        for key in (*_DEVICES, *(f"Autograd{device}" for device in _DEVICES)):
            library.impl("scaled_dot_product_attention", _kernel(_composite, _see_sdpa), key)
        for name in (*(f"_scaled_dot_product_{kernel}" for kernel in _FUSED), *_FUSED_LAYERS):
            op = getattr(_aten, name).default
            hook = _see_fused_layer if name in _FUSED_LAYERS else _fused_hook(op)
            library.impl(name, _kernel(_passing_on(op), hook), "BackendSelect", with_keyset=True)
        yield
