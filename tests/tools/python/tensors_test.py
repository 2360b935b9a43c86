"""Tensors and modes as PyTorch programs have them are read rightly, or refused by name."""

import subprocess
import sys

import attnparity as ap
import numpy as np
import pytest
import torch
from materials import seeded
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.testing._internal.two_tensor import TwoTensor


def inputs(leading=(2, 3), kv_leading=None, dtype=torch.bfloat16):
    shapes = [(*leading, 12, 16), *[(*(kv_leading or leading), 20, 16)] * 2]
    return [x.requires_grad_() for x in seeded(*shapes, dtype=dtype)]


def exact(q, k, v, *args, **options):
    return sdpa(q.double(), k.double(), v.double(), *args, **options)


@pytest.mark.parametrize(
    ("leading", "mask_leading"),
    [((), ()), ((3,), (3,)), ((2, 3, 4), (3, 1)), ((2, 3, 4), (2, 1, 4)), ((2, 1, 3, 2), ())],
)
def test_any_number_of_axes_that_sdpa_takes(leading, mask_leading):
    q, k, v = inputs(leading)
    mask = torch.rand(*mask_leading, 12, 20, generator=torch.Generator().manual_seed(1)) < 0.7
    expected = exact(q, k, v, mask)
    out, dout = expected.bfloat16(), q.detach()
    grads = torch.autograd.grad(out, (q, k, v), dout)
    lse = (q.double() @ k.double().mT / 4).masked_fill(~mask, -torch.inf).logsumexp(-1).float()
    ap.assert_attention(out, q, k, v, attn_mask=mask, lse=lse, dout=dout, grads=grads)
    assert ap.check(out, q, k, v, attn_mask=mask.flip(0)).verdict == "fail"
    ours = ap.reference(q, k, v, attn_mask=mask)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, (q, k, v), dout.double()), grads)


def test_groups_of_heads_on_an_axis_of_their_own():
    q, k, v = inputs((2, 3, 4), (2, 3, 1))
    ap.assert_attention(exact(q, k, v).bfloat16(), q, k, v)


def test_tokens_first_without_a_batch():
    q, k, v = inputs((3,))
    ap.assert_attention(*(x.transpose(0, 1) for x in (exact(q, k, v).bfloat16(), q, k, v)), layout="bshd")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast_the_inputs_are_what_it_makes_of_them(dtype):
    q, k, v = inputs(dtype=torch.float32)
    bias = torch.linspace(-30, 30, 20).expand(12, 20)
    with torch.autocast("cpu", dtype):
        out = sdpa(q, k, v.to(dtype), bias)
        dout = torch.ones_like(out)
        terms = {"attn_mask": bias, "profile": "torch-cpu"}
        ap.assert_attention(out, q, k, v.to(dtype), dout=dout, grads=torch.autograd.grad(out, (q, k, v), dout), **terms)
        assert ap.check(out, q, k, v, scale=0.3, **terms).verdict == "fail"
        ap.assert_attention(ap.attention(q, k, v), q, k, v)
        ap.assert_attention(exact(q, k, v).float(), q, k, v)  # A kernel that takes no notice of autocast.
    outside = ap.check(out, q, k, v, **terms)
    assert (outside.verdict, "autocast block" in outside.to_dict()["open"][0]["remedy"]) == ("inconclusive", True)


def test_autocast_does_not_change_the_cases_of_the_gate():
    with torch.autocast("cpu", torch.bfloat16):
        assert ap.gate(sdpa, case=["plain/fp32/d64/causal/*", "backward/plain/fp16/unmasked/*"])


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_another_default_device():
    q, k, v = (x.detach() for x in inputs())
    document = torch.arange(20) // 6

    def mask_mod(b, h, q_idx, kv_idx):
        return document[q_idx] == document[kv_idx]

    block_mask = create_block_mask(mask_mod, None, None, 12, 20, device="cpu")
    out = exact(q, k, v, document[:12, None] == document).bfloat16()
    with torch.device("meta"):
        ap.assert_attention(out, q, k, v, mask_mod=mask_mod, block_mask=block_mask)
        assert ap.gate(sdpa, case="one/bf16/*")

        def flex(q, k, v, block_mask=None):
            with q.device:
                return flex_attention(q, k, v, block_mask=block_mask)

        assert ap.gate(flex, case="plain/bf16/d64/causal/[dl]*", profile="eager", require_all=True)


@pytest.mark.parametrize(("bias", "diagonal"), [(causal_lower_right, 8), (causal_upper_left, 0)])
def test_a_causal_bias_means_its_mask(bias, diagonal):
    q, k, v = inputs()
    expected = exact(q, k, v, torch.ones(12, 20, dtype=torch.bool).tril(diagonal))
    torch.testing.assert_close(ap.reference(q, k, v, attn_mask=bias(12, 20)), expected)
    assert ap.check(exact(q, k, v).bfloat16(), q, k, v, attn_mask=bias(12, 20)).verdict == "fail"
    with pytest.raises(ValueError, match="attn_mask must be for 12 queries and 20 keys"):
        ap.reference(q, k, v, attn_mask=bias(12, 21))


class Doubled(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        return result.add_(result) if function is torch.matmul else result


class Marked(torch.Tensor):
    pass


def freed(x):
    x = x.clone()
    x.untyped_storage().resize_(8)
    return x


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda x: x.as_subclass(Doubled), "a Doubled"),
        (lambda x: TwoTensor(x, x), "a TwoTensor"),
        (lambda x: torch._subclasses.FakeTensorMode().from_tensor(x), "a FakeTensor"),
        (torch._to_functional_tensor, ""),
        (freed, "freed"),
        (lambda x: np.ma.masked_less(x.numpy(), 0), "masked"),
    ],
)
def test_what_is_not_plain_memory_is_refused_by_name(wrap, words):
    q, k, v = (x.detach() for x in inputs(dtype=torch.float32))
    with pytest.raises(ValueError, match=f"^out: .*{words}"):
        ap.check(wrap(q), q, k, v)


def test_what_only_marks_a_tensor_is_read():
    q, k, v = inputs()
    ap.assert_attention(exact(q, k, v).bfloat16().as_subclass(Marked), q, torch.nn.Parameter(k), v, softcap=0.0)
    zeros = torch._efficientzerotensor(q.shape, dtype=q.dtype)
    ap.assert_attention(exact(0 * q, k, v).bfloat16(), zeros, k, v)


DISTRIBUTED = """
import torch, attnparity as ap
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore
torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
q, k, v = torch.randn(3, 1, 2, 20, 16, generator=torch.Generator().manual_seed(0))
out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
mesh = init_device_mesh("cpu", (1,))
for result in (out, -out):
    print(ap.check(*(DTensor.from_local(x, mesh, [Shard(1)]) for x in (result, q, k, v))).verdict)
"""


def test_a_distributed_tensor_is_judged():
    process = subprocess.run([sys.executable, "-c", DISTRIBUTED], capture_output=True, text=True)
    assert process.stdout.split() == ["pass", "fail"], process.stderr
