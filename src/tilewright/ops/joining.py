"""Concatenation."""

from collections.abc import Callable, Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.requirements import require
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor, compute


def check_shapes(shapes: Sequence[Sequence[Size]], axis: int, check: Callable[..., None] = require) -> None:
    first = shapes[0]
    for shape in shapes:
        ranks = "the tensors to concatenate must have the same number of dimensions, but are {} and {}"
        check(len(shape) == len(first), ranks, first, shape)
        for dim, (a, b) in enumerate(zip(first, shape, strict=True)):
            if dim != axis and not arith.same(a, b):
                what = "the sizes of dimension {} of the tensors to concatenate must be equal, but are {} and {}"
                check(arith.index(a).equal(b), what, dim, a, b)


def concatenate(tensors: Sequence[Tensor], axis: int, length: Size | None = None) -> Tensor:
    """`length` is a symbol for the result's size along `axis`, if that has one."""
    check_shapes([tensor.shape for tensor in tensors], axis)
    starts: list[Size] = [0]
    for tensor in tensors:
        starts.append(starts[-1] + tensor.shape[axis])

    def element(i: Sequence[Expr], low: int, high: int) -> Expr:
        if high - low == 1:
            return tensors[low][replaced(i, axis, i[axis] - starts[low])]
        middle = (low + high) // 2
        return scalar.select(i[axis] < starts[middle], element(i, low, middle), element(i, middle, high))

    shape = replaced(tensors[0].shape, axis, starts[-1] if length is None else length)
    return compute(shape, lambda *i: element(i, 0, len(tensors)), "concat")
