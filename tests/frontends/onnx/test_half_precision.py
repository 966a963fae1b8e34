"""Between float16 or bfloat16 nodes a result keeps its float32 digits, unless a Cast takes them away."""

import ml_dtypes
import numpy as np
import pytest
from support.models import parse

import tilewright as tw

HALVES = pytest.mark.parametrize(
    ("name", "code", "dtype"), [("float16", 10, "e"), ("bfloat16", 16, ml_dtypes.bfloat16)]
)


@pytest.mark.parametrize("opt_level", [0, 3])
def test_a_layer_norm_that_is_spelled_out(opt_level):
    text = """(float16[1, 4] x) => (y) {
        mean = ReduceMean(x) centred = Sub(x, mean) squares = Mul(centred, centred) turned = Transpose(squares)
        variance = ReduceMean(turned) deviation = Sqrt(variance) y = Div(centred, deviation)
    }"""
    y = tw.compile(parse(text), opt_level=opt_level)(np.array([[700, 1, -2, 3]], "e"))
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, [[1.732, -0.576, -0.586, -0.570]], atol=1e-3)


@HALVES
@pytest.mark.parametrize(
    ("between", "rounds"),
    [
        ("b = Identity(a)", False),
        ("b = Concat<axis=0>(a)", False),
        ("b = Gather(a, order)", False),
        ("b = Cast<to={}>(a)", True),
        ("wide = Cast<to=1>(a) b = Cast<to={}>(wide)", True),
    ],
)
def test_only_a_cast_rounds(name, code, dtype, between, rounds):
    text = f"({name}[2] x) => (y, b) {{ a = Add(x, big) {between.format(code)} y = Sub(b, big) }}"
    x, big = np.array([1, 3], dtype), np.array(8192, dtype)
    y, stored = tw.compile(parse(text, big=big, order=np.arange(2)))(x)
    assert y.tolist() == ([0, 0] if rounds else [1, 3])
    assert stored.tolist() == [8192, 8192]


@HALVES
def test_a_result_is_rounded_to_nearest_after_a_view(name, code, dtype, rng):
    model = tw.compile(parse(f"({name}[9, 11] x) => (y) {{ a = Mul(x, x) y = Transpose(a) }}"))
    x = rng.standard_normal((9, 11)).astype(dtype)
    np.testing.assert_array_equal(model(x), np.square(x.astype("f")).T.astype(dtype))
