"""Values that a kernel quantises and then goes on to compute with."""

import numpy as np
import pytest
from support.kernels import TARGETS, edge_values, run

import tilewright as tw
from tilewright import te
from tilewright.ir import dtypes, scalar
from tilewright.ops.quantization import to_integer


def round_trip(quantize, size):
    X = te.placeholder((size,), "float32")
    return [X, te.compute((size,), lambda i: quantize(X[i]).astype("int32") * 3)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 0), ("uint8", 142), ("int8", -7), ("int8", 127)])
def test_rounding_and_saturation(dtype, zero, target):
    x = np.concatenate([np.arange(-300, 300, 0.25, "float32"), edge_values("float32")])
    tensors = round_trip(lambda value: to_integer(value, scalar.const(zero, "int32"), dtype), len(x))
    low, high = dtypes.limits(dtype)
    expected = np.where(np.isnan(x), low, np.clip(np.rint(x) + zero, low, high)) * 3
    np.testing.assert_array_equal(run(tensors, [x], target=target), expected)


def test_no_bytes_are_packed():
    tensors = round_trip(lambda value: to_integer(value, scalar.const(142, "int32"), "uint8"), 64)
    assert "trunc" not in tw.build(tensors, target="llvm -mcpu=haswell").source("llvm")


def test_what_is_not_clipped_to_fit_still_wraps():
    def wrapping(value):
        above = scalar.select(value > 0.0, value, 0.0)
        clipped = scalar.select(above < 256.0, above, 256.0)
        return scalar.reinterpret(clipped + dtypes.ROUNDER, "int32").astype("uint8")

    np.testing.assert_array_equal(run(round_trip(wrapping, 3), [np.float32([-1, 255, 300])]), [0, 765, 0])
