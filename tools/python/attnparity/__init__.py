"""Tells whether an attention implementation differs from the truth by rounding or by a bug."""

import importlib
from typing import TYPE_CHECKING

from attnparity import _core
from attnparity._core import InputError as InputError
from attnparity._core import set_thread_count as set_thread_count
from attnparity.extras import needing
from attnparity.functions import assert_attention as assert_attention
from attnparity.functions import attention as attention
from attnparity.functions import check as check
from attnparity.functions import reference as reference
from attnparity.report import Report as Report
from attnparity.tolerances import Tolerance as Tolerance
from attnparity.tolerances import tolerance as tolerance

__version__ = _core.version()

# These need torch, so they are imported on first use: each one's module, and the extra that it needs.
_LAZY = {
    "Convention": ("conventions", "gate"),
    "KernelFault": ("emulating", "emulate"),
    "Stated": ("conventions", "gate"),
    "aligned": ("watching", "compare"),
    "capture": ("watching", "compare"),
    "checked": ("checking_calls", "gate"),
    "compare": ("comparing", "compare"),
    "compare_model": ("model", "model"),
    "compare_training": ("model", "model"),
    "emulate": ("emulating", "emulate"),
    "gate": ("gating", "gate"),
    "watch": ("watching", "compare"),
}

if TYPE_CHECKING:
    from attnparity.checking_calls import checked as checked
    from attnparity.comparing import compare as compare
    from attnparity.conventions import Convention as Convention
    from attnparity.conventions import Stated as Stated
    from attnparity.emulating import KernelFault as KernelFault
    from attnparity.emulating import emulate as emulate
    from attnparity.gating import gate as gate
    from attnparity.model import compare_model as compare_model
    from attnparity.model import compare_training as compare_training
    from attnparity.watching import aligned as aligned
    from attnparity.watching import capture as capture
    from attnparity.watching import watch as watch
else:  # A type checker that saw these would take any name for an attribute, and the lazy ones for private.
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

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, extra = _LAZY[name]
        with needing(extra):
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)

    def __dir__() -> list[str]:
        return sorted([*globals(), *_LAZY])
