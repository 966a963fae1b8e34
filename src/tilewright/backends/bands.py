"""Size classes. No one schedule suits both one row and thousands, so a model's kernel has a version for each class."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tilewright.analysis.work import typical
from tilewright.ir import arith
from tilewright.ir.expr import Size, Var
from tilewright.ir.rewrite import free_vars
from tilewright.tensor import Compute, Formula
from tilewright.tensor.core import tensors_read


class Band(NamedTuple):
    """From `least` to `most` rows. Unless some other number is expected, a version is scheduled for the `usual`."""

    least: int
    most: float
    usual: int

    def holds(self, rows: int) -> bool:
        return self.least <= rows <= self.most


ALL_SIZES = Band(0, math.inf, 1)


def rows_of(formula: Formula, sizes: Mapping[Var, int]) -> Size:
    """The rows of a kernel's result: how often it uses each weight or, if it has none, its open dimensions."""
    opened = arith.product(size for size in formula.outputs[0].shape if not isinstance(size, int))
    layers = [op for op in formula.ops if isinstance(op, Compute) and op.reduce_axis and not op.constant]
    if isinstance(opened, int) or not layers:
        return 1
    heaviest = max(layers, key=lambda op: typical(_terms_in(op), sizes))
    weights = [tensor.size for tensor in tensors_read(*heaviest.reduction.sources) if tensor.op.constant]  # type: ignore[union-attr]
    rows = arith.as_size(arith.floordiv(_terms_in(heaviest), weights[0])) if weights else 1
    return opened if isinstance(rows, int) or any(var.extent is not None for var in rows.vars) or rows.reads else rows


def _terms_in(op: Compute) -> Size:
    return arith.product(axis.size for axis in (*op.axis, *op.reduce_axis))


def sizes_for(rows: Size, band: Band, expected: Mapping[Var, int]) -> dict[Var, int] | None:
    """The `expected` sizes, scaled to give about the band's usual rows. None if they cannot be brought into it.

    A batch that is expected to be one grows only if nothing else can.
    """
    symbols = free_vars([rows])
    scaled = [symbol for symbol in symbols if expected[symbol] > 1] or symbols[:1]

    def at(doublings: float) -> dict[Var, int]:
        return {**expected, **{symbol: max(1, round(expected[symbol] * 2**doublings)) for symbol in scaled}}

    low, high = -24.0, 24.0
    while high - low > 0.05:
        middle = (low + high) / 2
        low, high = (middle, high) if typical(rows, at(middle)) < band.usual else (low, middle)
    return next((sizes for sizes in (at(high), at(low)) if band.holds(typical(rows, sizes))), None)
