"""Pooling over sliding windows and over adaptive bins, and its gradients."""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.reductions import first_extreme
from tilewright.ops.requirements import require
from tilewright.ops.windows import Window, channels_first, padded, window_axes
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce


def _pool(x: Tensor, windows: Sequence[Window], fill: Any, combine: Callable[..., Expr], name: str) -> Tensor:
    """`combine(value, axes, place)` reduces one window."""
    source, taps = padded(x, windows, fill), window_axes(windows)

    def element(n: Expr, *rest: Expr) -> Expr:
        *place, c = rest
        return combine(source[(n, *map(Window.tap, windows, place, taps), c)], taps, place)

    return channels_first(compute([x.shape[0], *(w.count for w in windows), x.shape[1]], element, name))


def max_pool(x: Tensor, windows: Sequence[Window]) -> Tensor:
    lowest = scalar.const(dtypes.limits(x.dtype)[0], x.dtype)
    return _pool(x, windows, lowest, lambda value, taps, _: reduce.max(value, taps), "max_pool")


def sum_pool(x: Tensor, windows: Sequence[Window]) -> Tensor:
    return _pool(x, windows, 0, lambda value, taps, _: reduce.sum(value, taps), "sum_pool")


def taps_counted(windows: Sequence[Window], place: Sequence[Expr], count_padding: bool) -> Size:
    """What an average divides by at one place."""

    def along(window: Window, at: Expr) -> Size:
        low, high = (
            (0, window.before + window.size + window.after)
            if count_padding
            else (window.before, window.before + window.size)
        )
        start = at * window.stride
        first = arith.maximum(arith.ceildiv(low - start, window.dilation), 0)
        return arith.minimum(arith.ceildiv(high - start, window.dilation), window.kernel) - first

    return arith.product(map(along, windows, place))


def average_pool(x: Tensor, windows: Sequence[Window], count_padding: bool) -> Tensor:
    def average(value: Expr, taps: Any, place: Sequence[Expr]) -> Expr:
        return reduce.sum(value, taps) / scalar.cast(taps_counted(windows, place, count_padding), x.dtype)

    return _pool(x, windows, 0, average, "average_pool")


def max_pool_indices(x: Tensor, windows: Sequence[Window], column_major: bool) -> Tensor:
    """Where each window's first maximum is in the flattened `x`."""
    taps, order = window_axes(windows), -1 if column_major else 1

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        spot = [w.tap(at, tap) - w.before for w, at, tap in zip(windows, place, taps, strict=True)]
        inside = scalar.all_of((at >= 0) & (at < w.size) for at, w in zip(spot, windows, strict=True))
        position = arith.ravel(spot, x.shape[2:]).astype("int64")
        best = arith.unravel(
            scalar.subscript(first_extreme("max")((position, x[(n, c, *spot)]), taps, where=inside)[0]), x.shape[2:]
        )
        return arith.ravel([n, c, *best[::order]], [*x.shape[:2], *x.shape[2:][::order]]).astype("int64")

    return compute([*x.shape[:2], *(w.count for w in windows)], element, "max_pool_indices")


def _candidate(value: Expr, maximum: Expr, position: Expr) -> Expr:
    """A number whose least over a window is that of the first maximum or, as in PyTorch, of the last NaN."""
    at = position.astype("int32")
    return scalar.select(f.isnan(value), ~at, scalar.select(value.equal(maximum), at, f.max_value("int32")))


def _chosen(candidate: Expr) -> Expr:
    return f.maximum(candidate, ~candidate).astype("int64")


def locate_maxima(x: Tensor, maxima: Tensor, windows: Sequence[Window]) -> Tensor:
    """Where in its own channel of `x` each of the `maxima` of `max_pool` is."""
    require(arith.product(x.shape[2:]) < 2**31, "an image of {} is too large to pool with indices", x.shape[2:])
    taps = window_axes(windows)

    def element(n: Expr, *rest: Expr) -> Expr:
        *place, c = rest
        spot = [w.tap(at, tap) - w.before for w, at, tap in zip(windows, place, taps, strict=True)]
        inside = scalar.all_of((at >= 0) & (at < w.size) for at, w in zip(spot, windows, strict=True))
        candidate = _candidate(x[(n, c, *spot)], maxima[(n, c, *place)], arith.ravel(spot, x.shape[2:]))
        return _chosen(reduce.min(candidate, taps, where=inside))

    return channels_first(compute([x.shape[0], *maxima.shape[2:], x.shape[1]], element, "maxima_positions"))


def _spread(grad: Tensor, windows: Sequence[Window], share: Callable[..., Expr]) -> Tensor:
    """For each input, the sum of `share(place, spot)` over the places whose windows span it."""
    steps = [reduce.reduce_axis((0, -(-w.span // w.stride)), f"step{dim}") for dim, w in enumerate(windows)]

    def element(n: Expr, *rest: Expr) -> Expr:
        *spot, c = rest
        place = [(at + w.before) // w.stride - step for at, w, step in zip(spot, windows, steps, strict=True)]
        spans = scalar.all_of(
            (start >= 0) & (start < w.count) & (at + w.before - start * w.stride < w.span)
            for start, at, w in zip(place, spot, windows, strict=True)
        )
        return reduce.sum(share((n, c, *place), spot), steps, where=spans)

    return channels_first(compute([grad.shape[0], *(w.size for w in windows), grad.shape[1]], element, "spread"))


def max_pool_gradient(grad: Tensor, positions: Tensor, windows: Sequence[Window]) -> Tensor:
    """The gradient of the input, given that of the result and the `positions` from `locate_maxima`."""

    def share(place: Sequence[Expr], spot: Sequence[Expr]) -> Expr:
        own = arith.ravel(spot, [w.size for w in windows]).astype("int32")
        return scalar.select(positions[place].astype("int32").equal(own), grad[place], 0)

    return _spread(grad, windows, share)


def sum_pool_gradient(grad: Tensor, windows: Sequence[Window]) -> Tensor:
    """For windows with no dilation."""
    return _spread(grad, windows, lambda place, _: grad[place])


def _bin(at: Expr, count: Size, size: Size) -> tuple[Expr, Size]:
    """The range of `size` elements that overlaps the part `at` of `count` equal parts."""
    return at * size // count, arith.ceildiv((at + 1) * size, count)


def _over_bins(x: Tensor, counts: Sequence[Size], combine: Callable[..., Expr], name: str) -> Tensor:
    """`combine(spot, axes, place)` reduces one bin. `spot` and `place` are positions in `x` and in the result."""

    def element(n: Expr, *rest: Expr) -> Expr:
        *place, c = rest
        axes = [reduce.reduce_axis(bounds, "within") for bounds in map(_bin, place, counts, x.shape[2:])]
        return combine((n, c, *axes), axes, (n, c, *place))

    return channels_first(compute([x.shape[0], *counts, x.shape[1]], element, name))


def _bin_area(place: Sequence[Expr], counts: Sequence[Size], sizes: Sequence[Size], dtype: str) -> Expr:
    return scalar.cast(arith.product(end - start for start, end in map(_bin, place[2:], counts, sizes)), dtype)


def adaptive_average_pool(x: Tensor, counts: Sequence[Size]) -> Tensor:
    def average(spot: Sequence[Expr], axes: list, place: Sequence[Expr]) -> Expr:
        return reduce.sum(x[spot], axes) / _bin_area(place, counts, x.shape[2:], x.dtype)

    return _over_bins(x, counts, average, "adaptive_average_pool")


def adaptive_average_pool_gradient(grad: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Overlapping is mutual, so the bins that hold an input are themselves a bin of the result."""
    shares = compute(grad.shape, lambda *i: grad[i] / _bin_area(i, grad.shape[2:], sizes, grad.dtype), "shares")
    return _over_bins(shares, sizes, lambda spot, axes, _: reduce.sum(shares[spot], axes), "spread")


def adaptive_max_pool(x: Tensor, counts: Sequence[Size]) -> Tensor:
    return _over_bins(x, counts, lambda spot, axes, _: reduce.max(x[spot], axes), "adaptive_max_pool")


def locate_adaptive_maxima(x: Tensor, maxima: Tensor) -> Tensor:
    """As `locate_maxima`, for `adaptive_max_pool`."""
    require(arith.product(x.shape[2:]) < 2**31, "an image of {} is too large to pool with indices", x.shape[2:])

    def position(spot: Sequence[Expr], axes: list, place: Sequence[Expr]) -> Expr:
        return _chosen(reduce.min(_candidate(x[spot], maxima[place], arith.ravel(axes, x.shape[2:])), axes))

    return _over_bins(x, maxima.shape[2:], position, "maxima_positions")
