"""torch.nn.attention.flex_attention.flex_attention, compiled or not."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.nn.attention import flex_attention

from attnparity.conventions import sdpa
from attnparity.conventions.convention import Convention, declaring
from attnparity.conventions.stated import Stated


def read(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Any = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    **other: Any,
) -> Stated:
    return sdpa.read(query, key, value, score_mod=score_mod, block_mask=block_mask, scale=scale, **other)


def _results(returned: Any) -> tuple[Any, Tensor | None]:
    out, more = returned if isinstance(returned, tuple) else (returned, None)
    return out, getattr(more, "lse", more)


def _returning(out: Tensor, lse: Callable[[], Tensor], arguments: Mapping[str, Any]) -> Any:
    request = arguments.get("return_aux")
    if request is None:
        return (out, lse()) if arguments.get("return_lse") else out
    if request.max_scores:
        raise NotImplementedError("nothing can stand in for a flex_attention that returns max_scores")
    return out, flex_attention.AuxOutput(lse=lse() if request.lse else None)


FLEX = Convention(
    "flex",
    read,
    results=_results,
    returning=_returning,
    write=sdpa.write,
    features=declaring(score_mod="score_mod"),
    groups_heads="enable_gqa",
    tuning={"kernel_options"},
    other_defaults={"mask_mod": None},
)
