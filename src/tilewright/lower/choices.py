"""Turns a choice between a vector's sources into branches, so that it reads only those that it overlaps.

vectorized i:                            ->   vectorized i:
    y[j + i] = a[j + i] if j + i < n              if j < n: if j + i < n: y[j + i] = a[j + i]
               else b[j + i - n]                  if j + 15 >= n: if j + i >= n: y[j + i] = b[j + i - n]
"""

from dataclasses import replace

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Var
from tilewright.ir.rewrite import at_step
from tilewright.ir.stmt import NOTHING, For, If, Stmt, Store, block, branch, map_children, rewrite_exprs

_FEW_SOURCES = 6  # As many masked reads cost less than the branches would.
_MAX_LEVELS = 10


def decide_by_whole_vectors(stmt: Stmt) -> Stmt:
    """Where two sources meet only between vectors, the first lane chooses for all, however deep in a value."""
    if not (isinstance(stmt, For) and stmt.kind == "vectorized"):
        return map_children(stmt, decide_by_whole_vectors)
    lane = stmt.var

    def by_first_lane(node: Expr) -> Expr | None:
        if not _is_boundary(node, lane) or not (node.args[1].reads and node.args[2].reads):
            return None
        first, last = (at_step(node.args[0].args[0], lane, step) for step in (0, int(lane.hi)))
        span = arith.as_size(last - first)
        is_aligned = isinstance(span, int) and arith.same((first + min(span, 0)) % (abs(span) + 1), 0)
        return scalar.select(first < 0, *node.args[1:]) if is_aligned else None

    return rewrite_exprs(stmt, by_first_lane)


def branch_wide_choices(stmt: Stmt, lane: Var | None = None) -> Stmt:
    store, guards = stmt, []
    if isinstance(stmt, If) and stmt.otherwise is NOTHING:
        store, guards = stmt.then, scalar.conjuncts(stmt.condition)
    if (
        isinstance(store, Store)
        and lane is not None
        and _is_wide(store.value, lane)
        and all(_is_monotonic(guard, lane) for guard in guards)
    ):
        return _branched(store, lane, guards)
    inner = stmt.var if isinstance(stmt, For) and stmt.kind == "vectorized" else lane
    return map_children(stmt, lambda child: branch_wide_choices(child, inner))


def _is_monotonic(condition: Expr, lane: Var) -> bool:
    """Whether it changes once at most along the vector."""
    x = arith.negative_part(condition)
    return x is not None and not x.reads and isinstance(arith.stride(x, lane), int)


def _is_boundary(value: Expr, lane: Var) -> bool:
    is_choice = arith.is_op(value, "select") and value.reads
    return is_choice and lane in value.args[0].vars and _is_monotonic(value.args[0], lane)


def _is_wide(value: Expr, lane: Var) -> bool:
    """Whether it is a shallow tree of choices between many sources."""
    level, sources = [value], 0
    if not _is_boundary(value, lane):
        return False
    for _ in range(_MAX_LEVELS):
        sources += sum(node.reads and not _is_boundary(node, lane) for node in level)
        level = [side for node in level if _is_boundary(node, lane) for side in node.args[1:]]
    return not level and sources > _FEW_SOURCES


def _extremes(condition: Expr, lane: Var) -> tuple[Expr, Expr]:
    """Whether a monotonic condition holds in some lane, and whether in every one."""
    first, last = (at_step(condition.args[0], lane, step) for step in (0, int(lane.hi)))
    return (first < 0, last < 0) if (last - first).lo >= 0 else (last < 0, first < 0)


def _branched(store: Store, lane: Var, path: list[Expr]) -> Stmt:
    """`store` in the lanes where all of `path` holds."""
    if not _is_boundary(store.value, lane):
        in_every_lane = scalar.all_of(_extremes(condition, lane)[1] for condition in path)
        return branch(in_every_lane, store, branch(scalar.all_of(path), store))  # Masks are slow.
    test, *sides = store.value.args
    return block(
        branch(_extremes(holds, lane)[0], _branched(replace(store, value=side), lane, [*path, holds]))
        for holds, side in zip((test, ~test), sides, strict=True)
    )
