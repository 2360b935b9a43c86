"""Brings a kernel's results to the judge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attnparity import _core
from attnparity.call import Call, float_tensor, name_or_path
from attnparity.known_kernels import CPU_FLASH_NOTE, CPU_FLASH_PROFILE, profile_of_output
from attnparity.options import Options, is_integer
from attnparity.tensors import Array, is_torch

_CASE_NAME = "call"

Gradients = Sequence[Array | None] | Mapping[Any, Array | None]


@dataclass(frozen=True)
class Results:
    """What a kernel gave, and how it is to be judged. `attnparity.check` describes them."""

    out: Array
    lse: Array | None = None
    dout: Array | None = None
    grads: Gradients | None = None
    profile: object = None
    out_dtype: object = None
    sample_rows: Any = None


def check_results(results: Results, q: Array, k: Array, v: Array, options: Options) -> _core.Report:
    arguments = {"q": q, "k": k, "v": v, **options}
    given = [(_keyword(key, arguments), value) for key, value in _gradients(results).items() if value is not None]
    keeps_bias = any(isinstance(key, str) and key == "attn_mask" for key, _ in given)
    call = Call(q, k, v, options, results.out, keeps_bias=keeps_bias)
    named = {_name_in_core(call, key): value for key, value in given}
    if len(named) < len(given):
        raise ValueError("grads holds two gradients of one tensor")
    for key, _ in given:
        _require_one_use(call, _name_in_core(call, key), arguments.get(key) if isinstance(key, str) else key)
    return check_call(call, results, named)


def check_call(call: Call, results: Results, gradients: Mapping[str, Array]) -> _core.Report:
    """`gradients` stand for those of `results`, by their tensors' names in the core."""
    problem, masks, lse = call.unaudited_problem, call.masks, results.lse
    if results.dout is not None:
        problem = call.with_dout(problem, results.dout)
    profile = (
        (profile_of_output(results.out) or problem.default_profile)
        if results.profile is None
        else name_or_path(results.profile, "profile")
    )
    report = _core.check(
        problem,
        call.like_output(results.out, "out"),
        lse=None if lse is None else call.like_lse(lse),
        gradients={name: call.like_input(x, name) for name, x in gradients.items() if name in call.inputs},
        parameter_gradients={
            name: _of_parameter(call, name, x) for name, x in gradients.items() if name not in call.inputs
        },
        description=_core.describe_call(
            problem,
            call.options.get("scale") is not None,
            "packed" if "q" in call.scattered else call.axes.layout,
            masks.describe(),
        ),
        profile=profile,
        out_dtype=None if results.out_dtype is None else str(results.out_dtype),
        sample_rows=_row_count(results.sample_rows),
    )
    intended = masks.intended()
    if intended is not None and len(masks.forms) > 1:
        description = f"{masks.forms[0].name}, by which the output is judged"
        report.add_mask_audit(_CASE_NAME, description, intended, masks.comparisons())
    if results.profile is None and profile == CPU_FLASH_PROFILE and gradients:
        report.add_note(CPU_FLASH_NOTE)
    for note in masks.notes + _doubts_on_layout(call):
        report.add_note(note)
    return report


def _row_count(value: Any) -> int | None:
    if value is None:
        return None
    if not is_integer(value):
        raise TypeError(f"sample_rows must be an integer or None, got {type(value).__name__}")
    if not 1 <= int(value) < 2**63:
        raise ValueError(f"sample_rows must be from 1 to 2**63 - 1, got {value}")
    return int(value)


def _gradients(results: Results) -> Mapping[Any, Array | None]:
    """Either of dout and grads without the other is refused, as it would pass unjudged."""
    grads = results.grads
    if grads is None:
        if results.dout is not None:
            raise ValueError("grads must be (dq, dk, dv) when dout is given, got None")
        return {}
    if not isinstance(grads, Mapping):
        if not isinstance(grads, Sequence) or len(grads) != 3:
            size = f" of length {len(grads)}" if isinstance(grads, Sequence) else ""
            raise TypeError(
                f"grads must be (dq, dk, dv), got {type(grads).__name__}{size}. For other gradients too, give a dict "
                "from each tensor, or its keyword, to its gradient"
            )
        grads = dict(zip("qkv", grads, strict=True))
    if all(gradient is None for gradient in grads.values()):
        raise ValueError("grads must hold at least one gradient, got only None: has backward() been called?")
    if results.dout is None:
        raise ValueError("dout must be given with grads: it is the gradient that was passed to backward()")
    return grads


def _keyword(key: object, arguments: Mapping[str, object]) -> object:
    """A tensor that is an argument stands for its keyword."""
    keywords = [] if isinstance(key, str) else [name for name, value in arguments.items() if value is key]
    if len(keywords) > 1:
        raise ValueError(f"one tensor is both {' and '.join(keywords)}, so its gradient is a sum, which is not judged")
    return keywords[0] if keywords else key


def _name_in_core(call: Call, key: object) -> str:
    known = {name: name for name in call.inputs} | {own.keyword: name for name, own in call.parameters.items()}
    if isinstance(key, str) and key in known:
        return known[key]
    for name, parameter in call.parameters.items():
        if parameter.given is key:
            return name
    if is_torch(key):
        from attnparity.autograd import is_cast_of

        for name, parameter in call.parameters.items():
            if is_torch(parameter.given) and is_cast_of(parameter.given, key):
                return name
    what = repr(key) if isinstance(key, str) else f"a {type(key).__name__} that the call does not read directly"
    raise ValueError(f"grads can hold the gradients of {', '.join(known)}, got one of {what}")


def _require_one_use(call: Call, name: str, tensor: Array | None) -> None:
    """Autograd adds what comes back through every use, as when relative positions are computed from q."""
    source = call.parameters[name].given if tensor is None else tensor
    others = [other for own, other in call.parameters.items() if own != name and is_torch(other.given)]
    if not others or not is_torch(source):
        return
    from attnparity.autograd import reads

    for other in others:
        if reads(other.given, source):
            raise ValueError(
                f"d{name} cannot be judged: the call also reads that tensor through {other.keyword}, so its gradient "
                "is a sum. Give None for it, or give each use a clone() and check the clones' gradients"
            )


def _of_parameter(call: Call, name: str, value: Array) -> _core.Tensor:
    parameter = call.parameters[name]
    gradient, shape = float_tensor(value, f"d{name}"), list(parameter.given.shape)
    if gradient.shape != shape:
        raise ValueError(f"the gradient of {parameter.keyword} must have its shape {shape}, got {gradient.shape}")
    return _core.reshaped(gradient, parameter.gradient_shape())


def _doubts_on_layout(call: Call) -> list[str]:
    """Plain self-attention fits every layout, so a wrong default can show only as an unlikely shape."""
    if call.scattered:
        return []
    q, k, _ = call.inputs.values()
    batch, heads, length, _ = k.shape
    if call.axes.layout != "bhsd" or max(batch, heads) <= length or q.shape[2] % length:
        return []
    return [
        f"{_CASE_NAME}: read as bhsd, k has batch {batch}, {heads} heads and length {length}; if that is wrong, "
        'give layout="bshd" or layout="sbhd".'
    ]
