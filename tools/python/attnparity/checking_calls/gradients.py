"""Judges a call's gradients in each backward pass that computes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from attnparity.checking_calls.arguments import Arguments
from attnparity.checking_calls.judge import Judge, readable, warn
from attnparity.torch_tensors import autocast_dtype
from attnparity.watching.gradients import noting_gradients


def judging_gradients(judge: Judge, arguments: Arguments, out: Tensor, returned: Any) -> Any:
    """What the caller is to get. `out` is the output as it was judged, and the inputs are aliases of their own."""
    convention, inputs = arguments.convention, arguments.inputs
    places = [place for place, x in enumerate(inputs) if x.requires_grad]
    if not places:
        warn(judge.name, "gradients other than those of q, k and v")
        return returned
    # The graph owns the hooks, so they must hold no part of it.
    detached = arguments.changed(lambda x: x.detach() if isinstance(x, Tensor) and x.requires_grad else x)
    out, autocast = out.detach().clone(), autocast_dtype(out.device)
    douts: list[Tensor] = []
    others: list[bool] = []

    def receive(found: Sequence[Tensor | None]) -> None:
        __tracebackhide__ = True
        dout, is_mixed = douts.pop() if douts else None, bool(others)
        others[:] = [True] * torch.is_grad_enabled()  # The next pass may be a second derivative.
        if dout is None or is_mixed:
            warn(judge.name, "gradients that also come through its LSE, or from a second derivative")
            return
        given = {place: x.detach() for place, x in zip(places, found, strict=True) if x is not None}
        with readable(judge.name, convention):  # A gradient is read as its input is.
            stated = detached.with_inputs([given.get(place, x) for place, x in enumerate(detached.inputs)]).stated()
            dout = convention.turned(dout) if stated.frame is None else stated.frame.pick(dout)
        grads = [x if place in given else None for place, x in enumerate((stated.q, stated.k, stated.v))]
        if autocast is not None and out.dtype == autocast:
            grads = [x if x is None else x.to(autocast) for x in grads]
        with torch.autocast(out.device.type, autocast, enabled=autocast is not None):
            judge.require_pass(out, dout=dout, grads=grads)

    first = convention.results(returned)[0]
    first.register_hook(lambda dout: None if dout is None else douts.append(dout.detach().clone()))
    torch.autograd.graph.register_multi_grad_hook([inputs[place] for place in places], receive)
    return (first, *noting_gradients(returned[1:], others)) if type(returned) is tuple else returned
