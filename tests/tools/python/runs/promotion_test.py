"""Programs that behave otherwise in fp64, and state that must outlast a comparison."""

import copy
import functools

import attnparity as ap
import pytest
import torch
from compared import blamed, covers, first
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention as sdpa


@pytest.mark.parametrize(("gain", "place"), [(1, None), (1.001, (0, "q"))])
def test_a_path_that_only_16_bits_take_is_promoted(net, x, gain, place):
    def attend(q, k, v, layer):
        return net.causal(q * gain, k, v, layer) if q.dtype == torch.bfloat16 else net.spelled_out(q, k, v, layer)

    report = ap.compare(lambda: net(x), lambda: net(x, attend))
    assert (first(report), covers(report)) == (place, ("fail" if place else "pass", ""))
    assert "dtype" not in vars(torch.Tensor) and "data" not in vars(torch.Tensor)


def test_a_path_that_hands_out_memory_is_not_told_a_wrong_type(net, x):
    sizes = []

    def attend(q, k, v, layer):
        if q.dtype == torch.bfloat16:
            sizes.append(q.data_ptr() and q.element_size())
        return net.causal(q, k, v, layer)

    verdict, left = covers(ap.compare(lambda: net(x), lambda: net(x, attend)))
    assert (verdict, set(sizes)) == ("pass", {2}) and "a path of b that cannot run in fp64" in left


def test_a_type_that_is_passed_on_is_the_true_one(net, x):
    @functools.cache
    def table(dtype, base):
        return (base ** -torch.linspace(0, 1, 64)).to(dtype)

    def run(gain=1, base=1e4):
        residual = x * table((x * 1).dtype, base)
        residual.to(residual.dtype).add_(net(residual), alpha=gain)
        return residual

    assert [first(ap.compare(run, other)) for other in (lambda: run(gain=0.5), lambda: run(base=10010))] == [
        (None, "output"),
        (0, "q"),
    ]


def test_a_mask_that_is_read_by_the_limits_of_a_type(net, x):
    bias = torch.full((40, 40), torch.finfo(x.dtype).min, dtype=x.dtype).triu(1)

    def attend(q, k, v, layer):
        return sdpa(q, k, v, bias > torch.finfo(q.dtype).min, enable_gqa=True)

    assert ap.compare(lambda: net(x), lambda: net(x, attend)).verdict == "pass"


@pytest.mark.parametrize(("dtype", "eps"), [(torch.bfloat16, 2**-23), (torch.float32, 2**-23), (torch.float64, 2**-52)])
def test_rms_norm_keeps_its_default(x, dtype, eps):
    small = x.to(dtype) * 1e-3

    def verdict(eps):
        return ap.compare(
            lambda: functional.rms_norm(small * 2, [64]), lambda: torch.rms_norm(small * 2, [64], eps=eps)
        )

    assert [verdict(eps).verdict, verdict(1e-6).verdict] == ["pass", "fail"]


def test_code_that_relies_on_its_bits_is_held_to_the_other_run(x):
    def flipped():
        return ((x * 2).view(torch.int16) ^ -32768).view(x.dtype)

    def rounded(gain):
        return lambda: x.float() * gain + 1.5 * 2**23 - 1.5 * 2**23

    for a, b in ((lambda: -2 * x, flipped), (lambda: (x.float() * 8).round(), rounded(8))):
        report = ap.compare(a, b)
        assert report.verdict == "pass" and "b could not be promoted" in report.to_dict()["covers"]
    assert ap.compare(lambda: (x.float() * 8).round(), rounded(8.1)).verdict == "fail"


def test_a_causal_bias_is_made_inside_a_run(normal):
    q, k, v = normal(1, 2, 8, 16), *normal(2, 1, 2, 24, 16)

    def verdict(gain):
        mask = torch.ones(8, 24).bool().tril(16)
        return ap.compare(lambda: sdpa(q, k, v, mask), lambda: sdpa(q, k, v, causal_lower_right(8, 24)) * gain).verdict

    assert [verdict(1), verdict(1.001)] == ["pass", "fail"]


def test_positions_that_collide_are_no_near_tie(net, x):
    def attend(q, k, v, layer):
        positions = torch.arange(218, 258, dtype=q.dtype)
        return sdpa(q, k, v, positions[:, None] >= positions, enable_gqa=True)

    report = ap.compare(lambda: net(x), lambda: net(x, attend))
    assert (first(report), blamed(report)) == ((0, "mask"), {"b"})


def test_a_layer_that_rounding_ruins_fails_though_it_weighs_little(net, x):
    def run(shift):
        return lambda: x + net(x, turn=lambda y: net.rope(y + shift - shift)) * 0.01

    report = ap.compare(run(0), run(100))
    assert (first(report), blamed(report)) == ((0, "out"), {"b"})


def test_fp8_is_held_to_its_own_rounding(net, x):
    def cached(scale):
        def attend(q, k, v, layer):
            return net.causal(q, *((y / scale).to(torch.float8_e4m3fn).to(y.dtype) * scale for y in (k, v)), layer)

        return lambda: net(x, attend)

    verdict, left = covers(ap.compare(lambda: net(x), cached(1)))
    assert verdict == "pass" and "the scales of fp8" in left
    assert blamed(ap.compare(cached(1), cached(1024))) == {"b"}


def test_scores_that_are_cut_off_at_a_near_tie(net, x):
    def kept():
        out = net(x)
        return out.masked_fill(out < out.topk(30).values[..., -1:], -torch.inf)

    assert ap.compare(kept, kept).verdict == "pass"


def test_the_same_keys_in_other_slots(normal):
    q, kv, slots = normal(1, 2, 1, 16), normal(2, 1, 2, 8, 16), torch.arange(8)[None]

    def verdict(first_slot):
        return ap.compare(lambda: sdpa(q, *kv, slots < 3), lambda: sdpa(q, *kv.roll(5, 3), slots >= first_slot)).verdict

    assert [verdict(5), verdict(4)] == ["pass", "fail"]


@pytest.mark.parametrize(("is_undone", "place"), [(True, (2, "scale")), (False, (0, "v"))])
def test_an_order_that_is_undone_does_not_hide_the_first_bad_layer(net, x, is_undone, place):
    def attend(q, k, v, layer):
        out = sdpa(q, k, v.flip(3), is_causal=True, scale=0.26 if layer == 2 else 0.25, enable_gqa=True)
        return out.flip(3) if is_undone else out

    assert first(ap.compare(lambda: net(x), lambda: net(x, attend))) == place


def state_of(model):
    return {name: (x.dtype, x.tolist()) for name, x in model.state_dict().items()}


@pytest.mark.parametrize("is_named", [True, False])
def test_weights_that_are_cast_or_rebound_are_restored(normal, is_named):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.BatchNorm1d(16)).eval()
    model[0].bias = type("Own", (torch.nn.Parameter,), {})(model[0].bias.data)
    x, delta, before = normal(8, 16, dtype=torch.float32), normal(16, 16, dtype=torch.float32) / 20, state_of(model)

    def merged():
        model[0].weight.data = model[0].weight.data + delta
        return model.to(torch.bfloat16)(x.bfloat16())

    report = ap.compare(lambda: model[1](model[0](x) + x @ delta.T), merged, model=model if is_named else None)
    assert report.verdict == "pass" and state_of(model) == before


def test_a_scheduler_a_scaler_and_a_generator_are_restored(net, x):
    net, x, generator = net.float(), x.float(), torch.Generator().manual_seed(0)
    optimizer, scaler = torch.optim.SGD(net.parameters(), 0.1), torch.GradScaler("cpu", growth_interval=1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

    def state():
        kept = [each.state_dict() for each in (optimizer, scheduler, scaler)]
        return copy.deepcopy(kept), generator.get_state().tolist(), state_of(net)

    def step():
        scaler.scale(net(x + torch.randn(64, generator=generator)).square().mean()).backward()
        optimizer.param_groups[0]["lr"] *= 0.9
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
        return net(x)

    for _ in range(2):  # A scaler makes its tensors at its first step.
        before = state()
        assert ap.compare(step, step, model=net).verdict == "pass" and state() == before
        step()


def test_a_pass_says_that_compiled_code_was_not_promoted(x):
    compiled = torch.compile(lambda x: x * 2)
    verdict, left = covers(ap.compare(lambda: x * 2, lambda: compiled(x)))
    assert verdict == "pass" and "compiled code" in left


def test_a_run_that_seeds_the_default_generator_leaves_it(x):
    state = torch.manual_seed(5).get_state()
    report = ap.compare(*[lambda: x + torch.randn(64, generator=torch.manual_seed(0))] * 2)
    assert report.verdict == "pass" and torch.equal(state, torch.get_rng_state())


def test_weights_are_restored_where_the_reference_cannot_stand_in(net, x):
    def step():
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            slope = torch.autograd.grad(net(x).sum(), net.blocks[0].qkv.weight, create_graph=True)[0]
        slope.square().sum().backward()
        torch.optim.SGD(net.parameters(), 1e-3).step()
        return slope

    before = state_of(net)
    assert ap.compare(step, step, model=net).verdict == "inconclusive" and state_of(net) == before


def test_a_layer_is_held_only_to_the_same_call(normal):
    q, k, v = normal(3, 1, 2, 40, 16)

    def run(gain):
        return lambda: sdpa(q * 33, k * 33, v * gain) / gain

    assert ap.compare(run(1), run(1 / 16)).verdict == "pass"


def test_a_pass_says_that_the_reference_stood_in_for_a_function(normal):
    q, k, v = normal(3, 1, 2, 40, 16)

    def narrow(q, k, v):
        assert q.element_size() == 2
        return sdpa(q, k, v)

    verdict, left = covers(ap.compare(lambda: sdpa(q, k, v), lambda: narrow(q, k, v), functions=[narrow]))
    assert verdict == "pass" and "faults of narrow that hide in its rounding" in left
