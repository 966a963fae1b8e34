"""`import tvm`, the command, arrays, targets, building, and te. The traps are those of people's real scripts."""

import importlib
import platform
import sys
import types

import numpy as np
import pytest
from support.classic import evaluate, run_classic, te, topi, tvm
from support.kernels import assert_close, random_array
from support.paths import SAMPLES

import tilewright.classic
from tilewright.classic import importing, names
from tilewright.errors import FileError, UsageError


def vector_add(size):
    A, B = te.placeholder((size,), name="A"), te.placeholder((size,), name="B")
    C = te.compute(A.shape, lambda i: A[i] + B[i], name="C")
    return te.create_schedule(C.op), [A, B, C]


def test_every_listed_name_resolves():
    for module in names.MODULES:
        for name in importing.members(module):
            assert getattr(importlib.import_module(module), name) is not None


def test_a_module_that_never_existed_is_an_import_error():
    with pytest.raises(ImportError, match="sparse_conv"):
        from tvm.topi.sparse_conv import fkw_data_struct_te_v2  # noqa: F401
    assert not hasattr(tvm, "nonsense")


def test_unused_imports_resolve():
    import topi as old_topi
    import tvm.contrib.sparse
    import tvm.topi.testing
    from tvm.contrib import graph_runtime, tedd  # noqa: F401
    from tvm.script import tir as T  # noqa: F401
    from tvm.topi.nn.conv2d import _conv2d_winograd_nhwc_impl
    from tvm.topi.nn.utils import get_const_int, get_pad_tuple  # noqa: F401
    from tvm.topi.utils import traverse_inline

    assert all(map(callable, [_conv2d_winograd_nhwc_impl, traverse_inline, tvm.topi.testing.conv2d_nchw_python]))
    assert old_topi.nn.relu is topi.nn.relu


def test_a_function_can_also_be_a_module():
    from tvm.topi.nn.conv2d import conv2d_nchw
    from tvm.topi.nn.dense import dense
    from tvm.topi.nn.dilate import dilate
    from tvm.topi.nn.pad import pad

    X, W, M = te.placeholder((1, 2, 5, 5)), te.placeholder((3, 2, 3, 3)), te.placeholder((4, 4))
    assert topi.nn.conv2d(X, W, 1, 0, 1).shape == conv2d_nchw(X, W, 1, 0, 1).shape == (1, 3, 3, 3)
    assert topi.nn.pad(M, [1, 2]).shape == pad(M, [1, 2]).shape == (6, 8)
    assert topi.nn.dilate(M, [1, 2]).shape == dilate(M, [1, 2]).shape == (4, 7)
    assert topi.nn.dense(M, M).shape == dense(M, M).shape == (4, 4)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: tvm.relay.While(), r"tvm\.relay\.While.*from_onnx"),
        (lambda: tvm.parser.parse("#[version]"), r"tvm\.parser\.parse.*from_onnx"),
        (lambda: importlib.import_module("nnvm.graph").create(None), r"nnvm\.graph\.create.*tw\.tasks"),
        (lambda: tvm.relay.frontend.from_mxnet(None), "from_mxnet.*ONNX"),
        (lambda: tvm.relay.transform.ToMixedPrecision(), "ToMixedPrecision"),
        (lambda: types.new_class("Pass", (tvm.relay.ExprMutator,)), "ExprMutator"),
        (lambda: tvm.script.tir.prim_func(print), r"prim_func.*te\.compute"),
        (lambda: tvm.auto_scheduler.PreloadCustomSketchRule(None, None, "rule"), "SketchRule.*template"),
        (lambda: tvm.transform.PassContext(config={"tir.add_lower_pass": [(1, print)]}), "add_lower_pass"),
        (lambda: tvm.build(*vector_add(4), binds={1: 2}), "binds"),
        (lambda: tvm.build(*vector_add(4), "vulkan"), "vulkan.*cuda"),
    ],
)
def test_what_is_out_of_scope_says_so_when_used(use, message):
    with pytest.raises(tvm.TVMError, match=message):
        use()


def test_a_real_tvm_is_not_displaced(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", types.ModuleType("tvm"))
    with pytest.raises(UsageError, match="already imported"):
        tilewright.classic.install()


def test_the_command_acts_as_python_does(tmp_path):
    (tmp_path / "helper.py").write_text("import tvm")
    (tmp_path / "old.py").write_text(
        "import sys, helper\nprint(__name__, sys.argv[1:], helper.tvm.cpu(0))\nhelper.tvm.relay.While()\n"
    )
    done = run_classic(tmp_path / "old.py", "--help", "-m", "--", "a=b", cwd="/")
    assert (done.returncode, done.stdout) == (1, "__main__ ['--help', '-m', '--', 'a=b'] cpu(0)\n")
    assert 'old.py", line 3' in done.stderr
    assert "runpy" not in done.stderr
    assert run_classic("-c", "import tvm, sys; sys.exit(int(sys.argv[1]))", "7", cwd=tmp_path).returncode == 7
    assert "no such file" in run_classic("missing.py", cwd=tmp_path).stderr


OLD_TESTS = """
import tvm, tvm.testing
from tvm import testing
size = tvm.testing.parameter(1, 2)
rows, columns = tvm.testing.parameters((1, 10), (2, 20), (3, 30))

@tvm.testing.fixture(cache_return_value=True)
def area(rows, columns):
    return rows * columns

def test_rows(size, rows, area, target, dev):
    assert (area, target, dev) == (10 * rows * rows, "llvm", tvm.cpu(0))

@tvm.testing.requires_llvm
@tvm.testing.parametrize_targets("llvm", "metal")
def test_targets(target, dev):
    assert dev.exist

@tvm.testing.requires_vulkan
def test_skipped():
    assert False

if __name__ == "__main__":
    tvm.testing.main()
"""


@pytest.mark.parametrize("how", [["-m", "pytest"], []])
def test_old_tests_run(how, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("TILEWRIGHT_CUDA", raising=False)
    (tmp_path / "test_old.py").write_text(OLD_TESTS)
    done = run_classic(*how, "test_old.py", "-q", cwd=tmp_path)
    assert "7 passed, 2 skipped in" in done.stdout, done.stdout + done.stderr


def test_arrays_copy_and_keep_their_dtypes():
    source = np.arange(6.0).reshape(2, 3)
    array = tvm.nd.array(source, tvm.cpu(0))
    source[0, 0] = array.numpy()[0, 1] = -1
    assert (array.dtype, array.shape, array.asnumpy()[0].tolist()) == ("float64", (2, 3), [0, 1, 2])
    assert array.copyto(tvm.nd.empty((2, 3), "int")).numpy().dtype == np.int32
    with pytest.raises(ValueError, match="shape"):
        array.copyfrom(np.zeros(6))


def test_targets():
    target = tvm.target.Target("llvm -mcpu=core-avx2 -libs=cblas -target=x86_64-linux-gnu", host="llvm")
    assert (str(target.kind), target.keys, target.model, target.mcpu) == ("llvm", ["cpu"], "unknown", "core-avx2")
    assert target.native == "llvm -mcpu=core-avx2 -mtriple=x86_64-linux-gnu"
    assert str(tvm.target.Target(str(tvm.target.create("llvm")))) == "llvm -keys=cpu"
    with tvm.target.cuda() as gpu:
        assert tvm.target.Target.current() is gpu
    assert (gpu.keys, gpu.max_num_threads, tvm.target.Target.current()) == (["cuda", "gpu"], 1024, None)
    assert tvm.device(str(gpu), 1) == tvm.gpu(1) != tvm.context("llvm -mcpu=x")


def test_int_and_float_are_32_bits_and_elements_are_indices(rng):
    data, index = te.placeholder((4, 5), "float"), te.placeholder((3,), "int")
    out = te.compute((3, 5), lambda i, j: data[index[i]][j])
    assert (out.dtype, index.dtype) == ("float32", "int32")
    values, rows = random_array(rng, (4, 5)), np.array([3, 0, 3], "int32")
    assert_close(evaluate([data, index], out, [values, rows]), values[rows])


def test_constant_sizes_act_as_intimms_and_unwrap_to_ints():
    X = topi.nn.relu(te.placeholder((te.var("n"), 6, 4))) + 1
    n, height, width = X.shape
    assert ((height * width - 4).value, X.op.axis[1].dom.extent.value, bool(height > width)) == (20, 6, True)
    assert [isinstance(size, tvm.tir.IntImm) for size in X.shape] == [False, True, True]
    assert [isinstance(size, tvm.tir.Any) for size in X.shape] == [True, False, False]
    assert [type(size) is int for size in topi.utils.get_const_tuple(X.shape)] == [False, True, True]
    assert te.compute((height, 64 / 16), lambda i, j: X[0, i, j]).shape == (6, 4)
    with pytest.raises(ValueError, match="constant"):
        topi.utils.get_const_int(n)


def test_scalar_arguments(rng):
    n, first, scale = te.var("n"), te.var("first"), te.var("scale", "float32")
    A = te.placeholder((n,))
    B = te.compute((n - first,), lambda i: A[i + first] * scale)
    function = tvm.build(te.create_schedule(B.op), [first, A, scale, B, n])
    a, b = random_array(rng, 9), tvm.nd.empty(7)
    function(2, tvm.nd.array(a), -1.5, b, 9)
    assert_close(b.numpy(), a[2:] * -1.5)
    for wrong in [(2, a, 1.0, b, 8), (-2, a, 1.0, b, 9), (2, a.astype("float64"), 1.0, b, 9), (2, a)]:
        with pytest.raises(tvm.TVMError):
            function(*wrong)


def test_rounding_and_the_rarer_intrinsics():
    x = np.array([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 7.2], "float32")
    X = te.placeholder(x.shape)
    assert evaluate([X], topi.round(X), [x]).tolist() == [-3, -1, 0, 1, 2, 3, 7]
    Y = te.compute(x.shape, lambda i: te.log2(te.exp10(X[i])) + te.popcount(i.astype("uint8")))
    assert_close(evaluate([X], Y, [x]), x * np.log2(10) + [0, 1, 1, 2, 1, 2, 2])


def test_a_schedule_is_lowered_as_it_stands_and_stays_editable(rng):
    s, (A, B, C) = vector_add(64)
    before = tvm.lower(s, [A, B], name="plain")
    s[C].vectorize(s[C].split(C.op.axis[0], factor=8)[1])
    assert "vectorized" not in str(before)
    assert "vectorized(8)" in str(tvm.lower(s, [A, B, C]))
    assert [axis.dom.extent.value for axis in s.normalize()[C].leaf_iter_vars] == [8, 8]
    module, a, c = tvm.build([tvm.lower(s, [A, B, C], "add")], target="llvm"), random_array(rng, 64), tvm.nd.empty(64)
    module["add"](a, a, c)
    assert_close(c.numpy(), 2 * a)
    assert "fadd <8 x float>" in module.get_source()


def test_a_tensor_of_no_dimensions_can_be_fused_and_split():
    A = te.placeholder(())
    B = te.compute((), lambda: A() + 1)
    s = te.create_schedule(B.op)
    s[B].parallel(s[B].split(s[B].fuse(*B.op.axis), factor=4)[0])
    assert evaluate([A], B, [np.float32(2)], s) == 3


def test_schedules_are_drawn(tmp_path):
    s, (_, _, C) = vector_add(64)
    outer, _ = s[C].split(C.op.axis[0], factor=8)
    s[s.cache_write(C, "local")].compute_at(s[C], outer)
    tedd = tvm.contrib.tedd
    tedd.viz_dataflow_graph(s, dot_file_path=tmp_path / "flow.dot")
    assert (tmp_path / "flow.dot").read_text().count("->") == 3
    assert '[label="i_outer"]' in tedd.viz_schedule_tree(s, output_dot_string=True)
    assert tedd.viz_itervar_relationship_graph(s, output_dot_string=True).count('"split"') == 2


def test_timing(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("tilewright.runtime.runner.time", clock)
    tvm.register_func("test.tick", lambda *_: setattr(clock, "now", clock.now + 0.002), override=True)
    A = te.placeholder((1,))
    B = te.extern((1,), [A], lambda ins, outs: tvm.tir.call_packed("test.tick"))
    module = tvm.build(te.create_schedule(B.op), [A, B])
    timer = module.time_evaluator(module.entry_name, tvm.cpu(), number=2, repeat=3, min_repeat_ms=50)
    result = timer(tvm.nd.empty(1), tvm.nd.empty(1))
    assert (*result.results, result.mean, result.std) == pytest.approx([0.002] * 4 + [0])
    assert clock.now > 3 * 0.05


def test_export_and_reload(rng):
    folder, module = tvm.contrib.utils.tempdir(), tvm.build(*vector_add(te.var("n")), name="add")
    module.export_library(folder.relpath("a.so"))
    module.save(folder.relpath("b.o"))
    tvm.contrib.cc.create_shared(folder.relpath("b.so"), [folder.relpath("b.o")])
    remote = tvm.rpc.LocalSession()
    remote.upload(folder.relpath("a.so"))
    for loaded in (remote.load_module("a.so"), tvm.runtime.load_module(folder.relpath("b.so"))):
        a, c = random_array(rng, 5), tvm.nd.empty(5)
        loaded["add"](tvm.nd.array(a), tvm.nd.array(a), c)
        assert_close(c.numpy(), 2 * a)
    (folder / "old.so").write_bytes(b"\x7fELF" + bytes(100))
    with pytest.raises(FileError, match="not exported by Tilewright"):
        tvm.runtime.load_module(folder.relpath("old.so"))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the sample is for x86-64 Linux")
def test_a_library_of_version_1_still_loads():
    result = tvm.nd.empty(2)
    tvm.runtime.load_module(SAMPLES / "classic1.tar")["double"](np.float32([1, -3]), result)
    assert result.numpy().tolist() == [2, -6]


def test_a_bound_schedule_prints_builds_and_runs_as_cuda(monkeypatch, tmp_path, rng):
    monkeypatch.setenv("TILEWRIGHT_CUDA", "emulate")
    s, (A, B, C) = vector_add(te.var("n"))
    for axis, tag in zip(s[C].split(C.op.axis[0], factor=64), ("blockIdx.x", "threadIdx.x"), strict=True):
        s[C].bind(axis, te.thread_axis(tag))
    assert "threadIdx.x(64)" in str(tvm.lower(s, [A, B, C]))
    module, dev = tvm.build(s, [A, B, C], "cuda -arch=sm_61"), tvm.cuda(0)
    assert "__global__" in module.imported_modules[0].get_source()
    if not dev.exist:
        pytest.skip("emulation needs a C++ compiler")
    module.export_library(tmp_path / "add.so")
    a, c = tvm.nd.array(random_array(rng, 100), dev), tvm.nd.empty(100, device=dev)
    loaded = tvm.runtime.load_module(tmp_path / "add.so")
    assert len(loaded.time_evaluator(loaded.entry_name, dev, number=1, repeat=2)(a, a, c).results) == 2
    assert_close(c.numpy(), 2 * a.numpy())


def test_scan_with_a_scheduled_cell(rng):
    m, n = te.var("m"), te.var("n")
    X, state = te.placeholder((m, n)), te.placeholder((m, n))
    first = te.compute((1, n), lambda _, i: X[0, i])
    double_buffered = te.compute((m, n), lambda t, i: state[t - 1, i] * 2)
    update = te.compute((m, n), lambda t, i: double_buffered[t, i] + X[t, i])
    result = te.scan(first, update, state, inputs=[X])
    s = te.create_schedule(result.op)
    s[first].split(first.op.axis[1], factor=4)
    s[double_buffered].compute_at(s[update], s[update].split(update.op.axis[1], factor=32)[0])
    x, out = random_array(rng, (4, 5)), tvm.nd.empty((4, 5))
    tvm.build(s, [X, result])(tvm.nd.array(x), out)
    assert_close(out.numpy(), [sum(x[u] * 2 ** (t - u) for u in range(t + 1)) for t in range(4)])


def test_extern_stages_call_python_between_kernels(rng):
    @tvm.register_func("test.shift", override=True)
    def shift(source, amount, result):
        tvm.nd.array(source.numpy() + amount).copyto(result)

    n = te.var("n")
    A, B = te.placeholder((n, 3)), te.placeholder((4, 3))
    product = tvm.contrib.cblas.matmul(A * 2, B, transb=True)
    shifted = te.extern(product.shape, [product], lambda i, o: tvm.tir.call_packed("test.shift", i[0], n, o[0]))
    out = topi.nn.relu(shifted) + product
    s = te.create_schedule(out.op)
    te.schedule.AutoInlineInjective(s)
    a, b, result = random_array(rng, (2, 3)), random_array(rng, (4, 3)), tvm.nd.empty((2, 4))
    tvm.build(s, [A, B, out])(a, b, result)
    assert_close(result.numpy(), np.maximum(2 * a @ b.T + 2, 0) + 2 * a @ b.T)
    assert "test.shift" in str(tvm.lower(s, [A, B, out]))
    with pytest.raises(tvm.TVMError, match="cannot differentiate"):
        te.gradient(out, A, out)


def test_extern_loops_are_checked():
    def histogram(ins, outs):
        ib = tvm.tir.ir_builder.create()
        values, counts = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
        with ib.for_range(0, 3) as i:
            counts[i] = 0
        with ib.for_range(0, 6) as i, ib.if_scope(values[i] >= 0):
            counts[values[i]] += 1
        return ib.get()

    X = te.placeholder((2, 3), "int32")
    counts = te.extern((3,), [X], histogram)
    assert evaluate([X], counts, [np.int32([[0, 2, -1], [2, 2, 0]])]).tolist() == [2, 0, 3]
    with pytest.raises(tvm.TVMError, match="out of range"):
        evaluate([X], counts, [np.int32([[0, 2, 3], [2, 2, 0]])])


def test_the_testing_helpers_can_fail(rng):
    x = rng.uniform(-2, 2, 7)
    tvm.testing.check_numerical_grads(lambda x: np.sum(x**3), {"x": x}, {"x": 3 * x**2})
    for wrong in (2 * x**2, np.full(7, np.nan), np.zeros(6)):
        with pytest.raises(AssertionError):
            tvm.testing.check_numerical_grads(lambda x: np.sum(x**3), [x], [wrong])
    with pytest.raises(AssertionError, match="shapes"):
        tvm.testing.assert_allclose(np.zeros(3), 0)


def test_downloads_are_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_DATA_ROOT_PATH", str(tmp_path / "cache"))
    (source := tmp_path / "cat.txt").write_text("cat")
    path = tvm.contrib.download.download_testdata(source.as_uri(), "cat.txt", module="data")
    source.unlink()
    assert tvm.contrib.download.download_testdata(source.as_uri(), "cat.txt", module="data") == path
    assert (tmp_path / "cache/data/cat.txt").read_text() == "cat"
    with pytest.raises(FileError, match="cannot download"):
        tvm.contrib.download.download_testdata(source.as_uri(), "dog.txt")
