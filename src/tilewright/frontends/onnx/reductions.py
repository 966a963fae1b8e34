"""Reductions, softmax and running totals."""

import math
import operator
from collections.abc import Callable
from typing import Any

from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.views import is_among, reshaped, without_axes
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import indexing, reductions
from tilewright.ops.broadcast import elementwise
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.requirements import axis_of
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

_BODIES: dict[str, Callable[[Expr, list], Any]] = {
    "ReduceSum": reduce.sum,
    "ReduceProd": reduce.prod,
    "ReduceMax": reduce.max,
    "ReduceMin": reduce.min,
    "ReduceL1": lambda x, over: reduce.sum(abs(x), over),
    "ReduceL2": lambda x, over: f.sqrt(reduce.sum(x * x, over)).astype(x.dtype),
    "ReduceSumSquare": lambda x, over: reduce.sum(x * x, over),
    "ReduceLogSum": lambda x, over: f.log(reduce.sum(x, over)).astype(x.dtype),
}


def _log_sum_exp(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    def finite_maximum(value: Expr, over: list) -> Expr:
        top = reduce.max(value, over)
        return scalar.select(abs(top) < math.inf, top, 0)

    powers = elementwise(lambda value, top: f.exp(value - top), x, reduce_axes(x, axes, True, finite_maximum))
    parts = reduce_axes(powers, axes, keep, reduce.sum), reduce_axes(x, axes, keep, finite_maximum)
    return elementwise(lambda total, top: (f.log(total) + top).astype(x.dtype), *parts)


@converts(*_BODIES, "ReduceMean", "ReduceLogSumExp")
def _reduce(call: OnnxNode) -> Value:
    x, keep, empty_is_none = call[0], bool(call.attribute("keepdims")), call.attribute("noop_with_empty_axes", 0)
    axes = call.axes(1, x.ndim) or ([] if empty_is_none else list(range(x.ndim)))
    if all(isinstance(axis, int) for axis in axes):
        return _reduced(call, x, axes, keep)
    # Each dimension becomes a pair, one to keep and one to reduce, and the run makes one of the two of size one.
    sizes = [(is_among(dim, axes), size) for dim, size in enumerate(x.shape)]
    pairs = [
        call.dimension(scalar.select(chosen, *sides)) for chosen, size in sizes for sides in ((1, size), (size, 1))
    ]
    paired = call.apply(lambda t: compute(pairs, lambda *i: t[list(map(operator.add, i[::2], i[1::2]))], "paired"), x)
    result = _reduced(call, paired, list(range(1, paired.ndim, 2)), False)
    return result if keep else reshaped(call, result, without_axes(call, x.shape, axes))


def _reduced(call: OnnxNode, x: Value, axes: list[Any], keep: bool) -> Value:
    if call.op in _BODIES:
        return call.apply(lambda t: reduce_axes(t, axes, keep, _BODIES[call.op]), x)
    recipe = reductions.mean if call.op == "ReduceMean" else _log_sum_exp
    return call.apply(lambda t: recipe(t, axes, keep), x)


@converts("ArgMax", "ArgMin")
def _arg_extreme(call: OnnxNode) -> Value:
    axis, keep, last = call.axis(), bool(call.attribute("keepdims")), bool(call.attribute("select_last_index", 0))
    call.require(call[0].shape[axis] > 0, "the axis {} of the shape {} is empty", axis, call[0].shape)
    return call.apply(lambda x: reductions.arg_extreme(x, call.op[3:].lower(), axis, keep, last), call[0])


def _softmax_axes(call: OnnxNode) -> list[int]:
    """Before opset 13, every axis from `axis` on counted as one."""
    axis = call.axis()
    return [axis] if call.version >= 13 else list(range(axis, call[0].ndim))


@converts("Softmax")
def _softmax(call: OnnxNode) -> Value:
    axes = _softmax_axes(call)
    return call.apply(lambda x: reductions.softmax(x, axes), call[0])


@converts("LogSoftmax")
def _log_softmax(call: OnnxNode) -> Value:
    axes = _softmax_axes(call)
    return call.apply(lambda x: reductions.log_softmax(x, axes), call[0])


@converts("Log")
def _log(call: OnnxNode) -> Value:
    """A logarithm. Of a sum of exponentials, as in a spelled-out log-softmax, it keeps a tiny result's digits."""
    total = call.producer(0, "ReduceSum")
    powers = total.producer(0, "Exp") if total else None
    axes: list[Any] = (total.axes(1, total[0].ndim) or []) if total and powers else []
    if not (total and powers and axes and all(isinstance(axis, int) for axis in axes)):
        return call.map(f.log, call[0])
    keep = bool(total.attribute("keepdims"))
    return call.apply(lambda x: reductions.log_of_summed_powers(x, axes, keep), powers[0])


@converts("Hardmax")
def _hardmax(call: OnnxNode) -> Value:
    axes = _softmax_axes(call)
    sizes = [call[0].shape[axis] for axis in axes]

    def recipe(x: Tensor) -> Tensor:
        first = reductions.first_extreme("max")
        best = reduce_axes(
            x, axes, True, lambda value, over: first((arith.ravel(over, sizes).astype("int64"), value), over)[0]
        )
        own = compute(x.shape, lambda *i: arith.ravel([i[axis] for axis in axes], sizes).astype("int64"), "position")
        return elementwise(lambda a, b: a.equal(b).astype(x.dtype), own, best)

    return call.apply(recipe, call[0])


@converts("CumSum", "CumProd")
def _cumulate(call: OnnxNode) -> Value:
    x, (axis,) = call[0], call.builder.sizes(call[1])[:1] or [0]
    exclusive, reverse = bool(call.attribute("exclusive")), bool(call.attribute("reverse"))
    combine, start = (operator.add, 0) if call.op == "CumSum" else (operator.mul, 1)

    def along(dim: int) -> Value:
        return call.apply(lambda t: indexing.cumulate(t, dim, combine, start, exclusive, reverse), x)

    if isinstance(axis, int):
        return along(axis_of(axis, x.ndim))
    call.require(
        (axis >= -x.ndim) & (axis < x.ndim), "the axis {} does not exist in a tensor of {} dimensions", axis, x.ndim
    )
    result = along(0)
    for dim in range(1, x.ndim):
        result = call.map(lambda a, b, dim=dim: scalar.select((axis % x.ndim).equal(dim), a, b), along(dim), result)
    return result
