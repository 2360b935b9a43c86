import copy
import itertools

import attnparity as ap
import pytest
import torch
import transformers
from compared import answer
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS, sdpa_mask


def layers_with(verdict, report, backend):
    return [r["layer"] for r in report.to_dict()["results"] if r["backend"] == backend and r["verdict"] == verdict]


def record(report, name):
    return next(each for each in report.to_dict()["model"]["implementations"] if each["name"] == name)


def reason(report, backend):
    return next(r["reason"] for r in report.to_dict()["results"] if r["backend"] == backend and r["reason"])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("family", ["llama", "qwen2", "mistral"])
def test_honest_implementations_pass_at_every_layer(tiny, padded, family, dtype):
    report = ap.compare_model(tiny(family, dtype), padded, ["eager", "sdpa", "reference"])
    assert report.verdict == "pass", report
    for name in ("eager", "sdpa", "reference"):
        assert layers_with("pass", report, name) == [0, 1, 2]
        assert record(report, name)["repeatable"]
        assert record(report, name)["masks_probed"] == 3
    fields = report.to_dict()
    assert {result["stats"]["empty_rows"] for result in fields["results"]} == {(5 + 7) * 4}
    assert {pair["mode"] for pair in fields["pairs"]} == {"isolated", "propagated"}
    assert [curve["leaves_band_at"] for curve in fields["amplifications"][0]["curves"]][1:] == [None, None]


def test_our_kernels_run_by_name_or_say_why_not(tiny, padded):
    report = ap.compare_model(tiny("gemma2", head_dim=32), padded, ["flash", "flex", "math", "attnparity:eager"])
    assert [result["verdict"] for result in report.to_dict()["results"]] == ["pass"] * 12, report
    report = ap.compare_model(tiny(dtype=torch.float32), padded, ["flash"])
    assert report.verdict == "inconclusive"
    assert "fp32" in reason(report, "flash")


def test_sdpa_fails_on_gemma2_where_scores_reach_the_cap(tiny, padded):
    report = ap.compare_model(tiny("gemma2", attn_logit_softcapping=2.0), padded)
    assert layers_with("pass", report, "eager") == [0, 1, 2]
    assert layers_with("fail", report, "sdpa") == [0, 1, 2]
    assert record(report, "sdpa")["mask_misreading"] is None
    assert answer(report, "logits").startswith("No: sdpa")
    assert all("softcap" in r["causes"][0]["id"] for r in report.to_dict()["results"] if r["verdict"] == "fail")


def test_a_window_one_key_off_is_traced_to_its_layer(tiny, padded, drops_oldest_key):
    planted = drops_oldest_key(lambda module, query: module.layer_idx == 1)
    report = ap.compare_model(
        tiny("mistral"), padded, {"sdpa": "sdpa", "mine": planted}, profiles={"mine": "torch-cpu"}
    )
    assert (layers_with("fail", report, "mine"), layers_with("pass", report, "mine")) == ([1], [0, 2])
    assert "The first bad layer of mine is layer 1 (model.layers.1.self_attn)" in answer(report, "noise")
    full_windows = (20 - 5) + (15 - 5) + (13 - 5)
    misreading = {"layer": 1, "extra_pairs": 0, "missing_pairs": full_windows * 4, "first_pair": [0, 0, 5, 0]}
    assert record(report, "mine")["mask_misreading"] == misreading
    assert [curve["leaves_band_at"] for curve in report.to_dict()["amplifications"][0]["curves"]] == [None, 1]
    assert ap.Report.from_dict(report.to_dict()).to_dict() == report.to_dict()


def test_a_registered_name_gets_the_mask_that_transformers_would_give_it(tiny, padded, monkeypatch):
    monkeypatch.setitem(AttentionInterface._global_mapping, "mine", lambda *a, **k: sdpa_attention_forward(*a, **k))
    report = ap.compare_model(tiny(), padded, ["mine"])
    assert record(report, "mine")["mask_misreading"]["extra_pairs"] == 5 * 15 * 4
    assert any("AttentionMaskInterface" in note for note in report.to_dict()["notes"])
    monkeypatch.setitem(AttentionMaskInterface._global_mapping, "mine", sdpa_mask)
    assert ap.compare_model(tiny(), padded, ["mine"]).verdict == "pass"


def test_logits_and_loss_are_those_of_the_model_run_plainly(tiny, padded):
    model, real = tiny(), padded["attention_mask"].bool()
    fields = ap.compare_model(model, padded).to_dict()["model"]
    labels = padded["input_ids"].masked_fill(~(real & real.roll(1, dims=1)), -100)
    outputs = {}
    for name in ("eager", "sdpa"):
        model.set_attn_implementation(name)
        outputs[name] = model(**padded, labels=labels)
    a, b = (output.logits.detach()[real].double() for output in outputs.values())
    kl = (b.softmax(-1) * (b.log_softmax(-1) - a.log_softmax(-1))).sum(-1)
    expected = {"max_abs": (a - b).abs().max(), "mean_abs": (a - b).abs().mean(), "mean_kl": kl.mean()}
    expected["top1_agreement"] = (a.argmax(-1) == b.argmax(-1)).double().mean()
    assert {key: fields["logits"][0][key] for key in expected} == pytest.approx(
        {k: float(x) for k, x in expected.items()}
    )
    assert [each["loss"] for each in fields["implementations"]] == pytest.approx(
        [x.loss.item() for x in outputs.values()]
    )
    assert fields["reference_loss"] == pytest.approx(model.double()(**padded, labels=labels).loss.item(), rel=1e-6)


def test_padding_rows_may_hold_anything_but_nan(tiny, padded):
    def filling_padding_with(filler):
        def attention(*args, **options):
            out, _ = sdpa_attention_forward(*args, **options)
            return out.masked_fill(padded["attention_mask"][..., None, None] == 0, filler), None

        return attention

    report = ap.compare_model(tiny(), padded, {"3": filling_padding_with(3), "nan": filling_padding_with(torch.nan)})
    assert layers_with("pass", report, "3") == layers_with("fail", report, "nan") == [0, 1, 2]
    assert report.to_dict()["results"][0]["stats"]["empty_rows_max_abs"] == 3


def test_a_run_that_does_not_repeat_is_reported(tiny, padded):
    calls = itertools.count()

    def drifting(*args, **options):
        return sdpa_attention_forward(*args, **options)[0] * (1 + next(calls) * 2**-23), None

    report = ap.compare_model(tiny(dtype=torch.float32), padded, ["sdpa", drifting])
    assert answer(report, "repeated") == "No: a second run of drifting gave other logits."


def test_what_cannot_run_is_never_replaced(tiny, padded):
    def crashing(*args, **options):
        raise RuntimeError("illegal address")

    def transposed(module, query, *args, **options):
        return query, None

    model = tiny("gpt2", reorder_and_upcast_attn=True)
    report = ap.compare_model(model, padded, ["eager", "sdpa", "flex_attention", crashing, transposed])
    assert layers_with("pass", report, "sdpa") == [0, 1, 2]
    # Eager makes no call here, and refuses fp64.
    assert [r["tensor"] for r in report.to_dict()["results"] if r["backend"] == "eager"] == ["output"]
    for name, verdict, words in [
        ("flex_attention", "unsupported", "GPT2LMHeadModel does not support"),
        ("crashing", "crashed", "illegal address"),
        ("transposed", "fail", "[3, 20, 4, 16]"),
    ]:
        assert layers_with(verdict, report, name) == [0]
        assert words in reason(report, name)
        assert record(report, name)["repeatable"] is None


@pytest.mark.skipif(transformers.utils.is_flash_attn_2_available(), reason="FlashAttention-2 is installed")
def test_an_implementation_that_was_named_must_run(tiny, padded):
    report = ap.compare_model(tiny(), padded, ["sdpa", "flash_attention_2"])
    assert (report.verdict, layers_with("unsupported", report, "flash_attention_2")) == ("inconclusive", [0])
    assert [item["name"] for item in report.to_dict()["open"]] == ["flash_attention_2"]


def test_an_implementation_that_has_worked_cannot_refuse(tiny, padded):
    def first_layer_only(module, *args, **options):
        if module.layer_idx > 0:
            raise NotImplementedError
        return sdpa_attention_forward(module, *args, **options)

    assert layers_with("crashed", ap.compare_model(tiny(), padded, [first_layer_only]), "first_layer_only") == [1]


def test_encoders_biases_cross_attention_and_sinks(tiny, padded):
    assert ap.compare_model(tiny("bert", auto_class=transformers.AutoModel), padded).verdict == "pass"
    t5 = tiny(
        "t5", auto_class=transformers.AutoModelForSeq2SeqLM, decoder_start_token_id=0, num_decoder_layers=1, d_ff=64
    )
    report = ap.compare_model(t5, padded | {"labels": padded["input_ids"]}, ["eager", "sdpa"])
    assert report.verdict == "pass", report
    assert report.to_dict()["results"][-4]["stats"]["empty_rows"] == 0  # The padding is the encoder's.
    with_sinks = tiny("gpt_oss", torch.float32, num_local_experts=2, num_experts_per_tok=2, sliding_window=6)
    report = ap.compare_model(with_sinks, padded, {"eager": "eager", "sinkless": sdpa_attention_forward})
    assert layers_with("pass", report, "eager") == layers_with("fail", report, "sinkless") == [0, 1, 2]


def test_a_model_with_a_part_that_has_only_eager(padded, monkeypatch):
    monkeypatch.setattr(transformers.CLIPVisionModel, "_supports_sdpa", False)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**sizes),
        text_config=transformers.LlamaConfig(**sizes, vocab_size=128),
    )
    torch.manual_seed(0)
    model = transformers.LlavaForConditionalGeneration(config).eval()
    assert (config.vision_config._attn_implementation, config._attn_implementation) == ("eager", "sdpa")
    report = ap.compare_model(model, padded, ["eager", "sdpa"])
    assert report.verdict == "pass"
    assert layers_with("pass", report, "sdpa") == layers_with("pass", report, "eager") == [0]


def test_a_boolean_mask_of_pairs_means_something_else_to_eager(tiny, padded):
    inputs = {"input_ids": padded["input_ids"], "attention_mask": torch.ones(3, 1, 20, 20, dtype=torch.bool).tril()}
    report = ap.compare_model(tiny(), inputs)
    assert layers_with("pass", report, "sdpa") == [0, 1, 2]
    assert answer(report, "mask").startswith("No. At layer 0 (model.layers.0.self_attn), eager attends to")


def state_of(model):
    return (
        {name: (x.dtype, x.data_ptr(), x.tolist()) for name, x in [*model.named_parameters(), *model.named_buffers()]},
        copy.deepcopy(vars(model.config)),
        [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks), sorted(vars(m))) for m in model.modules()],
        (dict(vars(AttentionInterface)), dict(AttentionInterface._global_mapping), dict(ALL_MASK_ATTENTION_FUNCTIONS)),
        (torch.get_rng_state().tolist(), torch.is_grad_enabled()),
    )


def test_the_model_is_left_as_it_was_found(tiny, padded):
    def meddling(module, query, key, value, attention_mask, **options):
        out = sdpa_attention_forward(module, query, key, value, attention_mask, **options)
        for tensor in (query, key, value, attention_mask):
            tensor.normal_()
        return out

    def overwriting_q(module, query, *args, **options):
        out = sdpa_attention_forward(module, query, *args, **options)
        query.normal_()
        return out

    def interrupted(*args, **options):
        raise KeyboardInterrupt

    growing_rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    model = tiny(attention_dropout=0.5, max_position_embeddings=8, rope_parameters=growing_rope).train()
    model.lm_head.eval()
    before = state_of(model)
    report = ap.compare_model(model, padded | {"output_hidden_states": True}, [overwriting_q, "sdpa"])
    assert report.verdict == "pass", report
    assert layers_with("crashed", ap.compare_model(model, padded, [meddling]), "meddling") == [0]
    assert "Dropout is off" in str(report)
    assert state_of(model) == before
    with pytest.raises(KeyboardInterrupt):
        ap.compare_model(model, padded, [interrupted])
    assert state_of(model) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"model": len}, "model must be a torch.nn.Module"),
        ({"inputs": "text"}, "inputs must be"),
        ({"inputs": {"input_ids": [[1, 2]]}}, "return_tensors"),
        ({"inputs": torch.ones(1, 4)}, "integer token ids"),
        ({"inputs": {"input_ids": torch.ones(1, 4).long(), "attention_mask": torch.ones(1, 3)}}, "attention_mask"),
        ({"implementations": "sdpa"}, "implementations must be a list"),
        ({"implementations": []}, "one or more distinct names"),
        ({"implementations": ["sdpa", "sdpa"]}, "one or more distinct names"),
        ({"implementations": ["spda"]}, "unknown name 'spda'"),
        ({"profiles": {"mine": "fused"}}, "profiles names"),
        ({"profiles": {"sdpa": "fussed"}}, "fussed"),
        ({"max_new_tokens": -1}, "max_new_tokens"),
    ],
)
def test_a_bad_argument_is_named(tiny, arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ap.compare_model(**{"model": tiny(), "inputs": torch.tensor([1, 2, 3])} | arguments)


def test_a_fault_is_traced_to_its_layer_among_real_weights(trained, drops_oldest_key):
    planted = drops_oldest_key(lambda module, query: module.layer_idx == 4)
    report = ap.compare_model(*trained, {"sdpa": "sdpa", "planted": planted})
    assert layers_with("pass", report, "sdpa") == [0, 1, 2, 3, 4, 5], report
    assert layers_with("fail", report, "planted") == [4]
