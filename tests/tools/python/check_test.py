import json
import pickle
import subprocess
import sys
import types

import attnparity as ap
import ml_dtypes
import numpy as np
import pytest
import torch
from attnparity.tensors import to_core, to_numpy, to_torch
from materials import seeded
from torch.nn.functional import scaled_dot_product_attention as sdpa


def inputs(dtype=torch.bfloat16, batch=2, heads=4, kv_heads=2, q_len=40, kv_len=56):
    shapes = [(batch, heads, q_len, 64), (batch, kv_heads, kv_len, 64), (batch, kv_heads, kv_len, 64)]
    return seeded(*shapes, dtype=dtype)


def exact(q, k, v, **options):
    return sdpa(q.double(), k.double(), v.double(), enable_gqa=True, **options)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_sdpa_passes_and_a_wrong_scale_fails(dtype):
    q, k, v = inputs(dtype)
    out = sdpa(q, k, v, is_causal=True, enable_gqa=True)
    assert ap.check(out, q, k, v, is_causal=True, profile="torch-cpu").verdict == "pass"
    wrong = ap.check(out, q, k, v, is_causal=True, scale=0.13, profile="torch-cpu")
    assert wrong.verdict == "fail"
    assert not wrong


def test_assert_attention_explains_a_failure():
    q, k, v = inputs()
    out = exact(q, k, v).bfloat16()
    ap.assert_attention(out, q, k, v)
    out[1, 2, 3, 4] = float("nan")
    with pytest.raises(AssertionError, match=r"^FAIL"):
        ap.assert_attention(out, q, k, v)


def test_score_terms_and_lse_follow_the_formula():
    q, k, v = inputs(kv_heads=4)
    slopes, sinks, bias = torch.tensor([0.5, 0.25, 0.125, 0.0]), torch.arange(4.0), torch.linspace(-1, 1, 56)
    distance = (torch.arange(40)[:, None] + 16 - torch.arange(56)).abs()
    scores = 3 * torch.tanh(0.2 * q.double() @ k.double().mT / 3) + bias - slopes[:, None, None] * distance
    lse = torch.logaddexp(scores.logsumexp(-1), sinks[:, None].double())
    expected = (scores - lse[..., None]).exp() @ v.double()
    terms = {"scale": 0.2, "softcap": 3, "attn_mask": bias, "alibi_slopes": slopes, "sinks": sinks}
    torch.testing.assert_close(ap.reference(q, k, v, **terms), expected, rtol=0, atol=1e-13)
    report = ap.check(expected.bfloat16(), q, k, v, lse=lse.float(), **terms)
    assert [(r["tensor"], r["verdict"]) for r in report.to_dict()["results"]] == [("out", "pass"), ("lse", "pass")]
    assert ap.check(expected.bfloat16(), q, k, v, lse=lse.float() + 0.1, **terms).verdict == "fail"


@pytest.mark.parametrize("layout", ["bshd", "sbhd"])
def test_layouts(layout):
    q, k, v = inputs()
    order = ["bhsd".index(axis) for axis in layout]
    expected = exact(q, k, v, is_causal=True).permute(order)
    given = [tensor.permute(order) for tensor in (q, k, v)]
    torch.testing.assert_close(ap.reference(*given, is_causal=True, layout=layout), expected)
    ap.assert_attention(expected.bfloat16(), *given, is_causal=True, layout=layout)


def test_a_likely_layout_is_suggested_as_a_keyword():
    q, k, v = (tensor.transpose(1, 2) for tensor in inputs(kv_heads=4, kv_len=40))
    assert 'layout="bshd"' in " ".join(ap.check(q, q, k, v).to_dict()["notes"])


def test_the_report_names_the_mask_by_its_keyword():
    q, k, v = inputs()
    for keyword, mask in [("mask_mod", lambda b, h, i, j: i >= j), ("attn_mask", torch.zeros(56))]:
        assert f"; mask from {keyword};" in ap.check(q, q, k, v, **{keyword: mask}).to_dict()["notes"][0]


def test_the_programs_flags_are_never_advised():
    q, k, v = inputs(heads=40, kv_heads=40, q_len=40, kv_len=30)
    notes = " ".join(ap.check(q, q, k, v, attn_mask=torch.full([30], -1e9)).to_dict()["notes"])
    assert "use -inf." in notes
    assert "--" not in notes
    with pytest.raises(ValueError, match=r"^[^-]*$"):
        ap.check(q.transpose(0, 1), q, k, v)


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float16, "fp16")])
def test_upcast_tensors_fail_as_fp32_and_are_told_why(dtype, name):
    out = exact(*inputs(dtype))
    wide = [tensor.float() for tensor in inputs(dtype)]
    ap.assert_attention(out.float(), *wide)

    def remarks(out):
        [result] = ap.check(out, *wide).to_dict()["results"]
        assert result["verdict"] == "fail"
        return " ".join(result["remarks"])

    narrow = ap.attention(*inputs(dtype))
    for rounded in (narrow, narrow.float()):
        assert f"hold only {name} values, and as {name} it would pass" in remarks(rounded)
        assert "tf32" not in remarks(rounded)
    assert f"hold only {name} values. If" in remarks(2 * narrow.float())
    assert "hold only" not in remarks(2 * out.float())


def test_a_sample_of_rows_is_judged_and_said_to_be():
    q, k, v = inputs(batch=1, heads=2, q_len=1000)
    out = exact(q, k, v).bfloat16()
    report = ap.check(out, q, k, v, sample_rows=64)
    assert report.verdict == "pass"
    assert "Only a seeded sample was judged" in str(report)
    assert str(report).startswith("PASS  On a sample of the rows, every difference")
    out[0, 1, -1] *= 2
    with pytest.raises(AssertionError, match="Only a seeded sample was judged"):
        ap.assert_attention(out, q, k, v, sample_rows=64)


def test_a_batch_or_head_count_of_one_broadcasts():
    q, k, v = inputs(kv_heads=4)
    for given in [(q, k[:1], v[:1]), (q[:1], k, v[:, :1]), (q[:, :1], k, v)]:
        expected = sdpa(*(tensor.double() for tensor in given))
        torch.testing.assert_close(ap.reference(*given), expected)
        ap.assert_attention(expected.bfloat16(), *given)


def test_tensors_keep_their_strides_and_dtype():
    view = torch.zeros(6, 8, dtype=torch.bfloat16, requires_grad=True).T[1::2, None].expand(4, 3, 6)
    tensor = to_core(view, "view")
    assert (tensor.dtype, tensor.shape, to_torch(tensor).stride()) == ("bf16", [4, 3, 6], (2, 0, 8))
    assert to_numpy(to_core(np.zeros((4, 6), np.float16)[::-1, ::2], "array")).strides == (-12, 4)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, ">f4"])
def test_read_only_numpy_arrays_give_numpy_results(dtype):
    q, k, v = (tensor.float().numpy().astype(dtype)[:, :, ::-1] for tensor in inputs())
    for array in (q, k, v):
        array.flags.writeable = False
    expected = exact(*(torch.from_numpy(array.astype(np.float64)) for array in (q, k, v)))
    np.testing.assert_allclose(ap.reference(q, k, v), expected.numpy(), atol=1e-13)
    out = ap.attention(q, k, v, backend="math")
    assert isinstance(out, np.ndarray)
    assert out.dtype.name == q.dtype.name
    ap.assert_attention(out, q, k, v)


def test_any_dlpack_producer_is_read():
    class Foreign:
        def __init__(self, tensor):
            self.tensor = tensor

        def __dlpack__(self, **options):
            return self.tensor.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.tensor.__dlpack_device__()

    q, k, v = inputs()
    torch.testing.assert_close(torch.from_dlpack(ap.reference(*map(Foreign, (q, k, v)))), exact(q, k, v))


def test_a_jax_tracer_is_refused_as_one(monkeypatch):
    tracer = type("Tracer", (), {"__dlpack__": None})
    monkeypatch.setitem(sys.modules, "jax.core", types.SimpleNamespace(Tracer=tracer))
    with pytest.raises(ValueError, match="q: a JAX tracer"):
        to_core(tracer(), "q")


@pytest.mark.parametrize(
    ("backend", "profile"), [("flash", "fused"), ("flex", "fused"), ("eager", "eager"), ("torch-flash", "torch-cpu")]
)
def test_built_in_backends(backend, profile):
    q, k, v = inputs(batch=1)
    out = ap.attention(q, k, v, is_causal=True, backend=backend)
    assert out.dtype == q.dtype
    ap.assert_attention(out, q, k, v, is_causal=True, profile=profile)


def test_what_cannot_be_done_is_refused():
    q, k, v = inputs()
    with pytest.raises(ValueError, match="backend 'flash' does not support"):
        ap.attention(q.double(), k.double(), v.double())
    with pytest.raises(ValueError, match="unknown backend 'flsh'"):
        ap.attention(q, k, v, backend="flsh")


Q, K, V = inputs()


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("q", Q[0], ValueError),
        ("q", Q[:, :, :0], ValueError),
        ("q", [1.0], TypeError),
        ("q", Q.int(), ValueError),
        ("q", Q.to(torch.float8_e4m3fnuz), TypeError),
        ("q", Q.to("meta"), ValueError),
        ("k", K[..., :8], ValueError),
        ("k", K.half(), ValueError),
        ("k", np.zeros(K.shape, np.complex64), TypeError),
        ("v", V[:, :, :5], ValueError),
        ("v", None, TypeError),
        ("out", Q.transpose(1, 2), ValueError),
        ("out", Q > 0, TypeError),
        ("lse", torch.zeros(3), ValueError),
        ("attn_mask", torch.ones(3, 3, dtype=torch.bool), ValueError),
        ("attn_mask", torch.ones(56, dtype=torch.int64), TypeError),
        ("mask_mod", 3, TypeError),
        ("mask_mod", "q_idx >=", ValueError),
        ("mask_mod", lambda q_idx, kv_idx: q_idx >= kv_idx, TypeError),
        ("mask_mod", lambda b, h, q_idx, kv_idx: q_idx - kv_idx, TypeError),
        ("mask_mod", lambda b, h, q_idx, kv_idx: torch.ones(8, dtype=torch.bool)[kv_idx], ValueError),
        ("sinks", torch.zeros(3), ValueError),
        ("alibi_slopes", torch.zeros(3), ValueError),
        ("scale", "big", TypeError),
        ("scale", float("nan"), ValueError),
        ("softcap", -1, ValueError),
        ("is_causal", "bottom-right", TypeError),
        ("is_causal", Q, TypeError),
        ("enable_gqa", False, ValueError),
        ("layout", "bdhs", ValueError),
        ("layout", "bshd", ValueError),
        ("profile", "fussed", ValueError),
        ("sample_rows", 0, ValueError),
        ("sample_rows", 0.1, TypeError),
    ],
)
def test_a_bad_argument_is_named(name, value, error):
    with pytest.raises(error, match=rf"(^|: |unknown |with |unless ){name}\b"):
        ap.check(**{"out": Q, "q": Q, "k": K, "v": V, name: value})


def test_a_report_survives_files_and_pickling(tmp_path):
    report = ap.check(Q, Q, K, V)
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    assert str(ap.Report.from_dict(report.to_dict())) == str(pickle.loads(pickle.dumps(report))) == str(report)
    with pytest.raises(ValueError, match=r"must end in .*\.json"):
        report.save(tmp_path / "report.doc")
    with pytest.raises(ValueError, match="missing"):
        report.save(tmp_path / "missing" / "report.json")


INTERRUPTED_CALL = """
import os, signal, threading, time
import attnparity as ap, numpy as np

def interrupt():  # It can only run while the call has released the GIL.
    while time.process_time() < started + 0.5:
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.broadcast_to(np.ones(16, np.float16), (1, 1, 1 << 20, 16))
started = time.process_time()
threading.Thread(target=interrupt).start()
try:
    ap.reference(x, x, x[..., :1])
except KeyboardInterrupt:
    print("then", ap.reference(x[:, :, :300], x[:, :, :8], x[:, :, :8]).mean())
"""


def test_ctrl_c_stops_a_pass_over_a_trillion_pairs():
    run = subprocess.run([sys.executable, "-c", INTERRUPTED_CALL], capture_output=True, text=True, timeout=120)
    assert run.stdout == "then 1.0\n", run.stderr


def test_the_package_and_its_program_need_neither_torch_nor_numpy(tmp_path):
    code = "import sys; sys.modules.update(torch=None, numpy=None); from attnparity.__main__ import main; main()"
    listed = subprocess.run([sys.executable, "-c", code, "list"], cwd=tmp_path, capture_output=True, text=True)
    assert listed.returncode == 0, listed.stderr
    assert "flex-vs-sdpa" in listed.stdout
