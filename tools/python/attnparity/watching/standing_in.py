"""Returns an output of ours in a call's place, as its function would have."""

from __future__ import annotations

from typing import Any, NoReturn

import torch
from torch import Tensor

from attnparity import _core
from attnparity.autograd import recorded
from attnparity.call import Call
from attnparity.functions import attention, exact_attention
from attnparity.live.copies import in_use
from attnparity.live.seen import Seen
from attnparity.tensors import from_core
from attnparity.watching.reading import call_of


def _refuse_gradient(*_: object) -> NoReturn:
    raise NotImplementedError("the LSE of a stand-in has no gradient")


def result_dtype(seen: Seen, call: Call) -> torch.dtype:
    """That of q, unless it is quantised: the libraries then give bf16, or what they are asked for."""
    dtype: torch.dtype = call.given["q"].dtype
    if seen.stated.out is not None:
        return seen.stated.out.dtype
    return dtype if dtype.itemsize > 1 else seen.arguments[1].get("o_dtype") or torch.bfloat16


def returning(seen: Seen, call: Call, out: Tensor) -> Any:
    """It also fills an argument `out`, and appends to a cache. The output's memory is in the order that kernels use."""
    q, turned, problem = seen.stated.q, seen.convention.turned, call.unaudited_problem
    if turned(out) is not out:
        out = turned(turned(out).contiguous())
    elif seen.is_like_sdpa and q.ndim == 4 and q.stride(1) < q.stride(2):
        out = out.transpose(1, 2).contiguous().transpose(1, 2)

    def lse() -> Tensor:
        padded = _core.Oracle(problem).lse()
        exact = from_core(problem.unpadded("lse", padded) if "q" in call.scattered else padded, q)
        rounded = exact.to(torch.promote_types(out.dtype, torch.float32))
        result: Tensor = recorded(lambda: rounded, _refuse_gradient, call.given)
        return result

    return seen.convention.standing_in(seen.stated, out, lse, seen.arguments[1])


def through_backend(backend: str, seen: Seen) -> Any:
    """Raises ValueError if the backend does not support the call."""
    stated = in_use(seen.stated)
    call = call_of(stated)
    if backend == "reference":  # It also has the gradients of a bias.
        out = exact_attention(call, call.unaudited_problem)
    else:
        out = attention(stated.q, stated.k, stated.v, backend=backend, **stated.options)
    return returning(seen, call, out.to(result_dtype(seen, call)))
