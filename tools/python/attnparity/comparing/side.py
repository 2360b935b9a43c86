"""The runs that have been made of one program."""

from __future__ import annotations

import torch

from attnparity import _core
from attnparity.comparing.real_runs import RealRun
from attnparity.comparing.runner import Run, Runner
from attnparity.promoting.constants import Perturbation
from attnparity.promoting.promotion import Promotion


class Side:
    """A program whose real run has ended well."""

    def __init__(self, runner: Runner, watcher: RealRun, real: Run, rounded: Run | None, core: _core.RunSide) -> None:
        self.name = runner.program.name
        self.runner = runner
        self.watcher = watcher
        self.real = real
        self.rounded = rounded
        self.promoted: Run | None = None
        self.has_noise = False
        self.matched: Run | None = None
        self.perturbation: Perturbation | None = None
        self.core = core

    @property
    def promotion(self) -> Promotion | None:
        return self.promoted.mode if self.promoted and isinstance(self.promoted.mode, Promotion) else None

    @property
    def function(self) -> Run:
        """The promoted run that is held to another side's."""
        run = self.matched or self.promoted
        assert run is not None
        return run

    @property
    def has_other_integers(self) -> bool:
        """In what its real run returns, than in what its promoted run does."""
        pairs = zip(self.real.outputs.values(), self.promoted.outputs.values(), strict=False) if self.promoted else ()
        return any(not a.is_floating_point() and not torch.equal(a, b) for a, b in pairs)
