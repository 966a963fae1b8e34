"""Takes the last iterations out of an innermost loop, so that the others run with no branch.

for i in range(25):           ->   for i in range(24): whole(i)
    if i < 24: whole(i)            tail(24)
    else:      tail(i)
"""

from typing import TypeGuard

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Var
from tilewright.ir.stmt import NOTHING, For, If, Stmt, block, loop, map_children, substitute_stmt, walk_stmts


def peel_tails(stmt: Stmt) -> Stmt:
    if not _is_serial(stmt) or any(map(_is_serial, walk_stmts(stmt.body))):
        return map_children(stmt, peel_tails)
    test = stmt.body
    x = arith.negative_part(test.condition) if isinstance(test, If) and test.otherwise is not NOTHING else None
    step = None if x is None or x.reads else arith.stride(x, stmt.var)
    if x is None or not isinstance(test, If) or not isinstance(step, int) or step <= 0:
        return stmt
    count = arith.maximum(arith.minimum(stmt.extent, arith.ceildiv(stmt.var * step - x, step)), 0)

    def part(start: Expr, end: Expr, body: Stmt) -> Stmt:
        var = Var(stmt.var.name, end - start)
        return loop(var, "serial", substitute_stmt(body, {stmt.var: start + var}))

    return block([part(arith.index(0), count, test.then), part(count, stmt.extent, test.otherwise)])


def _is_serial(stmt: Stmt) -> TypeGuard[For]:
    return isinstance(stmt, For) and stmt.kind == "serial"
