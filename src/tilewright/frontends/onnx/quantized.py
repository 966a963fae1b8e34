"""The standard quantised operators."""

import operator

from tilewright.frontends.onnx import integers, precision
from tilewright.frontends.onnx.converter import MICROSOFT, OnnxNode, converts
from tilewright.frontends.onnx.integers import Quantized, describe
from tilewright.frontends.onnx.reading import dtype_of
from tilewright.graph.model import Value
from tilewright.ir import dtypes, narrow
from tilewright.ir.expr import Expr
from tilewright.ops import quantization


def operands(call: OnnxNode) -> Quantized:
    """The operands of QuantizeLinear or DequantizeLinear."""
    block = call.attribute("block_size", 0)
    call.require(block >= 0, "block_size cannot be negative")
    return describe(call, call[0], call[1], call.optional(2), call.attribute("axis", 1), block)


def quantized_type(call: OnnxNode) -> str:
    code, zero = call.attribute("output_dtype", 0), call.optional(2)
    dtype = dtype_of(code) if code else zero.dtype if zero else "uint8"
    call.require(zero is None or zero.dtype == dtype, "output_dtype is not the type of the zero point")
    call.require(dtypes.bits(dtype) <= 16 and dtype != dtypes.BOOL, f"quantising to {dtype} is not supported")
    return dtype


@converts("QuantizeLinear", typed=True)
@converts("QuantizeLinear", domain=MICROSOFT, typed=True)
def _quantize(call: OnnxNode) -> Value:
    dtype, code = quantized_type(call), call.attribute("precision", 0)
    exactness, saturate = dtype_of(code) if code else call[1].dtype, bool(call.attribute("saturate", 1))

    def steps(x: Expr, scale: Expr) -> Expr:
        ratio = x.astype("float32") / scale.astype("float32")
        return narrow.rounded(ratio, exactness) if exactness in dtypes.NARROW else ratio

    q = operands(call)
    if dtype in dtypes.NARROW_FLOATS:
        shifted = integers.with_parameters(call, lambda x, scale, zero: steps(x, scale) + zero, q, "Quantize")
        return call.cast(shifted, dtype, saturate)
    result = integers.rounded(call, steps, q, dtype)
    return precision.narrowed(call.builder, result, dtype, call.name) if dtype in dtypes.NARROW else result


@converts("DequantizeLinear", typed=True)
@converts("DequantizeLinear", domain=MICROSOFT, typed=True)
def _dequantize(call: OnnxNode) -> Value:
    code, q = call.attribute("output_dtype", 0), operands(call)
    result = call.cast(integers.real(call, q), dtype_of(code) if code else call[1].dtype)
    if call[0].is_parameter and call[0].is_constant and dtypes.is_integer(q.raw.dtype):
        call.builder.notes["stored", call.widened(result)] = q, call[0].dtype  # For readers that keep it packed.
    return remembered(call, result, q) if result.dtype == "float32" and not q.blocks else result


def remembered(call: OnnxNode, value: Value, q: Quantized) -> Value:
    """Notes that `value` is the dequantisation of `q`, for the rewrites of `qdq`."""
    call.builder.notes["quantized", value] = q
    return value


def fitted(call: OnnxNode, x: Value) -> list[Value]:
    """`x` as uint8, then the scale and zero point that its range calls for."""
    scale, zero = call.apply_many(quantization.fitted_parameters, x, op="Range")
    return [integers.rounded(call, operator.truediv, describe(call, x, scale, zero), "uint8"), scale, zero]


@converts("DynamicQuantizeLinear")
def _dynamic_quantize(call: OnnxNode) -> list[Value]:
    return fitted(call, call[0])


@converts("MatMulInteger")
def _matmul_integer(call: OnnxNode) -> Value:
    a, b = (describe(call, call[at], None, call.optional(at + 2), at - 2) for at in (0, 1))
    return integers.matmul(call, a, b).raw


@converts("ConvInteger")
def _conv_integer(call: OnnxNode) -> Value:
    x, w = (describe(call, call[at], None, call.optional(at + 2), 1 - at) for at in (0, 1))
    return integers.convolve(call, x, w).raw


def operand(call: OnnxNode, first: int, axis: int = 1) -> Quantized:
    """A quantised operand, from three inputs in a row: a tensor, its scale and its zero point."""
    return describe(call, call[first], call[first + 1], call.optional(first + 2), axis)


def finished(call: OnnxNode, result: Quantized, first: int, dtype: str, axis: int = 1) -> Value:
    """Requantises to the scale and zero point at the inputs from `first`. Without a zero point, to `dtype`."""
    zero = call.optional(first + 1)
    return integers.requantized(
        call, result, describe(call, result.raw, call[first], zero, axis), zero.dtype if zero else dtype
    )


@converts("QLinearMatMul", typed=True)
def _linear_matmul(call: OnnxNode) -> Value:
    return finished(call, integers.matmul(call, operand(call, 0, -2), operand(call, 3, -1)), 6, call[7].dtype, -2)


@converts("QLinearConv")
def _linear_conv(call: OnnxNode) -> Value:
    return finished(
        call, integers.convolve(call, operand(call, 0), operand(call, 3, 0), call.optional(8)), 6, call[7].dtype
    )
