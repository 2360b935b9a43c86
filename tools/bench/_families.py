"""Compares eager with sdpa on a tiny, random model of every family of transformers."""

import contextlib
import copy
import importlib
import io
import itertools
import multiprocessing
import resource
import signal
import warnings
from collections import Counter
from typing import Any

import attnparity as ap
import torch
import transformers
from transformers.models.auto import modeling_auto

SIZES = {
    64: "hidden_size d_model n_embd n_embed dim emb_dim embed_dim embedding_dim embedding_size word_embed_proj_dim "
    "intermediate_size ffn_dim d_ff n_inner d_inner dff ffn_hidden_size encoder_ffn_dim decoder_ffn_dim lru_width "
    "input_embedding_size output_embedding_size attention_hidden_size mamba_d_ssm intermediate_size_mlp "
    "dense_intermediate_size shared_intermediate_size cross_attention_hidden_size hidden_size_global hidden_dim "
    "encoder_hash_byte_group_vocab",
    32: "moe_intermediate_size shared_expert_intermediate_size kv_lora_rank q_lora_rank expert_ffn_hidden_size",
    16: "head_dim d_kv d_head kv_channels v_head_dim qk_head_dim attention_head_size global_head_dim index_head_dim "
    "linear_key_head_dim linear_value_head_dim hidden_size_per_layer_input swa_head_dim attention_head_dim "
    "mamba_headdim indexer_head_dim",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim sliding_window window_size attention_chunk_size chunk_size "
    "mamba_chunk_size mamba_d_state state_size ssm_state_size indexer_budget",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads swa_num_key_value_heads "
    "num_experts num_local_experts n_routed_experts moe_num_experts linear_num_key_heads linear_num_value_heads "
    "num_encoder_attention_heads num_decoder_attention_heads index_n_heads swa_num_attention_heads indexer_n_heads",
    2: "num_experts_per_tok moe_k moe_topk indexer_compress_ratio num_filters",
    1: "n_group topk_group indexer_kv_heads",
    0: "num_kv_shared_layers",
    128: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size vocab_size_per_layer_input",
}
DEPTHS = (
    "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers "
    "num_encoder_layers depth"
)
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_ssm": 128}
GEMMA4 = {"per_layer_config": None}
ZAMBA = {
    "num_hidden_layers": 3,
    "layers_block_type": ["hybrid", "linear_attention", "hybrid"],
    "use_mamba_kernels": False,
    "attention_hidden_size": 128,
    "attention_head_dim": 32,
}
# What a family's default config leaves unset, or ties to its sizes.
OWN: dict[str, dict[str, Any]] = {
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "blt": {"use_cache": False},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [3, 3, 2]}}
    },
    "dbrx": {
        "attn_config": {"kv_n_heads": 4, "rope_theta": 1e4, "clip_qkv": 8},
        "ffn_config": {"ffn_hidden_size": 64, "hidden_size": 64},
    },
    "dots1": {"n_shared_experts": 1},
    "falcon_h1": MAMBA,
    "gemma4_text": GEMMA4,
    "gemma4_unified_text": GEMMA4,
    "granitemoehybrid": MAMBA | {"layer_types": ["mamba", "attention"]},
    "hrm_text": {"num_layers_per_stack": None, "L_cycles": 1},
    "kimi_linear": {"num_experts_per_token": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "xlstm": {"qk_dim_factor": 1.0, "num_blocks": 2},
    "xmod": {"default_language": "en_XX"},
    "zamba": ZAMBA,
    "zamba2": ZAMBA | {"hybrid_layer_ids": [0, 2]},
    "zaya": {"num_experts_per_tok": 1},
}
# With these, a softcap or a clamp that one path drops shows in fp32.
SHARPER = {"attn_logit_softcapping": 0.01, "time_step_min": 0.5}
# A family that has no default config is made of others.
PARTS = {
    "encoder-decoder": {
        "encoder": {"model_type": "bert"},
        "decoder": {"model_type": "bert", "is_decoder": True, "add_cross_attention": True},
    }
}
MOST_WEIGHTS = 30_000_000
CONFIRMED = 1e-4  # Rounding gives about 1e-6.
SECONDS = 400
IDS = torch.randint(4, 128, (2, 16), generator=torch.Generator().manual_seed(0))
RIGHT = (torch.arange(16) < torch.tensor([[16], [11]])).long()
SETTINGS: dict[str, tuple[dict[str, torch.Tensor], int]] = {
    "unpadded, with the cache": ({}, 3),
    "padded on the left": ({"attention_mask": RIGHT.flip(1)}, 0),
    "padded on the right": ({"attention_mask": RIGHT}, 0),
}


def shrunk(fields: dict[str, Any], depth: int, fills_gaps: bool) -> dict[str, Any]:
    sizes = {name: size for size, names in SIZES.items() for name in names.split()} | dict.fromkeys(
        DEPTHS.split(), depth
    )
    layers = next((fields[name] for name in DEPTHS.split() if isinstance(fields.get(name), int)), None)
    small = dict(fields)
    for name, value in fields.items():
        if isinstance(value, dict) and (name.endswith("config") or "model_type" in value):
            small[name] = shrunk(value, depth, fills_gaps)
        elif isinstance(value, list | tuple) and len(value) == layers:
            small[name] = [sizes.get(name, item) for item in value[:depth]]
        elif name in sizes and (type(value) is int or (value is None and fills_gaps)):
            small[name] = sizes[name]
        elif name.endswith(("token_id", "token_index", "pad_index")) and type(value) is int:
            small[name] = min(value, 3)
    if "qk_rope_head_dim" in fields and "head_dim" in fields:
        small["head_dim"] = 8
    small |= {name: 0.1 for name in ("initializer_range", "init_std") if name in fields}
    return small | OWN.get(fields.get("model_type", ""), {})


def tiny(family: str, is_seq2seq: bool) -> tuple[Any, dict[str, torch.Tensor]] | None:
    """None unless a small one can be built, and runs with no help from attnparity."""
    auto: Any = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    for fills_gaps, depth in itertools.product((False, True), (2, 4, 6)):
        try:
            usual = transformers.AutoConfig.for_model(family, **copy.deepcopy(PARTS.get(family, {})))
            config = type(usual).from_dict(shrunk(usual.to_dict(), depth, fills_gaps))
            if not is_seq2seq and hasattr(config, "is_decoder"):
                config.is_decoder = True
            with torch.device("meta"):
                if auto.from_config(config).num_parameters() > MOST_WEIGHTS:
                    return None
            torch.manual_seed(0)
            model = auto.from_config(config, dtype=torch.bfloat16).eval()
            model.generation_config.decoder_start_token_id = int(IDS[0, 0])
            inputs = {"input_ids": IDS} | (
                {"decoder_input_ids": IDS[:1, :5].repeat(2, 1)} if is_seq2seq and config.is_encoder_decoder else {}
            )
            with torch.no_grad():
                if model(**inputs).logits.isfinite().all():
                    return model, inputs
        except Exception:
            continue
    return None


@torch.no_grad()
def without_attnparity(model: Any, inputs: dict[str, torch.Tensor]) -> dict[str, float]:
    """The relative L2 of the logits in fp32: of sdpa from eager, and of generate with a cache from that without."""

    def loaded(name: str) -> Any:
        config = copy.deepcopy(model.config)
        for part in (config, *(getattr(config, key) for key in config.sub_configs)):
            vars(part).update({key: value for key, value in SHARPER.items() if getattr(part, key, None)})
        wide = type(model)._from_config(config, attn_implementation=name, experts_implementation="eager")
        wide.load_state_dict(model.state_dict())
        return wide.float().eval()

    def generated(use_cache: bool) -> torch.Tensor:
        options = {
            "do_sample": False,
            "num_beams": 1,
            "min_new_tokens": 2,
            "max_new_tokens": 2,
            "decoder_start_token_id": int(IDS[0, 0]),
        }
        output = loaded("eager").generate(
            **inputs, **options, use_cache=use_cache, output_logits=True, return_dict_in_generate=True
        )
        return torch.stack(output.logits)

    pairs = {"the cache": (generated(True), generated(False))}
    if model.config._attn_implementation == "sdpa":
        pairs["sdpa"] = loaded("sdpa")(**inputs).logits, loaded("eager")(**inputs).logits
    return {name: float(((a - b).norm() / b.norm()).nan_to_num(torch.inf)) for name, (a, b) in pairs.items()}


def outcome(model: Any, inputs: dict[str, torch.Tensor], steps: int) -> tuple[str, str]:
    try:
        report = ap.compare_model(model, inputs, max_new_tokens=steps)
    except Exception as error:
        return "raised", repr(error)[:300]
    fields = report.to_dict()
    doubts = [f"{r['backend']}: {r['reason']}" for r in fields["results"] if r["verdict"] in ("fail", "crashed")]
    notes = [note for note in fields["notes"] if "could not run in fp64" in note]
    if doubts:
        try:
            name, size = max(without_attnparity(model, inputs).items(), key=lambda pair: pair[1])
        except Exception as error:
            return "confirmed bug" if str(error) in doubts[0] else "fail", f"Plain PyTorch raises too. {doubts[0]}"
        if size > CONFIRMED:
            return "confirmed bug", f"In plain PyTorch, {name} changes the logits by {size:.0e}. {doubts[0]}"[:400]
    return report.verdict, next(iter(doubts + [item["reason"] for item in fields["open"]] + notes), "")[:400]


def examine(task: tuple[str, bool]) -> tuple[str, dict[str, tuple[str, str]]]:
    def give_up(*_: object) -> None:
        raise TimeoutError

    torch.set_num_threads(1)
    ap.set_thread_count(1)
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    name = task[0] + " (encoder-decoder)" * task[1]
    if (built := tiny(*task)) is None:
        return name, {}
    with contextlib.redirect_stdout(None), contextlib.redirect_stderr(io.StringIO()):
        return name, {label: outcome(built[0], built[1] | more, steps) for label, (more, steps) in SETTINGS.items()}


def survey(only: list[str] | None = None) -> dict[str, str]:
    """Prints all that is no plain pass, and returns each family's worst verdict."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    kinds = {
        False: modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        True: modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    }
    tasks = [
        (family, kind) for kind, families in kinds.items() for family in families if only is None or family in only
    ]
    worst = {}
    importlib.import_module("attnparity.model")  # The workers then start with it.
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=8) as pool:
        for name, outcomes in pool.imap_unordered(examine, tasks):
            verdicts = {verdict for verdict, _ in outcomes.values()}
            worst[name] = next(
                (each for each in ("raised", "fail", "inconclusive", "confirmed bug", "pass") if each in verdicts),
                "not tiny",
            )
            for label, (verdict, reason) in outcomes.items():
                if reason:
                    print(f"  {name}, {label}: {verdict}. {reason}", flush=True)
    print(f"transformers {transformers.__version__}: {dict(Counter(worst.values()))}")
    print("  not tiny:", *sorted(name for name, verdict in worst.items() if verdict == "not tiny"))
    return worst
