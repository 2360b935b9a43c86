import json

import attnparity as ap
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.attention.flex_attention import flex_attention


@pytest.fixture
def dump(tmp_path):
    return tmp_path / "calls.safetensors"


@pytest.fixture
def check(attnparity, dump):
    """The results of `attnparity check`, with no flags."""

    def run():
        done = attnparity("check", dump, "--json", dump.with_suffix(".json"))
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return json.loads(dump.with_suffix(".json").read_text())["results"]

    return run


@pytest.mark.parametrize(("name", "verdict"), [("eager", "pass"), ("sdpa", "fail")])
def test_the_dump_carries_the_intended_scale_cap_and_window(tiny, padded, dump, check, name, verdict):
    model = tiny("gemma2", attn_logit_softcapping=2.0)
    model.set_attn_implementation(name)
    with ap.capture(model, dump):
        logits = model(**padded).logits
    assert model.config._attn_implementation == name
    assert torch.equal(logits, model(**padded).logits)
    assert logits.requires_grad
    results = check()
    assert [(r["layer"], r["backend"], r["verdict"]) for r in results] == [(layer, name, verdict) for layer in range(3)]
    assert results[0]["stats"]["empty_rows"] == (5 + 7) * 4
    assert load_file(dump)["layers.0.mask"][0, 0].sum(-1).tolist() == [1, 2, 3, 4, 5] + [6] * 15


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_every_step_of_generate_is_a_case(tiny, padded, dump, check, cache):
    model = tiny("qwen2")
    options = {key: x[:2] for key, x in padded.items()} | {"max_new_tokens": 4, "cache_implementation": cache}
    with ap.capture(model, dump):
        tokens = model.generate(**options)
    assert torch.equal(tokens, model.generate(**options))
    results = check()
    assert [r["verdict"] for r in results] == ["pass"] * 12
    assert len({r["case"] for r in results}) == 4


def test_an_unpadded_call_under_autocast_beside_another_model(tiny, padded, dump, check):
    model, other = tiny(dtype=torch.float32), tiny("mistral")
    with ap.capture(model, dump), torch.autocast("cpu", torch.bfloat16):
        model(padded["input_ids"][:1])
        other(**padded)
    assert [(r["verdict"], r["problem"]) for r in check()] == [("pass", "bf16 1x4/2x20x16")] * 3


def test_nothing_is_written_after_an_error(tiny, padded, dump):
    save_file({}, dump, {"format": "attnparity.dump/1"})
    earlier = dump.read_bytes()
    model = tiny(attention_dropout=0.1)
    with pytest.raises(ValueError, match="made no call"), ap.capture(model, dump):
        pass
    with pytest.raises(RuntimeError, match="already"), ap.capture(model, dump), ap.capture(model, dump):
        pass
    with pytest.raises(ValueError, match="dropout"), ap.capture(model, dump):
        model(**padded)
        model.train()(**padded)
    with pytest.raises(ValueError, match="folder that exists"), ap.capture(model, dump / "inside"):
        pass
    assert [file.read_bytes() for file in dump.parent.iterdir()] == [earlier]
    assert model.config._attn_implementation == "sdpa"


def test_only_a_dump_of_our_own_is_replaced(tiny, padded, dump):
    model, weights = tiny(), {"weight": torch.ones(2)}
    for _ in range(2):
        with ap.capture(model, dump):
            model(**padded)
    with pytest.raises(ValueError, match="will not replace"), ap.capture(model, dump):
        model(**padded)
        save_file(weights, dump, {"format": "pt"})
    with pytest.raises(ValueError, match="will not replace"), ap.capture(model, dump):
        pytest.fail("the model would have run")
    assert list(load_file(dump)) == ["weight"]


def test_a_profile_that_check_could_not_read_is_refused(tiny, dump):
    with pytest.raises(ValueError, match="fussed"), ap.capture(tiny(), dump, profile="fussed"):
        pytest.fail("the model would have run")


def test_a_model_keeps_the_path_of_its_implementation(tiny, dump, check):
    model, ids = tiny("doge"), torch.arange(24)[None]
    with torch.no_grad():
        with ap.capture(model, dump):
            inside = model(ids).logits
        assert torch.equal(inside, model(ids).logits)
    assert [(r["backend"], r["verdict"]) for r in check()] == [("sdpa", "pass")] * 3


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_any_module_is_captured_with_its_score_mod(dump, check):
    class Block(torch.nn.Module):
        def forward(self, x):
            return flex_attention(x, x * 2, x + 1, score_mod=lambda s, b, h, i, j: s + table[j])

    table, block = torch.linspace(-1, 1, 20), Block()
    with ap.capture(block, dump):
        block(torch.randn(1, 2, 20, 16, generator=torch.Generator().manual_seed(0)))
    assert [(r["backend"], r["verdict"]) for r in check()] == [("flex", "pass")]


def test_a_padded_capture_is_one_side_of_a_comparison(tiny, padded, dump):
    model = tiny()
    with ap.capture(model, dump):
        model(**padded)
    model.set_attn_implementation("eager")
    assert ap.compare(lambda: model(**padded).logits, dump).verdict == "pass"
