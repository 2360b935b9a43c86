import pytest
import torch
import transformers
from materials import downloaded
from transformers.integrations.sdpa_attention import sdpa_attention_forward

SIZES = {
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
WINDOWS = {
    "mistral": {"sliding_window": 6},
    "qwen2": {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "gemma2": {"sliding_window": 6, "query_pre_attn_scalar": 8},
}


@pytest.fixture(scope="module", autouse=True)
def all_on(one_thread):
    """Every test of this folder."""


@pytest.fixture(scope="session")
def tiny():
    """Makes a seeded model of three layers, with grouped queries, and a window if its family has one."""

    def make(family="llama", dtype=torch.bfloat16, auto_class=transformers.AutoModelForCausalLM, **settings):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, **SIZES | WINDOWS.get(family, {}) | settings)
        return auto_class.from_config(config, dtype=dtype).eval()

    return make


@pytest.fixture
def padded():
    """Three sequences of up to 20 tokens: one whole, one padded on the left, one on the right."""
    mask = torch.ones(3, 20, dtype=torch.long)
    mask[1, :5] = mask[2, -7:] = 0
    ids = torch.randint(2, 128, mask.shape, generator=torch.Generator().manual_seed(1))
    return {"input_ids": ids * mask, "attention_mask": mask}


@pytest.fixture(scope="session")
def drops_oldest_key():
    """Makes an SDPA whose window, where `is_planted(module, query)`, starts one key too late."""

    def make(is_planted):
        def attention(module, query, key, value, attention_mask, **options):
            visible = attention_mask == 0
            if is_planted(module, query):
                visible &= (visible.cumsum(-1) > 1) | (visible.sum(-1, keepdim=True) < 6)
            return sdpa_attention_forward(module, query, key, value, visible, **options)

        return attention

    return make


def product_in_fp32(layer, x):
    """Rounded once, as on a GPU. With GPT-2's layout, PyTorch's 16-bit product is ten times slower on a CPU."""
    return (x.float() @ layer.weight.float() + layer.bias.float()).to(x.dtype)


@pytest.fixture
def distilgpt2(monkeypatch):
    """Its name, once its files are at hand."""
    monkeypatch.setattr(transformers.Conv1D, "forward", product_in_fp32)
    return downloaded("distilbert/distilgpt2")


@pytest.fixture(params=[torch.bfloat16, torch.float16], ids=str)
def trained(distilgpt2, request):
    """That model and two padded texts. The embedding is half of its weights, and only the common tokens stay in it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(distilgpt2, pad_token="<|endoftext|>")
    inputs = tokenizer(["The ferry left at dawn, with nobody aboard", "Salt and"], padding=True, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(distilgpt2, dtype=request.param)
    kept = torch.cat([torch.arange(2048), inputs["input_ids"].flatten()]).unique()
    embedding = model.transformer.wte.weight.data
    embedding[: len(kept)] = embedding[kept]
    model.resize_token_embeddings(len(kept))
    return model, dict(inputs) | {"input_ids": torch.searchsorted(kept, inputs["input_ids"])}
