"""Convolutions, pools and matrix products."""

import functools
import math
import operator
from collections.abc import Sequence

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.views import reshaped, transposed
from tilewright.graph.model import Value
from tilewright.ir import arith
from tilewright.ir.expr import Size
from tilewright.ir.prove import prove
from tilewright.ops import convolution, matrices, pooling, reductions
from tilewright.ops.windows import Window, slide
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce


def geometry_of(call: OnnxNode, kernel: Sequence[Size]) -> list[tuple[int, int, int, tuple[int, int]]]:
    """The kernel size, stride, dilation and pads of each spatial axis."""
    rank = call[0].ndim - 2
    strides, dilations = (call.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads, declared = call.attribute("pads") or [0] * 2 * rank, call.attribute("kernel_shape", kernel)
    if rank < 1 or not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        raise ModelError(f"its kernel, strides, dilations and pads do not fit an input of {call[0].ndim} dimensions")
    if len(declared) != rank or not all(isinstance(size, int) for size in declared):
        raise ModelError(f"it needs a kernel of a fixed size, or a kernel_shape, for {rank} dimensions")
    if max(math.prod(declared), *strides, *dilations, *map(abs, pads)) >= 2**31:
        raise ModelError("its window, strides, dilations and pads must each be under 2**31")
    for size, wanted in zip(kernel, declared, strict=True):
        call.require(arith.index(size).equal(wanted), "its kernel is {}, but kernel_shape is {}", kernel, declared)
    return [(declared[dim], strides[dim], dilations[dim], (pads[dim], pads[dim + rank])) for dim in range(rank)]


def windows_of(call: OnnxNode, kernel: Sequence[Size]) -> list[Window]:
    mode, ceil = call.attribute("auto_pad") or "NOTSET", bool(call.attribute("ceil_mode", 0))
    least = 0 if call.op.endswith("Pool") else 1  # As in ONNX Runtime, only a pool may come out empty.
    axes = zip(call[0].shape[2:], geometry_of(call, kernel), strict=True)
    with call.builder.checking(call.name):
        return [slide(size, *axis, mode, ceil, least) for size, axis in axes]


def per_channel(call: OnnxNode, vector: Value, image: Value) -> Value:
    return reshaped(call, vector, [image.shape[1] if image.ndim > 1 else 1, *[1] * (image.ndim - 2)])


def _with_bias(call: OnnxNode, result: Value) -> Value:
    bias = call.optional(2)
    return result if bias is None else call.map(operator.add, result, per_channel(call, bias, result), op="Add")


@converts("Conv")
def _conv(call: OnnxNode) -> Value:
    x, weights, groups = call[0], call[1], call.attribute("group")
    windows = windows_of(call, weights.shape[2:])
    algorithms = convolution.algorithms(weights.shape if weights.is_weight else None, windows, groups)
    return _with_bias(call, call.apply(algorithms, x, weights, spatial=True, weight_axis=0))


@converts("ConvTranspose")
def _conv_transpose(call: OnnxNode) -> Value:
    x, weights, groups, mode = call[0], call[1], call.attribute("group"), call.attribute("auto_pad")
    geometry = geometry_of(call, weights.shape[2:])
    extras, wanted = call.attribute("output_padding") or [0] * len(geometry), call.attribute("output_shape")
    call.require(
        len(extras) == len(geometry) <= len(wanted or extras), "output_padding or output_shape has the wrong length"
    )
    windows = []
    for dim, (count, (kernel, stride, dilation, (before, after))) in enumerate(zip(x.shape[2:], geometry, strict=True)):
        call.require(min(kernel, stride, dilation) >= 1, "kernel sizes, strides and dilations must be positive")
        full = (count - 1) * stride + (kernel - 1) * dilation + 1 + extras[dim]
        size, low = full - before - after, arith.index(before)
        if wanted or mode in ("SAME_UPPER", "SAME_LOWER"):
            size = wanted[dim - len(geometry)] if wanted else count * stride
            total = arith.maximum(full - size, 0)
            size = size if wanted else full - total
            low = total // 2 if mode == "SAME_UPPER" else total - total // 2
        windows.append(Window(call.dimension(size), kernel, stride, dilation, arith.as_size(low), 0, count))
    recipe = convolution.transposed_algorithms(windows, groups)
    return _with_bias(call, call.apply(recipe, x, weights, spatial=True, weight_axis=1 if groups == 1 else None))


@converts("MaxPool")
def _max_pool(call: OnnxNode) -> list[Value]:
    windows, column_major = windows_of(call, call.attribute("kernel_shape")), bool(call.attribute("storage_order"))
    results = [call.apply(lambda x: pooling.max_pool(x, windows), call[0], spatial=True)]
    if call.output_count > 1:
        results.append(call.apply(lambda x: pooling.max_pool_indices(x, windows, column_major), call[0], spatial=True))
    return results


@converts("AveragePool")
def _average_pool(call: OnnxNode) -> Value:
    windows, count_padding = windows_of(call, call.attribute("kernel_shape")), bool(call.attribute("count_include_pad"))
    # PyTorch, which has no dilated form, never counts a last window's overhang. ONNX's test of that form does.
    overhangs = any(w.dilation > 1 and not prove(arith.index(w.overhang) <= w.after) for w in windows)
    call.require(
        not (count_padding and overhangs),
        "dilations with ceil_mode and count_include_pad are not supported: ONNX and ONNX Runtime disagree on them",
    )
    return call.apply(lambda x: pooling.average_pool(x, windows, count_padding), call[0], spatial=True)


@converts("LpPool", "GlobalLpPool")
def _lp_pool(call: OnnxNode) -> Value:
    p, powers = call.attribute("p"), call.map(lambda x: f.power(abs(x), call.attribute("p")), call[0])
    if call.op == "LpPool":
        windows = windows_of(call, call.attribute("kernel_shape"))
        total = call.apply(lambda x: pooling.sum_pool(x, windows), powers, spatial=True)
    else:
        total = call.apply(lambda x: reductions.reduce_axes(x, range(2, x.ndim), True, reduce.sum), powers)
    call.require(p > 0, "p must be positive")
    return call.map(lambda x: f.power(x, 1 / p), total)


@converts("GlobalAveragePool")
def _global_average_pool(call: OnnxNode) -> Value:
    return call.apply(lambda x: reductions.mean(x, range(2, x.ndim)), call[0])


@converts("GlobalMaxPool")
def _global_max_pool(call: OnnxNode) -> Value:
    return call.apply(lambda x: reductions.reduce_axes(x, range(2, x.ndim), True, reduce.max), call[0])


@converts("MatMul")
def _matmul(call: OnnxNode) -> Value:
    return call.apply(matrices.matmul, call[0], call[1])


@converts("Einsum")
def _einsum(call: OnnxNode) -> Value:
    return call.apply(functools.partial(matrices.einsum, call.attribute("equation")), *call.inputs)


@converts("Det")
def _det(call: OnnxNode) -> Value:
    return call.apply(matrices.determinant, call[0])


@converts("Gemm")
def _gemm(call: OnnxNode) -> Value:
    call.require(
        call[0].ndim >= 1 and call[1].ndim == 2, "its second input must be a matrix, and its first cannot be a scalar"
    )
    a, b = (
        transposed(call, x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]) if call.attribute(flag) and x.ndim > 1 else x
        for x, flag in ((call[0], "transA"), (call[1], "transB"))
    )
    alpha, beta, bias = call.attribute("alpha"), call.attribute("beta"), call.optional(2)

    def scaled(x: Value, factor: float) -> Value:
        return x if factor == 1 else call.map(lambda value: (value * factor).astype(x.dtype), x, op="Scale")

    product = scaled(call.apply(matrices.matmul, a, b), alpha)
    return product if bias is None or beta == 0 else call.map(operator.add, product, scaled(bias, beta), op="Add")
