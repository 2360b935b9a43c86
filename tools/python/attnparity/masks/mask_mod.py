"""Turns a Python `mask_mod(b, h, q_idx, kv_idx)` into a mask: by tracing it, or else by asking it about every pair."""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

from attnparity import _core
from attnparity.tensors import to_core

MaskMod = Callable[[Any, Any, Any, Any], Any]
MakeIndex = Callable[[Any], Any]
"""From a number, or nested lists of them, to what the function takes."""

_PIECE_PAIRS = 1 << 20  # Each int64 that the function computes on the way then takes 8 MB.
_SPOT_CHECKS = 64


def mask_of_function(mask_mod: MaskMod, name: str, shape: Sequence[int], device: object) -> _core.Mask:
    """Its captured tensors lie on `device`. Errors call the function `name`."""
    if "torch" in sys.modules:
        from attnparity.tracing import trace_mask_mod

        # A function that fails for a reason of its own fails below too, in its own words.
        with contextlib.suppress(Exception):
            traced = trace_mask_mod(mask_mod, device)
            tensors = {key: to_core(x, key) for key, x in traced.tensors.items()}
            return _core.Mask.from_expression(shape, traced.source, tensors)
    for make_index in _index_makers(device):
        try:
            return _core.Mask.from_boolean(shape, _ask(mask_mod, make_index, shape))
        except MemoryError:
            raise
        except Exception as error:
            failure = error
            if isinstance(error, IndexError):
                break  # It understood its indices.
    kind = TypeError if isinstance(failure, TypeError) else ValueError
    raise kind(f"{name}(b, h, q_idx, kv_idx) failed for the shape {list(shape)}: {failure}") from failure


def _index_makers(device: object) -> list[MakeIndex]:
    """Of the libraries that the caller uses, torch's last: its single numbers are slow."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    makers: list[MakeIndex] = [int] if numpy is None else [numpy.int64, int]
    if torch is not None:
        # Tensors hash by identity, so `kv_idx in {0, 1}` would be false without a word. These refuse to hash.
        unhashable = type("Index", (torch.Tensor,), {"__hash__": None})
        makers.append(lambda values: torch.tensor(values, device=device).as_subclass(unhashable))
    return makers


def _boolean(result: Any) -> bool:
    """An integer is refused: `~` makes a true one out of Python's True and False alike."""
    if type(result) is not bool and not str(getattr(result, "dtype", "")).endswith("bool"):
        raise TypeError(f"it must return a boolean, got {getattr(result, 'dtype', type(result).__name__)}")
    return bool(result)


class _Unread:
    """Stands for an index that the function is taken not to read. Any use of it raises."""

    __hash__ = None  # type: ignore[assignment]
    __eq__ = __ne__ = __bool__ = None  # type: ignore[assignment]


def _ask(mask_mod: MaskMod, make_index: MakeIndex, shape: Sequence[int]) -> _core.Tensor:
    """A byte for each pair, but only once for all batch entries or heads if it does not read their index."""
    q_len, kv_len = shape[2:]
    rows = max(1, _PIECE_PAIRS // kv_len)

    def plane_by_plane(batches: Sequence[object], heads: Sequence[object]) -> _core.Tensor:
        visible = _core.Tensor.zeros("bool", [len(batches), len(heads), q_len, kv_len])
        for (i, b), (j, h), first in itertools.product(enumerate(batches), enumerate(heads), range(0, q_len, rows)):
            queries = range(first, min(first + rows, q_len))
            piece = _ask_piece(lambda *at, b=b, h=h: mask_mod(b, h, *at), make_index, queries, range(kv_len))
            visible.assign_at([i, j, first, 0], piece.broadcast_to([1, 1, len(queries), kv_len]))
        return visible

    batches, heads = ([make_index(index) for index in range(size)] for size in shape[:2])
    for fewer in (([_Unread()], [_Unread()]), (batches, [_Unread()])):
        with contextlib.suppress(TypeError, IndexError, AttributeError, RuntimeError, ValueError):
            return plane_by_plane(*fewer)
    return plane_by_plane(batches, heads)


def _ask_piece(sees: Callable[..., Any], make_index: MakeIndex, queries: range, keys: range) -> _core.Tensor:
    """All at once, if it answers for arrays of indices as for single ones: `.any()` and `if` do not."""
    generator = random.Random(0)
    spots = [(generator.randrange(len(queries)), generator.randrange(len(keys))) for _ in range(_SPOT_CHECKS)]
    singly = [_boolean(sees(make_index(queries[i]), make_index(keys[j]))) for i, j in spots]
    with contextlib.suppress(Exception):
        together = sees(make_index([[index] for index in queries]), make_index([list(keys)]))
        if together.ndim == 2 and singly == [
            _boolean(together[i % together.shape[0], j % together.shape[1]]) for i, j in spots
        ]:
            return to_core(together, "its result")
    pairs = itertools.product(map(make_index, queries), map(make_index, keys))
    answers = bytearray(map(_boolean, itertools.starmap(sees, pairs)))
    return _core.Tensor.from_dlpack(memoryview(answers).cast("?", [len(queries), len(keys)]))
