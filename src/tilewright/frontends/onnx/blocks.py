"""Products and lookups of weights that are quantised in blocks."""

import functools
from collections.abc import Sequence

from tilewright.frontends.onnx.converter import MICROSOFT, OnnxNode, converts
from tilewright.frontends.onnx.integers import Quantized
from tilewright.frontends.onnx.qlinear import with_bias
from tilewright.frontends.onnx.views import reshaped, transposed
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import block_weights, indexing, shapes
from tilewright.ops.block_weights import BlockMatrix
from tilewright.ops.broadcast import elementwise
from tilewright.ops.requirements import axis_of, require_same
from tilewright.tensor import Tensor, compute

_INT8_ACCURACY = 4  # The accuracy_level that lets the input be rounded to int8.


def _unpacked(packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first `count` codes along the last axis."""
    per_byte = 8 // bits

    def element(*i: Expr) -> Expr:
        return block_weights.field(packed[(*i[:-1], i[-1] // per_byte)], i[-1] % per_byte, bits)

    require_same(
        packed.shape[-1], arith.ceildiv(count, per_byte), "the bytes of its zero points, and those for its blocks,"
    )
    return compute([*packed.shape[:-1], count], element, "unpacked")


def _product(call: OnnxNode, x: Value, bits: int, matrix: Sequence[Value], by_integers: bool = False) -> Value:
    formula = block_weights.integer_product if by_integers else block_weights.product
    return call.apply(lambda data, *parts: formula(data, BlockMatrix(bits, *parts)), x, *matrix, op="MatMul")


@converts("MatMulNBits", domain=MICROSOFT)
def _matmul_n_bits(call: OnnxNode) -> Value:
    call.ignore("N")  # The weights' shape repeats it.
    call.only_default(weight_prepacked=0)
    call.without_inputs(4)
    x, codes, bits, size = call[0], call[1], call.attribute("bits", 4), call.attribute("block_size")
    call.require(
        bits in (2, 4, 8) and codes.ndim == 3, "its weights must be (columns, blocks, bytes), of 2, 4 or 8 bits"
    )
    depth = call.attribute("K")
    call.require(arith.index(x.shape[-1]).equal(depth), "K is {}, but its input has {} features", depth, x.shape[-1])
    call.require(arith.index(codes.shape[2] * 8).equal(size * bits), "its blocks do not hold {} codes", size)
    by_block = codes.shape[:2]
    matrix = [codes, reshaped(call, call[2], by_block)]
    if (zeros := call.optional(3)) and zeros.dtype == "uint8":
        zeros = reshaped(call, zeros, [by_block[0], zeros.size // by_block[0]])
        zeros = call.cast(call.apply(lambda t: _unpacked(t, bits, by_block[1]), zeros), x.dtype)
    matrix += [reshaped(call, zeros, by_block)] if zeros else []
    by_integers = call.attribute("accuracy_level", 0) == _INT8_ACCURACY and bits > 2 and x.dtype == "float32"
    return with_bias(call, _product(call, x, bits, matrix, by_integers), 5)


def dequantised_product(call: OnnxNode, x: Value, weights: Quantized, dtype: str) -> Value | None:
    """`x` times a matrix of the integer type `dtype`, whose blocks lie along its depth or are its whole columns."""
    depth, columns = weights.raw.shape
    axis, size = weights.blocks or (0, depth)
    bits, constants = dtypes.bits(dtype), (weights.raw, weights.scale, weights.zero)
    if axis or not isinstance(size, int) or bits > 8 or not all(value.is_constant for value in constants):
        return None
    size = size if weights.blocks else -(-size // 8) * 8
    if size * bits % 8 or not (weights.blocks or weights.varies_only_along(1)):
        return None
    call.require(arith.index(x.shape[-1]).equal(depth), "the inner sizes differ: {} and {}", x.shape[-1], depth)
    blocks, shift = arith.ceildiv(depth, size), 2 ** (bits - 1) * dtype.startswith("int")

    def codes(raw: Tensor) -> Tensor:
        unsigned = elementwise(lambda code: code.astype("int32") + shift, raw)
        return shapes.reshape(block_weights.packed(unsigned, bits, size), [columns, blocks, size * bits // 8])

    def by_block(p: Value, offset: int) -> Value:
        def element(t: Tensor, column: Expr, block: Expr) -> Expr:
            return t[[block if weights.blocks else 0, column][: t.ndim]].astype("float32") + offset

        return call.apply(lambda t: compute([columns, blocks], functools.partial(element, t), "by_block"), p)

    matrix = [call.apply(codes, transposed(call, weights.raw, [1, 0])), by_block(weights.scale, 0)]
    return _product(call, x, bits, [*matrix, by_block(weights.zero, shift)])


def dequantised_rows(call: OnnxNode, table: Quantized, dtype: str, indices: Value, axis: int, bits: int = 0) -> Value:
    """Looks up the codes and their parameters, and only then dequantises. With `bits`, the codes are packed already."""
    raw, (along, size) = table.raw, table.blocks or (0, 1)
    count, shift = raw.shape[-1] * (8 // (bits or 8)), 0
    if not bits and dtypes.bits(dtype) < 8 and axis != raw.ndim - 1 and raw.is_constant:
        bits, shift = dtypes.bits(dtype), 2 ** (dtypes.bits(dtype) - 1) * dtype.startswith("int")
        raw = call.apply(lambda t: block_weights.packed(elementwise(lambda c: c.astype("int32") + shift, t), bits), raw)

    def recipe(at: Tensor, codes: Tensor, *parameters: Tensor) -> Tensor:
        def looked_up(p: Tensor) -> Tensor:
            if not p.ndim or (arith.same(p.shape[axis], 1) and not table.blocks):
                return shapes.reshape(p, shapes.replaced(p.shape, axis, *[1] * at.ndim)) if p.ndim else p
            return indexing.gather(p, at, axis)

        rows = indexing.gather(codes, at, axis)
        rows = _unpacked(rows, bits, count) if bits else rows
        dim = along + (at.ndim - 1) * (along > axis)
        found = map(looked_up, parameters)
        spread = (shapes.repeated(p, dim, size, rows.shape[dim]) if table.blocks and p.ndim else p for p in found)
        return elementwise(
            lambda code, scale, zero: (code.astype("int32") - shift - zero).astype(scale.dtype) * scale, rows, *spread
        )

    return call.apply(recipe, indices, raw, table.scale, table.zero, op="Gather")


@converts("GatherBlockQuantized", domain=MICROSOFT, typed=True)
def _gather_block_quantized(call: OnnxNode) -> Value:
    data, scales, zeros, size = call[0], call.widened(call[2]), call.optional(3), call.attribute("block_size", 128)
    axis, along = (
        axis_of(call.attribute(name, default), data.ndim)
        for name, default in (("gather_axis", 0), ("quantize_axis", 1))
    )
    bits = call.attribute("bits", 4) * (data.dtype == "uint8")
    call.require(axis != along and size > 0, "its blocks must have a positive size, and lie across its gather_axis")
    call.require(not bits or (bits in (2, 4, 8) and along == data.ndim - 1), "bytes must be packed along the last axis")
    logical = shapes.replaced(data.shape, along, data.shape[along] * (8 // (bits or 8)))
    wanted = shapes.replaced(logical, along, arith.ceildiv(logical[along], size))
    agree = scales.ndim == data.ndim and scalar.all_of(
        arith.index(a).equal(b) for a, b in zip(wanted, scales.shape, strict=True)
    )
    call.require(agree, "its scales must be {}, not {}", wanted, scales.shape)
    if zeros is None:
        zeros = call.apply(lambda: compute([], lambda: arith.index(2 ** (bits - 1) if bits else 0), "zero"))
    elif bits:
        zeros = call.apply(lambda t: _unpacked(t, bits, wanted[-1]), zeros)
    call.require(not zeros.ndim or arith.same_shape(zeros.shape, wanted), "its zero points must be {}", wanted)
    table = Quantized(call.widened(data), scales, call.cast(zeros, "int32"), (along, size))
    return call.cast(dequantised_rows(call, table, data.dtype, call[1], axis, bits), call[2].dtype)
