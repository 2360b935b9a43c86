"""A GPU's generator, whose state is a seed and an offset, over one of the CPU's.

All state stays in the CPU's generator, so whatever seeds or restores that does so for the offset too. That counts no
draws, and so an offset is only a name for a state: equal states have equal offsets, and a draw gives another.
"""

from __future__ import annotations

import hashlib
import struct
from typing import Any

import torch

from attnparity.emulating.placing import GPU

_CPU: Any = torch.Generator
_STATE = struct.Struct("<QQ")
_SEED_BYTES = 8
"""With which the state of a CPU's generator begins. Draws do not depend on them."""
_offsets: dict[bytes, int] = {}
"""By a state's digest, those that were set."""
_states: dict[tuple[int, int], torch.Tensor] = {}
"""By seed and offset, those that draws led to."""


def _digest(state: torch.Tensor) -> bytes:
    return hashlib.sha256(bytes(state.tolist())).digest()


def _seeded(seed: int) -> torch.Tensor:
    return torch.Generator().manual_seed(seed).get_state()


class GpuGenerator(torch.Generator):
    device = GPU

    @property
    def host(self) -> torch.Generator:
        """What PyTorch's operators are given in its place."""
        return torch.default_generator if self is DEFAULT else self

    def manual_seed(self, seed: int) -> GpuGenerator:
        _CPU.manual_seed(self.host, seed)
        return self

    def seed(self) -> int:
        return int(_CPU.seed(self.host))

    def initial_seed(self) -> int:
        return int(_CPU.initial_seed(self.host))

    def get_offset(self) -> int:
        seed, state = self.initial_seed(), _CPU.get_state(self.host)
        if torch.equal(state, _seeded(seed)):
            return 0
        if (digest := _digest(state)) in _offsets:
            return _offsets[digest]
        offset = int.from_bytes(digest[:4], "little") // 16 * 4  # With room to grow in an int32.
        _states[seed, offset] = state
        return offset

    def set_offset(self, offset: int) -> GpuGenerator:
        if offset % 4:
            raise RuntimeError(f"offset must be a multiple of 4, got {offset}")
        seed = self.initial_seed()
        if (seed, offset) in _states or not offset:
            _CPU.set_state(self.host, _states[seed, offset] if offset else _seeded(seed))
            return self
        state = _seeded(hash((seed, offset)))
        state[:_SEED_BYTES] = _seeded(seed)[:_SEED_BYTES]
        _CPU.set_state(self.host, state)
        _offsets[_digest(_CPU.get_state(self.host))] = offset
        return self

    def get_state(self) -> torch.Tensor:
        return torch.tensor(list(_STATE.pack(self.initial_seed(), self.get_offset())), dtype=torch.uint8, device="cpu")

    def set_state(self, new_state: torch.Tensor) -> GpuGenerator:
        if new_state.numel() != _STATE.size:  # Every tensor claims a GPU, so this may stand for a CPU's generator.
            _CPU.set_state(self.host, new_state)
            return self
        seed, offset = _STATE.unpack(bytes(new_state.tolist()))
        return self.manual_seed(seed).set_offset(offset)


DEFAULT = GpuGenerator()
