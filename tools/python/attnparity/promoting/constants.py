"""The stored tensors and Python numbers that a promoted run reads. Each was rounded before the run began."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from attnparity.promoting.journal import whole_storage

_PIECE_ELEMS = 1 << 20
_MIXER = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed number.


def _hashes(values: Tensor, seed: int = 0) -> Tensor:
    """Of fp64 values, one each."""
    bits = values.contiguous().view(torch.int64)
    bits = (bits ^ (bits >> 29) ^ seed) * _MIXER
    return (bits ^ (bits >> 32)) * _MIXER


class Constants:
    def __init__(self, narrowed: Mapping[int, torch.dtype] | None = None) -> None:
        self.narrowed = narrowed or {}
        """By address: the storages that are read as if they were of another type."""
        self.numbers: set[float] = set()
        self.storages: dict[int, Tensor] = {}
        self.views: defaultdict[int, set[tuple[Any, ...]]] = defaultdict(set)
        self._fingerprints: dict[int, int] = {}

    def add(self, address: int, view: Tensor) -> Tensor:
        """Returns the whole storage."""
        self.views[address].add((view.shape, view.stride(), view.storage_offset()))
        if address not in self.storages:
            self.storages[address] = whole_storage(view)
        return self.storages[address]

    def reads_as(self, other: Constants, address: int) -> bool:
        """Whether both read the same elements of a storage."""
        if self.views[address] == other.views[address]:
            return True
        marks = torch.zeros(2, len(self.storages[address]), dtype=torch.bool, device="cpu")
        for own, views in zip(marks, (self.views[address], other.views[address]), strict=True):
            for shape, strides, offset in views:
                own.as_strided(shape, strides, own.storage_offset() + offset).fill_(True)
        return torch.equal(marks[0], marks[1])

    def fingerprint(self, address: int) -> int:
        """Of the values, in any order and type. That of two storages together is the sum of theirs."""
        if address not in self._fingerprints:
            self._fingerprints[address] = fingerprint(self.storages[address], self.narrowed.get(address))
        return self._fingerprints[address]

    def narrower_in(self, other: Constants) -> dict[int, torch.dtype]:
        """The storages of which `other` reads a rounded copy instead, and the type of each copy."""
        copies: defaultdict[int, defaultdict[torch.dtype, set[int]]] = defaultdict(lambda: defaultdict(set))
        for address in other.storages.keys() - self.storages.keys():
            copies[len(other.storages[address])][other.storages[address].dtype].add(other.fingerprint(address))
        return {
            address: dtype
            for address, whole in self.storages.items()
            if address not in other.storages
            for dtype, theirs in copies[len(whole)].items()
            if dtype != whole.dtype and self.fingerprint(address) not in theirs and fingerprint(whole, dtype) in theirs
        }


def fingerprint(whole: Tensor, dtype: torch.dtype | None = None) -> int:
    pieces = torch.split(whole, _PIECE_ELEMS)
    return sum(int(_hashes(piece.to(dtype).double()).sum()) for piece in pieces) % (1 << 64)


@dataclass(frozen=True)
class Perturbation:
    """Moves some constants up or down by the most that one rounding does. Equal values move alike."""

    numbers: frozenset[float]
    fingerprints: frozenset[int]
    known: dict[int, int]
    """Fingerprints by address; 0 for a storage that every run reads."""
    seed: int = 0

    def __bool__(self) -> bool:
        return bool(self.numbers or self.fingerprints)

    def moves_any_but(self, lasting: Constants) -> bool:
        """Whether it moves a storage that is not among those of a second run, and so was made during the first."""
        return any(own in self.fingerprints and address not in lasting.storages for address, own in self.known.items())

    def number(self, value: float) -> float:
        return value * (1 + (-1) ** (hash((value, self.seed)) % 2) * 2**-24) if value in self.numbers else value

    def tensor(self, address: int, whole: Tensor, wide: Tensor) -> Tensor:
        if (self.known[address] if address in self.known else fingerprint(whole)) not in self.fingerprints:
            return wide
        roundoff = torch.finfo(whole.dtype).eps / 2
        return wide * (1 + roundoff * _hashes(wide, self.seed).sign().to(wide.dtype))


def _may_be_rounded(number: float) -> bool:
    """A short one, such as an exponent, is meant exactly."""
    return struct.pack(">d", number)[3:] != bytes(5)


def unshared(own: Constants, others: Sequence[Constants]) -> Perturbation:
    """Those of `own` that one of the others does not read, wherever it stores them, and split or joined.

    One also counts if the other reads a different part of it: it may be a table, whose rest that one computes anew.
    """
    numbers: set[float] = set()
    fingerprints: set[int] = set()
    known = dict.fromkeys(own.storages, 0)
    for other in others:
        numbers |= set(filter(_may_be_rounded, own.numbers - other.numbers))
        ours = {address: own.fingerprint(address) for address in own.storages.keys() - other.storages.keys()}
        theirs = [other.fingerprint(address) for address in other.storages.keys() - own.storages.keys()]
        uneven = {
            address: own.fingerprint(address)
            for address in own.storages.keys() & other.storages.keys()
            if not own.reads_as(other, address)
        }
        known |= ours | uneven
        fingerprints |= set(uneven.values()) - {0}
        only_ours = [each for each in ours.values() if each not in theirs]
        if (sum(only_ours) - sum(each for each in theirs if each not in ours.values())) % 2**64:
            fingerprints |= set(only_ours) - {0}
    return Perturbation(frozenset(numbers), frozenset(fingerprints), known)
