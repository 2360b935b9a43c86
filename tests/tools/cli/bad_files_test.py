"""A truncated, lying or oversized file gets its cause, within a small memory limit."""

import io
import os
import random
import resource
import struct
import zipfile

import numpy as np
import pytest
import torch

X = torch.randn(1, 2, 6, 4, generator=torch.Generator().manual_seed(0))
CALL = {"q": X, "k": X, "v": X, "out": torch.nn.functional.scaled_dot_product_attention(X, X, X)}


def from_torch(content=CALL, **options):
    file = io.BytesIO()
    torch.save(content, file, **options)
    return file.getvalue()


def from_numpy(write=np.savez_compressed, **arrays):
    file = io.BytesIO()
    write(file, **(arrays or {name: x.numpy() for name, x in CALL.items()}))
    return file.getvalue()


def archive_of(entries, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def with_entry(name, change):
    with zipfile.ZipFile(io.BytesIO(from_torch())) as archive:
        return archive_of(
            {n: change(archive.read(n)) if n.endswith(name) else archive.read(n) for n in archive.namelist()}
        )


def with_listed(archive, offset, number):
    """Changes a field of the directory's last entry."""
    at = archive.rindex(b"PK\x01\x02") + offset
    return archive[:at] + struct.pack("<I", number) + archive[at + 4 :]


def doubling_lists():
    nested = [X]
    for _ in range(30):
        nested = [nested, nested]
    return nested


class Repeated:
    """An array whose bytes the pickle holds only once, however many there are."""

    recipe = np.zeros(100_000).__reduce__()

    def __reduce__(self):
        return self.recipe


BAD_FILES = {
    "no directory at its end": lambda: from_torch()[:-30],
    "does not match its checksum": lambda: from_numpy(np.savez).replace(X.numpy().tobytes()[:4], bytes(4)),
    "legacy format": lambda: from_torch(_use_new_zipfile_serialization=False),
    "repeat its bytes too often": lambda: from_torch([Repeated() for _ in range(2000)], pickle_protocol=4),
    "lazily negated": lambda: from_torch(CALL | {"q": X._neg_view()}),
    "reaches outside its storage": lambda: with_entry("data/0", lambda data: data[:-4]),
    "big-endian": lambda: with_entry("byteorder", lambda _: b"big"),
    "truncated: the pickle": lambda: with_entry("data.pkl", lambda _: b"\x80\x02X\xff\xff\xff\xff"),
    "never stored": lambda: with_entry("data.pkl", lambda _: b"\x80\x02Nr\xff\xff\xff\xffh\x01."),
    "nested more than 32": lambda: with_entry("data.pkl", lambda _: b"\x80\x02N" + b"\x85" * 100_000 + b"."),
    "more than 1000000 opcodes": lambda: with_entry("data.pkl", lambda _: b"\x80\x02" + b"(" * 2_000_000),
    "unfold to more than": lambda: from_torch(doubling_lists()),
    "repeats its storage": lambda: from_torch({"mask": torch.zeros(40_000).unfold(0, 20_000, 1)}),
    "would expand to": lambda: with_listed(from_numpy(), 24, 4_000_000_000),
    "does not inflate to the 5 bytes": lambda: with_listed(from_numpy(), 24, 5),
    "overlap": lambda: with_listed(from_numpy(), 42, 0),
    "zip method 12": lambda: archive_of({"q.npy": b""}, zipfile.ZIP_BZIP2),
    "not from torch.save or numpy.savez": lambda: archive_of({"notes.txt": b""}),
    "the dtype '<c8'": lambda: from_numpy(q=np.zeros(2, np.complex64), k=X, v=X, out=X),
    "is a pickled Python object": lambda: from_numpy(q=X, k=X, v=X, out=X, attn_mask=None),
    "needs about 343.6 GB": lambda: from_torch(CALL | {"q": X[:, :, :1].expand(1, 2, 2**30, 4)}),
    "ulimit allows 1.1 GB": lambda: from_torch([CALL, CALL | {"q": X[:, :, :1].expand(1, 2, 2**22, 4)}]),
    "nested more than 64": lambda: from_torch(CALL | {"mask": "(" * 5000}),
    "at most 100000 characters": lambda: from_torch(CALL | {"mask": "~" * 1_000_000}),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_its_cause(attnparity, tmp_path, cause):
    (tmp_path / "dump").write_bytes(BAD_FILES[cause]())
    process = attnparity("check", "dump", "--threads", 1, cwd=tmp_path, preexec_fn=limit_memory)
    assert (process.returncode, process.stdout) == (2, "")
    assert cause in process.stderr
    assert os.listdir(tmp_path) == ["dump"]


@pytest.mark.parametrize("write", [from_torch, from_numpy])
def test_a_damaged_archive_is_refused_or_unharmed(attnparity, tmp_path, write):
    intact, generator = write(), random.Random(0)
    statuses = set()
    for _ in range(60):
        damaged = bytearray(intact)
        damaged[generator.randrange(len(damaged))] ^= 1 << generator.randrange(8)
        (tmp_path / "dump").write_bytes(damaged)
        statuses.add(attnparity("check", tmp_path / "dump").returncode)
    assert statuses == {0, 2}
