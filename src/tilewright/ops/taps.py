"""Convolution tap by tap, for windows that lie mostly in the padding, as widely dilated ones do.

Each tap is a plain product over just the places at which it meets the input.
"""

import itertools
import math
from collections.abc import Sequence

from tilewright.ir import scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ir.rewrite import evaluate_size
from tilewright.ops import matrices
from tilewright.ops.windows import Window, channels_first
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce

_MOST_TAPS = 9  # Each is a stage, and takes time to compile.
_LEAST_CHANNELS = 64
_MOSTLY_PADDING = 0.6


def _places(window: Window, tap: int) -> range:
    """The places of a window at which `tap` reads the input."""
    size, count, shift = (
        evaluate_size(n, {}) for n in (window.size, window.count, window.before - tap * window.dilation)
    )
    return range(max(0, -(-shift // window.stride)), min(count, -(-(size + shift) // window.stride)))


def applies(weights_shape: Sequence[Size], windows: Sequence[Window], groups: int) -> bool:
    fixed = all(isinstance(n, int) for w in windows for n in (w.size, w.before, w.count, weights_shape[1]))
    if not fixed or groups > 1 or evaluate_size(weights_shape[1], {}) < _LEAST_CHANNELS:
        return False
    useful = math.prod(sum(len(_places(w, tap)) for tap in range(w.kernel)) for w in windows)
    taps = math.prod(w.kernel for w in windows)
    return taps <= _MOST_TAPS and 0 < useful < _MOSTLY_PADDING * taps * math.prod(
        evaluate_size(w.count, {}) for w in windows
    )


def convolve(x: Tensor, weights: Tensor, windows: Sequence[Window]) -> Tensor:
    """The same as `convolution.convolve`, where `applies`, but that a weight which only meets padding is never read."""
    batch, (filters, depth) = x.shape[0], weights.shape[:2]
    c = reduce.reduce_axis((0, depth), "c")

    def product(taps: Sequence[int], box: Sequence[range]) -> Tensor:
        def element(n: Expr, *rest: Expr) -> Expr:
            *place, k = rest
            spot = [
                w.tap(at + side.start, scalar.convert(tap)) - w.before
                for w, at, side, tap in zip(windows, place, box, taps, strict=True)
            ]
            return reduce.sum(matrices.product(x[(n, c, *spot)], own[c, k]), c)

        own = compute([depth, filters], lambda channel, k: weights[(k, channel, *taps)], "tap_weights")
        return compute([batch, *map(len, box), filters], element, "tap")

    boxes = {taps: list(map(_places, windows, taps)) for taps in itertools.product(*(range(w.kernel) for w in windows))}
    products = [(product(taps, box), box) for taps, box in boxes.items() if all(box)]

    def total(n: Expr, *rest: Expr) -> Expr:
        *place, k = rest
        terms = []
        for part, box in products:
            within = [at - side.start for at, side in zip(place, box, strict=True)]
            inside = scalar.all_of((at >= 0) & (at < len(side)) for at, side in zip(within, box, strict=True))
            terms.append(scalar.select(inside, part[(n, *within, k)], 0))
        return sum(terms[1:], terms[0])

    return channels_first(compute([batch, *(w.count for w in windows), filters], total, "conv"))
