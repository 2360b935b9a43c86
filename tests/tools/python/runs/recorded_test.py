"""A run that was only recorded: against one that can be promoted, and against another."""

import functools
import json

import attnparity as ap
import numpy as np
import pytest
import torch
from compared import first


@pytest.fixture
def port(net, x, tmp_path):
    """The same layers in NumPy's fp32, saved as a port would: with JAX's axes, and with no mask."""

    def save(interleaved=False, layers=4, gain=1):
        def linear(x, layer):
            return x @ layer.weight.detach().float().numpy().T + layer.bias.detach().float().numpy()

        def turn(x):
            return net.rope(torch.from_numpy(x).transpose(1, 2), interleaved=interleaved).transpose(1, 2).numpy()

        saved, h = {}, x.float().numpy()
        for i, block in enumerate(net.blocks[:layers]):
            normed = (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)
            q, k, v = np.split(linear(normed, block.qkv).reshape(2, 40, 8, 16), [4, 6], 2)
            q, k = turn(2 * q), turn(2 * k)
            weights = np.tril(np.exp(np.einsum("bqhd,bkhd->bhqk", q, k.repeat(2, 2)) / 4))
            out = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v.repeat(2, 2))
            saved |= {f"layers.{i}.{name}": value for name, value in {"q": q, "k": k, "v": v, "out": out}.items()}
            h = h + linear(out.reshape(2, 40, 64), block.mix)
        np.savez(tmp_path / "port.npz", **saved, **{"output": h * gain} if layers == 4 else {})
        return tmp_path / "port.npz"

    return save


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_port_is_held_to_the_promoted_run(net, x, port, dtype):
    def compare(**changes):
        return ap.compare({"torch": lambda: net.to(dtype)(x.to(dtype)), "port": port(**changes)}).to_dict()

    fields = compare()
    assert fields["verdict"] == "pass" and "port could not be promoted" in fields["covers"]
    assert "lacks of the other run: 2 calls" in compare(layers=2)["covers"]
    assert first(compare(interleaved=True)) == (0, "q")
    assert first(compare(gain=1.2)) == (None, "output")


@pytest.fixture
def diff(net, x, attnparity, tmp_path):
    def run(*arguments, command="diff"):
        for name, own in (("a", ()), ("b", arguments)):
            with ap.capture(net, tmp_path / f"{name}.safetensors"):
                net(x, *own)
        done = attnparity(command, "a.safetensors", "b.safetensors", "--json", "-", cwd=tmp_path)
        return done.returncode, json.loads(done.stdout)

    return run


def test_two_dumps(net, diff, tmp_path):
    def math(q, k, v, layer):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return net.causal(q, k, v, layer)

    def window(q, k, v, layer):
        mask = torch.ones(40, 40).tril().triu(-38 if layer == 2 else -40).bool()
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    assert diff()[0] == 0
    status, fields = diff(math)
    assert status == 3 and "the inputs of layer 1" in fields["open"][0]["reason"]
    assert len(fields["amplifications"][0]["curves"][0]["rel_l2"]) == 4
    for arguments, place in {
        (window,): (2, "mask"),
        (net.causal, functools.partial(net.rope, base=100)): (0, "q"),
    }.items():
        status, fields = diff(*arguments)
        assert (status, first(fields)) == (1, place)
    assert first(ap.compare(tmp_path / "a.safetensors", tmp_path / "b.safetensors").to_dict()) == (0, "q")


def test_check_says_that_it_did_not_compare_them(net, diff):
    status, fields = diff(net.causal, functools.partial(net.rope, base=100), command="check")
    assert status == 0 and "`attnparity diff`" in fields["covers"]


@pytest.mark.parametrize("change", ["sinks", "rows", "bias", "keys"])
def test_calls_with_equal_inputs_must_ask_for_the_same(normal, tmp_path, change):
    q, k, v = normal(3, 1, 2, 64, 16)
    rows = torch.arange(64)[:, None]
    more = {
        "sinks": {"sinks": normal(2)},
        "rows": {"mask": (rows > 30).expand(64, 64)},
        "bias": {"bias": normal(64, 64) * (rows < 3)},
    }
    for name, extra, keys in (("a.pt", {}, 34 if change == "keys" else 64), ("b.pt", more.get(change, {}), 64)):
        call = {"q": q, "k": k[:, :, :keys], "v": v[:, :, :keys]}
        out = ap.reference(**call, sinks=extra.get("sinks"), attn_mask=extra.get("mask", extra.get("bias")))
        torch.save(call | extra | {"out": out.bfloat16()}, tmp_path / name)
    assert ap.compare(tmp_path / "a.pt", tmp_path / "b.pt").verdict == "fail"


@pytest.mark.parametrize(("begin", "more", "verdict"), [(1, 0, "inconclusive"), (5, 0, "inconclusive"), (1, 1, "fail")])
def test_keys_in_other_slots_are_no_jump(normal, tmp_path, begin, more, verdict):
    q, (k, v), slots = normal(1, 2, 1, 16), normal(2, 1, 2, 8, 16), torch.arange(8)[None]
    moved = k.roll(begin, 2), v.roll(begin, 2), (slots < 3 + more).roll(begin)
    calls = {"a.pt": (k, v, slots < 3), "b.pt": moved}
    for name, (k, v, mask) in calls.items():
        out = ap.reference(q, k, v, attn_mask=mask).bfloat16()
        torch.save({"q": q, "k": k, "v": v, "attn_mask": mask, "out": out}, tmp_path / name)
    assert ap.compare(tmp_path / "a.pt", tmp_path / "b.pt").verdict == verdict
