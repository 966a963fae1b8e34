"""Rewrites for graphs that spell quantisation as DequantizeLinear, a float operator, QuantizeLinear.

Each looks through its inputs to the integers behind them and works on those. It returns the dequantised
result, which is dead code if the next node does the same. The answer differs from the graph's own only by
float rounding, which can move a requantised value to its neighbour.
"""

import operator
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from tilewright.frontends.onnx import blocks, integers
from tilewright.frontends.onnx.converter import OnnxNode
from tilewright.frontends.onnx.integers import BYTES, Quantized
from tilewright.frontends.onnx.layers import per_channel, windows_of
from tilewright.frontends.onnx.quantized import operands, quantized_type, remembered
from tilewright.frontends.onnx.views import reshaped, transposed
from tilewright.graph.model import Value
from tilewright.graph.parameters import elements
from tilewright.ir import arith
from tilewright.ops import convolution, matrices


def _behind(call: OnnxNode, position: int, dtypes: tuple[str, ...] | None = BYTES) -> Quantized | None:
    q = call.builder.notes.get(("quantized", call.optional(position)))
    return q if q and (dtypes is None or q.raw.dtype in dtypes) else None


def _result(call: OnnxNode, q: Quantized) -> Value:
    return remembered(call, integers.real(call, q), q)


def _inexact(call: OnnxNode, value: Value) -> Value:
    """Marks a float that came from integers, so that quantising it may multiply in place of dividing."""
    return remembered(call, value, integers.describe(call, value, None, None))


def _integer_bias(call: OnnxNode, a: Quantized, b: Quantized) -> Value | None:
    """Input 2 as integers, provided that it is in the units of the product of `a` and `b`."""
    bias = _behind(call, 2, ("int32",))
    if not bias or bias.raw.ndim != 1 or not all(p.is_constant for p in (a.scale, b.scale, bias.scale, bias.zero)):
        return None
    left, right, scale, zero = (elements(p).ravel() for p in (a.scale, b.scale, bias.scale, bias.zero))
    fits = left.size == 1 and (right.size == scale.size or 1 in (right.size, scale.size))
    return bias.raw if fits and not zero.any() and np.allclose(left * right, scale, rtol=3e-7, atol=0) else None


def _plus(call: OnnxNode, q: Quantized, bias: Value | None) -> Value:
    return _result(call, q) if bias is None else _inexact(call, call.delegate("Add", integers.real(call, q), bias))


def _symmetric_weights(call: OnnxNode, w: Quantized) -> Value | None:
    """Large weights as int8 about zero, if they can be had so. A float layer then widens them in registers."""
    if not (w.raw.is_constant and w.raw.is_parameter and w.zero.is_constant):
        return None
    return integers.retyped(call, w, "int8").raw if (elements(w.zero) == 128 * (w.raw.dtype == "uint8")).all() else None


def _weights_only(call: OnnxNode, b: Quantized, dtype: str) -> Value | None:
    """A float product by weights of the integer type `dtype`, which stay as narrow as that."""
    if call.op == "Gemm":
        if (call.attribute("alpha"), call.attribute("beta"), call.attribute("transA")) != (1, 1, 0):
            return None
        b = _transposed(call, b, [1, 0]) if call.attribute("transB") else b
    if dtype in BYTES and b.varies_only_along(1) and (symmetric := _symmetric_weights(call, b)):
        product = call.apply(matrices.matmul, call[0], symmetric)
        result: Value | None = call.map(operator.mul, product, reshaped(call, b.scale, b.scale.shape[1:]), op="Mul")
    else:
        result = blocks.dequantised_product(call, call[0], b, dtype)
    return result and (result if call.optional(2) is None else call.delegate("Add", result, call[2]))


def _lookup(call: OnnxNode) -> Value | None:
    table, dtype = call.builder.notes.get(("stored", call[0]), (None, ""))
    if table is None or (table.blocks and table.blocks[0] == call.axis()):
        return _selection(call)
    return _selection(call) or blocks.dequantised_rows(call, table, dtype, call[1], call.axis())


def _conv(call: OnnxNode) -> Value | None:
    """An integer convolution. It needs 8-bit operands whose parameters are the same throughout each sum."""
    x, w = _behind(call, 0), _behind(call, 1)
    if not x and w and w.varies_only_along(0) and (symmetric := _symmetric_weights(call, w)):
        windows = windows_of(call, w.raw.shape[2:])
        algorithms = convolution.algorithms(w.raw.shape, windows, call.attribute("group"))
        product = call.apply(convolution.for_narrow_weights(algorithms), call[0], symmetric, spatial=True)
        scaled = call.map(operator.mul, product, per_channel(call, w.scale, product) if w.scale.ndim else w.scale)
        bias = call.optional(2)
        return scaled if bias is None else call.delegate("Add", scaled, per_channel(call, bias, scaled))
    if not (x and w and x.varies_only_along() and w.varies_only_along(0)):
        return None
    exact, bias = _integer_bias(call, x, w), call.optional(2)
    result = integers.convolve(call, x, w, exact)
    return _plus(call, result, None if exact or not bias else per_channel(call, bias, result.raw))


def _transposed(call: OnnxNode, q: Quantized, order: list[int]) -> Quantized:
    q = integers.as_stored(call, q)
    raw, scale, zero = (transposed(call, x, order) if x.ndim else x for x in (q.raw, q.scale, q.zero))
    return Quantized(raw, scale, zero, q.blocks and (order.index(q.blocks[0]), q.blocks[1]))


def _matmul(call: OnnxNode) -> Value | None:
    """An integer product. It needs the same as a convolution, and no factors on the product or the bias."""
    a, b = _behind(call, 0), _behind(call, 1)
    if not a and (stored := call.builder.notes.get(("stored", call[1]))) and call[1].ndim == 2:
        return _weights_only(call, *stored)
    if not (a and b and min(a.raw.ndim, b.raw.ndim) >= 2):
        return None
    if call.op == "Gemm":
        if (call.attribute("alpha"), call.attribute("beta"), a.raw.ndim, b.raw.ndim) != (1, 1, 2, 2):
            return None
        a, b = (
            _transposed(call, q, [1, 0]) if call.attribute(flag) else q for q, flag in ((a, "transA"), (b, "transB"))
        )
    if not (a.varies_only_along(a.raw.ndim - 2) and b.varies_only_along(b.raw.ndim - 1)):
        return None
    exact = _integer_bias(call, a, b)
    return _plus(call, integers.matmul(call, a, b, exact), None if exact else call.optional(2))


def _transpose(call: OnnxNode) -> Value | None:
    q, order = _behind(call, 0), call.attribute("perm", list(reversed(range(call[0].ndim))))
    return _result(call, _transposed(call, q, order)) if q else None


def _selection(call: OnnxNode) -> Value | None:
    """Operators that only choose elements. They need one scale for all, and a maximum needs it to be positive."""
    q = _behind(call, 0)
    if not q or q.scale.ndim or q.zero.ndim or call.output_count > 1:
        return None
    if call.op == "MaxPool" and not (q.scale.is_constant and elements(q.scale) > 0):
        return None
    q = integers.as_stored(call, q)
    call.items = [q.raw, *call.items[1:]]
    chosen = call.scope.converters["", call.op](call)
    return _result(call, replace(q, raw=chosen[0] if isinstance(chosen, list) else chosen))  # type: ignore[arg-type]


def _epilogue(call: OnnxNode) -> Value | None:
    if not any(_behind(call, at, None) for at in range(len(call.items))):
        return None
    result = call.scope.converters["", call.op](call)
    assert isinstance(result, Value)
    return result if result in call.items else _inexact(call, result)


def _same_constant(a: Value, b: Value) -> bool:
    return (
        a.is_constant
        and b.is_constant
        and arith.same_shape(a.shape, b.shape)
        and np.array_equal(elements(a), elements(b))
    )


def _requantize(call: OnnxNode) -> Value | None:
    q, dtype = _behind(call, 0, None), quantized_type(call)
    if not q or dtype not in BYTES or call[1].dtype != "float32" or call.attribute("precision", 0):
        return None
    call.ignore("saturate")  # Only for 8-bit floats.
    wanted = operands(call)
    if wanted.blocks:
        return None
    wanted = replace(wanted, zero=call.cast(wanted.zero, "int32"))
    if q.raw.dtype in BYTES and _same_constant(q.scale, wanted.scale):
        same = integers.retyped(call, q, dtype)
        if _same_constant(same.zero, wanted.zero):
            return same.raw
    return integers.requantized(call, q, wanted, dtype)


SHORTCUTS = MappingProxyType({
    "Conv": _conv,
    "Transpose": _transpose,
    "QuantizeLinear": _requantize,
    **dict.fromkeys(("MatMul", "Gemm"), _matmul),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "MaxPool"), _selection),
    "Gather": _lookup,
    **dict.fromkeys(("Add", "Relu", "Clip"), _epilogue),
})  # fmt: skip
