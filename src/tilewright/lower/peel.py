"""Takes the last iterations out of an innermost loop, so that the others run with no branch.

for i in range(25):           ->   for i in range(24): whole(i)
    if i < 24: whole(i)            tail(24)
    else:      tail(i)
"""

from typing import TypeGuard

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Var
from tilewright.ir.stmt import NOTHING, For, If, Stmt, block, loop, map_children, substitute_stmt, walk_stmts
from tilewright.lower.tighten import iterations_while


def peel_tails(stmt: Stmt) -> Stmt:
    if not _is_serial(stmt) or any(map(_is_serial, walk_stmts(stmt.body))):
        return map_children(stmt, peel_tails)
    test = stmt.body
    if not isinstance(test, If) or test.otherwise is NOTHING:
        return stmt
    if (limit := iterations_while(test.condition, stmt.var)) is None:
        return stmt
    count = arith.maximum(arith.minimum(stmt.extent, limit), 0)

    def part(start: Expr, end: Expr, body: Stmt) -> Stmt:
        var = Var(stmt.var.name, end - start)
        return loop(var, "serial", substitute_stmt(body, {stmt.var: start + var}))

    return block([part(arith.index(0), count, test.then), part(count, stmt.extent, test.otherwise)])


def _is_serial(stmt: Stmt) -> TypeGuard[For]:
    return isinstance(stmt, For) and stmt.kind == "serial"
