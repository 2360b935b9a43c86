"""A user's stack of 24 layers fails assert_close between FlexAttention and a flash kernel. Here both are the real ones.

The model and the mask are those of examples/flex_vs_sdpa.py.
"""

import ctypes
import runpy
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import attnparity as ap
import torch
from flash_attn_gates import built_plugin
from outcome import ROOT, Outcome
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, create_mask, flex_attention

_LAYERS, _LENGTH = 24, 145


@cache
def _attend_from_host() -> Callable[..., bytes | None]:
    """The stand-in has the name of CUDA's runtime, so once it is loaded the plugin looks for no other."""
    ctypes.CDLL(str(Path(ap.__file__).with_name("lib") / "attnparity/libattnparity_as_cudart13.so"))
    function = ctypes.CDLL(str(built_plugin())).attend_from_host
    function.argtypes, function.restype = [ctypes.c_void_p] * 4 + [ctypes.c_int] * 5, ctypes.c_char_p
    return function


def _flash_attention(q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> Tensor:
    if q.dtype != torch.bfloat16:
        raise NotImplementedError(f"it takes bf16, got {q.dtype}")
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    out, (_, heads, queries, dim) = torch.empty_like(q), q.shape
    pointers = [x.data_ptr() for x in (q, k, v, out)]
    if error := _attend_from_host()(*pointers, heads, queries, k.shape[2], dim, is_causal):
        raise RuntimeError(error.decode())
    return out


def _segments(visible: Tensor) -> Iterator[tuple[slice, slice, bool]]:
    """Runs of rows that see the same keys, or each one more. Gives the rows, their keys, and whether they grow."""
    starts = visible.int().argmax(1)
    spans = list(zip(starts.tolist(), (starts + visible.sum(1)).tolist(), strict=True))
    first = 0
    while first < len(spans):
        (start, stop), count = spans[first], 1
        step = int(spans[first + 1 : first + 2] == [(start, stop + 1)])
        while spans[first + count : first + count + 1] == [(start, stop + step * count)]:
            count += 1
        yield slice(first, first + count), slice(start, stop + step * (count - 1)), bool(step)
        first += count


def flash_attention_2(q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor) -> Tensor:
    """It takes no mask but a causal one, so each text and each image is a call. Together they are judged as one."""
    parts = [
        _flash_attention(q[:, :, rows], k[:, :, keys], v[:, :, keys], is_causal)
        for rows, keys, is_causal in _segments(attn_mask[0, 0])
    ]
    return torch.cat(parts, 2)


def _answers(fields: dict[str, Any]) -> list[str]:
    return ["{question} {answer}".format_map(finding) for finding in fields["findings"]]


def run() -> Outcome:
    example = runpy.run_path(str(ROOT / "examples/flex_vs_sdpa.py"))
    torch.manual_seed(0)
    model, x = example["Stack"](_LAYERS).bfloat16(), torch.randn(1, _LENGTH, example["WIDTH"]).bfloat16()
    mask_mod, sizes = example["mixed_causal"](_LENGTH), (None, None, _LENGTH, _LENGTH)
    torch.compiler.reset()  # The gate's compilations would count against its limit.
    compiled = torch.compile(flex_attention, fullgraph=True, dynamic=False)
    flex = partial(compiled, block_mask=create_block_mask(mask_mod, *sizes, device="cpu"))
    flash = partial(flash_attention_2, attn_mask=create_mask(mask_mod, *sizes, device="cpu"))
    runs = {"FlexAttention": lambda: model(x, flex), "FlashAttention-2": lambda: model(x, flash)}
    with torch.no_grad(), ap.emulate("sm80"):
        report = ap.compare(runs, model=model, mask_mod=mask_mod, functions=[flash_attention_2])
    return Outcome(report, answers=_answers(report.to_dict()))
