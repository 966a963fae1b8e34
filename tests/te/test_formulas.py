"""Tensor expressions as users write them: the answers, the calling convention and the errors."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support.formulas import matmul
from support.kernels import TARGETS, assert_close, call, random_array, run

import tilewright as tw
from tilewright import te
from tilewright.errors import ExecutionError, FormulaError, InputError, TilewrightWarning


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 300, 77), (77, 1, 300), (100, 131, 67), (64, 70, 3000), (0, 4, 4), (4, 4, 0)]
)
def test_matmul(shape, target, rng):
    m, n, k = shape
    a, b = random_array(rng, (m, k)), random_array(rng, (k, n))
    assert_close(run(matmul(*shape), [a, b], target=target), a @ b)


def test_one_kernel_serves_every_size_and_thread_count(rng):
    tensors = matmul(te.var("m"), te.var("n"), te.var("k"))
    for threads in (1, 3, 8):
        kernel = tw.build(tensors, threads=threads)
        for m, n, k in [(1, 1, 1), (0, 3, 2), (3, 2, 0), (7, 65, 9), (130, 200, 50)]:
            a, b = random_array(rng, (m, k)), random_array(rng, (k, n))
            assert_close(call(kernel, [a, b], ((m, n), "float32"))[0], a @ b)


def test_sizes_are_solved_from_shapes_and_checked(rng):
    n = te.var("n")
    A = te.placeholder((2 * n + 1,), name="A")
    kernel = tw.build([A, te.compute((n + 3,), lambda i: A[te.min(i, 2 * n)], "B")])
    a = random_array(rng, 9)
    assert_close(call(kernel, [a], ((7,), "float32"))[0], a[:7])
    with pytest.raises(tw.TilewrightError, match=re.escape("'B' must be float32[n + 3]")):
        call(kernel, [a], ((8,), "float32"))


def test_row_maximum_of_negative_numbers_ignores_the_vector_tail(rng):
    a = -1 - rng.random((1024, 11), "float32")
    A, k = te.placeholder(a.shape), te.reduce_axis((0, 11))
    B = te.compute((1024,), lambda i: te.max(A[i, k], axis=k))
    s = te.create_schedule(B.op)
    s[B].vectorize(k)
    for schedule in (s, None):
        np.testing.assert_array_equal(run([A, B], [a], schedule), a.max(1))


def test_the_maximum_of_two_axes_is_no_reduction():
    B = te.compute((2, 3), lambda i, j: te.max(i, j) ** 2)
    assert run([B], []).tolist() == [[0, 1, 4], [1, 1, 4]]


def test_reblocking_is_a_pure_rearrangement(rng):
    a = random_array(rng, (2, 5, 2, 2, 4))
    A = te.placeholder(a.shape)
    B = te.compute((2, 10, 2, 2, 2), lambda n, c, h, w, x: A[n, (c * 2 + x) // 4, h, w, (c * 2 + x) % 4])
    expected = a.reshape(2, 5, 2, 2, 2, 2).transpose(0, 1, 4, 2, 3, 5).reshape(B.shape)
    np.testing.assert_array_equal(run([A, B], [a]), expected)


def test_reducer_options_and_a_sum_too_large_for_one_thread(rng):
    a = random_array(rng, (700, 900), "int64")
    A, i, j = te.placeholder(a.shape, "int64"), te.reduce_axis((0, 700)), te.reduce_axis((5, 900))
    total = te.compute((), lambda: te.sum(A[i, j], axis=[i, j], where=A[i, j] > 0, init=3))
    assert run([A, total], [a]) == a[:, 5:].clip(0).sum() + 3


def test_sparse_product_with_loop_bounds_from_data(rng):
    dense = random_array(rng, (20, 30)) * (rng.random((20, 30)) < 0.2)
    rows, columns = dense.nonzero()
    arrays = [
        dense[rows, columns],
        columns.astype("int32"),
        np.searchsorted(rows, range(21)).astype("int32"),
        random_array(rng, (30, 70)),
    ]
    values, indices, starts, B = (
        te.placeholder(a.shape, a.dtype, name) for a, name in zip(arrays, "vipB", strict=True)
    )

    def element(i, j):
        k = te.reduce_axis((starts[i], starts[i + 1]))
        return te.sum(values[k] * B[indices[k], j], axis=k)

    assert_close(run([values, indices, starts, B, te.compute((20, 70), element)], arrays), dense @ arrays[-1])


def test_offsets_past_two_to_the_31(tmp_path):
    a = np.memmap(tmp_path / "sparse", "int8", "w+", shape=(3, 2**30 + 5))
    a[:, -1] = [1, 2, 3]
    A = te.placeholder(a.shape, "int8")
    assert run([A, te.compute((3,), lambda i: A[i.astype("int32"), 2**30 + 4])], [a]).tolist() == [1, 2, 3]
    assert "i64" in tw.build(matmul(8192, 14336, 8192)).source()


def test_an_affine_overrun_reads_zero_and_warns_once():
    A = te.placeholder((5,), name="A")
    B = te.compute((6,), lambda i: A[i] + A[i - 1] * 10, "B")
    with pytest.warns(TilewrightWarning, match=r"'B' may read outside its input at A\[") as caught:
        assert run([A, B], [np.arange(1, 6, dtype="float32")]).tolist() == [1, 12, 23, 34, 45, 50]
    assert len(caught) == 1


@pytest.mark.parametrize("bad", [-1, 5, 2**31 - 1])
def test_an_index_from_data_is_checked_and_the_kernel_stays_usable(bad):
    A, index = te.placeholder((5,), name="A"), te.placeholder((40,), "int", "index")
    kernel = tw.build([A, index, te.compute((40,), lambda i: A[index[i]])])
    a, good = np.arange(5, dtype="float32"), np.arange(40, dtype="int32") % 5
    with pytest.raises(ExecutionError, match="out of range for dimension 0 of 'A', whose size is 5"):
        call(kernel, [a, np.where(np.arange(40) == 37, bad, good).astype("int32")], ((40,), "float32"))
    assert_close(call(kernel, [a, good], ((40,), "float32"))[0], a[good])


@pytest.mark.parametrize("span", [(0, 0), (5, 2)])
@pytest.mark.parametrize("step", ["default", "vectorize", "unroll", "split", "reorder"])
@pytest.mark.parametrize(("reducer", "identity"), [(te.sum, 0), (te.max, -np.inf)])
def test_an_empty_reduction_gives_the_identity(reducer, identity, step, span, rng):
    A = te.placeholder((3, te.var("n"), 8))
    j, k = te.reduce_axis((0, A.shape[1])), te.reduce_axis(span)
    B = te.compute((3,), lambda i: reducer(A[i, j, k], axis=[j, k]))
    schedule = te.create_schedule(B)
    if step == "split":
        schedule[B].vectorize(schedule[B].split(k, 4)[1])
    elif step == "reorder":
        schedule[B].reorder(k, j, *B.op.axis)
    elif step != "default":
        getattr(schedule[B], step)(k)
    result = run([A, B], [random_array(rng, (3, 5, 8))], None if step == "default" else schedule)
    np.testing.assert_array_equal(result, [identity] * 3)


def test_a_zero_in_a_table_cancels_nan_under_any_schedule():
    A, k, table = te.placeholder((2,)), te.reduce_axis((0, 2)), te.table([[1.0, 0.0], [2.0, -1.0]])
    B = te.compute((2,), lambda i: te.sum(table[i, k] * A[k], axis=k))
    unrolled = te.create_schedule(B)
    for loop in unrolled[B].loops:
        unrolled[B].unroll(loop)
    for schedule in (unrolled, te.create_schedule(B)):
        np.testing.assert_array_equal(run([A, B], [np.array([3, np.nan], "float32")], schedule), [3, np.nan])


class TestCalling:
    @pytest.fixture
    def kernel(self):
        return tw.build(matmul(4, 4, 4), records=False)

    def test_strided_swapped_and_overlapping_arrays(self, kernel, rng):
        a, b, c = random_array(rng, (4, 4)), random_array(rng, (4, 8))[:, ::2], np.zeros((4, 4), "float32")
        kernel(a.astype(">f4").T, b, c.T)
        assert_close(c.T, a.T @ b)
        expected = a @ a
        kernel(a, a, a)
        assert_close(a, expected)

    def test_any_dlpack_array(self, kernel):
        class Foreign:
            def __init__(self, array):
                self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        eye, c = np.eye(4, dtype="float32"), np.zeros((4, 4), "float32")
        kernel(Foreign(eye), Foreign(2 * eye), Foreign(c))
        assert_close(c, 2 * eye)

    def test_errors_say_what_was_expected(self, kernel):
        good = np.zeros((4, 4), "float32")
        with pytest.raises(InputError, match=re.escape("'B' must be float32[4, 4], but it is float32[4, 5]")):
            kernel(good, np.zeros((4, 5), "float32"), good.copy())
        with pytest.raises(InputError, match=r"'A' must be float32.*float64.*astype"):
            kernel(good.astype("float64"), good, good.copy())
        with pytest.raises(InputError, match=r"takes 3 arrays \(A, B, C\), but got 2"):
            kernel(good, good)
        with pytest.raises(InputError, match="'C' is an output, so it must be a writable array"):
            kernel(good, good, np.broadcast_to(good, (4, 4)))


def test_whole_tensors_broadcast_and_indices_chain(rng):
    X, Y, scale = te.placeholder((3, 1, 5)), te.placeholder((4, 1)), te.var("scale", "float32")
    Z = -(scale * X + Y) / np.float32(2) - 1
    W = te.compute((3, 4), lambda i, j: te.max(Z[i][j][0], Z[i, j][1], Z[i][j, 2], 0.0))
    x, y = random_array(rng, (3, 1, 5)), random_array(rng, (4, 1))
    assert_close(run([X, Y, scale, W], [x, y, -3.0]), np.maximum((-(-3 * x + y) / 2 - 1)[..., :3].max(-1), 0))


def test_a_scan_with_two_states_and_a_reduction(rng):
    steps, k = te.var("steps"), te.reduce_axis((0, 6))
    X, W = te.placeholder((steps, 6)), te.placeholder((6, 6))
    hidden, total = te.placeholder((steps, 6)), te.placeholder((steps, 6))
    mixed = te.compute((steps, 6), lambda t, i: te.sum(hidden[t - 1, k] * W[k, i], k))
    new_hidden = te.compute((steps, 6), lambda t, i: te.tanh(mixed[t, i] + X[t, i]))
    new_total = te.compute((steps, 6), lambda t, i: total[t - 1, i] + new_hidden[t, i])
    first = te.compute((1, 6), lambda t, i: X[0, i])
    kernel = tw.build([X, W, *te.scan([first, first], [new_hidden, new_total], [hidden, total])])
    for count in (0, 1, 9):
        x, w = random_array(rng, (count, 6)), random_array(rng, (6, 6))
        expected = x.copy()
        for t in range(1, count):
            expected[t] = np.tanh(expected[t - 1] @ w + x[t])
        results = call(kernel, [x, w], *[(x.shape, "float32")] * 2)
        assert_close(results[0], expected, 1e-4)
        assert_close(results[1], expected.cumsum(0), 1e-4)


A, K = te.placeholder((4, 4), name="A"), te.reduce_axis((0, 4), "k")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: te.compute((4,), lambda i: A[i]), "needs 2 indices"),
        (lambda: te.compute((4,), lambda i: A[i] + 1), "needs 2 indices"),
        (lambda: A + te.placeholder((3,)), "cannot be broadcast"),
        (lambda: te.scan(te.placeholder((1, 4)), A + 1, A), "only at earlier times"),
        (lambda: te.scan(te.placeholder((1, 3)), A + 1, A), "do not fit the state"),
        (lambda: te.compute((4,), lambda i, j: A[i, j], "B"), "'B' has 1 dimensions, but its function takes 2"),
        (lambda: te.compute((4,), lambda i: A[i, K], "B"), "'B' uses the axis 'k' without reducing"),
        (lambda: te.compute((4,), lambda i: A[i / 2, 0]), "use // to round down"),
        (lambda: te.compute((4,), lambda i: A[i, 0] if i < 2 else 0.0), "te.if_then_else"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, K], K) + te.max(A[i, K], K)), "more than one reduction"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, 0], axis=i), "B"), "'B' reduces over its own axis 'i'"),
        (lambda: te.compute((4,), lambda i: "text"), "not a number"),
        (lambda: te.placeholder((-1,), name="X"), "'X' has the size -1"),
        (lambda: te.placeholder((1,), "complex64"), "not a supported dtype"),
        (lambda: tw.build([te.compute((4,), lambda i: A[i, i])]), "'A' is read, but is not in the kernel's argument"),
        (lambda: tw.build([A]), "no output"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        mistake()


def test_narrow_types_are_loaded_only_when_they_are_used():
    script = """
import sys, numpy as np, tilewright as tw
from tilewright import te
from tilewright.ir import dtypes
A = te.placeholder((2,))
tw.build([A, A + 1])
assert "ml_dtypes" not in sys.modules
B = te.placeholder((2,), "bfloat16")
out = np.empty(2, "float32")
tw.build([B, B.astype("float32")])(np.array([1.5, -2], "bfloat16"), out)
assert out.tolist() == [1.5, -2]
assert all(dtypes.to_numpy(n) == np.dtype(n) and dtypes.itemsize(n) == np.dtype(n).itemsize for n in dtypes.NARROW)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
