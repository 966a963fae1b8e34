"""Batch, layer and group normalisation."""

import operator
from collections.abc import Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ops import channels, reductions
from tilewright.tensor import Tensor
from tilewright.tensor import functions as f

Given = Value | None


def _affine(call: AtenNode, x: Value, scale: Given, shift: Given) -> Value:
    x = x if scale is None else call.map(operator.mul, x, scale, op="Mul")
    return x if shift is None else call.map(operator.add, x, shift, op="Add")


def _along_channels(call: AtenNode, x: Value, *vectors: Given) -> list[Any]:
    return [vector and call.per_channel(vector, x) for vector in vectors]


def _inverse_deviation(call: AtenNode, variance: Value, epsilon: Any) -> Value:
    return call.map(lambda spread: f.rsqrt(spread + call.cast(epsilon, spread.dtype)), variance, op="Rsqrt")


def _samples_per_channel(x: Value) -> Any:
    return scalar.cast(arith.product([x.shape[0], *x.shape[2:]]), x.dtype)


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
    """The result, the batch's mean and inverse deviation, and the new running mean and variance."""
    mean, variance = call.apply_many(channels.moments, x, op="Moments") if trains else running
    inverse = _inverse_deviation(call, variance, epsilon)
    factor = _affine(call, inverse, scale, None)
    if not trains:  # A product and a sum, which a convolution's weights can absorb.
        offset = call.map(lambda middle, gain, bias: bias - middle * gain, mean, factor, shift or 0, op="Offset")
        return [_affine(call, x, *_along_channels(call, x, factor, offset)), mean, inverse, *running]
    centred = call.map(operator.sub, x, call.per_channel(mean, x), op="Sub")
    count, rate = _samples_per_channel(x), call.cast(momentum, x.dtype)
    updated = [
        old and call.map(lambda a, b, bias: a * (1 - rate) + b * (rate * bias), old, new, correction, op="Update")
        for old, new, correction in zip(running, (mean, variance), (1, count / (count - 1)), strict=True)
    ]
    return [_affine(call, centred, *_along_channels(call, x, factor, shift)), mean, inverse, *updated]


@converts("_native_batch_norm_legit_functional")
def _native_batch_norm(call: AtenNode, x: Value, scale: Given, shift: Given, *rest: Any) -> list[Any]:
    return _batch_norm(call, x, scale, shift, rest[:2], *rest[2:])


@converts("_native_batch_norm_legit.no_stats")
def _batch_norm_without_history(call: AtenNode, x: Value, scale: Given, shift: Given, *options: Any) -> list[Any]:
    return _batch_norm(call, x, scale, shift, [None, None], *options)[:3]


@converts("_native_batch_norm_legit_no_training")
def _batch_norm_in_inference(call: AtenNode, x: Value, scale: Given, shift: Given, *rest: Any) -> list[Any]:
    return _batch_norm(call, x, scale, shift, rest[:2], False, *rest[2:])[:3]


@converts("native_batch_norm_backward")
def _batch_norm_backward(call: AtenNode, grad: Value, x: Value, scale: Given, *rest: Any) -> list[Value]:
    running_mean, running_variance, mean, inverse, trains, epsilon, _ = rest
    if not trains:
        mean, inverse = running_mean, _inverse_deviation(call, running_variance, epsilon)

    def totals(g: Tensor, t: Tensor, middle: Tensor) -> list[Tensor]:
        return [channels.sums(g), channels.sums(g, lambda *i: g[i] * (t[i] - middle[i[1]]))]

    total, moment = call.apply_many(totals, grad, x, mean, op="Moments")
    factor, count = _affine(call, inverse, scale, None), _samples_per_channel(x)
    if trains:
        drift = call.map(operator.truediv, total, count, op="Div")
        slope = call.map(lambda sum_, spread: sum_ * spread * spread / count, moment, inverse, op="Slope")
        terms = _along_channels(call, x, mean, slope, drift)
        grad = call.map(lambda g, t, middle, a, b: g - (t - middle) * a - b, grad, x, *terms)
    return [_affine(call, grad, call.per_channel(factor, x), None), _affine(call, moment, inverse, None), total]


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
