"""Wraps a statement in loops, with each guard as far out as it can go."""

from collections.abc import Callable, Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr
from tilewright.ir.prove import prove
from tilewright.ir.stmt import For, Stmt, branch
from tilewright.lower.tree import Loop

Decorator = Callable[[Loop, Stmt], Stmt]


def is_tile_loop(loop: Loop) -> bool:
    return not loop.iterates or loop.kind in ("unrolled", "vectorized")


def wrap(loops: Sequence[Loop], guards: Sequence[Expr], body: Stmt, decorate: Decorator | None = None) -> Stmt:
    """A body inside its loops and guards. `decorate` adds to the body of each loop, inside its guards."""
    pending = list(dict.fromkeys(guards))
    for loop in reversed(loops):
        if decorate:
            body = decorate(loop, body)
        if loop.iterates:
            here = [guard for guard in pending if loop.var in guard.vars]
            pending = [guard for guard in pending if loop.var not in guard.vars]
            body = For(loop.var, loop.kind, branch(scalar.all_of(here), body))
    return branch(scalar.all_of(pending), body)


def divide_guards(guards: Sequence[Expr], inner: Sequence[Loop]) -> tuple[list[Expr], list[Expr]]:
    """The guards to test outside the `inner` loops, and those to test inside.

    The outer ones include "some iteration passes", so that an empty tile is skipped whole.
    """
    variables = {loop.var for loop in inner if not loop.is_bound}
    outside = [guard for guard in guards if guard.vars.isdisjoint(variables)]
    inside = [guard for guard in guards if not guard.vars.isdisjoint(variables)]
    for guard in inside:
        if (x := arith.negative_part(guard)) is not None:
            varying, fixed = arith.split_by_vars(x, variables)
            if abs(varying.lo) < float("inf") and not prove(entry := fixed + int(varying.lo) < 0):
                outside.append(entry)
    return outside, inside
