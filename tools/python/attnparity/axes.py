"""The axes of a caller's tensors, and the core's four: batch, heads, length and dim."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attnparity import _core

CORE_LAYOUT = "bhsd"


def permutation(source: str, target: str) -> list[int]:
    return [source.index(axis) for axis in target]


def _rearranged(tensor: _core.Tensor, source: str, target: str) -> _core.Tensor:
    return tensor if source == target else tensor.permuted(permutation(source, target))


class Axes:
    """As in PyTorch's SDPA, there may be several batch axes, or none, and then no heads either."""

    def __init__(self, inputs: Mapping[str, _core.Tensor], layout: str) -> None:
        if layout not in _core.LAYOUTS:
            raise ValueError(f"layout must be one of {', '.join(_core.LAYOUTS)}, got {layout!r}")
        shapes = [tensor.shape for tensor in inputs.values()]
        for name, shape in zip(inputs, shapes, strict=True):
            if len(shape) < 2 or 0 in shape or (len(shape) > 4 and not layout.startswith("b")):
                raise ValueError(f"{name} must have 4 axes ({layout}), none of size 0, got shape {shape}")
        if len({len(shape) for shape in shapes}) > 1:
            raise ValueError(f"q, k and v must have the same number of axes, got shapes {', '.join(map(str, shapes))}")
        self.layout = layout
        self._rank = len(shapes[0]) if shapes else 4
        self._absent = {2: "bh", 3: "b"}.get(self._rank, "")
        self._batch = [max(sizes) for sizes in zip(*(shape[:-3] for shape in shapes), strict=True)]

    def one_batch(self, tensor: _core.Tensor, name: str, inner_rank: int = 3) -> _core.Tensor:
        return _core.with_one_batch_axis(name, tensor, self._batch, inner_rank) if self._rank > 4 else tensor

    def input_to_core(self, tensor: _core.Tensor, name: str) -> _core.Tensor:
        tensor = self.one_batch(tensor, name)
        if self._absent:
            tensor = tensor.broadcast_to([1] * len(self._absent) + tensor.shape)
        return _rearranged(tensor, self._absent + self._present(self.layout), CORE_LAYOUT)

    def shape_of(self, dims: Sequence[int], layout: str | None = None) -> list[int]:
        """The caller's shape for a result of the core's `dims`."""
        shape = [dims[CORE_LAYOUT.index(axis)] for axis in self._present(layout or self.layout)]
        return self._batch + shape[1:] if self._rank > 4 else shape

    def result_to_core(self, tensor: _core.Tensor, name: str, dims: Sequence[int]) -> _core.Tensor:
        if tensor.shape != self.shape_of(dims):
            raise ValueError(
                f"{name} must have the shape {self.shape_of(dims)} that the inputs give it as {self.layout}, "
                f"got {tensor.shape}"
            )
        return self.input_to_core(tensor, name)

    def lse_to_core(self, lse: _core.Tensor, dims: Sequence[int]) -> _core.Tensor:
        """Most kernels return (batch, heads, Lq) whatever their inputs' layout, so that reading comes first."""
        column = [*dims, 1]
        for layout in (CORE_LAYOUT, self.layout):
            if lse.shape in (self.shape_of(column, layout)[:-1], self.shape_of(column, layout)):
                whole = _core.reshaped(lse, [column[CORE_LAYOUT.index(axis)] for axis in layout])
                return _core.reshaped(_rearranged(whole, layout, CORE_LAYOUT), dims)
        raise ValueError(f"lse must have the shape {self.shape_of(column, CORE_LAYOUT)[:-1]}, got {lse.shape}")

    def from_core(self, result: _core.Tensor) -> _core.Tensor:
        stored = _rearranged(result, CORE_LAYOUT, self.layout).contiguous()
        return _core.reshaped(stored, self.shape_of(result.shape))

    def _present(self, layout: str) -> str:
        return "".join(axis for axis in layout if axis not in self._absent) if self._absent else layout
