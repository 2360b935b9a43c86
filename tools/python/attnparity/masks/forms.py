"""The mask arguments of one call, and their audit against each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from attnparity import _core
from attnparity.masks.block_mask import is_block_mask, require_fit, visible_pairs
from attnparity.masks.mask_mod import mask_of_function
from attnparity.options import MaskSource
from attnparity.tensors import Array, is_instance, to_core


@dataclass(frozen=True)
class Form:
    """One statement of which keys each query sees."""

    name: str
    mask: _core.Mask


@dataclass
class Masks:
    """The first form is the intended mask, and the others must agree with it. `band` narrows them all."""

    operands: _core.Operands
    band: _core.Mask | None
    forms: list[Form] = field(default_factory=list)
    bias: _core.Tensor | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def shape(self) -> Sequence[int]:
        return self.operands.mask_shape

    def intended(self) -> _core.Mask | None:
        return self._narrowed(self.forms[0]) if self.forms else self.band

    def describe(self) -> list[str]:
        return ([] if self.band is None else [self.band.describe()]) + [f"from {form.name}" for form in self.forms[:1]]

    def comparisons(self) -> list[_core.MaskComparison]:
        return [
            _core.compare_masks(self._narrowed(self.forms[0]), self.forms[0].name, self._narrowed(form), form.name)
            for form in self.forms[1:]
        ]

    def require_agreement(self) -> None:
        for comparison in self.comparisons():
            if comparison.first_disagreements:
                raise ValueError(f"{comparison.a} and {comparison.b} must agree, but differ {_where(comparison)}")

    def _narrowed(self, form: Form) -> _core.Mask:
        return form.mask if self.band is None else form.mask & self.band


def is_causal_bias(value: object) -> bool:
    return is_instance(value, "torch.nn.attention.bias", "CausalBias")


def _where(comparison: _core.MaskComparison) -> str:
    count = comparison.only_in_a + comparison.only_in_b
    return f"at {count:,} of their pairs, first at (b, h, q_idx, kv_idx) = {tuple(comparison.first_disagreements[0])}"


def _add_expression(masks: Masks, name: str, source: str, named: Mapping[str, Array]) -> None:
    tensors = {key: to_core(value, f"mask_tensors[{key!r}]") for key, value in named.items()}
    try:
        mask = masks.operands.expression(source, tensors)
    except _core.InputError as error:
        raise _core.InputError(f"{name}: {error}") from None
    masks.forms.append(Form(name, mask))


def _add_causal_bias(masks: Masks, name: str, bias: Any) -> None:
    """It is a tensor by its class, but its memory holds nothing."""
    q_len, kv_len = masks.shape[2:]
    if (bias.seq_len_q, bias.seq_len_kv) != (q_len, kv_len):
        raise ValueError(
            f"{name} must be for {q_len} queries and {kv_len} keys, got {bias.seq_len_q} and {bias.seq_len_kv}"
        )
    offset = kv_len - q_len if bias.variant.name == "LOWER_RIGHT" else 0
    _add_expression(masks, name, f"kv_idx - q_idx <= {offset}", {})


def _add_block_mask(masks: Masks, name: str, block_mask: Any) -> None:
    from torch.nn.attention.flex_attention import noop_mask

    require_fit(block_mask, name, masks.shape)
    own = mask_of_function(block_mask.mask_mod, f"{name}.mask_mod", masks.shape, block_mask.kv_indices.device)
    form = Form(f"{name} (BlockMask)", visible_pairs(block_mask, name, own, masks.shape))
    masks.forms.append(form)
    if len(masks.forms) > 1 or block_mask.mask_mod is noop_mask:
        return
    # Block lists that were written by hand may differ from the mask_mod on purpose, so this is no failure.
    comparison = _core.compare_masks(form.mask, name, own, "its mask_mod")
    if comparison.first_disagreements:
        masks.notes.append(
            f"The BlockMask may be stale: its block lists and its own mask_mod differ {_where(comparison)}. "
            "Compiled FlexAttention follows the lists, as this report does. If the function is what you mean, "
            "give it too: mask_mod=block_mask.mask_mod."
        )


def _add_tensor(masks: Masks, name: str, tensor: _core.Tensor, keeps_bias: bool) -> None:
    if tensor.dtype != "bool" and not tensor.is_float:
        raise TypeError(
            f"{name} must be bool (True = visible) or floating-point (added to the scores), got {tensor.dtype}"
        )
    if not tensor.broadcasts_to(masks.shape):
        raise ValueError(
            f"{name} must broadcast to (batch, heads, Lq, Lk) = {masks.shape}, got shape {tensor.shape}. "
            'Those sizes follow layout=, which is "bshd" for a q of [batch, length, heads, dim]'
        )
    if tensor.dtype == "bool":
        masks.forms.append(Form(name, _core.Mask.from_boolean(masks.shape, tensor)))
        return
    shown = _core.Mask.from_additive(masks.shape, tensor)
    if not keeps_bias and _core.only_hides(tensor):
        masks.forms.append(Form(name, shown or _core.Mask.full(masks.shape)))
        return
    if name != "attn_mask":
        raise ValueError(f"{name} must only show or hide keys: give a bias as attn_mask")
    masks.bias = tensor
    if shown is not None:
        masks.forms.append(Form(name, shown))


def read_masks(
    sources: Mapping[str, MaskSource],
    operands: _core.Operands,
    *,
    band: _core.Mask | None,
    mask_tensors: Mapping[str, Array],
    device: object,
    read_tensor: Callable[[Array, str], _core.Tensor],
    keeps_bias: bool,
) -> Masks:
    """`sources` are by keyword, the most trusted first. `device` is where a function's captured tensors lie."""
    masks = Masks(operands, band)
    for name, source in sources.items():
        if isinstance(source, str):
            _add_expression(masks, name, source, mask_tensors)
        elif is_block_mask(source):
            _add_block_mask(masks, name, source)
        elif is_causal_bias(source):
            _add_causal_bias(masks, name, source)
        elif callable(source):
            masks.forms.append(Form(name, mask_of_function(source, name, masks.shape, device)))
        elif hasattr(source, "__dlpack__"):
            _add_tensor(masks, name, read_tensor(source, name), keeps_bias and name == "attn_mask")
        elif source is not None:
            raise TypeError(
                f"{name} must be a tensor, a BlockMask, a function or an expression, got {type(source).__name__}"
            )
    return masks
