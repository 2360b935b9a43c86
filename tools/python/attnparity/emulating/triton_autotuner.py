"""Takes one config of an autotuned kernel, with no timing: on a GPU any of them could win."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partialmethod
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from attnparity.emulating.emulation import Choice, current
from attnparity.replacing import replaced


def _words(config: Any) -> str:
    return " ".join(f"{name}={x}" for name, x in config.all_kwargs().items() if (name, x) != ("num_ctas", 1))


def _is_first_of_its_key(tuner: Any, named: dict[str, Any]) -> bool:
    """Only then does Triton tune, and only after tuning does it clear the arguments of `reset_to_zero`."""
    tuned = current().tuned
    key = (tuner, *(named.get(name) for name in tuner.keys), *(x.dtype for x in named.values() if hasattr(x, "dtype")))
    if tuned is None or key in tuned:
        return False
    tuned.add(key)
    return True


def _run(tuner: Any, run: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Triton's own `run` neither times a tuner that has one config, nor caches the choice."""
    if len(tuner.configs) == 1:
        return run(tuner, *args, **kwargs)
    emulation, positional = current(), dict(zip(tuner.arg_names, args, strict=False))
    tuner.nargs = positional
    configs = list(tuner.prune_configs(kwargs))
    is_tuned = len(configs) > 1 and _is_first_of_its_key(tuner, positional | kwargs)
    first = emulation.turn % len(configs)
    order, too_large, taken = configs[first:] + configs[:first], [], None
    try:
        for config in order:
            if is_tuned:
                tuner.pre_hook(positional | kwargs | config.all_kwargs(), reset_only=True)
            taken = _words(config)
            try:
                with replaced(tuner, "configs", [config]):
                    return run(tuner, *args, **kwargs)
            except (OutOfResources, CompileTimeAssertionFailure):  # Those that tuning skips.
                too_large.append(_words(config))
                taken = None
                if len(too_large) == len(order):
                    raise
    finally:
        emulation.choices[Choice(tuner.base_fn.__name__, tuple(map(_words, configs)), taken, tuple(too_large))] = None


def one_config_taken() -> AbstractContextManager[None]:
    return replaced(Autotuner, "run", partialmethod(_run, Autotuner.run))
