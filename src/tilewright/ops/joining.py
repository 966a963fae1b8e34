"""Concatenation."""

from collections.abc import Sequence

from tilewright.ir import scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.requirements import require, require_same
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor, compute


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    first = tensors[0]
    for tensor in tensors:
        require(tensor.ndim == first.ndim, "the tensors to concatenate must have the same number of dimensions")
        for dim in set(range(first.ndim)) - {axis}:
            require_same(
                first.shape[dim], tensor.shape[dim], f"the sizes of dimension {dim} of the tensors to concatenate"
            )
    starts: list[Size] = [0]
    for tensor in tensors:
        starts.append(starts[-1] + tensor.shape[axis])

    def element(i: Sequence[Expr], low: int, high: int) -> Expr:
        if high - low == 1:
            return tensors[low][replaced(i, axis, i[axis] - starts[low])]
        middle = (low + high) // 2
        return scalar.select(i[axis] < starts[middle], element(i, low, middle), element(i, middle, high))

    return compute(replaced(first.shape, axis, starts[-1]), lambda *i: element(i, 0, len(tensors)), "concat")
