"""Dumps as people save them give the result of the clean safetensors file, or say what is ambiguous."""

import collections
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from small_call import each

BATCH, HEADS, Q_LEN, KV_LEN = 3, 4, 10, 12
PADDING = torch.arange(KV_LEN) < torch.tensor([[12], [7], [9]])


def make_call(dtype=torch.bfloat16, mask=None, batch=BATCH, q_len=Q_LEN, kv_len=KV_LEN, gradients=False, **options):
    """PyTorch's results in fp64, rounded once. By default no two axes have one size."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(HEADS, q_len, 16), (2, kv_len, 16), (2, kv_len, 8), (HEADS, q_len, 8)]
    q, k, v, dout = (torch.randn(batch, *s, generator=generator).to(dtype).double().requires_grad_() for s in shapes)
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)
    call = {"q": q, "k": k, "v": v, "out": out}
    if gradients:
        call |= {"dout": dout} | dict(zip(("dq", "dk", "dv"), torch.autograd.grad(out, (q, k, v), dout), strict=True))
    return each(call, lambda x: x.detach().to(dtype))


def renamed(call, *names):
    return dict(zip(names, call.values(), strict=True))


def to_numpy(x):
    return x.float().numpy().astype(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


def outcome(report):
    return [(result["tensor"], result["problem"], result["stats"]) for result in report["results"]]


def said(report, *phrases):
    return any(all(phrase in note for phrase in phrases) for note in report["notes"])


@pytest.fixture
def save(tmp_path):
    """Writes a file, in the format of its extension, or a folder of .npy files. Gives its name."""

    def write(name, content, **options):
        path = tmp_path / name
        if path.suffix == ".safetensors":
            safetensors.torch.save_file(each(content, lambda x: x.contiguous().clone()), path)
        elif path.suffix == ".npz":
            (np.savez_compressed if options.get("compressed") else np.savez)(path, **content)
        elif path.suffix:
            torch.save(content, path, **options)
        else:
            path.mkdir()
            for stem, array in content.items():
                np.save(path / f"{stem}.npy", array)
        return name

    return write


@pytest.fixture
def same(check, save):
    """Checks with `args`, and gives the report once it agrees with that of `clean` in a safetensors file."""

    def run(clean, *args):
        report = check("pass", *args)
        assert outcome(report) == outcome(check("pass", save("clean.safetensors", clean)))
        return report

    return run


@pytest.mark.parametrize("protocol", [2, 4])
def test_torch_views_of_shared_storage(same, save, protocol):
    call = make_call()
    kv = torch.cat([call["k"], call["v"]], -1).permute(2, 0, 3, 1).contiguous().permute(1, 3, 0, 2)
    out = call["out"].clone()
    out.note = "an attribute"
    views = collections.OrderedDict(q=torch.nn.Parameter(call["q"]), k=kv[..., :16], v=kv[..., 16:], out=out)
    views |= {"mask": torch.tensor(True).expand(Q_LEN, KV_LEN), "bias": None, "scale": 1 / np.sqrt(16), "seed": 2**70}
    views |= {"device": out.device, "shape": out.shape, "fp8": out.to(torch.float8_e5m2), "dtype": out.dtype}
    assert said(same(call, save("dump.pth", views, pickle_protocol=protocol)), "scale 0.25")


def test_torch_storages_from_a_gpu_in_a_recompressed_archive(same, save, tmp_path):
    call = make_call()
    with (
        zipfile.ZipFile(tmp_path / save("cpu.pt", call)) as source,
        zipfile.ZipFile(tmp_path / "gpu.pt", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        assert b"\x03\0\0\0cpu" in source.read("cpu/data.pkl")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"))
    same(call, "gpu.pt")


def test_torch_without_checksums(same, save):
    torch.serialization.set_crc32_options(False)
    try:
        name = save("dump.pt", make_call())
    finally:
        torch.serialization.set_crc32_options(True)
    same(make_call(), name)


def test_torch_layers_and_scalars(check, save):
    first = make_call(is_causal=True, scale=0.3) | {"is_causal": True, "softmax_scale": 0.3, "dropout_p": 0.0}
    second = {"inputs": make_call(), "is_causal": False, "scale": None, "softcap": 0.0}
    for layers in ({"layers": [first, second]}, [first, second], {0: first, 1: second}):
        assert [result["layer"] for result in check("pass", save("dump.pt", layers))["results"]] == [0, 1]
    check("fail", "dump.pt", "--scale", 0.25)


def test_causal_without_an_alignment(check, refused, save):
    assert "--causal bottom-right" in refused(save("dump.pt", make_call(is_causal=True) | {"causal": True}))
    check("pass", "dump.pt", "--causal", "top-left")
    check("pass", save("square.pt", make_call(q_len=KV_LEN, is_causal=True) | {"causal": True}))
    assert "dropout" in refused(save("dropout.pt", make_call() | {"dropout_p": 0.1}))


@pytest.mark.parametrize(("name", "compressed"), [("dump.npz", False), ("dump.npz", True), ("folder/", False)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_numpy(same, save, name, compressed, dtype):
    call = make_call(dtype)
    arrays = each(call, to_numpy) | {"scale": 0.25, "is_causal": False}
    arrays["k"] = np.asfortranarray(arrays["k"])
    if dtype == torch.float16:
        arrays["v"] = arrays["v"].astype(">f2")
    same(call, save(name, arrays, compressed=compressed))


def test_names(same, refused, save):
    call = make_call()
    assert said(same(call, save("a.pt", renamed(call, "Query", "key_states", "V", "attn_output"))), "Query as q")
    assert "--name" in refused(save("b.pt", renamed(call, "x", "k", "v", "y")))
    same(call, "--name", "q=x", "--name", "out.mine=y", "b.pt")
    assert "no tensor is saved as 'q'" in refused("b.pt", "--name", "x=q")
    save("c.pt", renamed(call, "query", "k", "v", "o") | {"query_states": -call["q"]})
    assert "--name q=query_states" in refused("c.pt")
    assert said(same(call, "c.pt", "--name", "q=query"), "not used: query_states")
    same(call, save("d.pt", call | {"q": -call["q"], "rotated": call["q"]}), "--name", "q=rotated")


def test_separate_files(check, same, save):
    call = make_call()
    inputs = save("inputs.npz", {name: to_numpy(call[name]) for name in "qkv"})
    same(call, inputs, save("output.pt", call["out"]))
    outputs = save("good.pt", {"out": call["out"]}), save("bad.safetensors", {"output": -call["out"]})
    assert {r["backend"]: r["verdict"] for r in check("fail", inputs, *outputs)["results"]} == {
        "good": "pass",
        "bad": "fail",
    }


ORDERS = {"bhsd": (0, 1, 2, 3), "bshd": (0, 2, 1, 3), "sbhd": (2, 0, 1, 3)}


def stored(x, layout, merged=False):
    x = x.permute(ORDERS[layout])
    return (x.flatten(0, 1) if layout == "bhsd" else x.flatten(2)) if merged else x


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("out_layout", ORDERS)
@pytest.mark.parametrize("layout", ORDERS)
def test_an_output_and_gradients_in_any_layout(same, save, layout, out_layout, merged):
    call = make_call(gradients=True)
    saved = each(call, lambda x: stored(x, out_layout, merged)) | {n: stored(call[n], layout) for n in "qkv"}
    same(call, save("dump.pt", saved), "--layout", layout)


def test_no_batch_axis(same, save):
    call = make_call(batch=1)
    assert said(same(call, save("hsd.pt", each(call, lambda x: x[0]))), "3 axes", "--layout bshd")
    same(call, save("shd.pt", each(call, lambda x: x[0].transpose(0, 1))), "--layout", "bshd")


def test_layouts_that_shapes_cannot_tell_apart(check, same, refused, save):
    call = make_call(q_len=HEADS)
    assert said(check("inconclusive", save("a.pt", call | {"out": stored(call["out"], "bshd")})), "--out-layout bshd")
    same(call, "a.pt", "--out-layout", "bshd")
    call = make_call(q_len=BATCH)
    assert "--out-layout sbhd" in refused(save("b.pt", call | {"out": stored(call["out"], "sbhd", merged=True)}))
    same(call, "b.pt", "--out-layout", "sbhd")
    x = torch.ones(1, 4, 4, 8)
    assert said(check("pass", save("c.pt", dict.fromkeys(call, x))), "layout is ambiguous", "--layout bshd")


def test_packed_tokens(check, refused, save):
    def same(clean, *args):
        """The errors are those of one sequence under a block-diagonal mask."""
        reports = check("pass", *args), check("pass", save("clean.safetensors", clean))
        errors = [[x["stats"]["max_abs"] for x in report["results"]] for report in reports]
        assert errors[0] == pytest.approx(errors[1])

    mask = torch.block_diag(torch.ones(3, 7).tril(4), torch.ones(7, 5)).bool()
    mask[3:, 7:] = torch.ones(7, 5).tril(-2).bool()
    call = make_call(mask=mask, batch=1)
    packed = each(call, lambda x: x[0].transpose(0, 1))
    starts = {"cu_seqlens_q": torch.tensor([0, 3, 10], dtype=torch.int32), "cu_seqlens_k": [0, 7, 12]}
    same(call | {"mask": mask}, save("a.pt", packed | starts), "--causal", "bottom-right")
    check("fail", "a.pt", "--causal", "top-left")
    assert "tokens (12), got 10" in refused(save("b.pt", packed | {"cu_seqlens": starts["cu_seqlens_q"]}))

    mask = torch.block_diag(torch.ones(5, 5), torch.ones(7, 7)).bool()
    call = make_call(mask=mask, batch=1, q_len=KV_LEN)
    lse = (call["q"].double() @ call["k"].double().repeat_interleave(2, 1).mT / 4).masked_fill(~mask, -torch.inf)
    lse = lse.logsumexp(-1).float()
    packed = each(call, lambda x: x[0].transpose(0, 1)) | {"cu_seqlens": [0, 5, 12], "softmax_lse": lse[0]}
    same(call | {"mask": mask, "lse": lse}, save("c.pt", packed))


def additive(visible, hidden, dtype=torch.float32):
    return torch.zeros(visible.shape, dtype=dtype).masked_fill(~visible, hidden)


MASKS = {
    "boolean padding": PADDING,
    "integer padding": PADDING.long(),
    "float 0 and 1": PADDING.float()[:, None, None],
    "bytes for each batch entry": PADDING[:, None].expand(-1, Q_LEN, -1).to(torch.uint8),
    "-inf padding": additive(PADDING, -torch.inf),
    "the minimum of bf16, upcast": additive(PADDING, torch.finfo(torch.bfloat16).min),
    "the minimum of fp32, upcast": additive(PADDING, torch.finfo(torch.float32).min, torch.float64),
}


@pytest.mark.parametrize("form", MASKS)
def test_masks(same, save, form):
    call = make_call(mask=PADDING[:, None, None])
    report = same(call | {"mask": PADDING[:, None, None]}, save("dump.pt", call | {"attention_mask": MASKS[form]}))
    assert said(report, "judged with")
    assert not said(report, "judged with", "a bias")


def test_ambiguous_masks(check, refused, save):
    call = make_call(mask=PADDING[:, None, None], q_len=BATCH)
    assert "--mask-axes bk" in refused(save("a.pt", call | {"attention_mask": PADDING}))
    check("pass", "a.pt", "--mask-axes", "bk")
    check("fail", "a.pt", "--mask-axes", "qk")
    check("pass", "a.pt", "--mask", "attention_mask[b, kv_idx]")
    assert "in that order" in refused("a.pt", "--mask-axes", "kb")
    assert "MultiheadAttention" in refused(save("b.pt", call | {"key_padding_mask": ~PADDING}))
    check("pass", "b.pt", "--mask", "key_padding_mask[b, kv_idx] == 0")
    assert "only 0 and 1, got 2" in refused(save("c.pt", call | {"mask": 2 * PADDING[:, None, None].long()}))


@pytest.mark.parametrize("hidden", [-1e9, -1e30])
def test_rows_that_a_finite_mask_hides(check, same, save, hidden):
    visible = torch.ones(Q_LEN, KV_LEN).tril(-2).bool()
    call = make_call(mask=additive(visible, hidden).double())
    report = check("inconclusive", save("dump.pt", call | {"mask": additive(visible, hidden, torch.bfloat16)}))
    assert said(report, "row [0, 0, 0]", "--masked-at")
    same(call | {"mask": visible}, "dump.pt", "--masked-at", hidden)


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float16, "fp16")])
@pytest.mark.parametrize("wide", [torch.float32, torch.float64])
def test_upcast_values(check, same, save, dtype, name, wide):
    call = make_call(dtype, gradients=True)
    assert said(same(call, save("dump.npz", each(call, lambda x: x.to(wide).numpy()))), f"assumed {name}", "--dtype")
    check("fail", "dump.npz", "--dtype", "fp32")


def test_an_fp32_kernel_is_not_judged_loosely(check, refused, save):
    call = each(make_call(), torch.Tensor.float)
    for scale, verdict in [(0.25, "pass"), (0.2501, "fail")]:
        q, k, v = (call[name] for name in "qkv")
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=scale, enable_gqa=True)
        assert said(check(verdict, save("a.pt", call | {"out": out})), "taken as the fp32", "--dtype bf16")
    check("pass", "a.pt", "--dtype", "bf16")
    # Small integers fit every dtype by chance. This output is a third, but for bf16's rounding.
    v = torch.tensor([1.0, 0, 0]).view(1, 1, 3, 1)
    check("fail", save("b.pt", {"q": v * 0, "k": v, "v": v, "out": (v * 0 + 1 / 3).bfloat16().float()}))
    assert "values that bf16 lacks" in refused(save("c.pt", make_call(torch.float32)), "--dtype", "bf16")


def test_gradients(check, same, refused, save):
    call = make_call(gradients=True)
    report = same(call, save("a.pt", renamed(call, "q", "k", "v", "out", "out.grad", "grad_q", "key_grad", "dV")))
    assert [result["tensor"] for result in report["results"]] == ["out", "dq", "dk", "dv"]
    two = renamed(call, "q", "k", "v", "out.a", "grad_out", "dq.a", "dk.a", "dv.a") | {"out.b": call["out"]}
    results = check("fail", save("b.pt", two | {"dk.b": call["dk"] * 1.1}))["results"]
    assert [(r["backend"], r["tensor"]) for r in results if r["verdict"] != "pass"] == [("b", "dk")]
    assert "dq belongs to no output" in refused(save("c.pt", two | {"dq": call["dq"]}))
    assert "cannot be judged without dout" in refused(save("d.pt", call | {"dout": None}))
