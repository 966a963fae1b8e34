"""Keeps a quantised value in its 32-bit lane where a kernel goes on to compute with it, as a residual block does.

    int32(uint8(bits(x + ROUNDER) + zero))   ->   bits(x + ROUNDER) + (zero - bits(ROUNDER))

That holds where `x` is clipped so that the result fits. Packing lanes into bytes and back would take six instructions.
"""

import numpy as np

from tilewright.analysis.ranges import clipped_range
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Const, Expr
from tilewright.ir.stmt import Stmt, rewrite_exprs

_ROUNDER_BITS = int(np.float32(dtypes.ROUNDER).view(np.int32))


def _split_constant(total: Expr) -> tuple[Expr, float]:
    if arith.is_op(total, "add") and isinstance(total.args[1], Const):
        return total.args[0], total.args[1].value
    return total, 0


def _without_round_trip(node: Expr) -> Expr | None:
    if not (
        arith.is_op(node, "cast") and node.dtype in ("int16", "int32") and arith.is_op(byte := node.args[0], "cast")
    ):
        return None
    bits, zero = _split_constant(byte.args[0])
    if byte.dtype not in ("uint8", "int8") or not arith.is_op(bits, "reinterpret") or bits.dtype != "int32":
        return None
    x, rounder = _split_constant(bits.args[0])
    (low, high), (least, most) = clipped_range(x), dtypes.limits(byte.dtype)
    fits = x.dtype == "float32" and rounder == dtypes.ROUNDER and least <= low + zero and high + zero <= most
    return (bits + (int(zero) - _ROUNDER_BITS)).astype(node.dtype) if fits else None


def skip_round_trips(stmt: Stmt) -> Stmt:
    return rewrite_exprs(stmt, _without_round_trip)
