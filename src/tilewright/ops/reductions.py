"""Reductions over whole axes, and the normalisations made of them."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops.broadcast import elementwise
from tilewright.tensor import Tensor, compute, functions
from tilewright.tensor import reductions as reduce


def reduce_axes(
    x: Tensor, axes: Collection[int], keep: bool, body: Callable[[Expr, list], Any], name: str = "reduce"
) -> Tensor:
    """`body(element, reduction axes)` gives each result. With `keep`, the reduced axes stay, with size one."""
    over = {dim: reduce.reduce_axis((0, x.shape[dim]), f"r{dim}") for dim in sorted(axes)}
    kept = [dim for dim in range(x.ndim) if keep or dim not in over]

    def element(*i: Expr) -> Expr:
        position = dict(zip(kept, i, strict=True)) | over
        return body(x[[position[dim] for dim in range(x.ndim)]], list(over.values()))

    return compute([1 if dim in over else x.shape[dim] for dim in kept], element, name)


def mean(x: Tensor, axes: Collection[int], keep: bool = True) -> Tensor:
    count = scalar.cast(arith.product(x.shape[dim] for dim in axes), x.dtype)
    return reduce_axes(x, axes, keep, lambda value, over: functions.div(reduce.sum(value, over), count), "mean")


@functools.cache
def first_extreme(kind: str) -> Callable[..., Any]:
    """Reduces (position, value) to the least position of the "max" or "min". NaN beats every number."""

    def combine(a: Sequence[Expr], b: Sequence[Expr]) -> tuple[Expr, Expr]:
        a_nan, b_nan = functions.isnan(a[1]), functions.isnan(b[1])
        ahead = (a[1] > b[1] if kind == "max" else a[1] < b[1]) | (a_nan & ~b_nan)
        wins = ahead | ((a[1].equal(b[1]) | (a_nan & b_nan)) & (a[0] < b[0]))
        return scalar.select(wins, a[0], b[0]), scalar.select(wins, a[1], b[1])

    def identity(position: str, value: str) -> tuple[Expr, Expr]:
        return functions.max_value(position), scalar.const(dtypes.limits(value)[kind == "min"], value)

    return reduce.comm_reducer(combine, identity, f"arg{kind}")


def arg_extreme(x: Tensor, kind: str, axis: int, keep: bool, last: bool = False) -> Tensor:
    sign = -1 if last else 1
    return reduce_axes(
        x,
        [axis],
        keep,
        lambda value, over: first_extreme(kind)(((over[0] * sign).astype("int64"), value), over)[0] * sign,
        f"arg{kind}",
    )


def _below_maximum(x: Tensor, axes: Collection[int]) -> Tensor:
    return elementwise(
        lambda value, top: value - top, x, reduce_axes(x, axes, True, reduce.max, "row_max"), name="shifted"
    )


def softmax(x: Tensor, axes: Collection[int]) -> Tensor:
    powers = elementwise(functions.exp, _below_maximum(x, axes), name="exp")
    share = reduce_axes(powers, axes, True, lambda value, over: 1.0 / reduce.sum(value, over), "row_scale")
    return elementwise(lambda value, scale: value * scale, powers, share, name="softmax")


def _finite_maximum(x: Tensor, axes: Collection[int]) -> Tensor:
    least = functions.min_value(x.dtype)
    return reduce_axes(x, axes, True, lambda value, over: functions.maximum(reduce.max(value, over), least), "row_max")


def masked_softmax(x: Tensor, axes: Collection[int]) -> Tensor:
    """As `softmax`, but a row that is all minus infinity gives zeros."""
    powers = elementwise(lambda value, top: functions.exp(value - top), x, _finite_maximum(x, axes), name="exp")
    # Any other row holds a term of one.
    share = reduce_axes(
        powers, axes, True, lambda v, over: 1.0 / functions.maximum(reduce.sum(v, over), 1), "row_scale"
    )
    return elementwise(lambda value, scale: value * scale, powers, share, name="softmax")


def softmax_offset(x: Tensor, axes: Collection[int]) -> Tensor:
    """For each row, the number whose subtraction makes `exp` give its `masked_softmax`."""
    top = _finite_maximum(x, axes)
    powers = elementwise(lambda value, largest: functions.exp(value - largest), x, top, name="exp")
    totals = reduce_axes(powers, axes, True, reduce.sum, "row_total")
    return elementwise(
        lambda total, largest: scalar.select(total.equal(0), 0, largest + functions.log(total)), totals, top, name="log"
    )


def log_of_summed_powers(x: Tensor, axes: Collection[int], keep: bool) -> Tensor:
    """`log(sum(exp(x)))`. A term of exactly one is kept out of the sum, where it would swamp the small ones."""
    ones = reduce_axes(x, axes, keep, lambda value, over: reduce.sum(value.equal(0).astype(x.dtype), over), "ones")
    others = elementwise(lambda value: scalar.select(value.equal(0), 0, functions.exp(value)), x, name="exp")

    def logarithm(count: Expr, rest: Expr) -> Expr:
        return scalar.select(count > 0, scalar.call("log1p", count - 1 + rest), functions.log(rest))

    return elementwise(logarithm, ones, reduce_axes(others, axes, keep, reduce.sum, "row_total"), name="log")


def log_softmax(x: Tensor, axes: Collection[int]) -> Tensor:
    shifted = _below_maximum(x, axes)
    total = log_of_summed_powers(shifted, axes, True)
    return elementwise(lambda value, offset: value - offset, shifted, total, name="log_softmax")


def standardise(x: Tensor, axes: Collection[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`(x - mean) / deviation`, the mean, and one over the deviation.

    The variance is taken about the mean, in a second pass: the one-pass form cancels badly.
    """
    centre = mean(x, axes)
    centred = elementwise(lambda value, middle: value - middle, x, centre, name="centred")
    variance = mean(elementwise(lambda value: value * value, centred, name="square"), axes)
    inverse = elementwise(lambda value: functions.rsqrt(value + epsilon), variance, name="inverse_deviation")
    return elementwise(lambda value, scale: value * scale, centred, inverse, name="standardised"), centre, inverse
