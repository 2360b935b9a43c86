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


def test_what_has_no_tolerance_is_refused():
    with pytest.raises(ValueError, match="fp64"):
        ap.tolerance(*inputs(0).double())
    with pytest.raises(ValueError, match=r"^backend must be named"):
        ap.tolerance(*inputs(0), against="flash")
