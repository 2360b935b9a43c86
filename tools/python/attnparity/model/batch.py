"""A model's inputs, and which of its outputs belong to real tokens."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

IGNORED = -100  # A label that is not scored, as in transformers.


def is_causal_language_model(model: Any) -> bool:
    return bool(model.can_generate() and not model.config.is_encoder_decoder)


def _as_keywords(inputs: object) -> dict[str, Any]:
    if isinstance(inputs, Tensor):
        return {"input_ids": inputs[None] if inputs.ndim == 1 else inputs}
    if isinstance(inputs, Mapping):
        return dict(inputs)
    raise TypeError(
        f"inputs must be a tokenizer's output, a dict or a tensor of token ids, got {type(inputs).__name__}"
    )


def _validate(keywords: Mapping[str, Any]) -> None:
    if keywords.get("past_key_values") is not None:
        raise ValueError("inputs must not hold past_key_values, which each pass would change; use max_new_tokens")
    for key in ("input_ids", "attention_mask", "labels"):
        if isinstance(keywords.get(key), list) or type(keywords.get(key)).__name__ == "ndarray":
            raise TypeError(f"inputs[{key!r}] must be a torch tensor: tokenize with return_tensors='pt'")
    ids, mask = keywords.get("input_ids"), keywords.get("attention_mask")
    if ids is not None and (ids.is_floating_point() or ids.ndim < 2 or ids.numel() == 0):
        raise ValueError(f"inputs must have integer token ids [batch, length], got {ids.dtype} {list(ids.shape)}")
    if not isinstance(mask, Tensor) or mask.ndim != 2:
        return
    if ids is not None and ids.ndim == 2 and mask.shape != ids.shape:
        raise ValueError(f"inputs['attention_mask'] must have shape {list(ids.shape)}, got {list(mask.shape)}")
    if not mask.any():
        raise ValueError("inputs['attention_mask'] marks every token as padding")


class Batch:
    def __init__(self, inputs: object, model: Any) -> None:
        keywords = _as_keywords(inputs)
        _validate(keywords)
        keywords.pop("return_dict", None)
        self.keywords = {key: x.to(model.device) if isinstance(x, Tensor) else x for key, x in keywords.items()}
        self._is_causal = is_causal_language_model(model)
        mask = self.keywords.get("decoder_attention_mask" if model.config.is_encoder_decoder else "attention_mask")
        self.real: Tensor | None = mask.bool() if isinstance(mask, Tensor) and mask.ndim == 2 else None

    @property
    def has_labels(self) -> bool:
        """Whether the caller gave any that are scored."""
        return self.keywords.get("labels") is not None and self.label_count > 0

    @cached_property
    def labelled(self) -> dict[str, Any]:
        """The arguments for a pass that gives a loss, in which no padding is scored and no padding predicts."""
        labels = self.keywords.get("labels")
        if labels is None and self._is_causal:
            labels = self.keywords.get("input_ids")
        if labels is None:
            return self.keywords
        if self.real is not None and labels.shape == self.real.shape and not labels.is_floating_point():
            scored = self.real & pad(self.real[:, :-1], (1, 0), value=True) if self._is_causal else self.real
            labels = torch.where(scored, labels, IGNORED)
        return self.keywords | {"labels": labels}

    @cached_property
    def label_count(self) -> int:
        """How many terms the loss is the mean of."""
        labels: Tensor | None = self.labelled.get("labels")
        return 0 if labels is None else int(((labels[..., 1:] if self._is_causal else labels) != IGNORED).sum())

    @staticmethod
    def loss_of(output: Any) -> Tensor:
        loss = output.get("loss")
        if not isinstance(loss, Tensor):
            raise ValueError(
                "the model gives no loss for its labels: load it with a head, such as AutoModelForCausalLM"
            )
        return loss.mean()

    def rows(self, output: Tensor) -> Tensor:
        """[tokens, last axis] of an output, without padding where it has a row for each token."""
        if self.real is not None and output.ndim == 3 and output.shape[:2] == self.real.shape:
            return output[self.real.to(output.device)]
        return output.reshape(-1, output.shape[-1])

    def targets(self, logits: Tensor) -> Tensor | None:
        """What each of `rows(logits)` should predict: its label, or for a language model the next token."""
        labels: Tensor | None = self.labelled.get("labels")
        if labels is None or labels.is_floating_point() or labels.shape != logits.shape[:-1]:
            return None
        if self._is_causal:
            labels = pad(labels[:, 1:], (0, 1), value=IGNORED)
        return self.rows(labels[..., None])[:, 0]
