import math
import random
import re
import subprocess
import sys
import textwrap

import attnparity as ap
import ml_dtypes
import numpy as np
import pytest
import serving
import torch
from reported import by_tensor, screen
from serving import dequantised, draw, offsets, paged, quantised, sequences

Q_LENGTHS, KV_LENGTHS = [5, 0, 70, 3, 1, 9], [40, 7, 70, 0, 145, 4]
CAUSAL = {"is_causal": True, "alignment": "bottom-right"}
PACKED = {"cu_seqlens_q": offsets(Q_LENGTHS), "cu_seqlens_k": offsets(KV_LENGTHS)}


def test_each_packed_sequence_has_its_own_diagonal_window_and_alibi():
    parts, slopes = draw(Q_LENGTHS, KV_LENGTHS), torch.tensor([0.5, 0.25, 0.1, 0.01])
    call = {**PACKED, **CAUSAL, "window": (20, None), "alibi_slopes": slopes}
    q, k, v = map(torch.cat, parts)
    exact, _ = sequences(*parts, causal=True, left=20, slopes=slopes, dtype=torch.float64)
    torch.testing.assert_close(ap.reference(q, k, v, **call), exact, rtol=0, atol=1e-13)

    out, lse = sequences(*parts, causal=True, left=20, slopes=slopes)
    report = ap.check(out.bfloat16(), q, k, v, lse=lse, **call)
    assert by_tensor(report) == {"out": "pass", "lse": "pass"}
    assert report.to_dict()["results"][0]["stats"]["empty_rows"] == 4 * (3 + 5)
    assert ap.check(out.bfloat16(), q, k, v, **call | {"alignment": "top-left"}).verdict == "fail"


def test_a_preset_word_takes_each_sequences_own_diagonal():
    parts = draw(Q_LENGTHS, KV_LENGTHS)
    exact, _ = sequences(*parts, causal=True, dtype=torch.float64)
    got = ap.reference(*map(torch.cat, parts), **PACKED, mask_mod="causal_bottom_right")
    torch.testing.assert_close(got, exact, rtol=0, atol=1e-13)


def test_masks_and_scores_count_from_the_start_of_each_sequence():
    parts = draw([4, 9], [6, 9])
    q, k, v = map(torch.cat, parts)
    options = {"mask_mod": lambda b, h, i, j: j <= i + b, "score_mod": lambda s, b, h, i, j: s + (b + 1) * j / 8}
    got = ap.reference(q, k, v, cu_seqlens_q=[0, 4, 13], cu_seqlens_k=[0, 6, 15], **options)
    second = [part[1].transpose(0, 1) for part in parts]
    alone = ap.reference(*second, mask_mod="kv_idx <= q_idx + 1", score_mod="score + 2 * kv_idx / 8")
    torch.testing.assert_close(got[4:], alone.transpose(0, 1), rtol=0, atol=1e-13)


@pytest.mark.parametrize("p", [0, 0.1, 0.5])
def test_packed_gradients(p):
    q, k, v = (torch.cat(part).requires_grad_() for part in draw(Q_LENGTHS, KV_LENGTHS))
    kept = torch.rand(6, 4, 70, 145, generator=torch.Generator().manual_seed(0)) >= p
    call = {**PACKED, **CAUSAL, "dropout_p": p, "dropout_mask": kept}
    dout = serving.normal(*q.shape, seed=7)

    def gradients(dtype):
        out, _ = sequences(
            q.split(Q_LENGTHS), k.split(KV_LENGTHS), v.split(KV_LENGTHS), causal=True, kept=kept, p=p, dtype=dtype
        )
        return out.bfloat16(), torch.autograd.grad(out, (q, k, v), dout.to(dtype))

    ours = torch.autograd.grad(ap.reference(q, k, v, **call), (q, k, v), dout.double())
    torch.testing.assert_close(ours, gradients(torch.float64)[1], rtol=2**-7, atol=1e-12)
    out, grads = gradients(torch.float32)
    assert set(by_tensor(ap.check(out, q, k, v, dout=dout, grads=grads, **call)).values()) == {"pass"}

    # The queries of the sequence with no key, and the keys of the one with no query.
    for name, tokens in {"dq": slice(75, 78), "dk": slice(40, 47), "dv": slice(40, 47)}.items():
        stale = {own: x.clone() for own, x in zip(("dq", "dk", "dv"), grads, strict=True)}
        stale[name][tokens] = 0.01
        found = by_tensor(ap.check(out, q, k, v, dout=dout, grads=tuple(stale.values()), **call))
        assert [own for own in found if found[own] != "pass"] == [name]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_dropout_is_exact_arithmetic_once_its_mask_is_known(dtype):
    q, k, v = (serving.normal(2, 2, 150, 32, seed=seed, dtype=dtype).requires_grad_() for seed in range(3))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        weights = torch.dropout((q.float() @ k.float().mT / math.sqrt(32)).softmax(-1).to(dtype), 0.1, True)
    out, dout = weights @ v, serving.normal(2, 2, 150, 32, seed=3, dtype=dtype)
    grads = torch.autograd.grad(out, (q, k, v), dout)
    call = {"dropout_p": 0.1, "dropout_mask": weights != 0, "profile": "fused+normalised-weights+rounded-dp"}
    assert ap.check(out, q, k, v, dout=dout, grads=grads, **call).verdict == "pass"
    assert ap.check(out * 0.9, q, k, v, **call).verdict == "fail"
    assert ap.check(out, q, k, v, **call | {"dropout_mask": weights.roll(1, -1) != 0}).verdict == "fail"
    scaled = [gradient * 0.9 for gradient in grads]
    assert by_tensor(ap.check(out, q, k, v, dout=dout, grads=scaled, **call)) == {
        "out": "pass",
        "dq": "fail",
        "dk": "fail",
        "dv": "fail",
    }


@pytest.mark.parametrize(("dtype", "p"), [(torch.float16, 0.001), (torch.bfloat16, 0.01), (torch.bfloat16, 0.1)])
def test_nearly_equal_weights_round_alike_under_a_factor_near_1(dtype, p):
    q, k, v = (serving.normal(1, 4, 100, 64, seed=seed, dtype=dtype) for seed in range(3))
    q, v = q / 100, v + 30
    with torch.random.fork_rng():
        torch.manual_seed(0)
        weights = torch.dropout((q @ k.mT / 8).float().softmax(-1).to(dtype), p, True)
    assert ap.check(weights @ v, q, k, v, dropout_p=p, dropout_mask=weights != 0, profile="eager").verdict == "pass"


@pytest.mark.parametrize("page_size", [1, 16, 48, 256])
def test_pages_give_what_their_keys_do(page_size):
    qs, ks, vs = draw(Q_LENGTHS, KV_LENGTHS)
    k, v, tables = paged(ks, vs, page_size)
    call = {"cu_seqlens_q": PACKED["cu_seqlens_q"], **tables, **CAUSAL}
    q = torch.cat(qs)
    assert torch.equal(ap.reference(q, k, v, **call), ap.reference(q, torch.cat(ks), torch.cat(vs), **PACKED, **CAUSAL))
    out, _ = sequences(qs, ks, vs, causal=True)
    assert ap.check(out.bfloat16(), q, k, v, **call).verdict == "pass"
    tolerance = ap.tolerance(q, k, v, **call)
    torch.testing.assert_close(
        out.bfloat16().double(), ap.reference(q, k, v, **call), atol=tolerance.atol, rtol=tolerance.rtol
    )
    assert tolerance.atol < 0.05


def test_a_dense_cache_has_lengths_and_may_hold_anything_past_them():
    qs, ks, vs = draw([2, 2, 2], [30, 2, 77])
    k, v = (torch.nn.utils.rnn.pad_sequence(x, batch_first=True, padding_value=math.nan) for x in (ks, vs))
    out = sequences(qs, ks, vs, causal=True)[0].bfloat16().view(3, 2, 4, 32)
    assert ap.check(out, torch.stack(qs), k, v, kv_lengths=[30, 2, 77], layout="bshd", **CAUSAL).verdict == "pass"
    assert ap.check(out, torch.stack(qs), k, v, kv_lengths=[29, 2, 77], layout="bshd", **CAUSAL).verdict == "fail"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("codes", [torch.float8_e4m3fn, torch.float8_e5m2, torch.int8])
def test_a_quantised_cache_passes_however_it_is_descaled_and_fails_by_2_percent(codes, dtype):
    qs, ks, vs = draw([1, 1, 1, 1], [150, 64, 300, 17], dim=64, dtype=dtype)
    (ks, k_descale), (vs, v_descale) = quantised(ks, codes), quantised(vs, codes)
    k, v, tables = paged(ks, vs, 16)
    q, call = (
        torch.cat(qs),
        {"cu_seqlens_q": offsets([1] * 4), "k_descale": k_descale, "v_descale": v_descale, **tables},
    )

    def attention(through, k_factor=1.0, v_factor=1.0):
        operands = dequantised(ks, k_descale * k_factor, through), dequantised(vs, v_descale * v_factor, through)
        return sequences(qs, *operands, dtype=torch.promote_types(through, torch.float32))[0]

    exact, tolerance = ap.reference(q, k, v, **call), ap.tolerance(q, k, v, **call)
    torch.testing.assert_close(exact, attention(torch.float64), rtol=0, atol=1e-13)
    for through in (dtype, torch.float32):
        out = attention(through).to(dtype)
        assert ap.check(out, q, k, v, **call).verdict == "pass"
        torch.testing.assert_close(out.double(), exact, atol=tolerance.atol, rtol=tolerance.rtol)
        for factors in ((1.02, 1), (1, 0.98)):
            assert ap.check(attention(through, *factors).to(dtype), q, k, v, **call).verdict == "fail"


def test_an_fp8_q_has_the_profile_fp8_and_a_pass_says_what_it_could_not_show():
    q, k, v = (serving.normal(1, 2, 200, 64, seed=seed, dtype=torch.float8_e4m3fn) for seed in range(3))
    scores = q.float() @ k.float().mT * (0.5 * 1.5 / 8)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    out = ((weights * 256).to(q.dtype).float() @ v.float() * 3 / 256 / weights.sum(-1, keepdim=True)).bfloat16()
    call = {"q_descale": 0.5, "k_descale": torch.tensor(1.5), "v_descale": 3}
    report = ap.check(out, q, k, v, **call)
    assert (report.verdict, report.to_dict()["results"][0]["profile"]) == ("pass", "fp8")
    assert "could not have shown" in screen(report)
    assert ap.check(out, q, k, v, profile="fused", **call).verdict == "fail"
    assert ap.check(out * 1.1, q, k, v, **call).verdict == "fail"


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_every_fp8_code_has_its_value(name):
    v = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name)).reshape(256, 1, 1, 1)
    q = np.zeros((256, 1, 1, 1), np.float32)
    values = v.astype(np.float64)
    np.testing.assert_array_equal(ap.reference(q, q, v), np.where(np.isfinite(values), values, np.nan))


def test_a_long_sequence_among_many_short_ones_is_judged_in_parts():
    lengths = [1] * 150 + [600] + [1] * 150
    parts = draw(lengths, [length + 20 for length in lengths], dim=64)
    call = {"cu_seqlens_q": offsets(lengths), "cu_seqlens_k": offsets([length + 20 for length in lengths]), **CAUSAL}
    out = sequences(*parts, causal=True)[0].bfloat16()
    results = ap.check(out, *map(torch.cat, parts), **call).to_dict()["results"]
    assert len(results) > 1
    assert {result["verdict"] for result in results} == {"pass"}
    assert sum(result["stats"]["elements"] for result in results) == out.numel()
    tolerance = ap.tolerance(*map(torch.cat, parts), **call)
    exact = ap.reference(*map(torch.cat, parts), **call)
    torch.testing.assert_close(out.double(), exact, atol=tolerance.atol, rtol=tolerance.rtol)

    out[-2, 3, 5] += 1
    results = ap.check(out, *map(torch.cat, parts), **call).to_dict()["results"]
    [failure] = [result for result in results if result["verdict"] == "fail"]
    assert failure["stats"]["worst"]["index"] == [299, 3, 0, 5]
    assert failure["where"]["batches"] == [[299, 299]]


@pytest.mark.parametrize("padding", [0, 1])
def test_many_sequences_of_no_key_after_a_long_one_leave_it_a_pass(padding):
    q_lengths, kv_lengths = [1024] + [padding] * 200, [4] + [0] * 200
    parts = draw(q_lengths, kv_lengths, heads=1, kv_heads=1, dim=64)
    call = {"cu_seqlens_q": offsets(q_lengths), "cu_seqlens_k": offsets(kv_lengths)}
    out = sequences(*parts)[0].bfloat16()
    assert ap.check(out, *map(torch.cat, parts), **call).verdict == "pass"
    out[-1] = math.nan
    assert ap.check(out, *map(torch.cat, parts), **call).verdict == "fail"


def test_decode_takes_memory_for_the_pages_in_use():
    script = """
        import mmap, resource, torch, attnparity as ap
        torch.manual_seed(0)
        pages, lengths = 1 << 22, torch.randint(1, 4097, (64,))
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
        memory = mmap.mmap(-1, pages * 16 * 2 * 64 * 2, flags)
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        pool = torch.frombuffer(memory, dtype=torch.bfloat16).view(pages, 16, 2, 64)
        table = torch.randperm(pages)[: 64 * 256].view(64, 256)
        q, out = torch.randn(64, 8, 1, 64).bfloat16(), []
        for b, length in enumerate(lengths.tolist()):
            used = table[b, : -(-length // 16)]
            pool[used] = torch.randn(len(used), 16, 2, 64).bfloat16()
            keys = pool[used].flatten(0, 1)[:length].transpose(0, 1).float()
            out.append(torch.nn.functional.scaled_dot_product_attention(q[b].float(), keys, keys, enable_gqa=True))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        report = ap.check(torch.stack(out).bfloat16(), q, pool, pool, block_table=table, kv_lengths=lengths)
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        print(report.verdict, grown * 1024 / (lengths.sum().item() * 2 * 256))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, check=True)
    verdict, times_the_keys_in_use = done.stdout.split()
    assert verdict == "pass"
    assert float(times_the_keys_in_use) < 2


def small_paged_call():
    qs, ks, vs = draw([2, 3], [5, 9], dim=8)
    (ks, k_descale), (vs, v_descale) = quantised(ks, torch.int8), quantised(vs, torch.int8)
    k, v, tables = paged(ks, vs, 4)
    return {
        "q": torch.cat(qs),
        "k": k,
        "v": v,
        "cu_seqlens_q": offsets([2, 3]),
        "k_descale": k_descale,
        "v_descale": v_descale,
        **tables,
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cu_seqlens_q": [1, 2, 5]}, "cu_seqlens_q[0] must be 0, got 1"),
        (
            {"cu_seqlens_q": [0, 6, 5]},
            "cu_seqlens_q[1] must be from the entry before it (0) to the number of tokens, 5, got 6",
        ),
        ({"cu_seqlens_q": [0, 2, 4]}, "cu_seqlens_q[2] must be the number of tokens (5), got 4"),
        ({"cu_seqlens_q": torch.tensor([0.0, 2, 5])}, "cu_seqlens_q must hold integers"),
        ({"cu_seqlens_q": None}, "q must have 4 axes"),
        ({"block_table": [[0, 1, -1], [2, 8, 3]]}, "block_table[1, 1] must be one of the 8 pages, from 0 up, got 8"),
        ({"block_table": [[0, 2**32, 0], [2, 4, 3]]}, "block_table[0, 1] must be one of the 8 pages"),
        ({"block_table": [[0, 1, 2]]}, "block_table must have the shape (sequences, pages) with 2 in its first axis"),
        ({"kv_lengths": [5, 13]}, "kv_lengths[1] must be from 0 to the 12 keys that block_table holds for it, got 13"),
        ({"kv_lengths": [-1, 9]}, "kv_lengths[0] must be from 0"),
        ({"cu_seqlens_k": [0, 5, 13]}, "kv_lengths[1] must not exceed the 8 keys that cu_seqlens_k gives it, got 9"),
        ({"kv_lengths": None}, "block_table needs kv_lengths"),
        ({"k_descale": torch.tensor([[1, 1], [math.nan, 1]])}, "k_descale[1, 0] must be finite and above 0, got nan"),
        ({"v_descale": 0}, "v_descale must be finite and above 0, got 0"),
        ({"v_descale": torch.ones(2, 4)}, "(sequences, KV heads) = [2, 2], got fp32 [2, 4]"),
        ({"dropout_p": 0.1}, "needs dropout_mask"),
        ({"dropout_p": 1, "dropout_mask": torch.ones(1, dtype=torch.bool)}, "dropout_p must be at least 0 and below 1"),
        ({"dropout_p": 0.1, "dropout_mask": torch.ones(3, 9)}, "dropout_mask must be boolean"),
        ({"dropout_mask": torch.zeros(3, 9, dtype=torch.bool)}, "needs the dropout_p"),
    ],
)
def test_a_bad_entry_is_named(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ap.reference(**small_paged_call() | changes)


def test_spoilt_tables_are_refused_by_name_or_are_valid():
    chance, outcomes, valid = random.Random(0), set(), small_paged_call()
    for _ in range(1500):
        call = dict(valid)
        name = chance.choice(["cu_seqlens_q", "block_table", "kv_lengths", "k_descale"])
        table = call[name] = call[name].to(torch.float32 if name == "k_descale" else torch.int64, copy=True)
        table.view(-1)[chance.randrange(table.numel())] = chance.choice(
            [chance.randint(-2, 14), 2**31, -(2**63), 2**63 - 1]
        )
        try:
            outcomes.add(tuple(ap.reference(**call).shape))
        except ValueError as error:
            outcomes.add(re.match(r"\w+(?=\[\d)", str(error))[0])
    assert outcomes == {(5, 4, 8), "cu_seqlens_q", "block_table", "kv_lengths", "k_descale"}
