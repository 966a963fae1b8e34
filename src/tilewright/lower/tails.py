"""Separates full tiles from tails and borders, so that the common case has no conditions in it.

A condition inside a tile has a part that the tile's loops vary and a part that is fixed outside it.
Testing the fixed part once chooses a version of the tile:

    for i in unrolled(6):          ->   if j < 8:  for i in unrolled(6): ...
        if 6 * j + i < 50: ...          else:      for i in unrolled(6): if i < 2: ...
"""

import math
from dataclasses import dataclass

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Var
from tilewright.ir.rewrite import walk
from tilewright.ir.stmt import Allocate, For, If, Stmt, all_exprs, branch, map_children, substitute_stmt, walk_stmts

_MAX_EXACT_TAILS = 2  # Versions of a tile for one guard; beyond that a single one keeps the guard.
_MAX_NESTED_GUARDS = 2


@dataclass(frozen=True, eq=False)
class _Condition:
    """The guard `varying + fixed < 0`."""

    node: Expr
    varying: Expr
    fixed: Expr

    @property
    def always(self) -> Expr:
        return self.fixed + int(self.varying.hi) < 0

    def tail_values(self) -> range:
        """The values of `fixed` at which the condition holds in only part of the tile."""
        terms, constant = arith.terms_of(self.fixed)
        step = math.gcd(*terms.values())
        least = int(max(-self.varying.hi, self.fixed.lo))
        return range(least + (constant - least) % step, int(min(-self.varying.lo - 1, self.fixed.hi)) + 1, step)


def specialise_tiles(stmt: Stmt, settled: frozenset[Expr] = frozenset()) -> Stmt:
    if _is_tile_loop(stmt) or (isinstance(stmt, Allocate) and stmt.buffer.scope == "register"):
        return _specialise(stmt, settled, _MAX_NESTED_GUARDS)
    return map_children(stmt, lambda child: specialise_tiles(child, settled))


def _is_tile_loop(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind in ("unrolled", "vectorized")


def _conditions(tile: Stmt, settled: frozenset[Expr]) -> tuple[list[_Condition], list[_Condition]]:
    """The guards of statements, and the conditions within values, that a test outside could decide."""
    loops = [stmt for stmt in walk_stmts(tile) if isinstance(stmt, For)]
    inside: set[Var] = {stmt.var for stmt in loops}
    serial = {stmt.var for stmt in loops if not _is_tile_loop(stmt)}
    tests = [stmt.condition for stmt in walk_stmts(tile) if isinstance(stmt, If)]
    choices = [node.args[0] for node in walk(*all_exprs(tile)) if arith.is_op(node, "select")]

    def parse(conditions: list[Expr]) -> list[_Condition]:
        found = []
        for node in dict.fromkeys(part for condition in conditions for part in scalar.conjuncts(condition)):
            x = arith.negative_part(node)
            if x is not None and not x.reads and node not in settled:
                varying, fixed = arith.split_by_vars(x, inside)
                if varying.vars and fixed.vars and math.isfinite(varying.hi - varying.lo):
                    found.append(_Condition(node, varying, fixed))
        return found

    return [guard for guard in parse(tests) if guard.node.vars.isdisjoint(serial)], parse(choices)


def _specialise(tile: Stmt, settled: frozenset[Expr], budget: int) -> Stmt:
    guards, choices = _conditions(tile, settled)
    exact = next((guard for guard in guards if len(guard.tail_values()) <= _MAX_EXACT_TAILS), None) if budget else None
    if exact is not None:

        def version(condition: Expr | bool) -> Stmt:
            return _specialise(substitute_stmt(tile, {exact.node: scalar.convert(condition)}), settled, budget - 1)

        # The cases in order of growing `fixed`; the last one that can happen needs no test.
        limits = [-int(exact.varying.hi) - 1, *exact.tail_values(), math.inf]
        forms: list[Expr | bool] = [True, *(exact.varying + value < 0 for value in exact.tail_values()), False]
        cases = [(limit, form) for limit, form in zip(limits, forms, strict=True) if limit >= exact.fixed.lo]
        final = next(at for at, (limit, _) in enumerate(cases) if limit >= exact.fixed.hi)
        result = version(cases[final][1])
        for limit, form in reversed(cases[:final]):
            result = branch(exact.fixed <= int(limit), version(form), result)
        return result

    conditions = guards + choices
    settled = settled.union(condition.node for condition in conditions)

    def descend(stmt: Stmt) -> Stmt:
        return map_children(stmt, lambda child: specialise_tiles(child, settled))

    decidable = [condition for condition in conditions if not scalar.is_const(condition.always, 0)]
    if not decidable:
        return descend(tile)
    interior = substitute_stmt(tile, {condition.node: scalar.convert(True) for condition in decidable})
    return branch(scalar.all_of(condition.always for condition in decidable), descend(interior), descend(tile))
