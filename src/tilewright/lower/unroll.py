"""Writes out unrolled loops. Guards, table entries and accumulator slots then become constants."""

from collections.abc import Callable
from dataclasses import replace

from tilewright.ir.expr import Var
from tilewright.ir.rewrite import loads
from tilewright.ir.stmt import For, Launch, Let, Stmt, all_exprs, block, map_children, substitute_stmt, walk_stmts


def unroll_tables(launch: Launch) -> Launch:
    """Unrolls the loops that index a table, whose zeros must vanish. A GPU's own compiler writes out the rest."""

    def indexes_table(loop: For) -> bool:
        return any(read.buffer.table is not None and loop.var in read.vars for read in loads(*all_exprs(loop.body)))

    return replace(launch, body=unroll_loops(launch.body, indexes_table))


def unroll_loops(stmt: Stmt, wanted: Callable[[For], bool] = lambda loop: True) -> Stmt:
    if not isinstance(stmt, For) or stmt.kind != "unrolled" or not wanted(stmt):
        return map_children(stmt, lambda child: unroll_loops(child, wanted))
    assert isinstance(stmt.var.size, int)
    bound = [node.var for node in walk_stmts(stmt.body) if isinstance(node, Let)]
    copies = []
    for step in range(stmt.var.size):
        fresh = {var: Var(var.name, dtype=var.dtype, lo=var.lo) for var in bound}
        copy = substitute_stmt(stmt.body, {stmt.var: step, **fresh})
        copies.append(unroll_loops(_rebind(copy, fresh) if fresh else copy, wanted))
    return block(copies)


def _rebind(stmt: Stmt, fresh: dict[Var, Var]) -> Stmt:
    if isinstance(stmt, Let):
        return replace(stmt, var=fresh.get(stmt.var, stmt.var))
    return map_children(stmt, lambda child: _rebind(child, fresh))
