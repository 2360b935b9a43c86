import attnparity as ap
import pytest
import torch
from materials import seeded
from reported import by_tensor, screen
from torch.nn.functional import scaled_dot_product_attention as sdpa


def tensors(dtype=torch.bfloat16, kv_batch=2):
    """q, k and v, which require grad, and a dout."""
    shapes = [(2, 4, 20, 64), (kv_batch, 2, 28, 64), (kv_batch, 2, 28, 64), (2, 4, 20, 64)]
    *inputs, dout = seeded(*shapes, dtype=dtype)
    return [tensor.requires_grad_() for tensor in inputs], dout


@pytest.mark.parametrize("layout", ["bhsd", "bshd", "sbhd"])
def test_pytorchs_gradients_pass_and_a_wrong_one_fails(layout):
    inputs, dout = tensors()
    out = sdpa(*inputs, is_causal=True, enable_gqa=True)
    grads = torch.autograd.grad(out, inputs, dout)
    order = ["bhsd".index(axis) for axis in layout]
    out, q, k, v, dout, dq, dk, dv = (tensor.permute(order) for tensor in (out, *inputs, dout, *grads))
    options = {"is_causal": True, "layout": layout, "profile": "torch-cpu", "dout": dout}
    ap.assert_attention(out, q, k, v, grads=(dq, dk, dv), **options)
    wrong = ap.check(out, q, k, v, grads=(dq, 1.1 * dk, None), **options)
    assert by_tensor(wrong) == {"out": "pass", "dq": "pass", "dk": "fail"}


def test_pytorchs_flash_kernel_is_judged_by_its_own_profile_where_autograd_shows_it():
    *inputs, dout = torch.randn(4, 1, 1, 700, 32, generator=torch.Generator().manual_seed(0)).bfloat16()
    inputs = [x.clone().requires_grad_() for x in inputs]
    out = sdpa(*inputs)
    dq, dk, dv = torch.autograd.grad(out, inputs, dout)

    def check(out, dv=dv, **options):
        return ap.check(out, *inputs, dout=dout, grads=(dq, dk, dv), **options)

    for known in (out, out.transpose(1, 2).contiguous().transpose(1, 2)):
        assert check(known).verdict == "pass" and "torch-cpu was used" in screen(check(known))
    for report in (check(out.detach()), check(out * 1), check(out, profile="fused")):
        assert report.verdict == "fail" and "Less precise, not wrong." in str(report)
    wrong = check(out, dv.flip(2))
    assert wrong.verdict == "fail" and "Less precise" not in str(wrong)


def test_a_row_that_cancels_is_judged_at_the_scale_of_its_tensor():
    *inputs, dout = torch.randn(4, 1, 2, 24, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    dout[:, :, 0] *= 64  # The first row sees one key, so its dQ is 0, whatever its dO.
    inputs = [x.clone().requires_grad_() for x in inputs]
    out = ap.attention(*inputs, is_causal=True, backend="eager")
    dq, _, _ = torch.autograd.grad(out, inputs, dout)
    options = {"is_causal": True, "profile": "eager", "dout": dout}
    assert ap.check(out, *inputs, grads=(dq, None, None), **options).verdict == "pass"
    assert ap.check(out, *inputs, grads=(1.1 * dq, None, None), **options).verdict == "fail"


@pytest.mark.parametrize(("backend", "profile"), [("flash", "fused"), ("math", "exact"), ("reference", "exact")])
def test_a_backend_has_gradients(backend, profile):
    inputs, dout = tensors()
    q, k, v, dout = (tensor.transpose(1, 2) for tensor in (*inputs, dout))
    options = {"is_causal": True, "layout": "bshd"}
    out = ap.attention(q, k, v, backend=backend, **options)
    report = ap.check(
        out, q, k, v, dout=dout, grads=torch.autograd.grad(out, (q, k, v), dout), profile=profile, **options
    )
    assert by_tensor(report) == dict.fromkeys(["out", "dq", "dk", "dv"], "pass")


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_the_reference_has_the_gradients_of_fp64_autograd_where_k_and_v_broadcast(dtype):
    inputs, dout = tensors(dtype, kv_batch=1)
    options = {"attn_mask": torch.linspace(-1, 1, 28).double().expand(20, 28), "scale": 0.2, "enable_gqa": True}
    expected = torch.autograd.grad(sdpa(*(x.double() for x in inputs), **options), inputs, dout.double())
    actual = torch.autograd.grad(ap.reference(*inputs, **options), inputs, dout.double())
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-12 if dtype == torch.float64 else 1e-6)


@pytest.mark.parametrize(("name", "size"), [("attn_mask", 28), ("sinks", 4), ("alibi_slopes", 4)])
def test_a_score_term_that_requires_grad_is_refused_by_a_backend(name, size):
    inputs, _ = tensors()
    term = torch.linspace(0.1, 0.5, size, requires_grad=True)
    out = ap.attention(*(tensor.detach() for tensor in inputs), **{name: term})
    with pytest.raises(NotImplementedError, match=f"^{name} requires grad"):
        out.sum().backward()


def test_a_tensor_that_changed_since_the_forward_pass_is_refused():
    inputs, _ = tensors()
    visible = torch.ones(28, dtype=torch.bool)
    out = ap.attention(*inputs, attn_mask=visible, backend="reference")
    visible[0] = False
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_gradients_that_cannot_be_judged_are_refused():
    (q, k, v), dout = tensors()
    for name, dout_given, grads in [
        ("grads", dout, None),
        ("grads", dout, (q, k)),
        ("grads", dout, (None, None, None)),
        ("dout", None, (q, k, v)),
        ("dout", dout.float(), (q, k, v)),
        ("dout", dout[:1], (q, k, v)),
        ("dk", dout, (q, q, v)),
        ("dv", dout, (q, k, "v")),
    ]:
        with pytest.raises((TypeError, ValueError), match=rf"(^|: ){name} must"):
            ap.check(q, q, k, v, dout=dout_given, grads=grads)
    with pytest.raises(ValueError, match=r"^dk cannot be judged, as k is broadcast"):
        ap.check(q, q, k[:1], v, dout=dout, grads=(q, k[:1], v))
