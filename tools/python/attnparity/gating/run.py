"""The gate's entry point."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import SupportsIndex

import torch

from attnparity import _core
from attnparity.adapter import without_partial
from attnparity.call import name_or_path
from attnparity.conventions import Convention
from attnparity.emulating.emulation import of_this_thread
from attnparity.gating.emulated import DEVICE as EMULATED_DEVICE
from attnparity.gating.job import Gated, Job, Request, usable
from attnparity.gating.naming import fingerprint_of, name_of
from attnparity.gating.replay import Replay
from attnparity.gating.shards import run_in_shards
from attnparity.gating.signature import Function, is_sdpa
from attnparity.gating.workers import Workers
from attnparity.known_kernels import DEFAULT_PROFILE, profile_of_sdpa
from attnparity.progress import Progress
from attnparity.report import Report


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
    convention: str | Convention | None = None,
    layout: str | None = None,
    alignment: str | None = None,
    executor: Executor | None = None,
) -> Report:
    """Calls `fn(q, k, v, ...)` on cases that are built to break kernels, and judges each result against fp64.

    Args:
        fn: Takes torch tensors of (batch, heads, length, dim). It is given only those of `attn_mask`, `mask_mod`,
            `block_mask`, `is_causal`, `scale`, `enable_gqa`, `softcap`, `sinks`, `score_mod` and `dropout_p` that it
            declares, unless it has another convention. A case that needs
            another, or for which it raises NotImplementedError, is `unsupported`. Any other exception is `crashed`,
            as is a change to an input other than q. It returns the output, and may add the LSE in base e.
            The value that a `functools.partial` gives one of them is overridden, as any default is.
        suite: "quick", "full" or a JSON file.
        profile: Where `fn` may round: `fused` by default, but `torch-cpu` for PyTorch's own SDPA on a CPU.
        device: Where the tensors lie. With "host:sm80", each call runs as under `emulate`.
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
        convention: The library whose signature `fn` has, such as "flash_attn_varlen" or "jax", or a `Convention`.
            One is chosen unasked only from an unmistakable signature.
        layout: "bhsd", "bshd" or "sbhd", if `fn` does not take its convention's.
        alignment: "top-left" or "bottom-right": the diagonal of its causal masks and windows, likewise.
        executor: Is given shards of the run, and `fn` is then called only by its workers. A case that kills one is
            `crashed`, and the others are still judged.

    Raises:
        TypeError, ValueError: An argument cannot be used. What `fn` does is a verdict, never an exception.
        RuntimeError: `executor` stopped taking work.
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
    workers = None if executor is None else Workers(executor)
    (place, emulated_as), listed = _place(device, workers), list(accepts) if isinstance(accepts, Iterator) else accepts
    where = place if emulated_as or workers is None else torch.device(device)  # "cuda" is each worker's own.
    function = Gated(fn, name or name_of(fn), listed, where, emulated_as, convention, layout, alignment)
    callee, old = function.callee(), None
    if listed is not None:
        function = replace(function, accepts=list(listed))
    if against is not None:
        listed_too = None if listed is None else list(callee.declared)
        old = replace(function, fn=against, name=name_of(against), accepts=listed_too)
        old.callee()
    own_profile = callee.library.profile if callee.library else None
    default_profile = profile_of_sdpa(place) if is_sdpa(without_partial(fn)) else own_profile or DEFAULT_PROFILE
    chosen_profile = default_profile if profile is None else name_or_path(profile, "profile")
    request = Request(
        name=function.name,
        fingerprint="" if name else fingerprint_of(fn),
        against=None if old is None else old.name,
        suite=name_or_path(suite, "suite"),
        profile=chosen_profile,
        has_default_profile=profile is None,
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
        "device": emulated_as if emulated_as == EMULATED_DEVICE else place.type != "cpu" and str(place),
        "accepts": listed and list(callee.declared),
        "convention": convention,
        "layout": layout,
        "alignment": alignment,
        "case": request.cases,
        "overrides": overrides and dict(overrides),
        "require_all": require_all,
        "baseline": request.baseline and os.path.exists(request.baseline) and request.baseline,
        "name": name,
        "search": request.search,
        "seed": request.seed,
        "require": request.require,
    }
    job = Job(function, request, Replay(fn, against, arguments))
    with Progress() as progress, workers or nullcontext():
        if old is not None:
            job = replace(job, old=_run(replace(job, function=old), workers, progress))
        report = _run(job, workers, progress)
    if workers is not None and workers.note:
        report._core.add_note(workers.note)
    if request.updates_baseline:
        _core.update_baseline(request, report._core)
    return report


def _run(job: Job, workers: Workers | None, progress: Progress) -> Report:
    return job.run(progress) if workers is None else run_in_shards(job, workers, progress)


def _place(device: str | torch.device, workers: Workers | None) -> tuple[torch.device, str | None]:
    """Only the workers need have the GPU, and a process that has touched one cannot fork them."""
    if workers is None or of_this_thread() is not None or str(device).startswith(("cpu", "host:")):
        return usable(device)
    return workers.begin(partial(usable, device))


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
