"""`checked` and `watch` find the same of one call."""

import functools
import importlib.util
import sys
import warnings

import attnparity as ap
import pytest
import torch
from attnparity import torch_tensors
from attnparity.conventions import SDPA, convention_for
from attnparity.conventions.flash_attn import FLASH_ATTN
from library_kernels import Kernels, ints
from reported import screen
from torch.nn.attention.flex_attention import create_block_mask
from torch.nn.functional import scaled_dot_product_attention as sdpa


def by_checked(fn, program):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            program(ap.checked(fn))
        except AssertionError as error:
            return "inconclusive" if "cannot be judged by" in str(error) else "fail", str(error)
    return "pass", " ".join(str(x.message) for x in said)


def by_watch(fn, program):
    with ap.watch(functions=[fn]) as watched:
        program(fn)
    return watched.report.verdict, screen(watched.report)


@pytest.fixture(params=[by_checked, by_watch])
def judged(request):
    """The verdict, and what is said."""
    return request.param


def leaves(tensors):
    return [x.clone().requires_grad_() for x in tensors]


def scores(q, k):
    return q.float() @ k.float().mT * q.shape[-1] ** -0.5


def exact(q, k, v):
    return (scores(q, k).softmax(-1) @ v.float()).to(q.dtype)


def flash(q, k, v, softmax_scale=None, window_size=(-1, -1)):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return exact(q, k, v).transpose(1, 2), scores(q, k)


@pytest.mark.parametrize("is_argument", [True, False])
def test_reading_a_dropout_mask_changes_no_result(normal, is_argument):
    def attend(q, k, v, dropout_p=0.25, softmax_scale=None, window_size=(-1, -1), out=None):
        return (own if out is None else out).copy_(Kernels().fa2(q, k, v, dropout_p))

    def program():
        torch.manual_seed(0)
        inputs = leaves(given)
        out = attend(*inputs, out=torch.empty_like(own) if is_argument else None)
        return out.clone(), *torch.autograd.grad(out, inputs, given[0]), torch.get_rng_state()

    given = normal(3, 1, 24, 2, 16)
    own = torch.empty_like(given[0])
    expected, own = program(), torch.empty_like(own)
    with ap.watch(functions=[attend]) as watched:
        assert all(map(torch.equal, program(), expected))
    assert watched.report.verdict == "pass", watched.report


class _WithoutGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: None)


@pytest.mark.parametrize("cut", [torch.Tensor.detach, _WithoutGradient.apply])
def test_a_missing_gradient_fails(judged, normal, cut):
    inputs, dout = leaves(normal(3, 1, 2, 9, 16)), normal(1, 2, 9, 16)
    verdict, said = judged(lambda q, k, v: exact(q, cut(k), v), lambda fn: fn(*inputs).backward(dout))
    assert verdict == "fail" and "dk" in said
    assert judged(exact, lambda fn: torch.autograd.grad(fn(*inputs), inputs[0], dout))[0] == "pass"


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x.mT, lambda x: x[..., None], lambda x: x.flatten(0, 1)])
def test_an_lse_beside_sdpas_output_is_judged(judged, normal, form):
    def shifted(shift):
        return lambda q, k, v: (exact(q, k, v), form(scores(q, k).logsumexp(-1) + shift))

    assert [judged(shifted(x), lambda fn: fn(*normal(3, 2, 3, 9, 16)))[0] for x in (0, 0.5)] == ["pass", "fail"]


def test_the_lse_of_a_row_of_padding_is_no_false_alarm(judged, normal):
    def attend(q, k, v, attn_mask):
        masked = scores(q, k) + attn_mask
        return (masked.softmax(-1) @ v.float()).to(q.dtype), masked.logsumexp(-1)

    mask = torch.zeros(9, 9).index_fill(0, torch.tensor(2), torch.finfo(torch.float32).min)
    verdict, said = judged(attend, lambda fn: fn(*normal(3, 2, 3, 9, 16), mask))
    assert verdict == "pass", said


@pytest.mark.parametrize(("heads", "queries", "keys"), [(2, 9, 9), (4, 4, 4), (4, 9, 4), (2, 1, 1), (2, 5, 1)])
@pytest.mark.parametrize("form", [lambda x: x, lambda x: x.mean(1)])
def test_weights_are_not_taken_for_an_lse(judged, normal, heads, queries, keys, form):
    inputs = normal(2, heads, queries, 16), *normal(2, 2, heads, keys, 16)
    verdict, said = judged(lambda q, k, v: (exact(q, k, v), form(scores(q, k).softmax(-1))), lambda fn: fn(*inputs))
    assert verdict == "pass" and "after its output" in said


def test_a_flash_signature_may_return_its_weights(judged, normal):
    verdict, said = judged(flash, lambda fn: fn(*normal(3, 2, 9, 2, 16)))
    assert verdict == "pass" and "after its output" in said


def test_gradients_that_have_no_budget_are_said(judged, normal):
    def as_list(q, k, v):
        return [exact(q, k, v), scores(q, k).logsumexp(-1)]

    q, k, v = leaves(normal(3, 2, 2, 9, 16))
    fp8 = [x.detach().to(torch.float8_e4m3fn) for x in (k, v)]
    for fn, program, words in [
        (exact, lambda fn: fn(q, *fp8).sum().backward(), "quantised"),
        (exact, lambda fn: fn(q, k[:1], v[:1]).sum().backward(), "broadcast"),
        (as_list, lambda fn: sum(x.sum() for x in fn(q, k, v)).backward(), "through an LSE"),
    ]:
        verdict, said = judged(fn, program)
        assert verdict == "pass" and words in said, said


def test_checked_names_the_gradients_that_it_leaves_out(normal):
    inputs, (bias,) = leaves(normal(3, 1, 2, 9, 16)), leaves(normal(1, 9, 9))
    assert "the gradient of attn_mask" in by_checked(sdpa, lambda fn: fn(*inputs, bias).sum().backward())[1]

    def in_place(q, k, v):
        return exact(q.mul_(2) / 2, k, v)

    assert "overwrites q" in by_checked(in_place, lambda fn: fn(inputs[0] * 1, *inputs[1:]).sum().backward())[1]


@pytest.mark.parametrize("way", ["plain", "appends", "leftpad", "batch_idx"])
def test_a_corrupted_cache_fails(judged, normal, way):
    @functools.wraps(Kernels().fa2_kvcache)
    def corrupting(q, k_cache, v_cache, *args, **keywords):
        out = Kernels().fa2_kvcache(q, k_cache, v_cache, *args, **keywords)
        v_cache[1, 5] += is_corrupting
        return out

    def program(fn):
        keywords = {"leftpad": {"cache_leftpad": ints(1, 2)}, "batch_idx": {"cache_batch_idx": ints(1, 0)}}
        new = normal(2, 2, 1, 2, 16) if way == "appends" else ()
        fn(normal(2, 1, 2, 16), *normal(2, 2, 20, 2, 16), *new, cache_seqlens=ints(9, 12), **keywords.get(way, {}))

    is_corrupting = False
    assert judged(corrupting, program)[0] == "pass"
    is_corrupting = True
    verdict, said = judged(corrupting, program)
    assert verdict == "fail" and "changed its input v" in said


@pytest.mark.parametrize("keywords", [{}, {"cache_batch_idx": ints(1, 0)}])
def test_the_spare_slots_of_a_cache_are_not_copied(judged, normal, keywords):
    def attend(q, k_cache, v_cache, cache_seqlens, cache_batch_idx=None):
        grown.append(resident_bytes() - before)
        return Kernels().fa2_kvcache(q, k_cache[:, :9], v_cache[:, :9], cache_seqlens=cache_seqlens, **keywords)

    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    cache, grown = torch.empty(2, 1 << 21, 2, 16, dtype=torch.bfloat16), []
    cache[:, :9] = normal(2, 9, 2, 16)
    before = resident_bytes()
    assert judged(attend, lambda fn: fn(normal(2, 1, 2, 16), cache, cache, ints(9, 4), **keywords))[0] == "pass"
    assert grown[0] < 1 << 28


def test_only_the_pages_in_use_come_from_a_device_and_keep_their_numbers(normal, monkeypatch):
    q, pools = normal(2, 2, 3, 16), normal(2, 8, 4, 2, 16)
    tables = {"block_table": ints([6, 1, -1], [3, 7, 99]), "kv_lengths": ints(7, 2)}
    expected = ap.reference(q, *pools, **tables)
    monkeypatch.setattr(torch_tensors, "is_on_a_device", lambda tensor: True)
    host = torch_tensors.pool_on_the_host(pools[0], *tables.values())
    assert host.flatten(1).any(1).nonzero().flatten().tolist() == [1, 3, 6]
    assert torch.equal(ap.reference(q, *pools, **tables), expected)
    with pytest.raises(ValueError, match="99"):
        ap.reference(q, *pools, **tables | {"kv_lengths": ints(7, 9)})


def test_only_a_setting_is_a_knob(normal):
    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 9, 9, "cpu")
    stated = SDPA.read(*normal(3, 1, 2, 9, 16), blocks=mask, tiles=[torch.ones(1)], block_sizes={"m": (64, 32)})
    assert (stated.unread, stated.knobs) == (("blocks", "tiles"), ("block_sizes",))
    assert FLASH_ATTN.read(*normal(3, 1, 9, 2, 16), block_mask=mask).unread == ("block_mask",)


@pytest.mark.parametrize("mask", ["mask_mod", "block_mask"])
def test_a_mask_of_sdpas_keeps_its_convention(mask):
    assert convention_for(None, ["q", "k", "v", mask, "cu_seqlens_q"]) is SDPA


def test_a_stand_in_returns_the_lse_that_a_default_asks_for(normal):
    def attend(q, k, v, softmax_scale=None, window_size=(-1, -1), return_lse=True):
        raise NotImplementedError

    with ap.aligned(functions=[attend]):
        assert [x.shape for x in attend(*normal(3, 1, 9, 2, 16))] == [(1, 9, 2, 16), (1, 2, 9)]


def test_a_loader_is_left_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "flash_attn_interface.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with ap.watch():
        specs = [importlib.util.find_spec("flash_attn_interface"), __import__("flash_attn_interface").__spec__]
    del sys.modules["flash_attn_interface"]
    assert not any("exec_module" in vars(spec.loader) for spec in specs)
