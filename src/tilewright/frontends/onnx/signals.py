"""Fourier transforms and mel filters."""

from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.reading import dtype_of
from tilewright.frontends.onnx.views import for_axis, reshaped
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import fourier
from tilewright.tensor import compute
from tilewright.tensor import functions as f


def _transformed(call: OnnxNode, x: Value, length: Size, inverse: bool) -> Value:
    call.require(length > 0, "the length of a transform must be positive, not {}", length)
    parts = x.shape[3]
    call.require((parts >= 1) & (parts <= 2), "the last dimension must be 1 for real or 2 for complex, not {}", parts)
    roots, one_sided = call.apply(lambda: fourier.roots_of_unity(length, x.dtype)), bool(call.attribute("onesided"))
    return call.apply(lambda signal, table: fourier.transform(signal, table, inverse, one_sided), x, roots)


@converts("DFT")
def _dft(call: OnnxNode) -> Value:
    x, inverse, dims = call[0], bool(call.attribute("inverse")), range(call[0].ndim - 1)
    (axis,) = call.axes(2, x.ndim, "") or [call.attribute("axis", -2) % x.ndim]
    call.require(arith.index(axis) < x.ndim - 1, "the last axis holds the real and imaginary parts")
    size = call.dimension(for_axis(axis, dims, x.shape[:-1], 1))
    outer, inner = (
        call.dimension(
            arith.product(scalar.select((dim - arith.index(axis)) * side > 0, x.shape[dim], 1) for dim in dims)
        )
        for side in (-1, 1)
    )
    (length,) = call.sizes(1) or [2 * (size - 1) if inverse and call.attribute("onesided") else size]
    result = _transformed(call, reshaped(call, x, [outer, size, inner, x.shape[-1]]), call.dimension(length), inverse)
    shape = [call.dimension(for_axis(dim, [axis], [result.shape[1]], x.shape[dim])) for dim in dims]
    return reshaped(call, result, [*shape, result.shape[3]])


@converts("STFT")
def _stft(call: OnnxNode) -> Value:
    # PyTorch leaves out the last dimension of a real signal.
    x, window = reshaped(call, call[0], [*call[0].shape, 1]) if call[0].ndim == 2 else call[0], call.optional(2)
    (batch, samples, parts), step = x.shape, call.dimension(call.builder.sizes(call[1])[0])
    (length,) = map(call.dimension, call.sizes(3) or (window.shape if window else [samples]))
    call.require(step > 0, "it needs a positive step, not {}", step)
    call.require(length <= samples, "it needs a frame that fits, but a frame has {} samples of {}", length, samples)
    if window:
        call.require(
            arith.index(window.size).equal(length), "its window is {}, but a frame has {} samples", window.shape, length
        )
    count = call.dimension((samples - length) // step + 1)
    frames = call.apply(
        lambda t: compute([batch, count, length, parts], lambda b, n, k, p: t[b, n * step + k, p], "frames"), x
    )
    frames = call.delegate("Mul", frames, reshaped(call, window, [length, 1])) if window else frames
    result = _transformed(call, reshaped(call, frames, [batch * count, length, 1, parts]), length, False)
    return reshaped(call, result, [batch, count, result.shape[1], 2])


@converts("MelWeightMatrix", typed=True)
def _mel_weight_matrix(call: OnnxNode) -> Value:
    bands, length, rate = (call.dimension(call.builder.sizes(call[at])[0]) for at in range(3))
    low, high = (f.log(1 + call.builder.scalars(call.cast(call[at], "float64"))[0] / 700) for at in (3, 4))

    def edge(band: Expr) -> Expr:
        hertz = 700 * (f.exp(low + (high - low) / scalar.cast(bands + 2, "float64") * band) - 1)
        return f.floor(hertz * (length + 1) / rate)

    def weight(k: Expr, band: Expr) -> Expr:
        at, (left, peak, right) = k.astype("float64"), (edge(band + n) for n in range(3))
        slope = scalar.select(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return scalar.select(at.equal(peak), 1, scalar.select((at > left) & (at < right), slope, 0))

    matrix = call.apply(lambda: compute([length // 2 + 1, bands], weight, "mel"))
    return call.cast(matrix, dtype_of(call.attribute("output_datatype")))
