"""Finds the 3x3 convolutions in a formula by their structure, and rewrites them into Winograd's algorithm.

A convolution is a contraction in which one factor, the image, has two pairs of a row and a step that it reads only
through `stride * row + dilation * step`. Nothing else matters: not the order of any tensor's dimensions, nor how the
image is padded. A tile combines only pixels that overlapping windows already combine, so samples stay apart.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.analysis.contraction import contractions_of
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Affine, Expr, Size, Var
from tilewright.ir.rewrite import loads, rewriter, substitute, walk
from tilewright.ops import winograd
from tilewright.ops.rewriting import as_sum_of_products, replace_sums
from tilewright.ops.windows import Window
from tilewright.ops.winograd import KERNEL
from tilewright.tensor import Compute, Formula, Operation, compute


@dataclass(frozen=True)
class _Slide:
    """A window that moves with `axis`. Its `tap` reads the image at `pixel`."""

    axis: Var
    tap: Var
    pixel: Var
    window: Window


@dataclass(frozen=True)
class _Convolution:
    """A stage's sum of `image * weight`. Its batch, channels and filters are each any number of axes."""

    name: str
    image: Expr
    weight: Expr
    batch: Sequence[Var]
    channels: Sequence[Var]
    filters: Sequence[Var]
    slides: Sequence[_Slide]

    @property
    def variants(self) -> dict[str, int]:
        shape = [_size(self.filters), _size(self.channels)]
        return winograd.variants(shape, [slide.window for slide in self.slides], groups=1)

    def by_winograd(self, tile: int) -> Expr:
        """The sum, at the stage's own axes."""

        def pixel(n: Expr, c: Expr, *at: Expr) -> Expr:
            place = {slide.pixel: index for slide, index in zip(self.slides, at, strict=True)}
            return substitute(self.image, _digits(n, self.batch) | _digits(c, self.channels) | place)

        def weight(k: Expr, c: Expr, *at: Expr) -> Expr:
            taps = {slide.tap: index for slide, index in zip(self.slides, at, strict=True)}
            return substitute(self.weight, _digits(k, self.filters) | _digits(c, self.channels) | taps)

        windows, depth = [slide.window for slide in self.slides], _size(self.channels)
        image = compute([_size(self.batch), depth, *(window.size for window in windows)], pixel, self.name)
        weights = compute([_size(self.filters), depth, KERNEL, KERNEL], weight, self.name)
        result = winograd.convolve(image, weights, windows, tile)
        return result[(_number(self.batch), _number(self.filters), *(slide.axis for slide in self.slides))]


def _size(axes: Sequence[Var]) -> Size:
    return arith.product(axis.size for axis in axes)


def _number(axes: Sequence[Var]) -> Expr:
    return arith.ravel(axes, [axis.size for axis in axes])


def _digits(number: Expr, axes: Sequence[Var]) -> dict[Var, Expr]:
    return dict(zip(axes, arith.unravel(number, [axis.size for axis in axes]), strict=True)) if axes else {}


def _slid(image: Expr, weight: Expr, axis: Var, tap: Var) -> tuple[Expr, Expr, _Slide] | None:
    """The factors with a pixel in place of `axis` and `tap` in the image, if it reads them only as a window does."""
    indices = walk(*(index for read in loads(image) for index in read.args))
    sums = (arith.terms_of(node)[0] for node in indices if isinstance(node, Affine))
    terms = next((terms for terms in sums if axis in terms and tap in terms), None)
    if terms is None:
        return None
    if terms[axis] * terms[tap] < 0:  # The window is flipped, as in a gradient.
        image, weight = (substitute(factor, {tap: KERNEL - 1 - tap}) for factor in (image, weight))
    stride, dilation = (abs(terms[var]) // math.gcd(terms[axis], terms[tap]) for var in (axis, tap))
    pixel = Var("pixel", arith.as_size((axis.size - 1) * stride + (KERNEL - 1) * dilation + 1))

    def at_pixel(node: Expr) -> Expr | None:
        times = arith.terms_of(node)[0].get(axis, 0) // stride if isinstance(node, Affine) else 0
        return node + (pixel - axis * stride - tap * dilation) * times if times else None

    image = rewriter(at_pixel)(image)
    window = Window(pixel.size, KERNEL, stride, dilation, 0, 0, axis.size)
    return (image, weight, _Slide(axis, tap, pixel, window)) if image.vars.isdisjoint((axis, tap)) else None


def _as_convolution(op: Operation) -> _Convolution | None:
    if (total := as_sum_of_products(op)) is None:
        return None
    for found in contractions_of(total.op.axis, total.factors):
        (image,), (weight,) = found.left, found.right
        image = image if total.where is None else scalar.select(total.where, image, 0)
        if not image.vars.isdisjoint((*found.batch, *found.columns)):  # It has groups.
            continue
        slides = []
        for axis, tap in itertools.product(found.rows, total.steps):
            if arith.same(tap.size, KERNEL) and (slid := _slid(image, weight, axis, tap)):
                image, weight, slide = slid
                slides.append(slide)
        if len(slides) == 2:
            sliding = {var for slide in slides for var in (slide.axis, slide.tap)}
            batch, channels = ([var for var in axes if var not in sliding] for axes in (found.rows, total.steps))
            return _Convolution(op.name, image, weight, batch, channels, found.columns, slides)
    return None


def variants(formula: Formula) -> list[str]:
    """The names of the forms of Winograd's algorithm that apply to some stage."""
    return list(dict.fromkeys(name for op in formula.ops if (found := _as_convolution(op)) for name in found.variants))


def rewrite(formula: Formula, variant: str) -> Formula:
    """The same result, with every convolution that has this variant done by it."""

    def total_for(_: Operation, op: Compute) -> Expr | None:
        found = _as_convolution(op)
        return found.by_winograd(found.variants[variant]) if found and variant in found.variants else None

    return replace_sums(formula, total_for)
