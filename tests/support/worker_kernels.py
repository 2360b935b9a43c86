"""Functions for a gate with an executor, whose workers import them from here."""

import os
import signal
from pathlib import Path

import torch

DEADLY_KEYS = 23


def right(q, k, v, is_causal=False, softcap=None, diagonal=0):
    scores = q.double() @ k.double().mT * q.shape[-1] ** -0.5
    if softcap is not None:
        scores = softcap * torch.tanh(scores / softcap)
    if is_causal:
        scores = scores.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(diagonal), -torch.inf)
    return (scores.softmax(-1) @ v.double()).to(q.dtype)


def one_key_too_many(q, k, v, is_causal=False):
    return right(q, k, v, is_causal, diagonal=1)


def lse_tokens_first(q, k, v):
    return right(q, k, v), (q.double() @ k.double().mT * q.shape[-1] ** -0.5).logsumexp(-1).mT.float()


def dies(q, k, v, is_causal=False, how=signal.SIGKILL, fn=right):
    if k.shape[2] == DEADLY_KEYS:
        os._exit(0) if how is None else os.kill(os.getpid(), how)
    return fn(q, k, v, is_causal)


def dies_once(q, k, v, *, marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return right(q, k, v)


def dies_in_bf16(q, k, v, is_causal=False, *, needs_mask):
    if q.dtype != torch.bfloat16:
        raise NotImplementedError("only bf16")
    return os._exit(1) if k.shape[2] == 129 and (is_causal or not needs_mask) else right(q, k, v, is_causal)


def dies_on_few_queries(q, k, v, is_causal=False):
    """Only the smaller calls that explain its failures are deadly."""
    return os._exit(1) if q.shape[2] < 8 else one_key_too_many(q, k, v, is_causal)


def counts_threads(q, k, v):
    raise RuntimeError(f"{torch.get_num_threads()} threads in process {os.getpid()}")
