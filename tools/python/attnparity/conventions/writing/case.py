"""One case of the gate, as a convention's `write` sees it."""

from __future__ import annotations

import inspect
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.conventions.writing import masks
from attnparity.conventions.writing.bands import Band, Rows
from attnparity.conventions.writing.memory import overwritable, poisoned
from attnparity.conventions.writing.operands import Operand, Operands, descending_table
from attnparity.conventions.writing.score_mod import as_function
from attnparity.tensors import to_torch
from attnparity.torch_tensors import DTYPES, is_quantised

Declared = Mapping[str, Any]
"""The default of each keyword that a function takes, or REQUIRED."""
REQUIRED = inspect.Parameter.empty

_NO_EMPTY_ROWS = "its convention has no result for a row that sees no key"
_NOUNS = {
    "mask": "a mask",
    "scale": "a scale other than 1/sqrt(D)",
    "softcap": "a softcap",
    "bias": "a bias",
    "alibi_slopes": "ALiBi",
    "sinks": "a sink",
    "score_mod": "a score_mod",
    "q_descale": "a descale of Q",
    "k_descale": "a descale of K",
    "v_descale": "a descale of V",
    "dropout_p": "dropout",
    "dropout_mask": "a mask of dropout",
}


def on_the_cpu() -> AbstractContextManager[object]:
    """A case is written there, whatever the default device is. Changing that slows every operation."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


class DefaultScale(float):
    """1 / sqrt(D). A function whose own default is None is left to that, which is then tested too."""


@dataclass(frozen=True)
class Tokens:
    """Packed tokens or a pool of pages, with what a function needs to find each sequence there."""

    tensors: tuple[Tensor, ...]
    offsets: Tensor
    lengths: Tensor
    longest: int
    table: Tensor | None = None


class Case:
    """What `write` does not ask for, it is taken to be unable to say. A term that the case lacks is None."""

    def __init__(
        self,
        problem: _core.Problem,
        declared: Declared,
        device: torch.device,
        layout: str | None = "bhsd",
        alignment: str = "top-left",
        *,
        with_grad: bool = False,
        causal_beside_mask: bool = False,
        takes_empty_rows: bool = True,
    ) -> None:
        self.declared, self.device, self.layout, self.alignment = declared, device, layout or "bshd", alignment
        self.causal_beside_mask = causal_beside_mask
        self.operands = Operands(problem, device)
        self.shape = [*problem.q.shape[:3], problem.k.shape[2]]
        """Batch, heads, and the most queries and keys."""
        self.kv_heads, self.head_dim, self.value_dim = problem.k.shape[1], problem.q.shape[3], problem.v.shape[3]
        self.dtype: torch.dtype = DTYPES[problem.dtype]
        """Of the output."""
        self.visible: Tensor = to_torch(problem.mask.dense())
        """[batch or 1, heads or 1, queries, keys]."""
        self.given: dict[str, Operand] = {}
        self.out: Tensor | None = None
        self.appends: list[tuple[str, tuple[Tensor, Tensor], Tensor]] = []
        """The operand, the slots and the values that the call must write. Those slots hold NaN before it."""
        self.lse_caveat = ""
        """As that of a `Stated`."""
        self._with_grad, self._takes_empty_rows = with_grad, takes_empty_rows
        named: dict[str, Any] = self.operands.stored | problem.terms
        self._terms = {name: x for name, x in named.items() if name in _NOUNS and not (name == "dropout_p" and x == 0)}
        if self._terms["scale"] == 1 / math.sqrt(self.head_dim):
            del self._terms["scale"]
        # A function that draws its own mask of dropout is judged by that.
        self._unsaid = self._terms.keys() - {"dropout_mask"} | ({"mask"} if self.rows.is_masked else set())

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.visible, self.operands.q_lengths, self.operands.kv_lengths, self.shape[2])

    def has(self, name: str) -> bool:
        return name in self._terms

    @property
    def is_biased(self) -> bool:
        """Whether `bias` has something to give."""
        return self.has("bias") or self.has("alibi_slopes")

    def require_all_said(self, convention: str) -> None:
        if unsaid := [noun for name, noun in _NOUNS.items() if name in self._unsaid]:
            raise NotImplementedError(f"the convention {convention} has no way to say {unsaid[0]}")

    def keyword(self, need: str, *spellings: str) -> str:
        """The first that the function declares."""
        for name in spellings:
            if name in self.declared:
                return name
        raise NotImplementedError(
            f"{need} needs the keyword {' or '.join(spellings)}, which the function does not declare"
        )

    def requires(self, *names: str) -> bool:
        """Whether the function has no default for one of these, and so may not take None."""
        return any(self.declared.get(name) is REQUIRED for name in names)

    def if_declared(self, **keywords: Any) -> dict[str, Any]:
        """For what a function can do without, such as the longest length."""
        return {name: value for name, value in keywords.items() if name in self.declared}

    def terms(self, **spellings: str) -> dict[str, Any]:
        """`terms(sinks="sinks s_aux")` gives that term by whichever of those keywords the function declares."""
        keywords: dict[str, Any] = {}
        for name, names in spellings.items():
            keywords |= dict.fromkeys(names.split())
            if self.has(name):
                keywords[self.keyword(_NOUNS[name], *names.split())] = self.term(name)
            elif name == "scale":
                keywords |= dict.fromkeys(names.split(), self.term(name))
            elif name.endswith("_descale"):
                keywords |= {x: self.unit_descale() for x in names.split() if self.requires(x)}
        return keywords

    def unit_descale(self) -> Tensor:
        return torch.ones(self.shape[0], self.kv_heads, dtype=torch.float32, device=self.device)

    def term(self, name: str) -> Any:
        """One of `check`'s keywords: scale, softcap, alibi_slopes, sinks, score_mod, a descale or those of dropout."""
        self._unsaid.discard(name)
        value = self._terms.get(name, DefaultScale(1 / math.sqrt(self.head_dim)) if name == "scale" else None)
        if isinstance(value, _core.ScoreMod):
            return as_function(value, self.device)
        value = to_torch(value) if isinstance(value, _core.Tensor) else value
        if name == "alibi_slopes" and value is not None:
            value = (value[0] if (value == value[0]).all() else value).float()
        return value.to(self.device, copy=True).contiguous() if isinstance(value, Tensor) else value

    def bands(self, alignment: str | None = None, *, cuts: str = "") -> Iterator[Band]:
        """`cuts` names the keys that lengths could hide: those at the "starts", at the "ends", or both."""
        return self.rows.bands(
            alignment or self.alignment,
            cuts_starts="starts" in cuts and self.operands.form("k") != "paged",
            cuts_ends="ends" in cuts and not self.has("alibi_slopes"),  # Its diagonal ends at the last key.
        )

    def band(self, *forms: Callable[[Band], object], cuts: str = "") -> Band:
        """The mask as a band: of the first of these forms that one has, if any are given."""
        for band in (band for form in forms or [bool] for band in self.bands(cuts=cuts) if form(band)):
            self.mask_is_said()
            return band
        raise NotImplementedError("the function's arguments cannot state this mask")

    def mask_is_said(self) -> None:
        self._unsaid.discard("mask")

    def mask(self, visible: Tensor | None = None) -> Tensor:
        """Boolean, and true where a key is seen. It broadcasts to `shape`."""
        self.mask_is_said()
        return (self.visible if visible is None else visible).to(self.device, copy=True)

    def bias(self, visible: Tensor | None = None) -> Tensor:
        """The bias and ALiBi, with -inf outside `visible`. It broadcasts to `shape`."""
        self._unsaid -= {"bias", "alibi_slopes"}
        diagonals = [keys - n for n, keys in zip(self.operands.q_lengths, self.operands.kv_lengths, strict=True)]
        terms = masks.additive_terms(self._terms, self.shape, diagonals)
        return masks.as_bias(terms, visible, self.dtype).to(self.device)

    def integers(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.device)

    def _give(self, name: str, operand: Operand) -> Tensor:
        self.given[name] = operand
        tensor = operand.tensor
        tensor.requires_grad_(self._with_grad and operand.padded is not None and not is_quantised(tensor))
        return overwritable(tensor) if name == "q" else tensor

    def batched(self, names: str = "qkv") -> tuple[Tensor, ...]:
        """In the convention's layout."""
        if "q" in names and not self._takes_empty_rows and self.rows.has_empty_row:
            raise NotImplementedError(_NO_EMPTY_ROWS)
        return tuple(self._give(name, self.operands.batched(name, self.layout)) for name in names)

    def chance(self) -> random.Random:
        """Seeded by the call's sizes, so that a replay and the calls that look into a failure are written alike."""
        return random.Random(str((self.shape, self.kv_heads, self.head_dim, self.dtype)))

    def in_shuffled_rows(self) -> tuple[tuple[Tensor, ...], Tensor]:
        """Dense K and V in a cache whose other rows hold NaN, and each sequence's row, which is never its own."""
        count = self.shape[0] + 2
        order = self.chance().sample(range(count), count)
        rows = [order[order.index(b) - 1] for b in range(self.shape[0])]
        caches = tuple(self._give(name, self.operands.in_rows(name, self.layout, rows, count)) for name in "kv")
        return caches, self.integers(rows)

    def _tokens(self, operands: Mapping[str, Operand], lengths: Sequence[int]) -> Tokens:
        tensors = tuple(self._give(name, operand) for name, operand in operands.items())
        return Tokens(tensors, self.integers([0, *accumulate(lengths)]), self.integers(lengths), max(lengths))

    def packed(self, names: str, band: Band | None = None) -> Tokens:
        """Of "q" or "kv", as [tokens, heads, dim]. With a band, only its keys; else all that are stored."""
        lengths = self.operands.q_lengths if names == "q" else self.operands.kv_room
        spans: Sequence[range] | None = [range(length) for length in lengths] if band is None else band.keys
        if names == "q" and not self._takes_empty_rows:
            spans = self.rows.live_queries()
        if spans is None:
            raise NotImplementedError(_NO_EMPTY_ROWS)
        return self._tokens({name: self.operands.packed(name, spans) for name in names}, [len(span) for span in spans])

    def paged(self, band: Band | None = None, page_size: int = 16) -> Tokens:
        """K and V as [pages, page size, heads, dim]. `page_size` is for a case that has none of its own."""
        band = band or Band(None, None, tuple(map(range, self.operands.kv_lengths)))
        if self.operands.form("k") == "paged":
            table, pools = self.operands.stored["block_table"], {name: self.operands.stored_pool(name) for name in "kv"}
        else:
            table = descending_table(band.kv_lengths, page_size)
            pools = {name: self.operands.new_pool(name, band.keys, table, page_size) for name in "kv"}
        return replace(self._tokens(pools, band.kv_lengths), table=table.to(self.device, copy=True))

    def output_for(self, q: Tensor) -> Tensor:
        """For a function that fills an argument. It holds NaN."""
        dense = torch.empty(*q.shape[:-1], self.value_dim, dtype=self.dtype, device="meta")
        self.out = poisoned(torch.empty(0, dtype=self.dtype), dense.shape, dense.stride(), 0, self.device)
        return self.out
