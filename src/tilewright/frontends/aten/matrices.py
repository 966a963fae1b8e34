"""Matrix products."""

import operator
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import Value
from tilewright.ops import matrices


@converts("mm.default", "bmm.default")
def _matmul(call: AtenNode, a: Value, b: Value) -> Value:
    return call.apply(matrices.matmul, a, b, op="MatMul")


@converts("addmm.default")
def _addmm(call: AtenNode, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    def scaled(x: Value, factor: Any) -> Value:
        return x if factor == 1 else call.map(operator.mul, x, call.cast(factor, x.dtype), op="Scale")

    product = scaled(_matmul(call, a, b), alpha)
    return product if beta == 0 else call.map(operator.add, product, scaled(bias, beta), op="Add")
