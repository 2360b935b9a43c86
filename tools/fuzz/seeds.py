"""Small valid inputs for the fuzzer to start from."""

import argparse
import io
import re
import subprocess
import tempfile
import zipfile
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch


def written_by(write: Callable[[io.BytesIO], object]) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def without_checksums(archive: bytes) -> bytes:
    """A checksum of 0 is not checked, so changes to an entry reach its parser."""
    return re.sub(rb"(PK\x01\x02.{12}).{4}", lambda listing: listing[1] + bytes(4), archive, flags=re.DOTALL)


def files() -> Iterator[bytes]:
    x = torch.randn(2, 2, 3, 2, generator=torch.Generator().manual_seed(0)).bfloat16().float()
    tokens = x.view(6, 2, 2)
    plain = {"q": x, "k": x, "v": x, "out": x, "mask": torch.ones(2, 3, dtype=torch.int32)}
    packed = {
        "query": tokens,
        "key": tokens,
        "value": tokens,
        "o": x.view(6, 4),
        "cu_seqlens": [0, 2, 6],
        "causal": True,
    }
    layer = OrderedDict(q=torch.nn.Parameter(x), k=x[:, :1], v=x[:, 1:], out=x.transpose(1, 2), dq=x, grad_out=x)
    layers = {"layers": [layer], "scale": np.float64(0.5), "mask": "q_idx >= kv_idx", "bias": torch.zeros(3)}
    codes = x.to(torch.float8_e4m3fn)
    cache: dict[str, object] = {"q": x, "k_cache": codes, "v_cache": codes, "out": x}
    cache["page_table"] = torch.tensor([[1, 0], [0, -1]])
    cache |= {"cache_seqlens": [3, 1], "k_descale": 0.5, "causal": True, "window_size": (1, 0)}
    lists = {"q": tokens, "paged_kv_cache": x.view(2, 2, 3, 1, 2), "out": tokens, "qo_indptr": [0, 2, 6]}
    lists |= {"paged_kv_indptr": [0, 1, 3], "paged_kv_indices": [1, 0, 1], "paged_kv_last_page_len": [3, 1]}
    tokens_mask = packed | {"bias": torch.eye(6) / 2, "keep": torch.eye(6).bool(), "max_seqlen_q": 4}
    dropout = packed | {"format": "attnparity.dump/2", "kv_lengths": "2,3", "dropout_p": 0.5, "dropout_mask": True}
    for content in (plain, packed, layers, cache, lists, tokens_mask, dropout, x.to(torch.float8_e5m2)):
        archive = written_by(lambda file: torch.save(content, file))  # noqa: B023
        yield without_checksums(archive)
        yield zipfile.ZipFile(io.BytesIO(archive)).read("archive/data.pkl")

    objects = argparse.Namespace(
        q=x.numpy().T, k=x.to_sparse(), v=deque([x]), seen={1}, best=x.max(0), keys={(1, 2): x}
    )
    objects.parent = objects
    for protocol in (2, 5):
        archive = written_by(lambda file: torch.save(objects, file, pickle_protocol=protocol))  # noqa: B023
        yield b"\x80\x02" + zipfile.ZipFile(io.BytesIO(archive)).read("archive/data.pkl")[2:]

    yield safetensors.torch.save({name: tensor.clone() for name, tensor in plain.items()}, {"layout": "bhsd"})
    array = np.asfortranarray(x.numpy().astype(">f2"))
    yield written_by(lambda file: np.save(file, array))
    yield without_checksums(written_by(lambda file: np.savez(file, q=array, k=array, v=array, out=array, scale=0.5)))
    yield without_checksums(written_by(lambda file: np.savez_compressed(file, q=array)))


def storage() -> Iterator[bytes]:
    generator = np.random.default_rng(0)
    for _ in range(200):
        yield generator.integers(0, 240, 160, dtype=np.uint8).tobytes()


def fat_binaries() -> Iterator[bytes]:
    """With zstd, LZ4 and no packing, and with several entries."""
    several = ["-gencode=arch=compute_75,code=compute_75", "-gencode=arch=compute_90,code=compute_90"]
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernel.cu"), Path(folder, "kernel.fatbin")
        source.write_text("__global__ void kernel(int* x) { x[threadIdx.x] = 1; }")
        for flags in (["-arch=sm_80"], ["-arch=compute_80", "--compress-mode=speed"], [*several, "--no-compress"]):
            subprocess.run(["nvcc", "-fatbin", *flags, source, "-o", binary], check=True)
            yield binary.read_bytes()


def ptx() -> Iterator[bytes]:
    """A token is changed to another of the same text, so comments offer all the words that the machine knows."""
    seed = Path(__file__).with_name("seed.ptx").read_text()
    yield seed.encode()
    for source in sorted((Path(__file__).parents[2] / "backends" / "ptx").rglob("*.cpp")):
        words = sorted(set(re.findall(r'"[.%]?(\w+)"', source.read_text())))
        yield f"{seed}// {' '.join(f'{word} .{word} %{word}' for word in words)}".encode()


def expressions() -> Iterator[bytes]:
    yield b"(id[b, q_idx] == id[b, kv_idx]) & ((q_idx >= kv_idx) | ~keep[kv_idx])"
    yield b"torch.where(h == 0, (q_idx - kv_idx).abs() <= 2, x[kv_idx] * 0.5 > -1e-3)  # comment"
    yield b"(q_idx // 2 % 3 << h) ** 2 + torch.minimum(q_len, kv_len >> 1) != id[b][-1].float() / 0x7fffffffffffffff"
    yield b"causal ^ (x[q_idx].long() - 9223372036854775807 < keep[id[0, kv_idx]].int().clamp(0, 1))"
