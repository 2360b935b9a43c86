"""Maps a library's arguments to one attention call, and back. Each convention is a small file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attnparity.conventions.convention import Convention
from attnparity.conventions.flash_attn import FLASH_ATTN
from attnparity.conventions.flash_attn_kvcache import FLASH_ATTN_KVCACHE
from attnparity.conventions.flash_attn_varlen import FLASH_ATTN_VARLEN
from attnparity.conventions.flashinfer import FLASHINFER
from attnparity.conventions.flex import FLEX
from attnparity.conventions.interface import INTERFACE
from attnparity.conventions.jax import JAX
from attnparity.conventions.sdpa import SDPA
from attnparity.conventions.stated import Stated
from attnparity.conventions.torch_varlen import TORCH_VARLEN
from attnparity.conventions.vllm_unified import VLLM_UNIFIED
from attnparity.conventions.writing.case import Declared
from attnparity.conventions.xformers import XFORMERS

__all__ = ["SDPA", "Convention", "Stated", "convention_for", "recognised"]

# One that has another's marks too comes before it.
_ALL = (
    SDPA,
    FLEX,
    INTERFACE,
    FLASH_ATTN_KVCACHE,
    VLLM_UNIFIED,
    FLASH_ATTN_VARLEN,
    FLASH_ATTN,
    TORCH_VARLEN,
    FLASHINFER,
    XFORMERS,
    JAX,
)
_BY_NAME = {each.name: each for each in _ALL}
_OF_SDPA_ALONE = {"attn_mask", "is_causal", "scale", "enable_gqa", "mask_mod", "block_mask"}


def recognised(parameters: Declared) -> Convention | None:
    """Only from an unmistakable signature, which one that mixes SDPA's keywords with a library's is not."""
    marked = next((each for each in _ALL if each.marks(parameters)), None)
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
