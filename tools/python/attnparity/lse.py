"""Finds the LSE among what a function returns, where its convention does not say what that is."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor


class LseGuesser:
    def __init__(self, has_tokens_first: bool | None = None) -> None:
        self.has_tokens_first = has_tokens_first
        self.was_in_doubt = False
        """Whether a shape fitted both orders before any call had shown which it is."""

    def guess(self, tensor: Tensor, dims: Sequence[int], value_dim: int) -> Tensor | None:
        """As [batch, heads, queries], if it has the shape of an LSE."""
        batch, heads, queries, keys = dims
        shape = list(tensor.shape)
        if shape[3:] == [1] and 1 not in (keys, value_dim):  # Else it may be weights or an output.
            shape.pop()
        heads_first = shape in ([batch, heads, queries], [batch * heads, queries])
        tokens_first = shape == [batch, queries, heads]
        if not (heads_first or tokens_first):
            return None
        if heads_first != tokens_first:
            self.has_tokens_first = tokens_first
        self.was_in_doubt |= self.has_tokens_first is None
        if tokens_first and self.has_tokens_first:  # With as many heads as queries, earlier calls decide.
            return tensor.reshape(shape).mT
        return tensor.reshape(batch, heads, queries)
