import functools

import attnparity as ap
import pytest
import torch
from library_kernels import briefly
from reported import by_tensor, screen
from torch.nn.attention.flex_attention import flex_attention

CAPPED = "2 * tanh(score / 2) + 0.01 * (kv_idx - q_idx)"


def capped(score, b, h, q_idx, kv_idx):
    return 2 * torch.tanh(score / 2) + 0.01 * (kv_idx - q_idx)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to(dtype).requires_grad_()


def causes(report):
    return [cause for result in report.to_dict()["results"] for cause in result["causes"]]


@pytest.mark.parametrize("stated", [capped, CAPPED])
def test_a_wrong_score_mod_is_named(stated, attend, draw):
    q, k, v, _ = draw()
    assert "a score_mod" in str(ap.check(attend(q, k, v, capped), q, k, v, score_mod=stated))
    dropped = causes(ap.check(attend(q, k, v), q, k, v, score_mod=stated))[0]
    assert (dropped["id"], "is dropped" in dropped["text"]) == ("score-mod", True)
    assert causes(ap.check(attend(q, k, v, capped, scale=0.3), q, k, v, score_mod=stated))[0]["id"] == "wrong-scale"


def test_a_backward_pass_without_the_derivative_is_named(attend, draw):
    q, k, v, dout = draw()
    out = attend(q, k, v, lambda score, *at: score + (capped(score, *at) - score).detach())
    report = ap.check(out, q, k, v, score_mod=capped, dout=dout, grads=torch.autograd.grad(out, (q, k, v), dout))
    assert by_tensor(report) == {"out": "pass", "dq": "fail", "dk": "fail", "dv": "pass"}
    assert "leaves the score_mod's derivative out" in causes(report)[0]["text"]


def test_the_score_mod_comes_after_the_softcap_and_the_bias(draw):
    q, k, v, _ = draw(torch.float64)
    bias = normal(70, 70, dtype=torch.float64)
    expected = ((3 * torch.tanh(q @ k.mT / 32**0.5 / 3) + bias).abs()).softmax(-1) @ v
    torch.testing.assert_close(ap.reference(q, k, v, softcap=3, attn_mask=bias, score_mod="abs(score)"), expected)


@pytest.mark.parametrize("otherwise", ["-inf", "score - 3"])
def test_a_comparison_within_rounding_may_go_either_way(otherwise, attend, draw):
    q, k, v, dout = draw(torch.float32, (1, 1, 20, 32))
    edge = (q.double() @ k.double().mT / 32**0.5)[0, 0, 5].median().item()
    options = {"score_mod": f"where(score > {edge!r}, score, {otherwise})", "dout": dout}

    def verdict(shift):
        mod = eval(
            f"lambda score, *at: torch.where(score > {edge + shift}, score, {otherwise})",
            vars(torch) | {"torch": torch},
        )
        out = attend(q, k, v, mod, style="exact")
        return ap.check(out, q, k, v, grads=torch.autograd.grad(out, (q, k, v), dout), **options).verdict

    assert "fail" not in (verdict(-1e-6), verdict(1e-6))
    assert verdict(0.02) == "fail"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("bias_shape", [(2, 4, 70, 70), (4, 70, 70), (70,)], ids=str)
def test_the_gradients_of_a_bias_sinks_and_a_table_are_judged(dtype, bias_shape, attend, draw):
    q, k, v, dout = draw(dtype)
    bias, sinks, table = normal(*bias_shape, dtype=dtype), normal(4), normal(4, 140)

    def score_mod(score, b, h, q_idx, kv_idx):
        return 4 * torch.tanh(score / 4) + table[h, q_idx - kv_idx]

    call = {"attn_mask": bias, "sinks": sinks, "is_causal": True}
    out = attend(q, k, v, score_mod, **call)
    tensors = (q, k, v, bias, sinks, table)
    grads = dict(zip(tensors, torch.autograd.grad(out, tensors, dout), strict=True))
    check = functools.partial(ap.check, out, q, k, v, score_mod=score_mod, dout=dout, **call)
    assert by_tensor(check(grads=grads)) == dict.fromkeys(
        ["out", "dq", "dk", "dv", "dbias", "dsinks", "dtable"], "pass"
    )
    for key, name, tensor in (("attn_mask", "dbias", bias), (sinks, "dsinks", sinks), ("table", "dtable", table)):
        assert by_tensor(check(grads={key: grads[tensor] * 1.1})) == {"out": "pass", name: "fail"}
        with_nan = grads[tensor].index_put(
            tuple(torch.zeros(tensor.ndim, 1, dtype=torch.long)), tensor.new_tensor(torch.nan)
        )
        assert check(grads={key: with_nan}).verdict == "fail"
    assert by_tensor(check(grads={table: grads[table]}, sample_rows=1))["dtable"] == "unsupported"


@pytest.mark.parametrize(
    ("dtype", "style", "mod"),
    [
        (torch.bfloat16, "eager", lambda s, b, h, i, j: torch.where(i >= j, s, torch.finfo(s.dtype).min)),
        (torch.float32, "exact", lambda s, b, h, i, j: s - (i / 48 - j / 48).abs().sqrt()),
    ],
)
def test_an_overflow_or_a_root_of_0_does_not_blind_the_budget(dtype, style, mod, attend, draw):
    q, k, v, _ = draw(dtype)
    check = functools.partial(ap.check, q=q, k=k, v=v, score_mod=mod, profile=style)
    assert [check(attend(q, k, v, used, style=style)).verdict for used in (mod, None)] == ["pass", "fail"]


def test_a_bias_of_zeros_has_a_gradient(attend, draw):
    q, k, v, dout = draw()
    bias = torch.zeros(4, 70, 70, requires_grad=True)
    out = attend(q, k, v, attn_mask=bias)
    (gradient,) = torch.autograd.grad(out, bias, dout)
    check = functools.partial(ap.check, out, q, k, v, attn_mask=bias.detach(), dout=dout)
    assert [check(grads={"attn_mask": gradient * factor}).verdict for factor in (1, 1.02)] == ["pass", "fail"]


def test_the_reference_has_the_gradients_of_a_bias_slopes_and_sinks(attend, draw):
    q, k, v, dout = draw(torch.float64, kv_len=50, kv_heads=2)
    bias, sinks, slopes = (normal(*shape, dtype=torch.float64) for shape in ((2, 1, 70, 50), (4,), (2, 4)))
    distance = (torch.arange(70)[:, None] - 20 - torch.arange(50)).abs()
    expected = attend(q, k, v, attn_mask=bias - slopes[..., None, None] * distance, sinks=sinks, is_causal=True)
    out = ap.reference(q, k, v, attn_mask=bias, alibi_slopes=slopes, sinks=sinks, is_causal=True)
    ours, theirs = (torch.autograd.grad(x, (q, bias, sinks, slopes), dout) for x in (out, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("grads", "words"),
    [
        ({"bias": 0}, "can hold the gradients of q, k, v, sinks, got one of 'bias'"),
        ({torch.zeros(4): 0}, "does not read directly"),
        ({"sinks": torch.zeros(1)}, r"must have its shape \[4\]"),
        ([0] * 4, "give a dict"),
    ],
)
def test_a_gradient_that_fits_nothing_is_refused(grads, words, draw):
    q, k, v, dout = draw()
    with pytest.raises((TypeError, ValueError), match=words):
        ap.check(q, q, k, v, sinks=normal(4), dout=dout, grads=grads)


@pytest.mark.parametrize("backend", ["flash", "flex", "math", "eager"])
def test_our_kernels_take_a_score_mod_that_only_adds(backend, draw):
    q, k, v, dout = draw()
    call = {"score_mod": "where(kv_idx % 5 > 0, score + (kv_idx - q_idx) / (9 + h), -inf)", "softcap": 5}
    out = ap.attention(q, k, v, backend=backend, **call)
    grads = torch.autograd.grad(out, (q, k, v), dout)
    ap.assert_attention(out, q, k, v, dout=dout, grads=grads, profile={"eager": "eager"}.get(backend, "fused"), **call)
    with pytest.raises(ValueError, match="does not take a score_mod that does more than add"):
        ap.attention(q, k, v, backend=backend, score_mod=capped)
    with pytest.raises(ValueError, match="does not take a score_mod"):
        ap.attention(q, k, v, backend="torch-math", score_mod=call["score_mod"])


def test_a_tolerance_holds_an_honest_kernel_and_not_a_dropped_score_mod(attend, draw):
    q, k, v, _ = draw()
    tolerance = ap.tolerance(q, k, v, score_mod=capped)
    close = functools.partial(torch.allclose, atol=tolerance.atol, rtol=tolerance.rtol)
    exact = ap.reference(q, k, v, score_mod=capped)
    assert close(attend(q, k, v, capped).double(), exact)
    assert not close(attend(q, k, v).double(), exact)


@pytest.mark.parametrize(
    ("call", "sees"),
    [
        ({"window": (3, 1)}, lambda d: (d >= -3) & (d <= 1)),
        ({"window": (None, 2), "alignment": "bottom-right"}, lambda d: d <= 22),
        ({"window": [4, -1], "is_causal": True, "alignment": "bottom-right"}, lambda d: (d >= 16) & (d <= 20)),
        ({"is_causal": True, "alignment": "bottom-right"}, lambda d: d <= 20),
        ({"window": (-1, None), "alignment": "top-left"}, lambda d: d == d),
    ],
)
def test_a_window_lies_about_its_diagonal_and_does_not_move_alibi(call, sees, draw):
    q, k, v, _ = draw(kv_len=90)
    slopes = torch.full([4], 0.1)
    mask = sees(torch.arange(90) - torch.arange(70)[:, None])
    expected = ap.reference(q, k, v, attn_mask=mask, alibi_slopes=slopes)
    assert torch.equal(ap.reference(q, k, v, alibi_slopes=slopes, **call), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"window": 64}, r"window must be \(left, right\)"),
        ({"window": (-2, 0)}, "from 0 up"),
        ({"alignment": "bottom_right"}, "did you mean 'bottom-right'"),
        ({"scoremod": capped}, "did you mean 'score_mod'"),
        ({"score_tensors": {"t": normal(1)}}, "needs an expression"),
    ],
)
def test_bad_keywords_are_refused(call, words, draw):
    with pytest.raises((TypeError, ValueError), match=words):
        ap.reference(*draw()[:3], **call)


def score_results(report):
    return [result for result in report.to_dict()["results"] if result["case"].startswith("score-mod/")]


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_the_gate_gives_a_score_mod_only_to_a_function_that_takes_one(attend):
    def kernel(q, k, v, score_mod=None, is_causal=False, scale=None):
        return attend(q, k, v, score_mod, is_causal=is_causal, scale=scale)

    def swaps_indices(q, k, v, score_mod=None, is_causal=False, scale=None):
        return kernel(q, k, v, lambda s, b, h, i, j: score_mod(s, b, h, j, i), is_causal, scale)

    cases = ["score-mod/*", "plain/bf16/d64/causal/decode"]
    assert {result["verdict"] for result in score_results(ap.gate(kernel, case=cases))} == {"pass"}
    assert ap.gate(flex_attention, case="score-mod/*/[dft][epw]*").verdict == "pass"
    failure = score_results(ap.gate(swaps_indices, case="score-mod/table/two-tiles"))[0]
    assert failure["verdict"] == "fail"
    assert {"tag": "shrunk"} in failure["remark_tags"]
    assert not score_results(ap.gate(lambda q, k, v, attn_mask: attend(q, k, v), case=cases))
    assert ap.gate(lambda q, k, v: attend(q, k, v), case="score-mod/*").verdict == "inconclusive"


def test_the_gate_gives_a_window_only_where_it_is_listed():
    def kernel(q, k, v, is_causal=False, window=None, alignment="top-left", extra=0):
        wider = window and (window[0] + extra, window[1])
        return ap.attention(q, k, v, is_causal=is_causal, window=wider, alignment=alignment, backend="reference")

    gate = functools.partial(ap.gate, case="backward/*/window", overrides={"gradients": False, "q_len": 30})
    assert gate(kernel).verdict == "inconclusive"
    assert gate(kernel, accepts=["window", "alignment"]).verdict == "pass"
    assert gate(functools.partial(kernel, extra=1), accepts=["window", "alignment"]).verdict == "fail"


def test_the_gate_finds_a_window_that_ignores_its_alignment():
    def kernel(q, k, v, window=None, alignment="top-left"):
        return ap.attention(q, k, v, window=window, backend="reference")

    report = ap.gate(kernel, accepts=["window", "alignment"], case="*window-on-a-cache")
    assert {x["verdict"] for x in report.to_dict()["results"]} == {"fail"}


def test_the_gate_finds_a_lost_derivative_in_a_kernel_that_takes_no_mask(attend):
    def kernel(q, k, v, score_mod):
        return attend(q, k, v, lambda score, *at: score + (score_mod(score, *at) - score).detach())

    assert ap.gate(briefly(kernel), case="score-mod/tanh/*").verdict == "fail"


@pytest.mark.parametrize("use", ["bias", "table", "itself", "packed"])
def test_a_gradient_that_is_a_sum_of_two_uses_is_refused(use, attend, draw):
    q, k, v, dout = draw()
    if use == "packed":
        q, k, v = torch.stack([q, k, v]).unbind()
    by_position = q.float() @ normal(q.shape[3], 70)
    call = {
        "bias": {"attn_mask": by_position},
        "table": {"score_mod": lambda score, b, h, i, j: score + by_position[b, h, i, j]},
    }.get(use, {"score_mod": lambda score, b, h, i, j: score + q[b, h, i, 0].float() * j / 70})
    out = attend(q, k, v, **call)
    dq, dk, dv = torch.autograd.grad(out, (q, k, v), dout)
    with pytest.raises(ValueError, match="dq cannot be judged: the call also reads that tensor through"):
        ap.check(out, q, k, v, dout=dout, grads=(dq, dk, dv), **call)
    if use != "packed":
        assert ap.check(out, q, k, v, dout=dout, grads=(None, dk, dv), **call).verdict == "pass"


@pytest.mark.parametrize("form", ["cast", "embedding", "logsigmoid"])
def test_a_table_is_found_however_it_is_read(form, attend, draw):
    q, k, v, dout = draw()
    embedding = torch.nn.Embedding.from_pretrained(normal(70, 4).detach(), freeze=False)
    narrow, zeros = normal(4, 70, dtype=torch.bfloat16), torch.zeros(4, requires_grad=True)
    table, score_mod = {
        "cast": (narrow, lambda score, b, h, i, j: score + narrow.float()[h, j]),
        "embedding": (embedding.weight, lambda score, b, h, i, j: score + embedding(j)[h]),
        "logsigmoid": (zeros, lambda score, b, h, i, j: score + torch.nn.functional.logsigmoid(zeros[h]) * j / 9),
    }[form]
    out = attend(q, k, v, (lambda score, b, h, i, j: score + table[j, h]) if form == "embedding" else score_mod)
    (gradient,) = torch.autograd.grad(out, table, dout)
    check = functools.partial(ap.check, out, q, k, v, score_mod=score_mod, dout=dout)
    assert [check(grads={table: gradient * factor}).verdict for factor in (1, 1.5)] == ["pass", "fail"]


def test_a_gradient_that_cancels_says_that_zero_would_pass(attend, draw):
    q, k, v, dout = draw()
    shift = normal(4)

    def score_mod(score, b, h, q_idx, kv_idx):
        return score + shift[h]

    out = attend(q, k, v, score_mod)
    report = ap.check(out, q, k, v, score_mod=score_mod, dout=dout, grads={shift: torch.zeros(4)})
    assert report.verdict == "pass" and "0 would pass too" in screen(report)


def test_a_tolerance_says_when_no_fault_could_be_tried(draw):
    q, k, v, _ = draw()
    tolerance = ap.tolerance(q, k, v, score_mod="tanh(score)")
    assert tolerance.faults_let_through is None and "none was tried" in str(tolerance)
