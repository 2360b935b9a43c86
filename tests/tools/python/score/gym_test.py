"""The score_mods of attn-gym, unchanged, through FlexAttention."""

import os

import attnparity as ap
import pytest
import torch
from attn_gym import mods
from torch.nn.attention.flex_attention import flex_attention

B, H, L, D = 2, 4, 128, 64
COMPILES_ALL = "ATTNPARITY_SWEEP_CASES" in os.environ


def graph():
    generator = torch.Generator().manual_seed(1)
    edges = torch.rand(B, L, L, generator=generator) < 0.02
    return edges | edges.mT, torch.randint(5, (B, L, L), generator=generator)


def edge_bias(normal):
    adjacency, types = graph()
    return mods.generate_graphormer_edge_bias(normal(H, 3, 5), *mods.shortest_path_edge_types(adjacency, types, 3))


# Each takes a maker of trained tensors. The activation mod is a softmax too, of log(f(s) + offset).
MODS = {
    "alibi": lambda normal: mods.generate_alibi_bias(H),
    "softcap": lambda normal: mods.generate_tanh_softcap(2),
    "softcap-approx": lambda normal: mods.generate_tanh_softcap(2, approx=True),
    "sandwich": lambda normal: mods.generate_sandwich_bias(H, L),
    "mla-rope": lambda normal: mods.generate_mla_rope_score_mod(normal(B, H, L, 16), normal(B, 1, L, 16), H, 0.25),
    "graphormer-spatial": lambda normal: mods.generate_graphormer_spatial_bias(
        normal(H, 7), mods.shortest_path_distances(graph()[0], 5)
    ),
    "graphormer-edge": edge_bias,
    "activation": lambda normal: mods.generate_activation_score_mod(),
}
# Inductor's CPU template has neither PTX nor reductions.
UNCOMPILED = {"softcap-approx", "mla-rope"}
# PyTorch 2.13 compiles this one to a kernel that is far from its own uncompiled result.
MISCOMPILED = ("activation", torch.bfloat16)


def make(name, dtype=torch.float32, *, trained=False):
    generator, tensors = torch.Generator().manual_seed(2), []

    def normal(*shape):
        tensors.append(torch.randn(shape, generator=generator).to(dtype).requires_grad_(trained))
        return tensors[-1]

    return MODS[name](normal), tensors


class Gathers(torch.overrides.TorchFunctionMode):
    """Under vmap, torch would take each index of `table[h, kv_idx]` for a number."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.__getitem__:
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            return torch.ops.aten.index(args[0], [torch.as_tensor(index) for index in indices])
        return function(*args, **(kwargs or {}))


def off_by_2_percent(mod):
    return lambda score, *at: score + 1.02 * (mod(score, *at) - score)


def test_every_score_mod_of_the_package_is_here():
    assert len([name for name in dir(mods) if name.startswith("generate_")]) == len(MODS) - 1


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", MODS)
def test_each_passes_and_fails_once_its_effect_is_2_percent_off(name, dtype, draw):
    q, k, v, _ = (x.detach() for x in draw(dtype, (B, H, L, D)))
    mod, _ = make(name)
    flex = flex_attention
    if COMPILES_ALL or (name, dtype) == ("alibi", torch.bfloat16):
        torch._dynamo.reset()
        flex = torch.compile(flex_attention, fullgraph=True, dynamic=False)
        if name in UNCOMPILED:
            with pytest.raises(torch._dynamo.exc.BackendCompilerFailed):
                flex(q, k, v, score_mod=mod)
            flex = flex_attention
        elif (name, dtype) == MISCOMPILED:
            wrong = flex(q, k, v, score_mod=mod)
            assert (wrong - flex_attention(q, k, v, score_mod=mod)).abs().max() > 0.5
            assert ap.check(wrong, q, k, v, score_mod=mod).verdict == "fail"
            flex = flex_attention
    ap.assert_attention(flex(q, k, v, score_mod=mod), q, k, v, score_mod=mod)
    report = ap.check(flex(q, k, v, score_mod=off_by_2_percent(mod)), q, k, v, score_mod=mod)
    assert report.verdict == "fail"


@pytest.mark.parametrize("name", MODS)
def test_gradients_agree_with_fp64_autograd(name, draw):
    """With fp64 as the default, torch rounds no part of the function either. Sandwich has two tables in fp32."""
    q, k, v, dout = draw(torch.float64, (B, H, L, D))
    torch.set_default_dtype(torch.float64)
    try:
        mod, trained = make(name, torch.float64, trained=True)
        for cell in mod.__closure__ if name == "sandwich" else ():
            if isinstance(cell.cell_contents, torch.Tensor):
                cell.cell_contents = cell.cell_contents.double()
        scores = q @ k.mT / D**0.5
        b, h, i, j = (x.flatten() for x in torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij"))
        with Gathers():
            modified = torch.vmap(mod)(scores.flatten(), b, h, i, j).view_as(scores)
        expected = modified.softmax(-1) @ v
        out = ap.reference(q, k, v, score_mod=mod)
    finally:
        torch.set_default_dtype(torch.float32)
    inputs = [q, k, v, *trained]
    ours, theirs = ([x, *torch.autograd.grad(x, inputs, dout, retain_graph=True)] for x in (out, expected))
    for got, wanted in zip(ours, theirs, strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=1e-12 * max(1, wanted.abs().max().item()))
