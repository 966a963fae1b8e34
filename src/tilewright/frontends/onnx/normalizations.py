"""Normalisations."""

import operator
from collections.abc import Sequence

from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.layers import per_channel
from tilewright.frontends.onnx.views import reshaped
from tilewright.graph.model import Value
from tilewright.ir import scalar
from tilewright.ir.expr import Expr
from tilewright.ops import reductions
from tilewright.ops.shapes import pad, repeated, replaced
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce


@converts("BatchNormalization")
def _batch_normalization(call: OnnxNode) -> list[Value]:
    (x, scale, bias, mean, variance), epsilon, momentum = call.inputs, *map(call.attribute, ("epsilon", "momentum"))
    running = []
    if call.attribute("training_mode", 0):
        others = [0, *range(2, x.ndim)]
        mean = call.apply(lambda t: reductions.mean(t, others, False), x)
        squares = call.map(lambda value, middle: (value - middle) ** 2, x, per_channel(call, mean, x))
        variance = call.apply(lambda t: reductions.mean(t, others, False), squares)
        running = [
            call.map(lambda old, new: (old * momentum + new * (1 - momentum)).astype(old.dtype), *pair)
            for pair in ((call[3], mean), (call[4], variance))
        ]
    factor = call.map(lambda gain, spread: (gain / f.sqrt(spread + epsilon)).astype(x.dtype), scale, variance)
    offset = call.map(lambda shift, middle, gain: (shift - middle * gain).astype(x.dtype), bias, mean, factor)
    if call.attribute("spatial", 1):  # Otherwise, as opset 7 allows, each element of a sample has its own.
        factor, offset = per_channel(call, factor, x), per_channel(call, offset, x)
    return [call.map(operator.add, call.map(operator.mul, x, factor, op="Mul"), offset, op="Add"), *running]


def _standardised(call: OnnxNode, x: Value, axes: Sequence[int], part: int = 0) -> Value:
    epsilon = call.attribute("epsilon")
    return call.apply(lambda t: reductions.standardise(t, axes, epsilon)[part], x)


@converts("LayerNormalization")
def _layer_normalization(call: OnnxNode) -> list[Value]:
    call.ignore("stash_type")  # Statistics are never less precise than float32.
    x, axes = call[0], range(call.axis(), call[0].ndim)
    result = call.map(
        lambda value, scale, *bias: sum(bias, value * scale), _standardised(call, x, axes), *call.inputs[1:]
    )
    return [
        result,
        *(
            call.map(lambda v: v.astype("float32"), _standardised(call, x, axes, part))
            for part in range(1, call.output_count)
        ),
    ]


@converts("InstanceNormalization", "GroupNormalization")
def _group_normalization(call: OnnxNode) -> Value:
    call.ignore("stash_type")
    x = call[0]
    call.require(x.ndim >= 2, "its input must have a batch and channels")
    if call.op == "InstanceNormalization":
        normal, affine = _standardised(call, x, range(2, x.ndim)), call.inputs[1:]
    else:
        groups = call.attribute("num_groups")
        call.require(groups > 0, "it needs at least one group")
        grouped = reshaped(call, x, replaced(x.shape, 1, groups, x.shape[1] // groups))
        normal, affine = reshaped(call, _standardised(call, grouped, range(2, grouped.ndim)), x.shape), call.inputs[1:]
        if call.version < 21:  # Its scale and bias were by group then.
            affine = [call.apply(lambda t: repeated(t, 0, x.shape[1] // groups, x.shape[1]), v) for v in affine]
    return call.map(lambda value, scale, bias: value * scale + bias, normal, *(per_channel(call, v, x) for v in affine))


@converts("LpNormalization")
def _lp_normalization(call: OnnxNode) -> Value:
    axis, p = call.axis(), call.attribute("p")
    call.require(p in (1, 2), "p must be 1 or 2")

    def norm(value: Expr, over: list) -> Expr:
        return reduce.sum(abs(value), over) if p == 1 else f.sqrt(reduce.sum(value * value, over))

    length = call.apply(lambda x: reductions.reduce_axes(x, [axis], True, norm), call[0])
    return call.map(lambda x, size: scalar.select(size.equal(0), 0, x / size), call[0], length)


@converts("LRN")
def _lrn(call: OnnxNode) -> Value:
    size, alpha, beta, bias = map(call.attribute, ("size", "alpha", "beta", "bias"))
    call.require(0 < size < 2**31 and call[0].ndim >= 2, "it needs a size from 1 to 2**31, and an input with channels")

    def recipe(x: Tensor) -> Tensor:
        zeros = [0] * x.ndim
        wide, step = (
            pad(x, replaced(zeros, 1, (size - 1) // 2), replaced(zeros, 1, size // 2)),
            reduce.reduce_axis((0, size)),
        )

        def element(*i: Expr) -> Expr:
            near = wide[replaced(i, 1, i[1] + step)]
            return x[i] * f.exp(-beta * f.log(bias + alpha / size * reduce.sum(near * near, step)))

        return compute(x.shape, element, "lrn")

    return call.apply(recipe, call[0])
