"""Pools and their gradients, and sampling. An image may come without a batch."""

import functools
import operator
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.frontends.aten.convolutions import symbolic_window, windows_of
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import indexing, pooling, sampling
from tilewright.ops.windows import Window
from tilewright.tensor import Tensor, compute


def _of_ranks(*patterns: str) -> list[str]:
    return [pattern.format(rank) for pattern in patterns for rank in (2, 3)]


def _batched(call: AtenNode, x: Value) -> Value:
    rank = 3 if "3d" in call.op else 2
    return call.reshaped(x, [1, *x.shape]) if x.ndim == rank + 1 else x


def _windows(call: AtenNode, x: Value, kernel: Any, stride: Any, pads: Any, dilation: Any, ceil: bool) -> list[Window]:
    return windows_of(call, _batched(call, x).shape[2:], kernel, stride or kernel, pads, dilation, ceil=ceil)


@converts(*_of_ranks("max_pool{}d_with_indices"), unless=lambda x, *geometry: symbolic_window(*geometry))
def _max_pool(call: AtenNode, x: Value, *geometry: Any) -> list[Value]:
    x, windows = _batched(call, x), _windows(call, x, *geometry)
    maxima = call.apply(functools.partial(pooling.max_pool, windows=windows), x, op="MaxPool", spatial=True)
    return [maxima, call.apply(functools.partial(pooling.locate_maxima, windows=windows), x, maxima, spatial=True)]


@converts(*_of_ranks("max_pool{}d_with_indices_backward"), unless=lambda _, x, *rest: symbolic_window(*rest[:-1]))
def _max_pool_backward(call: AtenNode, grad: Value, x: Value, *options: Any) -> Value:
    *geometry, positions = options
    recipe = functools.partial(pooling.max_pool_gradient, windows=_windows(call, x, *geometry))
    return call.apply(recipe, _batched(call, grad), _batched(call, positions), spatial=True)


@converts(*_of_ranks("avg_pool{}d"), unless=lambda x, *geometry: symbolic_window(*geometry[:3]))
def _average_pool(call: AtenNode, x: Value, kernel: Any, stride: Any, pads: Any, *options: Any) -> Value:
    ceil, count_padding, divisor = options
    x, windows = _batched(call, x), _windows(call, x, kernel, stride, pads, [1], ceil)
    x = x if x.dtype.startswith("float") else call.cast(x, "float64")
    if divisor is None:
        return call.apply(lambda t: pooling.average_pool(t, windows, count_padding), x, op="AveragePool", spatial=True)
    return call.map(operator.truediv, call.apply(lambda t: pooling.sum_pool(t, windows), x, spatial=True), divisor)


@converts(*_of_ranks("avg_pool{}d_backward"), unless=lambda _, x, *geometry: symbolic_window(*geometry[:3]))
def _average_pool_backward(
    call: AtenNode, grad: Value, x: Value, kernel: Any, stride: Any, pads: Any, *options: Any
) -> Value:
    ceil, count_padding, divisor = options
    windows = _windows(call, x, kernel, stride, pads, [1], ceil)

    def recipe(t: Tensor) -> Tensor:
        def share(*i: Expr) -> Expr:
            return t[i] / scalar.cast(divisor or pooling.taps_counted(windows, i[2:], count_padding), t.dtype)

        return pooling.sum_pool_gradient(compute(t.shape, share, "shares"), windows)

    return call.apply(recipe, _batched(call, grad), spatial=True)


def _counts(call: AtenNode, x: Value) -> list[Size]:
    """The spatial sizes of the result, for the batched `x`."""
    return call.shape[2 - x.ndim :]


@converts(*_of_ranks("_adaptive_avg_pool{}d"))
def _adaptive_average_pool(call: AtenNode, x: Value, _: Any) -> Value:
    x = _batched(call, x)
    if arith.same_shape(x.shape[2:], _counts(call, x)):
        return x
    return call.apply(functools.partial(pooling.adaptive_average_pool, counts=_counts(call, x)), x, spatial=True)


@converts(*_of_ranks("_adaptive_avg_pool{}d_backward"))
def _adaptive_average_pool_backward(call: AtenNode, grad: Value, _: Value) -> Value:
    grad = _batched(call, grad)
    recipe = functools.partial(pooling.adaptive_average_pool_gradient, sizes=_counts(call, grad))
    return call.apply(recipe, grad, spatial=True)


@converts(*_of_ranks("adaptive_max_pool{}d"))
def _adaptive_max_pool(call: AtenNode, x: Value, _: Any) -> list[Value]:
    x = _batched(call, x)
    maxima = call.apply(functools.partial(pooling.adaptive_max_pool, counts=_counts(call, x)), x, spatial=True)
    return [maxima, call.apply(pooling.locate_adaptive_maxima, x, maxima, spatial=True)]


@converts(*_of_ranks("adaptive_max_pool{}d_backward"))
def _adaptive_max_pool_backward(call: AtenNode, grad: Value, x: Value, positions: Value) -> Value:
    def planes(image: Value) -> Value:
        shape = _batched(call, image).shape
        return call.reshaped(image, [*shape[:2], arith.product(shape[2:])])

    recipe = functools.partial(indexing.scatter_elements, axis=2, combine=operator.add, wraps=False)
    total = call.apply(recipe, call.filled(planes(x).shape, 0, grad.dtype), planes(positions), planes(grad))
    return call.reshaped(total, x.shape)


@converts("grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(call: AtenNode, x: Value, grid: Value, method: int, padding: int, align_corners: bool) -> Value:
    options = ("linear", "nearest", "cubic")[method], ("zeros", "border", "reflection")[padding], align_corners
    return call.apply(lambda image, at: sampling.grid_sample(image, at, *options), x, grid, op="GridSample")
