"""Saves a model's attention calls as a dump."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from attnparity import _core
from attnparity.model.call import Call
from attnparity.model.implementations import call_by_name, default_profile
from attnparity.model.interception import Model, intercepted, no_calls_error, transformers_model
from attnparity.tensors import to_core


class _Recorder:
    def __init__(self, model: Model, profile: str | None) -> None:
        self.tensors: dict[str, _core.Tensor] = {}
        self.metadata: dict[str, str] = {}
        self._profile = profile
        self._calls: Counter[str] = Counter()  # By module, in the order of their first calls.
        # The parts of a model, such as its vision and text towers, may each have an implementation of their own.
        self._default = transformers_model(model).config._attn_implementation
        self._implementations = {
            module: getattr(getattr(module, "config", None), "_attn_implementation", None) for module in model.modules()
        }

    def attend(self, call: Call) -> tuple[Tensor, Any]:
        if call.options.get("dropout"):
            raise ValueError(f"{call.path} has attention dropout, which cannot be judged: call model.eval() first")
        name = self._implementations[call.module] or self._default or "eager"
        result = call_by_name(name, call)
        with torch.no_grad():
            self._save(self._next_prefix(call.path), name, call, result[0].transpose(1, 2))
        return result

    def _next_prefix(self, path: str) -> str:
        earlier = self._calls[path]
        self._calls[path] += 1
        layer = f"layers.{list(self._calls).index(path)}."
        return f"pass{earlier}.{layer}" if earlier else layer

    def _save(self, prefix: str, name: str, call: Call, out: Tensor) -> None:
        tensors = call.tensors() | {f"out.{name}": out, "mask": call.visible_and_added[0], "real": call.real_queries}
        settings = {
            "scale": call.scale,
            "softcap": call.softcap,
            "profile": self._profile or default_profile(name, call.q.device),
            "mask": None if call.real_queries is None else "real[b, q_idx]",  # So rows of padding are reported apart.
        }
        # Copies, as a cache or the caller may overwrite the originals.
        self.tensors |= {
            prefix + key: to_core(x.to("cpu", copy=True), key) for key, x in tensors.items() if x is not None
        }
        self.metadata |= {prefix + key: str(value) for key, value in settings.items() if value is not None}


@contextmanager
def capture(model: Model, path: str | os.PathLike[str], *, profile: str | None = None) -> Iterator[None]:
    """Saves every attention call that `model` makes in the block, as a dump that `attnparity check` judges.

    The model runs with its own implementation and gives its usual outputs. The file is written when the block
    ends, and not at all after an exception. It replaces only an earlier dump in attnparity's own format. `profile`
    names a built-in one, to replace the implementation's default.
    """
    file = Path(path).absolute()
    if file.is_dir() or not file.parent.is_dir():
        raise ValueError(f"path must name a file in a folder that exists, got {os.fspath(path)!r}")
    _core.prepare_dump(str(file), profile)
    recorder = _Recorder(model, profile)
    with intercepted(model, recorder.attend):
        yield
    if not recorder.tensors:
        raise no_calls_error(model)
    _core.write_dump(str(file), recorder.tensors, recorder.metadata)
