"""Generated code, the constant folder and the written rules agree, at the edges above all."""

import functools
import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from support.kernels import TARGETS, edge_values, run

import tilewright as tw
from tilewright import te
from tilewright.ir import dtypes, scalar, semantics

_ARITHMETIC = ["add", "sub", "mul", "min", "max", "lt", "le", "eq", "ne", "truncmod"]
_INTEGER = ["floordiv", "mod", "truncdiv", "and", "or", "xor", "shl", "shr"]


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
    ("function", "exact"),
    [
        (te.exp, np.exp),
        (te.log, np.log),
        (functools.partial(scalar.call, "log1p"), np.log1p),
        (te.tanh, np.tanh),
        (te.erf, np.vectorize(math.erf)),
    ],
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


def assert_same_numbers(result, expected):
    assert result.dtype == expected.dtype
    result, expected = result.astype("float64"), expected.astype("float64")
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


def converted(array, dtype):
    A = te.placeholder(array.shape, array.dtype)
    result = np.empty(array.shape, dtype)
    tw.build([A, te.compute(array.shape, lambda i: A[i].astype(dtype))])(array, result)
    return result


@pytest.mark.parametrize("dtype", dtypes.NARROW)
@np.errstate(all="ignore")
def test_narrow_types_convert_as_ml_dtypes_does(dtype):
    is_float = dtype in dtypes.NARROW_FLOATS
    bits = (ml_dtypes.finfo if is_float else ml_dtypes.iinfo)(dtype).bits
    every = np.arange(2**bits).astype(dtypes.carrier(dtype)).view(dtype)
    wide = every.astype(dtypes.widen(dtype))
    assert_same_numbers(converted(every, wide.dtype), wide)
    if is_float:
        ties = np.sort(wide)[:-1] / 2 + np.sort(wide)[1:] / 2
        beyond = dtypes.limits(dtype)[1] * np.linspace(1, 1.3, 2000)
        wide = np.hstack([wide, ties, *(np.nextafter(ties, end) for end in (-np.inf, np.inf)), beyond, -beyond, np.inf])
    source = wide.astype("float32") if is_float else np.arange(-20, 20, dtype="int32")
    assert_same_numbers(converted(source, dtype), source.astype(dtype))
    inside = np.linspace(*dtypes.limits(dtype), 50).astype("float32")
    assert_same_numbers(converted(inside, dtype), inside.astype(dtype))


def test_a_double_is_rounded_to_float16_once():
    near_ties = (1 + 2.0**-11) + np.array([-(2.0**-40), 0, 2.0**-40])
    assert converted(near_ties, "float16").tolist() == [1, 1, 1 + 2.0**-10]


def test_arithmetic_on_float16_rounds_each_result(rng):
    a, b = rng.standard_normal((2, 100)).astype("float16")
    A, B, result = te.placeholder(a.shape, "float16"), te.placeholder(a.shape, "float16"), np.empty_like(a)
    tw.build([A, B, te.compute(a.shape, lambda i: te.max(-A[i] * B[i] + 0.1, A[i]))])(a, b, result)
    assert_same_numbers(result, np.maximum(-a * b + np.float16(0.1), a))
