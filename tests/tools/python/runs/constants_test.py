"""Runs whose weights and other constants are rounded differently."""

import copy
import functools

import attnparity as ap
import pytest
import torch
from compared import covers, first
from reported import screen
from torch import finfo
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention as sdpa


@pytest.fixture
def wide(net):
    """No narrower type holds its weights."""
    net = net.float()
    for weight in net.parameters():
        weight.data *= 1.003
    return net


def runs_of(x, *models):
    return [lambda model=model: model(x.to(next(model.parameters()).dtype)) for model in models]


def test_a_wider_copy_of_the_weights_is_the_same(net, x):
    assert covers(ap.compare(*runs_of(x, net, copy.deepcopy(net).float()))) == ("pass", "")


def test_the_rounding_of_a_narrower_copy_is_taken_out(wide, x):
    narrow = copy.deepcopy(wide).bfloat16()
    for models in ((wide, narrow), (narrow, wide)):
        report = ap.compare(*runs_of(x, *models))
        assert covers(report) == ("pass", "") and "constants rounded as those of" in screen(report)
        assert report.to_dict()["model"]["runs"]["promoted"][0]["output_rel_l2"] < 1e-13

    def attend(q, k, v, layer):
        return wide.causal(q * (1.001 if layer == 1 else 1), k, v, layer)

    assert first(ap.compare(lambda: wide(x.float()), lambda: narrow(x, attend))) == (1, "q")


def test_other_weights_are_known_to_their_own_precision(wide, x):
    a, b = copy.deepcopy(wide).bfloat16(), copy.deepcopy(wide).half()
    verdict, left = covers(ap.compare(*runs_of(x, a, b)))
    assert verdict == "pass" and "constants that only one of them reads" in left
    b.blocks[1].qkv.weight.data[:64] *= 1.2
    assert first(ap.compare(*runs_of(x, a, b))) == (1, "q")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_the_gradients_of_two_copies(wide, x, dtype):
    def verdict(gain):
        def gradients(model, gain):
            weights = list(model.parameters())
            loss = model(x.to(weights[0].dtype)).float().square().sum()
            return torch.autograd.grad(loss * gain / 64, weights)

        a, b = copy.deepcopy(wide).to(dtype), copy.deepcopy(wide).bfloat16()
        return ap.compare(lambda: gradients(a, 1), lambda: gradients(b, gain)).verdict

    assert [verdict(1), verdict(1.1)] == ["pass", "fail"]


def test_one_number_is_no_poor_sample_of_what_rounded_weights_do(normal):
    x, labels = normal(8, 16), torch.arange(8)

    def loss(weight):
        return lambda: functional.cross_entropy((x.to(weight.dtype) @ weight).float(), labels)

    weights = normal(60, 16, 8, dtype=torch.float32)
    assert {ap.compare(loss(each.half()), loss(each.bfloat16())).verdict for each in weights} == {"pass"}


def test_a_near_tie_that_numpy_decides_is_no_failure():
    router = torch.eye(2)

    def run():
        logits = torch.tensor([1, 1.001], dtype=torch.bfloat16)
        token = logits.float().numpy().argmax()
        return torch.tensor(token), router[token].argmax()

    assert ap.compare(run, run).verdict == "inconclusive"


def normalised(x, eps=None):
    return x / (x.norm(dim=-1, keepdim=True) / 8 + (eps or finfo(x.dtype).eps))


@pytest.mark.parametrize(("eps", "verdict"), [(2**-7, "pass"), (None, "pass"), (1e-8, "fail")])
def test_the_eps_of_a_type_is_the_real_run_s(x, eps, verdict):
    assert covers(ap.compare(lambda: normalised(x * 1), lambda: normalised(x, eps))) == (verdict, "")
    assert torch.finfo is finfo is type(finfo())


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_the_eps_of_each_run_s_own_type_is_a_stored_constant(x, dtype):
    def compare(x, eps=None):
        other = x.to(dtype)
        return covers(ap.compare(lambda: normalised(x), lambda: normalised(other, eps)))

    verdict, left = compare(x)
    assert verdict == "pass" and "constants that only one of them reads" in left
    assert compare(x, 2**-7) == ("pass", "")
    assert [compare(x, 0.05)[0], compare(x / 256)[0]] == ["fail", "inconclusive"]


def test_what_finfo_tells_a_promoted_run_does_not_outlast_it(x):
    earlier, kept = torch.finfo(x.dtype), {}
    eps_of = functools.cache(lambda dtype: torch.finfo(dtype).eps)

    def run():
        y = x * 1
        kept[y.dtype] = torch.finfo(y.dtype)
        assert isinstance(earlier, torch.finfo) and isinstance(kept[y.dtype], torch.finfo | None)
        return y + eps_of(y.dtype) + kept[y.dtype].eps

    assert covers(ap.compare(run, run)) == ("pass", "")
    assert eps_of(torch.float64) == kept[torch.float64].eps == 2**-52


def routed(x, router, bias=0):
    """Each expert is one gain, and the bias only selects."""
    return x * (1 + (x @ router + bias).argmax(-1, keepdim=True) / 256)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_weights_in_two_precisions_may_select_another_expert(normal, dtype):
    router, tokens = normal(16, 8, dtype=torch.float32), normal(4000, 16).float()
    a, b = router.to(dtype), router.bfloat16()
    flipped = tokens[(tokens @ a.float()).argmax(-1) != (tokens @ b.float()).argmax(-1)]
    assert len(flipped) > 5
    for x in flipped.split(1):
        assert ap.compare(*[lambda x=x, each=each: routed(x, each.float()) for each in (a, b)]).verdict != "fail"


def test_a_bias_that_only_selects_is_no_rounding(normal):
    x, routers = normal(400, 16, dtype=torch.float32), normal(4, 16, 8, dtype=torch.float32)
    a, b, bias = routers.half(), routers.bfloat16(), normal(8) / 2

    def run(routers, bias):
        return lambda: functools.reduce(lambda y, router: routed(y, router.float(), bias), routers, x)

    assert ap.compare(run(a, 0), run(b, bias)).verdict == "fail"


def test_positions_are_no_near_tie_in_two_precisions(normal):
    x = normal(1, 1, 300, 16, dtype=torch.float32)

    def run(x, window):
        def attend():
            distance = torch.arange(300.0)[:, None] - torch.arange(300.0)
            out = sdpa(x / 4, x / 4, x, (distance >= 0) & (distance < window))
            return out, out.argmax(-1)

        return attend

    verdicts = [ap.compare(run(x.half(), 64), run(x.bfloat16(), window)).verdict for window in (64, 65)]
    assert verdicts == ["pass", "fail"]


def test_a_threshold_on_jagged_rows(normal):
    rows = torch.nested.nested_tensor([normal(3, 8), normal(5, 8)], layout=torch.jagged)
    assert covers(ap.compare(*[lambda: (rows * (rows > 0.5)).values()] * 2)) == ("pass", "")
