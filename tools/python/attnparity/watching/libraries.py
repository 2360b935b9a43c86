"""The libraries' own attention functions, which are seen without being listed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

_FLASH_ATTN = {
    "flash_attn_func": "flash_attn",
    "flash_attn_varlen_func": "flash_attn_varlen",
    "flash_attn_with_kvcache": "flash_attn_kvcache",
}
_CONVENTIONS_BY_MODULE = {
    "flash_attn.flash_attn_interface": _FLASH_ATTN,
    "flash_attn_interface": _FLASH_ATTN,
    "flash_attn.cute.interface": _FLASH_ATTN,
    "torch.nn.attention.varlen": {"varlen_attn": "torch_varlen"},
    "flashinfer.prefill": {"single_prefill_with_kv_cache": "flashinfer"},
    "flashinfer.decode": {"single_decode_with_kv_cache": "flashinfer"},
    "vllm.attention.ops.triton_unified_attention": {"unified_attention": "vllm_unified"},
    "vllm.v1.attention.ops.triton_unified_attention": {"unified_attention": "vllm_unified"},
    "xformers.ops.fmha": {"memory_efficient_attention": "xformers"},
}

Receiver = Callable[[dict[Any, str]], None]
"""It gets functions, each with its convention."""


def _functions_of(name: str) -> dict[Any, str]:
    members, known = getattr(sys.modules.get(name), "__dict__", {}), _CONVENTIONS_BY_MODULE[name]
    return {members[each]: known[each] for each in known if inspect.isfunction(members.get(each))}


class _AfterImport:
    """A finder that leaves the finding to the others."""

    def __init__(self, receive: Receiver) -> None:
        self._receive = receive
        self.loaders: list[SourceFileLoader] = []

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _CONVENTIONS_BY_MODULE:
            return None
        later = [x for x in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(x, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and isinstance(loader := spec.loader, SourceFileLoader):
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                vars(loader).pop("exec_module", None)
                execute(module)
                if self in sys.meta_path:
                    self._receive(_functions_of(name))

            vars(loader)["exec_module"] = exec_module
            self.loaders.append(loader)
        return spec


@contextmanager
def library_functions_sent_to(receive: Receiver) -> Iterator[None]:
    """Those that are imported already, and those that the block imports. It imports none itself."""
    for name in _CONVENTIONS_BY_MODULE:
        receive(_functions_of(name))
    finder = _AfterImport(receive)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for loader in finder.loaders:  # One that was only looked for.
            vars(loader).pop("exec_module", None)
