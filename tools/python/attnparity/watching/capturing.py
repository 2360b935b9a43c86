"""Saves a model's attention calls as a dump."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from attnparity import _core
from attnparity.adapter import Untouchable
from attnparity.live.seen import Seen, current_handler
from attnparity.tensors import to_core
from attnparity.watching.callers import Callers, real_queries, require_module
from attnparity.watching.interception import Functions, intercepting, targets_of
from attnparity.watching.observer import Observed, Watcher, hiding_masked_rows
from attnparity.watching.reading import Reader, Unreadable


class _Recorder(Watcher):
    def __init__(self, model: torch.nn.Module, profile: str | None) -> None:
        super().__init__(Reader())
        self.model = model
        self.tensors: dict[str, _core.Tensor] = {}
        self.metadata: dict[str, str] = {}
        self._profile = profile
        self._callers = Callers(model)
        self._passes: Counter[str] = Counter()

    def __call__(self, seen: Seen) -> Any:
        return seen.run() if self._callers.path_in(self.model) is None else super().__call__(seen)

    def hidden(self, place: str, remedy: str, *, is_promotable: bool) -> None:
        if self._callers.path_in(self.model) is not None:
            raise ValueError(f"attention inside {place} cannot be captured. {remedy}")

    def unreadable(self, seen: Seen, error: Unreadable) -> None:
        raise ValueError(f"the call of {seen.name} by {self._callers.name()} {error}. {error.remedy}".strip())

    def _next_prefix(self) -> str:
        path = self._callers.name()
        earlier = self._passes[path]
        self._passes[path] += 1
        layer = f"layers.{list(self._passes).index(path)}."
        return f"pass{earlier}.{layer}" if earlier else layer

    def observed(self, seen: Seen, observed: Observed, untouchable: Untouchable, returned: Any) -> Any:
        problem = hiding_masked_rows(observed.call.unaudited_problem)
        tensors, settings = _core.dump_entries(problem, observed.out)
        tensors[f"out.{seen.name}"] = tensors.pop("out")
        tensors = {"mask": problem.mask.dense()} | tensors
        settings["profile"] = self._profile or observed.profile
        real = None if "q" in observed.call.scattered else real_queries(observed.call.shape[0], observed.call.shape[2])
        if real is not None:
            tensors["real"] = to_core(real, "real")
            settings["mask"] = "real[b, q_idx]"  # So rows of padding are reported apart.
        prefix = self._next_prefix()
        self.tensors |= {prefix + name: tensor for name, tensor in tensors.items()}
        self.metadata |= {prefix + name: value for name, value in settings.items()}
        return returned


@contextmanager
def capture(
    model: torch.nn.Module, path: str | os.PathLike[str], *, profile: str | None = None, functions: Functions = ()
) -> Iterator[None]:
    """Saves every attention call that `model` makes in the block, as a dump for `check`, `diff` or `compare`.

    The model gives the same bits as ever. The file is written when the block ends, and not at all after an
    exception. It replaces only an earlier dump in attnparity's own format. `profile` names a built-in one, to replace
    each kernel's default. `functions` is as for `watch`.
    """
    require_module(model)
    file = Path(path).absolute()
    if file.is_dir() or not file.parent.is_dir():
        raise ValueError(f"path must name a file in a folder that exists, got {os.fspath(path)!r}")
    if isinstance(current_handler(), _Recorder):
        raise RuntimeError("a model is already being captured")
    _core.prepare_dump(str(file), profile)
    recorder = _Recorder(model, profile)
    with intercepting(recorder, targets_of(functions)):
        yield
    if not recorder.tensors:
        raise ValueError(
            f"{type(model).__name__} made no call of an attention function that can be seen: name its own in functions="
        )
    _core.write_dump(str(file), recorder.tensors, recorder.metadata)
