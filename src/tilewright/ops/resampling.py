"""Resizing, and sampling regions of interest."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Operand, Size, Var
from tilewright.ir.rewrite import substitute, walk
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.requirements import failure, require, require_same
from tilewright.ops.shapes import replaced
from tilewright.ops.windows import channels_first
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import ceil, floor, maximum, minimum

COORDINATE_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


def _real(value: Operand) -> Expr:
    return scalar.cast(value, "float32")


def _clamped(position: Expr, size: Size) -> Expr:
    return arith.minimum(arith.maximum(position, 0), size - 1)


def _whole(value: Expr) -> Expr:
    return scalar.cast(value, dtypes.INDEX)


@dataclass(frozen=True)
class Stretch:
    """One axis going from `size` to `count`, by `scale`. `crop` is its (start, end) as fractions."""

    size: Size
    count: Size
    scale: Expr
    crop: tuple[Operand, Operand] = (0.0, 1.0)
    reach: Size | None = None  # With antialiasing, how many elements on each side a result depends on.

    def source(self, at: Expr, mode: str) -> Expr:
        """The real position in the input that an output position stands for."""
        x, size, count, single = _real(at), _real(self.size), _real(self.count), arith.index(self.count) <= 1
        centred = (x + 0.5) / self.scale - 0.5
        start, end = self.crop
        return {
            "half_pixel": centred,
            "half_pixel_symmetric": size / 2 * (1 - count / (self.scale * size)) + centred,
            "pytorch_half_pixel": scalar.select(single, 0.0, centred),
            "align_corners": scalar.select(single, 0.0, x * (size - 1) / (count - 1)),
            "asymmetric": x / self.scale,
            "tf_half_pixel_for_nn": scalar.select(self.scale.equal(1), x, (x + 0.5) / self.scale),
            "tf_crop_and_resize": scalar.select(
                single,
                (size - 1) * (start + end) / 2,
                (size - 1) * start + x * (end - start) * (size - 1) / (count - 1),
            ),
        }[mode]


@dataclass(frozen=True)
class Interpolation:
    """The attributes of ONNX's Resize."""

    method: str = "nearest"
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_floor"
    cubic: float = -0.75
    exclude_outside: bool = False
    outside_value: float = 0.0
    rounds_up_if_shrinking: bool = False  # As opset 10 did, which had no nearest_mode.

    def _nearest(self, stretch: Stretch, at: Expr) -> Expr:
        factor = stretch.scale.value if isinstance(stretch.scale, Const) else 0.0
        if factor >= 1 and factor.is_integer() and (self.coordinates, self.rounding) == ("asymmetric", "floor"):
            return at // int(factor)
        x = stretch.source(at, self.coordinates)
        rounded = {
            "round_prefer_floor": ceil(x - 0.5),
            "round_prefer_ceil": floor(x + 0.5),
            "floor": floor(x),
            "ceil": ceil(x),
        }
        require(self.rounding in rounded, f"{self.rounding!r} is not a nearest_mode")
        return _whole(scalar.select(self.rounds_up_if_shrinking and stretch.scale < 1, ceil(x), rounded[self.rounding]))

    def weights(self, fraction: Expr) -> dict[int, Expr]:
        """Of the neighbours, by their distance from the one just below."""
        if self.method == "linear":
            return {0: 1 - fraction, 1: fraction}
        a = self.cubic
        near = {step: ((a + 2) * d - (a + 3)) * d * d + 1 for step, d in ((0, fraction), (1, 1 - fraction))}
        return near | {step: ((d - 5) * d + 8) * d * a - 4 * a for step, d in ((-1, 1 + fraction), (2, 2 - fraction))}

    def _smoothed(self, x: Tensor, axis: int, stretch: Stretch, reach: Size) -> Tensor:
        """The filter widens as the image shrinks, so that every input element counts."""

        def neighbour(at: Expr, tap: Expr) -> Expr:
            return _whole(floor(stretch.source(at, self.coordinates))) + 1 - reach + tap

        def weight(at: Expr, tap: Expr) -> Expr:
            position = neighbour(at, tap)
            distance = abs(_real(position) - stretch.source(at, self.coordinates)) * minimum(stretch.scale, 1)
            beyond = self.weights(distance - 1).get(-1, 0)
            value = scalar.select(distance < 1, self.weights(distance)[0], scalar.select(distance < 2, beyond, 0))
            return scalar.select((not self.exclude_outside) or (position >= 0) & (position < stretch.size), value, 0)

        weights, tap = compute([stretch.count, 2 * reach], weight, "filter"), reduce.reduce_axis((0, 2 * reach), "tap")
        totals = reduce_axes(weights, [1], False, reduce.sum, "filter_total")

        def element(*i: Expr) -> Expr:
            value = x[replaced(i, axis, _clamped(neighbour(i[axis], tap), stretch.size))]
            return reduce.sum(value * weights[i[axis], tap], tap) / totals[i[axis]]

        return compute(replaced(x.shape, axis, stretch.count), element, "resize")

    def along(self, x: Tensor, axis: int, stretch: Stretch) -> Tensor:
        if stretch.reach is not None:
            return self._smoothed(x, axis, stretch, stretch.reach)

        def tabulated(value: Expr, name: str) -> Callable[[Expr], Expr]:
            """What depends only on the place along the axis is a stage of its own, which every row shares."""
            if value.dtype == dtypes.INDEX and all(node.dtype == dtypes.INDEX for node in walk(value)):
                return lambda at: substitute(value, {place: at})
            return compute([stretch.count], lambda at: substitute(value, {place: at}), name).__getitem__

        place = Var("place", stretch.count)
        if self.method == "nearest":
            below, weights = self._nearest(stretch, place), {}
        else:
            position = stretch.source(place, self.coordinates)
            below, weights = _whole(floor(position)), self.weights(position - floor(position))
        if self.exclude_outside and weights:
            weights = {
                n: scalar.select((below + n >= 0) & (below + n < stretch.size), w, 0) for n, w in weights.items()
            }
            total = functools.reduce(operator.add, weights.values())
            weights = {step: weight / total for step, weight in weights.items()}
        origins = tabulated(arith.minimum(arith.maximum(below, -2), stretch.size + 1), "origin")
        shares = {step: tabulated(weight, "weight") for step, weight in weights.items()}

        def element(*i: Expr) -> Expr:
            def read(step: int) -> Expr:
                return x[replaced(i, axis, _clamped(scalar.subscript(origins(i[axis])) + step, stretch.size))]

            terms = [read(step) * share(i[axis]) for step, share in shares.items()]
            return functools.reduce(operator.add, terms) if terms else read(0)

        return compute(replaced(x.shape, axis, stretch.count), element, "resize")


def resize(x: Tensor, stretches: dict[int, Stretch], how: Interpolation) -> Tensor:
    """Interpolates along one axis after another."""
    require(how.method in ("nearest", "linear", "cubic"), f"{how.method!r} is not an interpolation mode")
    require(how.coordinates in COORDINATE_MODES, f"{how.coordinates!r} is not a coordinate_transformation_mode")
    require(
        how.method == "nearest" or dtypes.is_float(x.dtype), "only nearest-neighbour resizing is supported for integers"
    )
    result = x
    # The last axis takes a lookup for each element, so it has its turn when the image is smallest.
    shrinking = sorted(axis for axis, s in stretches.items() if isinstance(s.scale, Const) and s.scale.value < 1)
    for axis in (*shrinking, *sorted(set(stretches) - set(shrinking), reverse=True)):
        stretch = stretches[axis]
        require(
            (stretch.count <= 0) | (arith.index(stretch.size) > 0),
            "a dimension of size 0 cannot be resized to {}",
            stretch.count,
        )
        result = how.along(result, axis, stretch)

    def element(*i: Expr) -> Expr:
        spots = [(s.source(i[axis], how.coordinates), _real(s.size - 1)) for axis, s in stretches.items()]
        inside = how.coordinates != "tf_crop_and_resize" or scalar.all_of(
            (at >= 0) & (at <= last) for at, last in spots
        )
        return scalar.select(inside, result[i], scalar.cast(how.outside_value, x.dtype))

    return compute(result.shape, element, "resized")


def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    bins: Sequence[int],
    samples: int,
    scale: float,
    half_pixel: bool,
    take_max: bool,
) -> Tensor:
    """Each bin of each box is the mean, or maximum, of a grid of bilinear samples. Zero `samples` fits the bin."""
    require(
        x.ndim == 4 and boxes.ndim == 2 and images.ndim == 1,
        "RoiAlign needs a 4-D input, 2-D boxes and 1-D batch indices",
    )
    require_same(boxes.shape[0], images.shape[0], "the numbers of boxes and of batch indices")
    require_same(boxes.shape[1], 4, "a box's coordinates, and four,")

    def element(r: Expr, row: Expr, column: Expr, c: Expr) -> Expr:
        axes, neighbours, inside, count = [], [], [], _real(1)
        for place, part, size, cells in ((row, 1, x.shape[2], bins[0]), (column, 0, x.shape[3], bins[1])):
            start, end = (boxes[r, at] * scale - 0.5 * half_pixel for at in (part, part + 2))
            cell = (end - start if half_pixel else maximum(end - start, 1)) / cells
            steps = samples or arith.minimum(arith.maximum(_whole(ceil(cell)), 0), 2**15)
            axes.append(reduce.reduce_axis((0, steps), "sample"))
            count = count * _real(steps)
            at = start + _real(place) * cell + (_real(axes[-1]) + 0.5) * cell / _real(steps)
            inside.append((at >= -1) & (at <= _real(size)))
            at = minimum(maximum(at, 0), _real(size - 1))
            low, fraction = _whole(floor(at)), at - floor(at)
            neighbours.append([(_clamped(low, size), 1 - fraction), (_clamped(low + 1, size), fraction)])
        image = scalar.subscript(images[r])
        corners = [x[image, c, h, w] * (a * b) for h, a in neighbours[0] for w, b in neighbours[1]]
        sample = scalar.select(
            scalar.all_of(inside), functools.reduce(maximum if take_max else operator.add, corners), 0
        )
        sample = scalar.select(
            (image >= 0) & (image < x.shape[0]),
            sample,
            failure(x.dtype, "a batch index is out of range: {} in a batch of {}", image, x.shape[0]),
        )
        return (
            scalar.select(count > 0, reduce.max(sample, axes), 0)
            if take_max
            else reduce.sum(sample, axes) / maximum(count, 1)
        )

    return channels_first(compute([boxes.shape[0], *bins, x.shape[1]], element, "roi_align"))
