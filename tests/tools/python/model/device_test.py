"""Models that lie on a GPU. Skipped without one."""

import attnparity as ap
import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and a PyTorch with CUDA")


def test_a_padded_batch_passes_with_its_gradients_and_decoding(tiny, padded):
    inputs = {name: tensor.cuda() for name, tensor in padded.items()} | {"labels": padded["input_ids"].cuda()}
    report = ap.compare_model(tiny(head_dim=64).cuda(), inputs, ["eager", "sdpa", "flash"], max_new_tokens=3)
    assert report, report
    assert all(each["rel_l2"] < 0.1 for each in report.to_dict()["model"]["gradients"]), report


def test_training_runs(tiny):
    batches = list(torch.randint(2, 128, (4, 2, 16), generator=torch.Generator().manual_seed(0)).cuda())
    report = ap.compare_training(tiny().cuda(), batches, steps=2, accumulation=[1])
    assert report, report
