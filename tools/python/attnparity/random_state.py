"""The global generators from which a function may draw its dropout mask: Python's, NumPy's and PyTorch's."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def random_state_kept(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """The block draws from the present state, or from `seed`. Afterwards it is as if nothing had been drawn."""
    numpy, accelerator = sys.modules.get("numpy"), None if device.type == "cpu" else torch.get_device_module(device)
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if numpy is not None:
            stack.callback(numpy.random.set_state, numpy.random.get_state(legacy=False))
        if accelerator is not None:
            stack.callback(accelerator.set_rng_state, accelerator.get_rng_state(device), device)
        if seed is not None:
            random.seed(seed)
            torch.default_generator.manual_seed(seed)
            if numpy is not None:
                numpy.random.seed(seed % 2**32)
            if accelerator is not None:
                accelerator.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield
