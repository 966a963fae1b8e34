"""Weights that are quantised in blocks, which stay packed.

A row of numbers is cut into blocks, each with a scale and a zero point. A block's codes, of 2, 4 or 8 bits, lie in
bytes with the low bits first. A number is `(code - zero) * scale`.
"""

from dataclasses import dataclass

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Operand
from tilewright.ops.requirements import require, require_same
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import maximum

_LEAST_SCALE = 1e-37


def field(byte: Expr, at: Operand, bits: int) -> Expr:
    """The code at that place in a byte."""
    return byte if bits == 8 else (byte >> scalar.cast(at * bits, "uint8")) & (2**bits - 1)


def packed(codes: Tensor, bits: int, multiple: int = 1) -> Tensor:
    """Unsigned `codes` as bytes along their last axis, after padding that to a `multiple`."""
    per_byte, count = 8 // bits, codes.shape[-1]

    def element(*i: Expr) -> Expr:
        places = [i[-1] * per_byte + at for at in range(per_byte)]
        own = [scalar.select(place < count, codes[(*i[:-1], place)].astype("uint8"), 0) for place in places]
        return sum((code << at * bits for at, code in enumerate(own) if at), own[0])

    size = arith.ceildiv(arith.ceildiv(count, multiple) * multiple, per_byte)
    return compute([*codes.shape[:-1], size], element, "packed")


@dataclass(frozen=True)
class BlockMatrix:
    """A matrix by columns: `codes` is (columns, blocks, bytes), and `scales` and any `zeros` are (columns, blocks).

    With no zero points, each is the middle code.
    """

    bits: int
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None = None

    def __post_init__(self) -> None:
        require(
            self.bits in (2, 4, 8) and self.codes.ndim == 3,
            "its weights must be (columns, blocks, bytes), of 2, 4 or 8 bits",
        )

    @property
    def per_byte(self) -> int:
        return 8 // self.bits

    def zero(self, column: Expr, block: Expr) -> Operand:
        return float(2 ** (self.bits - 1)) if self.zeros is None else self.zeros[column, block]

    def in_blocks(self, x: Tensor) -> Tensor:
        """Rows as (..., blocks, numbers in a block), with zeros after the last."""
        _, blocks, size = self.codes.shape[0], self.codes.shape[1], self.codes.shape[2] * self.per_byte
        require_same(arith.ceildiv(x.shape[-1], size), blocks, "the blocks of the input and of the weights")

        def element(*i: Expr) -> Expr:
            at = i[-2] * size + i[-1]
            return scalar.select(at < x.shape[-1], x[(*i[:-2], at)], 0)

        return compute([*x.shape[:-1], blocks, size], element, "in_blocks")


def product(x: Tensor, matrix: BlockMatrix) -> Tensor:
    """`x @ matrix` in floating point. Each weight is unpacked in a register."""
    columns, blocks, size = matrix.codes.shape
    block, byte, at = (
        reduce.reduce_axis((0, n), name) for n, name in ((blocks, "block"), (size, "byte"), (matrix.per_byte, "at"))
    )
    rows = matrix.in_blocks(x)

    def element(*i: Expr) -> Expr:
        code = matrix.codes[i[-1], block, byte].astype("int32")
        code = code if matrix.bits == 8 else (code >> scalar.cast(at * matrix.bits, "int32")) & (2**matrix.bits - 1)
        weight = (code.astype(x.dtype) - matrix.zero(i[-1], block)) * matrix.scales[i[-1], block]
        return reduce.sum(rows[(*i[:-1], block, byte * matrix.per_byte + at)] * weight, [block, byte, at])

    return compute([*x.shape[:-1], columns], element, "matmul")


def integer_product(x: Tensor, matrix: BlockMatrix) -> Tensor:
    """`x @ matrix`, with each block of `x` rounded to int8 by a scale of its own. A block's sum is then exact."""
    (columns, blocks, size), per_byte, leading = matrix.codes.shape, matrix.per_byte, x.shape[:-1]
    rows, place = matrix.in_blocks(x), reduce.reduce_axis((0, size * per_byte), "place")
    steps = compute(
        [*leading, blocks], lambda *i: maximum(reduce.max(abs(rows[(*i, place)]), place) / 127, _LEAST_SCALE), "steps"
    )

    def rounded(*i: Expr) -> Expr:
        *row, block, at, byte = i
        ratio = rows[(*row, block, byte * per_byte + at)] * (1 / steps[(*row, block)])
        return scalar.reinterpret(ratio + dtypes.ROUNDER, "int32").astype("int8")

    # The numbers that meet the same bits of their bytes lie side by side.
    codes = compute([*leading, blocks, per_byte, size], rounded, "rounded")
    at, byte, block = (
        reduce.reduce_axis((0, n), name) for n, name in ((per_byte, "at"), (size, "byte"), (blocks, "block"))
    )
    middle = 1.0 if matrix.zeros is not None else -float(2 ** (matrix.bits - 1))
    totals = compute(
        steps.shape,
        lambda *i: reduce.sum(codes[(*i, at, byte)].astype("int32"), [at, byte]).astype("float32") * steps[i] * middle,
        "block_totals",
    )

    def dot(*i: Expr) -> Expr:
        *row, block, column = i
        fields = [field(matrix.codes[column, block, byte], at, matrix.bits) for at in range(per_byte)]
        terms = [
            code.astype("int32") * codes[(*row, block, at, byte)].astype("int32") for at, code in enumerate(fields)
        ]
        return reduce.sum(sum(terms[1:], terms[0]), byte)

    dots = compute([*leading, blocks, columns], dot, "block_dots")

    def element(*i: Expr) -> Expr:
        row, column = (*i[:-1], block), i[-1]
        offset = totals[row] if matrix.zeros is None else -(totals[row] * matrix.zeros[column, block])
        return reduce.sum(
            (dots[(*row, column)].astype("float32") * steps[row] + offset) * matrix.scales[column, block], block
        )

    return compute([*leading, columns], element, "matmul")
