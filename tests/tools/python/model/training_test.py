import copy
import itertools
import runpy
import sys
from pathlib import Path

import attnparity as ap
import pytest
import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward

BATCHES = list(torch.randint(2, 128, (6, 2, 8), generator=torch.Generator().manual_seed(0)))


def training(report):
    return report.to_dict()["model"]["training"]


def verdicts(report):
    return {result["backend"]: result["verdict"] for result in report.to_dict()["results"]}


def test_the_example_tells_rounding_from_a_wrong_backward_pass(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["training_drift.py", "--steps", "2"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(Path(__file__).parents[4] / "examples/training_drift.py"), run_name="__main__")
    assert stop.value.code == 0, capsys.readouterr().out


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
        ({"model": lambda: 3}, "model must be a transformers model"),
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
