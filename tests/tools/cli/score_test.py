import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

GENERATOR = torch.Generator().manual_seed(0)
Q, DOUT = torch.randn(2, 1, 2, 40, 32, generator=GENERATOR)
K, V = torch.randn(2, 1, 2, 50, 32, generator=GENERATOR)
TABLE = torch.randn(2, 50, generator=GENERATOR)
SCORE_MOD = "score * 0.5 + bias[h, kv_idx]"
SETTINGS = {"score_mod": SCORE_MOD, "window": "7,0", "alignment": "bottom-right"}
FLAGS = ["--score-mod", SCORE_MOD, "--window", "7,0", "--alignment", "bottom-right"]


@pytest.fixture
def dump(tmp_path):
    """Its tensor `bias` is a table, since the score_mod reads it."""

    def save(settings, version=2, **changes):
        table = TABLE.clone().requires_grad_()
        behind = torch.arange(40)[:, None] + 10 - torch.arange(50)
        scores = (Q @ K.mT / 32**0.5 * 0.5 + table[:, None]).masked_fill((behind < 0) | (behind > 7), -torch.inf)
        out = scores.softmax(-1) @ V
        (gradient,) = torch.autograd.grad(out, table, DOUT)
        tensors = {"q": Q, "k": K, "v": V, "out": out.detach(), "bias": TABLE, "dout": DOUT, "dbias": gradient}
        tensors = {name: changes.get(name, lambda x: x)(tensor) for name, tensor in tensors.items()}
        saved = {name: tensor.clone() for name, tensor in tensors.items() if tensor is not None}
        save_file(saved, tmp_path / "call.safetensors", {"format": f"attnparity.dump/{version}", **settings})
        return "call.safetensors"

    return save


def test_a_dump_or_its_flags_state_a_score_mod_and_a_window(check, dump):
    for arguments in (lambda: [dump(SETTINGS)], lambda: [dump({}, 1), *FLAGS], lambda: [dump(SETTINGS, 1), *FLAGS]):
        assert [result["tensor"] for result in check("pass", *arguments())["results"]] == ["out", "dbias"]
    check("pass", dump(SETTINGS | {"window": "(7, None)", "causal": "true"}))
    check("fail", dump(SETTINGS), "--window", "8,0")
    check("fail", dump(SETTINGS | {"alignment": "top-left"}))
    report = check("fail", dump(SETTINGS, dbias=lambda x: 1.01 * x))
    assert [result["verdict"] for result in report["results"]] == ["pass", "fail"]


@pytest.mark.parametrize("window", [(7, 0), [7, None], "7,0"])
def test_torch_save_can_state_the_second_format(window, check, dump, tmp_path):
    tensors = load_file(tmp_path / dump({}))
    settings = SETTINGS | {"format": "attnparity.dump/2", "window": window, "is_causal": True}
    torch.save(tensors | settings, tmp_path / "call.pt")
    check("pass", "call.pt")


def test_the_first_format_never_passes_with_settings_that_it_cannot_apply(check, dump):
    report = check("inconclusive", dump(SETTINGS, 1, bias=lambda x: None, dbias=lambda x: None))
    assert "--score-mod" in json.dumps(report["open"])


def test_what_does_not_fit_is_refused(refused, dump):
    assert "without dout" in refused(dump(SETTINGS, dout=lambda x: None))
    assert "with the shape of bias" in refused(dump(SETTINGS, dbias=lambda x: x[0]))
    assert "LEFT,RIGHT" in refused(dump(SETTINGS | {"window": "7"}))
    assert "but alignment is" in refused(dump(SETTINGS | {"causal": "top-left"}))
    assert "did you mean 'bias'" in refused(
        dump({}, bias=lambda x: x[:, None], dbias=lambda x: None), "--score-mod", "score + bais[h, kv_idx]"
    )


def test_a_shrunk_failure_keeps_its_score_mod_and_its_indices(attnparity, check, tmp_path):
    # Only the second head's later keys get scores so low that the faulty kernel's stand-in for -inf shows.
    source = "score - 1e5 * ((h == 1) & (q_idx > 20))"
    arguments = ["run", "causal", "--set", "seq_len=40", "--set", f"score_mod={source}", "--set", "heads=2"]
    process = attnparity(*arguments, "--backends", "faulty:finite-mask-value", "--save-failures", ".", cwd=tmp_path)
    assert process.returncode == 1, process.stdout + process.stderr
    (saved,) = tmp_path.glob("*.safetensors")
    with safe_open(saved, "pt") as file:
        assert file.metadata()["format"] == "attnparity.dump/2"
        assert "h = h + 1;" in file.metadata()["score_mod"]
    check("fail", saved)


def test_a_backend_that_does_not_declare_a_score_mod_is_not_given_one(attnparity, tmp_path):
    arguments = ["run", "causal", "--set", "seq_len=40", "--set", "score_mod=tanh(score)", "--json", "-"]
    report = json.loads(attnparity(*arguments, "--backends", "reference,flash,torch-math").stdout)
    assert [x["verdict"] for x in report["results"] if x["tensor"] == "out"] == ["pass", "unsupported", "unsupported"]


@pytest.mark.parametrize("name", ["grads", "d_sinks", "ds"])
def test_the_gradient_of_sinks_under_another_name_is_open(check, tmp_path, name):
    q, k, v, sinks = inputs = [x.clone().requires_grad_() for x in (Q, K, V, TABLE[:, 0])]
    scores = torch.cat([q @ k.mT / 32**0.5, sinks.view(1, 2, 1, 1).expand(1, 2, 40, 1)], -1)
    out = scores.softmax(-1)[..., :-1] @ v
    *grads, dsinks = torch.autograd.grad(out, inputs, DOUT)
    saved = {"q": q, "k": k, "v": v, "sinks": sinks, "sinks_copy": sinks, "out": out, "dout": DOUT, "grads": grads}
    torch.save(saved | {name: (*grads, 2 * dsinks) if name == "grads" else 2 * dsinks}, tmp_path / "call.pt")
    flag = "dsinks=" + ("grads.3" if name == "grads" else name)
    (item,) = check("inconclusive", "call.pt")["open"]
    assert flag in json.dumps(item)
    check("fail", "call.pt", "--name", flag)
