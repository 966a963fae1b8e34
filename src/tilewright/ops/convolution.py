"""Convolution by direct summation, and its transpose, in any number of dimensions."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Operand, Size
from tilewright.ops import integer_winograd, shapes, taps, winograd
from tilewright.ops.matrices import product
from tilewright.ops.requirements import require, require_same
from tilewright.ops.whole_words import in_whole_words
from tilewright.ops.windows import Window, channels_first, channels_last, padded, window_axes
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce

Algorithm = Callable[[Tensor, Tensor], Tensor]
_Recipe = TypeVar("_Recipe")


def convolve(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int = 1, fill: Operand = 0) -> Tensor:
    """The convolution of `x` (batch, channels, ...), padded with `fill`, by `weights` (filters, depth, ...)."""
    filters, depth = weights.shape[:2]
    require(
        groups >= 1 and arith.mod(filters, groups).equal(0),
        "{} filters cannot be divided into {} groups",
        filters,
        groups,
    )
    require_same(x.shape[1], depth * groups, "the input's channels and the weights' channels over all groups")
    source, taps, c = padded(x, windows, fill), window_axes(windows), reduce.reduce_axis((0, depth), "c")

    def element(n: Expr, *rest: Expr) -> Expr:
        *place, k = rest
        channel = c if groups == 1 else k // (filters // groups) * depth + c
        value = source[(n, *map(Window.tap, windows, place, taps), channel)]
        return reduce.sum(product(value, weights[(k, c, *taps)]), axis=[*taps, c])

    return channels_first(compute([x.shape[0], *(w.count for w in windows), filters], element, "conv"))


def _period(window: Window) -> int:
    """Taps that are so many apart fall on the same phase of the stride."""
    return window.stride // math.gcd(window.stride, window.dilation)


def _hop(window: Window) -> int:
    """And their windows are so many places apart."""
    return _period(window) * window.dilation // window.stride


def _first_tap(window: Window, phase: Expr) -> Expr:
    """The least tap that falls on `phase`, if any does."""
    period = _period(window)
    return phase // (window.stride // period) * pow(_hop(window), -1, period) % period


def _is_tap(window: Window, phase: Expr, tap: Expr) -> Expr:
    """Whether `tap`, counted from the `_first_tap` of `phase`, is one of the kernel's."""
    return (tap < window.kernel) & (phase % (window.stride // _period(window)) < 1)


def convolve_transposed(
    x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int = 1, even: bool = False
) -> Tensor:
    """The transposed convolution of `x` by `weights` (channels, filters per group, ...).

    `windows` slide over the *result* to give `x`.
    No zeros are inserted between the inputs, or between dilated taps. An output whose position leaves the remainder
    `phase` by the stride meets only every `_period`th tap. If the phases are made `even`, those that have fewer taps
    than others make them up with zeros, which may be faster but carries a NaN to a neighbour.
    """
    channels, filters = weights.shape[:2]
    require(
        groups >= 1 and arith.mod(channels, groups).equal(0),
        "{} channels cannot be divided into {} groups",
        channels,
        groups,
    )
    require_same(x.shape[1], channels, "the channels of the input and of the weights")
    rank, depth = len(windows), channels // groups
    reach = [-(-w.kernel // _period(w)) for w in windows]

    def tap(*i: Expr) -> Expr:
        phases, steps, (c, k) = i[:rank], i[rank : 2 * rank], i[2 * rank :]
        spots = [
            _first_tap(w, phase) + step * _period(w) for phase, step, w in zip(phases, steps, windows, strict=True)
        ]
        exists = scalar.all_of(map(_is_tap, windows, phases, spots))
        return scalar.select(exists, weights[(c, k, *spots)], 0)

    phased = compute([*(w.stride for w in windows), *reach, channels, filters], tap, "phased_weights")
    before: list[Size] = [
        ((count * _period(w) - 1) * w.dilation) // w.stride - w.before // w.stride
        for count, w in zip(reach, windows, strict=True)
    ]
    after: list[Size] = [(w.size - 1 + w.before) // w.stride + 1 - w.count for w in windows]
    source = shapes.pad(channels_last(x), [0, *before, 0], [0, *after, 0])
    c = reduce.reduce_axis((0, depth), "c")

    def element(n: Expr, *rest: Expr) -> Expr:
        *place, k = rest
        spots = [at + w.before for at, w in zip(place, windows, strict=True)]
        phases = [at % w.stride for at, w in zip(spots, windows, strict=True)]
        firsts = list(map(_first_tap, windows, phases))
        counts = [
            arith.ceildiv(w.kernel - first, _period(w)) if not even and w.kernel > _period(w) else count
            for first, w, count in zip(firsts, windows, reach, strict=True)
        ]
        steps = [reduce.reduce_axis((0, count), f"tap{dim}") for dim, count in enumerate(counts)]
        channel = k // filters * depth + c
        origin = [
            at // w.stride - first * w.dilation // w.stride - step * _hop(w) + low
            for at, first, w, step, low in zip(spots, firsts, windows, steps, before, strict=True)
        ]
        weight = phased[(*phases, *steps, channel, k % filters)]
        total = reduce.sum(product(source[(n, *origin, channel)], weight), axis=[*steps, c])
        # Where no tap falls the result is zero, even beside a NaN.
        return scalar.select(scalar.all_of(map(_is_tap, windows, phases, firsts)), total, 0)

    return channels_first(
        compute([x.shape[0], *(w.size for w in windows), filters * groups], element, "conv_transpose")
    )


def algorithms(weights: Sequence[Size] | None, windows: Sequence[Window], groups: int) -> dict[str, Algorithm]:
    """The formulas of a convolution, by name. The fast ones need the shape of `weights` that are known in advance."""
    found: dict[str, Algorithm] = {"direct": functools.partial(convolve, windows=windows, groups=groups)}
    if weights is not None:
        for name, tile in winograd.variants(weights, windows, groups).items():
            found[name] = functools.partial(winograd.convolve, windows=windows, tile=tile)
        if taps.applies(weights, windows, groups):
            found["taps"] = functools.partial(taps.convolve, windows=windows)
    return found


def for_narrow_weights(found: Mapping[str, _Recipe]) -> dict[str, _Recipe]:
    """Without the largest tiles, which do not pay if the weights are transformed in each run."""
    return {name: recipe for name, recipe in found.items() if name not in ("winograd6", "strided_winograd4")}


def integer_algorithms(
    weights: Sequence[Size] | None, windows: Sequence[Window], groups: int, whole_words: bool
) -> dict[str, Callable[..., Tensor]]:
    """Like `algorithms`, for uint8 data and int8 weights. Each takes the padding's value as `fill`."""

    def direct(x: Tensor, w: Tensor, fill: Operand) -> Tensor:
        if whole_words:
            x, w = in_whole_words(x, 1, groups), in_whole_words(w, 1)
        return convolve(x, w, windows, groups, fill)

    def tiled(x: Tensor, w: Tensor, fill: Operand, tile: int) -> Tensor:
        return integer_winograd.convolve(in_whole_words(x, 1), in_whole_words(w, 1), windows, tile, fill)

    tiles = integer_winograd.TILES if weights and integer_winograd.applies(weights, windows, groups) else {}
    return {"direct": direct} | {name: functools.partial(tiled, tile=tile) for name, tile in tiles.items()}


def transposed_algorithms(windows: Sequence[Window], groups: int) -> dict[str, Algorithm]:
    """The formulas of a transposed convolution, by name."""
    ragged = any(w.kernel > _period(w) and w.kernel % _period(w) for w in windows)
    names = ("direct", "even_phases") if ragged else ("direct",)
    return {
        name: functools.partial(convolve_transposed, windows=windows, groups=groups, even=name != "direct")
        for name in names
    }


def add_up_patches(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """The image that is the sum of every window's contents, which `x` holds as (batch, channels × taps, places)."""
    kernel, places, taps = [w.kernel for w in windows], [w.count for w in windows], window_axes(windows)
    area = arith.product(kernel)
    require(
        x.ndim == 3 and arith.mod(x.shape[1], area).equal(0),
        "its input must be (batch, channels × {}, blocks), not {}",
        area,
        x.shape,
    )
    require_same(x.shape[2], arith.product(places), "the numbers of blocks in the input and in the image")

    def element(n: Expr, c: Expr, *spot: Expr) -> Expr:
        starts = [(at + w.before - tap * w.dilation, w) for at, w, tap in zip(spot, windows, taps, strict=True)]
        exists = scalar.all_of((at >= 0) & (at % w.stride < 1) & (at // w.stride < w.count) for at, w in starts)
        place = arith.ravel([at // w.stride for at, w in starts], places)
        return reduce.sum(x[n, c * area + arith.ravel(taps, kernel), place], taps, where=exists)

    return compute([x.shape[0], x.shape[1] // area, *(w.size for w in windows)], element, "patches")
