"""One level of Strassen's algorithm: seven half-size products in place of eight.

It rewrites any stage that has the structure of a product with constant weights, whatever operator it
came from. The weights' sums are made at compile time. A row is paired with its neighbour, so that the
stage can still be computed by blocks of rows. That mixes the two, so the caller says where it is allowed.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Reduce, Size, Var
from tilewright.ir.rewrite import rewriter, substitute
from tilewright.tensor import Compute, Formula, Operation, Tensor, compute, table
from tilewright.tensor import reductions as reduce
from tilewright.tensor.core import tensors_read

# For each of the seven products, its coefficient of each quarter of the left, the right and the result.
_LEFT, _RIGHT, _RESULT = np.array([
    [(1, 0, 0, 1), (1, 0, 0, 1), (1, 0, 0, 1)],
    [(0, 0, 1, 1), (1, 0, 0, 0), (0, 0, 1, -1)],
    [(1, 0, 0, 0), (0, 1, 0, -1), (0, 1, 0, 1)],
    [(0, 0, 0, 1), (-1, 0, 1, 0), (1, 0, 1, 0)],
    [(1, 1, 0, 0), (0, 0, 0, 1), (-1, 1, 0, 0)],
    [(-1, 0, 1, 0), (1, 1, 0, 0), (0, 0, 0, 1)],
    [(0, 1, 0, -1), (0, 0, 1, 1), (1, 0, 0, 0)],
], np.float32).reshape(7, 3, 2, 2).swapaxes(0, 1)  # fmt: skip
# In smaller products the additions, or reading 7/4 as many weights, cost more than the eighth product did.
_LEAST_ROWS, _LEAST_SIDE = 96, 256


@dataclass(frozen=True)
class _Product:
    """`op` is the sum over `depth` of `data * weight`. Its last two axes are the row and the column."""

    op: Compute
    data: Expr
    weight: Expr
    depth: Var


def _is_weight(read: Expr) -> bool:
    return all(tensor.op.constant for tensor in tensors_read(read))


def _as_product(op: object) -> _Product | None:
    if not isinstance(op, Compute) or op.constant or len(op.axis) < 3 or len(op.body) > 1:
        return None
    total = op.body[0]
    if not isinstance(total, Reduce) or not reduce.is_sum(total.reducer) or total.dtype != "float32":
        return None
    if not all(arith.same(start, 0) and extent.lo == extent.hi for start, extent in total.ranges):
        return None
    deep = [axis for axis in total.axes if not arith.same(axis.size, 1)]
    source = substitute(total.sources[0], {axis: 0 for axis in total.axes if arith.same(axis.size, 1)})
    if len(deep) != 1 or not arith.is_op(source, "mul") or not all(isinstance(side, Load) for side in source.args):
        return None
    data, weight = sorted(source.args, key=_is_weight)
    *_, row, column = op.axis
    if not _is_weight(weight) or weight.vars != {column, deep[0]} or column in data.vars:
        return None
    sides, rows = (column.size, deep[0].size), math.prod(int(max(1, arith.index(a.size).lo)) for a in op.axis[:-1])
    large = all(isinstance(side, int) and side >= _LEAST_SIDE and side % 2 == 0 for side in sides)
    paired = isinstance(row.size, int) and (row.size % 2 == 0 or row.size > 32)
    return _Product(op, data, weight, deep[0]) if large and paired and rows >= _LEAST_ROWS else None


def paired_axes(formula: Formula) -> dict[Operation, Var]:
    """The stages that it could rewrite, each with the axis along which it would combine values."""
    return {found.op: found.op.axis[-2] for op in formula.ops if (found := _as_product(op))}


def _by_seven(product: _Product) -> Tensor:
    *batch, row, column = product.op.axis
    pairs, half_depth, half_width = arith.ceildiv(row.size, 2), product.depth.size // 2, column.size // 2
    outer: list[Size] = [7, *(axis.size for axis in batch), pairs]
    left, right, result = (table(matrix, name="strassen") for matrix in (_LEFT, _RIGHT, _RESULT))
    u, v = reduce.reduce_axis((0, 2), "u"), reduce.reduce_axis((0, 2), "v")
    k, which = reduce.reduce_axis((0, half_depth), "k"), reduce.reduce_axis((0, 7), "product")

    def data_sum(p: Expr, *i: Expr) -> Expr:
        *place, pair, step = i
        at = {**dict(zip(batch, place, strict=True)), row: 2 * pair + u, product.depth: v * half_depth + step}
        value = scalar.select(at[row] < row.size, substitute(product.data, at), 0)
        return reduce.sum(left[p, u, v] * value, [u, v])

    def weight_sum(p: Expr, step: Expr, j: Expr) -> Expr:
        value = substitute(product.weight, {product.depth: u * half_depth + step, column: v * half_width + j})
        return reduce.sum(right[p, u, v] * value, [u, v])

    data = compute([*outer, half_depth], data_sum, "data_sums")
    weights = compute([7, half_depth, half_width], weight_sum, "weight_sums")
    products = compute(
        [*outer, half_width], lambda p, *i: reduce.sum(data[(p, *i[:-1], k)] * weights[p, k, i[-1]], k), "products"
    )

    def element(*i: Expr) -> Expr:
        *place, r, j = i
        part = products[(which, *place, r // 2, j % half_width)]
        return reduce.sum(result[which, r % 2, j // half_width] * part, which)

    return compute(product.op.outputs[0].shape, element, product.op.name)


def rewrite(formula: Formula, products: Collection[Operation]) -> Formula:
    """The same result, with the `products`, which are among those of `paired_axes`, done by Strassen's algorithm."""
    replaced: dict[object, Tensor] = {}
    redirect = rewriter(
        lambda node: replaced[node.buffer][node.args] if isinstance(node, Load) and node.buffer in replaced else None
    )
    for op in formula.ops:
        if isinstance(op, Compute):
            stale = any(tensor in replaced for tensor in op.input_tensors)
            current = Compute(op.name, op.axis, list(map(redirect, op.body)), op.tag) if stale else op
            found = _as_product(current) if op in products else None
            outputs: Sequence[Tensor] = [_by_seven(found)] if found else current.outputs
            replaced.update((old, new) for old, new in zip(op.outputs, outputs, strict=True) if new is not old)
    return Formula([replaced.get(tensor, tensor) for tensor in formula.arguments])
