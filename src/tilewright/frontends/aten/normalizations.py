"""Batch, layer and group normalisation."""

import operator
from collections.abc import Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import channels, reductions
from tilewright.ops.broadcast import elementwise
from tilewright.tensor import Tensor
from tilewright.tensor import functions as f

Given = Value | None


def _affine(call: AtenNode, x: Value, scale: Given, shift: Given) -> Value:
    x = x if scale is None else call.map(operator.mul, x, scale, op="Mul")
    return x if shift is None else call.map(operator.add, x, shift, op="Add")


def _along_channels(call: AtenNode, x: Value, *vectors: Given) -> list[Any]:
    return [vector and call.per_channel(vector, x) for vector in vectors]


def _samples_per_channel(x: Value) -> Expr:
    return scalar.cast(arith.product([x.shape[0], *x.shape[2:]]), x.dtype)


def _or_ones(call: AtenNode, scale: Given, x: Value) -> Value:
    return scale or call.filled(x.shape[1:2], 1, x.dtype)


def _inverse_deviation(variance: Tensor, epsilon: Expr) -> Tensor:
    return elementwise(lambda spread: f.rsqrt(spread + epsilon), variance, name="inverse_deviation")


def _batch_norm(
    call: AtenNode,
    x: Value,
    scale: Given,
    shift: Given,
    running: Sequence[Any],
    trains: bool,
    momentum: Any,
    epsilon: Any,
) -> list[Any]:
    """The result, the batch's mean and inverse deviation, and the new running mean and variance.

    Whatever is worked out for each channel is one operator, so that it is one small kernel.
    """
    count, rate, epsilon = _samples_per_channel(x), call.cast(momentum, x.dtype), call.cast(epsilon, x.dtype)

    def from_history(gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> list[Tensor]:
        factor = gain * _inverse_deviation(variance, epsilon)
        return [factor, bias - mean * factor]

    def from_batch(t: Tensor, gain: Tensor, *history: Tensor) -> list[Tensor]:
        mean, variance = channels.moments(t)
        inverse, news = _inverse_deviation(variance, epsilon), [(mean, rate), (variance, rate * count / (count - 1))]
        updated = [
            elementwise(lambda a, b, share=share: a * (1 - rate) + b * share, old, new, name="running")
            for old, (new, share) in zip(history, news, strict=False)
        ]
        return [gain * inverse, mean, inverse, *updated]

    if not trains:  # A product and a sum, which a convolution's weights can absorb.
        shift = shift or call.filled(x.shape[1:2], 0, x.dtype)
        terms = call.apply_many(from_history, _or_ones(call, scale, x), shift, *running, op="BatchNormTerms")
        return [_affine(call, x, *_along_channels(call, x, *terms)), *running, *running]
    factor, *statistics = call.apply_many(from_batch, x, _or_ones(call, scale, x), *filter(None, running), op="Moments")
    centred = call.map(operator.sub, x, call.per_channel(statistics[0], x), op="Sub")
    return [_affine(call, centred, *_along_channels(call, x, factor, shift)), *statistics]


@converts("_batch_norm_with_update_functional")
def _batch_norm_in_training(call: AtenNode, x: Value, scale: Given, shift: Given, *rest: Any) -> list[Any]:
    results = _batch_norm(call, x, scale, shift, rest[:2], True, *rest[2:])
    return [*results[:3], None, *results[3:]]  # The fourth is an empty workspace.


@converts("_native_batch_norm_legit.no_stats")
def _batch_norm_without_history(call: AtenNode, x: Value, scale: Given, shift: Given, *options: Any) -> list[Any]:
    return _batch_norm(call, x, scale, shift, [None, None], *options)[:3]


@converts("_native_batch_norm_legit_no_training")
def _batch_norm_in_inference(call: AtenNode, x: Value, scale: Given, shift: Given, *rest: Any) -> list[Any]:
    return _batch_norm(call, x, scale, shift, rest[:2], False, *rest[2:])[:3]


@converts("native_batch_norm_backward")
def _batch_norm_backward(call: AtenNode, grad: Value, x: Value, scale: Given, *rest: Any) -> list[Value]:
    *statistics, trains, epsilon, _ = rest
    mean, spread = statistics[2:] if trains else statistics[:2]
    count, epsilon = _samples_per_channel(x), call.cast(epsilon, x.dtype)

    def per_channel(g: Tensor, t: Tensor, gain: Tensor, middle: Tensor, given: Tensor) -> list[Tensor]:
        inverse = given if trains else _inverse_deviation(given, epsilon)
        of_shift, of_scale = channels.sums(g), channels.sums(g, lambda *i: g[i] * (t[i] - middle[i[1]])) * inverse
        slope = elementwise(lambda a, b: a * b / count, of_scale, inverse, name="slope")
        return [of_scale, of_shift, gain * inverse, slope, elementwise(lambda a: a / count, of_shift, name="drift")]

    operands = grad, x, _or_ones(call, scale, x), mean, spread
    of_scale, of_shift, factor, *terms = call.apply_many(per_channel, *operands, op="Moments")
    if trains:
        grad = call.map(lambda g, t, m, a, b: g - (t - m) * a - b, grad, x, *_along_channels(call, x, mean, *terms))
    return [_affine(call, grad, call.per_channel(factor, x), None), of_scale, of_shift]


def _standardised(call: AtenNode, x: Value, axes: Sequence[int], epsilon: Any) -> list[Value]:
    """As `reductions.standardise`. Statistics that are kept are computed once, apart from the result."""
    epsilon = call.cast(epsilon, x.dtype)
    mean, inverse = call.apply_many(lambda t: reductions.standardise(t, axes, epsilon)[1:], x, op="Moments")
    if call.is_used(1) or call.is_used(2):
        return [call.map(lambda value, middle, scale: (value - middle) * scale, x, mean, inverse), mean, inverse]
    return [call.apply(lambda t: reductions.standardise(t, axes, epsilon)[0], x), mean, inverse]


@converts("native_layer_norm")
def _layer_norm(
    call: AtenNode, x: Value, shape: Sequence[Any], scale: Given, shift: Given, epsilon: Any
) -> list[Value]:
    normal, *statistics = _standardised(call, x, range(x.ndim - len(shape), x.ndim), epsilon)
    return [_affine(call, normal, scale, shift), *statistics]


@converts("native_group_norm")
def _group_norm(call: AtenNode, x: Value, scale: Given, shift: Given, *options: Any) -> list[Value]:
    *_, groups, epsilon = options
    grouped = call.reshaped(x, [x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]])
    normal, *statistics = _standardised(call, grouped, range(2, grouped.ndim), epsilon)
    return [_affine(call, call.reshaped(normal, x.shape), *_along_channels(call, x, scale, shift)), *statistics]
