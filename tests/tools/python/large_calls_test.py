"""What changes on large calls, where work is spared, and with the threads that PyTorch lends."""

import functools
import subprocess
import sys
from unittest import mock

import attnparity as ap
import torch
from materials import seeded
from torch.nn.functional import scaled_dot_product_attention as sdpa


def inputs(batch, heads, kv_heads, q_len, kv_len, dim):
    shapes = [(batch, heads, q_len, dim), *[(batch, kv_heads, kv_len, dim)] * 2]
    return seeded(*shapes)


def result_of(out, *qkv):
    return ap.check(out, *qkv).to_dict()["results"][0]


def test_a_long_cache_gets_its_cause():
    q, k, v = inputs(1, 2, 2, 1, 40_000, 64)
    q *= 3
    assert result_of(sdpa(q, k, v), q, k, v)["verdict"] == "pass"
    assert result_of(sdpa(q, k, v, scale=0.13), q, k, v)["causes"][0]["id"] == "wrong-scale"
    lost = result_of(sdpa(q, k, v, attn_mask=(torch.arange(40_000) // 128 != 9)[None]), q, k, v)
    assert lost["causes"][0]["text"] == "The softmax loses keys 1152-1279."
    halves = [sdpa(q, k[:, :, part], v[:, :, part]).float() for part in (slice(20_000), slice(20_000, None))]
    assert result_of((sum(halves) / 2).bfloat16(), q, k, v)["causes"][0]["id"] in ("split-merge", "wrong-keys")


def test_what_was_not_sought_on_a_long_cache_is_said():
    q, k, v = inputs(1, 2, 2, 1, 40_000, 64)
    out = sdpa(q, k, v)
    out[0, 1, 0, 3] += 0.01
    text = ap.check(out, q, k, v).details()
    assert "FAIL" in text
    assert "were not all tried" in " ".join(text.split())
    assert "takes long on over 32,768 keys" in " ".join(text.split())


def test_coarser_rounding_is_found_in_one_sequence_and_must_hold_in_all():
    q, k, v = inputs(24, 16, 16, 1, 1024, 64)
    out = ((q @ k.mT) * 0.125).float().softmax(-1).bfloat16() @ v
    assert result_of(out, q, k, v)["reason"].startswith("Less precise, not wrong")
    q[7] *= 8  # Its rounded scores are the worst error, and another sequence has a smaller one that is no rounding.
    out[7] = ((q[7] @ k[7].mT) * 0.125).float().softmax(-1).bfloat16() @ v[7]
    assert result_of(out, q, k, v)["reason"].startswith("Less precise, not wrong")
    out[8, 0] *= 1.02
    result = result_of(out, q, k, v)
    assert result["stats"]["worst"]["index"][0] == 7
    assert not result["reason"].startswith("Less precise")


def test_sites_that_only_some_heads_show_are_all_found():
    q, k, v = inputs(1, 4, 4, 512, 2000, 128)
    q *= torch.tensor([0.1, 1, 3, 10])[:, None, None]
    top, total, out = torch.full((1, 4, 512, 1), -1e30), 0, 0
    for scores, values in zip((q.float() @ k.float().mT * 128**-0.5).split(128, -1), v.split(128, -2), strict=True):
        before, top = top, torch.maximum(top, scores.amax(-1, keepdim=True))
        p, rescale = (scores - top).exp(), (before - top).exp()
        total = (total * rescale + p.sum(-1, keepdim=True)).bfloat16().float()
        out = out * rescale + p.bfloat16().float() @ values.float()
    assert result_of((out / total).bfloat16(), q, k, v)["reason"].startswith("Less precise, not wrong")


def test_a_long_eager_call_is_read_by_its_last_queries_or_else_whole():
    from transformers import LlamaConfig, LlamaModel
    from transformers.models.llama import modeling_llama

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaModel(LlamaConfig(vocab_size=9, attn_implementation="eager", **sizes)).eval()
    plain = modeling_llama.eager_attention_forward
    far = torch.ones(200, 200).tril(-100) * -1e30

    @functools.wraps(plain)
    def windowed(module, q, k, v, mask, **keywords):
        return plain(module, q, k, v, mask + far[-q.shape[2] :], **keywords)

    @functools.wraps(plain)
    def only_square(module, q, k, v, mask, **keywords):
        return plain(module, q.view(k.shape), k, v, mask, **keywords)

    for function, verdict in ((plain, "pass"), (windowed, "inconclusive"), (only_square, "pass")):
        with (
            mock.patch.object(modeling_llama, "eager_attention_forward", function),
            torch.no_grad(),
            ap.watch() as calls,
        ):
            model(torch.arange(200)[None] % 9)
        assert calls.report.verdict == verdict


def test_the_report_is_the_same_on_borrowed_threads_on_our_own_and_after_a_fork():
    program = """
import os, torch, attnparity as ap
from attnparity import _core
q, k, v = torch.randn(3, 1, 3, 700, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
outs = [torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=scale) for scale in (None, 0.126)]
def reports(ours, torchs):
    _core.set_thread_count(ours)
    torch.set_num_threads(torchs)
    return [ap.check(out, q, k, v).to_dict() for out in outs]
alone = reports(1, 1)
assert [report["verdict"] for report in alone] == ["pass", "fail"]
assert reports(3, 3) == alone
threads = len(os.listdir("/proc/self/task"))
assert reports(3, 1) == alone
assert len(os.listdir("/proc/self/task")) > threads, "the first did not run on borrowed threads"
torch.set_num_threads(3)
if (child := os.fork()) == 0:
    os._exit(reports(3, 3) != alone)
assert os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
