"""Holds the conventions, and the honest kernels that test them, to the signatures in the libraries' own sources."""

import ast
import functools
import inspect

import attnparity as ap
import pytest
import torch
from attnparity.conventions import convention_for
from library_kernels import Kernels
from reported import notes
from torch.nn.attention import varlen

FA2 = "flash-attn", "flash_attn/flash_attn_interface.py"
FA3 = "flash-attn", "hopper/flash_attn_interface.py"
FA4 = "flash-attn-4", "flash_attn/cute/interface.py"
FORK = "vllm", "vllm/vllm_flash_attn/flash_attn_interface.py"
UNIFIED = "vllm", "vllm/v1/attention/ops/triton_unified_attention.py"
PREFILL, DECODE = (("flashinfer-python", f"flashinfer/{name}.py") for name in ("prefill", "decode"))
XFORMERS = "xformers", "xformers/ops/fmha/__init__.py"
FUNCTIONS = [
    (FA2, "flash_attn_func", "flash_attn", "fa2"),
    (FA3, "flash_attn_func", "flash_attn", "fa3"),
    (FA4, "flash_attn_func", "flash_attn", None),
    (FA2, "flash_attn_varlen_func", "flash_attn_varlen", "fa2_varlen"),
    (FA3, "flash_attn_varlen_func", "flash_attn_varlen", None),
    (FA4, "flash_attn_varlen_func", "flash_attn_varlen", "fa4_varlen"),
    (FORK, "flash_attn_varlen_func", "flash_attn_varlen", None),
    (FA2, "flash_attn_with_kvcache", "flash_attn_kvcache", "fa2_kvcache"),
    (FA3, "flash_attn_with_kvcache", "flash_attn_kvcache", "fa3_kvcache"),
    (UNIFIED, "unified_attention", "vllm_unified", "unified_attention"),
    (PREFILL, "single_prefill_with_kv_cache", "flashinfer", "single_prefill"),
    (DECODE, "single_decode_with_kv_cache", "flashinfer", "single_decode"),
    (XFORMERS, "memory_efficient_attention", "xformers", "memory_efficient_attention"),
    (XFORMERS, "memory_efficient_attention_forward_requires_grad", "xformers", None),
]
NAMED_DEFAULTS = {"KVQuantMode.NONE": 0, "DEFAULT_FA_VERSION": 2}


@functools.cache
def nodes_of(path):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef)]


def parsed(path, name):
    """A function with that one's signature, which refuses every call and keeps its arguments."""
    parameters = [node for node in nodes_of(path) if node.name == name][-1].args
    for parameter in (*parameters.args, *parameters.kwonlyargs):
        parameter.annotation = None
    text = ast.unparse(parameters)
    for expression, value in NAMED_DEFAULTS.items():
        text = text.replace(expression, repr(value))
    scope = {"calls": []}
    exec(f"def {name}({text}):\n    calls.append(locals())\n    raise NotImplementedError('only a signature')", scope)
    return scope[name], scope["calls"]


def defaults(fn):
    return [(p.name, p.kind, p.default) for p in inspect.signature(fn).parameters.values()]


@pytest.mark.parametrize(("file", "name", "convention", "honest"), FUNCTIONS)
def test_a_librarys_signature_is_recognised_called_and_read(source, file, name, convention, honest):
    fn, calls = parsed(source(*file), name)
    assert honest is None or defaults(getattr(Kernels(), honest)) == defaults(fn)
    report = ap.gate(fn, case="plain/bf16/d64/causal/decode")
    assert f"the convention {convention}," in notes(report)
    assert report.to_dict()["results"][0]["reason"] == "only a signature"

    q, k, v, *rest = calls[0].items()
    own = convention_for(convention, ())
    stated = own.read(q[1], k[1], v[1], **dict(rest))
    assert (stated.unread, stated.knobs) == ((), ())
    for parameter in dict(rest).keys() - own.defaults.keys():
        for value in (torch.ones(1), 64):
            assert parameter in own.read(q[1], k[1], v[1], **dict(rest) | {parameter: value}).unread


def test_each_keyword_of_a_convention_is_its_librarys(source):
    declared = {}
    for file, name, convention, _ in FUNCTIONS:
        declared.setdefault(convention.partition("_attn")[0], set()).update(
            x for x, *_ in defaults(parsed(source(*file), name)[0])
        )
    wrappers = [node for node in nodes_of(source(*PREFILL)) if node.name in ("plan", "run")]
    declared["flashinfer"] |= {each.arg for node in wrappers for each in (*node.args.args, *node.args.kwonlyargs)}
    for _, _, convention, _ in FUNCTIONS:
        assert convention_for(convention, ()).defaults.keys() <= declared[convention.partition("_attn")[0]]


def test_pytorchs_own_varlen_attn_has_the_signature_and_its_limits():
    assert defaults(Kernels().varlen_attn) == defaults(varlen.varlen_attn)
    (result,) = ap.gate(varlen.varlen_attn, case="plain/fp32/d64/causal/decode").to_dict()["results"]
    assert (result["verdict"], result["reason"]) == ("unsupported", "its library takes neither fp32 nor int8")


def test_jaxs_own_function_has_the_signature(jax):
    assert defaults(Kernels().dot_product_attention) == defaults(jax.nn.dot_product_attention)
