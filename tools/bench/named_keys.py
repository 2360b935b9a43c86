"""Plants faults in some keys of a call, and scores how often `check` names those keys from the output alone."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import attnparity as ap
import torch

# Heads, queries, keys, head size, and whether it is causal.
SHAPES = [(4, 1, 777, 128, False), (2, 40, 500, 64, False), (2, 300, 300, 64, True), (2, 70, 1100, 32, True)]
DTYPES = [torch.bfloat16, torch.float16, torch.float32]
ABOUT_KEYS = {"wrong-keys", "tail-keys-dropped", "mask-off-by-one", "mask-ignored"}


@dataclass
class Call:
    k: torch.Tensor
    v: torch.Tensor
    asked: torch.Tensor  # [H, Lq, Lk], the mask that the judge is given.
    weights: torch.Tensor  # The factor that the kernel gives each weight.


def lose(call: Call, keys: torch.Tensor) -> None:
    call.weights[..., keys] = 0


def lose_in_one_head(call: Call, keys: torch.Tensor) -> None:
    call.weights[-1, :, keys] = 0


def lose_in_the_last_rows(call: Call, keys: torch.Tensor) -> None:
    call.weights[:, -32:, keys] = 0


def count_twice(call: Call, keys: torch.Tensor) -> None:
    call.weights[..., keys] *= 2


def leak(call: Call, keys: torch.Tensor) -> None:
    call.asked[..., keys] = False


def misread(*names: str, stale: bool = True) -> Callable[[Call, torch.Tensor], None]:
    def plant(call: Call, keys: torch.Tensor) -> None:
        for tensor in (getattr(call, name) for name in names):
            tensor[:, :, keys] = torch.randn_like(tensor[:, :, keys]) if stale else 0

    return plant


def read_earlier_keys(call: Call, keys: torch.Tensor) -> None:
    for tensor in (call.k, call.v):
        tensor[:, :, keys] = tensor[:, :, keys - 48]


FAULTS = {
    "lost": lose,
    "lost in one head": lose_in_one_head,
    "lost in the last rows": lose_in_the_last_rows,
    "counted twice": count_twice,
    "leaked": leak,
    "other keys in their place": read_earlier_keys,
    "stale K and V": misread("k", "v"),
    "stale V": misread("v"),
    "stale K": misread("k"),
    "K and V are 0": misread("k", "v", stale=False),
}


def draw_keys(rng: random.Random, count: int) -> Iterator[list[int]]:
    """A page, a run that lies anywhere, and one key."""
    for grain, length in ((16, rng.choice([16, 32])), (1, rng.randint(2, 40)), (1, 1)):
        first = rng.randrange(48, count - 64, grain)
        yield list(range(first, first + length))


def outcome(fault: str, shape: tuple[int, int, int, int, bool], dtype: torch.dtype, keys: list[int]) -> str:
    heads, queries, count, dim, causal = shape
    q, k, v = (torch.randn(1, heads, length, dim).to(dtype) for length in (queries, count, count))
    mask = torch.ones(heads, queries, count, dtype=torch.bool).tril(count - queries if causal else count)
    call = Call(k.clone(), v.clone(), mask, mask.double())
    FAULTS[fault](call, torch.tensor(keys))
    scores = q.double() @ call.k.double().mT / dim**0.5 + call.weights.log()
    out = (scores.softmax(-1) @ call.v.double()).to(dtype)
    (result,) = ap.check(out, q, k, v, attn_mask=None if call.asked.all() else call.asked).to_dict()["results"]
    if result["verdict"] != "fail":
        return "not failed"
    if any(cause["id"] not in ABOUT_KEYS for cause in result["causes"][:1]):
        return "wrong cause"
    named = {key for first, last in result["where"].get("keys", []) for key in range(first, last + 1)}
    if named == set(keys):
        return "exact"
    return "overlap" if named & set(keys) else "other keys" if named else "no keys"


def main() -> bool:
    torch.manual_seed(0)
    rng = random.Random(0)
    kinds = ["exact", "overlap", "no keys", "other keys", "wrong cause", "not failed"]
    print(f"{'':27}" + "".join(f"{kind:>13}" for kind in kinds))
    failures = []
    for fault in FAULTS:
        found = [
            outcome(fault, shape, rng.choice(DTYPES), keys) for shape in SHAPES for keys in draw_keys(rng, shape[2])
        ]
        print(f"{fault:27}" + "".join(f"{found.count(kind):13}" for kind in kinds))
        failures += [kind for kind in found if kind != "not failed"]
    exact, wrong = (failures.count(kind) / len(failures) for kind in ("exact", "wrong cause"))
    print(f"Of {len(failures)} failures, {exact:.1%} name just the keys (target 80%), and {wrong:.1%} a wrong cause.")
    return exact >= 0.8 and wrong <= 0.005
