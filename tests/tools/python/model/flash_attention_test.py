"""transformers' flash_attention_2, on a package that has FlashAttention's signatures and runs on a CPU."""

import contextlib
import importlib
import sys
from pathlib import Path

import attnparity as ap
import pytest
import torch
import transformers
from compared import blamed, covers, first
from transformers import modeling_flash_attention_utils as loading

FLASH = "flash_attention_2"
pytestmark = pytest.mark.skipif(transformers.utils.is_flash_attn_2_available(), reason="the real one is installed")


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "support" / "on_the_cpu")
    monkeypatch.setattr(loading, "is_flash_attn_2_available", lambda: True)
    monkeypatch.setattr(transformers.PreTrainedModel, "_flash_attn_can_dispatch", lambda *_, **__: True)
    monkeypatch.setattr(loading, "_loaded_implementation", None)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "flash_attn"]:
        del sys.modules[name]


@pytest.fixture
def kernels(importable):
    return importlib.import_module("flash_attn.flash_attn_interface").kernels


@pytest.fixture
def flash(tiny, kernels):
    return lambda family, **settings: tiny(family, attn_implementation=FLASH, **settings)


@pytest.fixture
def inputs(padded):
    ids = padded["input_ids"][:1]
    positions = torch.cat([torch.arange(9), torch.arange(3), torch.arange(8)])[None]
    offsets = torch.tensor([0, 9, 12, 20], dtype=torch.int32)
    packed = {"input_ids": ids, "position_ids": positions, "use_cache": False}
    lengths = {"cu_seq_lens_q": offsets, "cu_seq_lens_k": offsets, "max_length_q": 9, "max_length_k": 9}
    rows = {"input_ids": ids.expand(2, -1)} | lengths
    rows |= dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], torch.cat([offsets, 20 + offsets[1:]]))
    return {
        "whole": {"input_ids": ids},
        "padded": padded,
        "positions": packed,
        "offsets": packed | lengths,
        "rows": rows,
    }


def failed(report):
    return sorted({r["layer"] for r in report.to_dict()["results"] if r["verdict"] != "pass"})


@contextlib.contextmanager
def planted(kernels, fault, model, layer):
    attention = model.model.layers[layer].self_attn
    with (
        attention.register_forward_pre_hook(lambda *_: setattr(kernels, "fault", fault)),
        attention.register_forward_hook(lambda *_: setattr(kernels, "fault", None)),
    ):
        yield


@pytest.mark.parametrize("kind", ["whole", "padded", "positions", "offsets", "rows"])
def test_it_is_watched_with_its_gradients(flash, inputs, kind):
    model = flash("gemma2", attn_logit_softcapping=2.0)
    with ap.watch(model) as watched:
        model(**inputs[kind]).logits.float().square().mean().backward()
    assert watched.report.verdict == "pass", watched.report
    assert len(watched.report.to_dict()["results"]) == 3 * 4


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_decoding_is_watched_where_padding_lies_inside_a_window(flash, padded, cache):
    model = flash("qwen2")
    with ap.watch(model) as watched:
        model.generate(**padded, max_new_tokens=3, do_sample=False, cache_implementation=cache)
    assert watched.report.verdict == "pass", watched.report
    assert len(watched.report.to_dict()["results"]) == 3 * 3


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("window-too-wide", "whole"), ("window-too-wide", "positions"), ("neighbours-key", "offsets"),
     ("neighbours-key", "padded")],
)  # fmt: skip
def test_a_fault_fails_at_its_layer(flash, kernels, inputs, fault, kind):
    model = flash("mistral")
    with planted(kernels, fault, model, 1), ap.watch(model) as watched, torch.no_grad():
        model(**inputs[kind])
    assert (watched.report.verdict, failed(watched.report)) == ("fail", [1])


def test_the_other_diagonal_fails_once_there_is_a_cache(flash, kernels, padded):
    model = flash("llama")
    with planted(kernels, "other-diagonal", model, 2), ap.watch(model) as watched:
        model.generate(**padded, max_new_tokens=2, do_sample=False)
    assert (watched.report.verdict, failed(watched.report)) == ("fail", [3 + 2])


def test_positions_that_restart_in_a_batch_of_several_rows_are_open(flash, inputs):
    model, own = flash("llama"), inputs["positions"]
    with ap.watch(model) as watched:
        model(own["input_ids"].expand(2, -1), position_ids=own["position_ids"].expand(2, -1))
    assert watched.report.verdict == "inconclusive" and "position_ids" in str(watched.report)


@pytest.mark.parametrize("kind", ["whole", "padded", "positions"])
def test_it_is_compared_with_eager(tiny, kernels, inputs, kind):
    model = tiny("gemma2", attn_logit_softcapping=2.0)
    report = ap.compare_model(model, inputs[kind], ["eager", FLASH])
    assert (report.verdict, first(report)) == ("pass", None), report
    assert "cannot run in fp64" not in covers(report)[1]
    with planted(kernels, "window-too-wide", model, 2):
        report = ap.compare_model(model, inputs[kind], ["eager", FLASH])
    assert (blamed(report), failed(report)) == ({FLASH}, [2]), report


def test_its_gradients_and_its_decoding_are_compared(tiny, kernels, padded):
    left = {name: x[:2] for name, x in padded.items()}
    model = tiny("mistral", num_hidden_layers=2)
    report = ap.compare_model(model, left | {"labels": left["input_ids"]}, ["sdpa", FLASH], max_new_tokens=2)
    assert report.verdict == "pass", report


@pytest.mark.parametrize("kind", ["padded", "offsets"])
def test_aligned_it_has_the_bits_of_eager(tiny, flash, inputs, kind):
    real = inputs[kind].get("attention_mask", torch.ones(1, 20)).bool()
    models = flash("gemma2"), tiny("gemma2", attn_implementation="eager")
    with ap.aligned():
        assert torch.equal(*(model(**inputs[kind]).logits[real] for model in models))


def test_the_library_is_seen_unlisted_even_if_the_block_imports_it(importable):
    q, k, v = torch.randn(3, 1, 9, 2, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    finders = list(sys.meta_path)
    with ap.watch() as watched:
        library = importlib.import_module("flash_attn")
        library.flash_attn_func(q, k, v, causal=True)
        library.flash_attn_interface.kernels.fault = "other-diagonal"
        library.flash_attn_with_kvcache(q[:, :2], k, v, cache_seqlens=7, causal=True)
    assert (watched.report.verdict, failed(watched.report), sys.meta_path) == ("fail", [1], finders)


@pytest.mark.parametrize("name", ["eager", "sdpa", FLASH])
def test_training_with_dropout_is_watched(tiny, kernels, padded, name):
    def logits():
        torch.manual_seed(0)
        return model(**padded).logits

    model = tiny("mistral", attn_implementation=name, attention_dropout=0.1).train()
    with ap.watch(model) as watched:
        inside = logits()
        inside[padded["attention_mask"].bool()].float().square().mean().backward()
    assert watched.report.verdict == "pass", watched.report
    assert len(watched.report.to_dict()["results"]) == 3 * 4 and torch.equal(inside, logits())
