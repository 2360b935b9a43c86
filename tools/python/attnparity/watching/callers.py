"""Finds out from Python's stack which module makes a call. A hook would turn off PyTorch's fast paths."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from attnparity.adapter import OWN_FOLDERS
from attnparity.tensors import is_instance


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _running_modules() -> list[tuple[Module, Mapping[str, Any]]]:
    """The innermost first, each with the keywords that it was given."""
    return [(f.f_locals["self"], f.f_locals["kwargs"]) for f in _frames() if f.f_code is Module._call_impl.__code__]


def is_pretrained(module: object) -> bool:
    return is_instance(module, "transformers.modeling_utils", "PreTrainedModel")


def require_module(model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")


class Callers:
    """Modules are named as in `model`, or else in the outermost module that is running."""

    def __init__(self, model: Module | None) -> None:
        self._model = model
        self._paths: weakref.WeakKeyDictionary[Module, dict[int, str]] = weakref.WeakKeyDictionary()

    def path_in(self, root: Module) -> str | None:
        """Of the innermost running module that belongs to it."""
        if root not in self._paths:
            self._paths[root] = {id(module): path.replace("_orig_mod.", "") for path, module in root.named_modules()}
        paths = self._paths[root]
        return next(
            (paths[id(module)] or type(module).__name__ for module, _ in _running_modules() if id(module) in paths),
            None,
        )

    def name(self) -> str:
        """Outside any module, the file and line."""
        for root in (self._model, *(module for module, _ in _running_modules()[-1:])):
            if root is not None and (path := self.path_in(root)):
                return path
        frame = next((f for f in _frames() if not f.f_code.co_filename.startswith(OWN_FOLDERS)), None)
        return "" if frame is None else f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def running_padding() -> tuple[Tensor | None, bool]:
    """[batch, length], false at padding, as the innermost transformers model got it; and whether it has a cache."""
    for module, keywords in _running_modules():
        if not is_pretrained(module):
            continue
        mask = keywords.get("attention_mask")
        if mask is None or "decoder_input_ids" in keywords:
            break
        if isinstance(mask, Tensor) and mask.ndim == 2:
            return None if torch.all(mask != 0) else mask != 0, keywords.get("past_key_values") is not None
    return None, False


def real_queries(batch: int, q_len: int) -> Tensor | None:
    """[batch, q_len], false at padding, if the call's queries are that model's tokens."""
    real, has_cache = running_padding()
    if real is None or len(real) != batch or real.shape[1] < q_len or (real.shape[1] > q_len and not has_cache):
        return None
    return real[:, -q_len:]
