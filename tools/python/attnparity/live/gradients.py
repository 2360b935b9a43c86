"""Takes the gradients of one call out of autograd's graph, without adding to that graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from attnparity.autograd import edge_of
from attnparity.call import Call
from attnparity.live.copies import is_paged, without_spare_slots
from attnparity.live.seen import Seen
from attnparity.promoting.journal import address_of
from attnparity.torch_tensors import is_quantised

Receiver = Callable[[Tensor, dict[int, Tensor]], None]
"""It gets dout, and by an input's position what the call adds to that input's gradient."""
Restate = Callable[[Tensor, dict[int, Tensor]], tuple[Tensor, dict[str, Tensor]]]
"""From those, to the same for the stated call, by the names q, k and v."""


def _restating(seen: Seen) -> Restate | None:
    """A gradient is read as its input is. None unless that only picks and moves elements, or if there is no budget."""
    stated, convention = seen.stated, seen.convention
    own = (stated.q, stated.k, stated.v)
    is_scaled = any(name.endswith("_descale") for name in stated.options) or any(map(is_quantised, own))
    if is_scaled or is_paged(stated) or stated.appends or stated.out is not None or len(seen.inputs) < 3:
        return None
    pairs = list(zip(own, seen.inputs, strict=True))
    if not (convention.libraries or all(address_of(x) == address_of(y) and x.numel() <= y.numel() for x, y in pairs)):
        return None
    pick = convention.turned if stated.frame is None else stated.frame.pick
    if seen.is_like_sdpa:
        return lambda dout, found: (pick(dout), {"qkv"[place]: x for place, x in found.items()})
    # The graph owns the result, which so must hold no part of it. The program may use its offsets again.
    bare = replace(seen, function=Seen.run).changed(lambda x: x.detach() if x.is_floating_point() else x.clone())

    def restate(dout: Tensor, found: dict[int, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        read = without_spare_slots(bare.with_inputs(*map(found.get, range(3), bare.inputs)).stated)
        return pick(dout), {"qkv"[place]: (read.q, read.k, read.v)[place] for place in found}

    return restate


def awaiting_gradients(
    seen: Seen,
    call: Call,
    returned: Any,
    judge: Callable[[Tensor, dict[str, Tensor]], None],
    excuse: Callable[[str], None],
) -> Any:
    """What the caller is to get. In each backward pass `judge` gets dout and the gradients, as `check` takes them.

    `excuse` gets what cannot be judged. The graph owns both, so they must hold no part of it.
    """
    out, others = seen.own_output(returned), seen.other_gradients
    if not out.requires_grad:
        return returned
    if (restate := _restating(seen)) is None:
        excuse("the gradients of calls with a cache, quantised or copied inputs, or an argument `out`")
        return returned
    shapes = {name: call.full_shape(name) for name in "qkv"}

    def receive(dout: Tensor, found: dict[int, Tensor]) -> None:
        __tracebackhide__ = True
        with torch.no_grad():
            dout, named = restate(dout, found)
            whole = {name: x for name, x in named.items() if list(x.shape) == shapes[name]}
            if others or len(whole) < len(found):
                excuse(
                    "gradients that are summed over a broadcast, or that also come through an LSE, the weights or "
                    "a second derivative"
                )
            if whole and not others:
                judge(dout, whole)

    if not tap(seen.inputs, out, seen.first_node, receive, others):
        excuse("the gradients of calls in which one tensor is two of q, k and v")
    if not isinstance(returned, tuple | list):
        return returned
    items = [returned[0], *noting_gradients(list(returned[1:]), others)]
    return getattr(returned, "_make", type(returned))(items)


def noting_gradients(results: Any, notes: list[bool]) -> Any:
    """Aliases of `results`. A gradient that reaches one adds to `notes`."""

    def noted(tensor: Tensor) -> Tensor:
        if tensor.requires_grad:
            tensor = tensor.view_as(tensor)
            tensor.register_hook(lambda gradient: notes.append(True))  # type: ignore[no-untyped-call]
        return tensor

    return tree_map_only(Tensor, noted, results)


class _Tap:
    """The nodes own it through their hooks, so it must hold none of them."""

    def __init__(self, receive: Receiver, inputs: Sequence[Tensor], notes: list[bool]) -> None:
        self._zeros = {i: x.detach().new_zeros(()).expand(x.shape) for i, x in enumerate(inputs) if x.requires_grad}
        self.uses: Counter[int] = Counter()
        self._receive = receive
        self._notes = notes
        self._makes_graph = False
        self._dout: Tensor | None = None
        self._parts: dict[int, list[Tensor]] = {}

    def begin(self, slot: int, douts: Sequence[Tensor | None]) -> None:
        """After the output's own hooks, which may change dout."""
        if self._makes_graph:  # That of an earlier pass leads into the call's nodes too.
            self._notes.append(True)
        dout, self._makes_graph = douts[slot], torch.is_grad_enabled()
        self._dout, self._parts = None if dout is None else dout.detach().clone(), {}
        # A pass for some of the inputs leaves nodes out.
        torch.autograd.Variable._execution_engine.queue_callback(self._end)

    def collect(
        self, slots: list[tuple[int, int]], is_custom: bool, gradients: Sequence[Tensor | None], _: object
    ) -> None:
        """PyTorch's own nodes give None for what the pass does not need. From a user's, None means 0."""
        for slot, position in slots:
            gradient = self._zeros[position] if gradients[slot] is None and is_custom else gradients[slot]
            if gradient is not None and self._dout is not None:
                self._parts.setdefault(position, []).append(gradient.detach().clone())
        if all(len(self._parts.get(position, ())) == count for position, count in self.uses.items()):
            self._end()

    def _end(self) -> None:
        dout, parts, self._dout, self._parts = self._dout, self._parts, None, {}
        whole = {position: sum(own[1:], own[0]) for position, own in parts.items() if len(own) == self.uses[position]}
        if dout is not None and whole:
            self._receive(dout, whole | {i: zero for i, zero in self._zeros.items() if i not in self.uses})


def tap(inputs: Sequence[Tensor], out: Tensor, first_node: int, receive: Receiver, notes: list[bool]) -> bool:
    """`receive` is called in each backward pass. False if one tensor is two of the inputs, so theirs are summed.

    It adds to `notes` before a pass that may be a second derivative.
    """
    edges = [edge_of(x) if x.requires_grad else None for x in inputs]
    if any(edge is not None and edges.count(edge) > 1 for edge in edges):
        return False
    own = _Tap(receive, inputs, notes)
    seen, pending = set(), [out.grad_fn]
    while pending:
        node: Any = pending.pop()
        if node is None or node in seen or node._sequence_nr() < first_node:
            continue
        seen.add(node)
        slots = [(slot, edges.index(edge)) for slot, edge in enumerate(node.next_functions) if edge in edges]
        pending.extend(edge[0] for edge in node.next_functions if edge not in edges)
        if slots:
            own.uses.update(position for _, position in slots)
            node.register_hook(partial(own.collect, slots, isinstance(node, torch.autograd.function.BackwardCFunction)))
    last, slot = edge_of(out)
    last.register_prehook(partial(own.begin, slot))
    return True
