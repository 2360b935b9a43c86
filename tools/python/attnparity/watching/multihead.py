"""nn.MultiheadAttention spells its attention out when it returns the weights. This makes a call of those lines."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from attnparity.conventions.sdpa import SDPA
from attnparity.live.gradients import noting_gradients
from attnparity.live.seen import Kind, Seen
from attnparity.watching.operators import dispatch
from attnparity.watching.swapping import Function, copy_of


class _Torch:
    """Stands for the module `torch` in one call. The first product makes the scores, and the second the output."""

    def __init__(self) -> None:
        self.other_gradients: list[bool] = []
        self._scores: tuple[Tensor | None, Tensor, Tensor, int] | None = None
        self._dropout = 0.0
        self._kept: Tensor | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def dropout(self, weights: Tensor, p: float) -> Tensor:
        thinned = functional.dropout(weights, p=p)
        self._dropout, self._kept = p, (thinned != 0) | (weights == 0)
        return thinned

    def baddbmm(self, mask: Tensor | None, q: Tensor, turned_k: Tensor) -> Tensor:
        k, first_node = turned_k.mT, torch._C._autograd._get_sequence_nr()
        self._scores = mask, q, k, first_node
        return torch.bmm(q, k.mT) if mask is None else torch.baddbmm(mask, q, k.mT)

    def bmm(self, a: Tensor, b: Tensor) -> Any:
        if self._scores is None:
            return self.baddbmm(None, a, b)
        mask, q, k, first_node = self._scores

        def attend(seen: Seen) -> Tensor:
            own_q, own_k, v = seen.inputs
            if own_q is q and own_k is k:
                return torch.bmm(a, v)
            scores = torch.bmm(own_q, own_k.mT) if mask is None else torch.baddbmm(mask, own_q, own_k.mT)
            return torch.bmm(scores.softmax(-1), v)

        keywords = {"attn_mask": mask, "dropout_p": self._dropout, "scale": 1.0}
        return dispatch(
            Seen(
                "MultiheadAttention",
                Kind.KERNEL,
                SDPA,
                attend,
                (q, k, b),
                keywords,
                profile="eager",
                first_node=first_node,
                other_gradients=self.other_gradients,
                kept=self._kept,
            )
        )


def see_multihead(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    own = _Torch()
    out, weights = copy_of(functional.multi_head_attention_forward, torch=own, dropout=own.dropout)(*args, **kwargs)
    return out, noting_gradients(weights, own.other_gradients)
