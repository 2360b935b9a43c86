import attnparity as ap
import pytest
from library_kernels import Kernels, briefly
from reported import by_case_and_tensor, screen

CASE = "backward/one/bf16/documents"
PLAIN = "plain/fp16/d64/unmasked/decode"


def test_jaxs_own_function_passes_as_it_is(jax):
    cases = [CASE, "one/bf16/window", "one/fp32/alibi-12-heads", "one/fp16/one-token"]
    report = ap.gate(jax.nn.dot_product_attention, case=cases)
    assert report and set(by_case_and_tensor(report).values()) == {"pass"}, report
    assert {tensor for _, tensor in by_case_and_tensor(report)} == {"out", "lse", "dq", "dk", "dv"}


def test_a_wrong_gradient_of_a_jax_function_fails(jax):
    def detached(query, key, value, mask=None):
        return jax.nn.dot_product_attention(query, jax.lax.stop_gradient(key), value, mask=mask)

    found = by_case_and_tensor(ap.gate(briefly(detached, 1), convention="jax", profile="eager", case=CASE))
    assert (found[CASE, "out"], found[CASE, "dq"], found[CASE, "dk"]) == ("pass", "pass", "fail")


def test_an_lse_that_fp16_cannot_hold_is_not_judged():
    report = ap.gate(Kernels().dot_product_attention, case=["far/fp16/below-mask-value", PLAIN])
    assert report and [case for case, tensor in by_case_and_tensor(report) if tensor == "lse"] == [PLAIN]
    assert "the LSE where it may overflow fp16" in screen(report)


def test_a_torch_function_with_its_signature_gets_torch_tensors(jax):
    assert ap.gate(Kernels().dot_product_attention, case=CASE)


@pytest.mark.parametrize(
    ("error", "verdict", "reason"),
    [(NotImplementedError("no"), "unsupported", "no"), (KeyError("tile"), "crashed", "with JAX arrays, KeyError")],
)
def test_an_error_is_reported_before_its_library_is_known(jax, error, verdict, reason):
    def raising(query, key, value):
        assert query.at
        raise error

    (result,) = ap.gate(briefly(raising, 3), convention="jax", case="plain/bf16/d64/unmasked/decode").to_dict()[
        "results"
    ]
    assert result["verdict"] == verdict and result["reason"].startswith(reason)
