"""Reads what several libraries share: missing axes, packed tokens and descales."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from attnparity.conventions.stated import Frame
from attnparity.torch_tensors import is_quantised


def with_four_axes(x: Tensor) -> Tensor:
    return x[(None,) * (4 - x.ndim)]


def offsets_of(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()


def _end_of(offsets: Any) -> int | None:
    """Any other fault of the offsets is for `check` to name."""
    return int(offsets[-1]) if isinstance(offsets, Tensor) and offsets.ndim == 1 and len(offsets) else None


def without_padding(packed: Tensor, offsets: Tensor | None) -> Tensor:
    """Servers pad their tokens past the last offset, for CUDA graphs."""
    end = _end_of(offsets)
    return packed[:end] if end is not None and 0 < end < len(packed) else packed


def queries_in_use(q: Tensor, offsets: Tensor, used: Tensor | None = None) -> tuple[Tensor, Tensor, Frame | None]:
    """Packed queries and their offsets, less the padding after the last sequence and past each one's `used`."""
    rows: slice | Tensor = slice(len(without_padding(q, offsets)))
    if used is not None and not torch.equal(used.long(), offsets.diff().long()):
        if used.shape != offsets[1:].shape or ((used < 0) | (used > offsets.diff())).any():
            raise ValueError("seqused_q must hold, for each sequence, from 0 to its length in cu_seqlens_q")
        starts, offsets = offsets[:-1], offsets_of(used)
        rows = torch.arange(int(offsets[-1]), device=q.device) + (starts - offsets[:-1]).repeat_interleave(used)
    elif rows == slice(len(q)):
        return q, offsets, None
    return q[rows], offsets, Frame(tuple(q.shape[:-1]), lambda x: x[rows])


def is_uniform(descale: Any) -> bool:
    return not isinstance(descale, Tensor) or bool((descale == descale.flatten()[0]).all())


def descales_in_use(inputs: tuple[Tensor, ...], *descales: Any) -> tuple[dict[str, Any], dict[str, bool]]:
    """As options, and as unread arguments: kernels differ on a descale of a tensor that is not quantised."""
    options, unread = {}, {}
    for name, tensor, descale in zip(("q_descale", "k_descale", "v_descale"), inputs, descales, strict=True):
        if is_quantised(tensor):
            options[name] = descale
        elif descale is not None:
            unread[name] = bool((torch.as_tensor(descale) != 1).any())
    return options, unread
