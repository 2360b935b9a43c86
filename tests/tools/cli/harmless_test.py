"""What a dump holds beside its call needs no flag, if it would change nothing."""

import argparse
import json

import numpy as np
import pytest
import torch
from small_call import CAUSAL, DISTANCE, DOUT, INPUTS, LENGTHS, NOISE, OUT, PADDING, RIGHT, B, D, H, K, L, Q, V, out_of

HARMLESS = {
    "off": {"sliding_window": None, "window_size": (-1, -1), "meta": {"softcap": 0.0, "use_alibi": False}},
    "the whole length": {"sliding_window": L, "seq_lens": [L, L], "meta": {"cu_seqlens": [0, L, 2 * L]}},
    "the same again": {"sm_scale": 0.25, "softmax_scale": 0.25, "expected": OUT, "all": torch.ones(L, L).bool()},
    "a model's data": {"input_ids": PADDING * 7, "hidden_states": NOISE.transpose(1, 2).flatten(2), "labels": LENGTHS},
    "weights": {"attn.o.weight": torch.eye(L), "attn.o.bias": torch.ones(L), "scaler": {"scale": 65536.0}},
    "a config": {"config": {"attention_bias": True, "k": 5}, "args": argparse.Namespace(output=range(3), bias=False)},
    "other steps": {
        "mlp": {"out": NOISE.transpose(1, 2).flatten(2)},
        "q_pre_rope": NOISE,
        "k_cache": torch.zeros(B, H, 99, D),
    },
    "dropout elsewhere": {"config": {"dropout": 0.1, "attention_dropout": 0.0}, "block": (16, 16)},
    "a cache": {"past_key_values": [(K, V), (NOISE, DOUT)], "model_output": {"logits": torch.ones(B, L, 50)}},
    "positions": {"position_ids": torch.arange(L)[None], "token_type_ids": (~PADDING).long()},
    "switched off": {"config": {"sliding_window": 8, "use_sliding_window": False}},
    "copies of inputs": {"q_fp32": Q.float(), "k_ref": K.double(), "rng_state": LENGTHS},
    "None for what is optional": {
        "lse": None,
        "lse_ref": None,
        "output_dir": None,
        "kwargs": {"out": None},
        "error": "0.01",
        "out_ref": (OUT, None),
    },
    "a scale in base 2": {"softmax_scale_log2": 0.25 / np.log(2).item()},
    "options": {"cfg": {"output": None}, "args": argparse.Namespace(ref_output=None, error="log"), "out_ref_sha": "a"},
    "a reference's cache": {"ref_k_cache": NOISE, "modes": ["full", "causal"], "config": {"positions": "learned"}},
    "other models' data": {"latents": NOISE[:, :, :D], "router": {"topk_idx": torch.ones(L, 2).long()}},
    "JSON": {"text": json.dumps({"bias": True, "seqlens": [L, L], "window": 4, "use_window": False, "mask": "m.npy"})},
    "a hook's dout": {"grad_output": (DOUT,)},
    "dout alone": {"dout": DOUT, "bias": False},
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_what_would_change_nothing_needs_no_flag(check, save, kind):
    assert check("pass", save(RIGHT | HARMLESS[kind]))["open"] == []


def test_what_the_mask_already_says_needs_no_flag(check, save):
    visible = CAUSAL & (DISTANCE < 8) & PADDING[:, None, None]
    said_again = {"causal_mask": CAUSAL, "sliding_window": 8, "valid": LENGTHS, "meta": {"causal": True}}
    check("pass", save(INPUTS | said_again | {"out": out_of(mask=visible).nan_to_num(), "mask": visible}))
    check("inconclusive", "dump.pt", "--ignore", "mask")
