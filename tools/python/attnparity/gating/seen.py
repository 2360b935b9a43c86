"""What a function's calls show beside their results. The shards of a run each see a part."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import torch

from attnparity.emulating.emulation import Choice
from attnparity.lse import LseGuesser


@dataclass
class Seen:
    used_cpu_flash_backward: bool = False
    unjudged: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    """The keywords that its convention wrote, if only as off."""
    turned_on: set[str] = field(default_factory=set)
    """Those that were on in a call that it did not refuse."""
    first_taken: tuple[torch.dtype, int] | None = None
    """The dtype and head dim of the first call that it did not refuse."""
    wrong_shapes: tuple[list[int], list[int]] | None = None
    """Of an output and its q."""
    lse: LseGuesser = field(default_factory=LseGuesser)
    fatal_case: str | None = None
    """The one after which the device failed every call."""
    faulted: set[str] = field(default_factory=set)
    """The cases that crashed by a kernel's doing, and not by an exception of the function's."""
    hung: set[str] = field(default_factory=set)
    """Those of them in which the kernel never ended."""
    launches: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """Emulated ones by case, of those in which the function returned or launched."""
    choices: dict[Choice, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The cases in which an autotuner made each."""

    def add(self, later: Seen) -> None:
        self.used_cpu_flash_backward |= later.used_cpu_flash_backward
        self.unjudged |= later.unjudged
        self.written |= later.written
        self.turned_on |= later.turned_on
        self.first_taken = self.first_taken or later.first_taken
        self.wrong_shapes = self.wrong_shapes or later.wrong_shapes
        if later.lse.has_tokens_first is not None:
            self.lse = later.lse
        self.fatal_case = self.fatal_case or later.fatal_case
        self.faulted |= later.faulted
        self.hung |= later.hung
        for case, count in later.launches.items():
            self.launches[case] += count
        for choice, cases in later.choices.items():
            self.choices[choice] |= cases
