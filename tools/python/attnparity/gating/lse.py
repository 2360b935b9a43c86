"""Finds the LSE among what a function returns, where its convention does not say what that is."""

from __future__ import annotations

from torch import Tensor

from attnparity.conventions.writing.case import Case


class LseGuesser:
    def __init__(self) -> None:
        self._has_tokens_first = False

    def guess(self, tensor: Tensor, case: Case) -> Tensor | None:
        """As [batch, heads, queries], if it has the shape of an LSE."""
        batch, heads, queries, keys = case.shape
        shape = list(tensor.shape)
        if (
            len(shape) == 4 and shape[3] == 1 and 1 not in (keys, case.value_dim)
        ):  # Else it may be weights or an output.
            shape.pop()
        heads_first = shape in ([batch, heads, queries], [batch * heads, queries])
        tokens_first = shape == [batch, queries, heads]
        if not (heads_first or tokens_first):
            return None
        if heads_first != tokens_first:
            self._has_tokens_first = tokens_first
        if tokens_first and self._has_tokens_first:  # With as many heads as queries, earlier calls decide.
            return tensor.reshape(shape).mT
        return tensor.reshape(batch, heads, queries)
