"""Tells whether an attention implementation differs from the truth by rounding or by a bug."""

import importlib
from typing import TYPE_CHECKING, Any

from attnparity import _core
from attnparity._core import InputError, set_thread_count
from attnparity.functions import assert_attention, attention, check, reference
from attnparity.report import Report
from attnparity.tolerances import Tolerance, tolerance

if TYPE_CHECKING:
    from attnparity.checking_calls import checked as checked
    from attnparity.conventions import Convention as Convention
    from attnparity.conventions import Stated as Stated
    from attnparity.emulating import KernelFault as KernelFault
    from attnparity.emulating import emulate as emulate
    from attnparity.gating import gate as gate

__all__ = [
    "InputError",
    "Report",
    "Tolerance",
    "assert_attention",
    "attention",
    "check",
    "reference",
    "set_thread_count",
    "tolerance",
]
__version__ = _core.version()

# These need torch, so their modules are imported on first use.
_LAZY = {
    "Convention": "attnparity.conventions",
    "KernelFault": "attnparity.emulating",
    "Stated": "attnparity.conventions",
    "aligned": "attnparity.watching",
    "capture": "attnparity.watching",
    "checked": "attnparity.checking_calls",
    "compare": "attnparity.comparing",
    "compare_model": "attnparity.model",
    "compare_training": "attnparity.model",
    "emulate": "attnparity.emulating",
    "gate": "attnparity.gating",
    "watch": "attnparity.watching",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_LAZY])
