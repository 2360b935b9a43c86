import copy
import itertools

import attnparity as ap
import pytest
import torch
import transformers
from compared import answer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

BATCHES = list(torch.randint(2, 128, (6, 2, 8), generator=torch.Generator().manual_seed(0)))


def training(report):
    return report.to_dict()["model"]["training"]


def verdicts(report):
    return {result["backend"]: result["verdict"] for result in report.to_dict()["results"]}


def test_accumulation_trains_as_one_large_batch_would_and_the_model_is_untouched(tiny, padded):
    model = tiny(dtype=torch.float32, attention_dropout=0.5).train()
    plain, random_state = copy.deepcopy(model).eval(), torch.get_rng_state()
    weights = copy.deepcopy(model.state_dict())
    parts = [{key: x[rows] for key, x in padded.items()} for rows in (slice(0, 2), slice(2, 3))]

    def sgd(parameters):
        return torch.optim.SGD(parameters, lr=0.1)

    def evaluate(trained):
        return trained(BATCHES[0]).logits.std()

    report = ap.compare_training(model, parts, steps=3, seeds=1, accumulation=[2], optimizer=sgd, evaluate=evaluate)
    assert model.training
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(torch.equal(x, weights[name]) and x.grad is None for name, x in model.named_parameters())

    real = padded["attention_mask"].bool()
    optimizer, losses, norms = sgd(plain.parameters()), [], []
    for _ in range(3):
        plain.zero_grad()
        loss = plain(**padded, labels=padded["input_ids"].masked_fill(~(real & real.roll(1, dims=1)), -100)).loss
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.get_total_norm([x.grad for x in plain.parameters()]).item())
        optimizer.step()
    assert [run["implementation"] for run in training(report)["runs"]] == ["eager", "sdpa", "control"]
    for run in training(report)["runs"]:
        expected = [*losses, *norms, evaluate(plain).item()]
        assert [*run["loss"], *run["gradient_norm"], run["metric"]] == pytest.approx(expected, rel=1e-5)
    assert report.verdict == "inconclusive"
    assert "Too few runs" in str(report)
    assert "Dropout is off" in str(report)
    assert ap.Report.from_dict(report.to_dict()).to_dict() == report.to_dict()


def test_named_implementations_that_train_alike_pass(tiny):
    model = tiny(num_hidden_layers=1)
    report = ap.compare_training(model, BATCHES, {"ours": "sdpa", "theirs": "sdpa"}, steps=2, seeds=8)
    assert report.verdict == "pass", report


def test_what_diverges_or_cannot_train_never_passes(tiny):
    def with_dq(change):
        def attention(module, query, *args, **options):
            query.register_hook(change)
            return sdpa_attention_forward(module, query, *args, **options)

        return attention

    implementations = {
        "sdpa": "sdpa",
        "flash": "flash",
        "nan": with_dq(lambda dq: dq * torch.nan),
        "crashing": with_dq(lambda dq: 1 / 0),
        "forward only": lambda *args, **options: sdpa_attention_forward(*args, **options)[0].detach(),
    }
    model = tiny(num_hidden_layers=1, head_dim=32)
    report = ap.compare_training(model, itertools.cycle(BATCHES), implementations, steps=2, seeds=2, accumulation=1)
    expected = {"flash": "inconclusive", "nan": "fail", "crashing": "crashed", "forward only": "unsupported"}
    assert verdicts(report) == expected
    assert {each["answer"] for each in training(report)["differences"] if each["implementation"] == "nan"} == {
        "diverged"
    }
    assert ap.Report.from_dict(report.to_dict()).to_dict() == report.to_dict()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"model": lambda: 3}, "model must be a torch.nn.Module"),
        ({"batches": []}, "batches is empty"),
        ({"batches": {"input_ids": BATCHES[0]}}, "batches must be a list"),
        ({"batches": [BATCHES[0], "text"]}, r"batches\[1\]"),
        ({"batches": [{"input_ids": BATCHES[0], "labels": BATCHES[0] * 0 - 100}]}, "no labels"),
        ({"implementations": ["sdpa"]}, "two or more"),
        ({"implementations": {"a": "sdpa", "control": "eager"}}, "none named 'control'"),
        ({"steps": 0}, "steps"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": [1, 1]}, "seeds must be distinct"),
        ({"accumulation": 0}, "accumulation"),
        ({"optimizer": "adam"}, "optimizer must be a function"),
        ({"optimizer": lambda weights: torch.optim.SGD([torch.zeros(1)])}, "parameters that it is given"),
        ({"evaluate": lambda model: {"accuracy": 1}}, "evaluate must return one number"),
    ],
)
def test_a_bad_argument_is_named(tiny, arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ap.compare_training(**{"model": tiny(num_hidden_layers=1), "batches": BATCHES, "steps": 1} | arguments)


def test_accumulated_gradients_are_held_to_the_whole_batch(tiny):
    batches = [BATCHES[0], BATCHES[1][:1, :5]]
    said = answer(ap.compare_training(tiny(), batches, steps=1, seeds=1), "accumulated")
    assert said.startswith("Yes") and "As a mean of the batches' means they would be off by 0." in said
    experts = tiny("mixtral", num_local_experts=4, output_router_logits=True, router_aux_loss_coef=1.0)
    assert answer(ap.compare_training(experts, batches, steps=1, seeds=1), "accumulated").startswith("No")


def test_a_model_with_attention_of_its_own_trains_within_noise(tiny):
    def make():
        config = transformers.FalconConfig(vocab_size=128, hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
        return transformers.FalconForCausalLM(config).bfloat16()

    report = ap.compare_training(make, BATCHES, steps=3, seeds=10, accumulation=1)
    assert report.verdict == "pass", report


def test_any_module_that_returns_its_loss_trains():
    class Regression(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = torch.nn.MultiheadAttention(16, 2, batch_first=True)

        def forward(self, x, y):
            return (self.attention(x, x, x, need_weights=False)[0] - y).square().mean()

    batches = [tuple(pair) for pair in torch.randn(4, 2, 3, 8, 16, generator=torch.Generator().manual_seed(0))]
    report = ap.compare_training(Regression, batches, ["sdpa", "reference"], steps=2, seeds=8)
    assert report.verdict == "pass" and answer(report, "accumulated").startswith("Yes"), report
