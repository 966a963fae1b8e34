"""Tensors of narrow types. A node computes in the wide type.

Each narrow value has a wide twin. Nodes read the twin, so between a model's inputs and outputs the
narrow one is usually dead code. The twin of a float16 or bfloat16 result keeps all its float32 digits:
only a `Cast`, or storing the narrow value, rounds it.
"""

from collections.abc import Callable

import numpy as np

from tilewright.graph.builder import GraphBuilder, constant
from tilewright.graph.model import Value
from tilewright.ir import dtypes, narrow
from tilewright.ir.expr import Expr
from tilewright.ops.broadcast import elementwise


def _mapped(builder: GraphBuilder, function: Callable[[Expr], Expr], x: Value, name: str) -> Value:
    return builder.apply(name, "Cast", lambda tensor: elementwise(function, tensor, name="cast"), [x])[0]


def widened(builder: GraphBuilder, x: Value) -> Value:
    if x.dtype not in dtypes.NARROW:
        return x
    if ("wide", x) not in builder.notes:
        builder.notes["wide", x] = (
            constant(x.name, np.asarray(x.known).astype(dtypes.widen(x.dtype)))
            if x.is_constant and not x.is_parameter
            else _mapped(builder, narrow.widened, x, x.name)
        )
    return builder.notes["wide", x]


def narrowed(builder: GraphBuilder, x: Value, dtype: str, name: str) -> Value:
    """`x` as the narrow type `dtype`, which must hold all its numbers already."""
    if x.is_constant and not x.is_parameter:
        result = constant(name, np.asarray(x.known).astype(dtype))
    else:
        result = _mapped(builder, lambda value: narrow.encoded(value, dtype), x, name)
    builder.notes["wide", result] = x
    return result


def converted(builder: GraphBuilder, x: Value, dtype: str, name: str, saturate: bool = False) -> Value:
    if x.dtype == dtype:
        return x
    x = widened(builder, x)
    if dtype in dtypes.NARROW:
        return narrowed(builder, _mapped(builder, lambda v: narrow.rounded(v, dtype, saturate), x, name), dtype, name)
    return x if x.dtype == dtype else _mapped(builder, lambda value: value.astype(dtype), x, name)


def declared(builder: GraphBuilder, x: Value, dtype: str, name: str) -> Value:
    """The wide result `x` of a node whose output has the narrow type `dtype`."""
    result = converted(builder, x, dtype, name)
    if dtype in dtypes.HALVES:
        builder.notes["wide", result], builder.notes["unrounded", result] = x, True
    return result


def is_unrounded(builder: GraphBuilder, x: Value) -> bool:
    """Whether the twin of `x` may hold numbers that its type lacks."""
    return ("unrounded", x) in builder.notes
