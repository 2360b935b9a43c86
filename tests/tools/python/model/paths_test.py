"""A model takes the paths that it really takes, and the blame goes where it can be known."""

import attnparity as ap
import pytest
import torch
import transformers
from compared import blamed, first
from torch.nn.functional import scaled_dot_product_attention as sdpa

IDS = torch.arange(24)[None] * 5 + 1


def falcon(**settings):
    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    return transformers.FalconForCausalLM(transformers.FalconConfig(initializer_range=0.1, **sizes | settings)).eval()


def test_a_model_that_chooses_its_attention_when_it_is_built(padded):
    model = falcon()
    before = [(type(module), dict(vars(module)).keys()) for module in model.modules()]
    report = ap.compare_model(model, padded, ["eager", "sdpa", "reference"], max_new_tokens=2)
    assert report.verdict == "pass", report
    assert before == [(type(module), vars(module).keys()) for module in model.modules()]
    assert model.config._attn_implementation == "sdpa"


def test_where_nothing_shows_who_is_wrong_nobody_is_blamed():  # Falcon's eager path adds ALiBi twice.
    report = ap.compare_model(falcon(alibi=True, multi_query=False, parallel_attn=False, bias=True), IDS)
    assert (report.verdict, blamed(report)) == ("fail", {"eager vs sdpa"})


def test_a_side_that_sees_the_future_is_blamed(tiny):  # Doge's sdpa path does, without padding.
    report = ap.compare_model(tiny("doge"), IDS, ["sdpa", "eager"])
    assert (blamed(report), first(report)) == ({"sdpa"}, (0, "mask"))


def test_a_softcap_that_is_dropped_shows_far_below_bf16(tiny):
    report = ap.compare_model(tiny("gemma2"), IDS)
    assert (blamed(report), first(report)) == ({"sdpa"}, (0, "softcap"))


def test_a_function_that_is_slightly_off_is_blamed_at_its_layer(tiny):
    def mine(module, q, k, v, mask, scaling=None, **_):
        return sdpa(q, k, v, mask, scale=scaling * (1 + 1e-4 * (module.layer_idx == 1)), enable_gqa=True).transpose(
            1, 2
        ), None

    report = ap.compare_model(tiny(), IDS, [mine, "sdpa"])
    assert (blamed(report), first(report)) == ({"mine"}, (1, "scale"))


def test_a_function_whose_work_no_mode_sees_is_judged_and_replaced(tiny):
    def foreign(module, q, k, v, mask, scaling=None, **_):
        q, k, v = (torch.from_numpy(x.float().numpy().astype("float32")) for x in (q, k, v))
        return ap.attention(q, k, v, attn_mask=mask == 0, scale=scaling, backend="math").transpose(1, 2), None

    assert ap.compare_model(tiny(dtype=torch.float32), IDS, [foreign, "sdpa"]).verdict == "pass"


def test_packed_documents_must_not_see_each_other(tiny):
    packed = {"input_ids": IDS, "position_ids": torch.cat([torch.arange(9), torch.arange(15)])[None]}
    report = ap.compare_model(tiny(), packed)  # With a cache, transformers' own mask ignores them.
    assert (blamed(report), first(report)) == ({"eager", "sdpa"}, (0, "mask"))
    assert ap.compare_model(tiny(), packed | {"use_cache": False}).verdict == "pass"


def test_a_mask_mod_is_the_intent(tiny, padded):
    def window(b, h, q_idx, kv_idx):
        return (q_idx >= kv_idx) & (q_idx - kv_idx < 6)

    assert ap.compare_model(tiny("mistral"), padded, mask_mod=window).verdict == "pass"
    assert blamed(ap.compare_model(tiny("mistral", sliding_window=7), padded, mask_mod={2: window})) == {
        "eager",
        "sdpa",
    }


def test_a_batch_that_changes_its_sequences_is_a_finding(tiny):
    mask = (torch.arange(24) >= torch.tensor([[0], [5]])).long()
    report = ap.compare_model(tiny("gpt2"), {"input_ids": IDS.repeat(2, 1), "attention_mask": mask})
    assert report.verdict == "pass" and "sequence 1 gives other outputs" in report.to_dict()["findings"][-1]["answer"]


def test_an_input_may_be_none(tiny):
    inputs = {"input_ids": IDS.view(2, 12), "labels": None, "attention_mask": None}
    assert ap.compare_model(tiny(num_hidden_layers=1), inputs, ["sdpa"]).verdict == "pass"


def test_scores_in_16_bits_that_ruin_a_model_are_named(tiny):
    model = tiny("qwen2", torch.float32, head_dim=64, rope_parameters={"rope_type": "default", "rope_theta": 1e6})
    with torch.no_grad():  # One channel of Q and K is a large constant.
        for projection in (model.model.layers[0].self_attn.q_proj, model.model.layers[0].self_attn.k_proj):
            projection.bias.view(-1, 64)[:, 31] = 128
            projection.weight.view(-1, 64, 64)[:, [31, 63]] = 0
    report = ap.compare_model(model.bfloat16(), IDS)
    assert blamed(report) == {"eager"} and str(report).startswith("FAIL  eager: Rounding that its profile allows")
    assert report.to_dict()["results"][-1]["causes"][0]["id"] == "low-precision-scores"


@pytest.mark.parametrize("seed", range(3))
def test_experts_that_a_near_tie_flips_are_rounding(tiny, seed):
    ids = torch.randint(2, 128, (4, 32), generator=torch.Generator().manual_seed(seed))
    report = ap.compare_model(tiny("mixtral", num_local_experts=8), {"input_ids": ids, "labels": ids})
    assert report.verdict == "pass", report


def test_a_compiled_model(tiny, padded):
    compiled = torch.compile(tiny(num_hidden_layers=1), backend="eager")
    assert ap.compare_model(compiled, padded, ["eager", "sdpa", "reference"]).verdict == "pass"


def test_any_module_takes_backends_and_functions_with_sdpas_signature():
    class Block(torch.nn.Module):
        def forward(self, x, y):
            return sdpa(x, y, y, is_causal=True, scale=0.3)

    def forgetful(q, k, v, is_causal=False, scale=None):
        return sdpa(q, k, v, is_causal=is_causal)

    inputs = tuple(torch.randn(2, 1, 2, 30, 32, generator=torch.Generator().manual_seed(0)).bfloat16())
    assert ap.compare_model(Block(), inputs).verdict == "pass"
    assert blamed(ap.compare_model(Block(), inputs, ["flash", "sdpa", forgetful])) == {"forgetful"}
    assert ap.compare_model(torch.nn.Softmax(-1), inputs[0]).verdict == "inconclusive"


def test_a_function_that_the_model_never_calls_is_no_pass():
    def mine(module, q, k, v, mask, **_):
        pytest.fail("Falcon has no attention interface")

    assert ap.compare_model(falcon(), IDS, ["sdpa", mine]).verdict == "inconclusive"
