"""Linear quantisation: a real number is `(integer - zero point) * scale`."""

from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops.reductions import reduce_axes
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import maximum, minimum


def to_integer(x: Expr, zero: Expr, dtype: str) -> Expr:
    """`round(x) + zero`, saturated to a `dtype` of at most 16 bits. NaN gives the least value."""
    low, high = (scalar.cast(int(limit) - zero, "float32") for limit in dtypes.limits(dtype))
    x = scalar.select(x > low, x, low)
    x = scalar.select(x < high, x, high)
    return (scalar.reinterpret(x + dtypes.ROUNDER, "int32") + zero).astype(dtypes.widen(dtype))


def fitted_parameters(x: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and uint8 zero point whose range just holds zero and all of `x`."""
    rows = range(x.ndim)[-1:]
    low, high = (reduce_axes(x, rows, False, reducer, "row_bound") for reducer in (reduce.min, reduce.max))
    low = reduce_axes(low, range(low.ndim), False, lambda value, over: minimum(reduce.min(value, over), 0), "low")
    high = reduce_axes(high, range(high.ndim), False, lambda value, over: maximum(reduce.max(value, over), 0), "high")
    scale = compute([], lambda: scalar.select(high[()] > low[()], (high[()] - low[()]) / 255, 1.0), "scale")
    return scale, compute([], lambda: to_integer(-low[()] / scale[()], scalar.const(0, "int32"), "uint8"), "zero")
