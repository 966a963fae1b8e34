import numpy as np
import pytest
from support.kernels import assert_close, call, random_array
from support.models import parse

import tilewright as tw
from tilewright import te


@pytest.mark.parametrize(("shape", "axes"), [((200_003, 3), [0]), ((2, 150, 200, 16), [1, 2]), ((9001, 5, 2), [0, 2])])
def test_a_long_sum_does_not_drift(shape, axes):
    """Equal terms round the same way each time, so adding them in turn would be off by 1e-4 and more."""
    x = np.full(shape, 0.1, "float32")
    model = parse(f"(float{list(shape)} x) => (y) {{ y = ReduceSum<keepdims=0>(x, axes) }}", axes=np.array(axes))
    np.testing.assert_allclose(tw.compile(model).run({"x": x})[0], x.sum(tuple(axes), "float64"), rtol=2e-5)


def test_nor_does_one_over_axes_that_the_run_chooses():
    x = np.full((40, 50, 30, 1), 0.1, "float32")
    compiled = tw.compile(parse("(float[40,50,30,1] x, int64[3] axes) => (y) { y = ReduceSum(x, axes) }"))
    for axes in ((0, 1, 2), (1, 2, 3), (0, 2, 3)):
        (result,) = compiled.run({"x": x, "axes": np.array(axes)})
        np.testing.assert_allclose(result, x.sum(axes, "float64", keepdims=True), rtol=2e-5)


@pytest.mark.parametrize(("height", "tiled"), [(61, "y"), (7, "x")])
def test_a_small_window_over_a_large_image_is_tiled_upright(height, tiled, rng):
    a, w = random_array(rng, (height + 2, 72, 200)), random_array(rng, (200, 3, 3))
    A, W, i, j = te.placeholder(a.shape), te.placeholder((3, 3, 200)), te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    B = te.compute((height, 70, 200), lambda y, x, c: te.sum(A[y + i, x + j, c] * W[i, j, c], axis=[i, j]))
    kernel, result = tw.build([A, W, B], threads=1), np.empty(B.shape, "float32")
    kernel(a, w.transpose(1, 2, 0).copy(), result)
    assert f"unroll({tiled}_inner)" in kernel.source("schedule")
    assert_close(result, (np.lib.stride_tricks.sliding_window_view(a, (3, 3), (0, 1)) * w).sum((3, 4)))


@pytest.mark.parametrize(
    ("rows", "columns", "depth", "dtype"),
    [(1, 9001, 203, "float32"), (5, 700, 1001, "float32"), (2, 4100, 602, "int8"), (1, "n", "k", "float32")],
)
def test_few_rows_read_a_large_matrix_in_order(rows, columns, depth, dtype, rng):
    n, d = (te.var(size) if isinstance(size, str) else size for size in (columns, depth))
    A, B, k = te.placeholder((rows, d), dtype), te.placeholder((d, n), dtype, "B"), te.reduce_axis((0, d))
    total = "int32" if dtype == "int8" else dtype
    product = te.compute((rows, n), lambda i, j: te.sum(A[i, k].astype(total) * B[k, j].astype(total), k))
    tensors = [A, B, te.compute((rows, n), lambda i, j: te.max(product[i, j], 0))]
    chosen = tw.tasks(tensors, threads=2, shapes={"B": (2000, 2000)} if columns == "n" else {})[0].default
    assert chosen.choices["stage0.across"] == "True"
    kernel = tw.build(chosen.formula.arguments, chosen.schedule, threads=2)
    for width, length in [(3, 0), (77, 5), (5003, 131)] if columns == "n" else [(columns, depth)]:
        a, b = rng.integers(-9, 10, (rows, length)), rng.integers(-9, 10, (length, width))
        (result,) = call(kernel, [a.astype(dtype), b.astype(dtype)], ((rows, width), total))
        np.testing.assert_array_equal(result, (a @ b).clip(0))
