"""Faults planted in packed, paged, quantised and dropout calls, and the cause that `check` names first for each."""

import math

import attnparity as ap
import pytest
import serving
import torch
from serving import dequantised, draw, offsets, one_sequence, paged, quantised

Q_LENGTHS, KV_LENGTHS = [5, 0, 40, 3, 1, 9], [40, 7, 70, 0, 145, 100]
CAUSAL = {"is_causal": True, "alignment": "bottom-right"}
DROPOUT_P = 0.2


class Call:
    """A packed call with the given features. Its kernel is honest until one of its parts is replaced."""

    def __init__(self, features, *, page_size=16, causal=True, left=None, q_lengths=Q_LENGTHS, dtype=torch.bfloat16):
        self.qs, self.ks, self.vs = draw(q_lengths, KV_LENGTHS, dtype=dtype)
        self.causal, self.left, self.kept, self.table, self.dtype = causal, left, None, None, dtype
        self.descales = [torch.ones(6, 2), torch.ones(6, 2)]
        self.options = {"cu_seqlens_q": offsets(q_lengths), **(CAUSAL if causal else {})}
        if left is not None:
            self.options["window"] = (left, None)
        if "quantised" in features:
            codes = torch.int8 if "int8" in features else torch.float8_e4m3fn
            for i, (name, tensors) in enumerate((("k", self.ks), ("v", self.vs))):
                # One more token gives a sequence with no key a descale. V's differ from K's.
                padded, self.descales[i] = quantised(
                    [torch.cat([x, x.new_ones(1, 2, 32)]) / (1 + i) for x in tensors], codes
                )
                setattr(self, name + "s", [x[:-1] for x in padded])
                self.options[name + "_descale"] = self.descales[i]
        if "paged" in features:
            *pools, tables = paged(self.ks, self.vs, page_size)
            junk = serving.normal(*pools[0].shape, seed=9, dtype=torch.float32)
            self.k, self.v = (
                x if "nan" in features else torch.where(x.float().isnan(), junk, x.float()).to(x.dtype) for x in pools
            )
            self.table = tables["block_table"].clamp_(min=0).long()
            self.options |= tables
        else:
            self.k, self.v = torch.cat(self.ks), torch.cat(self.vs)
            self.options["cu_seqlens_k"] = offsets(KV_LENGTHS)
        if "dropout" in features:
            self.kept = torch.rand(6, 4, max(q_lengths), 145, generator=torch.Generator().manual_seed(0)) >= DROPOUT_P
            self.options |= {"dropout_p": DROPOUT_P, "dropout_mask": self.kept}

    def attention(self, *, pages=None, keys=None, diagonal=None, descales=None, weigh=None, **faults):
        """Each fault is a function of the sequence's number, or of what is right."""
        outs = []
        for b, q in enumerate(self.qs):
            at = torch.arange(KV_LENGTHS[b]) if keys is None else keys(b, KV_LENGTHS[b])
            if self.table is None:
                slots = at + sum(KV_LENGTHS[:b])
                at, slots = (x[(slots >= 0) & (slots < len(self.k))] for x in (at, slots))
            else:
                size = self.k.shape[1]
                row = self.table[b, : -(-KV_LENGTHS[b] // size)] if pages else self.table[b]
                slots = (pages(b, row.clone(), self.table) if pages else row)[at // size] * size + at % size
            used = descales(*self.descales) if descales else self.descales
            k, v = (
                dequantised([x.float().flatten(0, -3)[slots]], own[b : b + 1], faults.get("through", torch.float32))[0]
                for x, own in zip((self.k, self.v), used, strict=True)
            )
            k, v = (x.float()[:, faults.get("kv_heads", [0, 0, 1, 1])] for x in (k, v))
            scores = torch.einsum("qhd,khd->hqk", q.float(), k) * faults.get("scale", 1 / math.sqrt(32))
            ahead = at - torch.arange(len(q))[:, None] - (diagonal(b) if diagonal else KV_LENGTHS[b] - len(q))
            seen = (ahead <= 0) | (not self.causal)
            if self.left is not None:
                seen &= ahead >= -faults.get("left", self.left)
            scores = scores.masked_fill(~seen, -math.inf)
            weights = (weigh(scores) if weigh and len(at) else scores.softmax(-1)).masked_fill(
                ~seen.any(-1, keepdim=True), 0
            )
            if self.kept is not None:
                kept = self.kept[b, :, : len(q), at.clamp(0, 144)]
                weights = faults.get("drop", lambda w, kept: w * kept / (1 - DROPOUT_P))(weights, kept)
            outs.append(torch.einsum("hqk,khd->qhd", weights, v))
        return torch.cat(outs).to(self.dtype)

    def check(self, **faults):
        return ap.check(self.attention(**faults), torch.cat(self.qs), self.k, self.v, **self.options).to_dict()[
            "results"
        ][0]


def assert_cause(result, cause, words=""):
    assert result["verdict"] == "fail"
    assert "cut-short" not in str(result)
    assert [(own["id"], words in own["text"]) for own in result["causes"][:1]] == [(cause, True)], result["causes"]


def one_page_swapped(b, row, table):
    if b == 2:
        row[1] = table[4, 3]
    return row


def no_rescale(scores):
    tops = torch.stack([x.amax(-1) for x in scores.split(32, -1)], -1).cummax(-1).values.clamp(min=-1e9)
    own = tops.repeat_interleave(32, -1)[..., : scores.shape[-1]]
    return (scores - own).exp() / (scores - tops[..., -1:]).exp().sum(-1, keepdim=True)


def kept_keys(keep):
    return lambda b, n: torch.arange(n)[keep(torch.arange(n), n)]


@pytest.mark.parametrize("features", ["paged", "paged quantised"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"pages": lambda b, row, table: row.sort().values}, "sorted order"),
        ({"pages": lambda b, row, table: torch.arange(len(row))}, "table is ignored"),
        ({"pages": lambda b, row, table: table[0]}, "the row of sequence 0"),
        ({"pages": lambda b, row, table: table.flatten()[b * (table.shape[1] - 1) :]}, "3 apart, not 4"),
        ({"pages": one_page_swapped}, "block_table[2, 1]"),
        ({"keys": kept_keys(lambda j, n: j % 48 < 32)}, "only the first 32 count"),
    ],
)
def test_a_wrong_page(features, fault, words):
    assert_cause(Call(features, page_size=48).check(**fault), "wrong-page", words)


def test_a_page_offset_in_32_bits():
    page = 16 * 2 * 32
    flat = torch.empty(2**31 + 8 * page, dtype=torch.bfloat16)  # Only the pages that are written take memory.
    pool, table = flat.view(-1, 16, 2, 32), torch.tensor([[3, 2**31 // page + 1], [2**31 // page + 5, 0]])
    for number in (*range(8), *table.flatten().tolist()):
        pool[number] = serving.normal(16, 2, 32, seed=number)
    q = serving.normal(2, 1, 4, 32, seed=1)
    keys = pool[table * page % 2**31 // page].flatten(1, 2)
    out = torch.stack([one_sequence(q[b], keys[b], keys[b])[0] for b in range(2)]).bfloat16()
    report = ap.check(out, q, pool, pool, block_table=table, kv_lengths=[32, 32], layout="bshd")
    assert_cause(report.to_dict()["results"][0], "wrong-page", "32 bits")


@pytest.mark.parametrize(
    ("features", "cause", "words"),
    [("paged nan", "dead-memory-read", "last page"), ("paged", "sequence-bounds", "whole pages of 16")],
)
def test_the_unused_slots_of_a_page(features, cause, words):
    assert_cause(Call(features, causal=False).check(keys=lambda b, n: torch.arange(-(-n // 16) * 16)), cause, words)


@pytest.mark.parametrize("through", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("features", ["quantised int8", "paged quantised"])
@pytest.mark.parametrize(
    ("descales", "words"),
    [
        (lambda k, v: (k, v**0), "V's descale is never applied"),
        (lambda k, v: (k**0, v), "K's descale is never applied"),
        (lambda k, v: (k * k, v), "K's descale is applied twice"),
        (lambda k, v: (k, 1 / v), "V's descale is divided by"),
        (lambda k, v: (v, k), "swapped"),
        (lambda k, v: (k[:1].expand(6, 2), v[:1].expand(6, 2)), "K and V are taken from sequence 0"),
        (lambda k, v: (k, v[:, :1].expand(6, 2)), "V's descale is taken from KV head 0"),
        (lambda k, v: (k, v * 0.98), "V's descale is off by a factor of 0.98"),
    ],
)
def test_a_wrong_descale(features, through, descales, words):
    assert_cause(Call(features).check(descales=descales, through=through), "descale", words)


@pytest.mark.parametrize("through", [torch.float32, torch.bfloat16])
def test_a_factor_on_the_descale_of_k_is_one_on_the_scale_too(through):
    causes = Call("paged quantised").check(descales=lambda k, v: (k * 1.02, v), through=through)["causes"]
    texts = {cause["id"]: cause["text"] for cause in causes}
    assert texts.keys() == {"descale", "wrong-scale"}
    assert texts["descale"] == "K's descale is off by a factor of 1.02."


@pytest.mark.parametrize("left", [None, 90])
@pytest.mark.parametrize("features", ["", "paged quantised"])
@pytest.mark.parametrize(
    ("diagonal", "cause", "words"),
    [
        (lambda b: 145 - 40, "sequence-diagonal", "the lengths of the longest"),
        (lambda b: 40 - 5, "sequence-diagonal", "the lengths of sequence 0"),
        (lambda b: KV_LENGTHS[b - 1] - Q_LENGTHS[b - 1], "sequence-diagonal", "the sequence before"),
        (lambda b: 0, "causal-alignment", "top-left, not bottom-right"),
    ],
)
def test_the_diagonal_of_other_lengths(features, left, diagonal, cause, words):
    assert_cause(Call(features, left=left).check(diagonal=diagonal), cause, words)


def test_the_diagonal_of_the_packed_tokens():
    result = Call("").check(diagonal=lambda b: sum(KV_LENGTHS[b:]) - sum(Q_LENGTHS[b:]))
    assert_cause(result, "sequence-diagonal", "packed tokens")


@pytest.mark.parametrize(
    ("causal", "keys", "words"),
    [
        (False, lambda b, n: torch.arange(n + 1), "1 key too long"),
        (False, lambda b, n: torch.arange(max(n - 1, 0)), "1 key too short"),
        (False, lambda b, n: torch.arange(-(-n // 64) * 64), "tiles of 64"),
        (True, lambda b, n: torch.arange(-1, n), "begins 1 key too early"),
        (True, lambda b, n: torch.arange(-400, n), "the sequences before it"),
    ],
)
def test_the_bounds_of_a_sequence(causal, keys, words):
    assert_cause(Call("", causal=causal).check(keys=keys), "sequence-bounds", words)


@pytest.mark.parametrize(
    ("drop", "words"),
    [
        (lambda w, kept: w * kept, "multiplied by 1, not"),
        (lambda w, kept: w * kept / DROPOUT_P, "by 1 / p"),
        (lambda w, kept: w * kept * DROPOUT_P, "by p,"),
        (lambda w, kept: w * kept / (1 - DROPOUT_P) ** 2, "twice"),
        (lambda w, kept: w * kept * 1.2, "by 1.2"),
        (lambda w, kept: w * kept / (w * kept).sum(-1, keepdim=True).clamp(min=1e-30), "renormalised"),
        (lambda w, kept: w, "drops no weights"),
    ],
)
def test_the_scale_of_dropout(drop, words):
    assert_cause(Call("dropout").check(drop=drop), "dropout-scale", words)


@pytest.mark.parametrize("features", ["", "paged nan", "paged quantised", "dropout"])
@pytest.mark.parametrize(
    ("left", "fault", "cause"),
    [
        (20, {"left": 21}, "mask-off-by-one"),
        (20, {"left": 1000}, "mask-ignored"),
        (None, {"scale": 1 / 8}, "wrong-scale"),
        (None, {"kv_heads": [0, 1, 0, 1]}, "gqa-mapping"),
        (None, {"weigh": no_rescale}, "missed-rescale"),
        (None, {"keys": kept_keys(lambda j, n: j < n // 32 * 32)}, "tail-keys-dropped"),
        (None, {"keys": kept_keys(lambda j, n: (j < 11) | (j > 17))}, "wrong-keys"),
    ],
)
def test_the_causes_of_dense_calls_are_named_too(features, left, fault, cause):
    assert_cause(Call(features, left=left).check(**fault), cause)


@pytest.mark.parametrize("features", ["", "paged quantised", "dropout"])
def test_an_unknown_fault_gets_no_cause_and_no_site_and_padding_is_not_counted(features):
    result = Call(features).check(weigh=lambda s: (s + 0.05 * serving.normal(*s.shape, seed=1)).softmax(-1))
    assert (result["verdict"], result["causes"]) == ("fail", [])
    assert "Less precise" not in result["reason"]
    assert f"of {4 * sum(Q_LENGTHS)} rows" in str(result)


def test_weights_in_fp8_are_told_of_their_profile():
    def weigh(scores):
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return (weights * 256).to(torch.float8_e4m3fn).float() / 256 / weights.sum(-1, keepdim=True)

    result = Call("paged quantised").check(weigh=weigh)
    assert_cause(result, "low-precision-weights")
    assert 'use profile="fp8"' in str(result)


def gradient_results(spoil=lambda grads: grads, **backward):
    call = Call("dropout")
    out, dout = call.attention(), serving.normal(sum(Q_LENGTHS), 4, 32, seed=7)
    q, call.k, call.v = (x.requires_grad_() for x in (torch.cat(call.qs), call.k, call.v))
    call.qs = q.split(Q_LENGTHS)
    grads = torch.autograd.grad(call.attention(**backward), (q, call.k, call.v), dout)
    report = ap.check(out, q, call.k, call.v, dout=dout, grads=spoil(grads), **call.options)
    return [result for result in report.to_dict()["results"] if result["verdict"] != "pass"]


def stale(grads):
    grads[0][45:48], grads[1][40:47] = 0.01, math.nan
    return grads


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ({"drop": lambda w, kept: w * kept}, "dropout-scale", "by 1, not"),
        ({"drop": lambda w, kept: w * kept * DROPOUT_P}, "dropout-scale", "by p, not"),
        ({"drop": lambda w, kept: w * kept / DROPOUT_P}, "dropout-scale", "by 1 / p, not"),
        ({"drop": lambda w, kept: w}, "dropout-scale", "ignores dropout"),
        ({"spoil": lambda g: (g[0], g[1], (g[2].float() * 0.8).bfloat16())}, "dropout-scale", "in dV"),
        ({"spoil": lambda g: (g[0] * 2, g[1], g[2])}, "wrong-scale", "dQ by 2"),
        ({"spoil": stale}, "unwritten-output", "dq of sequence 3 and dk of sequence 1"),
    ],
)
def test_the_backward_pass_alone(fault, cause, words):
    results = gradient_results(**fault)
    assert results
    for result in results:
        assert_cause(result, cause, words)


@pytest.mark.parametrize(
    ("diagonal", "factor", "cause", "words"),
    [
        (145 - 40, 1 / (1 - DROPOUT_P), "backward-mask", "every key"),
        (0, 1 / (1 - DROPOUT_P), "backward-mask", "top-left"),
        (None, DROPOUT_P, "dropout-scale", "by p, not"),
    ],
)
def test_a_backward_pass_that_rebuilds_its_weights_from_the_lse(diagonal, factor, cause, words):
    call = Call("dropout")
    out, dout, parts = call.attention(), serving.normal(sum(Q_LENGTHS), 4, 32, seed=7), []
    for b, own in enumerate(zip(call.qs, call.ks, call.vs, out.split(Q_LENGTHS), dout.split(Q_LENGTHS), strict=True)):
        q, k, v, o, do = (x.float().repeat_interleave(4 // x.shape[1], 1).transpose(0, 1) for x in own)
        rows, keys = Q_LENGTHS[b], KV_LENGTHS[b]
        lse = one_sequence(*own[:3], diagonal=keys - rows)[1][..., None]
        p = (q @ k.mT / math.sqrt(32) - lse).exp().tril(keys - rows if diagonal is None else diagonal)
        kept = call.kept[b, :, :rows, :keys] * factor
        ds = p * (do @ v.mT * kept - (do * o).sum(-1, keepdim=True)) / math.sqrt(32)
        parts.append([ds @ k, *(x.view(2, 2, keys, 32).sum(1) for x in (ds.mT @ q, (p * kept).mT @ do))])
    grads = tuple(torch.cat(x, 1).transpose(0, 1).bfloat16() for x in zip(*parts, strict=True))
    report = ap.check(out, torch.cat(call.qs), call.k, call.v, dout=dout, grads=grads, **call.options)
    assert_cause(report.to_dict()["results"][1], cause, words)
