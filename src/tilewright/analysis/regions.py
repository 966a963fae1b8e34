"""Which part of a tensor a set of reads touches while some loops run and the others stand still."""

import functools
import math
from collections.abc import Sequence, Set
from dataclasses import dataclass

from tilewright.ir import arith
from tilewright.ir.expr import Affine, Const, Expr, Op, Size, Var
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import substituter

_NARROW = 256  # A bare interval any wider, such as that of an int32, says less than the dimension does.


@dataclass(frozen=True, eq=False)
class Span:
    """The positions from `first` to `last`. Their number is at most `size`, which depends on no loop."""

    first: Expr
    last: Expr
    size: Size
    stops_early: bool = False  # Whether it takes room for a whole dimension, of which often much less is needed.

    @property
    def count(self) -> Size:
        return arith.minimum(self.last - self.first + 1, self.size) if self.stops_early else self.size


def whole(size: Size) -> Span:
    return Span(arith.index(0), arith.index(size - 1), size)


def span_of(positions: Sequence[Expr], running: Set[Var], size: Size) -> Span:
    """Covers every one of `positions`, in a dimension of `size`, as the `running` loops vary."""
    found = [_bound(position, running) for position in positions]
    spans = [span for span in found if span is not None]
    if not spans or len(spans) < len(found):
        return whole(size)
    first = functools.reduce(arith.minimum, [span.first for span in spans])
    last = functools.reduce(arith.maximum, [span.last for span in spans])
    count = last - first + 1
    if _depends_on_loops(count):
        counts = [span.first - first + span.size for span in spans]
        count = functools.reduce(arith.maximum, counts)
    if _depends_on_loops(count) and math.isfinite(count.hi):
        count = arith.index(int(count.hi))
    if _depends_on_loops(count) or prove(count >= size):
        return Span(first, last, size, stops_early=True) if _is_open_tail(first, last, size) else whole(size)
    return Span(first, last, arith.as_size(count))


def guarded_span(positions: Sequence[Expr], running: Set[Var], size: Size, guards: Sequence[Expr]) -> Span:
    """Like `span_of`, for reads that happen only where the `guards` hold, as those of loops that overshoot do."""
    best = span_of(positions, running, size)
    used = frozenset().union(*(position.vars for position in positions))
    for excess in map(arith.negative_part, guards):
        if excess is None or not excess.vars <= running & used:
            continue
        terms, constant = arith.terms_of(excess)
        unit = next((atom for atom, c in terms.items() if c == 1 and isinstance(atom, Var)), None)
        if unit is None or constant >= 0 or excess.lo < constant:
            continue
        # One variable takes the place of the sum that the guard limits.
        unsplit = Var("unsplit", -constant)
        restate = substituter({unit: unsplit + constant - (excess - unit)})
        span = span_of(list(map(restate, positions)), {*running, unsplit}, size)
        best = span if prove(arith.index(span.size) < best.size) else best
    return best


def upper_bound(node: Expr, running: Set[Var]) -> Expr | None:
    """The most that `node` can be as the `running` loops vary, if that is known."""
    span = _bound(node, running)
    return None if span is None else span.last


def _depends_on_loops(node: Expr) -> bool:
    return node.reads or any(var.extent is not None for var in node.vars)


def _is_open_tail(first: Expr, last: Expr, size: Size) -> bool:
    """Whether a span is the start of a dimension of fixed size, as far as an open size reaches into it."""
    is_open = any(var.extent is None for var in last.vars)
    return isinstance(size, int) and arith.same(first, 0) and is_open and not last.reads and last.hi < size


def _bound(node: Expr, running: Set[Var]) -> Span | None:
    """The span of one position, if it is known. Its size may still depend on loops."""
    if not node.reads and node.vars.isdisjoint(running):
        return Span(node, node, 1)
    span = _bound_by_structure(node, running)
    if span is None and node.hi - node.lo < _NARROW:
        return Span(arith.index(int(node.lo)), arith.index(int(node.hi)), int(node.hi - node.lo) + 1)
    return span


def _bound_by_structure(node: Expr, running: Set[Var]) -> Span | None:
    if isinstance(node, Var):
        top = _bound(arith.index(node.size - 1), running)
        return top and whole(top.last + 1)
    if isinstance(node, Op) and node.name == "mod":
        divisor = node.args[1]
        return whole(divisor) if divisor.lo >= 0 and not divisor.reads and divisor.vars.isdisjoint(running) else None
    if not isinstance(node, Affine) and not (isinstance(node, Op) and node.name in ("mul", "floordiv", "min", "max")):
        return None
    parts = [span for arg in node.args if (span := _bound(arg, running))]
    if len(parts) < len(node.args):
        return None
    if isinstance(node, Affine):
        weighted = list(zip(parts, node.coefficients, strict=True))
        return Span(
            arith.linear([(part.first if c > 0 else part.last, c) for part, c in weighted], node.constant),
            arith.linear([(part.last if c > 0 else part.first, c) for part, c in weighted], node.constant),
            arith.linear([(part.size - 1, abs(c)) for part, c in weighted], 1),
        )
    a, b = parts[0], parts[-1]
    if node.name == "mul":
        if any(arg.lo < 0 for arg in node.args):
            return None
        first = arith.index(arith.product(part.first for part in parts))
        last = arith.index(arith.product(part.last for part in parts))
        return Span(first, last, last - first + 1)
    if node.name == "floordiv":
        if b.first is not b.last or b.first.lo < 0:
            return None
        d = b.first
        return Span(a.first // d, a.last // d, arith.ceildiv(a.size - 1, d) + 1 if isinstance(d, Const) else a.size)
    pick = arith.minimum if node.name == "min" else arith.maximum
    return Span(pick(a.first, b.first), pick(a.last, b.last), arith.maximum(a.size, b.size))
