"""Winograd's algorithm for bytes. It is exact: it gives the very sums that direct summation does.

The transforms are scaled to whole numbers, so that data and weights fit 16 bits, and every result comes out as a fixed
multiple of the true one. Sums may wrap on the way, since all that is wanted is that multiple modulo 2**32: its odd part
has an inverse there, and its power of two is shifted away.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tilewright.ir import scalar
from tilewright.ir.expr import Expr, Operand, Size
from tilewright.ops import winograd
from tilewright.ops.broadcast import elementwise
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.windows import Window
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce

# With these points the multiple is four times an odd number. The usual ones, ±1 and ±2, would cost six bits.
_POINTS = {2: ("0", "1", "-1"), 4: ("0", "1", "-1", "2", "-1/2")}
_BITS_LOST = 2
_MIDDLE = 128  # Taken off the data, which halves its magnitude.
MOST_CHANNELS = (2 ** (31 - _BITS_LOST) - 1) // (winograd.KERNEL * _MIDDLE) ** 2
TILES = {f"integer_winograd{tile}": tile for tile in _POINTS}


def applies(weights_shape: Sequence[Size], windows: Sequence[Window], groups: int) -> bool:
    depth = weights_shape[1]
    fits = isinstance(depth, int) and depth <= MOST_CHANNELS
    return fits and "winograd2" in winograd.variants(weights_shape, windows, groups)


def _unit(numbers: np.ndarray) -> Fraction:
    """The greatest fraction of which all the `numbers` are whole multiples."""
    return Fraction(math.gcd(*(n.numerator for n in numbers.flat)), math.lcm(*(n.denominator for n in numbers.flat)))


def whole_transforms(tile: int) -> tuple[list[np.ndarray], int]:
    """The matrices of `toom_cook` in whole numbers, and the multiple of the result that they give in two dimensions."""
    output, *others = winograd.toom_cook(list(map(Fraction, _POINTS[tile])), winograd.KERNEL, object)
    for matrix in others:
        units = np.array(list(map(_unit, matrix)))
        matrix /= units[:, None]
        output *= units
    unit = _unit(output)
    return [matrix.astype(int) for matrix in (output / unit, *others)], int(unit**-2)


def convolve(x: Tensor, weights: Tensor, windows: Sequence[Window], tile: int, fill: Operand = 0) -> Tensor:
    """The same as `convolution.convolve` of uint8 data and int8 weights, where it `applies`."""

    def centred(value: Operand) -> Expr:
        return scalar.cast(value, "int16") - _MIDDLE

    transforms, multiple = whole_transforms(tile)
    inverse = int(np.uint32(pow(multiple >> _BITS_LOST, -1, 2**32)).view(np.int32))
    data, types = elementwise(centred, x, name="centred"), ("int32", "int16", "int16")
    scaled = winograd.by_tiles(data, weights, windows, transforms, types, "int16", centred(fill))
    offsets = reduce_axes(
        weights, (1, 2, 3), False, lambda w, over: reduce.sum(w.astype("int32") * _MIDDLE, over), "offsets"
    )
    return compute(scaled.shape, lambda n, k, h, w: (scaled[n, k, h, w] * inverse >> _BITS_LOST) + offsets[k], "exact")
