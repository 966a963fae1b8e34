"""Loads and stores of which only some lanes count: at the end of a row, or in its padding."""

import numpy as np
import pytest
from support.kernels import TARGETS, call, random_array

import tilewright as tw
from tilewright import te


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("stride", [1, 2, 3, 5])
def test_lanes_in_the_padding_read_zero_and_those_past_the_end_are_not_stored(target, is_open, stride, rng):
    for count, size, before in ((8, 5, 0), (4, 3, 0), (19, 16 * stride + 1, 2), (7, 30, 3)):
        X = te.placeholder((te.var("n") if is_open else size,))

        def element(i, spot, X=X, before=before):
            at = i * stride - before
            inside = te.all(at >= 0, at < X.shape[0]) if before else at < X.shape[0]
            return te.if_then_else(inside & (spot < 1), X[at], 0.0)

        Y = te.compute((count, 2), element)
        s = te.create_schedule(Y)
        s[Y].reorder(*reversed(Y.op.axis))
        s[Y].vectorize(Y.op.axis[0])
        x = random_array(rng, [size])
        (y,) = call(tw.build([X, Y], s, target=target), [x], ((count, 2), "float32"))
        np.testing.assert_array_equal(y, np.stack([np.pad(x, (before, 200))[::stride][:count], np.zeros(count)], 1))


def test_a_row_of_fixed_length_needs_no_masked_store_on_avx2():
    X = te.placeholder((9, 200))
    kernel = tw.build([X, te.compute((9, 151), lambda i, j: X[i, j] + 1)], target="x86-64-v3")
    assert "masked.store" not in kernel.source("llvm")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
def test_tails_of_every_length(dtype, rng):
    for count in range(9, 16):
        X = te.placeholder((3, 20), dtype)
        Y = te.compute((3, count), lambda i, j, X=X: X[i, j] * X[i, 0])
        x = random_array(rng, [3, 20], dtype)
        (y,) = call(tw.build([X, Y]), [x], ((3, count), dtype))
        np.testing.assert_array_equal(y, x[:, :count] * x[:, :1])
