"""A function that judges each of its calls."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from attnparity import _core
from attnparity.adapter import bits
from attnparity.call import name_or_path
from attnparity.checking_calls.arguments import Arguments, before_the_call
from attnparity.checking_calls.dropout import kept_weights
from attnparity.checking_calls.gradients import judging_gradients
from attnparity.checking_calls.judge import Judge, readable, warn
from attnparity.conventions import Convention, convention_for
from attnparity.gating.naming import name_of
from attnparity.gating.signature import parameters_of
from attnparity.jax_functions import as_torch
from attnparity.known_kernels import profile_of_output

_Function = TypeVar("_Function", bound=Callable[..., Any])


def checked(
    fn: _Function, convention: str | Convention | None = None, profile: str | os.PathLike[str] | None = None
) -> _Function:
    """`fn`, with each call judged against fp64: its output, any LSE, and its gradients once they are computed.

    Args:
        fn: An attention function.
        convention: The library whose signature it has. By default the one that its signature shows, or SDPA's.
        profile: Where it may round, as for `check`.

    Raises:
        AssertionError: From a call or its backward pass, if that fails or is inconclusive, or if the output cannot
            be judged. An LSE or a gradient that cannot be judged gives a warning.
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function, got {type(fn).__name__}")
    chosen = convention_for(convention, parameters_of(fn, 0))
    library = chosen.library_of(fn)
    named = (library.profile if library else None) if profile is None else name_or_path(profile, "profile")
    if named is not None:
        _core.Profile(named)

    def judged(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # pytest then points at the caller's line.
        return _judged_call(Arguments(fn, chosen, args, kwargs), named)

    wrapper = functools.wraps(fn, updated=())(torch.compiler.disable(judged))  # type: ignore[no-untyped-call]
    return cast(_Function, wrapper)


def _judged_call(arguments: Arguments, profile: str | None) -> Any:
    __tracebackhide__ = True
    name, convention = name_of(arguments.fn), arguments.convention
    with readable(name, convention):
        if torch.is_grad_enabled() and all(isinstance(x, Tensor) for x in arguments.inputs):
            # An alias gets the gradient of this use alone.
            arguments = arguments.with_inputs([x.view_as(x) if x.requires_grad else x for x in arguments.inputs])
        stated = arguments.stated()
        if stated.unread:
            raise ValueError(f"it does not know what {' and '.join(stated.unread)} does")
        before = before_the_call(stated)
        options: dict[str, Any] = dict(before.options)
        if stated.dropout:
            options |= {"dropout_p": stated.dropout, "dropout_mask": kept_weights(arguments, stated)}
    returned = arguments.call()
    with readable(name, convention):
        results = as_torch(returned)
        out, lse = convention.outputs(stated, results)
    judge = Judge(name, convention, before, options | {"profile": profile or profile_of_output(out)})
    judge.require_pass(out, lse=lse)
    if stated.lse_caveat and convention.results(results)[1] is not None:
        warn(name, f"the LSE {stated.lse_caveat}")
    for append in before.appends:
        if not torch.equal(bits(append.cache)[append.slots], bits(append.values)):
            raise AssertionError(f"The call of {name} did not append its new tokens to {append.name}.")
    if not out.requires_grad:
        return returned
    if "block_table" in options or stated.appends or stated.out is not None:
        warn(name, "the gradients of a call with a cache or an argument `out`")
        return returned
    return judging_gradients(judge, arguments, out, returned)
