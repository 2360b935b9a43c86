import attnparity as ap
import numpy as np
import pytest
import torch
from attnparity.masks import mask_mod as evaluation
from torch.nn.attention.flex_attention import BlockMask, and_masks, create_block_mask, create_mask
from torch.nn.functional import scaled_dot_product_attention as sdpa

B, H, L = 2, 2, 70
Q, K, V = torch.randn(3, B, H, L, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
DOCUMENT = torch.stack([torch.arange(L) // 30, torch.arange(L) // 45])
WINDOW = torch.tensor([9, 40])


def causal(b, h, q_idx, kv_idx):
    return q_idx >= kv_idx


def packed(b, h, q_idx, kv_idx):
    return (DOCUMENT[b, q_idx] == DOCUMENT[b][kv_idx]) & ((q_idx - kv_idx).abs() < WINDOW[h]) & ~(kv_idx > q_idx)


def packed_with_branches(b, h, q_idx, kv_idx):
    if DOCUMENT[b, q_idx] != DOCUMENT[b, kv_idx]:
        return False
    return 0 <= q_idx - kv_idx < WINDOW[h]


def packed_in_numpy(b, h, q_idx, kv_idx):
    document, distance = DOCUMENT.numpy(), q_idx - kv_idx
    return np.equal(document[b, q_idx], document[b, kv_idx]) & (distance >= 0) & (distance < WINDOW.numpy()[h])


def dense(mask_mod):
    return create_mask(mask_mod, B, H, L, L, "cpu")


def block_mask(mask_mod, block_size=16):
    return create_block_mask(mask_mod, B, H, L, L, "cpu", BLOCK_SIZE=block_size)


def additive(visible, hidden=-torch.inf):
    return torch.zeros(visible.shape, dtype=torch.bfloat16).masked_fill(~visible, hidden)


def exact(visible):
    return sdpa(Q.double(), K.double(), V.double(), attn_mask=visible)


def assert_means(visible, **masks):
    torch.testing.assert_close(ap.reference(Q, K, V, **masks), exact(visible), rtol=0, atol=1e-13)
    ap.assert_attention(exact(visible).bfloat16(), Q, K, V, **masks)
    assert ap.check(exact(None).bfloat16(), Q, K, V, **masks).verdict == "fail"


PACKED = dense(packed)
EXPRESSION = "(mask[b, q_idx] == mask[b, kv_idx]) & sliding_window(window[h])"


@pytest.mark.parametrize(
    "masks",
    [
        {"mask_mod": packed},
        {"mask_mod": and_masks(packed, causal)},
        {"mask_mod": packed_with_branches},
        {"mask_mod": packed_in_numpy},
        {"mask_mod": EXPRESSION, "mask_tensors": {"mask": DOCUMENT, "window": WINDOW}},
        {"block_mask": block_mask(packed)},
        {"attn_mask": block_mask(packed, (32, 16))},
        {"mask_mod": block_mask(packed, 128)},
        {"attn_mask": PACKED},
        {"attn_mask": PACKED | PACKED.mT, "is_causal": True},
        {"attn_mask": additive(PACKED)},
        {"attn_mask": additive(PACKED, torch.finfo(torch.bfloat16).min)},
        {"mask_mod": packed, "attn_mask": additive(PACKED), "block_mask": block_mask(packed)},
    ],
)
def test_every_form_of_one_mask(masks):
    assert_means(PACKED, **masks)


@pytest.mark.parametrize(
    "mask_mod",
    [
        "(q_idx >= kv_idx) | (kv_idx == 50)",
        lambda b, h, q_idx, kv_idx: q_idx >= kv_idx or kv_idx == 50,
        lambda b, h, q_idx, kv_idx: (q_idx >= kv_idx) | (kv_idx - 1 in {49}),
        lambda b, h, q_idx, kv_idx: (q_idx >= kv_idx) | np.any(np.equal(kv_idx, 50)),
        lambda b, h, q_idx, kv_idx: (q_idx >= kv_idx) | (kv_idx == WINDOW[1] + 10 + DOCUMENT[0, q_idx * 0]),
        lambda b, h, q_idx, kv_idx: q_idx >= kv_idx or (kv_idx ^ 50).bit_length() == 0,
        lambda b, h, q_idx, kv_idx: (q_idx - kv_idx).ge(0) or kv_idx == 50,
    ],
)
@pytest.mark.filterwarnings("ignore:__array_wrap__")  # NumPy, on being tried with tensors.
def test_a_function_means_what_it_says_of_single_indices(mask_mod):
    assert_means(dense(causal) | (torch.arange(L) == 50), mask_mod=mask_mod)


def test_a_function_is_evaluated_in_bounded_pieces(monkeypatch):
    calls = []
    monkeypatch.setattr(evaluation, "_PIECE_PAIRS", 20 * L)

    def untraceable(b, h, q_idx, kv_idx):
        calls.append(np.asarray(q_idx - kv_idx).size)
        return np.greater_equal(q_idx, kv_idx)

    assert_means(dense(causal), mask_mod=untraceable)
    assert max(calls) == 20 * L
    assert len(calls) < L * L
    assert_means(PACKED, mask_mod=packed_in_numpy)


def test_a_bias_adds_to_a_mask_mod_and_a_padding_mask_broadcasts():
    bias = torch.linspace(0, 2, L).double()
    assert_means(additive(PACKED) + bias, mask_mod=packed, attn_mask=bias)
    assert_means(additive(PACKED) + bias, attn_mask=additive(PACKED) + bias)
    assert_means(PACKED.double(), attn_mask=PACKED.float())
    padding = (DOCUMENT == 0)[:, None, None]
    assert_means(padding, attn_mask=padding)
    assert_means(padding, mask_mod=lambda b, h, q_idx, kv_idx: DOCUMENT[b, kv_idx] == 0)


@pytest.mark.parametrize("form", [lambda visible: visible, additive, lambda visible: additive(visible) + 1])
def test_a_dense_mask_is_audited_against_the_mask_mod(form):
    changed = PACKED.clone()
    changed[1, 0, 3, 60] = True
    report = ap.check(exact(PACKED).bfloat16(), Q, K, V, mask_mod=packed, attn_mask=form(changed))
    assert report.verdict == "fail"
    assert [result["verdict"] for result in report.to_dict()["results"]] == ["pass"]
    assert "[1,0,3,60]" in str(report).replace("(", "[").replace(")", "]").replace(" ", "")
    with pytest.raises(ValueError, match=r"mask_mod and attn_mask must agree.*\(1, 0, 3, 60\)"):
        ap.reference(Q, K, V, mask_mod=packed, attn_mask=form(changed))


def test_a_stale_block_mask_shows():
    document = torch.arange(L) // 32

    def same_document(b, h, q_idx, kv_idx):
        return document[q_idx] == document[kv_idx]

    stale = block_mask(same_document)
    before = dense(same_document)
    document.copy_(torch.arange(L) // 20)
    after = dense(same_document)
    in_partial_block = (torch.arange(L)[:, None] >= 64) & (torch.arange(L) >= 64)
    executed = torch.where(in_partial_block, after, before)

    assert_means(executed, block_mask=stale)
    assert "may be stale" in str(ap.check(exact(executed).bfloat16(), Q, K, V, block_mask=stale))
    assert ap.check(exact(after).bfloat16(), Q, K, V, mask_mod=same_document, block_mask=stale).verdict == "fail"
    assert "stale" not in str(ap.check(exact(after).bfloat16(), Q, K, V, block_mask=block_mask(same_document)))


def test_block_lists_written_by_hand():
    def listing(*blocks):
        counts, indices = torch.full((1, 1, 3), 2, dtype=torch.int32), torch.tensor([[[blocks] * 3]], dtype=torch.int32)
        return BlockMask.from_kv_blocks(counts, indices, BLOCK_SIZE=32, seq_lengths=(L, L))

    assert_means(torch.arange(L)[None] // 32 != 1, block_mask=listing(2, 0, 1))
    with pytest.raises(ValueError, match="block_mask lists a block twice"):
        ap.reference(Q, K, V, block_mask=listing(0, 0, 1))
    with pytest.raises(ValueError, match="block_mask must be a BlockMask for"):
        ap.reference(Q[:, :, :5], K, V, block_mask=listing(2, 0, 1))
