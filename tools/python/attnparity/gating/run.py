"""The gate's entry point."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import SupportsIndex

import torch

from attnparity import _core
from attnparity.call import name_or_path
from attnparity.conventions import SDPA, Convention, convention_for, recognised
from attnparity.conventions.jax import JAX
from attnparity.conventions.stated import is_knob, is_off
from attnparity.emulating.emulation import of_this_thread
from attnparity.emulating.entering import emulate
from attnparity.gating.advice import advice
from attnparity.gating.call import Callee
from attnparity.gating.emulated import DEVICE as EMULATED_DEVICE
from attnparity.gating.kernel import Kernel, try_out
from attnparity.gating.naming import fingerprint_of, name_of
from attnparity.gating.replay import Replay
from attnparity.gating.signature import Function, is_sdpa, keywords_of, parameters_of, without_partial
from attnparity.jax_functions import JaxOrTorch
from attnparity.known_kernels import CPU_FLASH_NOTE, CPU_FLASH_PROFILE, DEFAULT_PROFILE, profile_of_sdpa
from attnparity.progress import Progress
from attnparity.report import Report

_ALIGNMENTS = ("top-left", "bottom-right")


@dataclass(frozen=True)
class Request:
    """What the core reads of the arguments of `gate`."""

    suite: str
    profile: str
    has_default_profile: bool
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
    convention: str | Convention | None = None,
    layout: str | None = None,
    alignment: str | None = None,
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
    (place, emulated_as), listed = _usable(device), list(accepts) if isinstance(accepts, Iterator) else accepts
    callee = replace(_callee(fn, listed, place, convention, layout, alignment), emulated_as=emulated_as)
    kernel = Kernel(callee, name or name_of(fn), "" if name else fingerprint_of(fn))
    old = None
    if against is not None:
        listed_too = None if listed is None else list(callee.declared)
        old_callee = _callee(against, listed_too, place, convention, layout, alignment)
        old = Kernel(replace(old_callee, emulated_as=emulated_as), name_of(against), "")
    own_profile = callee.library.profile if callee.library else None
    default_profile = profile_of_sdpa(place) if is_sdpa(without_partial(fn)) else own_profile or DEFAULT_PROFILE
    chosen_profile = default_profile if profile is None else name_or_path(profile, "profile")
    request = Request(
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
    with Progress() as progress:
        core = _core.gate(kernel, old, request, Replay(fn, against, arguments), progress.update)
    for item in sorted(kernel.unjudged):
        core.add_excused(item)
    if kernel.emulated:
        kernel.emulated.leave_open(kernel.name, core)
    if untested := _untested(kernel, fn, is_whole=not (request.cases or request.shard)):
        core.add_excused(f"what {kernel.name} does with {' or '.join(untested)}, which no case turned on")
    if convention is None and callee.convention.name != SDPA.name:
        core.add_note(f"{kernel.name} has the signature of the convention {callee.convention.name}, and was called so.")
    if profile is None and chosen_profile == CPU_FLASH_PROFILE:
        core.add_note(CPU_FLASH_NOTE)
    elif profile is None and chosen_profile != DEFAULT_PROFILE:
        core.add_note(f"No profile was given, so {chosen_profile} was used, which is that of its library.")
    for note in advice(kernel, fn, chosen_profile, Report(core)):
        core.add_note(note)
    return Report(core)


def _untested(kernel: Kernel, fn: Function, *, is_whole: bool) -> list[str]:
    """Its parameters that may change the result. A part of a suite leaves out those that the rest may turn on."""
    convention, declared = kernel.callee.convention, kernel.callee.declared
    names = dict.fromkeys(declared)
    if convention.libraries:  # A library has more parameters than its convention can write.
        own = parameters_of(fn, convention.positional(declared))
        names |= {name: None for name, x in own.items() if is_off(x) and not is_knob(name, x)}
    done = {*(kernel.turned_on if is_whole else kernel.written), *convention.tuning, *convention.asks_for_lse}
    return [name for name in names if name not in done and not name.startswith("return_")] if kernel.written else []


def _callee(
    fn: Function,
    accepts: Iterable[str] | None,
    device: torch.device,
    choice: str | Convention | None,
    layout: str | None,
    alignment: str | None,
) -> Callee:
    """`accepts` without a convention lists keywords of SDPA's, whatever the others look like."""
    for argument, value, known in [("layout", layout, _core.LAYOUTS), ("alignment", alignment, _ALIGNMENTS)]:
        if value is not None and value not in known:
            raise ValueError(f"{argument} must be one of {', '.join(known)}, got {value!r}")
    if choice is None:
        choice = (recognised(parameters_of(fn)) if accepts is None else None) or SDPA
    convention = convention_for(choice, ())
    if convention.write is None:
        raise ValueError(f"the gate needs a convention that has `write`, and {convention.name} only reads calls")
    declared = keywords_of(fn, accepts, convention)
    if alignment is not None and "alignment" in declared:
        raise ValueError("alignment is for a function that has one diagonal, but accepts lists that keyword")
    called = JaxOrTorch(fn) if convention is JAX else fn
    return Callee(called, convention.but(layout, alignment), declared, device, convention.library_of(fn))


def _usable(device: str | torch.device) -> tuple[torch.device, str | None]:
    """Where the tensors lie, and the report's name for that if the calls are emulated."""
    is_inside = of_this_thread() is not None
    if str(device).startswith("host:"):
        with emulate(str(device).removeprefix("host:")):  # What keeps it from beginning is no fault of the function's.
            return torch.device("cpu"), EMULATED_DEVICE
    try:
        place = try_out(device)
        if is_inside and place.type == "cpu":
            return place, "cpu" if str(device).startswith("cpu") else EMULATED_DEVICE
        return place, None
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
