"""Packed, paged, quantised and dropout calls in files: under our keywords, under a library's, written and compared."""

import json
import math
import os
import subprocess

import attnparity as ap
import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from serving import dequantised, draw, normal, offsets, paged, quantised, sequences

FORMAT_2 = {"format": "attnparity.dump/2"}
QUERIES, KEYS = [3, 1, 6], [9, 21, 6]
QS, KS, VS = draw(QUERIES, KEYS)
Q, K, V = map(torch.cat, (QS, KS, VS))
CAUSAL = {"is_causal": True, "alignment": "bottom-right"}
STARTS = {"cu_seqlens_q": offsets(QUERIES), "cu_seqlens_k": offsets(KEYS)}
K_POOL, V_POOL, TABLES = paged(KS, VS, 4)


def results(ks=KS, vs=VS, qs=QS, **options):
    out, lse = sequences(qs, ks, vs, causal=True, **options)
    return {"out": out.bfloat16(), "lse": lse}


def quantised_call(dtype, *, q_too=False):
    (ks, k_descale), (vs, v_descale) = quantised(KS, dtype), quantised(VS, dtype)
    k, v, tables = paged(ks, vs, 4)
    qs = [x.to(dtype) for x in QS] if q_too else QS
    call = {"q": torch.cat(qs), "k": k, "v": v, "cu_seqlens_q": STARTS["cu_seqlens_q"], **tables}
    return (
        call
        | {"k_descale": k_descale, "v_descale": v_descale}
        | results(dequantised(ks, k_descale), dequantised(vs, v_descale), qs)
    )


def dense(tensors, length, *, left=False):
    rows = [
        torch.nn.functional.pad(x, (0, 0, 0, 0, *((length - len(x), 0) if left else (0, length - len(x)))))
        for x in tensors
    ]
    return torch.stack(rows).transpose(1, 2).contiguous()


def with_gradients():
    q, k, v = (x.double().requires_grad_() for x in (Q, K, V))
    out, _ = sequences(q.split(QUERIES), k.split(KEYS), v.split(KEYS), causal=True, dtype=torch.float64)
    dout = normal(*out.shape, seed=9)
    gradients = torch.autograd.grad(out, (q, k, v), dout.double())
    return PACKED | {"dout": dout} | {name: x.bfloat16() for name, x in zip(("dq", "dk", "dv"), gradients, strict=True)}


KEPT = normal(3, 4, 6, 21, seed=5) > -0.67
PACKED = {"q": Q, "k": K, "v": V} | STARTS | results()
PAGED = {"q": Q, "k": K_POOL, "v": V_POOL, "cu_seqlens_q": STARTS["cu_seqlens_q"]} | TABLES | results()
CALLS = {
    "packed": PACKED,
    "gradients": with_gradients(),
    "paged": PAGED,
    "dense keys": PACKED
    | {"k": dense(KS, 30), "v": dense(VS, 30), "cu_seqlens_k": None, "kv_lengths": torch.tensor(KEYS)},
    "e4m3": quantised_call(torch.float8_e4m3fn),
    "e5m2": quantised_call(torch.float8_e5m2),
    "int8": quantised_call(torch.int8),
    "fp8 q": quantised_call(torch.float8_e4m3fn, q_too=True),
    "dropout": PACKED | {"dropout_p": 0.25, "dropout_mask": KEPT} | results(kept=KEPT, p=0.25),
}


def figures(report):
    return [(x["tensor"], x["problem"], x["profile"], x["verdict"], x["stats"]) for x in report["results"]]


def without(call, *names):
    return {name: x for name, x in call.items() if name not in names}


@pytest.mark.parametrize("kind", CALLS)
def test_a_file_gets_the_result_of_check(attnparity, check, save, tmp_path, kind):
    call = {name: x for name, x in CALLS[kind].items() if x is not None}
    grads = {"grads": [call[name] for name in ("dq", "dk", "dv")]} if "dq" in call else {}
    wanted = ap.check(
        *(call[x] for x in ("out", *"qkv")), **without(call, "out", *"qkv", "dq", "dk", "dv") | grads | CAUSAL
    )
    tensors = {name: torch.as_tensor(x).contiguous() for name, x in call.items()}
    safetensors.torch.save_file(tensors, tmp_path / "a.safetensors", FORMAT_2 | {"causal": "bottom-right"})
    for name in ("a.safetensors", save(call | CAUSAL | FORMAT_2)):
        assert figures(check("pass", name)) == figures(wanted.to_dict())
    check("fail", "dump.pt", "--causal", "top-left")
    assert attnparity("tolerance", "dump.pt", "--skip-faults", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("call", [PACKED | FORMAT_2, PAGED], ids=["packed", "paged"])
def test_a_preset_word_takes_each_sequences_own_diagonal(check, save, call):
    check("pass", save(call), "--mask", "causal_bottom_right")


def test_a_preset_word_is_refused_where_its_diagonal_is_not_clear(refused, save):
    assert "each sequence has its own" in refused(save(PACKED), "--mask", "causal_bottom_right")
    q = torch.zeros(17, 1, 8)
    packed = save({"q": q, "k": q, "v": q, "out": q, "cu_seqlens": torch.tensor([0, 5, 17])})
    assert "each sequence has its own" in refused(packed, "--mask", "prefix_lm(3)")
    q = torch.zeros(2, 1, 4, 8)
    call = {"q": q, "k": q, "v": q, "out": q, "kv_lengths": torch.tensor([4, 3])} | FORMAT_2
    assert "ambiguous with 4 queries and 3 keys" in refused(save(call), "--mask", "causal")


def test_flags_and_metadata_say_what_tensors_do(check, refused, save):
    codes = [(x * 4).to(torch.float8_e4m3fn) for x in VS]
    call = PAGED | CAUSAL | FORMAT_2 | {"v": paged(codes, codes, 4)[0]} | results(vs=[x.float() / 4 for x in codes])
    check("pass", save(call | {"v_descale": "0.25"}))
    check("fail", "dump.pt", "--v-descale", "0.26")
    assert "finite and above 0 in fp32" in refused("dump.pt", "--v-descale", "1e300")
    table = json.dumps(TABLES["block_table"].tolist())
    flags = ["--v-descale", "0.25", "--block-table", table, "--cu-seqlens-q", "0,3,4,10", "--kv-lengths"]
    check("pass", save(without(call, *TABLES, "cu_seqlens_q")), *flags, "9,21,6")
    assert "kv_lengths[1] must be from 0 to the 24 keys" in refused("dump.pt", *flags, "9,25,6")
    assert "block_table[0, 3] must be one of" in refused("dump.pt", *flags, "13,21,6")
    assert "dropout_mask" in refused(save(PACKED), "--dropout-p", "0.1")


def test_numpy_can_name_only_e5m2(check, refused, save, tmp_path):
    def write(call, dtype):
        arrays = {name: x.float().numpy() if x.is_floating_point() else x.numpy() for name, x in call.items()}
        arrays |= {name: arrays[name].astype(dtype) for name in "kv"}
        np.savez(tmp_path / "a.npz", **arrays)
        return save(arrays)

    for name in ("a.npz", write(CALLS["e5m2"], ml_dtypes.float8_e5m2)):
        assert "bf16" in check("pass", name, "--causal", "bottom-right")["results"][0]["problem"]
    check("pass", write(CALLS["e4m3"], ml_dtypes.float8_e4m3fn), "--causal", "bottom-right")
    assert "bytes of no type" in refused("a.npz")
    assert "float8_e4m3fnuz" in refused(save(PAGED | {"k": K_POOL.to(torch.float8_e4m3fnuz)}))


def test_format_1_lays_masks_over_all_tokens_and_format_2_over_each_sequence(check, save):
    bias = normal(4, len(Q), len(K), seed=3)
    own = torch.block_diag(*(torch.ones(n, m) for n, m in zip(QUERIES, KEYS, strict=True))).bool()
    mask = bias.float().masked_fill(~own | (torch.arange(len(K)) % 3 == 1), -math.inf)
    inputs = (x.float().transpose(0, 1) for x in (Q, K, V))
    out = torch.nn.functional.scaled_dot_product_attention(*inputs, mask, enable_gqa=True).transpose(0, 1).bfloat16()
    call = without(PACKED, "lse") | {"out": out, "bias": bias}
    check("pass", save(call), "--mask", "kv_idx % 3 != 1")
    check("pass", save(call | {"mask": torch.arange(len(K)) % 3 != 1}))
    assert check("inconclusive", save(call | {"keep": torch.arange(len(K)) % 3 != 1}))["open"][0]["name"] == "keep"
    by_sequence = ["--mask", "kv_idx <= q_idx + keys[b] - queries[b]"]
    check("pass", save(PACKED | FORMAT_2 | {"keys": KEYS, "queries": QUERIES}), *by_sequence)


DECODE = results(qs=[x[-1:] for x in QS])
STEP = torch.stack([x[-1:] for x in QS])
KVCACHE = {"q": STEP, "out": DECODE["out"][:, None], "cache_seqlens": TABLES["kv_lengths"], "causal": True}
KVCACHE |= {"k_cache": dense(KS, 30).transpose(1, 2), "v_cache": dense(VS, 30).transpose(1, 2)}
WINDOW = {"causal": True, "window_size": (2, 0)} | results(left=2)
LISTS = {"paged_kv_indptr": offsets([3, 6, 2]), "paged_kv_last_page_len": [1, 1, 2], "q": Q, "causal": True}
LISTS |= {"paged_kv_indices": TABLES["block_table"][TABLES["block_table"] >= 0], "qo_indptr": STARTS["cu_seqlens_q"]}
LISTS |= {"paged_kv_cache": torch.stack([K_POOL, V_POOL], 1), "out": PAGED["out"], "lse": PAGED["lse"].T / math.log(2)}
UNIFIED = without(PAGED, "kv_lengths") | {"seqused_k": TABLES["kv_lengths"]}
LIBRARIES = {
    "varlen": PACKED | WINDOW | {"max_seqlen_q": 6, "max_seqlen_k": 21},
    "varlen_attn": without(PACKED, *STARTS)
    | {"cu_seq_q": offsets(QUERIES), "cu_seq_k": offsets(KEYS), "window_size": (-1, 0)},
    "kvcache": KVCACHE,
    "kvcache with pages": KVCACHE | {"k_cache": K_POOL, "v_cache": V_POOL, "page_table": TABLES["block_table"]},
    "tokens padded for a graph": UNIFIED
    | {"q": torch.cat([Q, Q]), "out": torch.cat([PAGED["out"], Q]), "lse": None, "causal": True},
    "k_scale": without(CALLS["e4m3"], "kv_lengths", "k_descale")
    | {"causal": True, "seqused_k": KEYS, "k_scale": CALLS["e4m3"]["k_descale"]},
    "flashinfer": LISTS,
    "flashinfer HND": LISTS | {"kv_layout": "HND", "paged_kv_cache": (K_POOL.transpose(1, 2), V_POOL.transpose(1, 2))},
    "flashinfer ragged": without(PACKED, *STARTS, "lse")
    | {
        "qo_indptr": offsets(QUERIES),
        "kv_indptr": offsets(KEYS),
        "causal": True,
        "window_left": 2,
        "out": WINDOW["out"],
    },
}


@pytest.mark.parametrize("kind", LIBRARIES)
def test_a_librarys_keywords_need_no_flag(check, save, kind):
    call = LIBRARIES[kind]
    check("pass", save(call))
    check("fail", save(call | {"out": call["out"] * 1.1}))


@pytest.mark.parametrize(
    ("call", "extra"),
    [
        (KVCACHE, {"k": normal(3, 1, 2, 32, seed=1), "v": normal(3, 1, 2, 32, seed=2)}),
        (KVCACHE, {"cache_batch_idx": [0, 0, 0]}),
        (KVCACHE, {"cache_leftpad": [0, 2, 0]}),
        (KVCACHE, {"rotary_cos": torch.ones(30, 8)}),
        (KVCACHE, {"k_descale": 0.5}),
        (LIBRARIES["varlen"], {"seqused_q": [3, 1, 5]}),
        (UNIFIED, {"window_size": (2, 0)}),
        (LISTS, {"pos_encoding_mode": "ROPE_LLAMA"}),
    ],
    ids=lambda x: "" if "q" in x else next(iter(x)),
)
def test_what_cannot_be_applied_is_open(check, save, call, extra):
    assert set(extra) <= {item["name"] for item in check("inconclusive", save(call | extra))["open"]}


def test_cache_seqlens_beside_a_plain_k_may_be_from_before(check, save):
    call = without(KVCACHE, "k_cache", "v_cache") | {"k": KVCACHE["k_cache"], "v": KVCACHE["v_cache"]}
    check("pass", save(call))
    whole = {"out": results(call["k"], call["v"], STEP)["out"][:, None]}
    check("inconclusive", save(call | whole))
    check("fail", "dump.pt", "--name", "kv_lengths=cache_seqlens")
    check("fail", save(KVCACHE | whole))


@pytest.mark.parametrize("name", ["kv_scale", "bmm2_scale", "v_scales"])
def test_any_scale_beside_a_quantised_cache_is_open(check, save, name):
    call = quantised_call(torch.float8_e4m3fn)
    check("pass", save(call | {name: 1.0}), "--causal", "bottom-right")
    check("inconclusive", save(call | {name: 2.0}), "--causal", "bottom-right")


def test_flash_attentions_lse_under_causal_alibi_is_open(check, save):
    slopes = torch.tensor([0.5, 0.25, 0.125, 0.0625])
    call = PACKED | {"max_seqlen_q": 6, "causal": True, "alibi_slopes": slopes} | results(slopes=slopes)
    assert [item["name"] for item in check("inconclusive", save(call))["open"]] == ["lse"]
    check("pass", "dump.pt", "--name", "lse=lse")


def test_bad_lists_of_pages_are_named(refused, save):
    assert "paged_kv_indptr[3] must be" in refused(save(LISTS | {"paged_kv_indptr": [0, 3, 9, 12]}))
    assert "paged_kv_last_page_len[1] must be" in refused(save(LISTS | {"paged_kv_last_page_len": [1, 5, 2]}))
    assert "paged_kv_indices[0] must be" in refused(save(LISTS | {"paged_kv_indices": [99] * 11}))


def test_only_the_pages_in_use_are_read(attnparity_path, tmp_path):
    pool = torch.zeros(1 << 18, 4, 2, 32)
    pool[: len(K_POOL)] = K_POOL
    call = {"q": Q.float(), "k": pool, "v": pool} | CAUSAL | FORMAT_2 | {"out": results(vs=KS)["out"].float()}
    torch.save(without(PAGED, "lse") | call, tmp_path / "big.pt")
    # The page faults of the shell's children. One fault maps up to 16 pages of a file.
    script = '"$0" check "$1" > /dev/null & wait $! && cut -d" " -f11 /proc/$$/stat'
    faults = subprocess.run(["sh", "-c", script, attnparity_path, tmp_path / "big.pt"], capture_output=True, check=True)
    assert int(faults.stdout) < pool.nbytes / os.sysconf("SC_PAGESIZE") / 16


@pytest.fixture
def diff(attnparity, tmp_path):
    def run(a, b):
        torch.save(without(a, "lse") | FORMAT_2, tmp_path / "a.pt")
        torch.save(without(b, "lse") | FORMAT_2, tmp_path / "b.pt")
        processes = [attnparity("diff", *pair, cwd=tmp_path) for pair in (("a.pt", "b.pt"), ("b.pt", "a.pt"))]
        assert processes[0].returncode == processes[1].returncode
        return processes[0].returncode, " ".join((processes[0].stdout + processes[0].stderr).split())

    return run


@pytest.mark.parametrize("left", [False, True])
def test_diff_sees_through_storage(diff, left):
    assert diff(PACKED | CAUSAL, PAGED | CAUSAL)[0] == 0
    q, k, v = dense(QS, 8, left=left), dense(KS, 24, left=left), dense(VS, 24, left=left)
    ends = torch.tensor([[24] * 3, [8] * 3] if left else [KEYS, QUERIES])[..., None, None, None]
    keys = torch.arange(24)
    mask = (keys <= torch.arange(8)[:, None] + ends[0] - ends[1]) & (keys < ends[0])
    mask &= keys >= ends[0] - torch.tensor(KEYS)[:, None, None, None]
    out = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask, enable_gqa=True)
    code, text = diff(PAGED | CAUSAL, {"q": q, "k": k, "v": v, "mask": mask, "out": out.nan_to_num().bfloat16()})
    assert code == 0, text


def test_diff_overlooks_no_length_descale_or_dropout(diff):
    shorter = results([KS[0], KS[1][:-1], KS[2]], [VS[0], VS[1][:-1], VS[2]]) | {"kv_lengths": [9, 20, 6]}
    call = CALLS["e4m3"]
    for a, b, words in [
        (PAGED, PAGED | shorter, "the masks differ"),
        (
            call,
            call | {"v_descale": call["v_descale"] * 1.02, "out": (call["out"].float() * 1.02).bfloat16()},
            "v_descale[0, 0]",
        ),
        (PACKED, CALLS["dropout"], "dropout_p is 0 in the first"),
        (CALLS["dropout"], CALLS["dropout"] | {"dropout_mask": ~KEPT} | results(kept=~KEPT, p=0.25), "other weights"),
    ]:
        code, text = diff(a | CAUSAL, b | CAUSAL)
        assert code == 1 and words in text, text
