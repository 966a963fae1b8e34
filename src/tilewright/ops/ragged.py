"""Sequences of tensors, packed as `values`, all their elements in a row, and `shapes`, a row of sizes for each.

A row of `shapes` is filled up with -1.
"""

import functools
import operator
from collections.abc import Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce

MAX_RANK = 8


def locate(shapes: Tensor, position: Size) -> Tensor:
    """How many elements come before the tensor at `position`."""
    earlier = reduce.reduce_axis((0, shapes.shape[0]), "earlier")
    size = functools.reduce(operator.mul, (abs(shapes[earlier, dim]) for dim in range(MAX_RANK)))
    return compute([], lambda: reduce.sum(size, earlier, where=earlier < position), "offset")


def all_fit(shapes: Tensor, pattern: Sequence[Size | None]) -> Tensor:
    """Whether every tensor has the shape `pattern`, in which None is any size."""
    row, padded = reduce.reduce_axis((0, shapes.shape[0]), "row"), [*pattern, *[-1] * (MAX_RANK - len(pattern))]
    fits = scalar.all_of(
        shapes[row, dim] >= 0 if size is None else shapes[row, dim].equal(scalar.cast(size, "int64"))
        for dim, size in enumerate(padded)
    )
    return compute([], lambda: reduce.min(fits, row), "all_fit")


def concatenate(values: Tensor, ends: Tensor, shape: Sequence[Size], axis: int) -> Tensor:
    """The tensors joined along `axis` into `shape`. `ends` says where along it each one ends."""
    which = reduce.reduce_axis((0, ends.shape[0]), "which")
    starts = compute([shape[axis]], lambda p: reduce.max(ends[which], which, where=ends[which] <= p, init=0), "starts")
    stops = compute([shape[axis]], lambda p: reduce.min(ends[which], which, where=ends[which] > p), "stops")
    others = arith.product(replaced(shape, axis))

    def element(*i: Expr) -> Expr:
        start, stop = (scalar.subscript(bounds[i[axis]]) for bounds in (starts, stops))
        return values[
            start * others + arith.ravel(replaced(i, axis, i[axis] - start), replaced(shape, axis, stop - start))
        ]

    return compute(shape, element, "concat")
