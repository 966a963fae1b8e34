"""Pooling over sliding windows."""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.reductions import first_extreme
from tilewright.ops.windows import Window, channels_first, padded, window_axes
from tilewright.tensor import Tensor, compute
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


def average_pool(x: Tensor, windows: Sequence[Window], count_padding: bool) -> Tensor:
    def taps_counted(window: Window, place: Expr) -> Size:
        low, high = (
            (0, window.before + window.size + window.after)
            if count_padding
            else (window.before, window.before + window.size)
        )
        start = place * window.stride
        first = arith.maximum(arith.ceildiv(low - start, window.dilation), 0)
        return arith.minimum(arith.ceildiv(high - start, window.dilation), window.kernel) - first

    def average(value: Expr, taps: Any, place: Sequence[Expr]) -> Expr:
        return reduce.sum(value, taps) / scalar.cast(arith.product(map(taps_counted, windows, place)), x.dtype)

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
