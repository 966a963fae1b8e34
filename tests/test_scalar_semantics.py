"""Generated code, the constant folder and the written rules agree, at the edges above all."""

import itertools
import math

import numpy as np
import pytest
from support.kernels import TARGETS, run

from tilewright import te
from tilewright.ir import dtypes, scalar, semantics

_ARITHMETIC = ["add", "sub", "mul", "min", "max", "lt", "le", "eq", "ne", "truncmod"]
_INTEGER = ["floordiv", "mod", "truncdiv", "and", "or", "xor", "shl", "shr"]


def edge_values(dtype):
    if dtypes.is_float(dtype):
        return np.array([np.nan, np.inf, -np.inf, 0.0, 1.5, -2.5, 0.5, 3e9, -3e9, 1e30, 255.9, -1], dtype)
    if dtype == "bool":
        return np.array([True, False])
    info = np.iinfo(dtype)
    return np.array([info.min, info.max, 0, 1, 2, 7, 65, *([-1, -2, -7] if info.min else [])], dtype)


@pytest.mark.parametrize("dtype", [*dtypes.FLOATS, *dtypes.SIGNED, *dtypes.UNSIGNED])
def test_binary_operations(dtype):
    names = _ARITHMETIC + (["div"] if dtypes.is_float(dtype) else _INTEGER)
    a, b = (np.array(side, dtype) for side in zip(*itertools.product(edge_values(dtype), repeat=2), strict=True))
    A, B = te.placeholder(a.shape, dtype), te.placeholder(a.shape, dtype)
    outputs = te.compute(a.shape, lambda i: [scalar.binary(name, A[i], B[i]) for name in names])
    for schedule in (None, te.create_schedule(outputs)):  # In vectors, and one at a time.
        for name, result in zip(names, run([A, B, *outputs], [a, b], schedule), strict=True):
            np.testing.assert_array_equal(result, semantics.apply(name, result.dtype.name, a, b), name)


@pytest.mark.parametrize("dtype", dtypes.STORABLE)
def test_casts(dtype):
    a = edge_values(dtype)
    A = te.placeholder(a.shape, dtype)
    outputs = te.compute(a.shape, lambda i: [A[i].astype(other) for other in dtypes.STORABLE])
    for other, result in zip(dtypes.STORABLE, run([A, *outputs], [a]), strict=True):
        np.testing.assert_array_equal(result, semantics.apply("cast", other, a), other)
        np.testing.assert_array_equal(result, [scalar.const(item, dtype).astype(other).value for item in a], other)


def test_the_written_rules():
    def apply(name, *values, dtype="int32"):
        return semantics.apply(name, dtype, *(np.array(value, dtype) for value in values)).item()

    assert [apply(name, -7, 2) for name in ("floordiv", "mod", "truncdiv", "truncmod")] == [-4, 1, -3, -1]
    assert [apply(name, 5, 0) for name in ("floordiv", "mod", "truncdiv", "truncmod")] == [0, 0, 0, 0]
    assert math.isnan(apply("max", np.nan, 0, dtype="float32"))
    assert semantics.apply("cast", "int8", np.array([np.nan, 1e9, -1e9, -1.9])).tolist() == [0, 127, -128, -1]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("function", "exact"), [(te.exp, np.exp), (te.log, np.log), (te.tanh, np.tanh), (te.erf, np.vectorize(math.erf))]
)
def test_vector_math_is_within_its_stated_error(function, exact, target):
    sizes = np.concatenate([np.geomspace(1e-44, 3e38, 20_000), np.linspace(0, 90, 60_000), np.linspace(0.5, 2, 20_000)])
    x = np.concatenate([sizes, -sizes, [np.nan, np.inf, -np.inf]]).astype("float32")
    X = te.placeholder(x.shape)
    result = run([X, te.compute(x.shape, lambda i: function(X[i]))], [x], target=target)
    with np.errstate(all="ignore"):
        expected = exact(x.astype("float64"))
        expected = np.where(np.isinf(expected.astype("float32")), expected.astype("float32"), expected)
    np.testing.assert_allclose(result, expected, rtol=3e-7, atol=1.2e-38)
