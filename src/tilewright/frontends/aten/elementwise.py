"""Arithmetic, logic and activations."""

import operator
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import Value
from tilewright.tensor import functions as f


@converts("add")
def _add(call: AtenNode, a: Any, b: Any, alpha: Any) -> Value:
    a, b = call.cast(a, call.dtype), call.cast(b, call.dtype)
    b = b if alpha == 1 else call.map(operator.mul, b, call.cast(alpha, call.dtype), op="Scale")
    return call.map(operator.add, a, b)


@converts("mul")
def _mul(call: AtenNode, a: Any, b: Any) -> Value:
    return call.map(operator.mul, call.cast(a, call.dtype), call.cast(b, call.dtype))


@converts("relu")
def _relu(call: AtenNode, x: Value) -> Value:
    return call.map(f.maximum, x, 0)
