"""Products of bytes, which processors add up four at a time."""

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Load

GROUP = 4


def byte_factors(node: Expr) -> list[Load] | None:
    """The two reads, if `node` is `int32(a) * int32(b)` of 8-bit integers."""
    if node.dtype != "int32" or not arith.is_op(node, "mul"):
        return None
    operands = [side.args[0] for side in node.args if arith.is_op(side, "cast")]
    reads = [read for read in operands if isinstance(read, Load) and read.dtype in ("int8", "uint8")]
    return reads if len(reads) == 2 else None
