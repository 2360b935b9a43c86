"""Results and axes as people save them are read, or the report gives the flag that settles it."""

import argparse
import dataclasses

import pytest
import torch
from small_call import (
    CAUSAL,
    DOUT,
    INPUTS,
    LSE,
    NOISE,
    OUT,
    PADDING,
    RIGHT,
    H,
    K,
    Q,
    V,
    attend,
    each,
    flags_in,
    judged,
    out_of,
)


@dataclasses.dataclass
class Result:
    out: object
    lse: object


@pytest.mark.parametrize("wrong", [False, True])
def test_results_as_people_save_them(check, save, wrong):
    lse, verdict = (LSE + 1, "fail") if wrong else (LSE, "pass")
    for output in ((OUT, lse), [OUT, None, lse], Result(OUT, lse)):
        assert judged(check(verdict, save(INPUTS | {"output": output}))) == [
            ("out", "out", "pass"),
            ("out", "lse", verdict),
        ]
    for two in ({"out_ref": OUT, "out_triton": (OUT, lse)}, {"ref_out": OUT, "o_triton": OUT, "lse_triton": lse}):
        expected = [("ref", "out", "pass"), ("triton", "out", "pass"), ("triton", "lse", verdict)]
        assert judged(check(verdict, save(INPUTS | two))) == expected
    check(verdict, save(INPUTS | {"output": (NOISE if wrong else OUT, (Q @ K.mT).softmax(-1))}))
    grads = [attend(dout=DOUT)[name].bfloat16() for name in ("dq", "dk", "dv")]
    check(verdict, save(RIGHT | {"dout": DOUT, "grads": grads[::-1] if wrong else grads}))
    named = {"out_a": OUT, "out_b": OUT, "grads_a": grads, "grads_b": grads[::-1] if wrong else grads}
    check(verdict, save(INPUTS | {"dout": DOUT} | named))


ZEROS_AND_ONES = CAUSAL.bfloat16()
AMBIGUOUS = {
    "--layout bshd": each(RIGHT, lambda x: x.transpose(1, 2)),
    "--layout sbhd": each(RIGHT, lambda x: x.permute(2, 0, 1, 3)),
    f"--heads {H}": each(RIGHT, lambda x: x.transpose(1, 2).flatten(2)),
    "--name bias=attn_mask": INPUTS | {"attn_mask": ZEROS_AND_ONES, "out": out_of(bias=ZEROS_AND_ONES)},
    "--ignore args.scale": RIGHT | {"args": argparse.Namespace(scale=2.0)},
    "--name mask=bias": INPUTS | {"bias": ZEROS_AND_ONES, "out": out_of(mask=CAUSAL)},
}


@pytest.mark.parametrize("flags", AMBIGUOUS)
def test_an_ambiguous_dump_gets_the_flag_to_give(check, save, flags):
    other, own = flags_in(check("inconclusive", save(AMBIGUOUS[flags])))
    assert other == flags.split()
    check("pass", "dump.pt", *other)
    check("fail", "dump.pt", *own)
    check("fail", save(AMBIGUOUS[flags] | {"out": 2 * AMBIGUOUS[flags]["out"]}))


def test_an_output_that_fits_settles_the_reading_for_the_others(check, save):
    as_bshd = attend(*(x.transpose(1, 2) for x in (Q, K, V)))["out"].transpose(1, 2).bfloat16()
    check("fail", save(INPUTS | {"out.a": OUT, "out.b": as_bshd}))


def test_grouped_heads_that_are_merged(check, refused, save):
    call = {"q": Q, "k": K[:, :1], "v": V[:, :1], "out": out_of(k=K[:, :1], v=V[:, :1])}
    assert "--heads N" in refused(save(each(call, lambda x: x.transpose(1, 2).flatten(2))))
    check("pass", "dump.pt", "--heads", H)
    assert "does not fit" in refused("dump.pt", "--heads", 5)


def test_several_batch_axes(check, save):
    call = INPUTS | {"dout": DOUT} | each(attend(mask=PADDING[:, None, None], dout=DOUT), torch.Tensor.float)
    five = each(call, lambda x: torch.stack([x, x], 1)) | {"mask": PADDING[:, None, None, None]}
    assert len(check("pass", save(five))["results"]) == 5
    check("fail", save(five | {"mask": PADDING[None, :, None, None]}))


def test_a_narrower_output(check, save):
    wide = each(INPUTS, lambda x: x.float() * 1.001)
    report = check("inconclusive", save(wide | {"out": out_of(**wide)}))
    check("pass", "dump.pt", *flags_in(report)[0])
    report = check("inconclusive", save(wide | {"out": out_of(**each(wide, torch.Tensor.bfloat16))}))
    assert "autocast" in report["open"][0]["remedy"]


def test_one_output_never_sets_the_budget_of_another(check, save):
    upcast = each(INPUTS | {"out.narrow": OUT}, torch.Tensor.float)
    assert "Not judged: fp32's precision" in check("pass", save(upcast))["covers"]
    check("pass", save(upcast | {"out.wide": attend()["out"].float()}))
    report = check("fail", save(upcast | {"out.wide": attend(scale=0.25005)["out"].float()}))
    assert judged(report) == [("narrow", "out", "pass"), ("wide", "out", "fail")]
