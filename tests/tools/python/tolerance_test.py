import pickle

import attnparity as ap
import pytest
import torch


def inputs(seed):
    return torch.randn(3, 1, 2, 40, 64, generator=torch.Generator().manual_seed(seed)).bfloat16()


def test_a_tolerance_holds_on_other_inputs_and_tells_what_it_would_miss():
    found = ap.tolerance(*inputs(0), is_causal=True)
    assert f"atol={found.atol:g}, rtol={found.rtol:g}" in str(found)
    assert f"lets through {len(found.faults_let_through)} of" in str(found)
    assert pickle.loads(pickle.dumps(found)).atol == found.atol

    limits = {"atol": found.atol, "rtol": found.rtol, "check_dtype": False}
    q, k, v = inputs(1)
    exact = ap.reference(q, k, v, is_causal=True)
    torch.testing.assert_close(
        torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True), exact, **limits
    )
    with pytest.raises(AssertionError):
        torch.testing.assert_close(ap.reference(q, k, v, is_causal=True, scale=0.14), exact, **limits)


def test_a_tolerance_follows_the_rounding_of_both_sides():
    def found(**options):
        return ap.tolerance(*inputs(0), try_faults=False, **options)

    assert found(profile="exact").atol < found().atol < found(profile="eager").atol
    pair = found(backend="flash", against="eager")
    assert [(entry["a"], entry["b"]) for entry in pair.to_dict()["tolerances"]] == [("flash", "eager")]
    assert pair.rtol > found(backend="flash").rtol
    assert pair.faults_let_through is None


def test_a_backend_that_cannot_run_has_the_tolerance_of_its_profile():
    q, k, v = torch.randn(3, 1, 1, 20, 16, generator=torch.Generator().manual_seed(0))
    tolerance = ap.tolerance(q, k, v, backend="flash", try_faults=False)
    assert tolerance.atol > 0 and tolerance.verdict == "inconclusive" and "flash did not run" in str(tolerance)


@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
def test_the_tolerances_of_gradients_hold_on_other_inputs_and_stop_wrong_ones(layout):
    def gradients(dtype, seed):
        q, k, v = (x.to(dtype).requires_grad_() for x in inputs(seed))
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return torch.autograd.grad(out, (q, k, v), inputs(seed + 100)[0].to(dtype))

    q, k, v, dout = (x.transpose(1, 2) if layout == "bshd" else x for x in (*inputs(0), inputs(100)[0]))
    found = ap.tolerance(q, k, v, dout=dout, is_causal=True, layout=layout, profile="torch-cpu", try_faults=False)
    assert pickle.loads(pickle.dumps(found)).dk == found.dk
    for seed in range(1, 11):
        pairs = zip(gradients(torch.bfloat16, seed), gradients(torch.float64, seed), strict=True)
        for limits, (actual, exact) in zip((found.dq, found.dk, found.dv), pairs, strict=True):
            assert torch.allclose(actual.double(), exact, atol=limits.atol, rtol=limits.rtol)
            assert not torch.allclose(1.1 * actual.double(), exact, atol=limits.atol, rtol=limits.rtol)


def test_a_gradients_tolerance_grows_with_dout_and_leaves_the_outputs_alone():
    dout = inputs(1)[0]
    plain, small, large = (ap.tolerance(*inputs(0), dout=x, try_faults=False) for x in (None, dout, 16 * dout))
    assert plain.atol == small.atol == large.atol
    assert large.dv.atol == pytest.approx(16 * small.dv.atol, rel=0.1)
    with pytest.raises(AttributeError, match="only where dout is given"):
        _ = plain.dq


def test_a_gradients_tolerance_tells_what_it_would_miss():
    found = ap.tolerance(*inputs(0), dout=inputs(1)[0], is_causal=True)
    assert found.dq.faults_let_through and "faulty:backward-delta" not in found.dq.faults_let_through


def test_what_has_no_tolerance_is_refused():
    q, k, v = inputs(0)
    with pytest.raises(ValueError, match="dout must"):
        ap.tolerance(q, k, v, dout=q[:, :1])
    with pytest.raises(ValueError, match=r"^dk has no tolerance"):
        ap.tolerance(q.expand(2, -1, -1, -1), k, v, dout=q.expand(2, -1, -1, -1))
    with pytest.raises(ValueError, match="fp64"):
        ap.tolerance(*inputs(0).double())
    with pytest.raises(ValueError, match=r"^backend must be named"):
        ap.tolerance(*inputs(0), against="flash")
