"""Earlier releases of transformers, which `./dev test` installs beside the current one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import json, attnparity as ap, torch, transformers
torch.set_num_threads(1)
sizes = dict(vocab_size=128, hidden_size=64, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4)
sizes["initializer_range"] = 0.1
ids = torch.arange(40).view(2, 20) * 3 + 3
inputs = {"input_ids": ids, "attention_mask": (torch.arange(20) >= torch.tensor([[0], [5]])).long(), "labels": ids}

def compare(family, auto=transformers.AutoModelForCausalLM, implementations=(), **more):
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(family, **sizes | more)).bfloat16()
    fields = ap.compare_model(model, inputs, *implementations, max_new_tokens=2).to_dict()
    return fields["verdict"], fields["first_difference"]

print(json.dumps([
    transformers.__version__,
    compare("llama", implementations=[["eager", "sdpa", "math"]], num_key_value_heads=2),
    compare("falcon"),
    compare("t5", transformers.AutoModelForSeq2SeqLM, num_decoder_layers=2, decoder_start_token_id=0, d_ff=64),
    compare("gemma2", head_dim=16, query_pre_attn_scalar=8),
]))
"""


@pytest.mark.parametrize("version", ["4.51.3", "4.57.6"])
def test_models_are_compared(version):
    folder = Path(__file__).parents[4] / "build" / f"transformers-{version}"
    if not folder.is_dir():
        pytest.skip(f"`./dev test` installs {folder}")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [version, *[["pass", None]] * 3, ["fail", {"layer": 0, "tensor": "softcap"}]]
