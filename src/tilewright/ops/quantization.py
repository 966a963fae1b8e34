"""Linear quantisation: a real number is `(integer - zero point) * scale`."""

from tilewright.intrinsics.bytes import GROUP
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import maximum, minimum


def to_integer(x: Expr, zero: Expr, dtype: str) -> Expr:
    """`round(x) + zero`, saturated to a `dtype` of at most 16 bits. NaN gives the least value."""
    low, high = (scalar.cast(int(limit) - zero, "float32") for limit in dtypes.limits(dtype))
    x = scalar.select(x > low, x, low)
    x = scalar.select(x < high, x, high)
    return (scalar.reinterpret(x + dtypes.ROUNDER, "int32") + zero).astype(dtypes.widen(dtype))


def in_whole_words(x: Tensor, axis: int, groups: int = 1) -> Tensor:
    """With zeros after each group along `axis`, up to the multiple of four that dot-product instructions take."""
    depth = arith.as_size(arith.floordiv(x.shape[axis], groups))
    if arith.same(arith.mod(depth, GROUP), 0):
        return x
    padded = arith.ceildiv(depth, GROUP) * GROUP

    def element(*i: Expr) -> Expr:
        group, at = (0, i[axis]) if groups == 1 else (i[axis] // padded, i[axis] % padded)
        return scalar.select(at < depth, x[replaced(i, axis, group * depth + at)], 0)

    return compute(replaced(x.shape, axis, padded * groups), element, "whole_words")


def fitted_parameters(x: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and uint8 zero point whose range just holds zero and all of `x`."""
    rows = range(x.ndim)[-1:]
    low, high = (reduce_axes(x, rows, False, reducer, "row_bound") for reducer in (reduce.min, reduce.max))
    low = reduce_axes(low, range(low.ndim), False, lambda value, over: minimum(reduce.min(value, over), 0), "low")
    high = reduce_axes(high, range(high.ndim), False, lambda value, over: maximum(reduce.max(value, over), 0), "high")
    scale = compute([], lambda: scalar.select(high[()] > low[()], (high[()] - low[()]) / 255, 1.0), "scale")
    return scale, compute([], lambda: to_integer(-low[()] / scale[()], scalar.const(0, "int32"), "uint8"), "zero")
