"""Winograd's minimal filtering: a tile of m x m outputs from (m + r - 1)**2 multiplications per channel pair."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tilewright.ir import arith, narrow, scalar
from tilewright.ir.expr import Expr, Operand
from tilewright.ops.requirements import require_same
from tilewright.ops.windows import Window, channels_first
from tilewright.tensor import Tensor, compute, table
from tilewright.tensor import reductions as reduce
from tilewright.tensor.core import EACH_RUN

# The interpolation points of each tile size, besides zero and infinity. They come in opposite pairs,
# which puts zeros in the transforms, lie near one, which keeps the error low, and are exact in binary.
_POINTS = {2: ("1",), 4: ("5/8", "3/2"), 6: ("1/2", "1", "2")}
TILE_SIZES = tuple(_POINTS)
KERNEL = 3


def _polynomial_with_roots(roots: Sequence[Fraction]) -> list[Fraction]:
    coefficients = [Fraction(1)]
    for root in roots:
        coefficients = [
            high - root * low
            for high, low in zip([Fraction(0), *coefficients], [*coefficients, Fraction(0)], strict=True)
        ]
    return coefficients


def transform_matrices(tile: int, stride: int = 1) -> tuple[np.ndarray, ...]:
    """The three matrices of `toom_cook`, for a kernel of three with this stride."""
    if stride == 1:
        return toom_cook([Fraction(0), *(sign * Fraction(p) for p in _POINTS[tile] for sign in (1, -1))], KERNEL)
    # The outer taps are a kernel of two over the even inputs, and the middle one just scales the odd inputs.
    output, weight, data = toom_cook([Fraction(p) for p in ("0", "1", "-1", "1/2")[:tile]], 2)
    taps, inputs = np.eye(KERNEL), np.eye(2 * tile + 1)
    return (
        np.hstack([output, np.eye(tile)]),
        np.vstack([weight @ taps[::2], *[taps[1]] * tile]),
        np.vstack([data @ inputs[::2], inputs[1::2]]),
    )


def toom_cook(points: Sequence[Fraction], kernel: int, number: type = float) -> tuple[np.ndarray, ...]:
    """`(output, weight, data)`, such that correlating `d` with `g` is `output @ ((weight @ g) * (data @ d))`.

    Evaluate at `points` and at infinity, multiply, and interpolate, transposed. The entries are of the type `number`.
    """
    tile = len(points) + 2 - kernel
    others = [[q for q in points if q != p] for p in points]

    def powers(count: int) -> list[list[Fraction]]:
        return [*([p**n for n in range(count)] for p in points), [Fraction(n == count - 1) for n in range(count)]]

    scales = [*(math.prod(p - q for q in rest) for p, rest in zip(points, others, strict=True)), 1]
    weight = [[entry / scale for entry in row] for row, scale in zip(powers(kernel), scales, strict=True)]
    data = [*([*_polynomial_with_roots(rest), Fraction(0)] for rest in others), _polynomial_with_roots(points)]
    return np.array(powers(tile), number).T, np.array(weight, number), np.array(data, number)


def variants(weights_shape: Sequence[object], windows: Sequence[Window], groups: int) -> dict[str, int]:
    """The variants that apply to a convolution, each with its tile size."""
    if groups > 1 or len(windows) != 2 or any(w.kernel != KERNEL for w in windows):
        return {}
    narrowest = min(size if isinstance(size, int) else 0 for size in weights_shape[:2])
    if narrowest >= 8 and all(w.stride == 1 for w in windows):
        return {f"winograd{tile}": tile for tile in TILE_SIZES}
    if narrowest >= 64 and all((w.stride, w.dilation) == (2, 1) for w in windows):
        return {f"strided_winograd{tile}": tile for tile in (2, 4)}
    return {}


def convolve(x: Tensor, weights: Tensor, windows: Sequence[Window], tile: int, factors: str = "") -> Tensor:
    """The same as `convolution.convolve`, for one of the `variants`.

    The transformed data and weights are rounded to the type `factors`. Weights that are narrower than the data stay so
    in memory, and are transformed in each run.
    """
    # Weights that are transformed once can afford more precision than those that come with each call.
    each_run = weights.dtype != x.dtype
    types = x.dtype, "float64" if weights.op.constant and not each_run else x.dtype, x.dtype
    transforms = transform_matrices(tile, windows[0].stride)
    return by_tiles(x, weights, windows, transforms, types, factors or x.dtype, each_run=each_run)


def by_tiles(
    x: Tensor,
    weights: Tensor,
    windows: Sequence[Window],
    transforms: Sequence[np.ndarray],
    types: Sequence[str],
    factors: str,
    fill: Operand = 0,
    each_run: bool = False,
) -> Tensor:
    """Applies the three `transforms` of `toom_cook`, each in its own type and as two one-dimensional passes.

    A dilated convolution is a plain one on each of the interleaved grids of its input, so those
    grids simply count as more tiles.
    """
    (batch, channels, *_), filters, (rows, columns) = x.shape, weights.shape[0], windows
    require_same(channels, weights.shape[1], "the channels of the input and of the weights")
    names = "output_transform", "weight_transform", "data_transform"
    to_output, to_weight, to_data = map(table, transforms, types, names)
    tile, size = transforms[0].shape
    step = tile * rows.stride
    grid = [batch, *(part for w in windows for part in (arith.ceildiv(w.count, tile * w.dilation), w.dilation))]
    tiles = arith.product(grid)

    def patch(i: Expr, j: Expr, t: Expr, c: Expr) -> Expr:
        n, tile_row, row_phase, tile_column, column_phase = arith.unravel(t, grid)
        h = (tile_row * step + i) * rows.dilation + row_phase - rows.before
        w = (tile_column * step + j) * columns.dilation + column_phase - columns.before
        return scalar.select((h >= 0) & (h < rows.size) & (w >= 0) & (w < columns.size), x[n, c, h, w], fill)

    def result(n: Expr, h: Expr, w: Expr, k: Expr) -> Expr:
        digits = [
            part
            for at, window in ((h, rows), (w, columns))
            for part in (at // (tile * window.dilation), at % window.dilation)
        ]
        return tiled[h // rows.dilation % tile, w // columns.dilation % tile, arith.ravel([n, *digits], grid), k]

    r, u = reduce.reduce_axis((0, KERNEL), "r"), reduce.reduce_axis((0, size), "u")
    depth = reduce.reduce_axis((0, channels), "c")
    half = compute(
        [size, KERNEL, channels, filters],
        lambda a, s, c, k: reduce.sum(to_weight[a, r] * weights[k, c, r, s].astype(types[1]), r),
        "weight_rows",
        EACH_RUN if each_run else "",
    )
    spread = compute(
        [size, size, channels, filters],
        lambda a, b, c, k: reduce.sum(to_weight[b, r] * half[a, r, c, k], r).astype(x.dtype).astype(factors),
        "weight_tiles",
    )
    patches = compute([size, size, tiles, channels], patch, "patches")
    data_rows = compute(
        patches.shape, lambda a, j, t, c: reduce.sum(to_data[a, u] * patches[u, j, t, c], u), "data_rows"
    )
    data = compute(
        patches.shape,
        lambda a, b, t, c: narrow.may_flush(reduce.sum(to_data[b, u] * data_rows[a, u, t, c], u).astype(factors)),
        "data_tiles",
    )
    products = compute(
        [size, size, tiles, filters],
        lambda a, b, t, k: reduce.sum(data[a, b, t, depth].astype(types[0]) * spread[a, b, depth, k], depth),
        "products",
    )
    output_rows = compute(
        [tile, size, tiles, filters],
        lambda p, b, t, k: reduce.sum(to_output[p, u] * products[u, b, t, k], u),
        "output_rows",
    )
    tiled = compute(
        [tile, tile, tiles, filters],
        lambda p, q, t, k: reduce.sum(to_output[q, u] * output_rows[p, u, t, k], u),
        "output_tiles",
    )
    return channels_first(compute([batch, rows.count, columns.count, filters], result, "winograd"))
