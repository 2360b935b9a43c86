"""The global generators from which a function may draw its dropout mask: Python's, NumPy's and PyTorch's."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class RandomState:
    """As they are now, for the host and one device."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._numpy = device, sys.modules.get("numpy")
        self._accelerator = None if device.type == "cpu" else torch.get_device_module(device)
        self._of_python, self._of_torch = random.getstate(), self._torch_states()
        self._of_numpy = self._numpy and self._numpy.random.get_state(legacy=False)

    def _torch_states(self) -> list[torch.Tensor]:
        return [torch.get_rng_state(), *([self._accelerator.get_rng_state(self._device)] if self._accelerator else [])]

    def has_torch_moved(self) -> bool:
        return not all(map(torch.equal, self._of_torch, self._torch_states()))

    def restore(self) -> None:
        random.setstate(self._of_python)
        torch.set_rng_state(self._of_torch[0])
        if self._numpy is not None:
            self._numpy.random.set_state(self._of_numpy)
        if self._accelerator is not None:
            self._accelerator.set_rng_state(self._of_torch[1], self._device)

    def seed_all(self, seed: int) -> None:
        random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self._numpy is not None:
            self._numpy.random.seed(seed % 2**32)
        if self._accelerator is not None:
            self._accelerator.set_rng_state(torch.Generator(self._device).manual_seed(seed).get_state(), self._device)


@contextmanager
def random_state_kept(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """The block draws from the present state, or from `seed`. Afterwards it is as if nothing had been drawn."""
    state = RandomState(device)
    try:
        if seed is not None:
            state.seed_all(seed)
        yield
    finally:
        state.restore()
