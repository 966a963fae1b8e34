"""Keeps every read inside its tensor.

A read that is not proved in range gets a guard. If the index is plain arithmetic, the guard gives
zero; if it comes from data, the guard fails the run.
"""

import functools

from tilewright.ir import arith, scalar
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Expr, Fail, Load, Reduce, Var
from tilewright.ir.message import Message
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import Recursion, each, run_recursion, with_args
from tilewright.tensor import Compute

_MAX_FACTS = 32  # The innermost conditions around a read, which its proof may use.


@functools.lru_cache(maxsize=1024)
def guard_reads(op: Compute) -> tuple[tuple[Expr, ...], list[str]]:
    """The body of `op` with guards added, and a description of each read that may give zero."""
    overruns: dict[str, None] = {}
    done: dict[tuple[int, ...], Expr] = {}

    def visit(node: Expr, facts: tuple[Expr, ...]) -> Recursion[Expr]:
        never_runs = any(
            var.extent is not None and var.extent.hi <= 0 for var in (*op.axis, *getattr(node, "axes", ()))
        )
        if not node.reads or never_runs:
            return node
        facts = facts[-_MAX_FACTS:]
        key = (node.serial, *(fact.serial for fact in facts))
        if key not in done:
            done[key] = yield from guarded(node, facts)
        return done[key]

    def guarded(node: Expr, facts: tuple[Expr, ...]) -> Recursion[Expr]:
        if arith.is_op(node, "select"):
            test, then, otherwise = node.args
            return scalar.select(
                (yield visit(test, facts)),
                (yield visit(then, facts + _facts(test, True))),
                (yield visit(otherwise, facts + _facts(test, False))),
            )
        # A reduction runs before the conditions around it are looked at.
        result = with_args(
            node, (yield from each(visit(arg, () if isinstance(node, Reduce) else facts) for arg in node.args))
        )
        if not isinstance(node, Load):
            return result
        for dim, (position, size) in enumerate(zip(node.args, node.buffer.shape, strict=True)):
            safe_position = yield visit(position, facts)
            unproved = [
                check(safe_position)
                for check in (lambda x: x >= 0, lambda x, size=size: x < size)
                if not prove(check(position), facts)
            ]
            if not unproved:
                continue
            outside: Expr = scalar.const(0, node.dtype)
            if depends_on_data(position):
                text = "an index is out of range for dimension {} of {}, whose size is {}: it is {}"
                outside = Fail(Message.of(text, dim, repr(node.buffer.name), size, safe_position), node.dtype)
            else:
                overruns[f"{op.name!r} may read outside its input at {node}"] = None
            result = scalar.select(scalar.all_of(unproved), result, outside)
        return result

    return tuple(run_recursion(visit(value, ())) for value in op.body), list(overruns)


def _facts(test: Expr, holds: bool) -> tuple[Expr, ...]:
    """The index inequalities that follow from `test` being true, or false."""
    if arith.is_op(test, "and" if holds else "or"):
        return _facts(test.args[0], holds) + _facts(test.args[1], holds)
    if arith.is_op(test, "not"):
        return _facts(test.args[0], not holds)
    if arith.negative_part(test) is not None:
        return (test if holds else ~test,)
    if arith.is_op(test, "eq") and test.args[0].dtype == INDEX:
        gap = test.args[0] - test.args[1]
        if holds:
            return gap <= 0, gap >= 0
        return (gap > 0,) if gap.lo >= 0 else (gap < 0,) if gap.hi <= 0 else ()
    return ()


def depends_on_data(position: Expr) -> bool:
    return position.reads or any(_range_reads(var) for var in position.vars)


def _range_reads(var: Var) -> bool:
    return var.extent is not None and (var.start.reads or var.extent.reads)
