"""A few rows that are woven together are stored as whole vectors."""

import numpy as np
import pytest
from support.kernels import TARGETS, call

import tilewright as tw
from tilewright import te


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("rows", "dtype"), [(2, "float32"), (3, "float32"), (2, "int16"), (3, "bool"), (4, "uint8")])
def test_rows_become_the_last_axis(rows, dtype, target, rng):
    for columns in (64, 75):
        X = te.placeholder((5, rows, columns), dtype)
        Y = te.compute((5, columns, rows), lambda n, j, i, X=X: X[n, i, j])
        kernel, x = tw.build([X, Y], target=target), (rng.integers(0, 200, X.shape) // 3 % 50).astype(dtype)
        np.testing.assert_array_equal(call(kernel, [x], (Y.shape, dtype))[0], x.transpose(0, 2, 1))
        assert columns % 16 or "extractelement" not in kernel.source("llvm")
