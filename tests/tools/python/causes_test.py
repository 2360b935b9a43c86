"""Causes and places, for mistakes that are made in PyTorch."""

import math

import attnparity as ap
import pytest
import torch
from materials import seeded


def inputs(heads=2, queries=40, keys=300, dim=32, dtype=torch.float16, kv_heads=None):
    sizes = [(heads, queries), (kv_heads or heads, keys), (kv_heads or heads, keys)]
    return seeded(*((1, *size, dim) for size in sizes), dtype=dtype, seed=5)


def scores_of(q, k):
    return q.double() @ k.double().mT / q.shape[-1] ** 0.5


def attend(scores, v, factors=None):
    """`factors` multiply the weights: a mask is one kind."""
    scores = scores if factors is None else scores + factors.double().log()
    return (scores.softmax(-1) @ v.double()).to(v.dtype)


def band(queries, keys, back=math.inf, ahead=0):
    """Aligned bottom-right."""
    distance = torch.arange(queries)[:, None] + keys - queries - torch.arange(keys)
    return (distance >= -ahead) & (distance <= back)


def failure(*args, **options):
    return next(result for result in ap.check(*args, **options).to_dict()["results"] if result["verdict"] == "fail")


def ids(result):
    return [cause["id"] for cause in result["causes"]]


def tags(result):
    return [remark["tag"] for remark in result["remark_tags"]]


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize(("factor", "deed"), [(0, "loses"), (2, "counts twice"), (0.5, "multiplies by 0.5")])
def test_a_run_of_keys_is_named(queries, factor, deed):
    q, k, v = inputs(queries=queries)
    factors = torch.ones(300)
    factors[101:118] = factor
    result = failure(attend(scores_of(q, k), v, factors), q, k, v)
    assert ids(result) == ["wrong-keys"] and result["where"]["keys"] == [[101, 117]]
    assert deed in result["causes"][0]["text"] and "keys 101-117" in result["causes"][0]["text"]


def test_two_runs_and_a_leak_are_named():
    q, k, v = inputs()
    asked, used = torch.ones(2, 40, 300, dtype=torch.bool)
    asked[:, 250:], used[:, 262:], used[:, 32:48] = False, False, False
    result = failure(attend(scores_of(q, k), v, used), q, k, v, attn_mask=asked)
    assert result["where"]["keys"] == [[32, 47], [250, 261]]


def test_keys_are_named_by_their_distance_from_the_query():
    q, k, v = inputs(queries=300)
    used = band(300, 300) & ~band(300, 300, back=23, ahead=-20)
    result = failure(attend(scores_of(q, k), v, used), q, k, v, is_causal=True)
    assert "from n-23 to n-20" in result["causes"][0]["text"]


def test_keys_lost_in_one_head_are_placed_and_read_back():
    q, k, v = inputs(heads=4)
    used = torch.ones(4, 40, 300)
    used[2, 16:32, 64:128] = 0
    report = ap.check(attend(scores_of(q, k), v, used), q, k, v)
    where = {"batches": [[0, 0]], "heads": [[2, 2]], "rows": [[16, 31]], "channels": [[0, 31]], "keys": [[64, 127]]}
    assert ap.Report.from_dict(report.to_dict()).to_dict()["results"][0]["where"] == where


def test_a_pass_has_no_place():
    q, k, v = inputs()
    assert "where" not in ap.check(attend(scores_of(q, k), v), q, k, v).to_dict()["results"][0]


@pytest.mark.parametrize("stale", ["k", "v", "kv"])
def test_a_stale_page_is_placed(stale):
    q, k, v = inputs()
    read = {"k": k.clone(), "v": v.clone()}
    for name in stale:
        read[name][:, :, 160:176] = torch.randn(2, 16, 32, generator=torch.Generator().manual_seed(ord(name)))
    result = failure(attend(scores_of(q, read["k"]), read["v"]), q, k, v)
    assert result["where"]["keys"] == [[160, 175]] and set(ids(result)) <= {"wrong-keys"}


def test_noise_names_no_keys():
    q, k, v = inputs()
    out = attend(scores_of(q, k), v)
    result = failure(out + 0.01 * torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).half(), q, k, v)
    assert ids(result) == [] and "keys" not in result["where"] and "partial-cause" not in tags(result)


def test_two_faults_are_named_together():
    q, k, v = inputs()
    result = failure(attend(1.3 * scores_of(q, k), v, band(40, 300, ahead=1)), q, k, v, attn_mask=band(40, 300))
    assert sorted(ids(result)) == ["mask-off-by-one", "wrong-scale"] and "joint-causes" in tags(result)


@pytest.mark.parametrize("tokens", [6, 24])
def test_heads_taken_for_tokens(tokens):
    q, k, v = inputs(heads=6, queries=tokens, keys=tokens)
    out = attend(scores_of(q.transpose(1, 2), k.transpose(1, 2)), v.transpose(1, 2)).transpose(1, 2)
    assert ids(failure(out, q, k, v))[0] == "layout"


def test_products_that_overflow_fp16():
    q, k, v = inputs()
    q, k = 60 * q, 90 * k
    dots = q.double() @ k.double().mT
    overflowed = torch.where(dots.half().isinf(), dots.half().double(), dots)
    assert ids(failure(attend(overflowed / 32**0.5, v), q, k, v))[0] == "overflow"


def test_a_softcap_after_the_mask():
    q, k, v = inputs(queries=100, keys=100)
    capped = 5 * torch.tanh(scores_of(q, k).masked_fill(~band(100, 100), -math.inf) / 5)
    (cause, *_) = failure(attend(capped, v), q, k, v, is_causal=True, softcap=5.0)["causes"]
    assert cause["id"] == "softcap" and "after the mask" in cause["text"]


def test_a_mask_made_for_other_positions():
    q, k, v = inputs()
    out = attend(scores_of(q, k), v, band(40, 300, back=64 + 19, ahead=-19))
    (cause, *_) = failure(out, q, k, v, attn_mask=band(40, 300, back=64))["causes"]
    assert cause["id"] == "mask-shifted" and "19 keys too early" in cause["text"]


def test_an_lse_that_is_offset():
    q, k, v = inputs()
    scores = scores_of(q, k)
    result = failure(attend(scores, v), q, k, v, lse=(scores.logsumexp(-1) + math.log(256)).float())
    assert (result["tensor"], ids(result)) == ("lse", ["lse-offset"]) and "+5.545" in result["causes"][0]["text"]


@pytest.mark.parametrize("seam", [77, 256])
def test_unequal_splits_merged_in_base_2(seam):
    q, k, v = inputs()
    scores = scores_of(q, k)
    parts = (slice(seam), slice(seam, None))
    shares = (torch.stack([scores[..., keys].logsumexp(-1) for keys in parts]) / math.log(2)).softmax(0)
    outs = torch.stack([scores[..., keys].softmax(-1) @ v[:, :, keys].double() for keys in parts])
    assert ids(failure((shares[..., None] * outs).sum(0).half(), q, k, v))[0] == "split-merge"


def test_an_output_that_is_rounded_after_every_key():
    q, k, v = inputs(heads=8, queries=1, keys=1500, dim=64)
    scores = scores_of(q, k).float()
    tops = scores.cummax(-1).values
    running = torch.zeros_like(q)
    for j in range(1500):
        rescale = (tops[..., max(j - 1, 0)] - tops[..., j]).exp()[..., None]
        running = (running * rescale + (scores - tops)[..., j, None].exp() * v[:, :, j, None]).half()
    out = running / (scores - tops[..., -1:]).exp().sum(-1, keepdim=True)
    assert ids(failure(out.half(), q, k, v))[0] == "low-precision-accumulator"


def test_a_decode_that_stops_early_has_one_cause():
    q, k, v = inputs(heads=4, queries=1, keys=777, dim=128)
    result = failure(attend(scores_of(q, k), v, torch.arange(777) < 128), q, k, v)
    assert ids(result) == ["wrong-keys"] and result["where"]["keys"] == [[128, 776]]


def test_a_diagonal_beyond_the_keys_is_no_alignment():
    q, k, v = inputs()
    assert ids(failure(attend(scores_of(q, k), v), q, k, v, attn_mask=band(40, 300))) == ["mask-ignored"]


def test_a_decode_that_is_aligned_bottom_right_hides_nothing_and_is_named():
    q, k, v = inputs(queries=1)
    assert ids(failure(attend(scores_of(q, k), v), q, k, v, is_causal=True))[0] == "causal-alignment"


@pytest.mark.parametrize("tile", [32, 300])
def test_scores_that_are_multiplied_by_the_mask(tile):
    q, k, v = inputs(queries=300)
    tiles = torch.arange(300) // tile
    out = attend(scores_of(q, k) * band(300, 300), v, tiles[:, None] >= tiles)
    (cause,) = failure(out, q, k, v, is_causal=True)["causes"]
    assert cause["id"] == "finite-mask-value" and "set to 0," in cause["text"]


def test_a_free_number_gets_no_credit_for_fitting_the_noise():
    q, k, v = inputs(queries=8, keys=4099, dtype=torch.float32)
    k_padded, v_padded = (torch.nn.functional.pad(x, (0, 0, 0, 125)) for x in (k, v + 2))
    out = attend(scores_of(q, k_padded), v_padded) * (1 + 2**-22)
    assert ids(failure(out, q, k, v + 2))[:2] == ["tail-keys-admitted", "sink-count"]


def test_a_free_number_that_takes_up_little_of_a_faint_error_is_no_cause():
    q, k, v = inputs(heads=4, queries=47, keys=390, dim=64)
    slopes = 2.0 ** (-2.0 * torch.arange(1, 5))
    scores = scores_of(q, k) - slopes[:, None, None] * (torch.arange(343, 390)[:, None] - torch.arange(390)).abs()
    p = (scores - scores.amax(-1, keepdim=True)).exp()
    failed = 0
    for epsilon in (0.8e-3, 1e-3, 1.2e-3, 1.4e-3):
        out = (p.half().double() @ v.double() / (p.sum(-1, keepdim=True) + epsilon)).half()
        (result,) = ap.check(out, q, k, v, alibi_slopes=slopes).to_dict()["results"]
        failed += result["verdict"] == "fail"
        assert ids(result) == []
    assert failed > 0


def test_keys_that_the_worst_rows_do_not_see_are_fitted_too():
    q, k, v = inputs(queries=200, keys=200, dtype=torch.float32)
    asked = band(200, 200, back=30)
    factors = torch.ones(200)
    factors[[3, 60, 199]] = 2
    result = failure(attend(scores_of(q, k), v, asked * factors), q, k, v, attn_mask=asked)
    assert ids(result) == ["wrong-keys"] and result["where"]["keys"] == [[3, 3], [60, 60], [199, 199]]
