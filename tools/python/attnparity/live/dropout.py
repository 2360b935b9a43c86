"""Finds which weights a call with dropout will keep, by making it again from the same random state."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from attnparity import _core
from attnparity.call import Call
from attnparity.live.copies import is_paged, without_spare_slots
from attnparity.live.seen import Seen
from attnparity.random_state import random_state_kept
from attnparity.tensors import to_torch
from attnparity.torch_tensors import is_plain


class WrongRate(Exception):
    """The call drops another share of its weights than it was asked to."""


def _without_scores(seen: Seen) -> Seen:
    """Every weight that the mask shows is then 1 / its row's count, and none underflows. It has its own `out`."""
    options = seen.stated.options
    added = [options.get(name) for name in ("attn_mask", "alibi_slopes", "sinks")]

    def change(value: Any) -> Any:
        if value is not None and value is options.get("score_mod"):
            return lambda score, *indices: score
        if value is not None and value is seen.stated.out:
            return value.detach().clone()
        if is_plain(value) and value.is_floating_point() and any(value is x for x in added):
            hides = value.detach() <= torch.finfo(value.dtype).min
            return value.detach().where(hides, 0).requires_grad_(value.requires_grad)
        return value

    kwargs = {name: change(x) for name, x in seen.kwargs.items()}
    return replace(seen, args=tuple(map(change, seen.args)), kwargs=kwargs)


def _output_for(seen: Seen, call: Call, values: _core.Tensor) -> _core.Tensor:
    """With Q = 0 and that V. The call leaves no trace."""
    given = seen.inputs
    probe = seen.with_inputs(*(x.detach().clone() if i == 1 else torch.zeros_like(x) for i, x in enumerate(given)))
    stated, stored = without_spare_slots(probe.stated), call.as_given(values, "v")
    stated.v.copy_(stored[(0,) * (stored.ndim - stated.v.ndim) + tuple(map(slice, stated.v.shape))])  # If broadcast.
    if not probe.inputs[2].any():
        raise ValueError("has dropout, and a V that its convention must copy")
    for tensor, like in zip(probe.inputs, given, strict=True):
        tensor.requires_grad_(like.requires_grad)  # That may choose the kernel.
    # A checkpoint counts the tensors that are saved, and must not meet those of this call.
    unseen = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x)
    with random_state_kept(stated.q.device), _disable_current_modes(), unseen:
        out, _ = seen.convention.outputs(stated, probe.run())
    return call.like_output(out.detach(), "its output")


def kept_weights(seen: Seen) -> Tensor:
    """[batch, heads, queries, keys]. Raises WrongRate, or ValueError if it cannot be found."""
    stated = without_spare_slots(seen.stated)
    if len(seen.inputs) < 3 or is_paged(stated) or stated.appends:
        raise ValueError("has dropout, whose mask cannot be found beside a cache")
    call, seen = Call(stated.q, stated.k, stated.v, stated.options), _without_scores(seen)
    problem = call.unaudited_problem
    kept = problem.read_kept_weights(partial(_output_for, seen, call))
    if kept is None:
        raise ValueError("has dropout, and does not draw its mask from the generator of PyTorch, NumPy or Python")
    problem = problem.with_mask(_core.effective_mask(problem)).with_dropout(stated.dropout, kept)
    if flaw := problem.flaw_in_dropout_rate():
        raise WrongRate(f"{flaw} Either its dropout is wrong, or its attention mask hides those weights.")
    mask: Tensor = to_torch(kept)
    return mask
