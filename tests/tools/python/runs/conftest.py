import pytest
import torch
from torch.nn import functional


@pytest.fixture(scope="module", autouse=True)
def all_on(one_thread):
    """Every test of this folder."""


@pytest.fixture
def normal():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape, generator=generator).to(dtype)


def rope(x, base=1e4, first=0, interleaved=False):
    angles = (first + torch.arange(x.shape[2]))[:, None] * base ** -torch.linspace(0, 1, x.shape[3] // 2)
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    parts = a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()
    return (torch.stack(parts, -1).flatten(-2) if interleaved else torch.cat(parts, -1)).to(x.dtype)


def causal(q, k, v, layer):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def spelled_out(q, k, v, layer):
    k, v = (x.repeat_interleave(2, 1) for x in (k, v))
    scores = (q @ k.mT * q.shape[3] ** -0.5).masked_fill(torch.ones(q.shape[2], k.shape[2]).triu(1).bool(), -torch.inf)
    return scores.float().softmax(-1).to(v.dtype) @ v


class Block(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.qkv, self.mix = torch.nn.Linear(64, 128), torch.nn.Linear(64, 64)

    def forward(self, x, attend, turn):
        q, k, v = self.qkv(functional.layer_norm(x, [64])).unflatten(-1, (8, 16)).transpose(1, 2).split([4, 2, 2], 1)
        return x + self.mix(attend(turn(2 * q), turn(2 * k), v, self.layer).transpose(1, 2).flatten(2))


class Net(torch.nn.Module):
    """Four layers with RoPE and grouped heads."""

    rope, causal, spelled_out = staticmethod(rope), staticmethod(causal), staticmethod(spelled_out)

    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(map(Block, range(4)))

    def forward(self, x, attend=causal, turn=rope):
        for block in self.blocks:
            x = block(x, attend, turn)
        return x


@pytest.fixture
def net():
    torch.manual_seed(0)
    return Net().bfloat16()


@pytest.fixture
def x(normal):
    return normal(2, 40, 64)
