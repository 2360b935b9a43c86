"""FlexAttention's GPU templates, as torch.compile fills them in for each case."""

from typing import Any

import attnparity as ap
import torch
from outcome import DEVICE, Outcome
from torch.nn.attention.flex_attention import flex_attention

_CASES = ["one/bf16/three-tiles"]


def run() -> Outcome:
    compiled: Any = torch.compile(flex_attention, fullgraph=True, dynamic=False)
    return Outcome(ap.gate(compiled, device=DEVICE, convention="flex", case=_CASES))
