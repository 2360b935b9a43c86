"""FlexAttention's GPU templates, as torch.compile fills them in for each case."""

from typing import Any

import attnparity as ap
import torch
from outcome import DEVICE, Outcome
from torch.nn.attention.flex_attention import flex_attention

# Nearly every case is a compilation of its own, which takes seconds.
_CASES = """
    one/bf16/* plain/fp16/d128/causal/* blocks-by-batch-and-head mixed-modality mqa-decode score-mod/*/decode
    backward/one/fp16/* backward/plain/*/causal/d128-65 backward/three-tiles backward/value-dim score-mod/*/backward
"""


def run() -> Outcome:
    compiled: Any = torch.compile(flex_attention, fullgraph=True, dynamic=False)
    return Outcome(ap.gate(compiled, device=DEVICE, convention="flex", case=_CASES.split()))
