"""Takes one config of an autotuned kernel, with no timing: on a GPU any of them could win."""

from __future__ import annotations

import copy
import ctypes
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial, partialmethod
from typing import Any

from torch import Tensor
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from attnparity.emulating.emulation import Choice, current
from attnparity.replacing import replaced

_LARGEST_WATCHED_BYTES = 1 << 26


def _words(config: Any) -> str:
    return " ".join(f"{name}={x}" for name, x in config.all_kwargs().items() if (name, x) != ("num_ctas", 1))


def untimed(launch: Callable[[], object], *, quantiles: Sequence[float], **_: object) -> list[float]:
    """One launch stands for a benchmark's hundreds. A library's own tuner then takes its first config that fits."""
    launch()
    return [1.0] * len(quantiles)


def _checksums(named: dict[str, Any]) -> dict[str, int]:
    storages = {name: x.untyped_storage() for name, x in named.items() if isinstance(x, Tensor) and x.is_cpu}
    small = {name: x for name, x in storages.items() if x.nbytes() <= _LARGEST_WATCHED_BYTES}
    return {name: zlib.crc32(ctypes.string_at(x.data_ptr(), x.nbytes())) for name, x in small.items()}


def _run_first(tuner: Any, launch: Callable[[], Any], args: Any, kwargs: Any) -> tuple[Any, tuple[str, ...]]:
    """A key's first call: Triton tunes on the caller's own tensors, and clears those of `reset_to_zero` only now."""
    (config,), named = tuner.configs, tuner.nargs | kwargs
    before = _checksums(named)
    tuner._bench(*args, config=config, **kwargs)
    tuner.pre_hook(named | config.all_kwargs(), reset_only=True)
    tuned = _checksums(named)
    result = launch()
    changing = (name for name, after in _checksums(named).items() if before[name] != tuned[name] != after)
    return result, tuple(name for name in changing if name not in tuner.reset_to_zero)


def _run(shared: Any, run: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Triton's own `run` neither times a tuner that has one config, nor caches the choice. Each call gets a copy."""
    if len(shared.configs) == 1:
        return run(shared, *args, **kwargs)
    emulation, tuner = current(), copy.copy(shared)
    tuner.nargs, tuner.do_bench = dict(zip(tuner.arg_names, args, strict=False)), untimed
    named = tuner.nargs | kwargs
    key = (shared, *map(named.get, tuner.keys), *(x.dtype for x in named.values() if hasattr(x, "dtype")))
    known = emulation.tuned.get(key)
    configs = known or list(tuner.prune_configs(kwargs))
    first, launch = emulation.turn % len(configs), partial(run, tuner, *args, **kwargs)
    too_large, taken, spoiled = [], None, tuple[str, ...]()
    try:
        for config in configs[first:] + configs[:first]:
            tuner.configs, taken = [config], _words(config)
            try:
                is_tuning = known is None and len(configs) > 1
                result, spoiled = _run_first(tuner, launch, args, kwargs) if is_tuning else (launch(), ())
                emulation.tuned[key], shared.best_config = configs, config
                return result
            except (OutOfResources, CompileTimeAssertionFailure):  # Those that tuning skips.
                too_large.append(_words(config))
                taken = None
                if len(too_large) == len(configs):
                    raise
    finally:
        choice = Choice(tuner.base_fn.__name__, tuple(map(_words, configs)), taken, tuple(too_large), spoiled)
        emulation.choices[choice] = None


def one_config_taken() -> AbstractContextManager[None]:
    return replaced(Autotuner, "run", partialmethod(_run, Autotuner.run))
