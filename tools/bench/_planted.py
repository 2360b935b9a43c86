"""Ten wiring faults, each planted in one layer of a trained Llama, and where each must be found."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import attnparity as ap
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.models.llama import modeling_llama

PROMPT_TOKENS = 20


@dataclass(frozen=True)
class Fault:
    layer: int
    tensor: str
    attention: Callable[..., tuple[Any, ...]] = lambda q, k, v, mask, scale: (q, k, v, mask, scale)
    """Changes what the layer gives to SDPA."""
    angles: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = lambda cos, sin: (cos, sin)
    is_in_decoding: bool = False


def flipped(mask: Tensor, row: int, key: int) -> Tensor:
    mask = mask.clone()
    mask[row, key] = ~mask[row, key]
    return mask


def stale(x: Tensor) -> Tensor:
    return torch.cat([x[:, :, :-2], x[:, :, -3:-2], x[:, :, -1:]], 2)


FAULTS = {
    "one future key is seen": Fault(3, "mask", lambda q, k, v, m, s: (q, k, v, flipped(m, 9, 10), s)),
    "one past key is lost": Fault(28, "mask", lambda q, k, v, m, s: (q, k, v, flipped(m, 17, 6), s)),
    "the scale is 1/sqrt(65)": Fault(11, "scale", lambda q, k, v, m, s: (q, k, v, m, 65**-0.5)),
    "the scale is 0.1251": Fault(20, "scale", lambda q, k, v, m, s: (q, k, v, m, 0.1251)),
    "RoPE turns the other way": Fault(5, "q", angles=lambda cos, sin: (cos, -sin)),
    "RoPE's sines are 0.05% large": Fault(14, "q", angles=lambda cos, sin: (cos, sin * 1.0005)),
    "one cached key is stale": Fault(8, "k", lambda q, k, v, m, s: (q, stale(k), v, m, s), is_in_decoding=True),
    "cached values are 0.1% small": Fault(
        25,
        "v",
        lambda q, k, v, m, s: (q, k, torch.cat([v[:, :, :-1] * 0.999, v[:, :, -1:]], 2), m, s),
        is_in_decoding=True,
    ),
    "K's heads are tiled, not interleaved": Fault(
        1, "k", lambda q, k, v, m, s: (q, k.repeat(1, 3, 1, 1), v.repeat_interleave(3, 1), m, s)
    ),
    "two of V's heads are swapped": Fault(17, "v", lambda q, k, v, m, s: (q, k, v[:, [0, 2, 1]], m, s)),
}


@contextmanager
def planted(model: Any, fault: Fault) -> Iterator[None]:
    module = model.model.layers[fault.layer].self_attn

    def forward(hidden_states: Tensor, position_embeddings: Any, past_key_values: Any, **_: Any) -> tuple[Tensor, None]:
        own = fault if fault.is_in_decoding == (hidden_states.shape[1] == 1) else Fault(0, "")
        q, k, v = (
            p(hidden_states).unflatten(-1, (-1, 64)).transpose(1, 2)
            for p in (module.q_proj, module.k_proj, module.v_proj)
        )
        q, k = modeling_llama.apply_rotary_pos_emb(q, k, *own.angles(*position_embeddings))
        k, v = past_key_values.update(k, v, fault.layer)
        mask = torch.ones(k.shape[2], k.shape[2], dtype=torch.bool).tril()[-q.shape[2] :]
        q, k, v, mask, scale = own.attention(q, k, v, mask, module.scaling)
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
        return module.o_proj(out.transpose(1, 2).flatten(2)), None

    with patch.object(module, "forward", forward):
        yield


@torch.no_grad()
def find(model: Any, ids: Tensor, label: str, fault: Fault) -> bool:
    """The run reads a prompt, and then one more token with the cache."""

    def honest() -> Tensor:
        cache = DynamicCache()
        return torch.cat(
            [
                model(part, past_key_values=cache).logits
                for part in torch.split(ids[:, : PROMPT_TOKENS + 1], PROMPT_TOKENS, 1)
            ],
            1,
        )

    def faulty() -> Tensor:
        with planted(model, fault):
            return honest()

    fields = ap.compare(honest, faulty, model=model).to_dict()
    expected = {"layer": fault.layer + fault.is_in_decoding * len(model.model.layers), "tensor": fault.tensor}
    effect, rounding = (
        fields["model"]["runs"]["promoted"][0]["output_rel_l2"],
        fields["amplifications"][0]["curves"][0]["logits_rel_l2"],
    )
    print(
        f"  {label:38} {fields['verdict']} at {fields['first_difference']}; "
        f"it moves the logits by {effect:.0e}, and bf16 by {rounding:.0e}",
        flush=True,
    )
    return bool(fields["verdict"] == "fail" and fields["first_difference"] == expected)
