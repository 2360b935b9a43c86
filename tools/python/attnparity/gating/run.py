"""The gate's entry point."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence

import torch

from attnparity import _core
from attnparity.call import name_or_path
from attnparity.gating.kernel import Kernel, try_out
from attnparity.gating.naming import fingerprint_of, name_of
from attnparity.gating.replay import Replay
from attnparity.gating.signature import KEYWORDS, Defaults, Function, is_sdpa, keywords_of, without_partial
from attnparity.known_kernels import CPU_FLASH_FACT, CPU_FLASH_NOTE, CPU_FLASH_PROFILE, DEFAULT_PROFILE, profile_of_sdpa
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

    Raises:
        TypeError, ValueError: An argument cannot be used. What `fn` does is a verdict, never an exception.
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function of (q, k, v), got {type(fn).__name__}")
    if update_baseline and baseline is None:
        raise ValueError("baseline must name a file when update_baseline is true")
    if not (name is None or (isinstance(name, str) and name.isprintable() and name)):
        raise TypeError(f"name must be some printable text, got {name!r}")
    keywords, place = keywords_of(fn, accepts), _usable(device)
    kernel = Kernel(fn, name or name_of(fn), "" if name else fingerprint_of(fn), keywords, place)
    default_profile = profile_of_sdpa(place) if is_sdpa(without_partial(fn)) else DEFAULT_PROFILE
    chosen_profile = default_profile if profile is None else name_or_path(profile, "profile")
    suite, cases, assignments = name_or_path(suite, "suite"), _patterns(case), _assignments(overrides)
    baseline = None if baseline is None else name_or_path(baseline, "baseline")
    arguments = {
        "suite": suite,
        "profile": profile and chosen_profile,
        "device": place.type != "cpu" and str(place),
        "accepts": accepts and list(keywords),
        "case": cases,
        "overrides": overrides and dict(overrides),
        "require_all": require_all,
        "baseline": baseline and os.path.exists(baseline) and baseline,
        "name": name,
    }
    core = _core.gate(
        kernel,
        Replay(fn, arguments),
        suite=suite,
        overrides=assignments,
        profile=chosen_profile,
        cases=cases,
        shard=_shard_text(shard),
        require_all=bool(require_all),
        baseline=baseline,
        update_baseline=bool(update_baseline),
    )
    for item in sorted(kernel.unjudged_items):
        core.add_excused(f"item [{item}] of what {kernel.name} returns")
    if profile is None and chosen_profile == CPU_FLASH_PROFILE:
        core.add_note(CPU_FLASH_NOTE)
    for note in _advice(kernel, keywords, chosen_profile, Report(core)):
        core.add_note(note)
    return Report(core)


def _advice(kernel: Kernel, keywords: Defaults, profile: str, report: Report) -> list[str]:
    notes = []
    if kernel.used_cpu_flash_backward and profile != CPU_FLASH_PROFILE and _a_gradient_failed(report):
        notes.append(f'{CPU_FLASH_FACT}, and {kernel.name} calls it. profile="{CPU_FLASH_PROFILE}" allows that.')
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


def _patterns(case: object) -> list[str]:
    if case is None:
        return []
    patterns = [case] if isinstance(case, str) else case
    if not (isinstance(patterns, Sequence) and patterns and all(isinstance(pattern, str) for pattern in patterns)):
        raise TypeError(f"case must be a name or a list of at least one, got {case!r}")
    return list(patterns)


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


def _a_gradient_failed(report: Report) -> bool:
    return any(result["tensor"] != "out" and result["verdict"] == "fail" for result in report.to_dict()["results"])
