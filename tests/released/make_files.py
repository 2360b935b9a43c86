"""make_files.py FOLDER writes the formats of that release, with the attnparity that Python imports. See README.md."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import attnparity as ap
import safetensors.torch
import subjects
import torch


def cli(exit_code, *words):
    done = subprocess.run([sys.executable, "-m", "attnparity", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout


def write_dumps():
    model, inputs = subjects.tiny_model()
    with ap.capture(model, "dumps/capture.safetensors"):
        model.generate(**inputs, max_new_tokens=2, do_sample=False)
    small = ["--set=seq_len=40", "--set=heads=2", "--set=head_dim=16", "--save-failures=dumps"]
    renderings = ["--html=renderings/report.html", "--junit=renderings/report.xml", "--markdown=renderings/report.md"]
    fault = "--backends=faulty:mask-off-by-one"
    cli(1, "run", "causal", fault, *small, "--json=reports/run-fail.json", *renderings)
    cli(1, "run", "causal", "--backends=faulty:backward-delta", "--set=gradients=true", *small)


def write_baselines():
    cases = subjects.case_flags(subjects.KERNEL_CASES)
    Path("suite.json").write_text(cli(0, "gate", *cases, "--print"))
    cli(0, "gate", *cases, "--device=host", "--baseline=baselines/kernels.json", "--update-baseline")
    by_hand = ["inputs/suite-by-hand.json", "--backends=math", "--device=host"]
    cli(0, "gate", *by_hand, "--baseline=baselines/by-hand.json", "--update-baseline")
    with tempfile.TemporaryDirectory() as folder:
        plugin = ["--plugin", subjects.build_plugin("include", folder), *subjects.case_flags(subjects.PLUGIN_CASES)]
        cli(0, "gate", *plugin, "--baseline=baselines/plugin.json", "--update-baseline")
    for kind, function in subjects.FUNCTIONS.items():
        assert ap.gate(function, case=subjects.FUNCTION_CASES, baseline=f"baselines/{kind}.json", update_baseline=True)


def write_gate_reports():
    cases = subjects.case_flags(subjects.KERNEL_CASES[:2])
    gate = ["gate", *cases, "--backends=flash", "--device=host", "--baseline=baselines/kernels.json"]
    cli(0, *gate, "--json=reports/gate.json")
    for shard in (1, 2):
        cli(0, *gate, f"--shard={shard}/2", f"--json=reports/gate-shard-{shard}.json")
    refused = ["--case=plain/fp32/d64/causal/decode", "--backends=flash", "--device=host"]
    cli(1, "gate", *refused, "--require-all", "--json=reports/gate-objection.json")


def write_call_reports():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 1, 6, 8, dtype=torch.bfloat16)
    out = subjects.my_attention(q, k, v, is_causal=True)
    ap.check(out, q, k, v, is_causal=True).save("reports/python-pass.json")
    with tempfile.TemporaryDirectory() as folder:
        torch.save({"q": q, "k": k, "v": v, "out.a": out, "out.b": out.clone()}, f"{folder}/call.pt")
        cli(0, "check", f"{folder}/call.pt", "--causal=top-left", "--json=reports/check-pass.json")
    small = ["--set=seq_len=12", "--set=heads=1", "--set=head_dim=16", "--device=host"]
    for name in ("scenario-call", "scenario-stack"):
        cli(0, "run", f"inputs/{name}.json", "--device=host", f"--json=reports/{name}.json")
    vague = ["--set=inputs.logit_offset=1e6"]
    cli(3, "run", "causal", *small, *vague, "--backends=math", "--json=reports/run-inconclusive.json")
    cli(0, "tolerance", "causal", *small[:3], "--json=reports/tolerance.json")


def write_model_reports():
    model, inputs = subjects.tiny_model()
    labelled = inputs | {"labels": inputs["input_ids"]}
    ap.compare_model(model, labelled, ["sdpa"], max_new_tokens=2).save("reports/model.json")
    ap.compare_training(model, [inputs], steps=2, seeds=2, accumulation=[1]).save("reports/training.json")


def write_second_formats():
    fault = ["--backends=faulty:tail-keys-dropped", "--case=plain/bf16/d64/causal/*", "--baseline=baselines/known.json"]
    cli(0, "gate", *fault, "--accept=*")
    cli(0, "gate", *fault, "--json=reports/known.json")
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 1, 6, 8, dtype=torch.bfloat16)
    lengths = torch.tensor([6, 3])
    out = ap.reference(q, k, v, kv_lengths=lengths).bfloat16()
    tensors = {"q": q.clone(), "k": k.clone(), "v": v.clone(), "kv_lengths": lengths, "out": out}
    safetensors.torch.save_file(tensors, "dumps/lengths.safetensors", {"format": "attnparity.dump/2"})
    cli(0, "check", "dumps/lengths.safetensors")


WRITERS = {
    "0.1.0": (write_dumps, write_baselines, write_gate_reports, write_call_reports, write_model_reports),
    "0.2.0": (write_second_formats,),
}

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    for name in ("baselines", "dumps", "renderings", "reports"):
        os.mkdir(name)  # A release's files are written once.
    for write in WRITERS[Path.cwd().name]:
        write()
