"""What a dump holds is judged, excused by the user, or keeps the run from a pass."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.torch
import torch
from small_call import (
    CAUSAL,
    DISTANCE,
    DOUT,
    INPUTS,
    LENGTHS,
    LSE,
    NOISE,
    OUT,
    PADDING,
    RIGHT,
    B,
    D,
    H,
    K,
    L,
    Q,
    V,
    attend,
    flags_in,
    judged,
    out_of,
)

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


def test_every_format_begins_with_what_is_open(attnparity, check, tmp_path, save):
    name = "o_<b>triton"
    formats = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    report = check("inconclusive", save(RIGHT | {name: NOISE}), *formats)
    assert report["format"] == "attnparity.report/2"  # A reader of the first would pass it.
    again = attnparity("report", "report.json", cwd=tmp_path)
    assert again.returncode == 3 and f"--ignore '{name}'" in " ".join(" ".join(again.stdout.splitlines()[:6]).split())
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
