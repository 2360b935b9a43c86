"""A seeded sweep of dumps in which one entry is spoilt, renamed or moved."""

import random

import pytest
import torch
from small_call import CAUSAL, DOUT, INPUTS, PADDING, H, L, attend


def right_dump(draw):
    """The inputs, some terms, and all the results."""
    generator = torch.Generator().manual_seed(draw.randrange(1 << 30))
    offers = {"mask": PADDING[:, None, None], "bias": torch.randn(H, L, L, generator=generator), "scale": 0.3}
    offers |= {"softcap": 2.0, "is_causal": True, "dout": DOUT}
    call = INPUTS | {name: value for name, value in offers.items() if draw.random() < 0.5}
    return call | {name: x.float() if name == "lse" else x.bfloat16() for name, x in meaning_of(call).items()}


def meaning_of(call):
    terms = {name: call[name] for name in ("q", "k", "v", "bias", "scale", "softcap", "dout") if name in call}
    return attend(**terms, mask=call.get("mask", torch.tensor(True)) & (CAUSAL | (not call.get("is_causal"))))


def corrupted(value, draw):
    if not isinstance(value, torch.Tensor):
        return (not value) if isinstance(value, bool) else value * draw.choice([0.5, 1.5])
    if value.dtype == torch.bool:
        return draw.choice([~value, value.flip(0), value.flip(-1)])
    spoilt = value.clone()
    spoilt[draw.randrange(2), draw.randrange(H), draw.randrange(3, 13)] += draw.choice([4.0, torch.nan])
    return draw.choice([spoilt, -value, value.roll(1, -1), torch.zeros_like(value)])


def fits(call):
    """Whether its results are right for the rest, by a tolerance far above their rounding."""
    truth = meaning_of(call)
    return all(name in truth and (call[name] - truth[name]).abs().max() < 0.05 for name in call if name in RESULTS)


RESULTS = ("out", "lse", "dq", "dk", "dv")


@pytest.mark.parametrize("seed", range(6))
def test_a_dump_that_is_changed_passes_only_if_it_still_means_a_call_that_its_results_fit(attnparity, tmp_path, seed):
    draw, codes = random.Random(seed), set()
    for _ in range(60):
        meant = right_dump(draw)
        name = draw.choice(sorted(meant))
        if draw.random() < 0.7:
            meant[name] = corrupted(meant[name], draw)
        saved = dict(meant)
        # A setting under a name that no library uses says nothing, so that is the same as leaving it out.
        is_setting = not isinstance(meant[name], torch.Tensor)
        renamed, moved = [f"{name}_kernel", f"my_{name}", "t7", name.upper()], [f"meta.{name}", f"a.b.3.{name}"]
        new_name = draw.choice([name, name, *renamed, *moved, f"kwargs.{name}"])
        saved[new_name] = saved.pop(name)
        if is_setting and new_name in renamed[:3]:
            del meant[name]
        torch.save(draw.choice([saved, saved, {"with_rope": saved}, {"step": [saved]}]), tmp_path / "dump.pt")
        process = attnparity("check", tmp_path / "dump.pt")
        codes.add(process.returncode)
        assert process.returncode != 0 or fits(meant), (name, new_name, process.stdout)
    assert codes == {0, 1, 2, 3}
