"""Reductions, scans and sorting."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, axis_of, converts
from tilewright.frontends.aten.elementwise import common_dtype
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import indexing, reductions, selection, special
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

Dims = int | Sequence[int] | None
_REDUCERS = {
    "sum": reduce.sum, "prims.sum": reduce.sum, "prod": reduce.prod, "amax": reduce.max, "amin": reduce.min,
    "max": reduce.max, "min": reduce.min, "any": reduce.max, "all": reduce.min,
}  # fmt: skip


def _axes(x: Value, dims: Dims) -> list[int]:
    """The axes to reduce. None, like an empty list, stands for them all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return sorted({dim % x.ndim for dim in listed}) if x.ndim else []


def at_least_vector(call: AtenNode, x: Value) -> Value:
    return call.reshaped(x, x.shape or [1])


def summed(call: AtenNode, x: Value, axes: Sequence[int], keep: bool = True) -> Value:
    return call.apply(lambda t: reductions.reduce_axes(t, axes, keep, reduce.sum), x, op="Sum")


@converts("sum", "prims.sum", "prod", "amax", "amin", "max.default", "min.default", "any", "all")
def _reduce(call: AtenNode, x: Value, dims: Dims = None, keep: Any = False) -> Value:
    is_logical = call.op in ("any", "all")
    axes = [] if is_logical and dims is not None and not isinstance(dims, int) and not dims else _axes(x, dims)
    x = call.cast(x, dtypes.BOOL if is_logical else call.dtype)
    x = call.cast(x, "int64") if x.dtype == dtypes.BOOL and call.op.endswith("sum") else x
    return call.apply(lambda t: reductions.reduce_axes(t, axes, bool(keep), _REDUCERS[call.op]), x)


@converts("mean")
def _mean(call: AtenNode, x: Value, dims: Dims = None, keep: bool = False) -> Value:
    return call.apply(lambda t: reductions.mean(t, _axes(x, dims), keep), call.cast(x, call.dtype))


@converts("var.correction", "var_mean.correction")
def _variance(call: AtenNode, x: Value, dims: Dims, correction: Any, keep: bool) -> list[Value]:
    axes = _axes(x, dims)
    mean = call.apply(lambda t: reductions.mean(t, axes), x, op="Mean")
    total = summed(call, call.map(lambda value, middle: (value - middle) ** 2, x, mean), axes, keep)
    count = scalar.cast(arith.product(x.shape[dim] for dim in axes), x.dtype)
    freedom = f.maximum(count - call.cast(1 if correction is None else correction, x.dtype), 0)
    return [call.map(operator.truediv, total, freedom), mean][: len(call.examples)]


@converts("argmax", "argmin")
def _arg_extreme(call: AtenNode, x: Value, dim: int | None, keep: bool) -> Value:
    x, kind = call.reshaped(x, [x.size]) if dim is None or not x.ndim else x, call.op.removeprefix("arg")
    return call.apply(lambda t: reductions.arg_extreme(t, kind, axis_of(dim or 0, x), keep), x)


@converts("max.dim", "min.dim")
def _extreme(call: AtenNode, x: Value, dim: int, keep: bool) -> list[Value]:
    return [_reduce(call, x, dim, keep), _arg_extreme(call, x, dim, keep)]


_SOFTMAXES = {
    "_softmax": reductions.softmax,
    "_log_softmax": reductions.log_softmax,
    "_safe_softmax": reductions.masked_softmax,
}


@converts(*_SOFTMAXES)
def _softmax(call: AtenNode, x: Value, dim: int, _: Any) -> Value:
    return call.apply(lambda t: _SOFTMAXES[call.op](t, _axes(x, dim)), call.cast(x, call.dtype))


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    total = f.maximum(a, b) + scalar.call("log1p", f.exp(-abs(a - b)))
    return scalar.select(special.is_infinite(a) & a.equal(b), a, total)


_SCANS: dict[str, tuple[Callable[[Expr, Expr], Expr], float]] = {
    "cumsum": (operator.add, 0),
    "cumprod": (operator.mul, 1),
    "logcumsumexp": (_log_add_exp, -math.inf),
}


@converts(*_SCANS)
def _scan(call: AtenNode, x: Value, dim: int) -> Value:
    """As in PyTorch, the running total of floats is a float64."""
    x = at_least_vector(call, call.cast(x, call.dtype))
    x = call.cast(x, "float64") if dtypes.is_float(x.dtype) else x
    return call.apply(lambda t: indexing.cumulate(t, axis_of(dim, x), *_SCANS[call.op], False, False), x)


@converts("cummax", "cummin")
def _running_extreme(call: AtenNode, x: Value, dim: int) -> list[Value]:
    x, axis, is_max = at_least_vector(call, x), axis_of(dim, x), call.op == "cummax"
    combine, start = f.maximum if is_max else f.minimum, dtypes.limits(x.dtype)[not is_max]
    extremes = call.apply(lambda t: indexing.cumulate(t, axis, combine, start, False, False), x)
    return [extremes, call.apply(lambda t, best: indexing.running_positions(t, best, axis), x, extremes)]


@converts("topk")
def _top_k(call: AtenNode, x: Value, k: Size, dim: int, largest: bool, *_: Any) -> list[Value]:
    count = call.dimension(k) if x.ndim else 1
    return call.apply_many(lambda t: selection.top_k(t, count, axis_of(dim, x), largest), at_least_vector(call, x))


@converts("sort.default", "sort.stable")
def _sort(call: AtenNode, x: Value, *options: Any) -> list[Value]:
    dim, descending = options[-2:]
    return _top_k(call, x, x.shape[dim] if x.ndim else 1, dim, descending)


@converts("searchsorted")
def _search_sorted(
    call: AtenNode, rows: Value, x: Any, _: bool, right: bool, side: Any = None, order: Any = None
) -> Value:
    common = dtypes.widen(common_dtype(*call.traced_arguments[:2]))
    if order is not None:
        rows = call.apply(lambda t, at: indexing.gather_elements(t, at, t.ndim - 1, False), rows, order)
    operands = call.tensor(rows, common), call.tensor(x, common)
    return call.apply(lambda a, b: selection.search_sorted(a, b, right or side == "right"), *operands)


@converts("bucketize")
def _bucketize(call: AtenNode, x: Any, boundaries: Value, *options: Any) -> Value:
    return _search_sorted(call, boundaries, x, *options)
