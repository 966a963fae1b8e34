"""The discrete Fourier transform as a matrix product. A last axis of two holds real and imaginary parts."""

import math

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

_LONGEST_TABULATED = 2048  # The matrix of a longer transform is too large to keep.


def roots_of_unity(length: Size, dtype: str) -> Tensor:
    def element(k: Expr, part: Expr) -> Expr:
        angle = k.astype("float64") * (2 * math.pi) / scalar.cast(length, "float64")
        return scalar.select(part < 1, f.cos(angle), f.sin(angle)).astype(dtype)

    return compute([length, 2], element, "roots")


def transform(x: Tensor, roots: Tensor, inverse: bool, one_sided: bool) -> Tensor:
    """Along axis 1 of (outer, samples, inner, parts), cut or padded with zeros to the number of `roots`.

    `one_sided` keeps the half of the spectrum that decides a real signal or, with `inverse`, starts from it.
    """
    length, half, to_real = roots.shape[0], roots.shape[0] // 2 + 1, inverse and one_sided
    used = arith.as_size(arith.minimum(x.shape[1], half if to_real else length))
    outputs = [half if one_sided and not inverse else length, 1 if to_real else 2]

    def coefficient(n: Expr, source: Expr, k: Expr, part: Expr) -> Expr:
        root = roots[n * k % length, (source + part) % 2]
        root = scalar.select(source > part if inverse else source < part, -root, root)
        root = scalar.select(2 * n % length > 0, root + root, root) if to_real else root
        return root / scalar.cast(length, x.dtype) if inverse else root

    is_short = isinstance(length, int) and length <= _LONGEST_TABULATED
    matrix = compute([used, x.shape[3], *outputs], coefficient, "fourier_matrix") if is_short else coefficient
    n, source = reduce.reduce_axis((0, used), "n"), reduce.reduce_axis((0, x.shape[3]), "source")
    return compute(
        [x.shape[0], outputs[0], x.shape[2], outputs[1]],
        lambda a, k, b, part: reduce.sum(x[a, n, b, source] * matrix(n, source, k, part), [n, source]),
        "fourier",
    )
