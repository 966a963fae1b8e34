"""The discrete Fourier transform as matrix products. A last axis of two holds real and imaginary parts.

A fixed length with small factors takes one product for each factor, in Stockham's arrangement of the Cooley-Tukey
algorithm. The factors are large enough to fill vectors, and the twiddles are folded into the matrices.
"""

import functools
import math

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

_LONGEST_TABULATED = 2048  # The matrix of a longer transform is too large to keep.
_LARGEST_TWIDDLED = 1 << 20  # Elements in the matrices of a stage, beyond which the twiddles are applied apart.
_STAGE_COST = 24  # Storing a stage and reading it back, in units of its radix.


def roots_of_unity(length: Size, dtype: str) -> Tensor:
    def element(k: Expr, part: Expr) -> Expr:
        angle = k.astype("float64") * (2 * math.pi) / scalar.cast(length, "float64")
        return scalar.select(part < 1, f.cos(angle), f.sin(angle)).astype(dtype)

    return compute([length, 2], element, "roots")


@functools.cache
def radices(length: int) -> tuple[int, ...]:
    """The factors of `length` that make for the least work, largest first."""
    splits = [
        tuple(sorted((factor, *radices(length // factor)), reverse=True))
        for factor in range(2, math.isqrt(length) + 1)
        if length % factor == 0
    ]
    return min([(length,), *splits], key=lambda factors: sum(factors) + _STAGE_COST * len(factors))


def transform(x: Tensor, roots: Tensor, inverse: bool, one_sided: bool) -> Tensor:
    """Along axis 1 of (outer, samples, inner, parts), cut or padded with zeros to the number of `roots`.

    `one_sided` keeps the half of the spectrum that decides a real signal or, with `inverse`, starts from it.
    """
    length, half, to_real = roots.shape[0], roots.shape[0] // 2 + 1, inverse and one_sided
    used = arith.as_size(arith.minimum(x.shape[1], half if to_real else length))
    outputs = [half if one_sided and not inverse else length, 1 if to_real else 2]
    is_composite = isinstance(length, int) and len(radices(length)) > 1
    return (_by_stages if is_composite else _by_matrix)(x, roots, inverse, used, outputs, to_real)


def _rotation(roots: Tensor, power: Expr, source: Size, part: Expr, inverse: bool) -> Expr:
    """What the part `source` of a number adds to the `part` of its product with a root of unity."""
    root = roots[power % roots.shape[0], (source + part) % 2]
    return scalar.select(source > part if inverse else source < part, -root, root)


def _by_matrix(x: Tensor, roots: Tensor, inverse: bool, used: Size, outputs: list[Size], to_real: bool) -> Tensor:
    length = roots.shape[0]

    def coefficient(n: Expr, source: Expr, k: Expr, part: Expr) -> Expr:
        root = _rotation(roots, n * k, source, part, inverse)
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


def _by_stages(x: Tensor, roots: Tensor, inverse: bool, used: Size, outputs: list[Size], to_real: bool) -> Tensor:
    (outer, _, inner, parts), length = x.shape, int(roots.shape[0])  # type: ignore[arg-type]

    def sample(a: Expr, b: Expr, _: Expr, n: Expr, part: Expr) -> Expr:
        value = x[a, n, b, part]
        if to_real:  # A bin stands for its mirror image too, unless it is its own, and so real.
            value = scalar.select(2 * n % length > 0, value + value, scalar.select(part < 1, value, 0))
        return scalar.select(n < used, value, 0)

    spectra = compute([outer, inner, 1, length, parts], sample, "samples")
    *early, last = radices(length)
    for radix in early:
        spectra = _stage(spectra, roots, inverse, radix, radix, 2)
    spectra = _stage(spectra, roots, inverse, last, arith.ceildiv(outputs[0], length // last), outputs[1])

    def element(a: Expr, k: Expr, b: Expr, part: Expr) -> Expr:
        return spectra[a, b, k, 0, part] / length if inverse else spectra[a, b, k, 0, part]

    return compute([outer, outputs[0], inner, outputs[1]], element, "fourier")


def _stage(spectra: Tensor, roots: Tensor, inverse: bool, radix: int, kept: Size, parts: Size) -> Tensor:
    """Merges the spectra (outer, inner, bins, sequences, parts) of interleaved sequences, `radix` at a time.

    The merged spectra are `kept` times as long; all their bins take `kept == radix`.
    """
    outer, inner, bins, sequences, sources = spectra.shape
    merged = sequences // radix
    is_folded = bins * radix * sources * kept * parts <= _LARGEST_TWIDDLED
    if not is_folded:
        given = spectra

        def twiddled(a: Expr, b: Expr, k: Expr, m: Expr, part: Expr) -> Expr:
            real, imaginary = (
                given[a, b, k, m, s] * _rotation(roots, m // merged * k * merged, s, part, inverse) for s in (0, 1)
            )
            return real + imaginary

        spectra = given if arith.same(bins, 1) else compute(given.shape, twiddled, "twiddled")

    def coefficient(k: Expr, q: Expr, source: Expr, column: Expr) -> Expr:
        return _rotation(roots, q * (k + column // parts * bins) * merged, source, column % parts, inverse)

    matrices = compute([bins if is_folded else 1, radix, sources, kept * parts], coefficient, "fourier_matrices")
    q, source = reduce.reduce_axis((0, radix), "q"), reduce.reduce_axis((0, sources), "source")
    products = compute(
        [outer, inner, bins, merged, kept * parts],
        lambda a, b, k, m, column: reduce.sum(
            spectra[a, b, k, q * merged + m, source] * matrices[k if is_folded else 0, q, source, column], [q, source]
        ),
        "butterflies",
    )
    return compute(
        [outer, inner, bins * kept, merged, parts],
        lambda a, b, k, m, part: products[a, b, k % bins, m, k // bins * parts + part],
        "spectra",
    )
