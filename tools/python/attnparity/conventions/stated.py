"""A call that has been read from a library's arguments."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor

from attnparity.options import Options
from attnparity.torch_tensors import bits

_TUNING = re.compile("block|tile|chunk|warps|stages|splits|deterministic|kernel_options", re.IGNORECASE)
_ADDRESSING = re.compile("table|attention_chunk|lookback|sparse")
_MEANS_SOMETHING_AT_0 = re.compile("window|scal(e|ing)", re.IGNORECASE)


@dataclass(frozen=True)
class Frame:
    """Where the stated call lies in the argument q, and so in the output, which every library lays out as q."""

    shape: tuple[int, ...]
    """Of the argument, less its last axis."""
    pick: Callable[[Tensor], Tensor]
    """From the argument to the stated q. It only selects and rearranges rows."""
    token_axis: int | None = 0

    def place(self, picked: Tensor) -> Tensor:
        """The reverse, with 0 in the rows that are not picked."""
        count, width = math.prod(self.shape), picked.shape[-1]
        rows = self.pick(torch.arange(count, device=picked.device).reshape(*self.shape, 1)).flatten()
        return picked.new_zeros(count, width).index_copy(0, rows, picked.reshape(-1, width)).reshape(*self.shape, width)

    def pick_lse(self, lse: Tensor) -> Tensor | None:
        """Both have their tokens last. Some kernels pad that axis. None if it does not fit."""
        if self.token_axis is not None and lse.ndim == len(self.shape):
            lse = lse[..., : self.shape[self.token_axis]].movedim(-1, self.token_axis)
        if lse.shape != self.shape:
            return None
        return self.pick(lse[..., None])[..., 0].mT

    def place_lse(self, lse: Tensor) -> Tensor:
        placed = self.place(lse.mT[..., None])[..., 0]
        return placed if self.token_axis is None else placed.movedim(self.token_axis, -1)


@dataclass(frozen=True)
class Slots:
    """After the call, `cache[slots]` holds `values`."""

    name: str
    cache: Tensor
    slots: tuple[Tensor, ...]
    values: Tensor

    def is_there(self) -> bool:
        return torch.equal(bits(self.cache)[self.slots], bits(self.values))


@dataclass(frozen=True)
class Stated:
    """A call in `check`'s terms. Its tensors are the arguments themselves wherever they can be."""

    q: Tensor
    k: Tensor
    v: Tensor
    options: Options
    dropout: float = 0.0
    unread: tuple[str, ...] = ()
    """Arguments that may change the result, and that the convention does not know."""
    knobs: tuple[str, ...] = ()
    """Others that it does not know, which are named as if they only tuned the kernel."""
    out: Tensor | None = None
    """The argument that the call fills, in place of returning its output."""
    frame: Frame | None = None
    """None if the stated q is the whole argument."""
    appends: tuple[Slots, ...] = ()
    """The stated k and v already hold these, whether or not the call has been made."""
    held: tuple[Slots, ...] = ()
    """What the stated k and v were copied from, which the call must leave as it is."""
    lse_caveat: str = ""
    """Why the library's LSE cannot be judged in this call, if so. It follows "the LSE"."""
    zeros: tuple[str, Tensor] | None = None
    """Rows of the output that the library promises to be 0: in words, and as marks that broadcast to it."""

    def flaw_in_zeros(self, out: Tensor) -> str | None:
        """`check` asks only that a row which sees no key be finite."""
        if self.zeros is None or not ((out.detach() != 0) & self.zeros[1].to(out.device)).any():
            return None
        return f"Its output is not 0 for {self.zeros[0]}."

    def with_dropout(self, kept: Tensor) -> Stated:
        return replace(self, options=self.options | {"dropout_p": self.dropout, "dropout_mask": kept})


def is_off(value: object) -> bool:
    return value is None or (isinstance(value, int | float) and value == 0)


def stating(
    inputs: tuple[Tensor, Tensor, Tensor],
    options: Mapping[str, Any],
    other: Mapping[str, Any],
    tuning: Collection[str] = (),
    unread: Mapping[str, object] | None = None,
    *,
    is_lenient: bool = False,
    **fields: Any,
) -> Stated:
    """Options that are None or False are left out.

    Args:
        other: The arguments that were not looked at. One that is on is unread, unless it is known to be `tuning`.
        unread: For arguments that were looked at, whether `options` fail to say what they do.
        is_lenient: One that may well be harmless is a knob, and not unread.
    """
    other = {name: x for name, x in other.items() if not (name in tuning or name.startswith("return_"))}
    unknown = [name for name, x in other.items() if not is_off(x) or _is_doubtful(name, x)]
    knobs = tuple(x for x in unknown if (is_lenient if _is_doubtful(x, other[x]) else is_knob(x, other[x])))
    unknown += [name for name, is_unread in (unread or {}).items() if is_unread]
    given = cast(Options, {name: x for name, x in options.items() if x is not None and x is not False})
    return Stated(*inputs, given, unread=tuple(name for name in unknown if name not in knobs), knobs=knobs, **fields)


def _is_doubtful(name: str, value: object) -> bool:
    """A window or a scale of 0 is off only to some, and a chunk may be a tile or a mask."""
    if is_off(value):
        return value is not None and value is not False and bool(_MEANS_SOMETHING_AT_0.search(name))
    return "chunk" in name.lower() and is_knob(name, value)


def is_knob(name: str, value: object) -> bool:
    return bool(_TUNING.search(name)) and not _ADDRESSING.search(name) and _is_setting(value)


def _is_setting(value: object) -> bool:
    """A tensor, a function or a BlockMask may say which keys are seen, whatever its name."""
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        return all(map(_is_setting, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, numbers.Number | str)


def window_from(left: int | None, right: int | None) -> tuple[int, int] | None:
    """None if both sides are open. `check` refuses a side below -1, on which libraries differ."""
    sides = (-1 if left is None else int(left), -1 if right is None else int(right))
    return None if sides == (-1, -1) else sides
