"""The driver's side: arrays, streams, errors, tuning, and that the emulator catches what it should."""

import gc
import os
import re
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import fake_libcuda
from support.formulas import matmul
from support.gpu import needs_nvrtc
from support.gpu_schedules import tiled_matmul
from support.kernels import assert_close, random_array
from support.models import assert_matches, parse
from support.paths import SAMPLES

import tilewright as tw
from tilewright import te
from tilewright.backends.build import KernelDraft, compile_draft
from tilewright.backends.cuda import review
from tilewright.errors import ExecutionError, InputError, UsageError
from tilewright.runtime.cuda import device as devices
from tilewright.runtime.cuda import why_no_gpu
from tilewright.runtime.cuda.arrays import GpuArray, tensor_in
from tilewright.runtime.cuda.device import DEFAULT_STREAM, open_device
from tilewright.runtime.cuda.nvrtc import Usage
from tilewright.runtime.executables import executable_for
from tilewright.runtime.gpu.device import DriverError
from tilewright.runtime.model import executable_of
from tilewright.search.lookup import choose, record_of
from tilewright.search.records import BEST, RecordStore
from tilewright.target import parse_target
from tilewright.tensor import Formula

emulated = pytest.mark.gpu(emulated=True)


@pytest.fixture
def device():
    """One that has seen no fault, and that later tests never see."""
    devices._open.cache_clear()
    yield open_device()
    devices._open.cache_clear()


def run_edited(edit, rng, double_buffered=False):
    """The product of two matrices as the edited source computes it, and as it should be."""
    tensors, schedule = tiled_matmul(64, 32, 64, double_buffered)
    program = compile_draft(KernelDraft(Formula(tensors), schedule, parse_target("cuda")).draft)
    (module,) = program.device.modules
    code = replace(program.device, modules=(replace(module, text=edit(module.text)),))
    a, b, c = (random_array(rng, tensor.shape) for tensor in tensors)
    executable_for(replace(program, device=code), 1).run([a, b, c])
    return c, a @ b


@emulated
@pytest.mark.parametrize(("double_buffered", "which"), [(False, 0), (False, 1), (True, 0)])
def test_a_kernel_with_one_barrier_removed_is_caught(double_buffered, which, rng):
    def remove(text):
        start, end = list(re.finditer(r"__syncthreads\(\);", text))[which].span()
        return text[:start] + text[end:]

    assert np.allclose(*run_edited(lambda text: text, rng, double_buffered), atol=1e-4)
    assert not np.allclose(*run_edited(remove, rng, double_buffered), atol=1e-4)


@emulated
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("__syncthreads();", "if (tx) __syncthreads();", "did not all reach the same barrier"),
        ("&A[", "&A[1 + ", "misaligned a vector"),
        ("&A[", "&A[4 + ", "CUDA_ERROR_ILLEGAL_ADDRESS: a kernel went outside its global memory"),
        ("= A_shared[", "= A_shared[1 + ", "outside a shared or local array"),
    ],
)
def test_faults_are_errors_and_spoil_the_context(old, new, message, device, rng):
    with pytest.raises(DriverError, match=message):
        run_edited(lambda text: text.replace(old, new), rng)
    with pytest.raises(DriverError, match=message):
        run_edited(lambda text: text, rng)


class Foreign:
    """An array of some other library, which has nothing but DLPack."""

    def __init__(self, array, edit=lambda tensor: None):
        self.array, self.edit, self.streams = array, edit, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(stream=stream)
        self.edit(tensor_in(capsule))
        return capsule


def on_gpu(array):
    with open_device().current():
        return GpuArray.copy_of(open_device(), array, DEFAULT_STREAM)


def spy_on(device, monkeypatch):
    """The calls that the emulated driver gets from now on, from Python or from native code."""
    calls = []
    for name in (name for name in dir(device.api) if re.match("cu[A-Z]", name)):
        own = getattr(device.api, name)
        monkeypatch.setattr(device.api, name, lambda *given, n=name, own=own: calls.append((n, *given)) or own(*given))
    return calls


@emulated
def test_gpu_arrays_are_used_in_place_on_the_callers_stream(device, monkeypatch, rng):
    kernel, (a, b) = tw.build(matmul(20, 20, 20), target="cuda"), random_array(rng, (2, 20, 20))
    arrays = [Foreign(on_gpu(array)) for array in (a, b, np.zeros_like(a))]
    kernel(*arrays)
    calls = spy_on(device, monkeypatch)
    with device.current():
        kernel(*arrays, stream=(stream := device.call("cuStreamCreate", 1)))
    assert [array.streams for array in arrays] == [[DEFAULT_STREAM, stream]] * 3
    assert [call[9] for call in calls if call[0] == "cuLaunchKernel"] == [stream]
    assert not [call for call in calls if "Memcpy" in call[0] or call == ("cuStreamSynchronize", stream)]
    assert_close(arrays[2].array.numpy(), a @ b)


@emulated
def test_an_array_outlives_the_stream_that_made_it(device):
    model = tw.compile(parse("(float[3] x) => (y) { y = Neg(x) }"), target="cuda")
    assert model(np.float32([1, 2, 3])).tolist() == [-1, -2, -3]
    resident, x = len(device.api.allocations), on_gpu(np.float32([1, 2, 3]))
    with device.current():
        (y,) = executable_of(model).run([x], stream=(stream := device.call("cuStreamCreate", 1)))
        device.call("cuStreamDestroy", stream)
    assert model(y).numpy().tolist() == [1, 2, 3]
    del x, y
    assert len(device.api.allocations) == resident


@emulated
def test_a_borrowed_array_is_kept_until_the_work_is_done(device, monkeypatch):
    model, is_done = tw.compile(parse("(float[3] x) => (y) { y = Neg(x) }"), target="cuda"), threading.Event()
    monkeypatch.setattr(device.api, "cuEventSynchronize", lambda event: is_done.wait(60) and (0,))
    lent = Foreign(on_gpu(np.float32([1, 2, 3])))
    is_freed = threading.Event()
    weakref.finalize(lent.array, is_freed.set)
    model(lent)
    del lent
    gc.collect()
    assert not is_freed.is_set()
    is_done.set()
    assert is_freed.wait(60)


def lookups():
    """Five kernels, of which two check indices."""
    return parse("""(float[n,8] x, int64[4] i, int64[3] j) => (y, z) {
        a = Softmax(x)
        y = Gather(a, i)
        b = CumSum(y, axis)
        c = Gather(b, j)
        d = CumSum(c, axis)
        z = Softmax(d)
    }""", axis=0)  # fmt: skip


@emulated
def test_a_repeated_run_is_one_graph_and_its_checks_are_read_once(device, monkeypatch, rng):
    model, calls = lookups(), spy_on(device, monkeypatch)
    compiled, feed = tw.compile(model, target="cuda"), {"i": np.int64([0, 1, 2, 3]), "j": np.int64([0, 3, 1])}

    def counts(rows):
        calls.clear()
        assert_matches(model, feed | {"x": random_array(rng, (rows, 8))}, compiled)
        names = [call[0] for call in calls]
        assert names.count("cuMemcpyDtoHAsync") == 3  # The flags, and two outputs.
        return names.count("cuLaunchKernel") > 0, names.count("cuGraphLaunch")

    assert [counts(rows) for rows in (5, 5, 5, 6, 5)] == [(True, 0), (True, 1), (False, 1), (True, 0), (False, 1)]
    for rows in (5, 7):
        for wrong, node in [({"j": np.int64([0, 4, 1])}, "c"), ({"i": np.int64([9] * 4), "j": np.int64([9] * 3)}, "y")]:
            with pytest.raises(ExecutionError, match=f"'{node}': an index is out of range"):
                compiled.run(feed | wrong | {"x": random_array(rng, (rows, 8))})
    assert counts(5) == (False, 1)
    compiled = None
    gc.collect()
    assert not device.api.allocations


@emulated
def test_a_model_that_draws_numbers_is_not_replayed():
    steps = "a = RandomUniformLike(x) b = CumSum(a, axis) c = Softmax(b) d = CumSum(c, axis) y = Softmax(d)"
    compiled = tw.compile(parse(f"(float[4,8] x) => (y) {{ {steps} }}", axis=0), target="cuda")
    assert len({compiled(np.zeros((4, 8), "f")).tobytes() for _ in range(4)}) == 4


@pytest.mark.gpu
def test_a_file_of_the_first_release():
    model = tw.load(SAMPLES / "version2_cuda.tw")
    assert model(np.float32([1, 2, 3]), [2, 0]).tolist() == [6, 1]
    with pytest.raises(ExecutionError, match="in node 'y': an index is out of range"):
        model(np.float32([1, 2, 3]), [0, 3])


@pytest.mark.gpu
def test_gpu_arrays_that_overlap_or_are_misaligned_or_strided(rng):
    A = te.placeholder((64,), name="A")
    kernel, a = tw.build([A, te.compute((64,), lambda i: A[63 - i])], target="cuda"), random_array(rng, 65)
    whole = on_gpu(a)

    def shift(tensor):
        tensor.byte_offset, tensor.shape[0] = 4, 64

    kernel(Foreign(whole, shift), Foreign(whole, shift))
    np.testing.assert_array_equal(whole.numpy(), [a[0], *a[:0:-1]])
    both = on_gpu(a[:64])
    kernel(both, both)
    np.testing.assert_array_equal(both.numpy(), a[63::-1])
    with pytest.raises(InputError, match=r"'A' must be float32\[64\], but it is float32\[65\]"):
        kernel(whole, both)
    with pytest.raises(InputError, match="'A' is on the GPU but is not contiguous"):
        kernel(Foreign(whole, lambda tensor: setattr(tensor, "strides", tensor.shape)), both)


@pytest.mark.gpu
def test_pytorch_tensors_on_a_stream_of_their_own(request):
    if not request.config.getoption("gpu"):
        pytest.skip("needs --gpu")
    torch = pytest.importorskip("torch")
    kernel, model = (
        tw.build(matmul(512, 512, 512), target="cuda"),
        tw.compile(parse("(float[512,512] x) => (y) { y = Relu(x) }"), target="cuda"),
    )
    with torch.cuda.stream(torch.cuda.Stream()):
        a, b, c = torch.randn(3, 512, 512, device="cuda")
        kernel(a, b, c)
        assert_close(torch.from_dlpack(model(c)).cpu().numpy(), (a.double() @ b.double()).relu().float().cpu().numpy())


@emulated
def test_outputs_stay_on_the_gpu_and_nothing_leaks_even_when_a_run_fails(device, monkeypatch):
    model = tw.compile(
        parse("(float[n] x, int64[2] i) => (y) { t = CumSum(x, axis) y = Gather(t, i) }", axis=0), target="cuda"
    )
    x = np.float32([1, 2, 3])
    assert model(x, [2, 0]).tolist() == [6, 1]
    resident = len(device.api.allocations)
    capsule = model(on_gpu(x), [1, 1]).__dlpack__()
    assert (tensor_in(capsule).device_type, len(device.api.allocations)) == (2, resident + 1)
    del capsule
    with pytest.raises(ExecutionError, match="in node 'y': an index is out of range"):
        model(x, [0, 3])

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(device.api, "cuLaunchKernel", interrupt), model(x, [0, 1])
    gc.collect()
    assert len(device.api.allocations) == resident
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda at: model(x * at, [2, 2])[0], range(8))) == list(range(0, 48, 6))


@emulated
def test_running_out_of_memory_is_an_error():
    A = te.placeholder((te.var("n"),))
    model = tw.compile(parse("(float[1] x, int64[1] shape) => (y) { y = Expand(x, shape) }"), target="cuda")
    with pytest.raises(ExecutionError, match="not enough memory on the GPU"):
        model([1.0], [1 << 36])
    assert model([1.0], [2]).tolist() == [1, 1]
    with pytest.raises(InputError, match="stream must be a CUDA stream"):
        tw.build([A, te.compute(A.shape, lambda i: A[i])], target="cuda")(*np.zeros((2, 1), "f"), stream="fast")


def test_with_no_gpu_there_is_source_and_a_clear_error(monkeypatch):
    if why_no_gpu() is None:
        pytest.skip("this machine has a GPU")
    kernel = tw.build(matmul(8, 8, 8), target="cuda -arch=sm_90")
    assert "__global__" in kernel.source()
    with pytest.raises(ExecutionError, match=r"needs an NVIDIA GPU, but .*TILEWRIGHT_CUDA=emulate"):
        kernel(*np.zeros((3, 8, 8), "f"))
    with pytest.raises(UsageError, match="choose from sm_75"):
        parse_target("cuda -arch=sm_9")
    monkeypatch.setenv("TILEWRIGHT_CUDA", "emulated")
    with pytest.raises(UsageError, match='TILEWRIGHT_CUDA must be "emulate"'):
        parse_target("cuda")


@needs_nvrtc
@emulated
def test_untimed_tuning_avoids_spills_and_yields_to_any_measurement(monkeypatch):
    tensors = matmul(512, 512, 512)
    (task,) = tw.tasks(tensors, target="cuda")
    spilling, compile_cuda = tw.build(tensors, target="cuda").source(), review.compile_cuda

    def report(text, arch):
        compiled = compile_cuda(text, arch)
        return (
            replace(compiled, usage=dict.fromkeys(compiled.usage, Usage(255, 64, 64, 0)))
            if text == spilling
            else compiled
        )

    monkeypatch.setattr(review, "compile_cuda", report)
    result = tw.tune(tensors, trials=4, target="cuda")
    assert (result.before, result.after) == (None, None)
    assert re.match(r"nothing was timed, because emulation .* registers and spills", result.notes[0])
    assert choose(task, RecordStore(None))[1] == "estimated"
    assert tw.build(tensors, target="cuda").source() != spilling

    RecordStore(None).add(record_of(task, task.default, BEST, 1e-3))
    tw.tune(tensors, trials=2, target="cuda")
    kernel = tw.build(tensors, target="cuda")
    assert (kernel.tuned, kernel.source()) == (True, spilling)


_TUNING = """
    import numpy as np, tilewright as tw
    from support.kernels import assert_close
    from support.models import assert_matches, random_feed, small_classifier
    from support.formulas import matmul
    from tilewright import te
    from tilewright.runtime.model import executable_of

    rng, tensors = np.random.default_rng(0), matmul(te.var("m"), 40, 48)
    a, b, c = (rng.random(shape, "f") for shape in [(32, 48), (48, 40), (32, 40)])
    result = tw.tune(tensors, trials=4, target="cuda", inputs={"A": a})
    print(result.trials, result.failures, [example.detail for example in result.examples.values()])
    kernel = tw.build(tensors, target="cuda")
    kernel(a, b, c)
    assert_close(c, a @ b)
    assert kernel.tuned
    assert len(result.improved + result.unconfirmed + result.kept_default) == 1
    model = small_classifier(rng)
    assert tw.tune(model, trials=2, target="cuda", only="gemm*").failures == {}
    compiled = tw.compile(model, target="cuda")
    for _ in range(3):
        assert_matches(model, random_feed(model, rng), compiled)
    assert executable_of(compiled)._replays
    print(compiled.kernels[0].source().splitlines()[0])
"""


def run_script(script, folder, **variables):
    path = os.pathsep.join(filter(None, [str(folder), *sys.path]))
    environment = os.environ | {"PYTHONPATH": path, "TILEWRIGHT_CUDA": ""} | variables
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs_nvrtc
@emulated
def test_tuning_through_the_real_bindings_where_a_faulting_candidate_costs_one_trial(tmp_path):
    fake_libcuda.build(tmp_path)
    (tmp_path / "fault_next_new_module").touch()
    printed = run_script(_TUNING, tmp_path)
    assert re.match(r"4 \{'crash': 1\} .*CUDA_ERROR_ILLEGAL_ADDRESS: a kernel went outside", printed)
    assert "for Stand-in (sm_86)" in printed


@pytest.mark.gpu
def test_tuning_on_a_real_gpu_and_hiding_it(request, tmp_path):
    hidden = "from tilewright.runtime.cuda import why_no_gpu; print(why_no_gpu())"
    if not request.config.getoption("gpu"):
        assert "CUDA_VISIBLE_DEVICES" in run_script(
            hidden, tmp_path, CUDA_VISIBLE_DEVICES="", TILEWRIGHT_CUDA="emulate"
        )
        return
    assert run_script(_TUNING, tmp_path).startswith("4 {} []")
    assert "sees no GPU" in run_script(hidden, tmp_path, CUDA_VISIBLE_DEVICES="")


@needs_nvrtc
@emulated
def test_naming_the_target_does_not_start_the_driver(tmp_path):
    fake_libcuda.build(tmp_path)
    script = """
        import sys, tilewright as tw
        from support.formulas import matmul
        print(tw.build(matmul(8, 8, 8), target="cuda").source(), "cuda.bindings.driver" in sys.modules)
    """
    assert re.search(r"for Stand-in.*False$", run_script(script, tmp_path), re.DOTALL)


@needs_nvrtc
def test_a_second_process_gets_the_compilers_report_too(tmp_path):
    script = """
        from tilewright.runtime.cuda.nvrtc import compile_cuda
        print(*compile_cuda('extern "C" __global__ void f(int* x) { *x = 1; }', "sm_80").usage)
    """
    assert [run_script(script, tmp_path, CUDA_CACHE_PATH=str(tmp_path)) for _ in range(2)] == ["f\n"] * 2
