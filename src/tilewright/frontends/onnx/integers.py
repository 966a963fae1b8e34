"""Arithmetic on quantised tensors. Products are sums of uint8 × int8 in int32, which CPUs have instructions for.

Zero points stay out of the sum: Σ(a − p)(b − q) = Σab − p·Σ(b − q) − q·Σa. The last term is absent for
symmetric weights, and the one before is a constant if the weights and `p` are.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.frontends.onnx.converter import OnnxNode
from tilewright.frontends.onnx.layers import per_channel, windows_of
from tilewright.frontends.onnx.views import filled, reshaped
from tilewright.graph.builder import constant
from tilewright.graph.model import Value
from tilewright.graph.parameters import elements
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr
from tilewright.ops import convolution, matrices, quantization, reductions, shapes
from tilewright.ops.broadcast import elementwise
from tilewright.ops.whole_words import in_whole_words
from tilewright.tensor import Tensor
from tilewright.tensor import reductions as reduce

BYTES = ("uint8", "int8")
_SIGN_BIT = 128
_NO_OFFSET = constant("zero", np.int32(0))


@dataclass(frozen=True)
class Quantized:
    """The numbers `(raw - zero) * scale`. A parameter is a scalar, or has the rank of `raw` and broadcasts to it.

    With `blocks`, an axis and a length, each parameter serves that many neighbours.
    """

    raw: Value
    scale: Value
    zero: Value
    blocks: tuple[int, int] | None = None

    def varies_only_along(self, *axes: int) -> bool:
        return not self.blocks and all(
            arith.same(size, 1) or dim in axes for p in (self.scale, self.zero) for dim, size in enumerate(p.shape)
        )


def _is_zero(x: Value) -> bool:
    return x.is_constant and not np.any(elements(x))


def describe(
    call: OnnxNode, raw: Value, scale: Value | None, zero: Value | None, axis: int = 1, block: int = 0
) -> Quantized:
    """A quantised tensor from ONNX's operands, where a vector of parameters lies along `axis`."""

    def laid_out(p: Value) -> Value:
        if p.is_constant and p.size and ((numbers := elements(p)) == numbers.flat[0]).all():
            return constant(p.name, numbers.flat[0])
        if arith.same(p.size, 1):
            return reshaped(call, p, [])
        call.require(-raw.ndim <= axis < raw.ndim and p.ndim <= raw.ndim, f"{p.name!r} does not fit the tensor's axes")
        if p.ndim == 1 and not block:
            count, wanted = arith.index(p.size), raw.shape[axis]
            call.require(
                count.equal(wanted) | count.equal(1),
                "{} has {} elements for an axis of {}",
                repr(p.name),
                count,
                wanted,
            )
            return reshaped(
                call, p, shapes.replaced([1] * raw.ndim, axis % raw.ndim, wanted if isinstance(p.size, int) else p.size)
            )
        return reshaped(call, p, [*[1] * (raw.ndim - p.ndim), *p.shape])

    raw = call.widened(raw)
    exact = "float32" if dtypes.is_float(raw.dtype) else "int32"
    return Quantized(
        raw,
        laid_out(call.widened(scale) if scale else constant("scale", np.float32(1))),
        laid_out(call.cast(zero, exact) if zero else constant("zero", np.zeros((), exact))),
        (axis % raw.ndim, block) if block else None,
    )


def with_parameters(call: OnnxNode, function: Callable[..., Expr], q: Quantized, op: str) -> Value:
    """`function(raw, scale, zero)` of each element."""

    def recipe(x: Tensor, *parameters: Tensor) -> Tensor:
        axis, length = q.blocks or (0, 0)
        spread = (shapes.repeated(p, axis, length, x.shape[axis]) if length and p.ndim else p for p in parameters)
        return elementwise(function, x, *spread, name=op.lower())

    return call.apply(recipe, q.raw, q.scale, q.zero, op=op)


def _flipped(call: OnnxNode, x: Value, dtype: str) -> Value:
    """The other 8-bit type, 128 higher or lower. Each tensor is converted once, and its way back is free."""
    if ("flipped", x) not in call.builder.notes:
        other = call.map(lambda value: (value.astype("uint8") ^ _SIGN_BIT).astype(dtype), x, op="Shift")
        call.builder.notes.update({("flipped", x): other, ("flipped", other): x})
    return call.builder.notes["flipped", x]


def _shifted(call: OnnxNode, zero: Value, dtype: str) -> Value:
    return call.map(lambda z: z + (_SIGN_BIT if dtype == "uint8" else -_SIGN_BIT), zero, op="Shift")


def retyped(call: OnnxNode, q: Quantized, dtype: str) -> Quantized:
    """The same numbers, in one of `BYTES`."""
    if q.raw.dtype == dtype:
        return q
    return replace(q, raw=_flipped(call, q.raw, dtype), zero=_shifted(call, q.zero, dtype))


def as_stored(call: OnnxNode, q: Quantized) -> Quantized:
    """`q` in the type that memory holds: an int8 tensor that the model computes is kept as uint8; see `rounded`."""
    is_twin = q.raw.dtype == "int8" and not q.raw.is_constant and ("flipped", q.raw) in call.builder.notes
    return retyped(call, q, "uint8") if is_twin else q


def real(call: OnnxNode, q: Quantized) -> Value:
    def value(raw: Expr, scale: Expr, zero: Expr) -> Expr:
        return (raw.astype(zero.dtype) - zero).astype(scale.dtype) * scale

    return with_parameters(call, value, as_stored(call, q), "Dequantize")


def rounded(call: OnnxNode, steps: Callable[[Expr, Expr], Expr], q: Quantized, dtype: str) -> Value:
    """`round(steps(q.raw, q.scale)) + q.zero` as a `dtype`. int8 comes by way of uint8, which products want."""
    q = replace(q, zero=call.cast(q.zero, "int32"))
    if dtype == "int8":
        return _flipped(call, rounded(call, steps, replace(q, zero=_shifted(call, q.zero, "uint8")), "uint8"), dtype)
    return with_parameters(call, lambda x, s, zero: quantization.to_integer(steps(x, s), zero, dtype), q, "Quantize")


def requantized(call: OnnxNode, q: Quantized, wanted: Quantized, dtype: str) -> Value:
    """`q` with the parameters of `wanted`, by one multiplication."""
    q = as_stored(call, q)
    centred = q.raw if _is_zero(q.zero) else call.map(lambda x, z: x.astype(z.dtype) - z, q.raw, q.zero, op="Sub")
    ratio = call.map(operator.truediv, q.scale, wanted.scale, op="Div")
    return rounded(call, lambda x, factor: x.astype("float32") * factor, Quantized(centred, ratio, wanted.zero), dtype)


def _totals(call: OnnxNode, x: Value, zero: Value, axes: Sequence[int], keep: bool) -> Value:
    def recipe(raw: Tensor, zeros: Tensor) -> Tensor:
        centred = elementwise(lambda value, z: value.astype("int32") - z, raw, zeros)
        return reductions.reduce_axes(centred, axes, keep, reduce.sum, "totals")

    return call.apply(recipe, x, zero, op="ReduceSum")


def _corrected(call: OnnxNode, product: Value, bias: Value | None, corrections: Sequence[tuple[Value, Value]]) -> Value:
    """A product with its corrections and bias. The small terms are added first, so that constant ones fold into one."""
    terms = [call.map(lambda zero, total: -(zero * total), *pair, op="Mul") for pair in corrections]
    terms = sorted([*terms, *filter(None, [bias])], key=lambda term: not term.is_constant)
    add = functools.partial(call.map, operator.add, op="Add")
    return add(product, functools.reduce(add, terms)) if terms else product


def matmul(call: OnnxNode, a: Quantized, b: Quantized, bias: Value | None = None) -> Quantized:
    """An integer product. The parameters of `a` may vary by row, those of `b` by column. `bias` is in its units."""
    call.require(a.raw.dtype in BYTES and b.raw.dtype in BYTES, "its operands must be 8-bit integers")
    call.require(a.raw.ndim > 0 and b.raw.ndim > 0, "a matrix product needs at least one dimension on each side")
    a, b, corrections = retyped(call, a, "uint8"), retyped(call, b, "int8"), []
    across, down, are_matrices = a.raw.ndim - 1, max(b.raw.ndim - 2, 0), min(a.raw.ndim, b.raw.ndim) > 1
    for q, depth in ((a, across), (b, down)):
        others = [dim for dim in range(q.raw.ndim) if dim != depth and are_matrices]
        call.require(q.varies_only_along(*others), "its scales and zero points must be per tensor, row or column")
    if not _is_zero(a.zero):
        corrections.append((a.zero, _totals(call, b.raw, b.zero, [down], are_matrices)))
    if not _is_zero(b.zero):
        corrections.append((b.zero, _totals(call, a.raw, _NO_OFFSET, [across], b.raw.ndim > 1)))
    call.require(
        arith.index(a.raw.shape[across]).equal(b.raw.shape[down]),
        "the inner sizes of its operands differ: {} and {}",
        a.raw.shape[across],
        b.raw.shape[down],
    )
    product = call.apply(
        lambda x, y: matrices.matmul(in_whole_words(x, across), in_whole_words(y, down)),
        a.raw,
        b.raw,
        op="MatMulInteger",
    )
    scale = call.map(operator.mul, a.scale, b.scale, op="Mul")
    return Quantized(_corrected(call, product, bias, corrections), scale, _NO_OFFSET)


def convolve(call: OnnxNode, x: Quantized, w: Quantized, bias: Value | None = None) -> Quantized:
    """An integer convolution with the node's geometry. The padding is the input's zero point, which stands for zero."""
    call.require(x.varies_only_along() and w.varies_only_along(0), "only its weights can vary in scale, by filter")
    x, w = retyped(call, x, "uint8"), retyped(call, w, "int8")
    windows, groups = windows_of(call, w.raw.shape[2:]), call.attribute("group")

    call.require(
        groups > 0 and arith.index(x.raw.shape[1]).equal(w.raw.shape[1] * groups),
        "the input's {} channels are not the weights' {} channels over all groups",
        x.raw.shape[1],
        w.raw.shape[1] * groups,
    )

    def recipe(algorithm: Callable[..., Tensor], data: Tensor, kernel: Tensor, zero: Tensor) -> Tensor:
        return algorithm(data, kernel, fill=zero[()])

    def slid(weights: Value) -> Value:
        is_depthwise = groups > 1 and arith.same(weights.shape[1], 1)  # It has no channels to sum over.
        found = convolution.integer_algorithms(
            weights.shape if weights.is_constant else None, windows, groups, whole_words=not is_depthwise
        )
        recipes = {name: functools.partial(recipe, algorithm) for name, algorithm in found.items()}
        return call.apply(recipes, x.raw, weights, call.cast(x.zero, "uint8"), op="ConvInteger", spatial=True)

    def by_filter(value: Value) -> Value:
        return per_channel(call, value, product) if value.ndim else value

    product, corrections = slid(w.raw), []
    if not _is_zero(x.zero):
        corrections.append((x.zero, by_filter(_totals(call, w.raw, w.zero, range(1, w.raw.ndim), False))))
    if not _is_zero(w.zero):
        filters, sums = w.raw.shape[0], slid(filled(call, [groups, *w.raw.shape[1:]], 1, "int8"))
        spread = call.apply(lambda t: shapes.repeated(t, 1, filters // groups, filters), sums, op="Expand")
        corrections.append((by_filter(w.zero), spread))
    scale = call.map(operator.mul, x.scale, by_filter(w.scale), op="Mul")
    return Quantized(_corrected(call, product, bias and by_filter(bias), corrections), scale, _NO_OFFSET)
