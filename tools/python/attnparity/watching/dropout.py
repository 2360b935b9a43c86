"""Finds which weights a call kept, and leaves the program's random state as the call left it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from attnparity.random_state import random_state_kept
from attnparity.watching.caches import in_use
from attnparity.watching.reading import NO_DROPOUT, Unreadable, call_of
from attnparity.watching.seen import Kind, Seen

_MOST_WEIGHTS = 2**27
_MOST_CALLS = 64


class RandomState:
    """Of PyTorch's generators for the host and for one device, as they are now."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._states = [torch.get_rng_state()]
        if device.type != "cpu":
            self._states.append(torch.get_device_module(device).get_rng_state(device))

    def is_present(self) -> bool:
        return all(map(torch.equal, self._states, RandomState(self._device)._states))

    def restore(self) -> None:
        torch.set_rng_state(self._states[0])
        for state in self._states[1:]:
            torch.get_device_module(self._device).set_rng_state(state, self._device)


def _obstacle(seen: Seen, before: RandomState) -> str | None:
    (batch, heads, queries, keys), mask = call_of(in_use(seen.stated)).shape, seen.stated.options.get("attn_mask")
    if seen.kind is Kind.OPERATOR:
        return "is made by compiled code"
    if before.is_present():  # More calls might move a generator that cannot be put back.
        return "draws nothing from PyTorch's generator"
    if batch * heads * queries * keys > _MOST_WEIGHTS or keys > _MOST_CALLS * seen.stated.v.shape[-1]:
        return "is too large for its mask to be read"
    is_argument = any(mask is x for x in (*seen.args, *seen.kwargs.values()))
    if isinstance(mask, Tensor) and mask.is_floating_point() and not is_argument:
        adds = (mask != 0) & (mask > torch.finfo(mask.dtype).min)
        return "has a bias under which a kept weight may look dropped" if adds.any() else None
    return None


def kept_by(seen: Seen, before: RandomState) -> Tensor:
    """Right after the call. Raises Unreadable or ValueError, or AssertionError if it drops at another rate."""
    from attnparity.checking_calls.arguments import Arguments  # That package imports this one.
    from attnparity.checking_calls.dropout import kept_weights

    if seen.kept is not None:
        return seen.kept
    if obstacle := _obstacle(seen, before):
        raise Unreadable(f"has attention dropout, and {obstacle}", NO_DROPOUT)
    device = seen.stated.q.device
    after = RandomState(device)

    def again(*args: Any, **kwargs: Any) -> Any:
        try:
            returned = replace(seen, args=args, kwargs=kwargs).run()
        except Exception as error:
            raise Unreadable(f"has attention dropout, and cannot be made again: {error}", NO_DROPOUT) from error
        if not after.is_present():
            raise Unreadable("has attention dropout, and draws other numbers when it is made again", NO_DROPOUT)
        return returned

    vars(again)["__signature__"] = seen.signature
    # A checkpoint counts the tensors that are saved, and must not meet those of these calls.
    unseen = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x)
    with random_state_kept(device), _disable_current_modes(), unseen:
        before.restore()
        return kept_weights(Arguments(again, seen.convention, seen.args, seen.kwargs), seen.stated)
