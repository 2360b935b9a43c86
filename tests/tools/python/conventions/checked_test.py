import copy
import functools
import inspect
import random

import attnparity as ap
import pytest
import torch
from attnparity.conventions import convention_for
from attnparity.live.seen import Kind, Seen
from library_kernels import CONVENTIONS, Kernels, ints
from torch.nn.functional import scaled_dot_product_attention as sdpa

HONEST = Kernels()


def randn(*shape, grad=False):
    generator = torch.Generator().manual_seed(sum(shape) + random.randrange(1000))
    return torch.randn(shape, generator=generator).bfloat16().requires_grad_(grad)


@pytest.fixture(autouse=True)
def _seeded():
    random.seed(0)
    torch.manual_seed(0)


def dense(grad=False):
    return randn(2, 9, 4, 32, grad=grad), randn(2, 40, 2, 32, grad=grad), randn(2, 40, 2, 32, grad=grad)


def packed(grad=False):
    """With tokens of padding after the last sequence."""
    inputs = randn(16, 4, 32, grad=grad), randn(70, 2, 32, grad=grad), randn(70, 2, 32, grad=grad)
    return *inputs, ints(0, 5, 5, 14), ints(0, 20, 27, 67), 9, 40


def test_a_call_is_returned_if_it_passes_and_raises_if_it_fails():
    inputs, keywords = dense(), {"causal": True, "window_size": (7, 0), "return_attn_probs": True}
    out, lse, _ = ap.checked(HONEST.fa2)(*inputs, **keywords)
    assert torch.equal(out, HONEST.fa2(*inputs, **keywords)[0]) and lse.shape == (2, 4, 9)
    with pytest.raises(AssertionError, match=r"In a call of fa2:\nFAIL"):
        ap.checked(Kernels("window-too-wide").fa2)(*inputs, **keywords)


def test_defaults_partials_and_inputs_by_keyword_are_read():
    q, k, v = dense()
    with pytest.raises(AssertionError, match="FAIL"):
        ap.checked(functools.partial(Kernels("other-diagonal").fa2, causal=True))(v=v, q=q, k=k)
    assert ap.checked(functools.partial(HONEST.fa2, causal=True))(v=v, q=q, k=k).shape == q.shape


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ap.checked(HONEST.fa3)(*dense(), attention_chunk=4), "does not know what attention_chunk does"),
        (lambda: ap.checked(HONEST.fa2_kvcache)(*dense(), rotary_cos=torch.ones(1)), "rotary_cos"),
        (lambda: ap.checked(HONEST.fa3)(*dense(), k_descale=torch.full((2, 2), 0.5)), "k_descale"),
        (lambda: ap.checked(HONEST.memory_efficient_attention)(*dense(), object()), "attn_bias"),
        (lambda: ap.checked(lambda q, k, v, window=None: q)(*dense(), window=3), "window"),
        (lambda: ap.checked(lambda q, k, v: None)(*dense()), "must return a tensor"),
        (lambda: ap.checked(HONEST.fa2_kvcache)(*dense(), *dense()[1:], cache_seqlens=39), "within the 40 slots"),
    ],
)
def test_a_call_that_cannot_be_judged_does_not_pass(call, words):
    with pytest.raises(AssertionError, match=f"cannot be judged .*{words}"):
        call()


@pytest.mark.parametrize("keywords", [{"fn": 3}, {"convention": "flash"}, {"profile": "fussed"}])
def test_a_bad_argument_is_named_at_once(keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        ap.checked(**{"fn": sdpa} | keywords)


def test_an_input_that_the_call_overwrites_is_judged_as_it_was():
    def in_place(q, k, v):
        return q.copy_(sdpa(q, k, v))

    q, k, v = (randn(1, 2, 9, 32) for _ in range(3))
    assert ap.checked(in_place)(q, k, v) is q


def test_padding_after_the_last_sequence_is_left_out_forward_and_backward():
    inputs = packed(grad=True)
    out, *_ = ap.checked(HONEST.fa2_varlen)(*inputs, causal=True, return_attn_probs=True)
    out.backward(randn(*out.shape))
    assert all(x.grad.any() for x in inputs[:3])
    with pytest.raises(AssertionError, match="FAIL"):
        ap.checked(Kernels("other-diagonal").fa2_varlen)(*packed(), causal=True)


def test_wrong_gradients_raise_in_the_backward_pass():
    def doubled_dk(q, k, v):
        return sdpa(q, 2 * k - k.detach(), v)

    x = randn(1, 2, 9, 32, grad=True)
    ap.checked(sdpa)(x, x, x).sum().backward()
    out = ap.checked(doubled_dk)(x, x, x)
    with pytest.raises(AssertionError, match="dk"):
        out.backward(randn(*out.shape))


def test_a_gradient_through_the_lse_gives_a_warning():
    def with_lse(q, k, v, softmax_scale=None, window_size=(-1, -1)):
        scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) * 32**-0.5
        return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v.float()).to(q.dtype), scores.logsumexp(-1)

    out, lse = ap.checked(with_lse)(*(randn(1, 9, 2, 32, grad=True) for _ in range(3)))
    with pytest.warns(UserWarning, match="through an LSE"):
        (out.sum() + lse.sum()).backward()


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"cache_seqlens": 30},
        {"cache_seqlens": ints(20, 31), "cache_leftpad": ints(3, 0)},
        {"cache_seqlens": ints(20, 31), "cache_batch_idx": ints(1, 0)},
        {"cache_seqlens": ints(20, 31), "block_table": ints([1], [0])},
    ],
)
def test_a_cache_is_read_with_and_without_new_tokens(keywords):
    fn, new = ap.checked(HONEST.fa2_kvcache), (randn(2, 9, 2, 32), randn(2, 9, 2, 32))
    assert fn(*dense(), causal=True, return_softmax_lse=True, **keywords)[1].shape == (2, 4, 9)
    if keywords:
        fn(*dense(), *new, causal=True, **keywords)
        with pytest.raises(AssertionError, match="FAIL"):
            ap.checked(Kernels("append-one-short").fa2_kvcache)(*dense(), *new, causal=True, **keywords)


def test_a_right_output_from_a_cache_that_was_not_appended_to_raises():
    def forgetful(q, k_cache, v_cache, k, v, cache_seqlens):
        return HONEST.fa2_kvcache(q, k_cache, v_cache.clone(), k, v, cache_seqlens=cache_seqlens)

    with pytest.raises(AssertionError, match="did not append its new tokens to v_cache"):
        ap.checked(forgetful)(*dense(), randn(2, 9, 2, 32), randn(2, 9, 2, 32), 20)


def test_only_the_pages_in_use_of_a_huge_pool_are_touched():
    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    def measured(*args, **kwargs):
        grown.append(resident_bytes() - before)
        return HONEST.unified_attention(*args, **kwargs)

    k, v = (torch.empty(1 << 20, 16, 2, 32, dtype=torch.bfloat16) for _ in range(2))
    table, q, grown = ints([1_000_000, 7, -1]), randn(3, 4, 32), []
    for pool in (k, v):
        pool[table[0, :2]] = randn(2, 16, 2, 32)
    arguments = (
        q,
        k,
        v,
        torch.empty_like(q),
        ints(0, 3),
        3,
        ints(20),
        20,
        0.2,
        True,
        (-1, -1),
        table,
        0,
        None,
        None,
        None,
    )
    before = resident_bytes()
    assert ap.checked(functools.wraps(HONEST.unified_attention)(measured))(*arguments) is None
    assert grown[0] < 1 << 27
    with pytest.raises(AssertionError, match="FAIL"):
        ap.checked(Kernels("pages-sorted").unified_attention)(*arguments)


@pytest.mark.parametrize(
    ("fn", "inputs", "keywords"),
    [
        (
            sdpa,
            lambda: [randn(2, 2, 70, 32, grad=True) for _ in range(3)],
            {"attn_mask": torch.arange(70.0).bfloat16() * -4},
        ),
        (HONEST.fa2, lambda: dense(grad=True), {"causal": True, "alibi_slopes": torch.full((4,), 4.0)}),
        (HONEST.fa2_varlen, lambda: packed(grad=True), {"causal": True}),
    ],
)
def test_dropout_is_judged_and_draws_what_it_would_have(fn, inputs, keywords):
    given, results = inputs(), []
    for each in (fn, ap.checked(fn)):
        torch.manual_seed(5)
        out = each(*given, dropout_p=0.25, **keywords)
        out.backward(torch.ones_like(out))
        results.append((out, torch.get_rng_state()))
    assert all(map(torch.equal, *results))


def test_wrong_dropout_raises():
    out = ap.checked(Kernels("backward-scales-by-p").fa2)(*dense(grad=True), dropout_p=0.25)
    with pytest.raises(AssertionError, match="FAIL"):
        out.backward(randn(*out.shape))

    def keeps_all(q, k, v, dropout_p):
        return (sdpa(q.float(), k.float(), v.float()) / (1 - dropout_p)).to(q.dtype)

    generator = torch.Generator()

    def with_own_generator(q, k, v, dropout_p):
        return sdpa(q, k, v) * (torch.rand(q.shape, generator=generator) > dropout_p)

    inputs = [randn(2, 2, 30, 32) for _ in range(3)]
    with pytest.raises(AssertionError, match=r"drops 0% of 3600 weights\. Either its dropout .* or its attention mask"):
        ap.checked(keeps_all)(*inputs, 0.25)
    with pytest.raises(AssertionError, match="does not draw its mask from the generator"):
        ap.checked(with_own_generator)(*inputs, 0.25)


def test_each_of_xformers_classes_is_read_as_it_materialises(attn_bias):
    def by_materialising(query, key, value, attn_bias=None, p=0.0):
        q, k, v = (x.flatten(2, -2)[0] for x in (query, key, value))
        bias = attn_bias.materialize((len(q), len(k)))
        return HONEST.one(q, k, v, None, bias=bias[0] if bias.ndim == 4 else bias)[0].to(q.dtype).reshape(query.shape)

    blocks, lengths = attn_bias.BlockDiagonalMask.from_seqlens([3, 6], [12, 20]), ([3, 6], 16, [7, 15])
    pages = ([3, 6], [7, 15], ints([2, 0], [3, 1]), 8)
    biases = [
        attn_bias.LowerTriangularMask(),
        attn_bias.LowerTriangularMaskWithTensorBias(randn(1, 4, 9, 32)),
        attn_bias.LowerTriangularFromBottomRightMask(),
        attn_bias.LowerTriangularFromBottomRightLocalAttentionMask(4),
        attn_bias.LocalAttentionFromBottomRightMask(3, 1),
        blocks,
        blocks.make_causal(),
        blocks.make_causal_from_bottomright(),
        blocks.make_local_attention(2),
        blocks.make_local_attention_from_bottomright(2),
        attn_bias.BlockDiagonalPaddedKeysMask.from_seqlens(*lengths),
        attn_bias.BlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens(*lengths),
        attn_bias.BlockDiagonalLocalAttentionPaddedKeysMask.from_seqlens_local(*lengths, 3, 1),
        attn_bias.BlockDiagonalCausalLocalAttentionPaddedKeysMask.from_seqlens_local(*lengths, 3),
        attn_bias.PagedBlockDiagonalPaddedKeysMask.from_seqlens(*pages),
        attn_bias.PagedBlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens(*pages),
    ]
    for bias in biases:
        heads = (4,) if hasattr(bias, "_bias") else (2, 2)
        k, v = (randn(1, 32, *heads[:-1], 1, 16).expand(1, 32, *heads, 16) for _ in range(2))
        assert ap.checked(by_materialising)(randn(1, 9, *heads, 16), k, v, bias).any()


def test_flashinfer_takes_either_layout_and_one_tensor_of_pages():
    q, k, v = (x[0] for x in dense())
    decode = ap.checked(HONEST.single_decode)
    assert decode(q[0], k.transpose(0, 1), v.transpose(0, 1), "HND", window_left=5, return_lse=True)[1].shape == (4,)
    tables = ints(0, 4, 9), ints(0, 1, 3), ints(2, 3, 0), ints(7, 8)
    assert ap.checked(HONEST.batch_prefill)(q, randn(4, 2, 8, 2, 32), *tables, causal=True, return_lse=True)[0].any()
    with pytest.raises(AssertionError, match="lse"):
        ap.checked(Kernels("lse-in-base-e").single_prefill)(q, k, v, return_lse=True)


def test_jaxs_own_function_is_judged_outside_jit(jax):
    q, k, v = (jax.numpy.asarray(x.float().numpy(), "bfloat16") for x in dense())
    fn = ap.checked(jax.nn.dot_product_attention)
    lengths = {"query_seq_lengths": ints(9, 4).numpy(), "key_value_seq_lengths": ints(11, 40).numpy()}
    assert isinstance(fn(q, k, v, local_window_size=(9, -1), return_residual=True, **lengths)[0], jax.Array)
    assert fn(q[0], k[0], v[0], is_causal=True, local_window_size=2, return_residual=True)[1].shape == (9, 4)
    with pytest.raises(AssertionError, match="outside jit"):
        jax.jit(fn)(q, k, v)


def test_a_stand_in_returns_and_writes_what_the_library_would():
    q, k, v = dense()
    pages = randn(4, 8, 2, 32), randn(4, 8, 2, 32)
    tables = ints(0, 2, 7), 5, ints(8, 13), 13, 0.2, True, (-1, -1), ints([2, 0], [3, 1]), 0, None, None, None
    calls = [
        ("fa2_varlen", packed(), {"causal": True, "return_attn_probs": True}),
        ("fa3_kvcache", (q, k, v, q[:, :, :2], q[:, :, 2:]), {"cache_seqlens": 20, "return_softmax_lse": True}),
        ("unified_attention", (q[0], *pages, torch.zeros_like(q[0]), *tables), {}),
        ("single_decode", (q[0, 0], k[0], v[0]), {"return_lse": True}),
        ("dot_product_attention", (q, k, v), {"return_residual": True}),
    ]
    for name, args, keywords in calls:
        fn, convention = getattr(HONEST, name), convention_for(CONVENTIONS[name], ())
        real, copies = fn(*(own := copy.deepcopy(args)), **keywords), copy.deepcopy(args)
        after, seen = (
            Seen(name, Kind.FUNCTION, convention, fn, x, keywords, inspect.signature(fn)) for x in (own, copies)
        )
        stated, named = seen.stated, seen.arguments[1]
        out, lse = convention.outputs(after.stated, real)
        returned = convention.standing_in(stated, out, lambda lse=lse: lse, named)
        assert (returned is None) == (real is None) and len(returned or ()) == len(real or ())
        torch.testing.assert_close((returned or ())[:2], (real or ())[:2])
        torch.testing.assert_close(copies[:4], own[:4])


@pytest.mark.parametrize("keywords", [{"window_left": 0}, {"sliding_window": 0}, {"sm_scale": 0.0}, {"chunk_size": 4}])
def test_an_unknown_argument_that_may_be_on_is_not_passed_over(keywords):
    fn = ap.checked(lambda q, k, v, **ignored: HONEST.fa2(q, k, v), "flash_attn")
    fn(*dense(), use_window=False, offset=0, block_m=64)
    with pytest.raises(AssertionError, match=f"does not know what {next(iter(keywords))} does"):
        fn(*dense(), **keywords)
    q = randn(1, 2, 9, 32)
    assert torch.equal(ap.checked(lambda q, k, v, **ignored: sdpa(q, k, v))(q, q, q, **keywords), sdpa(q, q, q))


@pytest.mark.parametrize("shared", [(1, 4), (1, 1), (2, 1)])
def test_dropout_is_judged_where_k_and_v_are_broadcast(shared):
    inputs = randn(2, 4, 40, 32), randn(*shared, 40, 32), randn(*shared, 40, 32)
    ap.checked(sdpa)(*inputs, dropout_p=0.1)
    with ap.watch() as watched:
        torch.nn.functional.scaled_dot_product_attention(*inputs, dropout_p=0.1)
    assert watched.report, watched.report


@pytest.mark.parametrize(
    ("name", "entries", "place"),
    [
        ("qo_indptr", (0, 5, 4), 2),
        ("paged_kv_indptr", (0, 3, 2**31 - 1), 2),
        ("paged_kv_indices", (3, 1, 7, 10, 9), 3),
        ("paged_kv_last_page_len", (0, 4), 0),
        ("paged_kv_last_page_len", (8, 17), 1),
    ],
)
def test_a_bad_entry_of_flashinfers_tables_is_named(name, entries, place):
    tables = {"qo_indptr": ints(0, 5, 12), "paged_kv_indptr": ints(0, 3, 5), "paged_kv_last_page_len": ints(8, 4)}
    tables |= {"paged_kv_indices": ints(3, 1, 7, 2, 9), name: ints(*entries)}
    with pytest.raises(AssertionError, match=rf"{name}\[{place}\] is {entries[place]}, but"):
        ap.checked(HONEST.batch_prefill)(randn(12, 4, 32), randn(10, 2, 16, 2, 32), **tables)


def test_queries_past_jaxs_lengths_must_give_0():
    def ignoring(query, key, value, query_seq_lengths=None):
        return HONEST.dot_product_attention(query, key, value)

    def honest(query, key, value, query_seq_lengths=None):
        return ignoring(query, key, value) * (torch.arange(9) < query_seq_lengths[:, None])[..., None, None]

    ap.checked(honest)(*dense(), query_seq_lengths=ints(9, 4))
    with pytest.raises(AssertionError, match="not 0 for the queries past query_seq_lengths"):
        ap.checked(ignoring)(*dense(), query_seq_lengths=ints(9, 4))
    for fn, verdict in [(honest, "pass"), (ignoring, "fail")]:
        with ap.watch(functions=[fn]) as watched:
            fn(*dense(), query_seq_lengths=ints(9, 4))
        assert watched.report.verdict == verdict, watched.report
