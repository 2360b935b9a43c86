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
from attnparity.adapter import NoOutput, as_no_output, no_output
from attnparity.autograd import nodes_behind
from attnparity.gating.call import Callee, CaseCall, Returned, WrongShape
from attnparity.gating.emulated import EmulatedCalls
from attnparity.gating.fresh_memory import fresh_memory_poisoned
from attnparity.gating.seen import Seen
from attnparity.known_kernels import is_cpu_flash
from attnparity.tensors import device_name, to_core, to_torch
from attnparity.torch_tensors import autocast_dtype

# Autograd has no exception type with which to say that a function has no backward pass. It says so of a forward pass
# that leaves torch, and of an operator that was given no derivative.
_LEAVES_TORCH = re.compile(r"^Can't (call numpy|export|get __cuda_array).* requires? grad|out=\.\.\. arguments")
_HAS_NO_DERIVATIVE = re.compile(r"derivative for .* not implemented|no autograd formula", re.IGNORECASE)
_MOST_COMPILATIONS = 1 << 16
_SAID_OR_REFUSED = {"softcap", "bias", "alibi_slopes", "sinks"}
"""The terms of the plain cases. A convention that leaves one out gets its own words for the refusal."""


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
    call: CaseCall
    dout: _core.Tensor | None
    out: Tensor
    """As the function laid it out, unless that has the wrong shape."""
    padded_out: Tensor
    lse: Tensor | None


class Kernel:
    """The core calls `forward`, and then `backward` if the case has a dout. Either may raise anything."""

    def __init__(self, callee: Callee, name: str, seen: Seen | None = None) -> None:
        convention, declared = callee.convention, callee.declared
        self.callee = callee
        self.name = name
        self.seen = seen or Seen()
        self.takes_grouped_heads = convention.groups_heads is True or convention.groups_heads in declared
        self.keyword_for_grouped_heads = convention.groups_heads if isinstance(convention.groups_heads, str) else None
        features = convention.features
        self.features = _SAID_OR_REFUSED | set(features(declared) if callable(features) else features)
        self.emulated = EmulatedCalls(callee.emulated_as, self.seen) if callee.emulated_as else None
        self._device = callee.device
        self._recorded: _Forward | Exception | None = None

    def begin_case(self, name: str, origin: str, has_earlier_call: bool) -> None:
        if self.emulated:
            self.emulated.begin_case(name, origin, has_earlier_call)

    def device_name(self) -> str:
        return self.callee.emulated_as or device_name(self._device)

    def device_works(self) -> bool:
        """After some errors, such as a misaligned address, CUDA fails every later call in the process."""
        try:
            try_out(self._device)
        except Exception:
            return False
        return True

    def forward(self, problem: _core.Problem, causal_beside_mask: bool) -> tuple[_core.Tensor, _core.Tensor | None]:
        """Where there are gradients, the output that is judged is the one that they belong to."""
        if self.emulated:
            self.emulated.begin_attempt()
        forward = self._forward(problem, causal_beside_mask)
        out, lse = to_core(forward.padded_out, "its result"), forward.lse
        case = forward.call.case
        if self.callee.asking_for_lse and case.lse_caveat:
            self.seen.unjudged.add(f"the LSE {case.lse_caveat}")
        elif self.callee.asking_for_lse and lse is None and not case.has("dropout_p"):
            out = to_core(forward.padded_out.clone(), "its result")  # The next call may reuse its memory.
            lse = self._asked_lse(problem, causal_beside_mask)
        return out, None if lse is None else to_core(lse, "its LSE")

    def _forward(self, problem: _core.Problem, causal_beside_mask: bool) -> _Forward:
        convention, self._recorded = self.callee.convention, None
        if problem.dout is not None and (not convention.has_backward or "block_table" in problem.stored):
            self._recorded = NoOutput("unsupported", f"the convention {convention.name} has no backward pass for it")
        elif problem.dout is not None:
            try:
                with _not_differentiable_if(_LEAVES_TORCH):
                    self._recorded = self._call(problem, causal_beside_mask, with_grad=True)
                return self._recorded
            except Exception as error:
                if not self.device_works():
                    raise
                self._recorded = error
        return self._call(problem, causal_beside_mask, with_grad=False)

    def _asked_lse(self, problem: _core.Problem, causal_beside_mask: bool) -> Tensor | None:
        """From a call of its own, as asking may take another path. The function may refuse that."""
        (keyword,) = asking = self.callee.asking_for_lse
        try:
            forward = self._call(problem, causal_beside_mask, with_grad=False, more=asking)
        except NoOutput as stop:
            is_refusal = stop.verdict == "unsupported" or isinstance(stop.__cause__, AssertionError)
            if stop.__cause__ is None or not (is_refusal or self.callee.library) or not self.device_works():
                raise NoOutput("crashed", f"with {keyword}, {stop.reason}") from stop
            self.seen.unjudged.add(f"the LSE where {self.name} raised for {keyword}")
            return None
        if forward.lse is None:
            self.seen.unjudged.add(f"the LSE where {self.name} gave none for {keyword}")
        return forward.lse

    def backward(self) -> list[_core.Tensor]:
        forward, self._recorded = self._recorded, None
        if not isinstance(forward, _Forward):
            raise forward or RuntimeError("backward was called with no forward pass")
        call, out, inputs = forward.call, forward.out, forward.call.leaves
        if forward.dout is None or not out.requires_grad:
            raise NoOutput("unsupported", "it is not differentiable: its result does not require grad")
        if not all(x.requires_grad for x in inputs):
            raise NoOutput("unsupported", "a quantised or paged input has no gradient")
        self.seen.used_cpu_flash_backward |= any(map(is_cpu_flash, nodes_behind(out)))
        unpadded = call.case.given["q"].unpadded
        assert unpadded is not None
        with (
            _not_differentiable_if(_HAS_NO_DERIVATIVE),
            as_no_output(),
            _as_the_case_says(self._device, with_grad=True),
        ):
            dout = unpadded(to_torch(forward.dout)).to(out, copy=True)
            with fresh_memory_poisoned(inputs), self._running(call, is_forward=False):
                found = _gradients(out, inputs, dout)
        call.untouchable.require_unchanged()
        if all(gradient is None for gradient in found):
            raise NoOutput("unsupported", "it is not differentiable: no gradient reaches q, k or v")
        gradients = (torch.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True))
        named = zip("qkv", gradients, strict=True)
        return [to_core(self._padded(call, name, x, f"d{name}"), "a gradient") for name, x in named]

    def _running(self, call: CaseCall, *, is_forward: bool) -> contextlib.AbstractContextManager[None]:
        return self.emulated.running(call, is_forward=is_forward) if self.emulated else contextlib.nullcontext()

    def _padded(self, call: CaseCall, operand: str, result: Tensor, name: str) -> Tensor:
        padded = call.padded(operand, result)
        if self.emulated:
            self.emulated.require_written(call.problem, name, result, padded)
        return padded

    def explain(self, error: BaseException) -> tuple[bool, str]:
        stop = no_output(error)
        return stop.verdict == "unsupported", stop.reason

    def _call(
        self, problem: _core.Problem, causal_beside_mask: bool, *, with_grad: bool, more: dict[str, Any] | None = None
    ) -> _Forward:
        seen = self.seen
        with _as_the_case_says(self._device, with_grad=with_grad):
            call = CaseCall(self.callee, problem, with_grad=with_grad, causal_beside_mask=causal_beside_mask)
            known, seen.first_taken = seen.first_taken, seen.first_taken or (call.case.dtype, call.case.head_dim)
            seen.written |= call.written
            tried, seen.turned_on = seen.turned_on, seen.turned_on | call.turned_on
            try:
                with self._running(call, is_forward=True):
                    returned = call.run(more)
            except WrongShape as wrong:
                seen.wrong_shapes = seen.wrong_shapes or (list(wrong.out.shape), wrong.q_shape)
                return _Forward(call, None, wrong.out, wrong.for_the_judge, None)
            except NoOutput as stop:
                if stop.verdict == "unsupported":
                    seen.first_taken, seen.turned_on = known, tried
                raise
        lse = self._lse(call, returned, is_asked=bool(more))
        return _Forward(call, problem.dout, returned.out, self._padded(call, "q", returned.out, "out"), lse)

    def _lse(self, call: CaseCall, returned: Returned, *, is_asked: bool) -> Tensor | None:
        """The one that the convention names; else the second tensor, if it has an LSE's shape."""
        named, extras = returned.lse, returned.extras
        if named is not None and call.case.lse_caveat:
            self.seen.unjudged.add(f"the LSE {call.case.lse_caveat}")
            return None
        items = {place: item for place, item in enumerate(extras, 1) if item is not None}
        second = next((place for place, item in items.items() if isinstance(item, Tensor)), None)
        found = items.get(second or 0) if named is None else named
        lse = None
        if found is not None and found.is_floating_point():
            is_guessed = named is None and call.leaves[0].ndim == 4
            case = call.case
            lse = self.seen.lse.guess(found, case.shape, case.value_dim) if is_guessed else call.padded_lse(found)
        if lse is not None:
            call.require_wide(lse)
        elif is_asked and second is not None and items[second].numel() == call.leaves[0].shape[:-1].numel():
            raise NoOutput("crashed", f"its LSE has the shape {list(items[second].shape)}, which is not its library's")
        if not is_asked:
            unread = [place for place in items if lse is None or place != second]
            self.seen.unjudged |= {f"item [{place}] of what {self.name} returns" for place in unread}
        return lse
