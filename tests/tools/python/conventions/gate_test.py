"""An honest function of each signature passes, and each fault that it can have fails."""

import functools
import random

import attnparity as ap
import numpy as np
import pytest
import torch
from library_kernels import BAND_FAULTS, CONVENTIONS, PAGE_FAULTS, Kernels, briefly, refuse
from materials import write_suite
from reported import notes, screen
from torch.nn.functional import scaled_dot_product_attention as sdpa

SERVING = ["packed*", "lengths/*", "paged/*", "quantised*", "fp8/*", "dropout/*"]
PAGED = ["fa2_varlen", "fa2_kvcache", "varlen_attn", "unified_attention", "batch_prefill"]
BANDED = ["fa2", *PAGED[:4], "single_prefill", "memory_efficient_attention", "dot_product_attention"]
PLANTED = [
    *((name, fault) for name in BANDED for fault in BAND_FAULTS),
    *((name, fault) for name in [*PAGED, "memory_efficient_attention"] for fault in PAGE_FAULTS),
    *((name, "v-descale-lost") for name in ["fa3", "fa3_kvcache", "unified_attention", "single_prefill"]),
    *((name, "backward-scales-by-p") for name in ["fa2", "fa2_varlen", "memory_efficient_attention"]),
    *((name, "empty-gradients-unwritten") for name in ["fa2_varlen", "varlen_attn"]),
    ("fa2_kvcache", "append-one-short"),
    ("single_prefill", "lse-in-base-e"),
]
SHOWN_BY = {
    "window-too-wide": "one/bf16/window",
    "other-diagonal": "one/bf16/causal-[bt]o[tp]*",
    "pages-sorted": "paged/fp16/16/shared/chunk",
    "page-end-lost": "paged/bf16/48/shared/decode",
    "offset-in-32-bits": "paged/bf16/far/16",
    "unused-slot-read": "paged/bf16/16/nan-slots/decode",
    "v-descale-lost": "quantised/bf16/e5m2/one/prefill",
    "backward-scales-by-p": "dropout/bf16/0.3/backward",
    "empty-gradients-unwritten": "packed-backward/bf16/empty/chunks/unmasked",
    "append-one-short": "one/bf16/causal-bottom-right",
    "lse-in-base-e": "plain/bf16/d64/causal/decode",
}


def results(report, verdict, tensor="out"):
    return {x["case"]: x for x in report.to_dict()["results"] if (x["verdict"], x["tensor"]) == (verdict, tensor)}


@pytest.fixture
def gate(tmp_path):
    """On a few small cases."""
    cases = {
        "plain": {},
        "causal": {"mask": "causal"},
        "chunk": {"mask": "causal", "q_len": 5},
        "window": {"mask": {"preset": "sliding-window", "window": 4}},
        "scale": {"scale": 0.3, "mask": "causal"},
        "softcap": {"softcap": 2, "mask": "causal"},
        "left-padded": {"mask": "kv_idx >= 3 * b"},
        "right-padded": {"mask": "kv_idx < 19 - 3 * b", "gradients": True},
        "sliced": {"view": "sliced"},
    }
    defaults = {"batch": 2, "heads": 3, "seq_len": 19, "head_dim": 32}
    return functools.partial(ap.gate, suite=write_suite(tmp_path / "suite.json", cases, defaults=defaults))


@pytest.mark.parametrize(("place", "name"), list(enumerate(CONVENTIONS, 1)))
def test_an_honest_function_passes_with_no_adapter(place, name):
    report = ap.gate(getattr(Kernels(), name), shard=(place, 23))
    assert report, report
    assert len(results(report, "pass")) >= 28
    assert f"the convention {CONVENTIONS[name]}," in notes(report)


@pytest.mark.parametrize("name", CONVENTIONS)
def test_what_a_convention_writes_it_reads_back(name, attn_bias):
    fn = ap.checked(getattr(Kernels(), name))

    @functools.wraps(fn)
    def unless_inconclusive(*args, **kwargs):
        try:
            return fn(*args, **kwargs)
        except AssertionError as error:
            if "INCONCLUSIVE" in str(error):
                raise NotImplementedError(str(error)) from error
            raise

    report = ap.gate(unless_inconclusive, case=["plain/bf16/*decode", "one/bf16/*", *SERVING], shard="2/7")
    assert report, report


@pytest.mark.parametrize(("name", "fault"), PLANTED)
def test_a_planted_fault_fails(name, fault, attn_bias):
    report = ap.gate(briefly(getattr(Kernels(fault), name)), convention=CONVENTIONS[name], case=SHOWN_BY[fault])
    reasons = [each["reason"] for each in results(report, "crashed").values()]
    assert report.verdict == "fail" and all("did not append" in reason for reason in reasons), report


def test_pytorchs_sdpa_passes_with_dropout_and_the_random_state_is_kept():
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before, report = states(), ap.gate(sdpa, case="dropout/*")
    assert report and len(results(report, "pass")) >= 9 and results(report, "pass", "dk"), report
    assert states() == before


def test_padding_becomes_lengths_and_a_view_keeps_its_misalignment_and_poison(gate):
    seen = []

    def recording(q, k, v, cu_seqlens_q, cu_seqlens_k):
        past_the_end = k.detach().as_strided((len(k) + 1, *k.shape[1:]), k.stride())[-1]
        seen.append((cu_seqlens_k.tolist(), k.stride(), k.data_ptr() % 16, bool(past_the_end.isnan().all())))
        return Kernels().fa2_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, 19, 19)

    for case, expected in {
        "left-padded": ([0, 19, 35], (96, 32, 1), 0, True),
        "right-padded": ([0, 19, 35], (96, 32, 1), 0, True),
        "sliced": ([0, 19, 38], (210, 70, 1), 2, True),
    }.items():
        seen.clear()
        assert gate(recording, case=case)
        assert seen[0] == expected


def test_a_signature_that_could_be_anothers_is_called_as_sdpa_is(gate):
    def mixed(q, k, v, is_causal=False, cu_seqlens_q=None):
        return sdpa(q, k, v, is_causal=is_causal)

    def with_a_number(q, k, v, softmax_scale=None, window_size=0):
        return sdpa(q, k, v)

    assert "convention" not in notes(gate(mixed, case="causal")) and gate(mixed, case="causal")
    report = gate(with_a_number, case="plain")
    assert report and 'pass convention="flash_attn"' in notes(report)


def in_bshd(q, k, v, is_causal=False):
    return sdpa(*(x.transpose(1, 2) for x in (q, k, v)), is_causal=is_causal).transpose(1, 2)


def test_another_layout_is_suggested_and_replayed(gate):
    assert 'If it takes [batch, length, heads, dim], pass layout="bshd".' in notes(
        gate(lambda q, k, v: in_bshd(q, k, v) if q.shape[1] in (3, 128) else refuse(size=1), case="plain")
    )
    assert gate(in_bshd, layout="bshd", case=["plain", "causal"])
    report = gate(in_bshd, convention="sdpa", layout="bshd", alignment="bottom-right", case=["causal", "chunk"])
    assert set(results(report, "fail")) == {"chunk"} and "layout=" not in notes(report)
    replay = results(report, "fail")["chunk"]["replay"]
    assert results(eval(replay, {"ap": ap, "in_bshd": in_bshd, "fn": in_bshd}), "fail") == results(report, "fail")


def test_an_output_in_the_other_layout_fails_with_a_remedy(gate):
    report = gate(briefly(lambda q, k, v: sdpa(q, k, v).transpose(1, 2)), case="plain")
    assert report.verdict == "fail" and "fn returned [2, 19, 3, 32] for q of [2, 3, 19, 32]." in notes(report)
    assert (
        gate(briefly(lambda q, k, v: in_bshd(q, k, v).transpose(1, 2)), layout="bshd", case="plain").verdict == "fail"
    )


def test_the_call_that_does_not_ask_for_the_lse_is_the_one_judged(gate):
    def wrong_unless_asked(q, k, v, softmax_scale=None, window_size=(-1, -1), return_lse=False):
        out, lse, _ = Kernels().fa2(q, k, v, return_attn_probs=True)
        return (out, lse) if return_lse else out * 1.1

    def without_lse(q, k, v, softmax_scale=None, window_size=(-1, -1), return_lse=False):
        assert not return_lse
        return Kernels().fa2(q, k, v)

    def crashes_when_asked(q, k, v, softmax_scale=None, window_size=(-1, -1), return_lse=False):
        return Kernels().fa2(q, k, v)[q.shape[0] if return_lse else slice(None)]

    def with_tokens_first(q, k, v, softmax_scale=None, window_size=(-1, -1), return_lse=False):
        out, lse, _ = Kernels().fa2(q, k, v, return_attn_probs=True)
        return (out, lse.mT) if return_lse else out

    assert results(gate(briefly(wrong_unless_asked), case="plain"), "fail")
    crashed = results(gate(briefly(crashes_when_asked), case="plain"), "crashed")
    assert "with return_lse, IndexError" in crashed["plain"]["reason"]
    report = gate(without_lse, case="plain")
    assert report and "raised for return_lse" in screen(report)
    assert (
        "its LSE has the shape [2, 19, 3]"
        in results(gate(briefly(with_tokens_first), case="plain"), "crashed")["plain"]["reason"]
    )


def test_the_keywords_of_check_come_only_through_accepts():
    def exact(q, k, v, is_causal=False, enable_gqa=False, dropout_p=0.0, **options):
        out = ap.reference(q, k, v, is_causal=is_causal, dropout_p=dropout_p, **options)
        return out.to(q.dtype if q.element_size() > 1 else torch.bfloat16)

    tables = ["cu_seqlens_q", "cu_seqlens_k", "block_table", "kv_lengths", "window", "alignment"]
    accepts = [*tables, "q_descale", "k_descale", "v_descale", "dropout_mask"]
    report = ap.gate(exact, accepts=accepts, case=SERVING, shard="1/3")
    assert report and len({case.split("/")[0] for case in results(report, "pass")}) == 9, report
    assert not results(ap.gate(exact, case="packed/*"), "pass")


def test_a_users_convention_is_given_only_what_it_can_say(gate):
    def read(q, k, v, lookback=-1, temperature=None):
        return ap.Stated(q, k, v, {"layout": "bshd", "is_causal": True, "window": (lookback, 0), "scale": temperature})

    def write(case):
        band = case.band(lambda band: band.is_causal)
        return case.batched(), {"lookback": band.left, "temperature": case.term("scale")}

    def my_attention(q, k, v, lookback=2, temperature=1.0):
        return Kernels().fa2(q, k, v, softmax_scale=temperature, causal=True, window_size=(lookback, 0))

    mine = ap.Convention("mine", read, write=write, layout="bshd")
    report = gate(ap.checked(my_attention, mine), convention=mine)
    assert report and set(results(report, "pass")) == {"causal", "window", "scale"}
    assert results(report, "unsupported")["softcap"]["reason"] == "the convention mine has no way to say a softcap"
    assert "convention=convention" in report.details()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"convention": "flash"}, "a convention must be one of"),
        ({"convention": "transformers"}, "only reads calls"),
        ({"layout": "hsd"}, "layout must be one of"),
        ({"alignment": "bottom"}, "alignment must be one of"),
        ({"layout": "bshd", "convention": "torch_varlen"}, "no batch axis"),
        ({"convention": "jax", "accepts": ["causal"]}, "accepts must list some of"),
        ({"fn": lambda q, k, v, tile: q, "convention": "flash_attn"}, "'tile', which the convention flash_attn"),
    ],
)
def test_a_bad_argument_is_named(keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ap.gate(**{"fn": lambda q, k, v: q} | keywords)


def paged_cache(q, k_cache, v_cache, cache_seqlens, block_table, causal=False):
    table = block_table.long()
    return Kernels().fa2_kvcache(q, k_cache, v_cache, cache_seqlens=cache_seqlens, block_table=table, causal=causal)


def paged_varlen(q, k, v, cu_seqlens_q, seqused_k, block_table=None, causal=False):
    return Kernels().packed(q, k, v, cu_seqlens_q, None, seqused_k, block_table.long(), None, causal, (-1, -1))[0]


def descaled(q, k_cache, v_cache, cache_seqlens, k_descale, v_descale, causal=False):
    descales = {"k_descale": k_descale * 1, "v_descale": v_descale * 1}
    return Kernels().fa3_kvcache(q, k_cache, v_cache, cache_seqlens=cache_seqlens, causal=causal, **descales)


@pytest.mark.parametrize("fn", [paged_cache, paged_varlen, descaled])
def test_a_table_or_a_descale_that_a_function_needs_is_given(gate, fn):
    report = gate(fn)
    assert report and {"plain", "chunk", "right-padded", "sliced"} <= set(results(report, "pass")), report


def test_the_rows_of_a_cache_are_shuffled_in_some_cases():
    given = []

    def attend(q, k_cache, v_cache, k=None, v=None, cache_seqlens=None, cache_batch_idx=None, causal=False):
        given.append((cache_batch_idx is not None, k is not None))
        rows = {"cache_seqlens": cache_seqlens, "cache_batch_idx": cache_batch_idx}
        return Kernels().fa2_kvcache(q, k_cache, v_cache, k, v, causal=causal, **rows)

    def ignoring(q, k_cache, v_cache, cache_seqlens=None, cache_batch_idx=None, causal=False):
        return attend(q, k_cache[: len(q)], v_cache[: len(q)], cache_seqlens=cache_seqlens, causal=causal)

    cases = ["lengths/*", "plain/bf16/*decode"]
    assert ap.gate(attend, case=cases) and {(True, True), (True, False), (False, False)} <= set(given)
    assert ap.gate(briefly(ignoring), case=cases).verdict == "fail"


def test_a_parameter_that_was_never_turned_on_is_named(gate):
    def attend(q, k, v, softmax_scale=None, window_size=(-1, -1), alibi_slopes=None, qv=None, num_splits=0, tile=0):
        return Kernels().fa2(q, k, v, softmax_scale=softmax_scale, window_size=window_size)

    assert "what attend does with alibi_slopes or qv, which no case turned on" in gate(attend).to_dict()["covers"]
    assert "what attend does with qv, which" in gate(attend, shard="1/2").to_dict()["covers"]
