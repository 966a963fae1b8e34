"""Tensor cores: instructions by which the 32 threads of a warp multiply two small matrices together."""

import itertools
from dataclasses import dataclass

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr

ROWS, COLUMNS = 16, 8
DEPTH_BYTES = 32
TOTALS = 4  # That each thread holds.
FEATURE = "mma"
_BYTES = ("int8", "uint8")
_PTX_TYPES = {"float16": "f16", "bfloat16": "bf16", "int8": "s8", "uint8": "u8", "float32": "f32", "int32": "s32"}


@dataclass(frozen=True)
class MatrixIntrinsic:
    """`total[row, column] += a[row, step] * b[step, column]`, with both factors widened to the total's type."""

    left: str
    right: str
    total: str

    @property
    def depth(self) -> int:
        return DEPTH_BYTES // dtypes.itemsize(self.left)

    @property
    def name(self) -> str:
        return f"mma.{_PTX_TYPES[self.left]}.{_PTX_TYPES[self.right]}"

    @property
    def identifier(self) -> str:
        return self.name.replace(".", "_")

    @property
    def ptx(self) -> str:
        types = ".".join(_PTX_TYPES[dtype] for dtype in (self.total, self.left, self.right, self.total))
        return f"mma.sync.aligned.m{ROWS}n{COLUMNS}k{self.depth}.row.col.{types}"

    def matches(self, left: Expr, right: Expr) -> bool:
        narrow = unwidened(left, self.left), unwidened(right, self.right)
        return left.dtype == self.total and all(factor is not None for factor in narrow)

    def __str__(self) -> str:
        term = f"{self.total}(a[row, step]) * {self.total}(b[step, column]) (a is {self.left}, b is {self.right})"
        return f"{self.name}: total[row, column] += {term}, for {ROWS} rows by {COLUMNS} columns by {self.depth} steps"


MATRIX_INTRINSICS = [
    *(MatrixIntrinsic(dtype, dtype, "float32") for dtype in dtypes.HALVES),
    *(MatrixIntrinsic(a, b, "int32") for a, b in itertools.product(_BYTES, repeat=2)),
]


def matrix_intrinsic_for(left: Expr, right: Expr) -> MatrixIntrinsic | None:
    return next((intrinsic for intrinsic in MATRIX_INTRINSICS if intrinsic.matches(left, right)), None)


def unwidened(factor: Expr, dtype: str) -> Expr | None:
    """A factor as the `dtype` that it is only a wider copy of, if it is."""
    if factor.dtype == dtype:
        return factor
    if isinstance(factor, Const):
        fits = factor.value == 0 or (
            dtype in _BYTES and dtypes.limits(dtype)[0] <= factor.value <= dtypes.limits(dtype)[1]
        )
        return scalar.const(factor.value, dtype) if fits else None
    if arith.is_op(factor, "select"):
        then, otherwise = (unwidened(side, dtype) for side in factor.args[1:])
        return None if then is None or otherwise is None else scalar.select(factor.args[0], then, otherwise)
    is_widening = arith.is_op(factor, "widen") or arith.is_op(factor, "cast")
    return factor.args[0] if is_widening and factor.args[0].dtype == dtype else None


def place_of_total(lane: Expr, half: Expr, element: Expr) -> tuple[Expr, Expr]:
    """The row and column of a thread's total number `2 * half + element`."""
    return lane // 4 + 8 * half, lane % 4 * 2 + element
