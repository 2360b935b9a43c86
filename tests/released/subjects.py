"""What the stored files were made from, and the tests run again: functions, a plugin, a model and gate cases."""

import subprocess
from functools import partial
from pathlib import Path

import torch

KERNEL_CASES = ["plain/bf16/d64/causal/negative-17", "plain/fp16/d64/causal/decode", "backward/value-dim"]
PLUGIN_CASES = ["plain/fp32/d64/*/last-key-65", "backward/plain/fp32/causal/negative-17", "one/fp32/*window*"]
FUNCTION_CASES = ["plain/bf16/d64/*/last-key-65", "backward/plain/fp16/causal/negative-17"]


def case_flags(cases):
    return [f"--case={case}" for case in cases]


def my_attention(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    """Exact, so that its error is the same on every CPU."""
    options = {"is_causal": is_causal, "scale": scale, "enable_gqa": enable_gqa}
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.double()
    out = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), attn_mask, **options)
    return out.to(q.dtype)


FUNCTIONS = {
    "function": my_attention,
    "lambda": lambda q, k, v, attn_mask=None: my_attention(q, k, v, attn_mask),
    "partial": partial(my_attention, scale=None),
}


def build_plugin(headers, folder):
    library = Path(folder) / "libmy_kernel.so"
    source = Path(__file__).with_name("plugin.c")
    subprocess.run(
        ["gcc", "-std=c99", "-O1", "-shared", "-fPIC", f"-I{headers}", source, "-lm", "-o", library], check=True
    )
    return library


def tiny_model():
    """A seeded model of two layers, and a padded batch for it."""
    import transformers

    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.1, pad_token_id=0, eos_token_id=None)
    mask = torch.ones(2, 9, dtype=torch.long)
    mask[1, :3] = 0
    inputs = {"input_ids": torch.randint(2, 32, mask.shape) * mask, "attention_mask": mask}
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval(), inputs
