"""Tensors that lie on a GPU. Each test is skipped without one, or without its library."""

import attnparity as ap
import numpy as np
import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and a PyTorch with CUDA")


def seeded(count, length=200, dtype=torch.bfloat16):
    return torch.randn(count, 2, 4, length, 64, generator=torch.Generator().manual_seed(0)).to("cuda", dtype)


def test_sdpa_passes_with_its_gradients_and_fails_under_another_scale():
    *inputs, dout = seeded(4)
    inputs = [x.clone().requires_grad_() for x in inputs]
    out = sdpa(*inputs, is_causal=True)
    ap.assert_attention(out, *inputs, is_causal=True, dout=dout, grads=torch.autograd.grad(out, inputs, dout))
    assert ap.check(out, *inputs, is_causal=True, scale=0.13).verdict == "fail"


def test_results_and_gradients_come_back_on_the_gpu():
    *inputs, dout = seeded(4)
    inputs = [x.clone().requires_grad_() for x in inputs]
    out = ap.attention(*inputs, is_causal=True)
    grads = torch.autograd.grad(out, inputs, dout)
    assert all(x.is_cuda for x in (out, ap.reference(*inputs), *grads))
    ap.assert_attention(out, *inputs, is_causal=True, dout=dout, grads=grads)


def test_compiled_flex_attention_is_judged_by_a_mask_mod_with_tensors_on_the_gpu():
    q, k, v = seeded(3, length=300)
    document = torch.arange(384, device="cuda") // 70

    def same_document(b, h, q_idx, kv_idx):
        return (document[q_idx] == document[kv_idx]) & (q_idx >= kv_idx)

    block_mask = create_block_mask(same_document, None, None, 300, 300, device="cuda")
    out = torch.compile(flex_attention)(q, k, v, block_mask=block_mask)
    ap.assert_attention(out, q, k, v, mask_mod=same_document, block_mask=block_mask)
    assert ap.check(out, q, k, v, is_causal=True).verdict == "fail"


def test_the_gate_runs_a_function_on_the_gpu():
    report = ap.gate(sdpa, device="cuda", case="plain/bf16/d64/*")
    assert report, report
    assert report.to_dict()["results"][0]["device"] == f"cuda:{torch.cuda.get_device_name()}"


def test_cupy():
    cupy = pytest.importorskip("cupy")
    tensors = seeded(3, dtype=torch.float16)
    q, k, v = (cupy.from_dlpack(x) for x in tensors)
    ap.assert_attention(cupy.from_dlpack(sdpa(*tensors)), q, k, v)
    assert ap.check(cupy.from_dlpack(sdpa(*tensors)), q, k, v, is_causal=True).verdict == "fail"
    exact = ap.reference(q, k, v)
    assert isinstance(exact, cupy.ndarray)
    assert np.array_equal(exact.get(), ap.reference(*tensors).cpu().numpy())


def test_jax():
    jax = pytest.importorskip("jax")
    q, k, v = jax.random.normal(jax.random.key(0), (3, 2, 256, 4, 64), "bfloat16")
    out = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    ap.assert_attention(out, q, k, v, is_causal=True, layout="bshd")
    assert ap.check(out, q, k, v, layout="bshd").verdict == "fail"
    exact = ap.reference(q, k, v, layout="bshd")
    assert isinstance(exact, jax.Array)
    assert exact.dtype == "float64" and exact.devices() == q.devices()
