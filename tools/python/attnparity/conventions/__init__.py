"""Maps a library's arguments to one attention call, and back. Each convention is a small file."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence

from attnparity.conventions.convention import Convention
from attnparity.conventions.flex import FLEX
from attnparity.conventions.interface import INTERFACE
from attnparity.conventions.sdpa import SDPA
from attnparity.conventions.stated import Stated
from attnparity.conventions.writing.case import Declared

__all__ = ["BUILT_IN", "SDPA", "Convention", "Stated", "convention_for", "recognised"]

# Each file defines its convention under its own name in capitals. One that has another's marks too comes before it.
_FILES = (
    "sdpa",
    "flex",
    "interface",
    "flash_attn_kvcache",
    "vllm_unified",
    "flash_attn_varlen",
    "flash_attn",
    "torch_varlen",
    "flashinfer",
    "xformers",
    "jax",
)
BUILT_IN: list[Convention] = [getattr(importlib.import_module(f"{__name__}.{name}"), name.upper()) for name in _FILES]
_BY_NAME = {each.name: each for each in BUILT_IN}
_OF_SDPA_ALONE = {"attn_mask", "is_causal", "scale", "enable_gqa", "mask_mod", "block_mask"}


def recognised(parameters: Declared) -> Convention | None:
    """Only from an unmistakable signature, which one that mixes SDPA's keywords with a library's is not."""
    marked = next((each for each in BUILT_IN if each.marks(parameters)), None)
    foreign = _OF_SDPA_ALONE - ({"mask_mod"} if "softmax_scale" in parameters else set())  # FlashAttention 4 has one.
    return None if marked is None or parameters.keys() & foreign - marked.defaults.keys() else marked


def convention_for(choice: Convention | str | None, parameters: Sequence[str] | Declared) -> Convention:
    """Without a choice, the one that a function's parameters show. They may come with their defaults."""
    if isinstance(choice, Convention):
        return choice
    if choice is None:
        names = list(parameters)
        if "module" in names[:1]:
            return INTERFACE
        declared = parameters if isinstance(parameters, Mapping) else dict.fromkeys(names)
        return recognised(declared) or (FLEX if "score_mod" in names[3:4] else SDPA)
    if not isinstance(choice, str) or choice not in _BY_NAME:
        raise ValueError(f"a convention must be one of {', '.join(_BY_NAME)}, or a Convention, got {choice!r}")
    return _BY_NAME[choice]
