"""A function that judges each of its calls."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from attnparity import _core
from attnparity.adapter import NoOutput
from attnparity.call import Call, name_or_path
from attnparity.checking import Results, check_call, check_results
from attnparity.conventions import Convention, Stated, convention_for
from attnparity.gating.naming import name_of
from attnparity.gating.signature import parameters_of, signature_of
from attnparity.jax_functions import as_torch
from attnparity.known_kernels import profile_of_output
from attnparity.live.copies import Unwritten, in_use, snapshot
from attnparity.live.dropout import WrongRate, kept_weights
from attnparity.live.gradients import awaiting_gradients
from attnparity.live.results import lse_of
from attnparity.live.seen import MISREADINGS, Kind, Seen, input_count
from attnparity.progress import Progress
from attnparity.report import Report
from attnparity.torch_tensors import autocast_dtype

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
        judge = _Judge(name_of(fn), chosen, named)
        with judge.reading():
            seen = _seen(fn, chosen, args, kwargs)
        return judge.call(seen)

    wrapper = functools.wraps(fn, updated=())(torch.compiler.disable(judged))  # type: ignore[no-untyped-call]
    return cast(_Function, wrapper)


def _seen(fn: Callable[..., Any], convention: Convention, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Seen:
    """It has the inputs by position, and what partials give. The function still gets each as the caller gave it."""
    signature, given = signature_of(fn)
    needed = convention.q_position + input_count(convention, signature)
    moved, named = list(signature.parameters if signature else ())[len(args) : needed], given | kwargs
    if signature is not None:
        signature.bind(*args, **named)

    def function(seen: Seen) -> Any:
        keywords = dict(zip(moved, seen.args[len(args) :], strict=True)) | dict(seen.kwargs)
        own = {name: x for name, x in keywords.items() if name in kwargs or x is not given[name]}
        return fn(*seen.args[: len(args)], **own)

    if missing := [name for name in moved if name not in named]:
        raise TypeError(f"it has no {missing[0]}")
    leading = (*args, *map(named.pop, moved))
    seen = Seen(name_of(fn), Kind.FUNCTION, convention, function, leading, named, signature)
    if not all(isinstance(x, Tensor) for x in seen.inputs):
        named = {name: as_torch(x) for name, x in named.items()}
        seen = replace(seen, function=lambda _: fn(*args, **kwargs), args=tuple(map(as_torch, leading)), kwargs=named)
        if seen.stated.dropout:
            raise ValueError("has dropout, whose mask can be found only for torch tensors")
        return seen
    if not torch.is_grad_enabled():
        return seen
    # An alias gets the gradient of this use alone.
    seen = seen.with_inputs(*(x.view_as(x) if x.requires_grad else x for x in seen.inputs))
    return replace(seen, first_node=torch._C._autograd._get_sequence_nr())


class _Judge:
    """Turns what is found about one call into an AssertionError or a warning. It holds no part of autograd's graph."""

    _before: Stated
    _out: Tensor

    def __init__(self, name: str, convention: Convention, profile: str | None) -> None:
        self._name, self._convention, self._profile = name, convention, profile

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except WrongRate as error:
            raise AssertionError(f"FAIL  {error}") from None
        except MISREADINGS as error:
            message = f"The call of {self._name} cannot be judged by the convention {self._convention.name}: {error}"
            raise AssertionError(message) from error

    def call(self, seen: Seen) -> Any:
        __tracebackhide__ = True
        with self.reading():
            stated = seen.stated
            if stated.unread:
                raise ValueError(f"it does not know what {' and '.join(stated.unread)} does")
            before = replace(in_use(stated, snapshot), out=None)
            unwritten = Unwritten(stated, before)
            if stated.dropout:
                before = before.with_dropout(kept_weights(seen))
        versions = [(x, x._version) for x in seen.inputs if x.requires_grad]
        returned = seen.function(seen)
        with self.reading():
            results = as_torch(returned)
            out = self._convention.outputs(stated, results)[0]
            call = Call(before.q, before.k, before.v, before.options, out)
            lse, unjudged = lse_of(seen, results, call)
        self._before, self._profile = before, self._profile or profile_of_output(out)
        self._require_pass(lambda: check_call(call, Results(out, lse, profile=self._profile), {}))
        if flaw := stated.flaw_in_zeros(out):
            raise AssertionError(f"In a call of {self._name}:\nFAIL  {flaw}")
        try:
            unwritten.require_unchanged()
        except NoOutput as stop:
            raise AssertionError(f"In a call of {self._name}, {stop.reason}.") from None
        if unjudged:
            self._warn(unjudged)
        if not out.requires_grad:
            return returned
        if any(x._version != version for x, version in versions):
            self._warn("the gradients of a call that overwrites q")
            return returned
        terms = {own.keyword: own.given for own in call.parameters.values()} | dict(stated.options)
        trained = [name for name, x in terms.items() if getattr(x, "requires_grad", False)]
        if trained or not any(x.requires_grad for x in seen.inputs):
            self._warn(f"the gradient of {' and '.join(trained) or 'anything but q, k and v'}")
        self._out = out.detach().clone()
        receive = functools.partial(self._judge_gradients, autocast_dtype(out.device))
        return awaiting_gradients(seen, call, returned, receive, self._warn)

    def _judge_gradients(self, autocast: torch.dtype | None, dout: Tensor, grads: dict[str, Tensor]) -> None:
        __tracebackhide__ = True
        if self._out.dtype == autocast:
            grads = {name: x.to(autocast) for name, x in grads.items()}
        stated, results = self._before, Results(self._out, dout=dout, grads=grads, profile=self._profile)
        with torch.autocast(self._out.device.type, autocast, enabled=autocast is not None):
            self._require_pass(lambda: check_results(results, stated.q, stated.k, stated.v, stated.options))

    def _require_pass(self, judge: Callable[[], _core.Report]) -> None:
        __tracebackhide__ = True
        with self.reading(), Progress("judging the call"):
            report = Report(judge())
        if not report:
            doubts = [f"Its {knob} was taken not to change which keys it sees." for knob in self._before.knobs]
            raise AssertionError("\n".join([f"In a call of {self._name}:", str(report), *doubts]))

    def _warn(self, what: str) -> None:
        warnings.warn(f"Not judged in a call of {self._name}: {what}.", stacklevel=2)
