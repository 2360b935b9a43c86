import attnparity as ap
import pytest
import torch
import transformers
from compared import answer

STEPS = 12


@pytest.fixture
def prompts(padded):
    """generate needs the padding on the left."""
    return {key: x[:2] for key, x in padded.items()}


def generate(model, inputs, implementation):
    model.set_attn_implementation(implementation)
    return model.generate(**inputs, do_sample=False, max_new_tokens=STEPS)[:, -STEPS:]


def test_honest_flips_are_where_generate_has_them_and_are_near_ties(tiny):
    model = tiny("mistral")
    ids = torch.randint(2, 128, (16, 8), generator=torch.Generator().manual_seed(2))
    mask = (torch.arange(8) >= torch.arange(16)[:, None] % 3).long()
    inputs = {"input_ids": ids * mask, "attention_mask": mask}
    report = ap.compare_model(model, inputs, max_new_tokens=STEPS)
    assert report.verdict == "pass", report

    a, b = generate(model, inputs, "eager"), generate(model, inputs, "sdpa")
    firsts = [(row, int(steps.int().argmax())) for row, steps in enumerate(a != b) if steps.any()]
    flips = report.to_dict()["model"]["divergences"]
    assert firsts
    assert [(f["sequence"], f["step"], f["token_a"], f["token_b"]) for f in flips] == [
        (*place, a[place], b[place]) for place in firsts
    ]
    assert all(flip["near_tie"] for flip in flips)
    assert answer(report, "greedy").startswith("It is a near tie, which rounding alone can flip.")


def test_a_bug_that_only_decoding_meets_is_found(tiny, prompts, drops_oldest_key):
    planted = drops_oldest_key(lambda module, query: module.layer_idx == 1 and query.shape[2] == 1)
    model = tiny("mistral", torch.float32)
    assert ap.compare_model(model, prompts, [planted]).verdict == "pass"
    report = ap.compare_model(model, prompts, {"sdpa": "sdpa", "planted": planted}, max_new_tokens=STEPS)
    fields = report.to_dict()
    assert [(r["case"], r["backend"], r["layer"]) for r in fields["results"] if r["verdict"] != "pass"] == [
        ("MistralForCausalLM, decoding", "planted", 1)
    ]
    record = fields["model"]["implementations"][1]
    assert (record["first_bad_layer"], record["first_bad_step"]) == (1, 1)
    assert record["mask_misreading"]["missing_pairs"] == 2 * 4
    assert answer(report, "greedy").startswith("It is not a near tie, and planted has a bug.")


def test_decoding_stops_with_the_last_sequence_whichever_side_the_padding_is(tiny, padded):
    model = tiny(dtype=torch.float32)
    unpadded = generate(model, {"input_ids": padded["input_ids"][2:, :13]}, "sdpa")[0].tolist()
    model.generation_config.eos_token_id = unpadded[-2]
    steps = unpadded.index(unpadded[-2]) + 1
    report = ap.compare_model(model, {key: x[2:] for key, x in padded.items()}, ["sdpa"], max_new_tokens=STEPS)
    assert answer(report, "greedy") == f"No: sdpa and the fp64 model choose the same tokens for {steps} steps."


def test_an_encoder_cannot_decode(tiny, prompts):
    with pytest.raises(ValueError, match="max_new_tokens needs a transformers model that generates, got BertModel"):
        ap.compare_model(tiny("bert", auto_class=transformers.AutoModel), prompts, max_new_tokens=1)


def test_an_encoder_decoder_decodes_as_generate_does(tiny, prompts):
    seq2seq = transformers.AutoModelForSeq2SeqLM
    model = tiny("t5", torch.float32, seq2seq, decoder_start_token_id=0, num_decoder_layers=2)
    model.generation_config.eos_token_id = model.generate(**prompts, max_new_tokens=3)[:, -1].tolist()
    steps = model.generate(**prompts, max_new_tokens=STEPS).shape[1] - 1
    report = ap.compare_model(model, prompts | {"decoder_input_ids": torch.zeros(2, 1).long()}, max_new_tokens=STEPS)
    assert report.verdict == "pass", report
    assert answer(report, "greedy").startswith(f"No: eager and sdpa choose the same tokens for {steps} step")


def test_a_cache_that_disagrees_with_one_pass_fails_in_every_implementation(tiny, prompts):
    model = tiny()
    model.model.layers[1].self_attn.k_proj.register_forward_hook(lambda _, args, k: k * 1.001 if k.shape[1] == 1 else k)
    assert ap.compare_model(model, prompts).verdict == "pass"
    results = ap.compare_model(model, prompts, max_new_tokens=4).to_dict()["results"]
    failures = {r["backend"]: r["reason"] for r in results if r["verdict"] != "pass"}
    assert list(failures) == ["eager", "sdpa"] and "Its cache disagrees with one full pass" in failures["sdpa"]
