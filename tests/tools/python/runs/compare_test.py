import copy
import functools
import itertools
import types

import attnparity as ap
import numpy as np
import pytest
import torch
from attnparity.promoting import promotion
from compared import blamed, first
from reported import screen
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")

CAUSAL = torch.ones(40, 40, dtype=torch.bool).tril()


def is_causal(b, h, q_idx, kv_idx):
    return q_idx >= kv_idx


def flex(q, k, v, layer):
    return flex_attention(q, k, v, block_mask=create_block_mask(is_causal, None, None, 40, 40, "cpu"), enable_gqa=True)


def leaky(q, k, v):
    mask = CAUSAL.clone()
    mask[3, 30] = True
    return sdpa(q, k, v, mask, enable_gqa=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64], ids=str)
def test_honest_paths_pass(net, x, dtype):
    net, x = net.to(dtype).requires_grad_(False), x.to(dtype)
    runs = {"sdpa": lambda: net(x), "flex": lambda: net(x, flex), "own": lambda: net(x, net.spelled_out)}
    report = ap.compare(runs, model=net)
    assert (report.verdict, first(report)) == ("pass", None), report
    assert all(pair["output_rel_l2"] < 1e-13 for pair in report.to_dict()["model"]["runs"]["promoted"])


def test_the_report_answers_the_first_field_case_in_every_format(net, x, tmp_path):
    with torch.inference_mode():
        report = ap.compare(lambda: net(x), lambda: net(x, flex))
    fields = report.to_dict()
    assert fields["model"]["layers"] == [f"blocks.{i}" for i in range(4)]
    assert [(each["mode"], each["layer"]) for each in fields["pairs"]] == list(
        itertools.product(["isolated", "propagated"], range(4))
    )
    assert len(fields["tolerances"]) == 8 and all(each["needed_atol"] <= each["atol"] for each in fields["tolerances"])
    (growth,) = fields["amplifications"]
    assert len(growth["band_high"]) == 4 and [curve["leaves_band_at"] for curve in growth["curves"]] == [None, None]
    assert "Yes, inside `with ap.aligned():`" in screen(report)
    assert ap.Report.from_dict(fields).to_dict() == fields
    for name in ("r.html", "r.md"):
        report.save(tmp_path / name)
        assert "blocks.3" in (tmp_path / name).read_text()


FAULTS = {
    "mask": leaky,
    "scale": lambda q, k, v: sdpa(q, k, v, is_causal=True, scale=0.25002, enable_gqa=True),
    "bias": lambda q, k, v: sdpa(
        q, k, v, (torch.arange(40) * 1e-4).masked_fill(~CAUSAL, -1e9).to(q.dtype), enable_gqa=True
    ),
    "q": lambda q, k, v: sdpa(q * 1.0001, k, v, is_causal=True, enable_gqa=True),
    "k": lambda q, k, v: sdpa(q, k.repeat(1, 2, 1, 1), v.repeat_interleave(2, 1), is_causal=True),
    "v": lambda q, k, v: sdpa(q, k, v + 1e-4, is_causal=True, enable_gqa=True),
}


@pytest.mark.parametrize("tensor", FAULTS)
def test_a_fault_is_named_by_its_layer_and_tensor(net, x, tensor):
    def attend(q, k, v, layer):
        return FAULTS[tensor](q, k, v) if layer == 2 else net.causal(q, k, v, layer)

    report = ap.compare(lambda: net(x), lambda: net(x, attend))
    assert (report.verdict, first(report), blamed(report)) == ("fail", (2, tensor), {"a vs b"})


def test_a_fault_where_no_call_is_seen_shows_in_the_output(net, x):
    report = ap.compare(lambda: net(x), lambda: net(x, lambda q, k, v, layer: net.spelled_out(q * 1.001, k, v, layer)))
    assert (report.verdict, first(report)) == ("fail", (None, "output"))


def test_a_mask_mod_shows_who_is_to_blame(net, x):
    runs = {"wrong": lambda: net(x, lambda q, k, v, layer: leaky(q, k, v)), "right": lambda: net(x)}
    for mask_mod in (is_causal, {0: is_causal}, {"blocks.0": is_causal}):
        assert blamed(ap.compare(runs, mask_mod=mask_mod)) == {"wrong"}
    both = ap.compare(runs["wrong"], runs["wrong"], mask_mod=is_causal)
    assert (blamed(both), first(both)) == ({"a", "b"}, (0, "mask"))
    assert ap.compare(runs["right"], runs["right"], mask_mod={7: is_causal}).verdict == "inconclusive"


def test_the_same_function_in_other_words_passes(net, x):
    order = torch.randperm(16, generator=torch.Generator().manual_seed(0))

    def attend(q, k, v, layer):
        bias = torch.zeros(40, 40, dtype=q.dtype).masked_fill(~CAUSAL, -1e4)
        return sdpa((q * 0.70710678 * 0.70710678)[..., order], k[..., order], v, bias, scale=0.5, enable_gqa=True)

    assert ap.compare(lambda: net(x), lambda: net(x, attend)).verdict == "pass"
    assert "with no effect" in screen(ap.compare(lambda: net(x), lambda: net(x.flip(0)).flip(0)))
    assert ap.compare(lambda: net(x), lambda: torch.cat([net(row[None]) for row in x])).verdict == "pass"


def test_a_cache_that_was_made_before_is_promoted_and_restored(net, x):
    cache, filled = torch.zeros(4, 2, 2, 2, 40, 16, dtype=x.dtype), torch.zeros((), dtype=torch.long)

    def decode(lost=0):
        outs = []
        for part in x.split([37, 1, 1, 1], 1):
            begin, end = int(filled), int(filled.add_(part.shape[1]))

            def attend(q, k, v, layer, begin=begin, end=end):
                cache[layer, :, :, :, begin:end] = torch.stack([k, v])
                return sdpa(q, *cache[layer], CAUSAL[begin:end], enable_gqa=True)

            outs.append(net(part, attend, functools.partial(net.rope, first=begin - lost * (begin > 0))))
        return torch.cat(outs, 1)

    with torch.no_grad():
        assert ap.compare(lambda: net(x), decode).verdict == "pass"
        assert first(ap.compare(lambda: net(x), lambda: decode(1))) == (None, "output")
        assert first(ap.compare(decode, lambda: decode(1))) == (4, "q")
    assert not cache.any() and filled == 0


def test_gradients_that_are_left_on_the_weights_are_compared(net, x):
    def train(parts, weighted=True):
        for part in x.split(parts):
            (net(part).float().square().mean() * (len(part) / len(x) if weighted else 1 / len(parts))).backward()

    x = torch.cat([x, 2 * x[:1]])
    weights = [(weight.data_ptr(), weight.dtype) for weight in net.parameters()]
    assert ap.compare(lambda: train([3]), lambda: train([2, 1]), model=net).verdict == "pass"
    report = ap.compare(lambda: train([3]), lambda: train([2, 1], False), model=net)
    assert report.verdict == "fail" and "the gradient of blocks." in screen(report)
    assert weights == [(weight.data_ptr(), weight.dtype) for weight in net.parameters() if weight.grad is None]


def test_the_gradient_of_an_input_and_a_step_of_an_optimizer(net, x):
    def step(attend):
        own = x.detach().requires_grad_()
        net(own, attend).square().mean().backward()
        torch.optim.SGD(net.parameters(), lr=0.1).step()
        return own.grad, net(x, attend)

    before = copy.deepcopy(net.state_dict())
    report = ap.compare(lambda: step(net.causal), lambda: step(net.spelled_out))
    assert report.verdict == "pass", report
    assert all(torch.equal(weight, before[name]) and weight.grad is None for name, weight in net.named_parameters())


def test_autocast_and_convolution(net, x):
    net, convolution = net.float(), torch.nn.Conv1d(40, 40, 1)

    def run(enabled):
        with torch.autocast("cpu", enabled=enabled):
            return {"y": net(convolution(x.float() * 2)), "n": 3, "text": "same"}

    report = ap.compare(lambda: run(False), lambda: run(True))
    assert report.verdict == "pass" and "a computes in fp32 and b in bf16" in screen(report)


def test_rows_that_see_no_key_are_a_convention(net, x):
    mask = CAUSAL & (torch.arange(40) >= 5)

    def averages(q, k, v, layer):
        k, v = (each.repeat_interleave(2, 1) for each in (k, v))
        return (q @ k.mT / 4).masked_fill(~mask, torch.finfo(q.dtype).min).softmax(-1) @ v

    report = ap.compare(
        lambda: net(x, lambda q, k, v, _: sdpa(q, k, v, mask, enable_gqa=True)), lambda: net(x, averages)
    )
    assert report.verdict == "pass" and "rows that see no key. It is no bug" in screen(report)


def test_nan_and_rounding_that_ruins_a_run_fail(net, x):
    net, x = net.half(), x.half()
    assert blamed(ap.compare(lambda: net(x), lambda: net(x) * 1e5 / 1e5)) == {"b"}
    report = ap.compare(lambda: net(x), lambda: net(x + 500 - 500))
    assert blamed(report) == {"b"} and "Rounding outside the attention calls" in screen(report)
    assert blamed(ap.compare(lambda: x * torch.nan, lambda: x * torch.nan)) == {"a", "b"}


def test_random_numbers_and_runs_that_change(net, x):
    def noisy(attend):
        return net(functional.dropout(x, 0.2) + torch.randn_like(x * 1) + torch.randn(64).to(x.dtype), attend)

    state, counter = torch.get_rng_state(), itertools.count()
    assert ap.compare(lambda: noisy(net.causal), lambda: noisy(net.spelled_out)).verdict == "pass"
    assert torch.equal(state, torch.get_rng_state())
    for other, words in (
        (lambda: noisy(net.causal), "other random numbers"),
        (lambda: net(x + next(counter)), "from itself"),
    ):
        report = ap.compare(lambda: net(x), other)
        assert report.verdict == "inconclusive" and words in screen(report)


def test_the_fast_path_of_an_encoder_layer_stays_on(normal):  # It reads a bias as a mask.
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 2, 32, dropout=0, batch_first=True).eval()
    x, bias = normal(2, 20, 32, dtype=torch.float32), normal(20, 20, dtype=torch.float32).relu()

    def runs(*mask):
        return torch.no_grad()(lambda: layer(x, *mask)), lambda: layer(x, *mask)

    assert [ap.compare(*runs()).verdict, ap.compare(*runs(bias)).verdict] == ["pass", "fail"]


def test_where_no_run_can_be_promoted_the_band_decides(net, x):
    def run(scale):
        out = net(x, lambda q, k, v, _: sdpa(q, k, v, is_causal=True, scale=scale, enable_gqa=True))
        assert out.element_size() == 2
        return out

    report = ap.compare(lambda: run(0.25), lambda: run(0.2501))
    assert report.verdict == "pass" and "No run could be promoted" in report.to_dict()["covers"]
    assert first(ap.compare(lambda: run(0.25), lambda: run(0.35))) == (0, "scale")


def test_a_run_that_raises_has_crashed_unless_all_do(net, x):
    assert blamed(ap.compare(lambda: net(x), lambda: 1 / 0)) == {"b"}
    with pytest.raises(ZeroDivisionError):
        ap.compare(lambda: 1 / 0, lambda: 1 / 0)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("runs", "keywords", "words"),
    [
        ([torch.ones(2), torch.ones(2)], {}, "a function of no arguments"),
        ([lambda: 1], {}, "two runs or more"),
        ([lambda: None, lambda: None], {}, "must return tensors"),
        ([lambda: torch.ones(2), lambda: torch.ones(3)], {}, "one shape in every run"),
        ([lambda: torch.ones(2), lambda: [torch.ones(2)] * 2], {}, "the same tensors"),
        ([lambda: 1, "absent.pt"], {}, "no dump absent.pt"),
        ([lambda: 1, lambda: 1], {"profiles": {"c": "fused"}}, "profiles names"),
        ([lambda: 1, lambda: 1], {"mask_mod": 3}, "mask_mod must be"),
    ],
)
def test_a_bad_argument_is_named(runs, keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ap.compare(*runs, **keywords)


@pytest.mark.parametrize("backend", ["reference", "math"])
def test_aligned_paths_give_the_same_bits_unless_they_differ(net, x, backend):
    with torch.no_grad():
        assert not torch.equal(net(x), net(x, flex))
    with ap.aligned(backend):
        outs = [net(x), net(x, flex), net(x, lambda q, k, v, layer: leaky(q, k, v))]
    assert [torch.equal(outs[0], out) for out in outs[1:]] == [True, False]
    assert torch.equal(*(torch.autograd.grad(out.sum(), net.blocks[0].qkv.weight)[0] for out in outs[:2]))
    with pytest.raises(ValueError, match="dropout"), ap.aligned(backend):
        sdpa(x, x, x, dropout_p=0.1)


def test_a_choice_among_nan_is_no_near_tie(normal):
    x = normal(4, 50, dtype=torch.float16)
    assert blamed(ap.compare(lambda: x.argmax(-1), lambda: (x * 6e4 * 4 - x * 6e4 * 3).argmax(-1))) == {"b"}
    close = 1 + x.float().abs() * 1e-5
    report = ap.compare(lambda: close.argmax(-1), lambda: close.half().argmax(-1))
    assert report.verdict == "pass" and "near ties fall the other way" in screen(report)


def test_a_compiler_that_is_wrong_is_never_excused(x):
    def wrong(graph, inputs):
        return lambda *args: [out * 1.5 for out in graph(*args)]

    def plain(x):
        return x.tanh()

    compiled = torch.compile(plain, backend=wrong)
    empty_row = torch.full((1, 3), -1e9)
    assert blamed(
        ap.compare(lambda: (plain(x), empty_row.softmax(-1) * 0), lambda: (compiled(x), empty_row.softmax(-1) * 0))
    ) == {"b"}
    assert ap.compare(lambda: (plain(x), x.argmax()), lambda: (compiled(x), x.argmax())).verdict == "inconclusive"


def test_what_is_returned_is_compared_or_open(net, x):
    assert ap.compare(lambda: types.SimpleNamespace(y=x), lambda: types.SimpleNamespace(y=2 * x)).verdict == "fail"
    assert ap.compare(lambda: np.zeros(3, np.uint8), lambda: np.ones(3, np.uint8)).verdict == "fail"
    assert ap.compare(lambda: {"y": x, "h": 2 * x}, lambda: {"hidden": 2 * x, "y": x}).verdict == "pass"
    assert ap.compare(lambda: ((x, 2 * x), 3 * x), lambda: (x, 2 * x, 3 * x)).verdict == "pass"
    assert "none of the integers" in ap.compare(lambda: x.argmax(), lambda: (2 * x).argmax()).to_dict()["covers"]
    assert ap.compare(lambda: (x, object()), lambda: (x, object())).verdict == "inconclusive"

    def step(is_lost):
        out = net(x)
        (out.detach().requires_grad_() if is_lost else out).sum().backward()
        return out

    assert ap.compare(lambda: step(False), lambda: step(True), model=net).verdict == "inconclusive"


def test_a_run_that_computes_outside_pytorch_is_not_taken_for_promoted(normal):
    a, b = normal(2, 300, 300, dtype=torch.float32)
    left, right = a.numpy(), b.numpy()
    report = ap.compare(lambda: a @ b, lambda: np.einsum("ij,jk", left, right))
    assert report.verdict == "pass" and "b could not be promoted" in report.to_dict()["covers"]
    assert ap.compare(lambda: a @ b, lambda: left @ right * np.float32(1.001)).verdict == "fail"


def test_an_optimizer_that_outlasts_the_runs_is_restored(net, x):
    net, x = net.float(), x.float()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.5, momentum=0.9)

    def step():
        optimizer.zero_grad()
        net(x).square().mean().backward()
        optimizer.step()
        return net(x)

    assert ap.compare(step, step, model=net).verdict == "pass" and not optimizer.state


def test_the_gradient_of_an_fp64_leaf_is_restored():
    leaf = torch.ones(3, dtype=torch.float64, requires_grad=True)

    def run():
        leaf.square().sum().backward()
        return leaf.grad

    assert ap.compare(run, run).verdict == "pass" and leaf.grad is None


def test_a_promotion_that_runs_out_of_memory_leaves_nothing_behind(net, x, monkeypatch):
    counter, widened = itertools.count(), promotion.widened

    def exhausted(tensor):
        if next(counter) > 1:
            raise MemoryError
        return widened(tensor)

    monkeypatch.setattr(promotion, "widened", exhausted)
    report = ap.compare(*[lambda: net(x).sum().backward()] * 2, model=net)
    assert "No run could be promoted" in report.to_dict()["covers"]
    assert {weight.dtype for weight in net.parameters()} == {x.dtype} and (torch.ones(1) * 2).dtype == torch.float32


@pytest.mark.parametrize("fill", [-1e4, -1e9, 1e30])
def test_a_mask_value_in_an_output_hides_nothing(net, x, fill):
    def run(gain, *attend):
        return (net(x, *attend) * gain).masked_fill(torch.arange(64) > 5, fill)

    assert ap.compare(lambda: run(1), lambda: run(1, net.spelled_out)).verdict == "pass"
    assert ap.compare(lambda: run(1), lambda: run(1.0001)).verdict == "fail"


def test_gradients_on_two_copies_of_a_model_are_open(net, x):
    nets = torch.nn.ModuleList([net, copy.deepcopy(net)])
    runs = [lambda each=each: each(x).sum().backward() or each(x) for each in nets]
    assert [ap.compare(*runs, model=model).verdict for model in (net, nets)] == ["inconclusive"] * 2
    assert "Not judged: gradients that the runs do not return" in ap.compare(*runs).to_dict()["covers"]


@pytest.mark.parametrize(
    ("tensor", "wrong"), [("scale", {"is_causal": True, "scale": 0.26}), ("mask", {"attn_mask": CAUSAL.triu(-38)})]
)
def test_a_path_that_fp64_does_not_take(net, x, tensor, wrong):
    def run(keywords):
        def attend(q, k, v, layer):
            return (
                sdpa(q, k, v, **keywords, enable_gqa=True) if q.element_size() == 2 else net.spelled_out(q, k, v, layer)
            )

        return lambda: net(x, attend)

    assert first(ap.compare(run({"is_causal": True}), run(wrong))) == (0, tensor)


def test_constants_that_are_too_coarse_to_excuse(normal):
    frequencies, positions = normal(64, dtype=torch.float32), torch.arange(2000)[:, None]
    narrow = frequencies.bfloat16()
    report = ap.compare(
        lambda: (positions * frequencies).sin().bfloat16(), lambda: (positions * narrow.float()).sin().bfloat16()
    )
    assert report.verdict == "inconclusive" and "only one of them reads explains it" in screen(report)


def test_a_threshold_is_a_choice(net, x):
    def kept(*attend):
        out = net(x, *attend)
        return out[out > 0.5]

    assert ap.compare(kept, lambda: kept(net.spelled_out)).verdict == "pass"
