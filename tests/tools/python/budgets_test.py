"""Terms of the budget that must be wide enough for an honest kernel, and yet hide no fault."""

import attnparity as ap
import pytest
import torch
from rounding_kernel import attention, inputs, truncated_sums

KEYS = list(range(1536))
ORDERS = {"forwards": [KEYS], "backwards": [KEYS[::-1]], "splits": [KEYS[:512], KEYS[512:]]}


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("order", ORDERS)
def test_fp32_sums_may_be_cut_towards_zero_unless_the_profile_is_exact(order, offset):
    tensors = inputs(16, len(KEYS), dtype=torch.float32, logits=3, offset=offset)
    out = truncated_sums(*tensors, ORDERS[order])
    assert ap.check(out, *tensors).verdict == "pass"
    if offset:
        assert "cut towards 0" in ap.check(out, *tensors).to_dict()["results"][0]["remarks"][0]
        assert 'profile="exact+truncated-sums"' in str(ap.check(out, *tensors, profile="exact"))


def test_an_error_as_large_as_truncation_fails_in_any_other_direction():
    tensors = inputs(16, len(KEYS), dtype=torch.float32, offset=3)
    right = attention(*tensors)
    error = truncated_sums(*tensors, [KEYS]) - right
    signs = torch.randint(2, error.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
    assert ap.check(right - error, *tensors).verdict == "fail"
    assert ap.check(right + signs * error, *tensors).verdict == "fail"


@pytest.mark.parametrize("value", [0.1, 1 / 3, 0.7])
def test_equal_terms_that_all_round_one_way_are_honest(value):
    q, k, v = torch.zeros(1, 1, 2, 16), torch.zeros(1, 1, 20000, 16), torch.full((1, 1, 20000, 16), value)
    out = torch.from_numpy(v.numpy().cumsum(2, dtype="float32")[:, :, -1:] / 20000).expand(q.shape)
    assert ap.check(out, q, k, v, profile="exact").verdict == "pass"


def test_a_merge_that_cancels_is_honest():
    q, k, v = inputs(64, 64, dtype=torch.float32, logits=12)
    v[:, :, :32] *= 100
    s = q @ k.mT / 8
    a, b = (s[..., keys].softmax(-1) @ v[:, :, keys] for keys in (slice(32), slice(32, None)))
    share = torch.sigmoid(s[..., 32:].logsumexp(-1, True) - s[..., :32].logsumexp(-1, True))
    assert ap.check(a - share * (a - b), q, k, v).verdict == "pass"


def test_an_approximate_tanh_passes_and_does_not_hide_rounded_scores():
    tensors = inputs(dtype=torch.float16, logits=4)
    cap = 30.0
    rough = attention(*tensors, softcap=cap, edit=lambda s: s * (1 + 2**-11 * torch.sin(40 * s)))
    assert ap.check(rough, *tensors, softcap=cap).verdict == "pass"
    assert ap.check(attention(*tensors, softcap=cap, rounds=["scaled"]), *tensors, softcap=cap).verdict == "fail"


@pytest.mark.parametrize(("keys", "place", "gap"), [(1024, 512, 15), (1024, 0, 15), (256, 0, 13), (2048, 700, 11)])
def test_equal_weights_that_underflow_in_only_some_tiles_are_honest(keys, place, gap):
    q, k, v = inputs(4, keys, dim=16, dtype=torch.float16, heads=1)
    k, v = k[:, :, torch.arange(keys) % 3], 1 + v / 100
    v[:, :, keys // 2 :] *= -1
    q[..., 0], k[..., 0] = 4, 0
    k[:, :, place], v[:, :, place] = 0, 0
    k[:, :, place, 0] = gap
    for out in attention(q, k, v), attention(q, k.flip(2), v.flip(2)), attention(q, k, v, splits=4):
        assert ap.check(out, q, k, v).verdict == "pass"


def test_an_lse_that_is_rounded_before_a_sink_joins_it_fits_that_site():
    q, k, v = inputs(dtype=torch.float16, logits=3)
    terms = {"sinks": torch.tensor([5.0, 7.0])}
    lse = torch.logaddexp((q.float() @ k.float().mT / 8).logsumexp(-1).half().float(), terms["sinks"][:, None])
    out = attention(q, k, v, **terms, rounds=["sinks"])
    assert ap.check(out, q, k, v, lse=lse, **terms, profile="fused+rounded-sinks").verdict == "pass"


@pytest.mark.parametrize("sink", [8.0, 12.0])
def test_an_fp16_sink_hides_no_wrong_scale(sink):
    q, k, v = inputs(dtype=torch.float16)
    sinks = torch.full((2,), sink)
    s = q.float() @ k.float().mT / 8

    def kernel(s):
        """The sink is in the maximum, so the weights are small when they are rounded."""
        p = (s - sink).exp()
        return (p.half().float() @ v.float() / (1 + p.sum(-1, keepdim=True))).half()

    assert ap.check(kernel(s), q, k, v, sinks=sinks).verdict == "pass"
    assert ap.check(kernel(s * (1 + 2 ** (sink - 18))), q, k, v, sinks=sinks).verdict == "fail"
