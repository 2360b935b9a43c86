"""The profiles of the kernels that can be recognised. They are the default wherever one is."""

from __future__ import annotations

import re
from typing import Any

DEFAULT_PROFILE = "fused"
CPU_FLASH_PROFILE = "torch-cpu"
CPU_FLASH_FACT = "PyTorch's flash kernel for CPUs sums 16-bit gradients in 16 bits"
CPU_FLASH_NOTE = f"No profile was given, so {CPU_FLASH_PROFILE} was used: {CPU_FLASH_FACT}."

# Autograd's nodes for what only moves, picks or casts elements. Behind any other may lie an earlier layer's kernel.
_REARRANGEMENT = re.compile(
    r"(Alias|AsStrided|Clone|Expand|Permute|ReshapeAlias|Select|Slice|Squeeze|T|ToCopy|Transpose|UnsafeView|Unsqueeze"
    r"|View)Backward\d*"
)


def profile_of_sdpa(device: Any) -> str:
    """Of `scaled_dot_product_attention`, on a torch device."""
    return CPU_FLASH_PROFILE if device.type == "cpu" else DEFAULT_PROFILE


def is_cpu_flash(node: Any) -> bool:
    """Of a node of autograd's graph."""
    return bool(node.name().startswith("ScaledDotProductFlashAttentionForCpuBackward"))


def profile_of_output(out: object) -> str | None:
    """Only a torch tensor that requires grad tells which kernel made it."""
    node = getattr(out, "grad_fn", None)
    while node is not None and _REARRANGEMENT.fullmatch(node.name()):
        node = node.next_functions[0][0]
    return CPU_FLASH_PROFILE if node is not None and is_cpu_flash(node) else None
