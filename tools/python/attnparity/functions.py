"""The functions on one attention call."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import ParamSpec

from attnparity import _core
from attnparity.call import Call, Options, Results
from attnparity.masks import MaskSource, is_causal_bias
from attnparity.report import Report
from attnparity.tensors import Array, is_torch

_Arguments = ParamSpec("_Arguments")


def check(
    out: Array,
    q: Array,
    k: Array,
    v: Array,
    *,
    attn_mask: MaskSource = None,
    mask_mod: MaskSource = None,
    block_mask: MaskSource = None,
    mask_tensors: Mapping[str, Array] | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    alibi_slopes: Array | None = None,
    enable_gqa: bool = True,
    layout: str = "bhsd",
    profile: str | os.PathLike[str] = "fused",
    lse: Array | None = None,
    dout: Array | None = None,
    grads: Sequence[Array | None] | None = None,
    sample_rows: int | None = None,
    out_dtype: object = None,
) -> Report:
    """Judges whether `out` is the attention of q, k and v, apart from the rounding that `profile` allows.

    Args:
        out, q, k, v: Tensors with SDPA's axes, from any library and device. K and V may have fewer heads than Q.
        attn_mask: Boolean (True = visible) or added to the scores. It broadcasts to (batch, heads, Lq, Lk).
        mask_mod: A function of (b, h, q_idx, kv_idx), or an expression over them. The output is judged by it, and
            an `attn_mask` or `block_mask` beside it must agree with it.
        block_mask: FlexAttention's BlockMask.
        mask_tensors: The tensors that an expression names.
        is_causal: Also hides the keys past the top-left diagonal.
        scale: 1 / sqrt(head dim) by default.
        softcap: Each scaled score s becomes softcap * tanh(s / softcap).
        sinks: One more score per head in the softmax's sum, with no value.
        alibi_slopes: Broadcasts to (batch, heads). Subtracts slope * |q_idx + Lk - Lq - kv_idx| from each score.
        enable_gqa: False refuses grouped heads, as PyTorch does.
        layout: "bhsd", "bshd" or "sbhd", for q, k, v, out and their gradients.
        profile: Where the kernel may round: a name from `attnparity list`, or a JSON file.
        lse: The natural log of each row's softmax sum, (batch, heads, Lq), to be judged too.
        dout: The gradient that was passed to backward, in the output's shape and q's dtype.
        grads: The (dq, dk, dv) that it gave, to be judged too. One that is None is left out.
        sample_rows: For very long inputs: judges only a seeded sample of about this many rows of each head.
        out_dtype: "bf16" or "fp16", if the kernel is meant to round its results to a narrower dtype than q's.

    Raises:
        TypeError, ValueError: An argument cannot be used. A wrong output is a verdict, never an exception.
    """
    options = Options.of(locals())
    results = Results(out, lse, dout, grads, profile, out_dtype, sample_rows)
    return Report(Call(q, k, v, options, out).check(results))


def _asserting(judge: Callable[_Arguments, Report]) -> Callable[_Arguments, None]:
    @functools.wraps(judge, assigned=())
    def assert_attention(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        """Takes the arguments of `check`, and raises AssertionError with the report unless the verdict is a pass."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        report = judge(*args, **kwargs)
        if report.verdict != "pass":
            raise AssertionError(str(report))

    assert_attention.__qualname__ = assert_attention.__name__
    return assert_attention


assert_attention = _asserting(check)


def reference(
    q: Array,
    k: Array,
    v: Array,
    *,
    attn_mask: MaskSource = None,
    mask_mod: MaskSource = None,
    block_mask: MaskSource = None,
    mask_tensors: Mapping[str, Array] | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    alibi_slopes: Array | None = None,
    enable_gqa: bool = True,
    layout: str = "bhsd",
) -> Array:
    """The output in fp64, in q's layout and library and on its device, with autograd. The keywords are `check`'s."""
    return _compute(_ExactCall, q, k, v, Options.of(locals()))


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    attn_mask: MaskSource = None,
    mask_mod: MaskSource = None,
    block_mask: MaskSource = None,
    mask_tensors: Mapping[str, Array] | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    alibi_slopes: Array | None = None,
    enable_gqa: bool = True,
    layout: str = "bhsd",
    backend: str = "flash",
) -> Array:
    """The output of a built-in backend, as a tensor like q, with autograd. The other keywords are `check`'s.

    Raises:
        ValueError: The backend does not support the call. It never falls back to another.
        NotImplementedError: In the backward pass, if a tensor other than q, k and v requires grad.
    """
    options = Options.of(locals())
    if not isinstance(backend, str):
        raise TypeError(f"backend must be a name, got {type(backend).__name__}")
    return _compute(functools.partial(_core.BackendCall, backend), q, k, v, options)


class _ExactCall:
    def __init__(self, problem: _core.Problem) -> None:
        self.out = _core.Oracle(problem).exact()
        self._problem = problem

    def backward(self, dout: _core.Tensor) -> list[_core.Tensor]:
        return _core.exact_gradients(self._problem, dout)


def _compute(
    run: Callable[[_core.Problem], _core.BackendCall | _ExactCall], q: Array, k: Array, v: Array, options: Options
) -> Array:
    call = Call(q, k, v, options)
    forward = run(call.problem())
    arguments = call.given | vars(call.options)
    tensors = {name: value for name, value in arguments.items() if is_torch(value) and not is_causal_bias(value)}
    if "q" not in tensors:
        return call.as_given(forward.out)
    from attnparity.autograd import recorded

    def backward(dout: Array) -> list[Array]:
        return [call.as_given(gradient) for gradient in forward.backward(call.like_output(dout, "dout"))]

    return recorded(lambda: call.as_given(forward.out), backward, tensors)
