"""Functions with the libraries' signatures, in watch, aligned and compare."""

import functools
from types import SimpleNamespace

import attnparity as ap
import pytest
import torch
from compared import blamed, first
from library_kernels import Kernels, ints
from materials import seeded
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.utils._pytree import tree_leaves

FP8 = torch.float8_e4m3fn


def packed(fn, grad=False, **keywords):
    """With tokens of padding at the end, a sequence of no query, and rows that see no key."""
    q, k, v = (x.requires_grad_(grad) for x in seeded((18, 4, 16), (34, 2, 16), (34, 2, 16)))
    return fn(q, k, v, ints(0, 5, 5, 14, 16), ints(0, 20, 24, 31, 33), 9, 20, **keywords), q, k, v


def appending(fn):
    q, k_cache, v_cache, k, v = seeded((2, 3, 4, 16), *[(6, 4, 2, 16)] * 2, *[(2, 3, 2, 16)] * 2)
    tables = {"cache_seqlens": ints(7, 2), "block_table": ints([4, 1, 3], [5, 0, 0])}
    return fn(q, k_cache, v_cache, k, v, **tables, causal=True, return_softmax_lse=True), k_cache, v_cache


def unified(fn, descale=0.5):
    q, k, v = seeded((6, 4, 16), *[(6, 4, 2, 16)] * 2)
    out, descales = torch.zeros_like(q), [None, *[torch.full((2, 2), descale)] * 2]
    rest = 0.25, True, (-1, -1), ints([4, 1, 3], [5, 0, 0]), 0, *descales
    fn(q, k.to(FP8), v.to(FP8), out, ints(0, 3, 5), 3, ints(10, 5), 10, *rest, kv_quant_mode=1)
    return out


def batch_prefill(fn):
    q, cache = seeded((5, 4, 16), (6, 2, 4, 2, 16))
    return fn(q, cache, ints(0, 3, 5), ints(0, 3, 5), ints(4, 1, 3, 5, 0), ints(2, 1), causal=True, return_lse=True)


def quantised(fn):
    q, k, v = seeded((2, 5, 4, 16), *[(2, 9, 2, 16)] * 2, dtype=FP8)
    return fn(q, k, v, causal=True, **dict.fromkeys(["q_descale", "k_descale", "v_descale"], torch.full((2, 2), 0.5)))


def dense(fn, **keywords):
    return fn(*seeded((2, 5, 2, 16), *[(2, 9, 2, 16)] * 2), **keywords)


PROGRAMS = {
    "fa2": (functools.partial(dense, causal=True, return_attn_probs=True), "other-diagonal"),
    "fa3": (quantised, "v-descale-lost"),
    "fa2_varlen": (lambda fn: packed(fn, causal=True, window_size=(3, 0))[0][:16], "window-too-wide"),
    "varlen_attn": (
        lambda fn: packed(fn, enable_gqa=True, window_size=(4, 4), return_aux=SimpleNamespace(lse=True))[0],
        "other-diagonal",
    ),
    "fa2_kvcache": (appending, "append-one-short"),
    "unified_attention": (unified, "v-descale-lost"),
    "batch_prefill": (batch_prefill, "pages-sorted"),
    "single_decode": (
        lambda fn: fn(*seeded((4, 16), (9, 2, 16), (9, 2, 16)), window_left=3, return_lse=True),
        "lse-in-base-e",
    ),
    "memory_efficient_attention": (dense, None),
    "dot_product_attention": (functools.partial(dense, is_causal=True, return_residual=True), "other-diagonal"),
}


def watched(program, fn):
    with ap.watch(functions=[fn]) as seen:
        program(fn)
    return seen.report


def tensors(returned):
    return [x for x in tree_leaves(returned) if x is not None and x.numel()]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_call_is_judged(name):
    program, fault = PROGRAMS[name]
    report = watched(program, getattr(Kernels(), name))
    assert report.verdict == "pass", report
    assert {r["profile"] for r in report.to_dict()["results"]} == {"fp8" if name == "fa3" else "fused"}
    assert fault is None or watched(program, getattr(Kernels(fault), name)).verdict == "fail"


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_stand_in_returns_and_writes_what_the_function_does(name):
    program, fault = PROGRAMS[name]
    wrong = getattr(Kernels(fault), name)
    with ap.aligned(functions=[wrong]):
        found = program(wrong)
    torch.testing.assert_close(tensors(found), tensors(program(getattr(Kernels(), name))), atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("name", PROGRAMS)
def test_runs_are_compared_call_by_call(name):
    program, fault = PROGRAMS[name]
    functions = {"a": getattr(Kernels(), name), "b": getattr(Kernels(), name), "wrong": getattr(Kernels(fault), name)}

    def compared(*names):
        runs = {own: lambda own=own: tensors(program(functions[own]))[0] for own in names}
        return ap.compare(runs, functions=[functions[own] for own in names])

    assert (report := compared("a", "b")).verdict == "pass", report
    assert fault is None or blamed(compared("a", "wrong")) == {"wrong"}


def test_the_gradients_of_a_packed_call_are_judged():
    def doubled_dk(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k):
        return Kernels().fa2_varlen(q, 2 * k - k.detach(), v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k)

    def verdicts(fn):
        report = watched(lambda fn: packed(fn, grad=True)[0].backward(*seeded((18, 4, 16))), fn)
        return {r["tensor"]: r["verdict"] for r in report.to_dict()["results"]}

    assert verdicts(Kernels().fa2_varlen) == dict.fromkeys(["out", "dq", "dk", "dv"], "pass")
    assert verdicts(doubled_dk) == {"out": "pass", "dq": "pass", "dk": "fail", "dv": "pass"}


def test_a_call_may_write_to_its_cache_only_what_it_appends():
    def forgetful(q, k_cache, v_cache, k, v, cache_seqlens, **keywords):
        return Kernels().fa2_kvcache(q, k_cache, v_cache.clone(), k, v, cache_seqlens=cache_seqlens, **keywords)

    def overwriting(q, k, v, out, *args, **keywords):
        Kernels().unified_attention(q, k, v, out, *args, **keywords)
        v[4] = v[3]

    assert "did not append its new tokens to v_cache" in str(watched(appending, forgetful))
    overwriting.__wrapped__ = Kernels().unified_attention
    assert "changed its input v" in str(watched(unified, overwriting))


def test_what_cannot_be_read_is_open():
    def lengths_are_wrong(q, k, v, cu_seqlens_q, cu_seqlens_k, *_, causal):
        return q

    def with_rotary(q, k_cache, v_cache, cache_seqlens=None, rotary_cos=None):
        return q

    assert "rotary_cos" in str(report := watched(functools.partial(dense, rotary_cos=torch.ones(1)), with_rotary))
    assert report.verdict == "inconclusive"
    report = watched(lambda fn: fn(*seeded(*[(4, 2, 16)] * 3), ints(0, 9), ints(0, 4), causal=1), lengths_are_wrong)
    assert report.verdict == "inconclusive" and "cu_seqlens_q" in str(report)


def test_only_the_pages_in_use_are_copied():
    def program(fn):
        """Its pool cannot be copied, as it is 128 TB of one page."""
        q, page = seeded((2, 1, 4, 16), (1, 16, 2, 16))
        pool = page.expand(2**37, -1, -1, -1)
        return fn(q, pool, pool, cache_seqlens=ints(20, 3), block_table=ints([2**30, 5], [7, 0]))

    fn = Kernels().fa2_kvcache
    assert watched(program, fn).verdict == "pass"
    with ap.aligned(functions=[fn]):
        found = program(fn)
    torch.testing.assert_close(found, program(fn))


@pytest.mark.parametrize("dtype", [torch.bfloat16, FP8])
def test_decoding_with_a_cache_from_before_is_compared_with_sdpa(dtype):
    """Each step overwrites nothing that an earlier call is judged by, and each run starts from the same cache."""
    x, *caches = seeded((2, 1, 2, 16), *[(6, 4, 2, 16)] * 2)
    caches, fn, table = [cache.to(dtype) for cache in caches], Kernels().fa3_kvcache, ints([4, 1, 3], [5, 0, 2])
    descale, before = 0.5 if dtype == FP8 else 1, [cache.float() for cache in caches]
    descales = dict.fromkeys(["k_descale", "v_descale"], torch.full((2, 2), descale * 1.0))

    def paged(late=0):
        y = x
        for step in range(3):
            new = y.to(dtype), (-y).to(dtype)
            y = fn(y, *caches, *new, cache_seqlens=6 + step + late * (step == 2), page_table=table, **descales)
        caches[0].zero_()
        return y

    def plain():
        y, (k, v) = x, (cache.to(x.dtype)[table].flatten(1, 2)[:, :6] for cache in caches)
        for _ in range(3):
            k, v = torch.cat([k, y.to(dtype).to(x.dtype)], 1), torch.cat([v, (-y).to(dtype).to(x.dtype)], 1)
            y = sdpa(*(t.transpose(1, 2) for t in (y, descale * k, descale * v))).transpose(1, 2)
        return y

    report = ap.compare(plain, paged, functions=[fn])
    assert (report.verdict, first(report)) == ("pass", None), report
    assert all(torch.equal(cache.float(), old) for cache, old in zip(caches, before, strict=True))
    report = ap.compare(plain, lambda: paged(late=1), functions=[fn])
    assert report.verdict != "pass" and first(report)[0] == 2, report


def test_a_model_that_calls_a_library_takes_other_implementations():
    class Model(torch.nn.Module):
        def forward(self, x):
            return fn(x, x.flip(1), x.roll(1, 1), causal=True, window_size=(3, 0))

    fn = Kernels().fa2
    report = ap.compare_model(Model(), *seeded((2, 9, 2, 32)), ["sdpa", "reference", "flash"], functions=[fn])
    assert report.verdict == "pass", report
