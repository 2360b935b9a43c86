"""The functions on one attention call."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec

from attnparity import _core
from attnparity.call import Call, backend_name
from attnparity.checking import Gradients, Results, check_results
from attnparity.masks import is_causal_bias
from attnparity.options import Options
from attnparity.progress import Progress
from attnparity.report import Report
from attnparity.tensors import Array, from_core, is_torch

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Arguments = ParamSpec("_Arguments")


def check(
    out: Array,
    q: Array,
    k: Array,
    v: Array,
    *,
    profile: str | os.PathLike[str] | None = None,
    lse: Array | None = None,
    dout: Array | None = None,
    grads: Gradients | None = None,
    sample_rows: int | None = None,
    out_dtype: object = None,
    **options: Unpack[Options],
) -> Report:
    """Judges whether `out` is the attention of q, k and v, apart from the rounding that `profile` allows.

    Args:
        out, q, k, v: Tensors with SDPA's axes, from any library and device. K and V may have fewer heads than Q.
        options: What the call computes: attn_mask, is_causal, window, alignment, mask_mod, scale, softcap, score_mod,
            layout and so on. `attnparity.options.Options` has them all.
        profile: Where the kernel may round: a name from `attnparity list`, or a JSON file. By default `fused`, but
            `fp8` where q is fp8, and `torch-cpu` where autograd shows that PyTorch's flash kernel for CPUs made `out`.
        lse: The natural log of each row's softmax sum, (batch, heads, Lq), to be judged too.
        dout: The gradient that was passed to backward, in the output's shape and q's dtype.
        grads: The (dq, dk, dv) that it gave, to be judged too. One that is None is left out. A dict may also
            hold those of attn_mask, alibi_slopes, sinks and a score_mod's tensors, under each tensor or its name.
        sample_rows: For very long inputs: judges only a seeded sample of about this many rows of each head.
        out_dtype: "bf16" or "fp16", if the kernel is meant to round its results to a narrower dtype than q's.

    Raises:
        TypeError, ValueError: An argument cannot be used. A wrong output is a verdict, never an exception.
    """
    results = Results(out, lse, dout, grads, profile, out_dtype, sample_rows)
    with Progress("judging the call"):
        return Report(check_results(results, q, k, v, options))


def _asserting(judge: Callable[_Arguments, Report]) -> Callable[_Arguments, None]:
    @functools.wraps(judge, assigned=())
    def assert_attention(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        """Takes the arguments of `check`, and raises AssertionError with the report unless the verdict is a pass."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        report = judge(*args, **kwargs)
        if report.verdict != "pass":
            raise AssertionError(str(report))

    assert_attention.__qualname__ = assert_attention.__name__
    vars(assert_attention)["__signature__"] = inspect.signature(judge).replace(return_annotation=None)
    return assert_attention


assert_attention = _asserting(check)


def reference(q: Array, k: Array, v: Array, **options: Unpack[Options]) -> Array:
    """The output in fp64, in q's layout and library and on its device, with autograd. The keywords are `check`'s."""
    call = Call(q, k, v, options)
    with Progress("computing the reference"):
        return exact_attention(call, call.problem())


def exact_attention(call: Call, problem: _core.Problem, value: _core.Tensor | None = None) -> Array:
    """Of `problem`, which is the call's or has another mask. `value` replaces the output, but not its gradients."""

    def backward(dout: _core.Tensor, names: list[str]) -> dict[str, _core.Tensor]:
        return _core.exact_gradients(problem, dout, {name: call.parameters[name].gradient_shape() for name in names})

    return _with_autograd(call, _core.Oracle(problem).exact() if value is None else value.to("fp64"), backward)


def attention(q: Array, k: Array, v: Array, *, backend: str = "flash", **options: Unpack[Options]) -> Array:
    """The output of a built-in backend, as a tensor like q, with autograd. The other keywords are `check`'s.

    Raises:
        ValueError: The backend does not support the call. It never falls back to another.
        NotImplementedError: In the backward pass, if a tensor other than q, k and v requires grad.
    """
    call = Call(q, k, v, options)
    forward = _core.BackendCall(backend_name(backend), call.problem())
    return _with_autograd(call, forward.out, lambda dout, _: forward.backward(dout))


def _with_autograd(
    call: Call, out: _core.Tensor, backward: Callable[[_core.Tensor, list[str]], dict[str, _core.Tensor]]
) -> Array:
    """`backward` takes dout and the parameters that need gradients, and gives those of q, k and v and any of theirs."""
    if not is_torch(call.given["q"]):
        return call.as_given(out)
    from attnparity.autograd import recorded

    def gradients(dout: Array, needed: list[str]) -> dict[str, Array]:
        call.require_derivative()
        parameters = {name: own for name, own in call.parameters.items() if own.keyword in needed}
        found = backward(call.like_output(dout, "dout"), list(parameters))
        return {name: call.as_given(found[name], name) for name in call.inputs} | {
            own.keyword: from_core(found[name], own.given).reshape(own.given.shape)
            for name, own in parameters.items()
            if name in found
        }

    # The core reads a boolean mask in place too.
    tensors = (
        call.given
        | {name: call.options.get(name) for name in ("attn_mask", "dropout_mask")}
        | {own.keyword: own.given for own in call.parameters.values()}
    )
    return recorded(lambda: call.as_given(out), gradients, {name: x for name, x in tensors.items() if _holds_values(x)})


def _holds_values(value: object) -> bool:
    return is_torch(value) and not is_causal_bias(value)
