"""Turns a guard on a serial loop into a smaller extent.

for i in range(4):            ->   for i in range(min(4, n - 4 * j)):
    if 4 * j + i < n: ...              ...
"""

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ir.stmt import NOTHING, For, If, Stmt, branch, loop, map_children, substitute_stmt


def iterations_while(guard: Expr, var: Var) -> Size | None:
    """The value of `var` from which on `guard` fails, if it is an upper limit of it. That may be negative."""
    x = arith.negative_part(guard)
    step = None if x is None or x.reads else arith.stride(x, var)
    return arith.ceildiv(var * step - x, step) if x is not None and isinstance(step, int) and step > 0 else None


def tighten_loops(stmt: Stmt) -> Stmt:
    stmt = map_children(stmt, tighten_loops)
    if not isinstance(stmt, For) or stmt.kind not in ("serial", "parallel"):
        return stmt
    if not isinstance(stmt.body, If) or stmt.body.otherwise is not NOTHING:
        return stmt
    extent, kept = stmt.extent, []
    for guard in scalar.conjuncts(stmt.body.condition):
        if (count := iterations_while(guard, stmt.var)) is not None:
            extent = arith.minimum(extent, count)
        else:
            kept.append(guard)
    body = branch(scalar.all_of(kept), stmt.body.then)
    if extent is stmt.extent:
        return For(stmt.var, stmt.kind, body)
    var = Var(stmt.var.name, extent)
    return loop(var, stmt.kind, substitute_stmt(body, {stmt.var: var}))
