"""Interleaves virtual threads: their loop moves innermost, and each gets its own copy of what it writes.

    for v in vthread(2):         ->   a[2]
        a[1]                          for k:
        for k:                            for v in unrolled(2): a[v] += x[v, k] * y[k]
            a[0] += x[v, k] * y[k]

Whatever does not depend on the virtual thread is done once for all of them.
"""

from collections.abc import Iterator
from dataclasses import replace

from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.rewrite import buffers_read
from tilewright.ir.stmt import (
    Allocate,
    Block,
    For,
    Launch,
    Let,
    Stmt,
    Store,
    all_exprs,
    allocated_in,
    children,
    map_children,
    own_exprs,
    relocate,
    walk_stmts,
)


def interleave_virtual_threads(launch: Launch) -> Launch:
    def visit(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, visit)
        return _interleave(stmt.var, stmt.body) if isinstance(stmt, For) and stmt.kind == "vthread" else stmt

    return replace(launch, body=visit(launch.body))


def _written(stmt: Stmt) -> set[Buffer]:
    return {node.buffer for node in walk_stmts(stmt) if isinstance(node, Store)}


def _interleave(var: Var, body: Stmt) -> Stmt:
    private: set[Buffer] = set()

    def vary(exprs: list[Expr] | tuple[Expr, ...]) -> bool:
        return any(var in expr.vars for expr in exprs) or not private.isdisjoint(buffers_read(*exprs))

    def is_repeated_whole(stmt: Stmt) -> bool:
        indivisible = (
            isinstance(stmt, Store)
            or (isinstance(stmt, For) and stmt.kind == "vectorized")
            or (isinstance(stmt, Block) and any(isinstance(part, Let) for part in stmt.stmts))
        )
        return vary(all_exprs(stmt)) or bool(private & _written(stmt)) if indivisible else vary(own_exprs(stmt))

    def repeated(stmt: Stmt) -> Iterator[Stmt]:
        yield from [stmt] if is_repeated_whole(stmt) else (part for child in children(stmt) for part in repeated(child))

    on_chip = set(allocated_in(body))
    while more := {buffer for stmt in repeated(body) for buffer in _written(stmt)} & on_chip - private:
        private |= more
    copies = {buffer: Buffer(buffer.name, [var.size, *buffer.shape], buffer.dtype, buffer.scope) for buffer in private}

    def sink(stmt: Stmt) -> Stmt:
        return For(var, "unrolled", stmt) if is_repeated_whole(stmt) else map_children(stmt, sink)

    def declare(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, declare)
        return Allocate(copies.get(stmt.buffer, stmt.buffer), stmt.body) if isinstance(stmt, Allocate) else stmt

    return declare(relocate(sink(body), lambda b, at: (copies[b], (var, *at)) if b in copies else (b, at)))
