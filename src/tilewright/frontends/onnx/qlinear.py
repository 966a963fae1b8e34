"""ONNX Runtime's quantised operators, of the domain com.microsoft."""

from dataclasses import replace

from tilewright.frontends.onnx import integers
from tilewright.frontends.onnx.converter import MICROSOFT, OnnxNode, converts
from tilewright.frontends.onnx.integers import describe, real
from tilewright.frontends.onnx.quantized import finished, fitted, operand
from tilewright.frontends.onnx.views import joined, moved, reshaped, transposed
from tilewright.graph.builder import known_value
from tilewright.graph.model import Value
from tilewright.ir import arith
from tilewright.ops.requirements import axis_of


def _real(call: OnnxNode, first: int) -> Value:
    return real(call, operand(call, first))


def _quantized(call: OnnxNode, x: Value, first: int, like: Value) -> Value:
    return finished(call, describe(call, x, None, None), first, like.dtype)


def _float_form(call: OnnxNode) -> str:
    return call.op.removeprefix("QLinear")


@converts("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def _binary(call: OnnxNode) -> Value:
    return _quantized(call, call.delegate(_float_form(call), _real(call, 0), _real(call, 3)), 6, call[0])


@converts("QLinearSigmoid", "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool", domain=MICROSOFT)
def _unary(call: OnnxNode) -> Value:
    channels = call[0].ndim - 1 if call.attribute("channels_last", 0) else 1
    result = call.forward(_float_form(call), moved(call, _real(call, 0), channels, 1))
    return _quantized(call, moved(call, result, 1, channels), 3, call[0])


@converts("QLinearReduceMean", domain=MICROSOFT)
def _reduce_mean(call: OnnxNode) -> Value:
    axes = call.attribute("axes", [])
    return _quantized(
        call, call.forward("ReduceMean", _real(call, 0), known_value("axes", axes, [len(axes)])), 3, call[0]
    )


@converts("QLinearSoftmax", domain=MICROSOFT)
def _softmax(call: OnnxNode) -> Value:
    x, axis = _real(call, 0), axis_of(call.attribute("axis", -1), call[0].ndim)
    rows = (
        x if call.attribute("opset", 13) >= 13 else reshaped(call, x, [*x.shape[:axis], arith.product(x.shape[axis:])])
    )
    return _quantized(call, reshaped(call, call.delegate("Softmax", rows, axis=axis), x.shape), 3, call[0])


@converts("QLinearConcat", domain=MICROSOFT)
def _concat(call: OnnxNode) -> Value:
    parts = [finished(call, operand(call, at), 0, call[2].dtype) for at in range(2, len(call.items), 3)]
    return joined(call, parts, call.axis(call[2].ndim))


@converts("QLinearWhere", domain=MICROSOFT)
def _where(call: OnnxNode) -> Value:
    return _quantized(call, call.delegate("Where", call[0], _real(call, 1), _real(call, 4)), 7, call[1])


@converts("QGemm", domain=MICROSOFT)
def _gemm(call: OnnxNode) -> Value:
    a, b = (
        describe(
            call,
            transposed(call, call[at], [1, 0]) if call.attribute(flag) else call[at],
            call[at + 1],
            call.optional(at + 2),
        )
        for at, flag in ((0, "transA"), (3, "transB"))
    )
    product, alpha = integers.matmul(call, a, b, call.optional(6)), call.attribute("alpha", 1.0)
    product = replace(product, scale=call.map(lambda scale: scale * alpha, product.scale, op="Scale"))
    return finished(call, product, 7, call[0].dtype) if call.optional(7) else real(call, product)


def with_bias(call: OnnxNode, x: Value, position: int) -> Value:
    return call.delegate("Add", x, call[position]) if call.optional(position) else x


@converts("MatMulIntegerToFloat", domain=MICROSOFT)
def _matmul_to_float(call: OnnxNode) -> Value:
    a, b = describe(call, call[0], None, call.optional(4)), describe(call, call[1], call[3], call.optional(5), -1)
    # The scale of `a` may be given by column, when it has been multiplied into that of `b` already.
    product = integers.matmul(call, a, b)
    scale = call.delegate("Mul", product.scale, call[2])
    return with_bias(call, real(call, replace(product, scale=scale)), 6)


@converts("DynamicQuantizeMatMul", domain=MICROSOFT)
def _dynamic_matmul(call: OnnxNode) -> Value:
    a = describe(call, *fitted(call, call[0]))  # type: ignore[arg-type]
    return with_bias(call, real(call, integers.matmul(call, a, operand(call, 1, -1))), 4)


@converts("DynamicQuantizeLSTM", domain=MICROSOFT)
def _dynamic_lstm(call: OnnxNode) -> list[Value]:
    """An LSTM with quantised weights. Only their rounding is kept: the products are done in float32."""

    def weights(position: int, first: int) -> Value:
        scale, zero = (
            reshaped(call, p, [p.shape[0], 1, arith.product(p.shape[1:])]) for p in (call[first], call[first + 1])
        )
        return transposed(call, real(call, describe(call, call[position], scale, zero)), [0, 2, 1])

    return call.forward_many("LSTM", call[0], weights(1, 8), weights(2, 10), *map(call.optional, range(3, 8)))
