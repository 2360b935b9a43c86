"""The gate's entry point."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import SupportsIndex

import torch

from attnparity import _core
from attnparity.call import name_or_path
from attnparity.gating.kernel import Kernel, try_out
from attnparity.gating.naming import fingerprint_of, name_of
from attnparity.gating.replay import Replay
from attnparity.gating.signature import KEYWORDS, Defaults, Function, is_sdpa, keywords_of, without_partial
from attnparity.known_kernels import CPU_FLASH_FACT, CPU_FLASH_NOTE, CPU_FLASH_PROFILE, DEFAULT_PROFILE, profile_of_sdpa
from attnparity.progress import Progress
from attnparity.report import Report


@dataclass(frozen=True)
class Request:
    """What the core reads of the arguments of `gate`."""

    suite: str
    profile: str
    cases: list[str]
    overrides: list[str]
    shard: str | None
    require_all: bool
    baseline: str | None
    updates_baseline: bool
    search: int
    seed: int
    require: list[str]
    accept: list[str]


def gate(
    fn: Function,
    suite: str | os.PathLike[str] = "quick",
    profile: str | os.PathLike[str] | None = None,
    device: str | torch.device = "cpu",
    accepts: Iterable[str] | None = None,
    *,
    case: str | Sequence[str] | None = None,
    overrides: Mapping[str, object] | None = None,
    shard: str | tuple[int, int] | None = None,
    require_all: bool = False,
    baseline: str | os.PathLike[str] | None = None,
    update_baseline: bool = False,
    name: str | None = None,
    search: int = 0,
    seed: int = 0,
    require: str | Sequence[str] = (),
    accept: str | Sequence[str] | None = None,
    against: Function | None = None,
) -> Report:
    """Calls `fn(q, k, v, ...)` on cases that are built to break kernels, and judges each result against fp64.

    Args:
        fn: Takes torch tensors of (batch, heads, length, dim). It is given only those of `attn_mask`, `mask_mod`,
            `block_mask`, `is_causal`, `scale`, `enable_gqa`, `softcap` and `sinks` that it declares. A case that needs
            another, or for which it raises NotImplementedError, is `unsupported`. Any other exception is `crashed`,
            as is a change to an input other than q. It returns the output, and may add the LSE in base e.
            The value that a `functools.partial` gives one of them is overridden, as any default is.
        suite: "quick", "full" or a JSON file.
        profile: Where `fn` may round: `fused` by default, but `torch-cpu` for PyTorch's own SDPA on a CPU.
        device: Where the tensors lie.
        accepts: Keywords that `fn` takes without declaring them, as through `**kwargs`.
        case: Runs only the cases of this name or these names, which may have a shell's wildcards.
        overrides: Scenario keys to change in every case, such as `{"head_dim": 96}`.
        shard: "I/N" or (I, N): every N-th case, from number I on. I counts from 1.
        require_all: An unsupported case fails the gate.
        baseline: A file of earlier errors, which `fn` must not exceed.
        update_baseline: Writes this run's errors to `baseline`, unless it fails.
        name: What the report and the baseline call `fn`; by default its own name.
        search: Adds this many random cases, which baselines leave out.
        seed: Of the search.
        require: Some of "repeatable", "batch-invariant" and "same-bits", which needs `baseline` or `against`.
        accept: Updates `baseline`, with the failures and losses of these cases as known. It may have wildcards.
        against: Another function, whose run stands for a baseline.

    Raises:
        TypeError, ValueError: An argument cannot be used. What `fn` does is a verdict, never an exception.
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function of (q, k, v), got {type(fn).__name__}")
    if (update_baseline or accept is not None) and baseline is None:
        raise ValueError(
            f"baseline must name a file when {'update_baseline is true' if update_baseline else 'accept is given'}"
        )
    if against is not None and (baseline is not None or not callable(against)):
        raise TypeError("against must be a function of (q, k, v), and takes the place of baseline")
    if not (name is None or (isinstance(name, str) and name.isprintable() and name)):
        raise TypeError(f"name must be some printable text, got {name!r}")
    keywords, place = keywords_of(fn, accepts), _usable(device)
    listed = None if accepts is None else list(keywords)
    kernel = Kernel(fn, name or name_of(fn), "" if name else fingerprint_of(fn), keywords, place)
    old = None if against is None else Kernel(against, name_of(against), "", keywords_of(against, listed), place)
    default_profile = profile_of_sdpa(place) if is_sdpa(without_partial(fn)) else DEFAULT_PROFILE
    chosen_profile = default_profile if profile is None else name_or_path(profile, "profile")
    request = Request(
        suite=name_or_path(suite, "suite"),
        profile=chosen_profile,
        cases=_names(case, "case"),
        overrides=_assignments(overrides),
        shard=_shard_text(shard),
        require_all=bool(require_all),
        baseline=None if baseline is None else name_or_path(baseline, "baseline"),
        updates_baseline=bool(update_baseline) or accept is not None,
        search=_count(search, "search"),
        seed=_count(seed, "seed"),
        require=_names(sorted(require) if isinstance(require, Set) else require or None, "require"),
        accept=_names(accept, "accept"),
    )
    arguments = {
        "suite": request.suite,
        "profile": profile and chosen_profile,
        "device": place.type != "cpu" and str(place),
        "accepts": accepts and listed,
        "case": request.cases,
        "overrides": overrides and dict(overrides),
        "require_all": require_all,
        "baseline": request.baseline and os.path.exists(request.baseline) and request.baseline,
        "name": name,
        "search": request.search,
        "seed": request.seed,
        "require": request.require,
    }
    with Progress() as progress:
        core = _core.gate(kernel, old, request, Replay(fn, against, arguments), progress.update)
    for item in sorted(kernel.unjudged_items):
        core.add_excused(f"item [{item}] of what {kernel.name} returns")
    if profile is None and chosen_profile == CPU_FLASH_PROFILE:
        core.add_note(CPU_FLASH_NOTE)
    for note in _advice(kernel, keywords, chosen_profile, Report(core)):
        core.add_note(note)
    return Report(core)


def _advice(kernel: Kernel, keywords: Defaults, profile: str, report: Report) -> list[str]:
    notes, results = [], report.to_dict()["results"]
    a_gradient_failed = any(result["tensor"] != "out" and result["verdict"] == "fail" for result in results)
    if kernel.used_cpu_flash_backward and profile != CPU_FLASH_PROFILE and a_gradient_failed:
        notes.append(f'{CPU_FLASH_FACT}, and {kernel.name} calls it. profile="{CPU_FLASH_PROFILE}" allows that.')
    if any(result["verdict"] == "crashed" and not result["known"] for result in results):
        notes.append("To refuse a case, raise NotImplementedError: it is then fitted to the function.")
    if not keywords:
        notes.append(
            f"{kernel.name} declares none of {', '.join(KEYWORDS)}. If it takes some through **kwargs, list them in "
            "accepts."
        )
    return notes


def _usable(device: str | torch.device) -> torch.device:
    try:
        return try_out(device)
    except Exception as error:
        raise ValueError(f"device must be one that PyTorch can use here, got {device!r}: {error}") from None


def _names(given: object, argument: str) -> list[str]:
    if given is None:
        return []
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and names and all(isinstance(name, str) for name in names)):
        raise TypeError(f"{argument} must be a name or a list of at least one, got {given!r}")
    return list(names)


def _count(given: object, argument: str) -> int:
    if isinstance(given, bool) or not isinstance(given, SupportsIndex):
        raise TypeError(f"{argument} must be a whole number, got {given!r}")
    if not 0 <= operator.index(given) < 1 << 63:
        raise ValueError(f"{argument} must be from 0 to 2^63 - 1, got {given!r}")
    return operator.index(given)


def _assignments(overrides: object) -> list[str]:
    if not isinstance(overrides, Mapping | None):
        raise TypeError(f"overrides must map scenario keys to values, got {type(overrides).__name__}")
    try:
        return [f"{key}={json.dumps(value)}" for key, value in (overrides or {}).items()]
    except TypeError as error:
        raise TypeError(f"overrides must hold JSON values: {error}") from None


def _shard_text(shard: object) -> str | None:
    """The core validates it."""
    if shard is None:
        return None
    return "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
