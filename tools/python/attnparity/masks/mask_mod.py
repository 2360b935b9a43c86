"""Evaluates a Python `mask_mod(b, h, q_idx, kv_idx)` at every pair, in the fastest way that it allows."""

from __future__ import annotations

import dis
import importlib.util
import itertools
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any

from attnparity import _core
from attnparity.tensors import to_core

MaskMod = Callable[[Any, Any, Any, Any], Any]
Piece = Sequence[range]
"""The indices along (b, h, q_idx, kv_idx)."""
Evaluator = Callable[[Piece], _core.Tensor]
"""Gives a piece's booleans, with size 1 or stride 0 along each axis that the function does not read."""

_PIECE_PAIRS = 1 << 20  # Each int64 that the function computes on the way then takes 8 MB.
_SPOT_CHECKS = 64


class _NotBoolean(TypeError):
    def __init__(self, kind: object) -> None:
        super().__init__(f"it must return a boolean, got {kind}")


def _booleans(result: object) -> _core.Tensor:
    tensor = to_core(result, "its result")
    if tensor.dtype != "bool":
        raise _NotBoolean(tensor.dtype)
    return tensor


def _boolean(result: Any) -> bool:
    """An integer is refused: `~` makes a true one out of Python's True and False alike."""
    if type(result) is not bool and not str(getattr(result, "dtype", "")).endswith("bool"):
        raise _NotBoolean(getattr(result, "dtype", type(result).__name__))
    return bool(result)


@cache
def _torch_index_type() -> Any:
    """Tensors hash by identity, so `kv_idx in {0, 1}` would be false without a word. These refuse to hash."""
    return type("Index", (sys.modules["torch"].Tensor,), {"__hash__": None})


def _torch_index(value: int, device: object) -> Any:
    return sys.modules["torch"].tensor(value, device=device).as_subclass(_torch_index_type())


def _with_vmap(mask_mod: MaskMod, device: Any, piece: Piece) -> _core.Tensor:
    """As FlexAttention's create_mask does."""
    import torch

    mask_mod(*(_torch_index(indices[0], device) for indices in piece))
    mapped: Any = mask_mod
    for axis in reversed(range(4)):
        mapped = torch.vmap(mapped, in_dims=tuple(0 if other == axis else None for other in range(4)))
    with _batched_indexing():
        return _booleans(mapped(*(torch.arange(indices.start, indices.stop, device=device) for indices in piece)))


def _batched_indexing() -> Any:
    """Without this mode, torch takes the index in `document[q_idx]` for a number, which vmap cannot give."""
    import torch

    def _as_index(index: Any) -> Any:
        return torch.tensor(index, device="cpu") if isinstance(index, int) else index

    class BatchedIndexing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if function is torch.Tensor.__getitem__:
                indices = args[1] if isinstance(args[1], tuple) else (args[1],)
                if all(isinstance(index, torch.Tensor | int) for index in indices):
                    return torch.ops.aten.index(args[0], [_as_index(index) for index in indices])
            return function(*args, **(kwargs or {}))

    return BatchedIndexing()


def _with_numpy(mask_mod: MaskMod, piece: Piece) -> _core.Tensor:
    """On index arrays that broadcast. A reduction such as `.any()` means something else there, hence the checks."""
    import numpy as np

    axes = [np.arange(indices.start, indices.stop) for indices in piece]
    visible = np.broadcast_to(np.asarray(mask_mod(*np.ix_(*axes))), [len(axis) for axis in axes])
    tensor = _booleans(visible)
    generator = random.Random(0)
    for _ in range(_SPOT_CHECKS):
        place = tuple(generator.randrange(len(axis)) for axis in axes)
        if _boolean(mask_mod(*(axis[at] for axis, at in zip(axes, place, strict=True)))) != visible[place]:
            raise ValueError("it answers differently for arrays of indices and for single ones")
    return tensor


def _unread_parameters(function: object) -> set[int]:
    """The positions of the parameters that a plain function's code never mentions."""
    if not isinstance(function, FunctionType) or {"locals", "vars", "eval"} & set(function.__code__.co_names):
        return set()
    code = function.__code__
    mentioned = set(code.co_cellvars)
    for instruction in dis.get_instructions(code):
        if "FAST" in instruction.opname:
            mentioned.update(instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval])
    return {at for at, name in enumerate(code.co_varnames[: code.co_argcount]) if name not in mentioned}


def _pair_by_pair(mask_mod: MaskMod, index_type: Callable[[int], Any], piece: Piece) -> _core.Tensor:
    unread = _unread_parameters(mask_mod)
    axes = [list(map(index_type, indices[:1] if axis in unread else indices)) for axis, indices in enumerate(piece)]
    answers = bytearray(map(_boolean, itertools.starmap(mask_mod, itertools.product(*axes))))
    return _core.Tensor.from_dlpack(memoryview(answers).cast("?", [len(axis) for axis in axes]))


def _evaluators(mask_mod: MaskMod, device: object) -> Iterator[Evaluator]:
    has_torch = sys.modules.get("torch") is not None
    has_numpy = importlib.util.find_spec("numpy") is not None
    if has_torch:
        yield partial(_with_vmap, mask_mod, device)
    if has_numpy:
        yield partial(_with_numpy, mask_mod)
        yield partial(_pair_by_pair, mask_mod, importlib.import_module("numpy").int64)
    yield partial(_pair_by_pair, mask_mod, int)
    if has_torch:
        yield partial(_pair_by_pair, mask_mod, partial(_torch_index, device=device))


def _evaluate(evaluator: Evaluator, shape: Sequence[int]) -> _core.Tensor:
    corner = evaluator([range(min(size, 2)) for size in shape]).unbroadcast()
    batch, heads, q_len, kv_len = (size if read > 1 else 1 for size, read in zip(shape, corner.shape, strict=True))
    visible = _core.Tensor.zeros("bool", [batch, heads, q_len, kv_len])
    rows = max(1, _PIECE_PAIRS // kv_len)
    for b, h, first in itertools.product(range(batch), range(heads), range(0, q_len, rows)):
        piece = [range(b, b + 1), range(h, h + 1), range(first, min(first + rows, q_len)), range(kv_len)]
        visible.assign_at([b, h, first, 0], evaluator(piece).broadcast_to([len(indices) for indices in piece]))
    return visible


def evaluate_mask_mod(mask_mod: MaskMod, name: str, shape: Sequence[int], device: object) -> _core.Tensor:
    """Booleans that broadcast to `shape`. Index tensors are made on `device`. Errors call the function `name`."""
    for evaluator in _evaluators(mask_mod, device):
        try:
            return _evaluate(evaluator, shape)
        except MemoryError:
            raise
        except Exception as error:
            failure = error
            if isinstance(error, IndexError) and "out of bounds" in str(error):
                break  # It understood its indices, so a slower way would end alike.
    kind = TypeError if isinstance(failure, TypeError) else ValueError
    raise kind(f"{name}(b, h, q_idx, kv_idx) failed for the shape {list(shape)}: {failure}") from failure
