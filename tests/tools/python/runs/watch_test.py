import functools
import gc
import json
import subprocess
import sys
import threading
from pathlib import Path

import attnparity as ap
import pytest
import torch
from reported import screen
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def results(watched):
    return [(r["layer"], r["backend"], r["tensor"], r["verdict"]) for r in watched.report.to_dict()["results"]]


def opened(watched):
    return " ".join(f"{item['reason']} {item['remedy']}" for item in watched.report.to_dict()["open"])


def mine(q, k, v, is_causal=False, scale=None):
    scores = q.float() @ k.float().mT * (scale or q.shape[-1] ** -0.5)
    hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1) & is_causal
    return (scores.masked_fill(hidden, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


@pytest.mark.parametrize("kernel", [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION])
@pytest.mark.parametrize("autocast", [False, True])
def test_calls_and_their_gradients_are_judged_and_no_bit_changes(net, x, kernel, autocast):
    net, x = (net.float(), x.float()) if autocast else (net, x)

    def step():
        with sdpa_kernel(kernel), torch.autocast("cpu", enabled=autocast):
            out = net(x)
        return out, *torch.autograd.grad(out.float().square().sum(), list(net.parameters()))

    with ap.watch(net) as watched:
        inside = step()
    assert all(map(torch.equal, inside, step()))
    assert results(watched) == [(i, "sdpa", name, "pass") for i in range(4) for name in ("out", "dk", "dq", "dv")]
    assert watched.report.to_dict()["model"]["layers"] == [f"blocks.{i}" for i in range(4)]
    assert watched.report.to_dict()["results"][0]["problem"].startswith("bf16")


def test_inference_mode_threads_and_other_axes(normal):
    with ap.watch() as watched, torch.inference_mode():
        sdpa(*normal(3, 5, 9, 8))
        sdpa(*normal(3, 2, 3, 2, 9, 8), is_causal=True)
        thread = threading.Thread(target=sdpa, args=tuple(normal(3, 1, 2, 9, 8)))
        thread.start()
        thread.join()
    assert results(watched) == [(i, "sdpa", "out", "pass") for i in range(3)]


def test_flex_attention_compiled_and_not(normal):
    q, k, v = normal(3, 1, 2, 130, 32)
    blocks = create_block_mask(lambda b, h, i, j: i >= j, None, None, 130, 130, "cpu")
    compiled = torch.compile(flex_attention, fullgraph=True)
    before = compiled(q, k, v, block_mask=blocks)
    with ap.watch() as watched:
        assert torch.equal(compiled(q, k, v, block_mask=blocks), before)
        flex_attention(q, k, v, lambda s, b, h, i, j: s + (i - j) / 50, blocks, return_lse=True)
    assert results(watched) == [(0, "flex", "out", "pass"), (1, "flex", "out", "pass"), (1, "flex", "lse", "pass")]
    assert watched.report.verdict == "pass"

    around = torch.compile(lambda: (flex_attention(q, k, v, block_mask=blocks), sdpa(q, k, v)), fullgraph=True)
    with ap.watch() as watched:
        around()
    assert results(watched) == [(0, "sdpa", "out", "pass")]
    assert watched.report.verdict == "inconclusive" and "a compiled graph" in opened(watched)


@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention(normal, need_weights):
    torch.manual_seed(0)
    layer, x = torch.nn.MultiheadAttention(32, 2, batch_first=True).bfloat16(), normal(2, 20, 32)
    padding = torch.arange(20) >= torch.tensor([[20], [12]])

    def step():
        out, _ = layer(x, x, x, key_padding_mask=padding, need_weights=need_weights)
        return out, *torch.autograd.grad(out.square().sum(), list(layer.parameters()))

    with ap.watch() as watched:
        inside = step()
    assert all(map(torch.equal, inside, step()))
    assert [verdict for *_, verdict in results(watched)] == ["pass"] * 4


def test_what_cannot_be_judged_is_open(normal):
    layer, x = torch.nn.TransformerEncoderLayer(32, 2, batch_first=True), normal(2, 20, 32, dtype=torch.float32)
    with ap.watch() as nothing:
        pass
    with ap.watch() as dropout:
        sdpa(x, *[x.repeat(1, 200, 1)] * 2, dropout_p=0.1)
    with ap.watch() as fused, torch.no_grad():
        inside = layer.eval()(x)
    with torch.no_grad():
        assert torch.equal(inside, layer(x))
    with ap.watch(functions=[mine]) as unused:
        sdpa(x, x, x)
    for watched, words in {
        nothing: "No attention call",
        dropout: "model.eval()",
        fused: "fast path",
        unused: "mine",
    }.items():
        assert watched.report.verdict == "inconclusive" and words in opened(watched)


class Kernel(torch.nn.Module):
    def forward(self, q, k, v, is_causal=True):
        return mine(q, k, v, is_causal, 0.3)


def test_a_function_is_met_through_any_reference_and_left_as_it_was(normal):
    q, k, v = normal(3, 1, 2, 20, 16)
    table, wrong, other, code = {"f": functools.partial(mine, is_causal=True)}, Kernel(), Kernel(), mine.__code__
    with ap.watch(functions=[table["f"], wrong]) as watched:
        table["f"](q=q, k=k, v=v, scale=0.3)
        wrong(q, k, v)
        other(q, k, v)
    assert results(watched) == [(0, "mine", "out", "pass"), (1, "Kernel", "out", "fail"), (2, "mine", "out", "pass")]
    assert watched.report.to_dict()["results"][1]["causes"][0]["id"] == "wrong-scale"
    assert mine.__code__ is code and not any(name.startswith("_attnparity") for name in mine.__globals__)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_wrong_backward_pass_and_a_write_to_k_are_found(normal, is_lost):
    def halves_dk(q, k, v):
        return mine(q, k.detach() if is_lost else k / 2 + k.detach() / 2, v)

    def scales_in_place(q, k, v):
        return mine(q, k.mul_(0.25), v, scale=1.0)

    q, k, v = (x.clone().requires_grad_() for x in normal(3, 1, 2, 20, 16))
    with ap.watch(functions=[halves_dk, scales_in_place]) as watched:
        (halves_dk(q, k, v).sum() + k.sum() + q.sum()).backward()  # The other uses of q and k do not count.
        scales_in_place(*normal(3, 1, 2, 20, 16))
    assert [(name, verdict) for _, _, name, verdict in results(watched) if verdict != "pass"] == [
        ("dk", "fail"),
        ("out", "crashed"),
    ]


def test_an_argument_that_is_not_known_needs_a_convention(normal):
    def theirs(q, k, v, causal, block_size=32):
        return mine(*(x.transpose(1, 2) for x in (q, k, v)), causal).transpose(1, 2)

    def read(q, k, v, causal, **_):
        return ap.Stated(*(x.transpose(1, 2) for x in (q, k, v)), {"is_causal": causal})

    convention = ap.Convention("theirs", read, turned=lambda out: out.transpose(1, 2))
    for functions, verdict in (([theirs], "inconclusive"), ({theirs: convention}, "pass")):
        with ap.watch(functions=functions) as watched:
            theirs(*normal(3, 1, 20, 2, 16), True, 64)
        assert watched.report.verdict == verdict


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints(net, x, reentrant):
    with ap.watch() as watched:
        checkpoint(net, x.requires_grad_(), use_reentrant=reentrant).sum().backward()
    assert watched.report.verdict == "pass" and sum(name == "dq" for _, _, name, _ in results(watched)) == 4


def test_memory_does_not_grow_with_the_calls(normal):
    def tensors():
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    q, k, v = (x.clone().requires_grad_() for x in normal(3, 1, 1, 4, 8))
    with ap.watch(functions=[mine]) as watched:
        for _ in range(1100):
            sdpa(q, k, v)
        before = tensors()
        for _ in range(100):
            sdpa(q, k, v).sum().backward()
        assert tensors() <= before + 3
        Kernel()(q, k, v)
    assert len(results(watched)) <= 1005 and "201 calls after the first 1,000" in screen(watched.report)


def test_every_and_nesting(net, x):
    with ap.watch() as outer, ap.watch(every=3, profile="fused") as inner, torch.no_grad():
        net(x)
    assert [len(results(outer)), [layer for layer, *_ in results(inner)]] == [4, [0, 3]]
    assert "Not judged: all but one call in 3" in inner.report.to_dict()["covers"]


@pytest.mark.parametrize(
    "arguments", [{"model": 3}, {"every": 0}, {"functions": mine}, {"functions": [torch.add]}, {"profile": "fussed"}]
)
def test_a_bad_argument_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))), ap.watch(**arguments):
        pytest.fail("the block would have run")


SCRIPT = """
import sys, torch, transformers
config = transformers.Gemma2Config(vocab_size=32, hidden_size=32, intermediate_size=32, num_hidden_layers=1, head_dim=8,
                                   query_pre_attn_scalar=1, initializer_range=0.3, attn_logit_softcapping=1.0)
torch.manual_seed(0)
transformers.AutoModel.from_config(config, attn_implementation=sys.argv[2]).eval()(torch.arange(16)[None])
"""
TESTS = """
import flash_attn, torch
def run(fault):
    flash_attn.flash_attn_interface.kernels.fault = fault
    inputs = torch.randn(3, 1, 9, 2, 16, generator=torch.manual_seed(0)).bfloat16()
    flash_attn.flash_attn_func(*inputs, window_size=(2, 0))
def test_none(): pass
def test_right(): run(None)
def test_wrong(): run("window-too-wide")
"""


def test_a_script_is_watched(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "attnparity.watch", "--json", "r.json", "script.py", "--json", "sdpa"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    (result,) = json.loads((tmp_path / "r.json").read_text())["results"]
    assert (result["backend"], result["causes"][0]["id"]) == ("sdpa", "softcap")


def test_pytest_fails_the_tests_whose_calls_fail(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    support = Path(__file__).parents[3] / "support"
    command = [sys.executable, "-m", "pytest", "--attnparity", "-o", f"pythonpath='{support}' '{support}/on_the_cpu'"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout and "FAILED test_it.py::test_wrong" in done.stdout, done.stdout


def test_a_subclass_and_a_knob_that_may_change_the_mask_are_no_pass(normal):
    def chunked(q, k, v, chunk_size):
        return torch.cat([mine(*parts) for parts in zip(*(x.split(chunk_size, 2) for x in (q, k, v)), strict=True)], 2)

    inputs = normal(3, 1, 2, 50, 16)
    for call, verdict in {
        lambda: chunked(*inputs, 64): "pass",
        lambda: chunked(*inputs, 13): "inconclusive",
        lambda: chunked(*inputs.as_subclass(type("Mine", (torch.Tensor,), {})), 64): "inconclusive",
    }.items():
        with ap.watch(functions=[chunked]) as watched:
            chunked(*inputs, 50)
            call()
        assert watched.report.verdict == verdict


def test_a_hook_on_the_output_changes_dout(normal):
    q, k, v = (x.requires_grad_() for x in normal(3, 1, 2, 20, 16))
    with ap.watch() as watched:
        out = sdpa(q, k, v)
        out.register_hook(lambda dout: dout.clamp(-0.1, 0.1))
        out.square().sum().backward()
    assert watched.report.verdict == "pass" and "dq" in watched.report.to_dict()["covers"]


def test_a_second_derivative_is_left_out_or_refused(normal):
    q, k, v = (x.requires_grad_() for x in normal(3, 1, 2, 20, 16, dtype=torch.float32))

    def with_penalty():
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            loss = sdpa(q, k, v).square().sum()
        return torch.autograd.grad(loss + torch.autograd.grad(loss, q, create_graph=True)[0].square().sum(), k)

    with ap.watch() as watched:
        with_penalty()
    assert watched.report.verdict == "pass" and "a second derivative" in watched.report.to_dict()["covers"]
    with ap.aligned(), pytest.raises(NotImplementedError, match="no second derivative"):
        with_penalty()
