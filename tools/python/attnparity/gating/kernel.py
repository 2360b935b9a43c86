"""A PyTorch function as a backend of the gate."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch._dynamo

from attnparity import _core
from attnparity.gating.keywords import keywords_for
from attnparity.gating.signature import Defaults, Function
from attnparity.gating.views import private_view
from attnparity.tensors import device_name, to_core, to_torch

# Autograd has no exception type of its own with which to say that it cannot follow a function.
_AUTOGRAD_REFUSAL = re.compile(
    r"requires? grad|modified by an inplace operation|derivative for .* not implemented|no autograd formula",
    re.IGNORECASE,
)
_CPU_FLASH_NODE = "ScaledDotProductFlashAttentionForCpuBackward"
_OWN_FOLDERS = (str(Path(__file__).parent), str(Path(torch.__file__).parent))
_MESSAGE_CHARS = 600
_MOST_COMPILATIONS = 1 << 16


@contextlib.contextmanager
def _autograd_refusals_as_unsupported() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, BufferError) as error:
        if not _AUTOGRAD_REFUSAL.search(str(error)):
            raise
        raise NotImplementedError(f"it is not differentiable: {str(error).splitlines()[0]}") from error


def _always_compiling() -> Any:
    """Past its limit of 8 compilations, torch.compile would run the function uncompiled, and that would be judged."""
    limits = ("recompile_limit", "accumulated_recompile_limit", "cache_size_limit", "accumulated_cache_size_limit")
    config: Any = torch._dynamo.config
    return config.patch(dict.fromkeys([name for name in limits if hasattr(config, name)][:2], _MOST_COMPILATIONS))


def _node_names(out: torch.Tensor) -> Iterator[str]:
    seen, pending = set(), [out.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(child for child, _ in node.next_functions)
            yield node.name()


def try_out(device: str | torch.device) -> torch.device:
    """Raises unless a tensor can be made there and read back. Returns the device with its index."""
    probe = torch.zeros(1, device=torch.device(device))
    probe.cpu()
    return probe.device


class Kernel:
    """The core calls `forward`, and then `backward` if the case has a dout. Either may raise anything."""

    def __init__(self, fn: Function, name: str, keywords: Defaults, device: torch.device) -> None:
        self.name = name
        self.used_cpu_flash_backward = False
        self._fn = fn
        self._keywords = keywords
        self._device = device
        self._graph: tuple[_core.Problem, torch.Tensor, list[torch.Tensor]] | Exception | None = None

    def device_name(self) -> str:
        return device_name(self._device)

    def device_works(self) -> bool:
        """After some errors, such as a misaligned address, CUDA fails every later call in the process."""
        try:
            try_out(self._device)
        except Exception:
            return False
        return True

    def forward(self, problem: _core.Problem) -> _core.Tensor:
        """Where there are gradients, the output that is judged is the one that they belong to."""
        self._graph = None
        if problem.dout is not None:
            try:
                with _autograd_refusals_as_unsupported():
                    out, inputs = self._call(problem, with_grad=True)
                self._graph = (problem, out, inputs)
                return to_core(out, "its result")
            except Exception as error:
                if not self.device_works():
                    raise
                self._graph = error
        return to_core(self._call(problem, with_grad=False)[0], "its result")

    def backward(self) -> list[_core.Tensor]:
        graph, self._graph = self._graph, None
        if not isinstance(graph, tuple):
            raise graph or RuntimeError("backward was called with no forward pass")
        problem, out, inputs = graph
        if problem.dout is None or not out.requires_grad:
            raise NotImplementedError("it is not differentiable: its result does not require grad")
        self.used_cpu_flash_backward |= any(name.startswith(_CPU_FLASH_NODE) for name in _node_names(out))
        with _autograd_refusals_as_unsupported(), torch.inference_mode(False):
            found = torch.autograd.grad(out, inputs, to_torch(problem.dout).to(out, copy=True), allow_unused=True)
        if all(gradient is None for gradient in found):
            raise NotImplementedError("it is not differentiable: no gradient reaches q, k or v")
        dq, dk, dv = (torch.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True))
        dk, dv = (torch.unflatten(gradient, 1, (problem.k.shape[1], -1)).sum(2) for gradient in (dk, dv))
        return [to_core(gradient, "a gradient") for gradient in (dq, dk, dv)]

    def explain(self, error: BaseException) -> str:
        """A refusal in its own words; any other error with its type, and the last line of the user's that ran."""
        message = " ".join(str(error).split())[:_MESSAGE_CHARS]
        if not (message and isinstance(error, NotImplementedError)):
            frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_OWN_FOLDERS)]
            place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
            message = f"{type(error).__name__}{place}: {message}".removesuffix(": ")
        return message.encode(errors="backslashreplace").decode()

    def _call(self, problem: _core.Problem, *, with_grad: bool) -> tuple[torch.Tensor, list[torch.Tensor]]:
        with torch.inference_mode(False), torch.set_grad_enabled(with_grad), _always_compiling():
            keywords = keywords_for(problem, self._keywords, self._device)
            repeats = 1 if "enable_gqa" in self._keywords else problem.q.shape[1] // problem.k.shape[1]
            q = private_view(problem.q, self._device)
            k, v = (private_view(tensor, self._device, repeats) for tensor in (problem.k, problem.v))
            inputs = [tensor.requires_grad_(with_grad) for tensor in (q, k, v)]
            dtype = q.dtype
            result = self._fn(*inputs, **keywords)
        out = result[0] if isinstance(result, tuple | list) and result else result
        if not isinstance(out, torch.Tensor):
            raise TypeError(f"it must return a torch tensor, or a tuple that starts with one, got {type(out).__name__}")
        # The judge would allow a narrower result its own, coarser rounding.
        if torch.promote_types(out.dtype, dtype) != out.dtype:
            raise TypeError(f"it must return q's dtype ({dtype}) or a wider one, got {out.dtype}")
        return out, inputs
