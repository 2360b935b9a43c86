"""Imports a kernel's file from vLLM without the rest of vLLM, which needs a GPU and some hundred packages."""

import enum
import importlib
import logging
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch

_A100_SHARED_BYTES = 163 * 1024
_A100 = SimpleNamespace(
    is_cuda=lambda: True,
    is_cuda_alike=lambda: True,
    is_rocm=lambda: False,
    is_xpu=lambda: False,
    has_device_capability=lambda capability: capability <= 80,
    is_device_capability_family=lambda capability: capability == 80,
    fp8_dtype=lambda: torch.float8_e4m3fn,
)
_QUANTISATIONS = "NONE FP8_PER_TENSOR INT8_PER_TOKEN_HEAD FP8_PER_TOKEN_HEAD INT4_PER_TOKEN_HEAD"


def import_kernels(sources: Path, name: str) -> ModuleType:
    """`sources` has vLLM's files without their __init__.py, so that importing one runs no other."""
    stand_ins: dict[str, dict[str, object]] = {
        "vllm.envs": {"VLLM_BATCH_INVARIANT": False},
        "vllm.logger": {"init_logger": logging.getLogger},
        "vllm.platforms": {"current_platform": _A100},
        "vllm.triton_utils": {
            "triton": importlib.import_module("triton"),
            "tl": importlib.import_module("triton.language"),
        },
        "vllm.utils.mem_utils": {"get_max_shared_memory_bytes": lambda: _A100_SHARED_BYTES},
        "vllm.v1.kv_cache_interface": {"KVQuantMode": enum.IntEnum("KVQuantMode", _QUANTISATIONS, start=0)},
    }
    for module, contents in stand_ins.items():
        vars(sys.modules.setdefault(module, ModuleType(module))).update(contents)
    sys.path.append(str(sources))
    return importlib.import_module(f"vllm.v1.attention.ops.{name}")
