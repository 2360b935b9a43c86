"""A PyTorch function as a backend of the gate."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch._dynamo
from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput, Untouchable, as_no_output, call_function, no_output
from attnparity.autograd import nodes_behind
from attnparity.gating.keywords import features_of, keywords_for, tensors_in
from attnparity.gating.signature import Defaults, Function
from attnparity.gating.views import overwritable, private_view
from attnparity.known_kernels import is_cpu_flash
from attnparity.tensors import device_name, to_core, to_torch
from attnparity.torch_tensors import autocast_dtype

# Autograd has no exception type with which to say that a function has no backward pass. It says so of a forward pass
# that leaves torch, and of an operator that was given no derivative.
_LEAVES_TORCH = re.compile(r"^Can't (call numpy|export|get __cuda_array).* requires? grad|out=\.\.\. arguments")
_HAS_NO_DERIVATIVE = re.compile(r"derivative for .* not implemented|no autograd formula", re.IGNORECASE)
_MOST_COMPILATIONS = 1 << 16


@contextlib.contextmanager
def _not_differentiable_if(words: re.Pattern[str]) -> Iterator[None]:
    try:
        yield
    except NoOutput as stop:
        error = stop.__cause__
        if not (isinstance(error, RuntimeError | BufferError) and words.search(str(error))):
            raise
        raise NoOutput("unsupported", f"it is not differentiable: {str(error).splitlines()[0]}") from error


@contextlib.contextmanager
def _as_the_case_says(device: torch.device, *, with_grad: bool) -> Iterator[None]:
    """The caller's modes must not change the call. Nor may torch.compile, past its limit, run it uncompiled."""
    config: Any = torch._dynamo.config
    lifted = dict.fromkeys(["recompile_limit", "accumulated_recompile_limit"], _MOST_COMPILATIONS)
    no_autocast = torch.autocast(device.type, enabled=False) if autocast_dtype(device) else contextlib.nullcontext()
    with torch.inference_mode(False), torch.set_grad_enabled(with_grad), no_autocast, config.patch(lifted):
        yield


def _gradients(out: Tensor, inputs: list[Tensor], dout: Tensor) -> Sequence[Tensor | None]:
    """No `.grad` of the function's own weights is touched, unless a reentrant checkpoint leaves no other way."""
    if all(node.name() != "CheckpointFunctionBackward" for node in nodes_behind(out)):
        return torch.autograd.grad(out, inputs, dout, allow_unused=True)
    torch.autograd.backward(out, dout)
    return [x.grad for x in inputs]


def try_out(device: str | torch.device) -> torch.device:
    """Raises unless a tensor can be made there and read back. Returns the device with its index."""
    probe = torch.zeros(1, device=torch.device(device))
    probe.cpu()
    return probe.device


@dataclass(frozen=True)
class _Forward:
    problem: _core.Problem
    inputs: list[Tensor]
    untouchable: Untouchable
    out: Tensor
    lse: Tensor | None

    def results(self) -> tuple[_core.Tensor, _core.Tensor | None]:
        return to_core(self.out, "its result"), None if self.lse is None else to_core(self.lse, "its LSE")


class Kernel:
    """The core calls `forward`, and then `backward` if the case has a dout. Either may raise anything."""

    def __init__(self, fn: Function, name: str, fingerprint: str, keywords: Defaults, device: torch.device) -> None:
        self.name = name
        self.fingerprint = fingerprint
        self.takes_grouped_heads = "enable_gqa" in keywords
        self.features = features_of(keywords)
        self.used_cpu_flash_backward = False
        self.unjudged_items: set[int] = set()  # Their places in what it returns.
        self._lse_has_tokens_first = False
        self._fn = fn
        self._keywords = keywords
        self._device = device
        self._recorded: _Forward | Exception | None = None

    def device_name(self) -> str:
        return device_name(self._device)

    def device_works(self) -> bool:
        """After some errors, such as a misaligned address, CUDA fails every later call in the process."""
        try:
            try_out(self._device)
        except Exception:
            return False
        return True

    def forward(self, problem: _core.Problem, causal_beside_mask: bool) -> tuple[_core.Tensor, _core.Tensor | None]:
        """Where there are gradients, the output that is judged is the one that they belong to."""
        self._recorded = None
        if problem.dout is not None:
            try:
                with _not_differentiable_if(_LEAVES_TORCH):
                    self._recorded = self._call(problem, causal_beside_mask, with_grad=True)
                return self._recorded.results()
            except Exception as error:
                if not self.device_works():
                    raise
                self._recorded = error
        return self._call(problem, causal_beside_mask, with_grad=False).results()

    def backward(self) -> list[_core.Tensor]:
        forward, self._recorded = self._recorded, None
        if not isinstance(forward, _Forward):
            raise forward or RuntimeError("backward was called with no forward pass")
        out, inputs = forward.out, forward.inputs
        if forward.problem.dout is None or not out.requires_grad:
            raise NoOutput("unsupported", "it is not differentiable: its result does not require grad")
        self.used_cpu_flash_backward |= any(map(is_cpu_flash, nodes_behind(out)))
        with (
            _not_differentiable_if(_HAS_NO_DERIVATIVE),
            as_no_output(),
            _as_the_case_says(self._device, with_grad=True),
        ):
            dout = to_torch(forward.problem.dout).to(out, copy=True)
            found = _gradients(out, inputs, dout)
        forward.untouchable.require_unchanged()
        if all(gradient is None for gradient in found):
            raise NoOutput("unsupported", "it is not differentiable: no gradient reaches q, k or v")
        gradients = (torch.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True))
        return [to_core(gradient, "a gradient") for gradient in gradients]

    def explain(self, error: BaseException) -> tuple[bool, str]:
        stop = no_output(error)
        return stop.verdict == "unsupported", stop.reason

    def _call(self, problem: _core.Problem, causal_beside_mask: bool, *, with_grad: bool) -> _Forward:
        with _as_the_case_says(self._device, with_grad=with_grad):
            keywords = keywords_for(problem, self._keywords, self._device, causal_beside_mask=causal_beside_mask)
            q, k, v = (
                private_view(x, self._device).requires_grad_(with_grad) for x in (problem.q, problem.k, problem.v)
            )
            untouchable = Untouchable({"k": k, "v": v, **tensors_in(keywords)})
            out, extras = call_function(lambda: self._invoke(overwritable(q), k, v, keywords), untouchable)
        lse = self._lse_among(extras, problem)
        # The judge would allow a narrower result its own, coarser rounding.
        for result in (out, out if lse is None else lse):
            if torch.promote_types(result.dtype, q.dtype) != result.dtype:
                raise NoOutput("crashed", f"it must return q's dtype ({q.dtype}) or a wider one, got {result.dtype}")
        return _Forward(problem, [q, k, v], untouchable, out, lse)

    def _invoke(self, q: Tensor, k: Tensor, v: Tensor, keywords: dict[str, Any]) -> Any:
        try:
            return self._fn(q, k, v, **keywords)
        except Exception as error:
            if not (keywords.get("is_causal") and keywords.get("attn_mask") is not None):
                raise
            # PyTorch's own SDPA takes the two together on some paths, and raises a RuntimeError on others.
            raise NotImplementedError("it does not take is_causal beside a mask") from error

    def _lse_among(self, extras: list[Any], problem: _core.Problem) -> Tensor | None:
        """The second tensor, if it has the LSE's shape."""
        items = {place: item for place, item in enumerate(extras, 1) if item is not None}
        second = next((place for place, item in items.items() if isinstance(item, Tensor)), None)
        lse = None if second is None else self._as_lse(items[second], problem)
        items = {place: item for place, item in items.items() if lse is None or place != second}
        self.unjudged_items.update(items)
        return lse

    def _as_lse(self, tensor: Tensor, problem: _core.Problem) -> Tensor | None:
        batch, heads, queries, _ = problem.q.shape
        shape = list(tensor.shape)
        if len(shape) == 4 and shape[3] == 1 and 1 not in problem.v.shape[2:]:  # Else it may be weights or an output.
            shape.pop()
        heads_first = shape in ([batch, heads, queries], [batch * heads, queries])
        tokens_first = shape == [batch, queries, heads]
        if not tensor.is_floating_point() or not (heads_first or tokens_first):
            return None
        if heads_first != tokens_first:
            self._lse_has_tokens_first = tokens_first
        if tokens_first and self._lse_has_tokens_first:  # With as many heads as queries, earlier calls decide.
            return tensor.reshape(shape).mT
        return tensor.reshape(batch, heads, queries)
