"""The geometry of the report's charts. The page draws them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.tools.report.findings import Layer, Roof
from tilewright.tools.report.history import Moment

WIDTH, HEIGHT = 520, 300
LEFT, RIGHT, TOP, BOTTOM = 56, WIDTH - 16, 12, HEIGHT - 44
_MOST_DOTS = 1500

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Maps the span of its `ticks` to the pixels from `start` to `end`."""

    title: str
    ticks: list[float]
    start: int
    end: int
    logarithmic: bool = False

    def place(self, value: float) -> float:
        low, own, high = map(math.log if self.logarithmic else float, (self.ticks[0], value, self.ticks[-1]))
        return round(self.start + (own - low) / (high - low) * (self.end - self.start), 1)


@dataclass(frozen=True)
class Dot:
    at: Point
    radius: float = 2
    layer: Layer | None = None


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    line: list[Point]
    dots: list[Dot]


def _round_ticks(low: float, high: float) -> list[float]:
    span = high - low or high or 1.0
    unit = 10 ** math.floor(math.log10(span / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= span / 6)
    return [step * at for at in range(math.floor(low / step), math.ceil((low + span) / step) + 1)]


def _decades(values: Sequence[float]) -> list[float]:
    return [10.0**at for at in range(math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 2)]


def convergence(moments: Sequence[Moment]) -> Chart:
    """A step line of the best time, and a dot for each trial that is not far above it."""
    first, last = moments[0].best, moments[-1].best
    scale, unit = (1e3, "ms") if last >= 1e-3 else (1e6, "µs")
    slowest = min(max(moment.tried for moment in moments), first + max(first - last, 0.25 * first))
    x = Axis("seconds of tuning", _round_ticks(0, moments[-1].elapsed), LEFT, RIGHT)
    y = Axis(unit, _round_ticks(0.98 * last * scale, 1.02 * max(slowest, first) * scale), BOTTOM, TOP)
    corners = [(0.0, first)]
    for earlier, later in itertools.pairwise(moments):
        if later.best != earlier.best:
            corners += [(later.elapsed, earlier.best), (later.elapsed, later.best)]
    line = [(x.place(when), y.place(time * scale)) for when, time in [*corners, (moments[-1].elapsed, last)]]
    shown = [moment for moment in moments if y.ticks[0] <= moment.tried * scale <= y.ticks[-1]]
    dots = [Dot((x.place(m.elapsed), y.place(m.tried * scale))) for m in shown[:: 1 + len(shown) // _MOST_DOTS]]
    return Chart(x, y, line, dots)


def roofline(layers: Sequence[Layer], roof: Roof) -> Chart:
    """A dot for each kernel that does arithmetic, with an area by its share of the time."""
    layers = sorted((layer for layer in layers if layer.rate and layer.bytes), key=lambda layer: -layer.after)
    peak, slope = roof.operations_per_second / 1e9, roof.bytes_per_second / 1e9
    points = [(layer.operations / layer.bytes, layer.rate / 1e9) for layer in layers]
    x = Axis(
        "operations per byte", _decades([peak / slope / 2, peak / slope, *(at for at, _ in points)]), LEFT, RIGHT, True
    )
    y = Axis("GFLOP/s", _decades([peak, slope * x.ticks[0], *(rate for _, rate in points)]), BOTTOM, TOP, True)
    line = [(x.place(at), y.place(min(peak, slope * at))) for at in (x.ticks[0], peak / slope, x.ticks[-1])]
    total = sum(layer.after for layer in layers)
    dots = [
        Dot((x.place(at), y.place(rate)), round(max(3, 18 * math.sqrt(layer.after / total)), 1), layer)
        for layer, (at, rate) in zip(layers, points, strict=True)
    ]
    return Chart(x, y, line, dots)
