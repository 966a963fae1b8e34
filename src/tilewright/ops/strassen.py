"""One level of Strassen's algorithm: seven half-size products in place of eight.

It rewrites any stage that has the structure of a large matrix product, whatever operator it came from. The sums of the
right factor, the weights, are made at compile time if those are constant. A row is paired with its neighbour, so that
the stage can still be computed by blocks of rows, and a column with the one half the width away. That mixes the two of
each pair, so the caller says where it is allowed.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.analysis.contraction import matrix_product
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Size, Var
from tilewright.ir.rewrite import substitute
from tilewright.ops.rewriting import as_sum_of_products, replace_sums
from tilewright.tensor import Compute, Formula, Operation, compute, table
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
    """A stage's sum over `depth` of `data * weight`. `batch` holds its axes other than the row and the column."""

    op: Compute
    data: Expr
    weight: Expr
    batch: Sequence[Var]
    row: Var
    column: Var
    depth: Var


def _as_product(op: Operation) -> _Product | None:
    total = as_sum_of_products(op)
    if total is None or total.where is not None or len(total.steps) != 1:
        return None
    if (found := matrix_product(total.op.axis, total.factors)) is None:
        return None
    (data,), (weight,), (depth,), column = found.left, found.right, total.steps, found.column
    row = [axis for axis in found.rows if axis in data.vars][-1]
    large = all(isinstance(side, int) and side >= _LEAST_SIDE and side % 2 == 0 for side in (column.size, depth.size))
    paired = isinstance(row.size, int) and (row.size % 2 == 0 or row.size > 32)
    rows = math.prod(int(max(1, arith.index(axis.size).lo)) for axis in found.rows)
    batch = [axis for axis in total.op.axis if axis is not row and axis is not column]
    return (
        _Product(total.op, data, weight, batch, row, column, depth)
        if large and paired and rows >= _LEAST_ROWS
        else None
    )


def _is_layer(product: _Product) -> bool:
    """Whether it multiplies a batch of matrices by one of constant weights, and does nothing else."""
    op, weight = product.op, product.weight
    plain = (
        len(op.body) == 1 and op.body[0] is op.reduction and isinstance(product.data, Load) and isinstance(weight, Load)
    )
    ordered = len(op.axis) >= 3 and op.axis[-2] is product.row and op.axis[-1] is product.column
    constant = all(tensor.op.constant for tensor in tensors_read(weight))
    return plain and ordered and constant and weight.vars == {product.column, product.depth}


def mixed_axes(formula: Formula) -> dict[Operation, tuple[Var, Var]]:
    """The stages that it could rewrite, each with the row and the column along which it would combine values."""
    return {op: (found.row, found.column) for op in formula.ops if (found := _as_product(op))}


def paired_axes(formula: Formula) -> dict[Operation, Var]:
    """A model's layers that it could rewrite, each with its row. The columns of constant weights hold no samples."""
    return {op: found.row for op in formula.ops if (found := _as_product(op)) and _is_layer(found)}


def _by_seven(product: _Product) -> Expr:
    """The product's sum, at its own axes."""
    batch, row, column = product.batch, product.row, product.column
    shared = [at for at, axis in enumerate(batch) if axis in product.weight.vars]  # Each has weights of its own.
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

    def weight_sum(p: Expr, *i: Expr) -> Expr:
        *place, step, j = i
        at = {batch[dim]: index for dim, index in zip(shared, place, strict=True)}
        value = substitute(product.weight, {**at, product.depth: u * half_depth + step, column: v * half_width + j})
        return reduce.sum(right[p, u, v] * value, [u, v])

    def half_product(p: Expr, *i: Expr) -> Expr:
        return reduce.sum(data[(p, *i[:-1], k)] * weights[(p, *(i[dim] for dim in shared), k, i[-1])], k)

    data = compute([*outer, half_depth], data_sum, "data_sums")
    weights = compute([7, *(batch[dim].size for dim in shared), half_depth, half_width], weight_sum, "weight_sums")
    products = compute([*outer, half_width], half_product, "products")
    part = products[(which, *batch, row // 2, column % half_width)]
    return reduce.sum(result[which, row % 2, column // half_width] * part, which)


def rewrite(formula: Formula, products: Collection[Operation]) -> Formula:
    """The same result, with the `products`, which are among those of `mixed_axes`, done by Strassen's algorithm."""

    def total_for(original: Operation, op: Compute) -> Expr | None:
        return _by_seven(found) if original in products and (found := _as_product(op)) else None

    return replace_sums(formula, total_for)
