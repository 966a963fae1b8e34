"""Puts a barrier between a write to shared memory and the reads of it, and between those and the next write.

Each goes as late and as far out as it can. After `sink_guards`, every thread reaches all such places.
"""

from dataclasses import replace

from tilewright.ir import scalar
from tilewright.ir.expr import Buffer, Expr
from tilewright.ir.rewrite import buffers_read
from tilewright.ir.stmt import (
    Barrier,
    Block,
    For,
    If,
    Launch,
    Let,
    Stmt,
    Store,
    all_exprs,
    block,
    branch,
    children,
    map_children,
    own_exprs,
    walk_stmts,
)

Accesses = frozenset[tuple[Buffer, bool]]  # Each says whether it is a write.
_ALWAYS = scalar.convert(True)


def place_barriers(launch: Launch) -> Launch:
    return replace(launch, body=_place(launch.body, frozenset())[0])


def straighten_barriers(stmt: Stmt, guard: Expr = _ALWAYS) -> Stmt:
    """Takes barriers out of branches, by guarding what lies between them, and ends each loop that has one with one."""
    if isinstance(stmt, Barrier):
        return stmt
    if isinstance(stmt, Let):
        return replace(stmt, value=scalar.select(guard, stmt.value, scalar.const(0, stmt.value.dtype)))
    if not any(isinstance(node, Barrier) for node in walk_stmts(stmt)):
        return branch(guard, stmt)
    if any(expr.reads for expr in own_exprs(stmt)):  # That may be safe only under the guard.
        return branch(guard, map_children(stmt, straighten_barriers))
    if isinstance(stmt, If):
        sides = zip(children(stmt), (stmt.condition, ~stmt.condition), strict=True)
        return block(straighten_barriers(side, guard & holds) for side, holds in sides)
    stmt = map_children(stmt, lambda child: straighten_barriers(child, guard))
    return replace(stmt, body=block([stmt.body, Barrier()])) if isinstance(stmt, For) else stmt


def _accesses(stmt: Stmt) -> Accesses:
    reads = [(buffer, False) for buffer in buffers_read(*all_exprs(stmt))]
    writes = [(node.buffer, True) for node in walk_stmts(stmt) if isinstance(node, Store)]
    return frozenset(access for access in reads + writes if access[0].scope == "shared")


def _conflict(earlier: Accesses, later: Accesses) -> bool:
    # Two writes never do: an element of a tile is always written by the same thread.
    return any((buffer, not writes) in earlier for buffer, writes in later)


def _place(stmt: Stmt, pending: Accesses) -> tuple[Stmt, Accesses]:
    """A statement with its barriers.

    `pending` are the accesses since the last barrier; the result has those after the statement.
    """
    if isinstance(stmt, Barrier):
        return stmt, frozenset()
    own = _accesses(stmt)
    if not _conflict(own, own) and not any(isinstance(node, Barrier) for node in walk_stmts(stmt)):
        return (block([Barrier(), stmt]), own) if _conflict(pending, own) else (stmt, pending | own)
    if isinstance(stmt, For):
        return _place_in_loop(stmt, pending)
    if isinstance(stmt, If):
        (then, one), (otherwise, other) = (_place(side, pending) for side in children(stmt))
        return branch(stmt.condition, then, otherwise), one | other
    parts = []
    for child in children(stmt):
        part, pending = _place(child, pending)
        parts.append(part)
    return (block(parts) if isinstance(stmt, Block) else map_children(stmt, lambda _: parts[0])), pending


def _place_in_loop(stmt: For, pending: Accesses) -> tuple[Stmt, Accesses]:
    # The next iteration writes the other half of a double buffer, so this one's reads are not in its way.
    halves = {
        (node.buffer, False)
        for node in walk_stmts(stmt)
        if isinstance(node, Store) and node.indices and node.indices[0] is stmt.var % 2
    }
    entry = pending
    while True:
        body, after = _place(stmt.body, entry)
        if after - halves <= entry:
            return For(stmt.var, stmt.kind, body), after if stmt.extent.lo >= 1 else after | pending
        entry |= after - halves
