import torch
from safetensors.torch import save_file
from torch.nn.functional import scaled_dot_product_attention as sdpa

SMALL = ["--set=heads=2", "--set=seq_len=40", "--set=head_dim=32", "--set=gradients=true"]
GRADIENTS = {"dq", "dk", "dv"}


def tensors_with(verdict, report):
    return {(result["layer"], result["tensor"]) for result in report["results"] if result["verdict"] == verdict}


def test_a_stack_judges_the_gradients_of_every_layer(report_of):
    stack = ["run", "causal", *SMALL, "--set=layers=2"]
    honest = report_of("pass", *stack, "--backends=flash,eager")
    assert tensors_with("pass", honest) >= {(layer, name) for layer in (0, 1) for name in GRADIENTS}
    wrong = report_of("fail", *stack, "--backends=faulty:backward-delta")
    assert tensors_with("fail", wrong) == {(layer, name) for layer in (0, 1) for name in ("dq", "dk")}


def test_a_dq_that_is_two_percent_too_large_fails_the_gate_and_nothing_else_does(report_of):
    report = report_of("fail", "gate", "--backends=faulty:wrong-scale/backward-dq", "--case=backward/plain/*")
    assert tensors_with("fail", report) == {(0, "dq")}


def test_the_tolerances_of_a_dump_hold_for_its_gradients(report_of, tmp_path):
    q, k, v, dout = torch.randn(4, 1, 2, 40, 32, generator=torch.Generator().manual_seed(0)).bfloat16()

    def attend(dtype):
        inputs = [x.to(dtype).clone().requires_grad_() for x in (q, k, v)]
        out = sdpa(*inputs)
        return out.detach(), dict(
            zip(("dq", "dk", "dv"), torch.autograd.grad(out, inputs, dout.to(dtype)), strict=True)
        )

    out, gradients = attend(torch.bfloat16)
    saved = {"q": q, "k": k, "v": v, "dout": dout, "out": out, **gradients}
    save_file({name: tensor.contiguous().clone() for name, tensor in saved.items()}, tmp_path / "call.safetensors")
    report = report_of("pass", "tolerance", "call.safetensors", "--profile=torch-cpu", "--skip-faults")
    tolerances = {entry["tensor"]: {"atol": entry["atol"], "rtol": entry["rtol"]} for entry in report["tolerances"]}
    for name, exact in attend(torch.float64)[1].items():
        torch.testing.assert_close(gradients[name].double(), exact, **tolerances[name])
        assert not torch.allclose(1.1 * gradients[name].double(), exact, **tolerances[name])
