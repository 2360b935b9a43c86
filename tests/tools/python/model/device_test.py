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


@pytest.mark.parametrize("kernel", ["MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_watch_and_compare(tiny, padded, kernel):
    model, ids = tiny(head_dim=64, num_key_value_heads=4).cuda(), padded["input_ids"][:1].cuda()

    def step(name):
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, name)):
            model(ids, labels=ids).loss.backward()

    with ap.watch(model) as watched:
        step(kernel)
    assert watched.report and len(watched.report.to_dict()["results"]) == 3 * 4, watched.report
    model.zero_grad()
    report = ap.compare(lambda: step("MATH"), lambda: step(kernel), model=model)
    assert report, report
