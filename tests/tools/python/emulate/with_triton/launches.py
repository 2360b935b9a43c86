"""Small Triton kernels under ap.emulate(). triton_test.py runs this file."""

import inspect
import os
import signal
import threading

import attnparity as ap
import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def copy(source, target, COUNT: tl.constexpr):
    places = tl.arange(0, COUNT)
    values = tl.load(source + places)
    tl.store(target + places, values)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(number for number, line in enumerate(lines) if text in line)


@pytest.fixture
def emulated():
    with ap.emulate():
        yield


@triton.jit
def scalars(out, a: tl.float16, b: tl.bfloat16, c, d: tl.float64, flag, small, large, byte: tl.int8, absent, pair):
    tl.store(out + 0, a.to(tl.float32))
    tl.store(out + 1, b.to(tl.float32))
    tl.store(out + 2, c)
    tl.store(out + 3, d)
    tl.store(out + 4, tl.where(flag, 1.0, 2.0))
    tl.store(out + 5, small)
    tl.store(out + 6, large)
    tl.store(out + 7, byte)
    tl.store(out + 8, 1.0 if absent is None else 2.0)
    tl.store(out + 9, tl.load(pair[0]) + pair[1][0] + pair[1][1])


def test_every_kind_of_argument(emulated):
    out, pair = torch.empty(10, dtype=torch.float64, device="cuda"), (torch.tensor([0, 100])[1:], (1, 20))
    scalars[(1,)](out, 1.5, -3.0, 1e300, 0.1, True, -7, -(2**40), -5, None, pair)
    assert out.tolist() == [1.5, -3, float("inf"), 0.1, 1, -7, -(2**40), -5, 1, 121]


def test_a_reinterpreted_tensor_and_an_empty_grid(emulated):
    source, target = torch.full((16,), 0x3C00, dtype=torch.int16), torch.zeros(16)
    copy[(0,)](triton.reinterpret(source, tl.float16), target, 16)
    assert not target.any()
    copy[(1,)](triton.reinterpret(source, tl.float16), target, 16)
    assert (target == 1).all()


@triton.jit
def through_descriptors(source, target):
    made = tl.make_tensor_descriptor(target, [8, 16], [16, 1], [8, 16])
    made.store([0, 0], source.load([0, 0]))


def test_descriptors_of_the_host_and_of_a_kernel(emulated):
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    source, target = torch.arange(80.0).view(5, 16), torch.empty(8, 16)
    through_descriptors[(1,)](TensorDescriptor.from_tensor(source, [8, 16]), target)
    assert torch.equal(target[:5], source) and not target[5:].any()


@pytest.mark.parametrize(("sizes", "name", "text"), [((15, 16), "source", "tl.load"), ((16, 15), "target", "tl.store")])
def test_a_fault_names_the_parameter_and_the_line(emulated, sizes, name, text):
    with pytest.raises(ap.KernelFault, match=name) as caught:
        copy[(1,)](*map(torch.zeros, sizes), 16)
    fault = caught.value
    assert (fault.finding, fault.file, fault.line) == ("out-of-bounds", __file__, line_of(copy, text))


def test_a_view_is_bounded_by_its_storage(emulated):
    whole = torch.arange(32.0)
    copy[(1,)](whole[16:17], whole[:0], 16)
    assert whole.tolist() == [*range(16, 32)] * 2


@triton.jit
def through_a_table(table, target):
    tl.store(target, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def test_a_pointer_in_a_table_is_refused_and_not_blamed(emulated):
    source = torch.ones(1)
    with pytest.raises(NotImplementedError, match="only pointers that are a kernel's arguments"):
        through_a_table[(1,)](torch.tensor([source.data_ptr()]), torch.empty(1))


@triton.jit
def counting(target, steps):
    total = 0.0
    for _ in range(steps):
        total = total * 0.5 + 1.0
    tl.store(target, total)


def test_ctrl_c_stops_a_launch_from_another_thread(emulated):
    counting[(1,)](torch.empty(1), 2**4)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        counting[(2**30,)](torch.empty(1), 2**16)


def test_tritons_own_queries(emulated):
    driver = triton.runtime.driver.active
    assert driver.get_current_target() == GPUTarget("cuda", 80, 32)
    assert driver.get_active_torch_device() == torch.ones(1).device
    assert driver.utils.get_device_properties(driver.get_current_device())["max_shared_mem"] == 163 * 1024


def test_nothing_emulated_is_left_for_a_real_gpu():
    def binary():
        source = ASTSource(copy, {"source": "*fp32", "target": "*fp32", "COUNT": "constexpr"}, {"COUNT": 16})
        return triton.compile(source, GPUTarget("cuda", 80, 32)).kernel

    with ap.emulate():
        assert b".entry copy" in binary()
        copy[(1,)](torch.ones(16), torch.empty(16), 16)
    assert binary().startswith(b"\x7fELF")
    assert copy.device_caches and 0 not in copy.device_caches and triton.runtime.driver._active is None


def test_a_kernel_for_the_interpreter_is_refused(emulated, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(NotImplementedError, match="TRITON_INTERPRET"):
        triton.jit(copy.fn)[(1,)](torch.ones(16), torch.empty(16), 16)


@triton.jit
def adding(target, STEP: tl.constexpr, SIGN: tl.constexpr):
    tl.static_assert(STEP != 3)
    tl.atomic_add(target, SIGN * STEP)


def test_an_autotuner_takes_one_config_and_keeps_its_rules():
    hooked = []
    configs = [triton.Config({"STEP": step}, pre_hook=lambda named: hooked.append(named["STEP"])) for step in range(5)]
    prune = {"early_config_prune": lambda configs, named, **_: configs[1:]}
    inner = triton.heuristics({"SIGN": lambda named: -1})(adding)
    tuned = triton.autotune(configs, [], prune, reset_to_zero=["target"], do_bench=pytest.fail)(inner)
    totals = []
    for config in range(5):
        with ap.emulate(config=config):
            target = torch.tensor([100], dtype=torch.int32)
            tuned[(1,)](target)
            tuned[(1,)](target)  # As on a GPU, only the first call of a key clears it.
        totals.append(target.item())
    assert totals == [-2, -4, -8, -8, -2] and set(hooked) == {1, 2, 3, 4}
    assert not tuned.cache and tuned.configs == configs


@triton.jit
def telling(target, length, SIZE: tl.constexpr):
    tl.store(target, SIZE)


def sizes(**options):
    return triton.autotune([triton.Config({"SIZE": size}) for size in (2, 4)], [], **options)(telling)


def told(tuned, length=0):
    tuned[(1,)](target := torch.zeros(1, dtype=torch.int32), length)
    return target


def test_a_key_keeps_what_pruning_left_at_its_first_call(emulated):
    tuned = sizes(prune_configs_by={"early_config_prune": lambda configs, named, **_: [configs[named["length"] > 2]]})
    assert (told(tuned, 2), told(tuned, 3), tuned.best_config.kwargs) == (2, 2, {"SIZE": 2})


def test_another_thread_keeps_its_config_during_a_launch(emulated):
    def other():
        with ap.emulate(config=1):
            seen.append(told(tuned))

    def meanwhile(_):
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()

    tuned, seen = sizes(), []
    tuned.configs[0].pre_hook = meanwhile
    assert told(tuned) == 2 and set(map(int, seen)) == {4}


def test_a_compiled_graph_takes_each_blocks_config(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    tuned = sizes()

    @torch.compile(fullgraph=True)
    def compiled(target):
        tuned[(1,)](target, 0)
        return target

    for config, size in [(1, 4), (0, 2), (3, 4)]:
        with ap.emulate(config=config):
            assert compiled(torch.zeros(1, dtype=torch.int32)) == size
