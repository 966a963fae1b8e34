"""Formulas under the GPU's default schedules: their answers, and what NVRTC makes of their source."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest
from support.formulas import matmul
from support.gpu import assert_compiles_without_spills, needs_nvrtc
from support.kernels import assert_close, call, edge_values, random_array, run
from winograd_backward import winograd_backward

import tilewright as tw
from tilewright import te
from tilewright.errors import ExecutionError, TilewrightWarning
from tilewright.ir import dtypes, scalar, semantics
from tilewright.ops import convolution, indexing, pooling, reductions, winograd
from tilewright.ops.windows import slide
from tilewright.runtime.cuda.nvrtc import why_no_nvrtc


def check_against_cpu(target, inputs, outputs, rng, arrays=None, tolerance=1e-4):
    """Returns the source, which must also compile cleanly if NVRTC is here."""
    arrays = arrays or [random_array(rng, tensor.shape, tensor.dtype) for tensor in inputs]
    kinds = [(tensor.shape, tensor.dtype) for tensor in outputs]
    kernel, on_cpu = (tw.build([*inputs, *outputs], target=each) for each in (target, "llvm"))
    for result, expected in zip(call(kernel, arrays, *kinds), call(on_cpu, arrays, *kinds), strict=True):
        assert_close(result, expected, tolerance)
    if target == "cuda" and not why_no_nvrtc():
        assert_compiles_without_spills(kernel.source(), ["sm_80"])
    return kernel.source()


def conv(size, stride=1, groups=1, channels=32):
    windows = [slide(size, 3, stride, 1, (1, 1))] * 2
    shapes = [(2, channels, size, size), (channels, channels // groups, 3, 3)]
    return lambda x, w: convolution.convolve(x, w, windows, groups), shapes


def total(x):
    axes = [te.reduce_axis((0, size)) for size in x.shape]
    return te.compute((), lambda: te.sum(x[axes], axes))


# Each with what its source must hold.
_LAYERS = {
    "strided convolution": (*conv(21, stride=2, channels=64), "_shared_next"),
    "grouped convolution": (*conv(14, groups=2, channels=64), "_shared_next"),
    "depthwise convolution": (*conv(30, groups=32), "#pragma unroll"),
    "transposed convolution": (
        lambda x, w: convolution.convolve_transposed(x, w, [slide(27, 3, 2, 1, (1, 1))] * 2, even=True),
        [(3, 64, 14, 14), (64, 48, 3, 3)],
        "_shared_next",
    ),
    "transposed convolution with uneven and empty phases": (
        lambda x, w: convolution.convolve_transposed(x, w, [slide(13, 3, 2, 1, (1, 1)), slide(13, 1, 3)]),
        [(1, 16, 7, 5), (16, 8, 3, 1)],
        "__global__",
    ),
    "winograd": (
        lambda x, w: winograd.convolve(x, w, [slide(14, 3, pads=(1, 1))] * 2, 4),
        [(2, 64, 14, 14), (64, 64, 3, 3)],
        "float data_rows[36]",
    ),
    "max pool": (lambda x: pooling.max_pool(x, [slide(12, 3, 2, pads=(1, 1))] * 2), [(2, 5, 12, 12)], "tw_max"),
    "softmax": (lambda x: reductions.softmax(x, [1]), [(50, 333)], "__shfl_xor_sync"),
    "total": (total, [(700, 1001)], "_rf"),
}


@pytest.mark.parametrize("name", _LAYERS)
def test_layers(name, rng, gpu_target):
    layer, shapes, sign = _LAYERS[name]
    inputs = [te.placeholder(shape) for shape in shapes]
    source = check_against_cpu(gpu_target, inputs, [layer(*inputs)], rng)
    assert sign in source or gpu_target != "cuda"


@pytest.mark.parametrize("name", ["strided convolution", "depthwise convolution", "max pool", "softmax"])
def test_gradients_of_layers(name, rng, gpu_target):
    layer, shapes, _ = _LAYERS[name]
    inputs = [te.placeholder(shape) for shape in shapes]
    output = layer(*inputs)
    head = te.placeholder(output.shape)
    check_against_cpu(gpu_target, [*inputs, head], te.gradient(output, inputs, head), rng)


def test_layer_normalisation_is_one_launch(rng, gpu_target):
    X = te.placeholder((2, 19, 768))
    assert check_against_cpu(gpu_target, [X], reductions.standardise(X, [2], 1e-5)[:1], rng).count("a grid of") == 1


def test_an_embeddings_gradient_is_sorted_and_then_added(rng, gpu_target):
    table, ids, head = te.placeholder((50, 24)), te.placeholder((3, 40), "int64"), te.placeholder((3, 40, 24))
    arrays = [rng.integers(-50, 50, ids.shape), random_array(rng, head.shape)]
    check_against_cpu(gpu_target, [ids, head], te.gradient(indexing.gather(table, ids, 0), table, head), rng, arrays)


def test_an_index_out_of_range_is_an_error_and_the_kernel_still_works(gpu_target):
    A, index = te.placeholder((5,), name="A"), te.placeholder((3,), "int32")
    kernel = tw.build([A, index, te.compute((3,), lambda i: A[index[i]])], target=gpu_target)
    a, result = np.arange(5, dtype="f"), np.zeros(3, "f")
    with pytest.raises(ExecutionError, match="out of range for dimension 0 of 'A'"):
        kernel(a, np.int32([0, 5, 1]), result)
    kernel(a, np.int32([4, 0, 1]), result)
    assert result.tolist() == [4, 0, 1]


@pytest.mark.parametrize("dtype", dtypes.STORABLE)
def test_scalar_operations_keep_the_written_rules(dtype, gpu_target):
    names = ["min", "max", "lt", "le", "eq", "ne"] + ["add", "sub", "mul", "truncmod"] * (dtype != "bool")
    names += ["div"] if dtypes.is_float(dtype) else ["and", "or", "xor"]
    names += ["floordiv", "mod", "truncdiv", "shl", "shr"] * dtypes.is_integer(dtype)
    unary = ["neg", "abs"] * (dtype != "bool") + (["round", "floor", "sqrt"] if dtypes.is_float(dtype) else ["not"])
    a, b = (np.array(side, dtype) for side in zip(*itertools.product(edge_values(dtype), repeat=2), strict=True))
    A, B = te.placeholder(a.shape, dtype), te.placeholder(a.shape, dtype)
    cases = [*((name, 2, None) for name in names), *((name, 1, None) for name in unary)]
    cases += [("cast", 1, other) for other in dtypes.STORABLE]
    outputs = te.compute(a.shape, lambda i: [scalar.operation(name, to, [A[i], B[i]][:n]) for name, n, to in cases])
    for (name, count, _), result in zip(cases, run([A, B, *outputs], [a, b], target=gpu_target), strict=True):
        np.testing.assert_array_equal(result, semantics.apply(name, result.dtype.name, *[a, b][:count]), name)
    if gpu_target == "cuda" and not why_no_nvrtc():
        assert_compiles_without_spills(tw.build([A, B, *outputs], target="cuda").source(), ["sm_80"])


def test_every_math_function_and_a_table_with_infinities(rng, gpu_target):
    X, table = te.placeholder((12,)), te.table([0.5, -np.inf, np.nan])
    names = [name for name in semantics.MATH_FUNCTIONS if name != "pow"]
    outputs = te.compute(X.shape, lambda i: [*(scalar.call(n, X[i]) for n in names), X[i] ** X[i], table[i % 3] + X[i]])
    kernel, x = tw.build([X, *outputs], target=gpu_target), rng.uniform(-1.5, 1.5, 12).astype("f")
    expected = [*(semantics.apply(n, "float32", x) for n in names), semantics.apply("pow", "float32", x, x)]
    for result, wanted in zip(
        call(kernel, [x], *[((12,), "f")] * len(outputs)), [*expected, np.tile(table.table, 4) + x], strict=True
    ):
        assert_close(result, wanted)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_stored_as_on_the_cpu(dtype, rng, gpu_target):
    A = te.placeholder((1000,), dtype)
    tensors, a = [A, te.compute(A.shape, lambda i: (A[i] * 3 + 1).astype(dtype))], random_array(rng, 1000).astype(dtype)
    assert run(tensors, [a], target=gpu_target).tobytes() == run(tensors, [a]).tobytes()


@needs_nvrtc
@pytest.mark.gpu
def test_a_large_matmul_has_a_register_tile_and_indices_as_wide_as_they_must_be():
    square, huge = (tw.build(matmul(*sizes), target="cuda") for sizes in [(4096,) * 3, (200_000, 14336, 8192)])
    for kernel in (square, huge):
        assert_compiles_without_spills(kernel.source())
    assert all(sign in square.source("ptx") for sign in ("ld.global.nc.v4", "ld.shared.v4", "st.global.v4"))
    assert ("C_tile[64]" in square.source(), "LL" in square.source(), "LL" in huge.source()) == (True, False, True)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.gpu
def test_source_stands_alone_whatever_things_are_called(tmp_path, rng):
    size = te.var("errno")
    names = ["float", "NULL", "*/ x\n#error\\", "threadIdx", "status", "tw_max", "kernel_main", "9", "é"]
    inputs = [te.placeholder((size,), name=name) for name in names]
    index = te.placeholder((size,), "int32", "stream")
    running = indexing.cumulate(
        te.compute((size,), lambda expf: te.max(sum(t[expf] for t in inputs), 0), "main"),
        0,
        lambda a, b: a + b,
        0,
        False,
        False,
    )
    kernel = tw.build(
        [*inputs, index, te.compute((size,), lambda int: te.exp(-running[index[int]]), "stdin")], target="cuda"
    )
    arrays = [random_array(rng, 7) for _ in names]
    (result,) = call(kernel, [*arrays, np.arange(7, dtype="int32")], ((7,), "f"))
    assert_close(result, np.exp(-np.cumsum(np.maximum(sum(arrays), 0))))
    (tmp_path / "kernel.cu").write_text(kernel.source())
    subprocess.run(["nvcc", "-arch=sm_80", "-c", "kernel.cu"], cwd=tmp_path, check=True, timeout=120)


def test_the_backward_pass_of_a_winograd_convolution(rng, gpu_target):
    torch = pytest.importorskip("torch")
    tensors = winograd_backward(512)
    assert tw.tune(tensors, trials=10 if gpu_target == "cuda" else 1, target=gpu_target).failures == {}
    with pytest.warns(TilewrightWarning, match="'input_tile' may read outside"):
        kernel = tw.build(tensors, target=gpu_target)
    if gpu_target == "cuda" and not why_no_nvrtc():
        assert_compiles_without_spills(kernel.source())
    assert "bind(" in kernel.source("schedule")

    data, weights, output, dy, gradient = (random_array(rng, tensor.shape) for tensor in tensors)
    kernel(data, weights, output, dy, gradient)
    x = torch.tensor(data, dtype=torch.float64, requires_grad=True)
    expected = torch.nn.functional.conv2d(x, torch.tensor(weights).double(), padding=1)
    expected.backward(torch.tensor(dy).double())
    assert_close(output, expected.detach().numpy())
    assert_close(gradient, x.grad.numpy())
