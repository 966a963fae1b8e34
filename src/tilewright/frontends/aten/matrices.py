"""Matrix products."""

import operator
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts, example_of, name_of
from tilewright.frontends.aten.elementwise import scaled
from tilewright.graph.model import Value
from tilewright.ir import arith
from tilewright.ir.expr import Size
from tilewright.ops import matrices


@converts("mv", "dot")
def product(call: AtenNode, a: Value, b: Value) -> Value:
    return call.apply(matrices.matmul, a, b, op="MatMul")


def _leading_sizes(call: AtenNode) -> list[Size]:
    """The sizes that tracing flattened into the first of a product's, as the view that follows it tells."""
    shape = call.shape
    for user in call.node.users:
        is_view = hasattr(user.target, "_schema") and name_of(user.target) in ("view", "reshape", "_unsafe_view")
        if is_view and all(map(call.symbols.knows, example_of(user).shape)):
            viewed, kept = call.shape_of(example_of(user)), len(shape) - 1
            if len(viewed) > len(shape) and arith.same_shape(viewed[-kept:], shape[1:]):
                return viewed[:-kept]
    return shape[:1]


@converts("mm.default", "bmm.default", "_int_mm")
def _matmul(call: AtenNode, a: Value, b: Value) -> Value:
    """It is computed in the shape that its readers see, which lets them fuse with it at any sizes."""
    leading = _leading_sizes(call)
    b = call.reshaped(b, [*leading, *b.shape[1:]]) if b.ndim > 2 else b
    return product(call, call.reshaped(a, [*leading, *a.shape[1:]]), b)


@converts("addmm.default", "baddbmm.default", "addmv")
def _add_product(call: AtenNode, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    is_shared = b.ndim > 1 and bias.ndim < a.ndim
    result = scaled(call, (_matmul if is_shared else product)(call, a, b), alpha)
    return result if beta == 0 else call.map(operator.add, result, scaled(call, bias, beta), op="Add")
