import attnparity as ap
import pytest
import torch
import transformers
from compared import answer
from transformers.integrations.sdpa_attention import sdpa_attention_forward


def labelled(inputs):
    return dict(inputs) | {"labels": inputs["input_ids"]}


def places_with(verdict, report, backend):
    results = report.to_dict()["results"]
    return {(r["layer"], r["tensor"]) for r in results if r["backend"] == backend and r["verdict"] == verdict}


def gradients_of(report):
    return {each["name"]: each for each in report.to_dict()["model"]["gradients"]}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_honest_gradients_pass_at_every_layer(tiny, padded, dtype):
    report = ap.compare_model(tiny("mistral", dtype), labelled(padded))
    assert [result["verdict"] for result in report.to_dict()["results"]] == ["pass"] * (2 * 3 * 4), report
    assert list(gradients_of(report)) == ["fp64", "rounded once", "eager", "sdpa"]
    for name in ("eager", "sdpa"):
        assert 0 < gradients_of(report)[name]["rel_l2"] < 16 * torch.finfo(dtype).eps
    assert ap.Report.from_dict(report.to_dict()).to_dict() == report.to_dict()


@pytest.mark.parametrize(
    ("family", "auto_class"), [("gpt2", transformers.AutoModelForCausalLM), ("bert", transformers.AutoModelForMaskedLM)]
)
def test_a_few_labels_leave_stock_models_gradients_conclusive(tiny, padded, family, auto_class):
    model = tiny(family, auto_class=auto_class, num_key_value_heads=4, initializer_range=0.02)
    labels = padded["input_ids"].masked_fill(torch.arange(20) % 10 != 9, -100)
    report = ap.compare_model(model, padded | {"labels": labels}, ["eager"])
    assert [result["verdict"] for result in report.to_dict()["results"]] == ["pass"] * (3 * 4), report


def test_our_kernels_have_gradients_also_under_autocast(tiny, padded):
    with torch.autocast("cpu", torch.bfloat16):
        report = ap.compare_model(tiny(dtype=torch.float32, head_dim=32), labelled(padded), ["flash", "sdpa"])
    assert len(places_with("pass", report, "flash")) == len(places_with("pass", report, "sdpa")) == 3 * 4, report


def test_norms_are_those_of_a_plain_backward_pass_and_the_model_is_untouched(tiny, padded):
    model = tiny(dtype=torch.float32, tie_word_embeddings=True)
    model.model.layers[0].requires_grad_(False)
    real = padded["attention_mask"].bool()
    model(**padded, labels=padded["input_ids"].masked_fill(~(real & real.roll(1, dims=1)), -100)).loss.backward()

    def state():
        return [(id(x), x.requires_grad, x.grad is None or x.grad.tolist()) for x in model.parameters()]

    before = state()
    with torch.no_grad():
        report = ap.compare_model(model, labelled(padded), ["sdpa"])
    assert state() == before
    assert (0, "dq") in places_with("pass", report, "sdpa")
    norm = torch.nn.utils.get_total_norm([x.grad for x in model.parameters() if x.requires_grad]).item()
    assert [each["norm"] for each in gradients_of(report).values()] == pytest.approx([norm] * 3, rel=1e-5)


def test_a_wrong_backward_pass_is_traced_to_its_layer(tiny, padded):
    def mine(module, query, *args, **options):
        if module.layer_idx == 1 and query.requires_grad:
            query.register_hook(lambda dq: dq * 1.1)
        return sdpa_attention_forward(module, query, *args, **options)

    def forward_only(*args, **options):
        return sdpa_attention_forward(*args, **options)[0].detach(), None

    report = ap.compare_model(tiny(), labelled(padded), [mine, forward_only], profiles={"mine": "torch-cpu"})
    assert places_with("fail", report, "mine") == {(1, "dq")}
    assert places_with("unsupported", report, "forward_only") == {(0, "dq"), (0, "dk"), (0, "dv")}
    assert [layer["dq_rel_l2"] > 0.07 for layer in gradients_of(report)["mine"]["layers"]] == [False, True, False]
    assert answer(report, "gradients right").startswith("No: dq of mine fails at layer 1 (model.layers.1.self_attn).")
    assert answer(report, "logits expected").startswith("Yes")


def test_a_wrong_gradient_of_a_weight_fails_where_every_call_passes(tiny, padded):
    model = tiny()

    def on_sdpa(module, args, out):
        if model.config._attn_implementation == "sdpa" and out.requires_grad:
            out.register_hook(lambda gradient: gradient * 1.001)

    model.model.layers[0].mlp.register_forward_hook(on_sdpa)
    report = ap.compare_model(model, labelled(padded))
    (failure,) = [result for result in report.to_dict()["results"] if result["verdict"] != "pass"]
    assert failure["tensor"] == "gradients" and "the gradient of model.layers.0.mlp" in failure["reason"]


def test_real_activations_raise_no_false_alarm(trained):
    model, inputs = trained
    model.transformer.requires_grad_(False).h[0].requires_grad_()  # Comparing every weight's is most of the cost.
    report = ap.compare_model(model, labelled(inputs))
    assert [result["verdict"] for result in report.to_dict()["results"]] == ["pass"] * (2 * 6 * 4), report
