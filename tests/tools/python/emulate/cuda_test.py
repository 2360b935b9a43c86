"""What a wrapper sees under ap.emulate(). None of this needs Triton."""

import io
import threading
from unittest import mock

import attnparity as ap
import pytest
import torch
from attnparity.emulating.emulation import current
from reported import screen
from torch.nn import functional
from torch.overrides import BaseTorchFunctionMode
from torch.utils.checkpoint import checkpoint

GPU = torch.device("cuda", 0)
CASE = "plain/fp16/d64/unmasked/decode"


def wrapper(q, k, v, is_causal=False):
    assert q.is_cuda and q.device == k.device == GPU and torch.cuda.is_available()
    out = torch.empty(*q.shape[:-1], v.shape[-1], dtype=q.dtype, device=q.device)
    return out.copy_(functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=is_causal))


def inputs():
    return torch.randn(3, 1, 2, 9, 16, generator=torch.Generator().manual_seed(0)).half()


def state():
    owners = (torch.Tensor, torch.autocast, torch.autograd.function.BackwardCFunction)
    modules = (torch, torch.cuda, torch.version, torch.accelerator)
    answers = (torch.cuda.is_available(), torch.version.cuda, torch.ones(1).device, torch.Generator)
    return [dict(vars(x)) for x in owners], list(map(type, modules)), answers, torch._C._len_torch_function_stack()


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, GPU, torch.device("cuda")])
def test_every_spelling_of_the_gpu_is_the_cpu(device):
    with ap.emulate("sm80"):
        x = torch.arange(3.0, device=device)
        made = [
            x.to(device),
            x.to(device=device, dtype=torch.half),
            x.cuda(device),
            x.new_tensor([0, 1, 2], device=device),
        ]
        made += [torch.tensor([0, 1, 2], pin_memory=True).pin_memory().to(device, non_blocking=True)]
        with torch.device(GPU):
            made += [torch.arange(3)]
        assert all(y.is_cuda and not y.is_cpu and y.device == GPU and y.get_device() == 0 for y in made)
        assert torch.nn.Linear(2, 2).to(device).cuda().weight.is_cuda
        assert torch.device(device).type == "cuda"
        assert torch.empty(1, device="meta").device.type == "meta"
    assert all(y.is_cpu and y.tolist() == [0, 1, 2] for y in made)


def test_the_queries_describe_one_a100():
    with ap.emulate():
        from torch.cuda import get_device_capability

        assert get_device_capability(GPU) == (8, 0) and "A100" in torch.cuda.get_device_name(0)
        assert torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count == 108
        assert torch.version.cuda and torch.cuda.device_count() == 1 and torch.cuda.is_bf16_supported()
        assert torch.accelerator.current_accelerator().type == "cuda"
        stream, start = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True)
        with torch.cuda.device(GPU), torch.cuda.stream(stream), torch.cuda.nvtx.range("step"):
            start.record()
            torch.cuda.current_stream().wait_stream(stream)
            torch.ones(1).record_stream(stream)
        torch.cuda.synchronize()
        assert start.elapsed_time(stream.record_event()) >= 0
        with pytest.raises(RuntimeError, match="one GPU, cuda:0, got cuda:1"):
            torch.ones(1, device="cuda:1")
        for ask in (torch.ones(1).cuda, torch.cuda.set_device, torch.cuda.get_device_properties):
            with pytest.raises(RuntimeError, match="one GPU, cuda:0, got 1"):
                ask(1)


def test_older_and_newer_spellings():
    saved = io.BytesIO()
    torch.save(torch.ones(1), saved)
    saved.seek(0)
    with ap.emulate():
        x = torch.load(saved, map_location="cuda")
        assert x.type(torch.cuda.HalfTensor).dtype == x.type("torch.cuda.HalfTensor").dtype == torch.half
        with torch.cuda.nvtx.range(msg="step"):
            torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start("step"))
        assert torch.Stream("cuda").query() and torch.Event(device=GPU, enable_timing=True).query()
        assert torch.Stream("cpu").device.type == torch.Generator().device.type == "cpu"
        with pytest.raises(NotImplementedError, match="no CUDA graphs"):
            torch.cuda.CUDAGraph()


def test_generators_are_seeded():
    with ap.emulate():
        generator = torch.Generator(device="cuda").manual_seed(3)
        assert isinstance(generator, torch.Generator)
        torch.cuda.manual_seed(3)
        with torch.random.fork_rng([GPU]):
            torch.rand(1, device=GPU)
        assert torch.equal(torch.randn(5, device="cuda"), torch.randn(5, device="cuda", generator=generator))


def test_a_generators_state_is_a_seed_and_an_offset():
    with ap.emulate():
        default = torch.cuda.default_generators[0]
        for generator in (default, torch.Generator("cuda")):
            assert generator.manual_seed(5).get_offset() == 0 and generator.device == GPU
            generator.set_offset(8)
            assert generator.get_state().view(torch.int64).tolist() == [5, 8]
            first, state = torch.rand(3, generator=generator), generator.get_state()
            second = torch.rand(3, generator=generator)
            assert state.view(torch.int64)[1] not in (8, generator.get_offset())
            assert torch.equal(torch.rand(3, generator=generator.set_state(state)), second)
            assert torch.equal(torch.rand(3, generator=generator.set_offset(8)), first)
            assert not torch.equal(torch.rand(3, generator=generator.set_offset(12)), first)
        torch.manual_seed(6)
        assert [x.view(torch.int64).tolist() for x in torch.cuda.get_rng_state_all()] == [[6, 0]]
        assert torch.equal(torch.rand(3, generator=default), torch.rand(3, generator=torch.Generator().manual_seed(6)))


@pytest.mark.parametrize("mode", [torch.no_grad, lambda: GPU, BaseTorchFunctionMode])
def test_new_memory_is_nan(mode):
    with ap.emulate(), mode():
        x = torch.empty(5, device="cuda", dtype=torch.bfloat16)
        made = [x, torch.empty_like(x, dtype=torch.half), x.new_empty(2, 3), x.new(3), x.new(x.shape)]
        made += [torch.ops.aten.empty([3], device=GPU), torch.ops.aten.empty.memory_format([3])]
        assert all(y.isnan().all() for y in made) and x.new([3]).tolist() == [3]


@pytest.mark.parametrize("is_undone_inside", [True, False])
@pytest.mark.parametrize("by_mock", [True, False])
def test_a_users_patch_works_and_leaves_nothing(by_mock, is_undone_inside):
    def answers():
        return torch.cuda.device_count(), torch.version.cuda

    with ap.emulate():
        ours, patches = answers(), pytest.MonkeyPatch()
    before, undo = state(), mock.patch.stopall if by_mock else patches.undo
    real = torch.cuda.device_count
    with ap.emulate():
        for patch in [(torch.cuda, "device_count", lambda: 7), (torch.version, "cuda", None)]:
            mock.patch.object(*patch).start() if by_mock else patches.setattr(*patch)
        assert answers() == (7, None)
        if is_undone_inside:
            undo()
            assert answers() == ours
    undo()
    assert state() == before and torch.cuda.device_count is real


def test_autocast_and_its_decorators():
    seen = []

    class Doubling(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(ctx, x):
            seen.append((x.dtype, (x @ x).dtype))
            return 2 * x

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(ctx, gradient):
            return 2 * gradient

    with ap.emulate():
        x = torch.ones(2, 2, device="cuda", requires_grad=True)
        with torch.autocast(x.device.type):
            assert torch.is_autocast_enabled() and (x @ x).dtype == torch.float16
            Doubling.apply(x @ x).sum().backward()
        assert (x @ x).dtype == torch.float32
    assert seen == [(torch.float32, torch.float32)] and x.grad.tolist() == [[8, 8], [8, 8]]


class OnTheGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.is_cuda
        return 3 * x

    @staticmethod
    def backward(ctx, gradient):
        assert gradient.is_cuda and torch.cuda.get_device_capability() == (8, 0)
        return gradient * torch.full((), 3, device="cuda")


def test_a_backward_pass_is_emulated_in_the_block_and_after_it():
    x = torch.ones(2, requires_grad=True)
    with ap.emulate():
        OnTheGpu.apply(x).sum().backward()
        checkpoint(lambda y: OnTheGpu.apply(y) ** 2, x, use_reentrant=False).sum().backward()
        later = OnTheGpu.apply(x).sum()
    later.backward()
    assert x.grad.tolist() == [24, 24] and not x.is_cuda


@pytest.mark.filterwarnings("ignore:Warning only once for all operators")
def test_a_custom_operator_runs_its_function_for_cuda():
    @torch.library.custom_op("emulate_test::filled", mutates_args=(), device_types="cuda")
    def filled(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return torch.full(x.shape, 7.0, device=x.device)

    filled.register_kernel("cpu")(torch.zeros_like)
    filled.register_autograd(lambda ctx, gradient: filled(gradient))
    x = torch.ones(1, requires_grad=True)
    with ap.emulate():
        assert filled(x).item() == torch.ops.emulate_test.filled(x).item() == 7
        filled(x).backward()
    assert x.grad.item() == 7 and filled(x).item() == 0


def test_traced_code_is_told_of_the_gpu_only_in_the_block():
    @torch.compile(backend="eager", fullgraph=True)
    def scaled(x):
        if not (x.is_cuda and x.device.type == "cuda"):
            return x
        with torch.cuda.device(x.device):
            return x * torch.full((), torch.cuda.get_device_properties(0).major, device=x.device)

    x = torch.ones(1)
    before = scaled(x)
    with ap.emulate():
        inside = scaled(x)
    assert (before, inside, scaled(x)) == (1, 8, 1)


def test_everything_is_restored_after_nesting_and_an_error():
    with ap.emulate():
        pass
    before = state()
    with pytest.raises(KeyError), ap.emulate():
        with ap.emulate():
            assert torch.ones(1).is_cuda
        assert torch.ones(1, device="cuda").is_cuda
        raise KeyError
    assert state() == before


def test_another_thread_is_told_the_truth():
    seen = []
    with ap.emulate():
        thread = threading.Thread(target=lambda: seen.append(torch.ones(1).is_cuda))
        thread.start()
        thread.join()
    assert seen == [False]


@pytest.mark.parametrize("name", ["sm90", "sm_80", "gfx942", 80])
def test_other_architectures_are_refused_by_name(name):
    with pytest.raises(ValueError, match=f"must be 'sm80'.*{name}"):
        ap.emulate(name)
    with pytest.raises(ValueError, match=f"must be 'sm80'.*{name}"):
        ap.gate(wrapper, device=f"host:{name}")


def test_our_own_functions_take_the_cpu_for_a_cpu():
    q, k, v = inputs()
    with ap.emulate():
        assert ap.check(ap.checked(wrapper)(q, k, v), q, k, v)
        assert not ap.check(wrapper(q, k, v, True), q, k, v)
        with ap.watch(functions=[wrapper]) as watched:
            wrapper(q, k, v)
        compared = ap.compare(lambda: wrapper(q, k, v), lambda: functional.scaled_dot_product_attention(q, k, v))
        reports = [watched.report, compared, ap.gate(wrapper, case=CASE)]
        on_cuda = ap.gate(wrapper, device="cuda", case=CASE)
    for report in reports:
        assert report and {result["device"] for result in report.to_dict()["results"]} == {"cpu"}, report
    assert {result["device"] for result in on_cuda.to_dict()["results"]} == {"host:sm80"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gate_on_a_missing_gpu_names_the_emulated_one():
    with pytest.raises(ValueError, match='device="host:sm80"'):
        ap.gate(wrapper, device="cuda", case=CASE)


def test_a_gate_that_met_no_kernel_is_no_pass():
    report = ap.gate(wrapper, device="host:sm80", case=CASE)
    assert report.verdict == "inconclusive"
    assert "wrapper launched no GPU kernel" in screen(report)


def test_a_missing_triton_gets_the_line_to_install_it():
    def needing_triton(q, k, v):
        raise ModuleNotFoundError("No module named 'triton'", name="triton")

    with pytest.raises(ModuleNotFoundError, match=r"pip install 'attnparity\[emulate]'$"), ap.emulate():
        needing_triton(*inputs())
    report = ap.gate(needing_triton, device="host:sm80", case=CASE)
    assert not report and "pip install 'attnparity[emulate]'" in report.to_dict()["results"][0]["reason"]


def test_a_kernel_that_always_hangs_is_called_in_eight_cases_and_cannot_pass(tmp_path):
    def hanging(q, k, v, is_causal=False):
        current().stop(ap.KernelFault("an endless loop", "endless-loop"))

    options = {"device": "host:sm80", "case": "plain/fp16/*", "baseline": tmp_path / "baseline.json"}
    report = ap.gate(hanging, **options, accept="*")
    verdicts = {x["case"]: x["verdict"] for x in report.to_dict()["results"]}
    assert list(verdicts.values()).count("crashed") == 8 and set(verdicts.values()) == {"crashed", "unsupported"}
    assert not report and any("hung in 8 cases" in x["reason"] for x in report.to_dict()["open"])
