"""Recognises contractions: matrix products, convolutions and whatever else has their structure.

    result[batch, rows, columns] = reduce over depth of  left[batch, rows, depth] . right[batch, depth, columns]

Each role is played by any number of axes. The axes may be a formula's own or the loops that a schedule has made of
them, so the rules of every back end and the rewrites into fast algorithms all ask here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Reduce, Var
from tilewright.tensor.reductions import is_sum


class _Varying(Protocol):
    @property
    def vars(self) -> frozenset[Var]: ...


_Operand = TypeVar("_Operand", bound=_Varying)


@dataclass(frozen=True, eq=False)
class Contraction(Generic[_Operand]):
    """A reduction's operands and spatial axes by role, as seen along `column`, which is one of the `columns`."""

    column: Var
    left: list[_Operand]  # The same for every `column`.
    right: list[_Operand]  # The same for every row.
    batch: list[Var]
    rows: list[Var]  # A product of a vector and a matrix has none.
    columns: list[Var]


def contractions_of(axes: Sequence[Var], operands: Sequence[_Operand]) -> Iterator[Contraction[_Operand]]:
    """Each way to see a reduction of `operands` as a contraction: one for each axis that only some of them vary along.

    The last of the spatial `axes` comes first.
    """
    for column in reversed(axes):
        left = [operand for operand in operands if column not in operand.vars]
        right = [operand for operand in operands if column in operand.vars]
        if left and right:
            in_left, in_right = (frozenset().union(*(operand.vars for operand in side)) for side in (left, right))
            batch = [axis for axis in axes if axis in in_left and axis in in_right]
            rows = [axis for axis in axes if axis not in in_right]
            columns = [axis for axis in axes if axis in in_right and axis not in in_left]
            yield Contraction(column, left, right, batch, rows, columns)


def matrix_product(axes: Sequence[Var], factors: Sequence[Expr]) -> Contraction[Expr] | None:
    """The contraction of two `factors`, if each has an axis of its own. The later of those axes is the column."""
    found = next(contractions_of(axes, factors), None)
    return found if found and not found.left[0].vars.isdisjoint(found.rows) else None


def summed_factors(reduction: Reduce | None, axes: Sequence[Var]) -> tuple[Expr, ...]:
    """The two factors, if `reduction` sums a product over ranges that are the same at every point of `axes`."""
    if reduction is None or not is_sum(reduction.reducer) or not arith.is_op(reduction.sources[0], "mul"):
        return ()
    bounds = [bound for pair in reduction.ranges for bound in pair]
    if any(bound.reads or not bound.vars.isdisjoint(axes) for bound in bounds):
        return ()
    return reduction.sources[0].args
