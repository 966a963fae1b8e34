"""What a formula itself says about the sizes of its values, whatever the data."""

import math
from collections.abc import Callable, Mapping, Sequence

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Const, Expr, Load, Op
from tilewright.ir.rewrite import postorder
from tilewright.tensor import Compute, Tensor

_Range = tuple[float, float]


def _clipping(value: Expr) -> Callable[[Sequence[float]], float] | None:
    """`min` or `max`, if `value` is that of its last two arguments, and would not pass on a NaN."""
    if arith.is_op(value, "select") and arith.is_op(value.args[0], "lt") and isinstance(value.args[2], Const):
        test, x, bound = value.args
        return min if test.args == (x, bound) else max if test.args == (bound, x) else None
    if isinstance(value, Op) and dtypes.is_integer(value.dtype):
        return {"min": min, "max": max}.get(value.name)
    return None


def _follows_from_arguments(value: Expr) -> bool:
    is_arithmetic = isinstance(value, Op) and value.name in ("cast", "add", "sub")
    return _clipping(value) is not None or (
        is_arithmetic and all(dtypes.is_integer(node.dtype) for node in (value, *value.args))
    )


def _range_of(value: Expr, known: Mapping[Expr, _Range]) -> _Range:
    if isinstance(value, Const) and not math.isnan(value.value):
        return value.value, value.value
    least, most = dtypes.limits(value.dtype) if dtypes.is_integer(value.dtype) else (-math.inf, math.inf)
    if not _follows_from_arguments(value):
        return least, most
    lows, highs = zip(*(known[argument] for argument in value.args[-2:]), strict=True)
    if (pick := _clipping(value)) is not None:
        return pick(lows), pick(highs)
    low, high = (lows[0] - highs[1], highs[0] - lows[1]) if arith.is_op(value, "sub") else (sum(lows), sum(highs))
    return (low, high) if least <= low and high <= most else (least, most)  # Otherwise it may wrap.


def clipped_range(value: Expr) -> _Range:
    """The least and greatest that a value can be, going by how it is clipped. Finite bounds rule out a NaN."""
    known: dict[Expr, _Range] = {}
    for node in postorder(value, known.__contains__, lambda node: not _follows_from_arguments(node)):
        known[node] = _range_of(node, known)
    return known[value]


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
