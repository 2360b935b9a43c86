"""What a dump holds is judged, excused by the user, or keeps the run from a pass. Honest use needs no flag."""

import argparse
import dataclasses
import json
import random
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.torch
import torch

B, H, L, D = 2, 3, 20, 16
Q, K, V, DOUT, NOISE = torch.randn(5, B, H, L, D, generator=torch.Generator().manual_seed(0)).bfloat16()
DISTANCE = torch.arange(L)[:, None] - torch.arange(L)
CAUSAL = DISTANCE >= 0
LENGTHS = torch.tensor([L, 13])
PADDING = torch.arange(L) < LENGTHS[:, None]


def attend(q=Q, k=K, v=V, mask=None, bias=0.0, scale=None, softcap=None, dout=None):
    """Every result in fp64, by its name in a dump."""
    q, k, v = (x.double().requires_grad_() for x in (q, k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = (softcap * torch.tanh(scores / softcap) if softcap else scores) + bias
    scores = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
    results = {"out": scores.softmax(-1) @ v, "lse": scores.logsumexp(-1)}
    if dout is not None:
        results |= zip(("dq", "dk", "dv"), torch.autograd.grad(results["out"], (q, k, v), dout.double()), strict=True)
    return {name: x.detach() for name, x in results.items()}


def out_of(**terms):
    return attend(**terms)["out"].bfloat16()


INPUTS = {"q": Q, "k": K, "v": V}
OUT, LSE = out_of(), attend()["lse"].float()
RIGHT = INPUTS | {"out": OUT}


@pytest.fixture
def save(tmp_path):
    def write(content, name="dump.pt"):
        torch.save(content, tmp_path / name)
        return name

    return write


def flags_in(report):
    """Each run of flags that the first open item offers."""
    return [
        shlex.split(flags)
        for flags in re.findall(r"(?:--[a-z-]+ (?:'.*?'|[^ ,]*[^ ,.]) ?)+", report["open"][0]["remedy"])
    ]


def judged(report):
    return [(result["backend"], result["tensor"], result["verdict"]) for result in report["results"]]


UNREAD = {
    "o_triton": NOISE,
    "y": NOISE.transpose(1, 2).flatten(2),
    "debug.steps.last": NOISE.float().numpy(),
    "out_fp8": NOISE.to(torch.float8_e4m3fn),
    "out_padded": torch.zeros(B, H, 32, D),
    "out_fused_rope": NOISE[0],
    "dqkv": torch.zeros(B, L, 3, H, D),
    "step_1": NOISE,
    "last": NOISE[:, :, -1],
    "out_flash": None,
    "attn_output_pre_proj": NOISE.transpose(1, 2).flatten(2),
    "ret": NOISE[:1, :, :1],
    "topk_indices": torch.ones(B, H, L, 4).int(),
    "mode": "causal",
    "softmax_scale_log2": 0.25,
    "x_triton": NOISE.transpose(1, 2).flatten(2),
    "with_kv_cache": NOISE,
    "q_fp32": NOISE.float(),
    "out_triton": RuntimeError("out of memory"),
    "outputs.triton": torch.nan,
    "decoded": NOISE[:, :, :1],
    "flash attn": NOISE,
    "M": LSE + 1,
    "causal_mask": CAUSAL,
    "keep": PADDING.long(),
    "extra": torch.zeros(L, L).masked_fill(~CAUSAL, -torch.inf),
    "doc_ids": 5 + (torch.arange(L) // 7).expand(B, L),
    "seq_ids": (torch.arange(L) // 7).expand(B, L),
    "position_ids": (torch.arange(L) % 7)[None],
    "bits": NOISE.clone().view(torch.uint16),
    "padded": torch.zeros(B, H, L, 32),
    "twice": torch.stack([NOISE, NOISE]),
    "attn_out_fused_rope": NOISE.transpose(1, 2).flatten(2),
    "valid": LENGTHS,
    "sliding_window": 8,
    "window_size": (-1, 0),
    "kv_len": 7,
    "meta.softmaxScale": 0.3,
    "meta.dropout_p": 0.1,
    "meta.call.is_causal": True,
    "meta.sm_scale": 0.3,
    "model.attn_logit_softcapping": 50.0,
    "v_descale": torch.full((B, H), 2.0),
    "attn_mask_type": "causal",
    "score_mod": torch.tanh,
}


@pytest.mark.parametrize("name", UNREAD)
def test_what_was_not_read_is_open_until_it_is_excused(check, save, name):
    report = check("inconclusive", save(RIGHT | {name: UNREAD[name]}))
    assert [item["name"] for item in report["open"]] == [name]
    assert flags_in(report)[-1] == ["--ignore", name]
    assert f"Not judged: {name}" in check("pass", "dump.pt", "--ignore", name)["covers"]


def test_the_flag_that_is_offered_reads_it(check, save):
    for extra in ({"o_triton": NOISE}, {"M": LSE + 1}, {"dout": DOUT, "dk_flash": NOISE}, {"causal_mask": CAUSAL}):
        check("fail", "dump.pt", *flags_in(check("inconclusive", save(RIGHT | extra)))[0])


def test_the_flag_that_is_offered_displaces_nothing(check, save):
    report = check("fail", save(RIGHT | {"lse": LSE + 1, "lse_ref": LSE}))
    assert flags_in(report)[0] == ["--name", "lse.ref=lse_ref"]
    report = check("inconclusive", save(RIGHT | {"out_triton": NOISE, "lse_triton": LSE}))
    assert flags_in(report)[0] == ["--name", "lse.triton=lse_triton"]
    report = check("inconclusive", save(RIGHT | {"mask": PADDING[:, None, None], "causal_mask": CAUSAL}))
    assert flags_in(report)[0] == ["--mask", "EXPR"]


@pytest.mark.parametrize(
    "extra",
    [{"window_size": (None, 0)}, {"decode": (Q[:, :, :1], K, V)}, {"outputs": {"a": OUT, "b": "illegal access"}}],
    ids=["half a window", "another call", "text for an output"],
)
def test_more_that_is_open(check, save, extra):
    assert check("inconclusive", save((INPUTS if "outputs" in extra else RIGHT) | extra))["open"]


@pytest.mark.parametrize("prefix", ["with_rope", "step_3"])
def test_a_calls_own_prefix_may_be_any_word(check, save, prefix):
    check("pass", save({prefix: INPUTS | {"out": out_of(mask=CAUSAL), "is_causal": True}}))
    check("fail", save({prefix: RIGHT | {"is_causal": True}}))
    assert (
        len(check("inconclusive", save({prefix: RIGHT | {"keep": CAUSAL, "window": 4, "y": NOISE.flatten(2)}}))["open"])
        == 3
    )


def test_a_layer_that_would_borrow_an_input_that_it_has(check, save):
    decode = {"q": Q[:, :, :1], "k_cache": NOISE, "v": V, "out": out_of(q=Q[:, :, :1], k=NOISE)}
    check("pass", "dump.pt", *flags_in(check("inconclusive", save(RIGHT | {"decode": decode})))[0])


@pytest.mark.parametrize(
    "offset", [{"q_offset": 12}, {"position_ids": torch.arange(12, L)[None]}], ids=["number", "positions"]
)
def test_queries_that_come_after_earlier_keys(check, save, offset):
    call = INPUTS | offset | {"q": Q[:, :, 12:], "is_causal": True}
    for mask, verdict in ((CAUSAL[:8], "fail"), (CAUSAL[12:], "pass")):
        report = check("inconclusive", save(call | {"out": out_of(q=call["q"], mask=mask)}))
        check(verdict, "dump.pt", *flags_in(report)[0])


def test_lengths_that_add_up_to_the_packed_tokens(check, save):
    packed = {name: x[:1] for name, x in RIGHT.items()} | {"split_sizes": [7, 13]}
    assert [item["name"] for item in check("inconclusive", save(packed))["open"]] == ["split_sizes"]
    check("pass", "dump.pt", "--ignore", "split_sizes")


def test_the_first_lines_claim_no_result_that_is_absent(check, save):
    dq = attend(dout=DOUT)["dq"].bfloat16()
    two = INPUTS | {"dout": DOUT, "out_a": OUT, "out_b": OUT, "dq_a": dq, "dq_b": None}
    assert check("pass", save(two))["covers"] == "Judged: out, dq of a; out of b, in 1 call."
    layers = {"layers": [RIGHT | {"lse": LSE}, RIGHT, RIGHT]}
    assert check("pass", save(layers))["covers"] == "Judged: out, lse, in 3 calls. Not judged: lse in 2 calls."


@pytest.mark.parametrize(
    "left",
    [
        {"out_triton": "CUDA out of memory"},
        {"out_triton": (None, None)},
        {"out_triton": []},
        {"out": None},
        {"triton": {"out": None}},
        {"triton": {"error": "OOM"}},
        {"results": [ValueError()]},
        {"errors": {"triton": "illegal memory access"}},
        {"triton": {"status": "failed"}},
    ],
    ids=str,
)
def test_the_reference_alone_earns_no_pass(check, save, left):
    assert "had failed" in check("inconclusive", save(INPUTS | {"out_ref": OUT} | left))["open"][0]["reason"]


def test_arguments_that_were_saved_by_position(check, save):
    names = [f"--name={name}=args.{place}" for place, name in enumerate("qkv")]
    check("pass", save({"args": (Q, K, V, None, 0.0, False), "out": OUT}), *names)
    report = check("inconclusive", save({"args": (Q, K, V, None, 0.0, True), "out": OUT}), *names)
    assert [item["name"] for item in report["open"]] == ["args.5"]


@pytest.mark.parametrize("name", ["out_cuda.bin", "triton/out.pt", "config.json"])
def test_other_files_in_a_folder(attnparity, check, tmp_path, name):
    (tmp_path / "call/triton").mkdir(parents=True)
    for key, x in RIGHT.items():
        np.save(tmp_path / f"call/{key}.npy", x.float().numpy())
    (tmp_path / "call/notes.txt").write_text("seed 0")
    assert attnparity("check", "call", "--json", "call/report.json", cwd=tmp_path).returncode == 0
    check("pass", "call")
    (tmp_path / "call" / name).write_text('{"causal": true}')
    check("inconclusive", "call")


def test_two_saves_to_one_open_file(attnparity, tmp_path):
    with (tmp_path / "both.pt").open("wb") as file:
        for out in (OUT, NOISE.clone()):
            torch.save(INPUTS | {"out": out}, file)
    process = attnparity("check", "both.pt", cwd=tmp_path)
    assert process.returncode == 2 and "several archives" in process.stderr


def test_backends_are_run_backward_on_a_dump_with_dout(attnparity, tmp_path, save):
    dump = save(INPUTS | {"dout": DOUT})
    assert attnparity("run", dump, "--backends", "faulty:backward-delta", cwd=tmp_path).returncode == 1
    assert "Judged: out, lse, dq, dk, dv" in attnparity("run", dump, "--backends", "math", cwd=tmp_path).stdout


def test_none_beside_an_output_that_is_read(check, save):
    check("pass", save(INPUTS | {"out": None, "out.flash": OUT}))
    check("pass", save(INPUTS | {"out": None, "y": OUT}), "--name", "out=y")


def test_lengths_that_packed_decoding_has_already(check, save):
    q, k, v = Q[:1, :, :2], K[:1], V[:1]
    visible = (torch.arange(L) >= 7) == torch.tensor([[False], [True]])
    call = {"q": q, "k": k, "v": v, "out": out_of(q=q, k=k, v=v, mask=visible), "mask": visible}
    check("pass", save(call | {"seq_lens": [7, 13]}))
    check("inconclusive", save(call | {"seq_lens": [8, 12]}))


def test_a_run_names_what_may_be_an_input(attnparity, tmp_path, save):
    def run(extra, *flags):
        arguments = (save(INPUTS | extra), "--backends", "math", "--json", "-", *flags)
        return json.loads(attnparity("run", *arguments, cwd=tmp_path).stdout)

    assert "dq" in run({"dy": DOUT}, *flags_in(run({"dy": DOUT}))[0])["covers"]
    assert run({"q2": NOISE})["verdict"] == "inconclusive"
    report = run({"y": NOISE, "o_triton": OUT, "out": OUT})
    assert report["verdict"] == "pass" and "Not judged: y; the saved outputs" in report["covers"]


def test_what_numpy_pickles_is_read_too(check, tmp_path):
    arrays = {name: x.float().numpy() for name, x in RIGHT.items()}
    for extra, verdict in [
        ({"config": {"lr": 0.1}}, "pass"),
        ({"kwargs": {"is_causal": True}}, "fail"),
        ({"more": {"y": arrays["q"]}}, "inconclusive"),
    ]:
        np.savez(tmp_path / "call.npz", **arrays, **extra)
        check(verdict, "call.npz")


def test_a_result_outside_the_layers_is_not_taken_for_theirs(check, save):
    report = check("inconclusive", save({"out": NOISE, "ref": RIGHT}))
    assert flags_in(report) == [["--ignore", "out"]]
    check("pass", "dump.pt", "--ignore", "out")


def test_lists_of_lists_are_a_tensor(check, save):
    check(
        "pass", save(INPUTS | {"out": out_of(mask=PADDING[:, None, None]), "attention_mask": PADDING.long().tolist()})
    )


def test_a_folder_within_a_folder(check, tmp_path):
    (tmp_path / "call/triton").mkdir(parents=True)
    for name, x in (RIGHT | {"triton/out": NOISE}).items():
        np.save(tmp_path / "call" / f"{name}.npy", x.float().numpy())
    assert check("inconclusive", "call")["open"][0]["name"] == "triton"


HARMLESS = {
    "off": {"sliding_window": None, "window_size": (-1, -1), "meta": {"softcap": 0.0, "use_alibi": False}},
    "the whole length": {"sliding_window": L, "seq_lens": [L, L], "meta": {"cu_seqlens": [0, L, 2 * L]}},
    "the same again": {"sm_scale": 0.25, "softmax_scale": 0.25, "expected": OUT, "all": torch.ones(L, L).bool()},
    "a model's data": {"input_ids": PADDING * 7, "hidden_states": NOISE.transpose(1, 2).flatten(2), "labels": LENGTHS},
    "weights": {"attn.o.weight": torch.eye(L), "attn.o.bias": torch.ones(L), "scaler": {"scale": 65536.0}},
    "a config": {"config": {"attention_bias": True, "k": 5}, "args": argparse.Namespace(output=range(3), bias=False)},
    "other steps": {
        "mlp": {"out": NOISE.transpose(1, 2).flatten(2)},
        "q_pre_rope": NOISE,
        "k_cache": torch.zeros(B, H, 99, D),
    },
    "dropout elsewhere": {"config": {"dropout": 0.1, "attention_dropout": 0.0}, "block": (16, 16)},
    "a cache": {"past_key_values": [(K, V), (NOISE, DOUT)], "model_output": {"logits": torch.ones(B, L, 50)}},
    "positions": {"position_ids": torch.arange(L)[None], "token_type_ids": (~PADDING).long()},
    "switched off": {"config": {"sliding_window": 8, "use_sliding_window": False}},
    "copies of inputs": {"q_fp32": Q.float(), "k_ref": K.double(), "rng_state": LENGTHS},
    "None for what is optional": {
        "lse": None,
        "lse_ref": None,
        "output_dir": None,
        "kwargs": {"out": None},
        "error": "0.01",
        "out_ref": (OUT, None),
    },
    "a scale in base 2": {"softmax_scale_log2": 0.25 / np.log(2).item()},
    "options": {"cfg": {"output": None}, "args": argparse.Namespace(ref_output=None, error="log"), "out_ref_sha": "a"},
    "a reference's cache": {"ref_k_cache": NOISE, "modes": ["full", "causal"], "config": {"positions": "learned"}},
    "other models' data": {"latents": NOISE[:, :, :D], "router": {"topk_idx": torch.ones(L, 2).long()}},
    "JSON": {"text": json.dumps({"bias": True, "seqlens": [L, L], "window": 4, "use_window": False, "mask": "m.npy"})},
    "a hook's dout": {"grad_output": (DOUT,)},
    "dout alone": {"dout": DOUT, "bias": False},
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_what_would_change_nothing_needs_no_flag(check, save, kind):
    assert check("pass", save(RIGHT | HARMLESS[kind]))["open"] == []


def test_what_the_mask_already_says_needs_no_flag(check, save):
    visible = CAUSAL & (DISTANCE < 8) & PADDING[:, None, None]
    said_again = {"causal_mask": CAUSAL, "sliding_window": 8, "valid": LENGTHS, "meta": {"causal": True}}
    check("pass", save(INPUTS | said_again | {"out": out_of(mask=visible).nan_to_num(), "mask": visible}))
    check("inconclusive", "dump.pt", "--ignore", "mask")


@pytest.mark.parametrize("both", [{"scale": 0.25, "sm_scale": 0.3}, {"causal": True, "is_causal": False}])
def test_two_spellings_that_disagree(check, save, both):
    check("inconclusive", save(INPUTS | both | {"out": out_of(mask=CAUSAL if "causal" in both else None)}))


def test_metadata_that_is_not_applied(check, tmp_path):
    tensors = {name: x.clone() for name, x in RIGHT.items()}
    for metadata in (
        {"causal": "top-left"},
        {"config": '{"text": {"sliding_window": 8}}'},
        {"format": "attnparity.dump/1", "window_size": "(8, 0)"},
    ):
        safetensors.torch.save_file(tensors, tmp_path / "dump.safetensors", metadata)
        assert check("inconclusive", "dump.safetensors")["open"][0]["kind"] == "setting"


def test_a_setting_that_cannot_be_read(check, refused, tmp_path):
    np.savez(tmp_path / "call.npz", **{name: x.float().numpy() for name, x in RIGHT.items()}, causal="top-left")
    assert "give --causal with its value, and --ignore causal" in refused("call.npz")
    check("fail", "call.npz", "--causal", "top-left", "--ignore", "causal")


def test_a_failure_is_not_blamed_on_the_kernel_while_a_setting_is_unapplied(check, save):
    windowed = INPUTS | {"out": out_of(mask=DISTANCE.abs() < 8), "sliding_window": 8}
    assert judged(check("inconclusive", save(windowed))) == [("out", "out", "inconclusive")]
    check("pass", "dump.pt", "--mask", "abs(q_idx - kv_idx) < 8")
    check("fail", "dump.pt", "--ignore", "sliding_window")
    check("fail", save(windowed | {"out": OUT * torch.nan}))
    check("fail", save(INPUTS | {"out": NOISE, "o_triton": OUT}))


def test_each_layer_answers_for_its_own_tensors(check, save):
    layers = [RIGHT, RIGHT | {"o_triton": NOISE}, RIGHT | {"o_triton": NOISE}]
    report = check("inconclusive", save({"layers": layers}))
    assert [item["name"] for item in report["open"]] == ["layers.1.o_triton"]
    assert len(check("fail", "dump.pt", *flags_in(report)[0])["results"]) == 5


def test_a_file_or_a_layer_of_which_nothing_is_judged(check, save):
    wide = {name: x.double() + 1e-9 for name, x in RIGHT.items()}
    check("pass", "dump.pt", "wide.pt", *flags_in(check("inconclusive", save(RIGHT), save(wide, "wide.pt")))[0])
    assert check("inconclusive", "dump.pt", save({"out": None}, "empty.pt"))["open"][0]["name"] == "empty.pt"
    assert check("inconclusive", save({"layers": [RIGHT, wide]}, "stack.pt"))["open"][0]["layer"] == 1
    report = check("inconclusive", "dump.pt", save({"y": NOISE[0, 0]}, "other.pt"))
    check("pass", "dump.pt", "other.pt", *flags_in(report)[-1])


@pytest.mark.parametrize("command", ["run", "tolerance"])
def test_a_command_that_runs_backends_needs_the_call_but_no_saved_output(attnparity, tmp_path, save, command):
    for extra, code in [({"o_triton": NOISE}, 0), ({"sliding_window": 8}, 3)]:
        process = attnparity(command, save(RIGHT | extra), "--backends", "math", cwd=tmp_path)
        assert process.returncode == code, process.stdout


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


def each(call, change):
    return {name: change(x) for name, x in call.items()}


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


def test_every_format_begins_with_what_is_open(attnparity, check, tmp_path, save):
    name = "o_<b>triton"
    formats = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    report = check("inconclusive", save(RIGHT | {name: NOISE}), *formats)
    assert report["format"] == "attnparity.report/2"  # A reader of the first would pass it.
    again = attnparity("report", "report.json", cwd=tmp_path)
    assert again.returncode == 3 and f"--ignore '{name}'" in " ".join(" ".join(again.stdout.splitlines()[:5]).split())
    assert "--ignore" in (tmp_path / "r.md").read_text().splitlines()[2]
    assert "o_&lt;b&gt;triton" in (tmp_path / "r.html").read_text().partition("</header>")[0]
    root = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert root.get("errors") == "1" and f"--ignore '{name}'" in root[0].find("testcase/error").get("message")


def test_merging_reports_closes_nothing(attnparity, tmp_path):
    small = ("run", "causal", "--set=seq_len=20", "--set=heads=1")
    assert attnparity(*small, "--backends=flash", "--json=a.json", cwd=tmp_path).returncode == 0
    assert (
        attnparity(*small, "--backends=flash,math", "--set=dtype=fp32", "--json=b.json", cwd=tmp_path).returncode == 3
    )
    merged = attnparity("report", "a.json", "b.json", "--json", "-", cwd=tmp_path)
    assert (merged.returncode, json.loads(merged.stdout)["open"][0]["name"]) == (3, "b.json")


def right_dump(draw):
    """The inputs, some terms, and all the results."""
    generator = torch.Generator().manual_seed(draw.randrange(1 << 30))
    offers = {"mask": PADDING[:, None, None], "bias": torch.randn(H, L, L, generator=generator), "scale": 0.3}
    offers |= {"softcap": 2.0, "is_causal": True, "dout": DOUT}
    call = INPUTS | {name: value for name, value in offers.items() if draw.random() < 0.5}
    return call | {name: x.float() if name == "lse" else x.bfloat16() for name, x in meaning_of(call).items()}


def meaning_of(call):
    terms = {name: call[name] for name in ("q", "k", "v", "bias", "scale", "softcap", "dout") if name in call}
    return attend(**terms, mask=call.get("mask", torch.tensor(True)) & (CAUSAL | (not call.get("is_causal"))))


def corrupted(value, draw):
    if not isinstance(value, torch.Tensor):
        return (not value) if isinstance(value, bool) else value * draw.choice([0.5, 1.5])
    if value.dtype == torch.bool:
        return draw.choice([~value, value.flip(0), value.flip(-1)])
    spoilt = value.clone()
    spoilt[draw.randrange(2), draw.randrange(H), draw.randrange(3, 13)] += draw.choice([4.0, torch.nan])
    return draw.choice([spoilt, -value, value.roll(1, -1), torch.zeros_like(value)])


def fits(call):
    """Whether its results are right for the rest, by a tolerance far above their rounding."""
    truth = meaning_of(call)
    return all(name in truth and (call[name] - truth[name]).abs().max() < 0.05 for name in call if name in RESULTS)


RESULTS = ("out", "lse", "dq", "dk", "dv")


@pytest.mark.parametrize("seed", range(6))
def test_a_dump_that_is_changed_passes_only_if_it_still_means_a_call_that_its_results_fit(attnparity, tmp_path, seed):
    draw, codes = random.Random(seed), set()
    for _ in range(60):
        meant = right_dump(draw)
        name = draw.choice(sorted(meant))
        if draw.random() < 0.7:
            meant[name] = corrupted(meant[name], draw)
        saved = dict(meant)
        # A setting under a name that no library uses says nothing, so that is the same as leaving it out.
        is_setting = not isinstance(meant[name], torch.Tensor)
        renamed, moved = [f"{name}_kernel", f"my_{name}", "t7", name.upper()], [f"meta.{name}", f"a.b.3.{name}"]
        new_name = draw.choice([name, name, *renamed, *moved, f"kwargs.{name}"])
        saved[new_name] = saved.pop(name)
        if is_setting and new_name in renamed[:3]:
            del meant[name]
        torch.save(draw.choice([saved, saved, {"with_rope": saved}, {"step": [saved]}]), tmp_path / "dump.pt")
        process = attnparity("check", tmp_path / "dump.pt")
        codes.add(process.returncode)
        assert process.returncode != 0 or fits(meant), (name, new_name, process.stdout)
    assert codes == {0, 1, 2, 3}
