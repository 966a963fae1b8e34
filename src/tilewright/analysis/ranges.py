"""What a formula itself says about the sizes of its values, whatever the data."""

import math
from collections.abc import Callable, Sequence

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Const, Expr, Load, Op
from tilewright.tensor import Compute, Tensor


def _clipping(value: Expr) -> Callable[[Sequence[float]], float] | None:
    """`min` or `max`, if `value` is that of its last two arguments, and would not pass on a NaN."""
    if arith.is_op(value, "select") and arith.is_op(value.args[0], "lt") and isinstance(value.args[2], Const):
        test, x, bound = value.args
        return min if test.args == (x, bound) else max if test.args == (bound, x) else None
    if isinstance(value, Op) and dtypes.is_integer(value.dtype):
        return {"min": min, "max": max}.get(value.name)
    return None


def clipped_range(value: Expr) -> tuple[float, float]:
    """The least and greatest that a value can be, going by how it is clipped. Finite bounds rule out a NaN."""
    if isinstance(value, Const) and not math.isnan(value.value):
        return value.value, value.value
    if (pick := _clipping(value)) is not None:
        lows, highs = zip(*map(clipped_range, value.args[-2:]), strict=True)
        return pick(lows), pick(highs)
    if arith.is_op(value, "cast") and dtypes.is_integer(value.dtype) and dtypes.is_integer(value.args[0].dtype):
        (low, high), (least, most) = clipped_range(value.args[0]), dtypes.limits(value.dtype)
        return (low, high) if least <= low and high <= most else (least, most)
    if dtypes.is_integer(value.dtype) and (arith.is_op(value, "add") or arith.is_op(value, "sub")):
        (a, b), (least, most) = map(clipped_range, value.args), dtypes.limits(value.dtype)
        low, high = (a[0] + b[0], a[1] + b[1]) if arith.is_op(value, "add") else (a[0] - b[1], a[1] - b[0])
        return (low, high) if least <= low and high <= most else (least, most)
    return dtypes.limits(value.dtype) if dtypes.is_integer(value.dtype) else (-math.inf, math.inf)


def may_exceed(value: Expr, limit: int) -> bool:
    """False if an integer is clipped to ±`limit`, be it before any number of stages that only move and pad it."""
    pending, seen = [value], set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if arith.is_op(node, "select"):
            pending += node.args[1:]
        elif isinstance(node, Load) and isinstance(source := node.buffer, Tensor) and isinstance(source.op, Compute):
            pending.append(source.op.body[source.op.outputs.index(source)])
        elif max(map(abs, clipped_range(node))) > limit:
            return True
    return False
