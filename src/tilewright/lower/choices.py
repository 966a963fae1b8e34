"""Turns a wide choice between a vector's sources into branches, so that it reads only those that it overlaps.

vectorized i:                            ->   vectorized i:
    y[j + i] = a[j + i] if j + i < n              if j < n: if j + i < n: y[j + i] = a[j + i]
               else b[j + i - n]                  if j + 15 >= n: if j + i >= n: y[j + i] = b[j + i - n]
"""

from dataclasses import replace

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Var
from tilewright.ir.rewrite import at_step
from tilewright.ir.stmt import For, Stmt, Store, block, branch, map_children

_FEW_SOURCES = 6  # As many masked reads cost less than the branches would.
_MAX_LEVELS = 10


def branch_wide_choices(stmt: Stmt, lane: Var | None = None) -> Stmt:
    if isinstance(stmt, Store) and lane is not None and _is_wide(stmt.value, lane):
        return _branched(stmt, lane)
    inner = stmt.var if isinstance(stmt, For) and stmt.kind == "vectorized" else lane
    return map_children(stmt, lambda child: branch_wide_choices(child, inner))


def _is_boundary(value: Expr, lane: Var) -> bool:
    """Whether it chooses by a condition that changes once at most along the vector."""
    x = arith.negative_part(value.args[0]) if arith.is_op(value, "select") and value.reads else None
    return x is not None and not x.reads and lane in x.vars and arith.stride(x, lane) is not None


def _is_wide(value: Expr, lane: Var) -> bool:
    """Whether it is a shallow tree of choices between many sources."""
    level, sources = [value], 0
    for _ in range(_MAX_LEVELS):
        sources += sum(node.reads and not _is_boundary(node, lane) for node in level)
        level = [side for node in level if _is_boundary(node, lane) for side in node.args[1:]]
    return not level and sources > _FEW_SOURCES


def _branched(store: Store, lane: Var) -> Stmt:
    if not _is_boundary(store.value, lane):
        return store
    test, *sides = store.value.args
    return block(
        branch(
            at_step(holds, lane, 0) | at_step(holds, lane, int(lane.hi)),
            branch(holds, _branched(replace(store, value=side), lane)),
        )
        for holds, side in zip((test, ~test), sides, strict=True)
    )
