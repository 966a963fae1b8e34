"""Bytes that a kernel goes on to compute with: they stay in their lanes, and costly functions of them are tables."""

import numpy as np
import pytest
from support.kernels import TARGETS, edge_values, run

import tilewright as tw
from tilewright import te
from tilewright.analysis.evaluate import evaluate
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


def sigmoid(x):
    return 1 / (1 + te.exp(-x))


def real(byte):
    return (byte.astype("int32") - 9).astype("float32") * 0.03


def tables_in(tensors):
    return tw.build(tensors).source("llvm").count("private constant [256 x i32]")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_costly_function_of_a_byte_is_looked_up(dtype, target):
    x = np.arange(259).astype(dtype)
    X = te.placeholder(x.shape, dtype)
    tensors = [X, te.compute(x.shape, lambda i: real(X[i]) * sigmoid(real(X[i])))]
    exact = (x.astype(float) - 9) * 0.03
    np.testing.assert_allclose(run(tensors, [x], target=target), exact / (1 + np.exp(-exact)), rtol=2e-6)
    assert tables_in(tensors) == 1


def test_a_looked_up_zero_still_passes_on_a_nan():
    X, Y = te.placeholder((16,), "uint8"), te.placeholder((16,))
    tensors = [X, Y, te.compute((16,), lambda i: real(X[i]) * sigmoid(real(X[i])) * Y[i])]
    assert np.isnan(run(tensors, [np.full(16, 9, "uint8"), np.full(16, np.nan, "float32")])).all()


def test_one_lookup_may_feed_another(rng):
    def silu(byte):
        return real(byte) * sigmoid(real(byte))

    X, Y = te.placeholder((100,), "uint8"), te.placeholder((100,))
    zero = scalar.const(20, "int32")
    tensors = [X, Y, te.compute((100,), lambda i: silu(to_integer(silu(X[i]) * Y[i], zero, "uint8")))]
    arrays = [rng.integers(0, 256, 100, "uint8"), rng.uniform(0, 40, 100).astype("float32")]
    (expected,) = evaluate(tensors[-1:], dict(zip(tensors, arrays, strict=False)))
    np.testing.assert_allclose(run(tensors, arrays), expected, rtol=2e-6)
    assert tables_in(tensors) == 2


def test_what_is_cheap_or_has_a_second_argument_is_computed():
    X, Y = te.placeholder((64,), "uint8"), te.placeholder((64,), "uint8")
    assert tables_in([X, te.compute((64,), lambda i: real(X[i]))]) == 0
    assert tables_in([X, Y, te.compute((64,), lambda i: real(X[i]) * sigmoid(real(Y[i]) - real(X[i])))]) == 0
