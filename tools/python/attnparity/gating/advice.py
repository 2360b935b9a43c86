"""What a gate's report says of how the function was called, and of how it could be."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from attnparity.call import Call
from attnparity.conventions import SDPA
from attnparity.functions import check
from attnparity.gating.kernel import Kernel
from attnparity.gating.signature import Function, parameters_of
from attnparity.known_kernels import CPU_FLASH_FACT, CPU_FLASH_PROFILE
from attnparity.report import Report
from attnparity.tensors import to_torch

_AXES = {"bhsd": "[batch, heads, length, dim]", "bshd": "[batch, length, heads, dim]"}
_TRIAL = (2, 4, 128)
"""Batch, heads and length, which differ so that no other layout fits."""


def _passes_in(layout: str, kernel: Kernel, profile: str | None) -> bool:
    """On one plain call, in the dtype and head dim of the first that it did not refuse."""
    if kernel.seen.first_taken is None:
        return False
    dtype, head_dim = kernel.seen.first_taken
    values = torch.randn(3, *_TRIAL, head_dim, generator=torch.Generator().manual_seed(0), device="cpu").to(dtype)
    q, k, v = values if layout == "bhsd" else values.transpose(2, 3).contiguous().transpose(2, 3)
    callee = replace(kernel.callee, convention=kernel.callee.convention.but(layout, None))
    try:
        out, _ = Kernel(callee, kernel.name).forward(Call(q, k, v, {}).problem(), False)
        return bool(check(to_torch(out), q, k, v, profile=profile))
    except Exception:
        return False


def _on_layout(kernel: Kernel, results: list[dict[str, Any]], profile: str | None) -> list[str]:
    layout = kernel.callee.convention.layout
    verdicts = [each["verdict"] for each in results if each["tensor"] == "out" and each["verdict"] != "unsupported"]
    if layout is None or verdicts.count("pass") >= math.ceil(len(verdicts) / 2):
        return []
    other = "bshd" if layout == "bhsd" else "bhsd"
    remedy = f'If it takes {_AXES[other]}, pass layout="{other}".'
    if kernel.seen.wrong_shapes is not None:
        out, q = kernel.seen.wrong_shapes
        if len(out) == 4 and out[:3] == [q[0], q[2], q[1]]:
            return [f"{kernel.name} returned {out} for q of {q}. {remedy}"]
    if _passes_in(other, kernel, profile) and not _passes_in(layout, kernel, profile):
        return [f"{kernel.name} is right on a call with its axes in another order. {remedy}"]
    return []


def _on_keywords(kernel: Kernel, fn: Function) -> list[str]:
    callee = kernel.callee
    if callee.convention.name == SDPA.name and parameters_of(fn).keys() & {"causal", "softmax_scale"}:
        return [f'If {kernel.name} has the signature of flash_attn_func, pass convention="flash_attn".']
    if callee.declared:
        return []
    keywords = ", ".join(name for name in callee.convention.defaults if name not in callee.convention.other_defaults)
    return [f"{kernel.name} declares none of {keywords}. If it takes some through **kwargs, list them in accepts."]


def on_foreign_keywords(kernel: Kernel, names: list[str]) -> str:
    return (
        f"The gate never sets {' or '.join(names)}. To test a mask or a scale under another name, wrap {kernel.name} "
        "in a function that takes SDPA's is_causal, attn_mask or scale, and passes it on."
    )


def advice(kernel: Kernel, fn: Function, profile: str | None, report: Report) -> list[str]:
    """Most of it is for a run that did not pass, so a pass of thousands of cases is not read."""
    results = report.to_dict()["results"] if kernel.emulated or not report else []
    notes = _on_layout(kernel, results, profile)
    if kernel.emulated:
        notes += kernel.emulated.notes(kernel.name, results)
    a_gradient_failed = any(result["tensor"] != "out" and result["verdict"] == "fail" for result in results)
    if kernel.seen.used_cpu_flash_backward and profile != CPU_FLASH_PROFILE and a_gradient_failed:
        notes.append(f'{CPU_FLASH_FACT}, and {kernel.name} calls it. profile="{CPU_FLASH_PROFILE}" allows that.')
    crashed = {result["case"] for result in results if result["verdict"] == "crashed" and not result["known"]}
    if crashed - kernel.seen.faulted:
        notes.append("To refuse a case, raise NotImplementedError: it is then fitted to the function.")
    return notes + _on_keywords(kernel, fn)
