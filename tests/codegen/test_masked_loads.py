"""Masked loads whose masks are partly known. LLVM 22 gets some of those wrong, and crashes on others."""

import numpy as np
import pytest
from support.kernels import run
from support.zen4 import ZEN4

from tilewright import te


@pytest.mark.parametrize("target", ["llvm -mcpu=x86-64-v3", ZEN4])
@pytest.mark.parametrize(("dtype", "stride"), [("float32", 1), ("float32", 2), ("int64", 1)])
def test_any_run_of_lanes(target, dtype, stride, can_run):
    if not can_run(target):
        pytest.skip("this machine cannot run it")
    cases = [(width, first, last) for width in (6, 9, 11) for first, last in [(1, 7), (5, 7), (6, 11), (7, 10)]]
    X = te.placeholder((4, 8 * stride), dtype)

    def padded(width, first, last):
        def element(i, j):
            is_inside = (i > 0) & (i < 5) & (j >= first) & (j <= last)
            return te.if_then_else(is_inside, X[i - 1, (j - first) * stride], 0).astype("float32")

        return te.compute((6, width), element)

    outputs = [padded(*case) for case in cases]
    s = te.create_schedule(outputs)
    for output in outputs:
        s[output].vectorize(output.op.axis[1])
    x = np.arange(1, 1 + 32 * stride, dtype=dtype).reshape(X.shape)
    for (width, first, last), result in zip(cases, run([X, *outputs], [x], s, target=target), strict=True):
        expected = np.zeros((6, 16), dtype)
        expected[1:5, first : last + 1] = x[:, ::stride][:, : last + 1 - first]
        np.testing.assert_array_equal(result, expected[:, :width])
