"""Reading an image at positions that come from data."""

import functools
import itertools
import operator
from collections.abc import Sequence

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.requirements import require, require_same
from tilewright.ops.resampling import Interpolation
from tilewright.ops.windows import Window, channels_first, window_axes
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

Taps = list[tuple[Expr, Expr]]  # Positions along one axis, with their weights.
_FAR = 2.0**40  # Positions are capped here, so that index arithmetic on them cannot wrap.


def _taps(at: Expr, method: str) -> Taps:
    at = f.minimum(f.maximum(at, -_FAR), _FAR)
    if method == "nearest":
        return [(scalar.cast(f.round(at), dtypes.INDEX), scalar.const(1, at.dtype))]
    below = scalar.cast(f.floor(at), dtypes.INDEX)
    return [(below + step, weight) for step, weight in Interpolation(method).weights(at - f.floor(at)).items()]


def _blend(x: Tensor, n: Expr, c: Expr, axes: Sequence[Taps]) -> Expr:
    """The weighted sum over every combination of taps. Those outside the image count as zero."""
    terms = []
    for corner in itertools.product(*axes):
        spot, weights = zip(*corner, strict=True)
        inside = scalar.all_of((at >= 0) & (at < size) for at, size in zip(spot, x.shape[2:], strict=True))
        terms.append(scalar.select(inside, x[(n, c, *spot)] * functools.reduce(operator.mul, weights), 0))
    return functools.reduce(operator.add, terms)


def _reflected(at: Expr, low: Expr, span: Expr) -> Expr:
    return scalar.select(span > 0, low + span - abs(abs(at - low) % (2 * span) - span), low)


def grid_sample(x: Tensor, grid: Tensor, method: str, padding: str, align_corners: bool) -> Tensor:
    """`grid` is (batch, ..., coordinates), from -1 to 1 and with the image's last axis first."""
    rank = x.ndim - 2
    require(method in ("nearest", "linear", "cubic"), f"{method!r} is not an interpolation mode")
    require(padding in ("zeros", "border", "reflection"), f"{padding!r} is not a padding mode")
    require(1 <= rank <= 3 and grid.ndim == x.ndim, "it needs an image of 1 to 3 dimensions, and a grid to match")
    require_same(grid.shape[-1], rank, "the grid's coordinates and the image's dimensions")
    require_same(grid.shape[0], x.shape[0], "the batch sizes of the grid and the image")

    def padded(position: Expr, size: Size) -> Expr:
        if padding == "reflection":
            period = arith.maximum(2 * (size - align_corners), 1)
            position = arith.minimum(position % period, period - position % period - (not align_corners))
        return position if padding == "zeros" else arith.minimum(arith.maximum(position, 0), size - 1)

    def axis_taps(coordinate: Expr, size: Size) -> Taps:
        span = scalar.cast(size - align_corners, coordinate.dtype)
        low = scalar.const(0 if align_corners else -0.5, coordinate.dtype)
        at = (coordinate + 1) / 2 * span + low
        if padding == "reflection" and method == "nearest":  # Elsewhere, reflecting the taps comes to the same.
            at = _reflected(at, low, span)
        return [(padded(position, size), weight) for position, weight in _taps(at, method)]

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        axes = [axis_taps(grid[(n, *place, rank - 1 - dim)], size) for dim, size in enumerate(x.shape[2:])]
        return _blend(x, n, c, axes).astype(x.dtype)

    return compute([*x.shape[:2], *grid.shape[1:-1]], element, "grid_sample")


def deformable_convolve(
    x: Tensor, weights: Tensor, offsets: Tensor, mask: Tensor, windows: Sequence[Window], groups: int, shifts: int
) -> Tensor:
    """A convolution whose taps move by `offsets` and are weighted by `mask`, apart for `shifts` groups of channels."""
    (filters, depth), kernel, places = weights.shape[:2], [w.kernel for w in windows], [w.count for w in windows]
    require(
        min(groups, shifts) >= 1 and arith.mod(filters, groups).equal(0) & arith.mod(x.shape[1], shifts).equal(0),
        "{} filters cannot be divided into {} groups, or {} channels into {}",
        filters,
        groups,
        x.shape[1],
        shifts,
    )
    require_same(x.shape[1], depth * groups, "the input's channels and the weights' channels over all groups")
    rank, moved = len(windows), shifts * arith.product(kernel)
    for tensor, count in ((offsets, moved * rank), (mask, moved)):
        for size, wanted in zip(tensor.shape, [x.shape[0], count, *places], strict=True):
            require_same(size, wanted, "the sizes of the offsets and mask, and those that the kernel calls for,")

    def sample(n: Expr, *rest: Expr) -> Expr:
        place, tap, c = rest[:rank], rest[rank:-1], rest[-1]
        which = arith.ravel([c // (x.shape[1] // shifts), *tap], [shifts, *kernel])
        spots = [
            offsets[(n, which * rank + dim, *place)] + (w.tap(place[dim], tap[dim]) - w.before)
            for dim, w in enumerate(windows)
        ]
        return _blend(x, n, c, [_taps(at, "linear") for at in spots]) * mask[(n, which, *place)]

    samples = compute([x.shape[0], *places, *kernel, x.shape[1]], sample, "samples")
    taps, c = window_axes(windows), reduce.reduce_axis((0, depth), "c")

    def element(*i: Expr) -> Expr:
        channel = c if groups == 1 else i[-1] // (filters // groups) * depth + c
        return reduce.sum(samples[(*i[:-1], *taps, channel)] * weights[(i[-1], c, *taps)], axis=[*taps, c])

    return channels_first(compute([x.shape[0], *places, filters], element, "deform_conv"))
