"""Brings together the stores of a short unrolled loop that fill the gaps between each other's lanes.

    for c in unrolled(2):                     for i in vectorized(8):
        for i in vectorized(8):          ->       y[2 * i] = x[0, i]
            y[2 * i + c] = x[c, i]                y[2 * i + 1] = x[1, i]

The code generator makes one shuffle and one store of those.
"""

from tilewright.ir import arith
from tilewright.ir.rewrite import loads
from tilewright.ir.stmt import For, Stmt, Store, block, map_children, substitute_stmt


def interleave_stores(stmt: Stmt) -> Stmt:
    match stmt:
        case For(part, "unrolled", For(lane, "vectorized", Store(buffer, indices, value) as store)):
            strides = [arith.stride(buffer.offset(indices), var) for var in (part, lane)]
            is_own = any(read.buffer is buffer for read in loads(value, *indices))
            if all(isinstance(stride, int) for stride in strides) and strides == [1, part.size] and not is_own:
                copies = (substitute_stmt(store, {part: at}) for at in range(int(part.hi) + 1))
                return For(lane, "vectorized", block(copies))
    return map_children(stmt, interleave_stores)
