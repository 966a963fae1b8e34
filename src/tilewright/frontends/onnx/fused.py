"""The fused operators that ONNX Runtime's optimisers write, taken apart so that fusion can decide afresh."""

import functools

import numpy as np

from tilewright.frontends.onnx.converter import MICROSOFT, Items, OnnxNode, converts
from tilewright.frontends.onnx.integers import describe, real
from tilewright.frontends.onnx.items import Item
from tilewright.frontends.onnx.qlinear import with_bias
from tilewright.frontends.onnx.views import filled, moved, sliced
from tilewright.graph.builder import constant
from tilewright.graph.model import Value
from tilewright.ir import arith
from tilewright.ops import reductions
from tilewright.ops.requirements import axis_of
from tilewright.tensor import compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

_TINY_EPSILON = 1e-12


@converts("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def _gelu(call: OnnxNode) -> Value:
    return call.delegate("Gelu", with_bias(call, call[0], 1), approximate="tanh" if call.op == "FastGelu" else "none")


@converts("QuickGelu", domain=MICROSOFT)
def _quick_gelu(call: OnnxNode) -> Value:
    alpha = call.attribute("alpha", 1.702)
    return call.map(lambda x: x * f.sigmoid(x * alpha), call[0])


@converts("BiasSplitGelu", domain=MICROSOFT)
def _bias_split_gelu(call: OnnxNode) -> Value:
    x = with_bias(call, call[0], 1)
    call.require(arith.mod(x.shape[-1], 2).equal(0), "its {} features cannot be halved", x.shape[-1])
    value, gate = (sliced(call, x, x.ndim - 1, side * (x.shape[-1] // 2), x.shape[-1] // 2) for side in (0, 1))
    return call.delegate("Mul", value, call.delegate("Gelu", gate))


@converts("BiasAdd", domain=MICROSOFT)
def _bias_add(call: OnnxNode) -> Value:
    return call.delegate("Sum", *call.inputs)


def _root_mean_square(call: OnnxNode, x: Value, scale: Value, axis: int, epsilon: float) -> list[Value]:
    """The normalised tensor, and what it was multiplied by."""
    squares = call.map(lambda value: value * value, x, op="Mul")
    mean = call.apply(lambda t: reductions.mean(t, range(axis, t.ndim)), squares, op="ReduceMean")
    inverse = call.map(lambda value: f.rsqrt(value + epsilon), mean, op="Rsqrt")
    return [call.map(lambda value, factor, gain: value * factor * gain, x, inverse, scale, op="Mul"), inverse]


@converts("SimplifiedLayerNormalization")
def _simplified_layer_normalization(call: OnnxNode) -> list[Value]:
    call.ignore("stash_type")  # Statistics are never less precise than float32.
    axis = axis_of(call.attribute("axis", -1), call[0].ndim)
    return _root_mean_square(call, call[0], call[1], axis, call.attribute("epsilon", 1e-5))


@converts("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def _skip_layer_normalization(call: OnnxNode) -> list[Value | None]:
    epsilon, is_simple = call.attribute("epsilon", _TINY_EPSILON), "Simplified" in call.op
    total = call.delegate("Add", with_bias(call, call[0], 3 if is_simple else 4), call[1])
    if is_simple:
        return [_root_mean_square(call, total, call[2], total.ndim - 1, epsilon)[0], None, None, total]
    return [call.delegate("LayerNormalization", total, call[2], call.optional(3), epsilon=epsilon), None, None, total]


@converts("EmbedLayerNormalization", domain=MICROSOFT)
def _embed_layer_normalization(call: OnnxNode) -> list[Value]:
    call.ignore("mask_index_type")  # It only says whether the second output is used.
    (batch, length), mask = call[0].shape, call.optional(7)
    positions = call.optional(8) or call.apply(lambda: compute([length], lambda i: i.astype("int64"), "positions"))
    lookups = [(call[2], call[0]), (call[3], positions), *([(call[4], call[1])] if call.optional(1) else [])]
    total = call.delegate("Sum", *(call.delegate("Gather", *lookup) for lookup in lookups))
    result = call.delegate(
        "LayerNormalization", total, call[5], call[6], epsilon=call.attribute("epsilon", _TINY_EPSILON)
    )
    count = functools.partial(
        reductions.reduce_axes, axes=[1], keep=False, body=lambda v, over: reduce.sum(v.equal(1).astype("int32"), over)
    )
    return [result, call.apply(count, mask) if mask else filled(call, [batch], 0, "int32"), total]


@converts("QEmbedLayerNormalization", domain=MICROSOFT)
def _quantized_embed_layer_normalization(call: OnnxNode) -> Item | Items:
    def table(at: int) -> Value | None:
        return real(call, describe(call, call[at], call[at + 6], call[at + 11])) if call.optional(at) else None

    call.items = [*call.items[:2], *map(table, range(2, 7)), call.optional(7)]
    return _embed_layer_normalization(call)


@converts("GroupNorm", domain=MICROSOFT)
def _group_norm(call: OnnxNode) -> Value:
    channels, epsilon = call[0].ndim - 1 if call.attribute("channels_last", 1) else 1, call.attribute("epsilon", 1e-5)
    x = moved(call, call[0], channels, 1)
    result = call.delegate(
        "GroupNormalization", x, call[1], call[2], num_groups=call.attribute("groups"), epsilon=epsilon
    )
    result = call.map(lambda value: value * f.sigmoid(value), result) if call.attribute("activation") else result
    return moved(call, result, 1, channels)


@converts("FusedMatMul", domain=MICROSOFT)
def _fused_matmul(call: OnnxNode) -> Value:
    def operand(x: Value, side: str) -> Value:
        batch_first, turned = call.attribute(f"transBatch{side}"), call.attribute(f"trans{side}")
        x = moved(call, x, 0, x.ndim - 2) if batch_first else x
        return moved(call, x, x.ndim - 1, x.ndim - 2) if turned and x.ndim > 1 else x

    product, alpha = call.delegate("MatMul", *map(operand, call.inputs, "AB")), call.attribute("alpha", 1.0)
    return product if alpha == 1 else call.map(lambda x: x * alpha, product, op="Scale")


@converts("FusedGemm", domain=MICROSOFT)
def _fused_gemm(call: OnnxNode) -> Value:
    parameters = {name: call.attribute(f"activation_{name}") for name in ("alpha", "beta", "gamma")}
    return call.delegate(call.attribute("activation"), call.forward("Gemm", *call.inputs), **parameters)


@converts("FusedConv", domain=MICROSOFT)
def _fused_conv(call: OnnxNode) -> Value:
    activation, parameters = call.attribute("activation", "Identity"), call.attribute("activation_params", [])
    result = with_bias(call, call.forward("Conv", call[0], call[1], call.optional(2)), 3)
    if activation == "Clip":
        return call.delegate("Clip", result, *(constant("limit", np.array(p, result.dtype)) for p in parameters))
    return call.delegate(activation, result, **dict(zip(("alpha", "beta"), parameters, strict=False)))
