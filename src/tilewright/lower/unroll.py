"""Writes out unrolled loops. Guards, table entries and accumulator slots then become constants."""

from dataclasses import replace

from tilewright.ir.expr import Var
from tilewright.ir.stmt import For, Let, Stmt, block, map_children, substitute_stmt, walk_stmts


def unroll_loops(stmt: Stmt) -> Stmt:
    if not isinstance(stmt, For) or stmt.kind != "unrolled":
        return map_children(stmt, unroll_loops)
    assert isinstance(stmt.var.size, int)
    bound = [node.var for node in walk_stmts(stmt.body) if isinstance(node, Let)]
    copies = []
    for step in range(stmt.var.size):
        fresh = {var: Var(var.name, dtype=var.dtype, lo=var.lo) for var in bound}
        copy = substitute_stmt(stmt.body, {stmt.var: step, **fresh})
        copies.append(unroll_loops(_rebind(copy, fresh) if fresh else copy))
    return block(copies)


def _rebind(stmt: Stmt, fresh: dict[Var, Var]) -> Stmt:
    if isinstance(stmt, Let):
        return replace(stmt, var=fresh.get(stmt.var, stmt.var))
    return map_children(stmt, lambda child: _rebind(child, fresh))
