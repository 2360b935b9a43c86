"""Runs any PyTorch code, unchanged, with every floating-point operation in fp64."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from attnparity.promoting.constants import Constants, Perturbation
from attnparity.promoting.journal import Journal, address_of, whole_storage
from attnparity.promoting.steering import Choice, Facts, Steering, tensors_among, written_by
from attnparity.replacing import replaced
from attnparity.torch_tensors import is_plain

_WIDE = (torch.float64, torch.complex128)
_FROM_PYTHON = (torch.tensor, torch.as_tensor, Tensor.new_tensor)


def _is_narrow(dtype: torch.dtype) -> bool:
    return (dtype.is_floating_point or dtype.is_complex) and dtype not in _WIDE


def _wide(dtype: torch.dtype) -> torch.dtype:
    return _WIDE[dtype.is_complex] if _is_narrow(dtype) else dtype


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_mapped(change, item) for item in value)
    return {name: _mapped(change, item) for name, item in value.items()} if type(value) is dict else change(value)


def _grouped_mm(
    a: Tensor, b: Tensor, offs: Tensor | None = None, bias: None = None, out_dtype: object = None
) -> Tensor:
    """The products of a mixture of experts, for which PyTorch has no fp64."""
    if offs is None:
        return a @ b
    groups = [slice(*ends) for ends in pairwise([0, *offs.tolist()])]
    if a.ndim == b.ndim:
        return torch.stack([a[:, group] @ b[group] for group in groups])
    out = a.new_zeros(a.shape[-2], b.shape[-1])
    for number, group in enumerate(groups):
        if a.ndim == 2:
            out[group] = a[group] @ b[number]
        else:
            out[:, group] = a[number] @ b[:, group]
    return out


def _with_narrow_eps(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> tuple[Any, ...]:
    """The arguments of rms_norm, whose default comes from the type in which it computes."""
    return input, normalized_shape, weight, torch.finfo(torch.float32).eps if eps is None else eps


def _has_subclass(values: Any) -> bool:
    return not all(map(is_plain, tensors_among(values)))


class _BeforeAutograd(TorchFunctionMode):
    """For what a dispatch mode meets too late: composite operators compare their arguments' types first."""

    def __init__(self, promotion: Promotion) -> None:
        super().__init__()
        self._promotion = promotion

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, promotion = kwargs or {}, self._promotion
        if promotion.is_paused:
            return func(*args, **kwargs)
        tensors = list(tensors_among([*args, *kwargs.values()]))
        promotion.widen_leaves(tensors)
        name = getattr(func, "__name__", "")
        if name in ("numpy", "__array__", "tolist") and args[0].is_floating_point():
            promotion.has_exported |= not promotion.is_in_attention
        if name == "view" and args[0].dtype == torch.float64 and torch.dtype in map(type, (*args, *kwargs.values())):
            raise TypeError("it reads the bits of a tensor, with view(dtype)")
        if func in (torch.rms_norm, torch.nn.functional.rms_norm) and (
            promotion.constants.storages or promotion.stored_leaves or _is_narrow(tensors[0].dtype)
        ):
            args, kwargs = _with_narrow_eps(*args, **kwargs), {}
        writes = (
            name.startswith(("__i", "__set")) or (name.endswith("_") and not name.endswith("__")) or "out" in kwargs
        )
        if func in _FROM_PYTHON and isinstance(dtype := kwargs.get("dtype"), torch.dtype):
            kwargs = kwargs | {"dtype": _wide(dtype)}
        elif not writes and any(x.dtype in _WIDE for x in tensors) and any(_is_narrow(x.dtype) for x in tensors):
            args, kwargs = _mapped(lambda x: widened(x) if isinstance(x, Tensor) else x, (tuple(args), kwargs))
        result = func(*args, **kwargs)
        if "requires_grad" in name or "requires_grad" in kwargs or name == "__set__":
            promotion.widen_leaves([*tensors, *tensors_among(result)])
        return result


def widened(tensor: Tensor) -> Tensor:
    """With autograd. Under promotion, it has what the run wrote to the tensor."""
    return tensor.to(_wide(tensor.dtype))


class Promotion(Steering):
    """A tensor from before the run keeps its memory, and is widened each time it is read.

    Autograd refuses an fp64 gradient for a narrow leaf. So for a run with a backward pass, give `leaves`: those, and
    any that it meets, are fp64 until it ends.
    """

    def __init__(
        self,
        journal: Journal | None = None,
        leaves: Iterable[Tensor] | None = None,
        perturbation: Perturbation | None = None,
        forced: Sequence[Choice] = (),
        narrowed: Mapping[int, torch.dtype] | None = None,
    ) -> None:
        super().__init__(journal, forced)
        self.constants = Constants(narrowed)
        self.stored_leaves: dict[int, Tensor] = {}
        """By the address of each leaf that it has widened. One is a constant only of a run that uses it."""
        self.unpromoted: dict[str, torch.dtype] = {}
        """The operators that have no fp64, and the type in which each ran."""
        self.replaced: set[str] = set()
        """The functions that it could not run, and for which the reference stood in."""
        self.derived: set[int] | None = None
        """While it is a set: the storages that were computed from those in it, by PyTorch's own operators."""
        self.has_exported = False
        self.decides_outside = False
        """It has gone on to an attention call after it handed numbers to Python or NumPy."""
        self._leaves = leaves
        self._perturbation = perturbation
        self._shadows: dict[int, tuple[Tensor, Tensor]] = {}
        """Narrow storages that the run has written to, and their values."""
        self._default = torch.get_default_dtype()
        self._stack = ExitStack()

    def __enter__(self) -> Promotion:
        with ExitStack() as stack:
            # A function mode would turn off the fast path of PyTorch's layers, and its bugs with it.
            stack.enter_context(replaced(torch.overrides, "has_torch_function", _has_subclass))
            torch.set_default_dtype(torch.float64)
            stack.callback(torch.set_default_dtype, self._default)
            torch.clear_autocast_cache()
            stack.callback(torch.clear_autocast_cache)
            self._restore = stack.enter_context(ExitStack())
            super().__enter__()  # type: ignore[no-untyped-call]
            stack.push(super().__exit__)
            self.widen_leaves(self._leaves or ())
            stack.enter_context(_BeforeAutograd(self))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def widen_leaves(self, tensors: Iterable[Tensor]) -> None:
        for leaf in tensors if self._leaves is not None else ():
            if leaf.requires_grad and leaf.is_leaf and _is_narrow(leaf.dtype):
                data, gradient = leaf.data, leaf.grad
                self._restore.callback(_set, leaf, data, gradient)
                with replaced(self, "constants", Constants(self.constants.narrowed)):
                    _set(leaf, widened(data), None if gradient is None else widened(gradient))
                if not data.is_complex() and address_of(data):
                    self.stored_leaves[address_of(leaf)] = data

    def _read(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return _wide(value)
        if type(value) is float:
            self.constants.numbers.add(value)
            return self._perturbation.number(value) if self._perturbation else value
        if not isinstance(value, Tensor):
            return value
        if not _is_narrow(value.dtype):
            if self.stored_leaves and (stored := self.stored_leaves.get(address_of(value))) is not None:
                self.constants.add(address_of(stored), stored)
            return value
        address = address_of(value)
        if address in self._shadows:
            return self._shadows[address][1].as_strided(value.shape, value.stride(), value.storage_offset())
        wide = value.to(self.constants.narrowed.get(address, value.dtype)).to(_wide(value.dtype))
        if not address or value.is_complex():
            return wide
        whole = self.constants.add(address, value)
        return self._perturbation.tensor(address, whole, wide) if self._perturbation else wide

    def _add_shadow(self, tensor: Tensor) -> None:
        if _is_narrow(tensor.dtype) and (address := address_of(tensor)) and address not in self._shadows:
            whole = whole_storage(tensor)
            self._shadows[address] = whole, self._read(whole)
            self._fresh.add(address_of(self._shadows[address][1]))

    def widened_in_place(self, tensor: Tensor) -> Tensor:
        """What is written to the result is written to the tensor, and a cache is copied only once in the run."""
        if tensor.requires_grad or not _is_narrow(tensor.dtype):
            return widened(tensor)
        with self.paused():
            self._add_shadow(tensor)
            wide: Tensor = self._read(tensor)
        return wide

    def compute(self, op: Any, facts: Facts, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        for tensor in written_by(facts, args, kwargs):
            self._add_shadow(tensor)
        if facts.is_draw and not any(True for _ in tensors_among(args)):  # In the type that was asked for.
            default = {"dtype": self._default} if facts.name in ("rand", "randn", "normal") else {}
            result = widened(op(*args, **default | {name: x for name, x in kwargs.items() if x is not None}))
            self._fresh.add(address_of(result))
        else:
            result = self._in_fp64(op, facts, args, kwargs)
        if self.derived is not None:
            _follow(self.derived, op, facts, args, kwargs, result)
        return result

    def _in_fp64(self, op: Any, facts: Facts, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        wide_args, wide_kwargs = _mapped(self._read, (tuple(args), kwargs))
        if facts.name == "_grouped_mm":
            return super().compute(_grouped_mm, facts, wide_args, wide_kwargs)
        try:
            return super().compute(op, facts, wide_args, wide_kwargs)
        except (RuntimeError, AssertionError, TypeError):
            if facts.written:
                raise
            for dtype in (torch.float32, torch.bfloat16, torch.float16):
                try:
                    result = op(*_mapped(_caster(dtype), wide_args), **_mapped(_caster(dtype), wide_kwargs))
                except (RuntimeError, AssertionError, TypeError):
                    continue
                self.unpromoted[f"{op.namespace}.{facts.name}"] = dtype
                return _mapped(_caster(torch.float64), result)
            raise


def _follow(derived: set[int], op: Any, facts: Facts, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    only_takes_shape = facts.name.endswith("_like") or facts.name.startswith("new_")
    is_derived = (
        op.namespace == "aten"
        and not only_takes_shape
        and any(address_of(x) in derived for x in tensors_among([*args, *kwargs.values()]))
    )
    for tensor in written_by(facts, args, kwargs) or tensors_among(result):
        (derived.add if is_derived else derived.discard)(address_of(tensor))


def _caster(dtype: torch.dtype) -> Callable[[Any], Any]:
    def cast(value: Any) -> Any:
        if isinstance(value, Tensor) and value.is_floating_point():
            return value.to(dtype)
        return dtype if value is torch.float64 else value

    return cast


def _set(leaf: Tensor, data: Tensor, gradient: Tensor | None) -> None:
    leaf.grad = None
    leaf.data = data
    leaf.grad = gradient
