"""Improves the layouts of a graph by the estimated cycles of its kernels, conversions included.

Channels-last suits nearly every image, and estimating a kernel costs as much as scheduling it. So only
the values in doubt are tried plain: those with too few channels to fill vectors, and those at the edge
of the image-like part of the graph, where the conversion could fall on either side.
"""

from collections.abc import Callable, Collection, Iterator

from tilewright.analysis.fingerprint import fingerprint
from tilewright.autoschedule import Setting
from tilewright.backends import backend_of
from tilewright.graph.formulas import formulas_of
from tilewright.graph.fusion import Region
from tilewright.graph.layouts import LayoutRequest
from tilewright.graph.model import DIRECT, Graph, Kind, Value
from tilewright.graph.progress import report
from tilewright.ir import arith
from tilewright.ir.dtypes import itemsize
from tilewright.ir.expr import Size
from tilewright.ir.layout import Layout

_CLEAR_GAIN = 0.85  # Estimates are rough.
_WORD = 4  # Channels.
_NEGLIGIBLE = 0.003  # Of the elements of all the values.


def improve_layouts(graph: Graph, layouts: dict[Value, Layout], request: LayoutRequest, setting: Setting) -> None:
    """Makes values plain where that is cheaper, and where the `request` leaves the choice open."""

    def is_open(region: Region) -> bool:
        asked = [request] if isinstance(request, str) else [request.get(op.name, "auto") for op in region.operators]
        return set(asked) == {"auto"}

    regions = [node for part in graph.all_graphs() for node in part.nodes if isinstance(node, Region)]
    touching: dict[Value, list[Region]] = {}
    for region in regions:
        if is_open(region) and _narrows_a_picture(region, layouts):
            layouts.pop(region.outputs[0], None)
        for value in (*region.outputs, *region.inputs):
            touching.setdefault(value, []).append(region)
    least = _NEGLIGIBLE * sum(setting.typical(value.size) for region in regions for value in region.outputs)
    doubtful = [
        value
        for region in filter(is_open, regions)
        for value in region.outputs
        if value in layouts and setting.typical(value.size) > least
        if _is_thin(value, setting) or any(_is_edge(other, layouts, setting.typical) for other in touching[value])
    ]
    estimates: dict[str, float] = {}

    def cycles(around: Collection[Region], chosen: dict[Value, Layout]) -> float:
        total = 0.0
        for region in around:
            formula = formulas_of(region, chosen).build(DIRECT)
            if (key := fingerprint(formula)) not in estimates:
                estimates[key] = backend_of(setting.target).schedule(formula, setting)[1]
            total += estimates[key]
        return total

    for group in _connected(doubtful, touching):
        report("choosing layouts")
        for values in [group, *([value] for value in group if len(group) > 1)]:
            around = {region: None for value in values if value in layouts for region in touching[value]}
            nearby = {v: layouts[v] for region in around for v in (*region.inputs, *region.outputs) if v in layouts}
            plain = {value: layout for value, layout in nearby.items() if value not in values}
            if around and cycles(around, plain) < _CLEAR_GAIN * cycles(around, nearby):
                for value in values:
                    layouts.pop(value, None)


def _narrows_a_picture(region: Region, layouts: dict[Value, Layout]) -> bool:
    """Whether it only rounds a plain image of a few channels. Its reader weaves planes into words fastest."""
    result = region.outputs[0]
    if result not in layouts or any(value in layouts for value in region.inputs) or itemsize(result.dtype) > 2:
        return False
    return arith.index(result.shape[1]).hi < _WORD and all(operator.kind is Kind.MAP for operator in region.operators)


def _is_thin(value: Value, setting: Setting) -> bool:
    """Whether a value's rows would fill vectors much better than its channels do."""
    lanes = setting.target.lanes(4)
    channels, width = (setting.typical(size) for size in (value.shape[1], value.shape[-1]))
    return channels / -(-channels // lanes) < 0.7 * width / -(-width // lanes)


def _is_edge(region: Region, layouts: dict[Value, Layout], typical: Callable[[Size], int]) -> bool:
    """Whether a region converts between layouts itself. A contraction does that for next to nothing."""
    values = [value for value in (*region.inputs, *region.outputs) if value.is_computed]
    largest = max(values, key=lambda value: (typical(value.size), value not in layouts))
    return region.kind is not Kind.CONTRACTION and largest not in layouts


def _connected(values: list[Value], touching: dict[Value, list[Region]]) -> Iterator[list[Value]]:
    """Groups of the values that meet in kernels, since changing one of them alone only adds conversions."""
    remaining = set(values)
    for seed in values:
        if seed not in remaining:
            continue
        remaining.remove(seed)
        group = [seed]
        for value in group:
            for other in (v for region in touching[value] for v in (*region.inputs, *region.outputs)):
                if other in remaining:
                    remaining.remove(other)
                    group.append(other)
        yield group
