"""Compiled FlexAttention under ap.emulate(). triton_test.py runs this file."""

import attnparity as ap
import pytest
import torch
from attnparity.emulating import inductor, triton_launcher
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

SMALL_TILES = dict.fromkeys(["BLOCK_M", "BLOCK_N", "BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"], 32)


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))


def causal(b, h, q_idx, kv_idx):
    return q_idx >= kv_idx


def test_both_passes_run_the_gpu_template_and_are_right(monkeypatch):
    launched, launch = [], triton_launcher.Launcher._launch

    def noting(self, *arguments):
        launched.append(self._metadata.name)
        launch(self, *arguments)

    monkeypatch.setattr(triton_launcher.Launcher, "_launch", noting)
    torch.manual_seed(0)
    q, k, v, dout = (torch.randn(1, 2, 130, 16).half().requires_grad_() for _ in range(4))
    with ap.emulate("sm80"):
        block_mask = create_block_mask(causal, None, None, 130, 130, device="cuda")
        out = torch.compile(flex_attention)(q, k, v, block_mask=block_mask, kernel_options=SMALL_TILES)
    out.backward(dout)  # It is compiled only now.
    assert ap.check(out, q, k, v, is_causal=True, dout=dout, grads=(q.grad, k.grad, v.grad))
    assert ["backward" in name for name in launched if name.startswith("triton_tem_")] == [False, True]
    with pytest.raises(NotImplementedError, match="backward on CPU"):
        flex_attention(q, k, v)


def refusal_of(case):
    torch.compiler.reset()
    report = ap.gate(torch.compile(flex_attention), device="host:sm80", convention="flex", case=case)
    (result,) = report.to_dict()["results"]
    assert result["verdict"] == "unsupported"
    return result["reason"]


def test_a_head_dim_that_the_template_refuses_is_unsupported():
    assert "at least 16" in refusal_of("far/bf16/dim-8")


def test_under_another_pytorch_it_is_unsupported_and_not_compiled_for_the_cpu(monkeypatch):
    monkeypatch.setattr(inductor, "_FITTING_TORCH", "1.0")
    assert "only under PyTorch 1.0" in refusal_of("one/bf16/one-token")
