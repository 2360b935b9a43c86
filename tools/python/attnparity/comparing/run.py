"""compare: its arguments, and its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from attnparity import _core
from attnparity.call import name_or_path
from attnparity.comparing.comparison import Comparison
from attnparity.comparing.intent import Intent, MaskMods
from attnparity.comparing.program import Program
from attnparity.comparing.runner import Bench
from attnparity.options import is_integer
from attnparity.progress import Progress
from attnparity.report import Report
from attnparity.watching.callers import require_module
from attnparity.watching.interception import Functions, Target, function_name, targets_of
from attnparity.watching.observer import leave_unmet

RunSource = Callable[[], Any] | str | os.PathLike[str]
Profiles = Mapping[str, str | os.PathLike[str]] | None


def _named(runs: Sequence[Any]) -> dict[str, RunSource]:
    if len(runs) == 1 and isinstance(runs[0], Mapping):
        named = dict(runs[0])
    else:
        names = [Path(run).name if isinstance(run, str | os.PathLike) else function_name(run) for run in runs]
        if len(set(names)) < len(names) or {"<lambda>", "partial"} & set(names):
            names = [chr(ord("a") + place) for place in range(len(runs))]
        named = dict(zip(names, runs, strict=True))
    for name, run in named.items():
        if not isinstance(name, str):
            raise TypeError(f"a run's name must be a string, got {name!r}")
        if isinstance(run, torch.nn.Module) or not (callable(run) or isinstance(run, str | os.PathLike)):
            raise TypeError(
                f"a run must be a function of no arguments, such as lambda: model(x), or a dump's path, "
                f"got {type(run).__name__}"
            )
        if not callable(run) and not Path(run).exists():
            raise ValueError(f"there is no dump {os.fspath(run)}")
    if len(named) < 2:
        raise ValueError(f"there must be two runs or more, got {len(named)}")
    return named


def profiles_by_name(profiles: Profiles, names: Collection[str]) -> dict[str, _core.Profile]:
    if not isinstance(profiles, Mapping | None):
        raise TypeError(f"profiles must be a dict from a name to its profile, got {type(profiles).__name__}")
    if unknown := [name for name in profiles or {} if name not in names]:
        raise ValueError(f"profiles names {unknown}, but there are only {list(names)}")
    return {name: _core.Profile(name_or_path(profile, "a profile")) for name, profile in (profiles or {}).items()}


def require_settings(atol: float, rtol: float, **counts: object) -> None:
    for argument, value in counts.items():
        if not is_integer(value) or not 0 <= value < 2**63:  # type: ignore[operator]
            raise ValueError(f"{argument} must be an integer of 0 or more, got {value!r}")
    if not (atol >= 0 and rtol >= 0):
        raise ValueError(f"atol and rtol must be 0 or more, got {atol} and {rtol}")


def ask_about_arguments(comparison: Comparison, log: _core.CallLog, intent: Intent, targets: Sequence[Target]) -> None:
    """What the caller named must have been met. Where every run raises, the mistake is the caller's."""
    if comparison.errors and not comparison.sides:
        raise comparison.errors[0]
    for layer in intent.unused if comparison.sides else ():
        where = "" if layer is None else f" at layer {layer!r}"
        log.leave_open(
            f"mask_mod{where}",
            f"No attention call was seen{where}, so mask_mod was not applied.",
            "Name your attention function in functions=.",
        )
    for target in targets if comparison.sides else ():
        if not any(target.function in side.watcher.met for side in comparison.sides):
            leave_unmet(log, target.name)


def compare(
    *runs: RunSource | Mapping[str, RunSource],
    model: torch.nn.Module | None = None,
    mask_mod: MaskMods = None,
    functions: Functions = (),
    profiles: Profiles = None,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    seed: int = 0,
) -> Report:
    """Tells whether runs of a program differ by rounding or by a bug, and where.

    Each is run as it is, with its attention calls judged, and again in fp64, where rounding vanishes and a bug stays.

    Args:
        runs: two or more, or one dict of them by name. Each is a function of no arguments that returns tensors in any
            nesting and can be called several times, or the path of a dump.
        model: names the layers, and is restored after each run. Gradients left on its weights are compared.
        mask_mod: the mask that is meant: a function of (b, h, q_idx, kv_idx), or a dict of them by layer or module.
        functions: other attention functions to see, as for `watch`.
        profiles: by a run's name, where its kernels may round.
        atol, rtol: for counting mismatches. They have no part in the verdict.
        seed: of the harmless rounding from which the noise band comes.
    """
    named = _named(runs)
    if model is not None:
        require_module(model)
    require_settings(atol, rtol, seed=seed)
    chosen, intent, targets = profiles_by_name(profiles, named), Intent(mask_mod), targets_of(functions)
    programs = [Program(name, run, chosen.get(name), intent, targets) for name, run in named.items() if callable(run)]
    dumps = {name: Path(run) for name, run in named.items() if not callable(run)}
    if not programs:
        if len(dumps) > 2 or mask_mod is not None or len(chosen) > 1:
            raise ValueError("dumps alone are compared two at a time, with no mask_mod and at most one profile")
        with Progress("comparing the dumps"):
            return Report(_core.diff(list(dumps.values()), list(dumps), next(iter(chosen.values()), None), atol, rtol))

    log = _core.CallLog("runs" if model is None else type(model).__name__, list(named))
    with Progress() as progress:
        comparison = Comparison(Bench(model, progress, seed), log)
        comparison.run(programs)
        ask_about_arguments(comparison, log, intent, targets)
        for name, path in dumps.items():
            comparison.core.add_dump(name, path, chosen.get(name), log)
        for program in programs:
            if all(side.name != program.name for side in comparison.sides):
                log.leave_open(program.name, f"{program.name} did not run to its end.", "")
        comparison.conclude()
        core = comparison.core.report(log, gives_logits=False, targets=None, atol=atol, rtol=rtol)
    core.set_title(" and ".join(named) + ("" if model is None else f", on {type(model).__name__}"))
    core.set_seed(seed)
    return Report(core)
