"""`attnparity check` on files that PyTorch, NumPy and safetensors wrote."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "make_dumps.py"
PROFILES = {"flex": "fused", "flash": "torch-cpu", "math": "exact", "eager": "eager"}
SAME_DOCUMENT = "(document[q_idx] == document[kv_idx])"
TO_LAYOUT = {"bhsd": (0, 1, 2, 3), "bshd": (0, 2, 1, 3), "sbhd": (2, 0, 1, 3)}


@pytest.fixture(scope="module")
def example_commands(tmp_path_factory):
    """The arguments of each command that the example prints, by the stem of its file."""
    command = [sys.executable, EXAMPLE, tmp_path_factory.mktemp("dumps")]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    commands = [shlex.split(line)[2:] for line in printed.splitlines()]
    return {Path(arguments[0]).stem: arguments for arguments in commands}


def verdicts(report):
    return {result["backend"]: result["verdict"] for result in report["results"]}


@pytest.mark.parametrize("name", PROFILES)
def test_pytorch_passes(check, example_commands, name):
    (result,) = check("pass", *example_commands[name])["results"]
    assert result["profile"] == PROFILES[name]
    assert 0 < result["stats"]["budget_used"] <= 1


def test_several_outputs_are_judged_and_compared(check, example_commands):
    report = check("pass", *example_commands["all"])
    assert {result["backend"]: result["profile"] for result in report["results"]} == PROFILES
    assert len(report["pairs"]) == 6
    tensors = safetensors.torch.load_file(example_commands["all"][0])
    for pair in report["pairs"]:
        a, b = (tensors[f"out.{pair[side]}"].double() for side in "ab")
        assert pair["max_abs"] == (a - b).abs().max().item()


@pytest.mark.parametrize("name", ["flex", "flash", "math"])
def test_all_but_eager_pass_under_the_default_profile(check, example_commands, name):
    check("pass", example_commands[name][0], "--mask", SAME_DOCUMENT, "--causal", "top-left")


def test_eager_needs_its_profile(check, example_commands):
    assert verdicts(check("fail", *example_commands["all"], "--profile", "fused"))["eager"] == "fail"


@pytest.mark.parametrize(
    "fault",
    [
        ("--mask", f"{SAME_DOCUMENT} & (q_idx + 1 >= kv_idx)"),
        ("--mask", f"{SAME_DOCUMENT} & (q_idx >= kv_idx) & ((q_idx != 199) | (kv_idx != 170))"),
        ("--scale", 1.01 / 8),
        ("--scale", 0.99 / 8),
    ],
    ids=["one more key in each row", "one key fewer in one row", "scale 1% high", "scale 1% low"],
)
def test_pytorch_fails_against_another_problem(check, example_commands, fault):
    assert verdicts(check("fail", *example_commands["all"], *fault)) == dict.fromkeys(PROFILES, "fail")


@pytest.mark.parametrize("name", PROFILES)
def test_pytorch_fails_with_one_nan(check, example_commands, tmp_path, name):
    path, *flags = example_commands[name]
    tensors = safetensors.torch.load_file(path)
    tensors["out"][0, 2, 77, 5] = torch.nan
    safetensors.torch.save_file(tensors, tmp_path / "nan.safetensors")
    check("fail", "nan.safetensors", *flags)


def inputs(seed, q_len=24, kv_len=40):
    """fp16, batch 3, 4 query heads on 2 KV heads, D = 16 and Dv = 8: no two axes have one size."""
    random = np.random.default_rng(seed)
    shapes = {"q": (3, 4, q_len, 16), "k": (3, 2, kv_len, 16), "v": (3, 2, kv_len, 8)}
    return {name: random.standard_normal(shape).astype(np.float16) for name, shape in shapes.items()}


def attend(q, k, v, scale=0.25, softcap=None, bias=0.0, sinks=-np.inf):
    """The output in q's dtype and the LSE in fp32, each rounded once from fp64."""
    k, v = (np.repeat(x.astype(np.float64), q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    scores = scale * (q.astype(np.float64) @ k.mT)
    weights = np.exp((softcap * np.tanh(scores / softcap) if softcap else scores) + bias)
    total = weights.sum(-1, keepdims=True) + np.exp(np.reshape(sinks, (-1, 1, 1)))
    return (weights @ v / total).astype(q.dtype), np.log(total[..., 0]).astype(np.float32)


def dump(seed, **terms):
    tensors = inputs(seed)
    return tensors | {"out": attend(**tensors, **terms)[0]}


def hiding(visible):
    return np.where(visible, 0, -np.inf)


@pytest.mark.parametrize(
    ("version", "order", "byte_order"), [((1, 0), "C", "<"), ((2, 0), "F", "<"), ((3, 0), "F", ">")]
)
def test_npy_gives_what_safetensors_gives(check, tmp_path, version, order, byte_order):
    visible = np.tri(24, 40, 5, dtype=bool)
    tensors = dump(1, bias=hiding(visible)) | {"mask": visible}
    save_file(tensors, tmp_path / "dump.safetensors")
    for name, array in tensors.items():
        with open(tmp_path / f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array.astype(array.dtype.newbyteorder(byte_order), order=order), version)
    (from_npy,) = check("pass", *(f"{name}.npy" for name in tensors))["results"]
    assert from_npy["stats"] == check("pass", "dump.safetensors")["results"][0]["stats"]


@pytest.mark.parametrize(("q_dtype", "out_dtype"), [(np.float16, np.float32), (np.float32, np.float16)])
@pytest.mark.parametrize(("scale", "verdict"), [(0.25, "pass"), (0.2525, "fail")])
def test_an_output_may_have_another_dtype(check, tmp_path, q_dtype, out_dtype, scale, verdict):
    tensors = {name: array.astype(q_dtype) for name, array in inputs(9).items()}
    out = attend(**tensors, scale=scale)[0]
    save_file(tensors | {"out.same": out, "out.cast": out.astype(out_dtype)}, tmp_path / "dump.safetensors")
    if q_dtype == np.float32:
        check("inconclusive" if verdict == "pass" else verdict, "dump.safetensors")
    report = check(verdict, "dump.safetensors", "--out-dtype", "fp16" if q_dtype == np.float32 else "fp32")
    assert [result["verdict"] for result in report["results"]] == [verdict, verdict]
    (note,) = (note for note in report["notes"] if "coarser rounding" in note)
    assert "cast is fp" in note


@pytest.mark.parametrize("layout", ["bshd", "sbhd"])
def test_layouts(check, refused, tmp_path, layout):
    tensors = inputs(2)
    out, lse = attend(**tensors, bias=hiding(np.tri(24, 40, 16)))
    stored = {name: array.transpose(TO_LAYOUT[layout]).copy() for name, array in (tensors | {"out.a": out}).items()}
    stored |= {"out.b": stored["out.a"], "lse.a": lse, "lse.b": lse.transpose(TO_LAYOUT[layout][:3]).copy()}
    save_file(stored, tmp_path / "dump.safetensors")
    report = check("pass", "dump.safetensors", "--layout", layout, "--causal", "bottom-right")
    judged = [(result["backend"], result["tensor"]) for result in report["results"]]
    assert judged == [("a", "out"), ("a", "lse"), ("b", "out"), ("b", "lse")]
    check("fail", "dump.safetensors", "--layout", layout, "--causal", "top-left")
    assert f"--layout {layout}" in refused("dump.safetensors")


@pytest.mark.parametrize("left_out", [None, "mask", "bias", "alibi_slopes", "sinks", "scale", "softcap"])
def test_every_score_term_counts(check, tmp_path, left_out):
    random = np.random.default_rng(3)
    padding = np.arange(40) < np.reshape([40, 31, 9], (3, 1, 1, 1))
    terms = {
        "mask": np.where(padding, 0, np.finfo(np.float16).min).astype(np.float16),
        "bias": random.standard_normal((4, 1, 40), dtype=np.float32),
        "alibi_slopes": np.float32([0.25, 0.125, 0.0625, 0.03125]),
        "sinks": random.standard_normal(4, dtype=np.float32),
    }
    distance = np.abs(np.arange(16, 40)[:, None] - np.arange(40))
    bias = hiding(padding) + terms["bias"] - terms["alibi_slopes"][:, None, None] * distance
    tensors = dump(3, scale=0.3, softcap=5, bias=bias, sinks=terms["sinks"]) | terms
    metadata = {"format": "attnparity.dump/1", "scale": "0.3", "softcap": "5"}
    tensors.pop(left_out, None)
    metadata.pop(left_out, None)
    save_file(tensors, tmp_path / "dump.safetensors", metadata)
    check("fail" if left_out else "pass", "dump.safetensors")


def test_layers_share_unprefixed_tensors_and_are_judged_apart(check, tmp_path):
    visible = np.tri(24, 40, 16, dtype=bool)
    tensors = {"mask": visible}
    for layer, scale in {0: 0.25, 2: 0.5, 10: 0.25}.items():
        tensors |= {f"layers.{layer}.{n}": x for n, x in dump(layer, scale=scale, bias=hiding(visible)).items()}
    save_file(tensors, tmp_path / "bare.safetensors")
    results = check("fail", "bare.safetensors")["results"]
    assert [(result["layer"], result["verdict"]) for result in results] == [(0, "pass"), (2, "fail"), (10, "pass")]

    save_file(tensors, tmp_path / "told.safetensors", {"format": "attnparity.dump/1", "layers.2.scale": "0.5"})
    notes = check("pass", "told.safetensors")["notes"]
    assert any("layers 0, 10:" in note and "scale 1/sqrt(16)" in note for note in notes)
    assert any("layer 2:" in note and "scale 0.5" in note for note in notes)


def test_each_complete_dump_is_a_case(check, tmp_path):
    save_file(dump(4), tmp_path / "good.safetensors")
    save_file(dump(5, scale=0.5), tmp_path / "bad.safetensors")
    results = check("fail", "good.safetensors", "bad.safetensors")["results"]
    assert {r["case"]: r["verdict"] for r in results} == {"good.safetensors": "pass", "bad.safetensors": "fail"}


def test_the_user_is_told_what_was_not_used(attnparity, tmp_path):
    tensors = dump(6)
    save_file(tensors | {"dout": tensors["out"], "rotary": np.ones(4, np.complex64)}, tmp_path / "dump.safetensors")
    process = attnparity("check", tmp_path / "dump.safetensors")
    assert process.returncode == 0
    text = " ".join(process.stdout.split())
    assert "not used: dout, rotary" in text


def test_a_profile_file(check, refused, tmp_path):
    save_file(dump(7), tmp_path / "dump.safetensors")
    profile = {"format": "attnparity.profile/1", "base": "fused", "name": "split", "low_precision_partials": True}
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    assert check("pass", "dump.safetensors", "--profile", "profile.json")["results"][0]["profile"] == "split"
    (tmp_path / "profile.json").write_text(json.dumps(profile | {"tf23": True}))
    assert "did you mean 'tf32'" in refused("dump.safetensors", "--profile", "profile.json")


BAD_FILES = {
    "No such file": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "header claims": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "truncated: tensor": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "but data_offsets": lambda path: path.write_bytes(path.read_bytes().replace(b"[3,4,24,16]", b"[3,4,99,16]")),
    "missing out": lambda path: save_file(inputs(8), path),
    "v must have q's dtype": lambda path: save_file(dump(8) | {"v": inputs(8)["v"].astype(np.float32)}, path),
    "k must be bf16": lambda path: save_file(dump(8) | {"k": inputs(8)["k"].view(np.uint16)}, path),
    "out must have the shape": lambda path: save_file(dump(8) | {"out": inputs(8)["q"]}, path),
    "attnparity.dump/3": lambda path: save_file(dump(8), path, {"format": "attnparity.dump/3"}),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_one_message(refused, tmp_path, cause):
    path = tmp_path / "dump.safetensors"
    save_file(dump(8), path)
    BAD_FILES[cause](path)
    message = refused(path.name)
    assert path.name in message
    assert cause in message
