"""Keeps every thread of a block on the same path wherever they work together.

A thread whose own element is past the end must still fetch its part of a shared tile, and reach every
barrier. So a guard that differs among threads moves inward, around everything but the producers:

    if i < n:                      ->   for k:
        for k:                              fill the shared tile
            fill the shared tile            if i < n: use it
            use it
"""

import itertools
from dataclasses import replace

from tilewright.errors import ScheduleError
from tilewright.ir import scalar
from tilewright.ir.expr import Expr
from tilewright.ir.rewrite import buffers_read
from tilewright.ir.stmt import (
    NOTHING,
    THREAD_KINDS,
    Block,
    For,
    If,
    Launch,
    Producer,
    Shuffle,
    Stmt,
    Store,
    allocated_in,
    block,
    branch,
    map_children,
    walk_stmts,
)


def _is_cooperative(stmt: Stmt) -> bool:
    """Whether it holds a producer that needs all the threads."""
    return any(
        isinstance(node, Shuffle) or (isinstance(node, Store) and node.buffer.scope == "shared")
        for producer in walk_stmts(stmt)
        if isinstance(producer, Producer)
        for node in walk_stmts(producer)
    )


def sink_guards(launch: Launch) -> Launch:
    threads = {var for kind, var in launch.indices.items() if kind in THREAD_KINDS}
    varying = threads | {node.var for node in walk_stmts(launch) if isinstance(node, For) and node.kind == "vthread"}
    on_chip = set(allocated_in(launch))

    def visit(stmt: Stmt, guards: tuple[Expr, ...]) -> Stmt:
        if isinstance(stmt, Producer):
            return replace(stmt, body=visit(stmt.body, ()))
        if not _is_cooperative(stmt):
            return branch(scalar.all_of(guards), stmt)
        if isinstance(stmt, For) and (stmt.extent.vars & threads or on_chip.intersection(buffers_read(stmt.extent))):
            raise ScheduleError(
                f"the threads of {launch.name!r} work together inside the loop {stmt.var.name!r}, but its extent "
                f"({stmt.extent}) may differ among them; place shared stages outside it"
            )
        if isinstance(stmt, If) and stmt.otherwise is NOTHING:
            parts = scalar.conjuncts(stmt.condition)
            sunk = tuple(part for part in parts if part.vars & varying)
            uniform = scalar.all_of(part for part in parts if not part.vars & varying)
            return branch(uniform, visit(stmt.then, guards + sunk))
        if isinstance(stmt, Block):  # Neighbours stay under one guard, since one may bind what the next uses.
            runs = itertools.groupby(stmt.stmts, lambda part: isinstance(part, Producer) or _is_cooperative(part))
            return block(visit(part, guards) for apart, run in runs for part in (run if apart else [block(run)]))
        return map_children(stmt, lambda child: visit(child, guards))

    return replace(launch, body=visit(launch.body, ()))
