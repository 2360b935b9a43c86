"""Has torch.compile write the Triton kernels that it writes for an A100, FlexAttention's among them.

To PyTorch the tensors are on the CPU, so it would write C++. All that is changed here is private to PyTorch.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import _triton

from attnparity.emulating.cuda_queries import PROPERTIES
from attnparity.emulating.emulation import CAPABILITY, current, of_this_thread
from attnparity.extras import install_line
from attnparity.replacing import replaced

_FITTING_TORCH = "2.13"
"""Another release may choose by the device in further places, and so run a kernel that no GPU would."""
_CONFIG = {
    "cpu_backend": "triton",
    "use_static_cuda_launcher": False,
    "compile_threads": 1,  # Its worker processes are not emulated.
    "triton.cudagraphs": False,
    "dynamic_scale_rblock": False,
    **dict.fromkeys(["max_autotune", "max_autotune_pointwise", "coordinate_descent_tuning"], False),
}
_ON_A_GPU = SimpleNamespace(device=torch.device("cuda"))

_flex: Any = import_module("torch.nn.attention.flex_attention")
_real_kernel_options = getattr(_flex, "_apply_kernel_options", None)


def _any_device(*_: object) -> None:
    """PyTorch's own refuses gradients on a CPU."""


def _kernel_options(query: object, key: object, value: object, *others: Any, **keywords: Any) -> Any:
    """For CPU tensors the kernel would not write the LSE, which the backward pass reads."""
    assert _real_kernel_options is not None
    return _real_kernel_options(_ON_A_GPU, _ON_A_GPU, _ON_A_GPU, *others, **keywords)


def _asking_an_a100(function: Callable[..., Any]) -> Callable[..., Any]:
    def ask(*arguments: Any) -> Any:
        with (
            replaced(torch.cuda, "get_device_capability", lambda *_: CAPABILITY),
            replaced(torch.cuda, "get_device_properties", lambda *_: PROPERTIES),
        ):
            return function(*arguments)

    return ask


def _flex_lowered_for_a_gpu(stack: ExitStack) -> None:
    lowering: Any = import_module("torch._inductor.kernel.flex.flex_attention")
    decoding: Any = import_module("torch._inductor.kernel.flex.flex_decoding")
    choices: Any = import_module("torch._inductor.choices")
    lower_cpu = lowering.lower_cpu

    def lower(query: Any, *others: Any) -> Any:
        """Begins the lowering again. Its first question about the device, and only that, is answered otherwise."""
        if torch._inductor.config.cpu_backend != "triton":
            return lower_cpu(query, *others)
        query.get_device = lambda: vars(query).pop("get_device") and _ON_A_GPU.device
        try:
            return lowering.flex_attention(query, *others)
        except NotImplementedError as refusal:  # Inductor would wrap it, and the gate then take it for a crash.
            current().stop(refusal)

    stack.enter_context(replaced(lowering, "lower_cpu", lower))
    stack.enter_context(replaced(decoding, "get_split_k", _asking_an_a100(decoding.get_split_k)))
    for name in ("get_flex_attn_fwd_configs", "get_flex_attn_bwd_configs", "get_flex_decode_configs"):
        tiles = _asking_an_a100(getattr(choices.CUDAConfigHeuristic(), name))
        stack.enter_context(replaced(choices.CPUConfigHeuristic, name, staticmethod(tiles)))


def _kernels_compiled_for_a_gpu(stack: ExitStack) -> None:
    tuner: Any = import_module("torch._inductor.runtime.triton_heuristics").CachingAutotuner
    describe, compile_configs, run = tuner._create_compile_meta, tuner._precompile_worker, tuner.run

    def describe_for_a_gpu(self: Any, config: Any) -> Any:
        return describe(self, config) | {"device_type": "cuda", "cc": CAPABILITY[0] * 10 + CAPABILITY[1]}

    def compile_first_config(self: Any) -> None:
        """It would time them all. A user's kernel keeps all, as the graph outlasts the block that chose one."""
        self.configs = self.configs and self.configs[: None if self.custom_kernel else 1]
        compile_configs(self)

    def run_one_config(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if not self.launchers:
            self.precompile()
        if len(launchers := self.launchers) > 1:
            members, self = vars(self), object.__new__(type(self))  # It refuses copy.copy.
            vars(self).update(members, launchers=[launchers[current().turn % len(launchers)]])
        return run(self, *arguments, **keywords)

    stack.enter_context(replaced(tuner, "_create_compile_meta", describe_for_a_gpu))
    stack.enter_context(replaced(tuner, "_precompile_worker", compile_first_config))
    stack.enter_context(replaced(tuner, "run", run_one_config))


@contextmanager
def _triton_for_cpus() -> Iterator[None]:
    """PyTorch uses Triton on CPU tensors only if that has a backend of this name."""
    import triton

    backends = triton.backends.backends
    no_compiler = SimpleNamespace(supports_target=lambda target: False)
    backend = replace(backends["nvidia"], compiler=no_compiler, driver=type(triton.runtime.driver.active))
    try:
        with patch.dict(backends, cpu=backend):
            _triton.has_triton.cache_clear()
            yield
    finally:
        _triton.has_triton.cache_clear()


@contextmanager
def _compiling_through(compile_graph: Callable[..., Any]) -> Iterator[None]:
    """`compile_graph` takes Inductor's place on emulated threads, and is given Inductor first."""
    kind: Any = torch._TorchCompileInductorWrapper
    inductor = kind.__call__

    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        own = inductor.__get__(self)
        return compile_graph(own, *arguments, **keywords) if of_this_thread() else own(*arguments, **keywords)

    with replaced(kind, "__call__", call):
        yield


def _refusing_flex(reason: str) -> Callable[..., Any]:
    def compile_graph(inductor: Any, graph: Any, *others: Any, **keywords: Any) -> Any:
        nodes = (node for part in graph.modules() if hasattr(part, "graph") for node in part.graph.nodes)
        if any(node.target is torch.ops.higher_order.flex_attention for node in nodes):
            current().stop(NotImplementedError(f"FlexAttention's GPU kernels are emulated only {reason}"))
        return inductor(graph, *others, **keywords)

    return compile_graph


@contextmanager
def inductor_emulated(*, has_triton: bool) -> Iterator[None]:
    """Triton must be emulated already. Without it, or under another PyTorch, other graphs are compiled to C++."""
    fits = torch.__version__.startswith(f"{_FITTING_TORCH}.")
    if not (fits and has_triton):
        reason = (
            f"with Triton: {install_line('emulate')}"
            if fits
            else f"under PyTorch {_FITTING_TORCH}, not {torch.__version__}"
        )
        with _compiling_through(_refusing_flex(reason)):
            yield
        return
    with ExitStack() as stack:
        pending = [_flex_lowered_for_a_gpu, _kernels_compiled_for_a_gpu]

        def patch_inductor() -> None:
            while pending:
                pending.pop()(stack)

        def compile_graph(inductor: Any, *arguments: Any, config_patches: Any = None) -> Any:
            patch_inductor()
            return inductor(*arguments, config_patches=(config_patches or {}) | _CONFIG)

        stack.enter_context(_triton_for_cpus())
        stack.enter_context(replaced(_flex, "_validate_device", _any_device))
        stack.enter_context(replaced(_flex, "_apply_kernel_options", _kernel_options))
        stack.enter_context(_compiling_through(compile_graph))
        # Its import takes seconds, so that waits for a graph. But an earlier graph's backward pass may be compiled now.
        if "torch._inductor.lowering" in sys.modules:
            patch_inductor()
        yield
