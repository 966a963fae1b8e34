"""Keeps the expressions of sizes small, however deep the graph that computes them."""

from tilewright.frontends.onnx.converter import OnnxNode
from tilewright.graph.model import DefineSize, Value
from tilewright.graph.parameters import elements
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size, Var
from tilewright.tensor import compute

MAX_SYMBOLS = 8  # In one dimension.
_MAX_DIMENSION_DEPTH = 10
_MAX_ELEMENT_DEPTH = 32  # No kernel loops over these, so they may be larger.
_MAX_BREADTH = 128


def _exceeds(root: Expr, depth: int) -> bool:
    level = {root}
    for _ in range(depth):
        level = {arg for node in level for arg in node.args}
        if len(level) > _MAX_BREADTH:
            return True
    return bool(level)


def named(call: OnnxNode, size: Size, symbols: int = MAX_SYMBOLS) -> Size:
    """`size`, or a symbol for it if it is deep or has more `symbols`."""
    if isinstance(size, int) or (len(size.vars) <= symbols and not _exceeds(size, _MAX_DIMENSION_DEPTH)):
        return size
    builder = call.builder
    if ("dimension", size) not in builder.notes:
        symbol = builder.notes["dimension", size] = Var(builder.new_symbol().name, lo=max(size.lo, 0))
        builder.graph.nodes.append(DefineSize(call.name, [], [], symbol, size))
    return builder.notes["dimension", size]


def bounded(call: OnnxNode, x: Value) -> Value:
    """`x` with symbols for its large dimensions. If its elements are large expressions, a kernel computes them."""
    if not x.is_computed:
        is_large = not x.is_constant and any(_exceeds(item, _MAX_ELEMENT_DEPTH) for item in elements(x).flat)
        return call.builder.fresh_copy(x) if is_large else x
    shape = [named(call, size) for size in x.shape]
    if arith.same_shape(shape, x.shape):
        return x
    return call.apply(lambda t: compute(shape, lambda *i: t[i], "renamed"), x, op="Reshape")
