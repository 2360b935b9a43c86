"""examples/triton_kernel.py, and edits of it, through a part of the gate. triton_test.py runs this file."""

import contextlib
import functools
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attnparity as ap
import pytest
import torch
import triton
import triton.language as tl
import triton_kernel
from library_kernels import Kernels, briefly
from reported import results, screen
from torch.nn.functional import scaled_dot_product_attention

SOURCE = Path(triton_kernel.__file__).read_text()
FORWARD = "plain/fp16/d64/causal/rising-129"
BACKWARD = "backward/plain/fp16/causal/offset-v-129"
APPENDING = "one/fp16/causal-bottom-right"
DECODE = "plain/fp16/d64/causal/decode"
SEVERAL = "plain/fp16/d64/causal/*"


def gate(fn, case=FORWARD, **options):
    return ap.gate(fn, device="host:sm80", case=case, **options)


def verdicts(report):
    return {result["verdict"] for result in results(report)}


@pytest.fixture
def edited(tmp_path):
    """The edited function, and the place of the edit."""

    def edit(old, new):
        assert SOURCE.count(old) == 1
        path = tmp_path / "edited.py"
        path.write_text(SOURCE.replace(old, new))
        with ap.emulate():
            attention = runpy.run_path(str(path))["attention"]

        def narrowed(q, k, v, is_causal=False):
            """Each other kind of call that the search for a cause tries would be compiled anew."""
            if (q.dtype, q.shape[3]) != (torch.float16, 64):
                raise NotImplementedError("it takes fp16 heads of 64")
            return attention(q.clone(), k.clone(), v.clone(), is_causal)

        return narrowed, SOURCE[: SOURCE.index(old)].count("\n") + 1

    return edit


def test_the_example_passes_forward_and_backward():
    report = gate(triton_kernel.attention, [SEVERAL, BACKWARD])
    assert report and verdicts(report) == {"pass"}, report
    assert {result["tensor"] for result in results(report)} == {"out", "dq", "dk", "dv"}
    assert {result["device"] for result in results(report)} == {"host:sm80"}
    assert "forward ran with 2 of its 2 configs" in screen(report) and "no kernel" not in screen(report)


@pytest.mark.parametrize(
    ("old", "new", "case"),
    [
        ("keys[None, :] <= rows[:, None]", "keys[None, :] < rows[:, None] + 2", FORWARD),
        ("out * rescale[:, None]", "out", FORWARD),
        ("dk * scale", "dk", BACKWARD),
    ],
)
def test_a_wrong_value_fails(edited, old, new, case):
    report = gate(briefly(edited(old, new)[0], 2), case)
    assert not report and "fail" in verdicts(report), report


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (", mask=rows[:, None] < length, other=0.0", ""),
        ("element_ty), mask=rows[:, None] < length", "element_ty), mask=rows[:, None] <= length"),
        ("Lse + head * q_len + rows, top", "Lse + head * (q_len + 1) + rows, top"),
    ],
)
def test_a_wrong_access_crashes_and_names_its_line(edited, old, new):
    attention, line = edited(old, new)
    report = gate(briefly(attention, 3))
    (result,) = results(report)
    assert result["verdict"] == "crashed" and f"edited.py:{line}" in result["reason"]
    assert f"edited.py:{line}" in screen(report) and "device='host:sm80'" in screen(report)
    assert "To refuse a case" not in screen(report)


def test_a_dropped_store_is_named(edited):
    report = gate(edited("store_rows(Out, head, rows, q_len,", "store_rows(Out, head, rows * 2, q_len,")[0])
    assert verdicts(report) == {"crashed"} and "unwritten" in screen(report) and "out[0, 0, 1, 0]" in screen(report)


def test_a_failing_config_is_named_and_replayed(edited):
    attention, _ = edited("Lse + head * q_len + rows, top", "Lse - (ROWS == 128) + head * q_len + rows, top")
    whole = gate(attention, SEVERAL)
    by_case = {result["case"]: result["verdict"] for result in results(whole)}
    failed = list(by_case.values()).count("crashed")
    assert 0 < failed < len(by_case)
    assert f"ROWS=128 KEYS=32 num_warps=4 num_stages=3 ({failed} of {failed} failed)" in screen(whole)
    shard = results(gate(attention, SEVERAL, shard="2/2"))
    assert shard and all(by_case[result["case"]] == result["verdict"] for result in shard)
    with ThreadPoolExecutor(2) as threads:
        sharded = gate(attention, SEVERAL, executor=threads).to_dict()
    assert all(sharded[key] == whole.to_dict()[key] for key in ("results", "notes", "asked"))


@triton.jit
def touching(tensor, offset, WRITES: tl.constexpr):
    value = tl.load(tensor + offset, volatile=True)
    if WRITES:
        tl.store(tensor + offset, value, cache_modifier=".cg")


@triton.jit
def unknown(tensor):
    tl.inline_asm_elementwise("pmevent 1; mov.b32 $0, 0;", "=r", [], tl.int32, is_pure=False, pack=1)


@pytest.mark.parametrize(
    ("launch", "verdict"),
    [
        (lambda q, k: touching[(1,)](q, 0, True), "pass"),
        (lambda q, k: touching[(1,)](k, 0, True), "crashed"),
        (lambda q, k: touching[(1,)](k, k.numel(), False), "crashed"),
        (lambda q, k: unknown[(1,)](k), "unsupported"),
    ],
)
@pytest.mark.parametrize("block", [contextlib.nullcontext, ap.emulate])
def test_falling_back_does_not_hide_what_stopped_a_kernel(launch, verdict, block):
    def falling_back(q, k, v, is_causal=False):
        with contextlib.suppress(Exception), block():
            launch(q, k)
        return scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=is_causal).to(q.dtype)

    report = gate(falling_back)
    assert verdicts(report) == {verdict} and bool(report) == (verdict == "pass"), report


@triton.jit
def accumulating(total, part):
    place = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(total + place, tl.load(total + place) + tl.load(part + place))


@pytest.mark.parametrize(
    ("begin", "remedy", "words"),
    [
        (torch.zeros_like, {"reset_to_zero": ["total"]}, "PASS"),
        (torch.zeros_like, {"restore_value": ["total"]}, "PASS"),
        (torch.zeros_like, {}, "Tuning spoils total"),
        (torch.ones_like, {"reset_to_zero": ["total"]}, "This was a second call"),
    ],
)
def test_both_the_call_that_tunes_and_a_later_one_are_judged(begin, remedy, words):
    tuned = triton.autotune([triton.Config({}, num_warps=count) for count in (1, 2)], [], **remedy)(accumulating)

    def summed(q, k, v, is_causal=False):
        part = scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=is_causal).contiguous()
        tuned[(part.numel() // 64,)](total := begin(part), part)
        return total.to(q.dtype)

    for overrides in (None, {"after": "other-mask"}):
        report = gate(briefly(summed, 5), DECODE, overrides=overrides)
        assert words in screen(report) and bool(report) == (words == "PASS"), report
        assert ("Tuning" in screen(report)) == ("Tuning" in words)


def test_a_cache_is_writable_only_in_a_call_that_appends():
    @functools.wraps(Kernels().fa2_kvcache)
    def appending(q, k_cache, v_cache, **more):
        if always or more.get("k") is not None:
            appended.append(touching[(1,)](k_cache, 0, True))
        return Kernels().fa2_kvcache(q, k_cache, v_cache, **more)

    always, appended = False, []
    assert gate(appending, APPENDING, convention="flash_attn_kvcache") and appended
    always = True
    assert verdicts(gate(appending, "plain/fp16/d64/unmasked/decode", convention="flash_attn_kvcache")) == {"crashed"}


def test_an_argument_for_the_output_is_writable_and_must_be_filled():
    @functools.wraps(Kernels().unified_attention)
    def idle(q, k, v, out, *others, **more):
        touching[(1,)](out, 0, True)

    report = gate(briefly(idle, 1), DECODE, convention="vllm_unified")
    assert verdicts(report) == {"crashed"} and "unwritten" in screen(report), report


def test_a_kernel_that_no_config_fits_is_unsupported():
    configs = [triton.Config({"WRITES": False}, num_warps=64), triton.Config({"WRITES": True}, num_warps=64)]
    tuned = triton.autotune(configs, [])(touching)
    report = gate(lambda q, k, v, is_causal=False: tuned[(1,)](q, 0))
    assert not report and verdicts(report) == {"unsupported"} and "does not fit an A100" in results(report)[0]["reason"]


def test_the_example_is_checked_and_watched_in_a_block():
    with ap.emulate():
        q, k, v = torch.randn(3, 1, 2, 70, 64, generator=torch.Generator().manual_seed(0)).half().cuda()
        out = ap.checked(triton_kernel.attention)(q.requires_grad_(), k, v, is_causal=True)
        with ap.watch(functions=[triton_kernel.attention]) as watched:
            triton_kernel.attention(q, k, v)
    out.backward(v)
    assert watched.report and q.grad.any()
