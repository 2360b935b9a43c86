"""Whatever torch.save was given is read rightly, or named as what it is. No class makes the file unreadable."""

import argparse
import collections
import dataclasses
import enum
import functools
import os
import pathlib
import types

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import create_block_mask, noop_mask
from torch.testing._internal.two_tensor import TwoTensor
from transformers import LlamaConfig
from transformers.modeling_outputs import BaseModelOutput

Q, K, V = torch.randn(3, 1, 2, 6, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
OUT = torch.nn.functional.scaled_dot_product_attention(Q.double(), K.double(), V.double()).bfloat16()
INPUTS = {"q": Q, "k": K, "v": V}
PROTOCOLS = [2, 3, 4, 5]


@dataclasses.dataclass
class Call:
    q: object
    k: object
    v: object
    out: object


@dataclasses.dataclass(slots=True)
class Slots:
    x: object


@dataclasses.dataclass(slots=True, frozen=True)
class FrozenSlots:
    x: object


class Mode(enum.Enum):
    FAST = 1


class List(list):
    pass


class Dict(dict):
    pass


class Marked(torch.Tensor):
    pass


class Keywords:
    def __new__(cls, *, x):
        return super().__new__(cls)

    def __init__(self, *, x):
        self.x = x

    def __getnewargs_ex__(self):
        return (), {"x": self.x}

    def __getstate__(self):
        return None


class Reduced:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


Pair = collections.namedtuple("Pair", "first second")


def clique(size=20):
    members = [types.SimpleNamespace() for _ in range(size)]
    for member in members:
        member.others = list(members)
    return members


def tuple_in_itself(size):
    inner = []
    inner.append((inner, *["a"] * size))
    return inner[0]


def with_attributes(tensor):
    tensor = tensor.clone()
    tensor._dynamo_weak_dynamic_indices = {2}  # As torch.compile leaves on its outputs.
    return tensor


def array(tensor):
    return tensor.float().numpy()


@pytest.fixture
def error_of(check, tmp_path):
    """Saves `content`, which must pass, and gives the error that was measured."""

    def run(content, *flags, protocol=2):
        torch.save(content, tmp_path / "dump.pt", pickle_protocol=protocol)
        (result,) = check("pass", "dump.pt", *flags)["results"]
        return result["stats"]["rel_l2"]

    return run


@pytest.fixture
def usual_error(error_of):
    return error_of(INPUTS | {"out": OUT})


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_bystanders_change_nothing_and_are_never_run(error_of, usual_error, tmp_path, protocol):
    chain = None
    for _ in range(60):
        chain = Slots(chain)
    bystanders = [
        *(argparse.Namespace(lr=0.1), pathlib.Path("a/b"), Mode.FAST, range(3), LlamaConfig(), torch.nn.Linear(3, 5)),
        *(
            {1, 2},
            frozenset("ab"),
            b"\xff",
            bytearray(b"ab"),
            2**64,
            2**5000,
            1j,
            torch.__version__,
            torch.device("cpu"),
        ),
        *(noop_mask, Call, functools.partial(noop_mask, 1), torch.add, Reduced(os.mkdir, ("ran",))),
        *(clique(), chain, tuple_in_itself(1), tuple_in_itself(5), collections.Counter("aab"), {1: Mode, "1": Mode}),
        *(np.array(["a", None]), np.zeros((0, 3)), np.str_("a"), np.dtype("f4"), torch.ones(3).untyped_storage()),
    ]
    content = INPUTS | {"out": OUT, "extras": bystanders}
    content["itself"] = content
    assert error_of(content, protocol=protocol) == usual_error
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_dataclass_is_a_dump(error_of, usual_error, protocol):
    call = Call(Q, K, V, OUT)
    call.parent = types.SimpleNamespace(child=call)
    assert error_of(call, protocol=protocol) == usual_error


HOLDERS = [
    ("x", argparse.Namespace(x=OUT)),
    ("x", types.SimpleNamespace(x=OUT)),
    ("x", Slots(OUT)),
    ("state.0", FrozenSlots(OUT)),
    ("last_hidden_state", BaseModelOutput(last_hidden_state=OUT)),
    ("1", Pair(None, OUT)),
    ("1", torch.return_types.max((None, OUT))),
    ("0", List([OUT])),
    ("0", collections.deque([OUT], maxlen=3)),
    ("x", Dict(x=OUT)),
    ("x.0", collections.defaultdict(list, x=[OUT])),
    ("3.x", {(3, "x"): OUT}),
    ("0.5", {0.5: OUT}),
    ("None", {None: OUT}),
    ("#0", {Mode.FAST: OUT}),
    ("args.1", Reduced(Slots, ("a", OUT))),
    ("state", Reduced(Slots, (), OUT)),
    ("state.2.x", functools.partial(noop_mask, x=OUT)),
    ("x", Reduced(Slots, (), {"x": OUT}, None, None, setattr)),
]


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_tensor_within_anything_has_a_name(error_of, usual_error, protocol):
    for name, holder in [*HOLDERS, ("kwargs.2.x" if protocol < 4 else "kwargs.x", Keywords(x=OUT))]:
        assert error_of(INPUTS | {"held": holder}, "--name", f"out=held.{name}", protocol=protocol) == usual_error, name


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_numpy_arrays_are_tensors(error_of, usual_error, protocol):
    arrays = {
        "q": np.asfortranarray(array(Q)),
        "k": array(K).astype(">f4"),
        "v": array(V).transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
        "out": array(OUT).astype(ml_dtypes.bfloat16),
    }
    assert error_of(arrays, "--dtype", "bf16", protocol=protocol) == usual_error


READ = {
    "compiled": with_attributes(OUT),
    "parameter": torch.nn.Parameter(OUT),
    "xla": Reduced(torch._utils._rebuild_device_tensor_from_cpu_tensor, (OUT, OUT.dtype, "xla:0", False)),
    "older xla": Reduced(torch._utils._rebuild_device_tensor_from_numpy, (array(OUT) * 1.001, OUT.dtype, "xla", False)),
}


@pytest.mark.parametrize("kind", READ)
def test_other_plain_tensors_are_read(error_of, usual_error, kind):
    assert error_of(INPUTS | {"out": READ[kind]}) == usual_error


NOT_READ = {
    "a tensor of the class torch.nn.attention.bias.CausalBias": lambda: causal_lower_right(6, 6),
    "torch_objects_test.Marked": lambda: OUT.as_subclass(Marked),
    "a tensor of the class torch.testing._internal.two_tensor.TwoTensor": lambda: TwoTensor(OUT, OUT),
    "a tensor of the class numpy.ma.MaskedArray": lambda: np.ma.array(array(OUT)),
    "a tensor of the dtype '<c8'": lambda: np.zeros(2, np.complex64),
    "a sparse tensor": lambda: OUT.to_sparse(),
    "a nested tensor": lambda: torch.nested.nested_tensor([OUT[0]]),
    "a quantised tensor": lambda: torch.quantize_per_tensor(OUT.float(), 0.1, 0, torch.qint8),
    "a tensor on the meta device": lambda: OUT.to("meta"),
    "a lazily negated view": lambda: OUT._neg_view(),
    "an object of the class builtins.set": lambda: {OUT},
    "an object of the class argparse.Namespace": argparse.Namespace,
    "flex_attention.BlockMask": lambda: create_block_mask(noop_mask, 1, 1, 6, 6, "cpu"),
    "the function or class torch.nn.attention.flex_attention.noop_mask": lambda: noop_mask,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("what", NOT_READ)
def test_what_is_no_plain_tensor_is_named_where_one_is_needed(refused, tmp_path, what):
    torch.save(INPUTS | {"q": NOT_READ[what](), "out": OUT}, tmp_path / "dump.pt")
    assert what in refused("dump.pt")
