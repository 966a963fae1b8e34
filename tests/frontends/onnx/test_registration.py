"""The built-in converters are a fixed table, which users' operators stand in front of."""

import numpy as np
import pytest
from support.models import parse

import tilewright as tw
from tilewright import te
from tilewright.frontends import custom
from tilewright.frontends.onnx.builtin import CONVERTERS, table_of
from tilewright.frontends.onnx.converter import converts


def test_declaring_or_registering_an_operator_leaves_the_built_in_table_alone():
    before, model, x = dict(CONVERTERS), parse("(float[3] x) => (y) { y = Neg(x) }"), np.float32([1, 2, 3])
    converts("Neg")(lambda call: call[0])
    assert tw.compile(model)(x).tolist() == [-1, -2, -3]
    tw.onnx_operator("Neg")(lambda t: te.compute(t.shape, lambda i: t[i] * 5))
    try:
        assert tw.compile(model)(x).tolist() == [5, 10, 15]
    finally:
        del custom.OPERATORS["", "Neg"]
    assert before == CONVERTERS
    assert tw.compile(model)(x).tolist() == [-1, -2, -3]
    with pytest.raises(TypeError):
        CONVERTERS["", "Neg"] = None


def test_two_converters_of_one_operator_are_refused():
    with pytest.raises(ValueError, match=r"Neg.*two converters"):
        table_of([CONVERTERS["", "Neg"], converts("Neg")(lambda call: call[0])])
