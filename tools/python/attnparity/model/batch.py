"""A model's inputs, how to call it on them, and which of its outputs belong to real tokens."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import pad

from attnparity.model.paths import transformers_model

IGNORED = -100  # A label that is not scored, as in transformers.


def _parameters(model: Module) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(getattr(model, "_orig_mod", model).forward).parameters


def _takes(model: Module, keyword: str) -> bool:
    return any(name == keyword or p.kind is p.VAR_KEYWORD for name, p in _parameters(model).items())


class Batch:
    """The arguments of any module."""

    def __init__(self, inputs: object, model: Module) -> None:
        if isinstance(inputs, str):
            raise TypeError("inputs must be a tensor, a tuple or a dict of the model's arguments, got str")
        self.keywords: dict[str, Any] = dict(inputs) if isinstance(inputs, Mapping) else {}
        self.arguments = (
            () if isinstance(inputs, Mapping) else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
        )

    def forward(self, model: Module) -> Any:
        """What is compared."""
        return model(*self.arguments, **self.keywords)

    @property
    def has_labels(self) -> bool:
        return False

    @property
    def label_count(self) -> int:
        """How many terms the loss is the mean of."""
        return next((len(x) for x in (*self.arguments, *self.keywords.values()) if isinstance(x, Tensor) and x.ndim), 1)

    def loss(self, model: Module) -> Tensor:
        output = self.forward(model)
        loss = output.get("loss") if isinstance(output, Mapping) else output
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise ValueError("the model must return its loss: one number, or a dict with 'loss'")
        return loss.mean()

    def joined(self, others: list[Batch]) -> object:
        """The inputs of one large batch."""

        def join(parts: list[Any]) -> Any:
            return torch.cat(parts) if isinstance(parts[0], Tensor) and parts[0].ndim else parts[0]

        if self.keywords:
            return {name: join([each.keywords[name] for each in (self, *others)]) for name in self.keywords}
        return tuple(join(list(parts)) for parts in zip(*(each.arguments for each in (self, *others)), strict=True))


def _as_keywords(inputs: object, inner: Any) -> dict[str, Any]:
    if isinstance(inputs, Tensor):
        is_one_text = inputs.ndim == 1 and inner.main_input_name == "input_ids"
        return {inner.main_input_name: inputs[None] if is_one_text else inputs}
    if isinstance(inputs, tuple):
        return dict(zip(_parameters(inner), inputs, strict=False))
    if isinstance(inputs, Mapping):
        return dict(inputs)
    raise TypeError(
        f"inputs must be a tokenizer's output, a dict, a tuple or a tensor of token ids, got {type(inputs).__name__}"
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


class TokenBatch(Batch):
    """The arguments of a transformers model."""

    def __init__(self, inputs: object, model: Module) -> None:
        inner = transformers_model(model)
        keywords = _as_keywords(inputs, inner)
        _validate(keywords)
        keywords.pop("return_dict", None)
        super().__init__(
            {key: x.to(inner.device) if isinstance(x, Tensor) else x for key, x in keywords.items()}, model
        )
        self.is_encoder_decoder = bool(inner.config.is_encoder_decoder)
        self.is_causal = bool(inner.can_generate()) and not self.is_encoder_decoder
        mask = self.keywords.get("decoder_attention_mask" if self.is_encoder_decoder else "attention_mask")
        self.real: Tensor | None = mask.bool() if isinstance(mask, Tensor) and mask.ndim == 2 else None
        self.has_pair_mask = mask is not None and self.real is None
        self.gives_logits = False
        self.targets: Tensor | None = None
        """These two are known after `forward`: what each row of the logits should predict."""

    @staticmethod
    def call(model: Module, keywords: Mapping[str, Any]) -> Any:
        return model(**keywords, **{"return_dict": True} if _takes(model, "return_dict") else {})

    def whole_output(self, model: Module, **changes: Any) -> Tensor:
        """The logits, or else the first tensor that has a row for each token or sequence."""
        output = self.call(model, self.keywords | changes)
        self.gives_logits = isinstance(output, Mapping) and "logits" in output
        parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple) else [output]
        last: Tensor = (
            output["logits"] if self.gives_logits else next(x for x in parts if isinstance(x, Tensor) and x.ndim > 1)
        )
        return last

    def forward(self, model: Module) -> Any:
        last = self.whole_output(model)
        self.targets = self._targets(last) if self.gives_logits else None
        return {"logits" if self.gives_logits else "the hidden states": self.rows(last)}

    @property
    def documents(self) -> Tensor | None:
        """[batch, length]: each token's document, where restarting position_ids show packed ones."""
        positions = self.keywords.get("position_ids")
        if not (self.is_causal and isinstance(positions, Tensor) and positions.ndim == 2):
            return None
        restarts = (positions[:, 1:] == positions[:, :1].min()) & (positions.diff() <= 0)
        if self.real is not None:  # Padding may have any position.
            restarts = restarts & self.real[:, 1:] & self.real[:, :-1]
        return pad(restarts.cumsum(1), (1, 0)) if restarts.any() and not self.has_pair_mask else None

    @property
    def has_labels(self) -> bool:
        """Whether the caller gave any that are scored."""
        return self.keywords.get("labels") is not None and self.label_count > 0

    @cached_property
    def labelled(self) -> dict[str, Any]:
        """The arguments for a pass that gives a loss, in which no padding is scored and no padding predicts."""
        labels = self.keywords.get("labels")
        if labels is None and self.is_causal:
            labels = self.keywords.get("input_ids")
        if labels is None:
            return self.keywords
        if self.real is not None and labels.shape == self.real.shape and not labels.is_floating_point():
            scored = self.real & pad(self.real[:, :-1], (1, 0), value=True) if self.is_causal else self.real
            labels = torch.where(scored, labels, IGNORED)
        return self.keywords | {"labels": labels}

    @property
    def label_count(self) -> int:
        labels: Tensor | None = self.labelled.get("labels")
        return 0 if labels is None else int(((labels[..., 1:] if self.is_causal else labels) != IGNORED).sum())

    def loss(self, model: Module) -> Tensor:
        loss = self.call(model, self.labelled).get("loss")
        if not isinstance(loss, Tensor):
            raise ValueError(
                "the model gives no loss for its labels: load it with a head, such as AutoModelForCausalLM"
            )
        return loss.mean()

    def joined(self, others: list[Batch]) -> object:
        """Shorter sequences are padded on the right."""
        parts = [each.labelled for each in (self, *others) if isinstance(each, TokenBatch)]
        if "input_ids" in self.keywords:
            parts = [{"attention_mask": torch.ones_like(each["input_ids"])} | each for each in parts]

        def join(name: str) -> Any:
            own = [each[name] for each in parts]
            if not isinstance(own[0], Tensor) or own[0].ndim != 2 or own[0].is_floating_point():
                return torch.cat(own) if isinstance(own[0], Tensor) else own[0]
            length = max(x.shape[1] for x in own)
            return torch.cat([pad(x, (0, length - x.shape[1]), value=IGNORED * (name == "labels")) for x in own])

        return {name: join(name) for name in parts[0]}

    def real_among(self, ids: Tensor) -> Tensor:
        """False at padding, if there is any."""
        return torch.ones_like(ids, dtype=torch.bool) if self.real is None else self.real

    def rows(self, output: Tensor) -> Tensor:
        """[tokens, last axis] of an output, without padding where it has a row for each token."""
        if self.real is not None and output.ndim >= 3 and output.shape[:2] == self.real.shape:
            output = output[self.real.to(output.device)]
        return output.reshape(-1, output.shape[-1])

    def _targets(self, logits: Tensor) -> Tensor | None:
        """Each row's label, or for a language model the next token."""
        labels: Tensor | None = self.labelled.get("labels")
        if labels is None or labels.is_floating_point() or labels.shape != logits.shape[:-1]:
            return None
        if self.is_causal:
            labels = pad(labels[:, 1:], (0, 1), value=IGNORED)
        return self.rows(labels[..., None])[:, 0]


def batch_for(inputs: object, model: Module) -> Batch:
    """A module around a transformers model may have a signature of its own."""
    inner = transformers_model(model)
    return (TokenBatch if inner is not None and (inner is model or _takes(model, inner.main_input_name)) else Batch)(
        inputs, model
    )
