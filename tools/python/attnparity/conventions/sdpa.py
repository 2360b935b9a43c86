"""torch.nn.functional.scaled_dot_product_attention, and functions that add the gate's other keywords to it."""

from __future__ import annotations

import re
from typing import Any, cast

from torch import Tensor

from attnparity.conventions.convention import Convention, Stated
from attnparity.options import Options

_ALSO_KNOWN = ("mask_mod", "block_mask", "softcap", "sinks", "score_mod")
_TUNING = re.compile("block|tile|chunk|warps|stages|splits|deterministic|kernel_options", re.IGNORECASE)


def is_off(value: object) -> bool:
    return value is None or (isinstance(value, int | float) and value == 0)


def read(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    **other: Any,
) -> Stated:
    options = {"attn_mask": attn_mask, "is_causal": is_causal, "scale": scale}
    options |= {name: other.pop(name, None) for name in _ALSO_KNOWN}
    unknown = [name for name, x in other.items() if not is_off(x) and not name.startswith("return_")]
    knobs = tuple(name for name in unknown if _TUNING.search(name) and not isinstance(other[name], Tensor))
    given = {name: x for name, x in options.items() if x is not None and x is not False}
    return Stated(
        query, key, value, cast(Options, given), dropout_p, tuple(name for name in unknown if name not in knobs), knobs
    )


SDPA = Convention("sdpa", read)
