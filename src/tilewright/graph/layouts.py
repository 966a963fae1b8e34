"""Chooses how each value is stored.

A layout is only an index map, applied where a kernel loads or stores. So a conversion is never a
kernel of its own, and every mix of layouts is correct.
"""

import difflib
import re
from collections.abc import Collection, Mapping

from tilewright.errors import UsageError
from tilewright.graph.fusion import Region
from tilewright.graph.model import Graph, Value
from tilewright.ir import arith
from tilewright.ir.layout import Layout

LAYOUT_NAMES = ("auto", "NCHW", "NHWC", "NCHW8c", "NCHW16c")
LayoutRequest = str | Mapping[str, str]


def check_request(request: LayoutRequest) -> None:
    for name in request.values() if isinstance(request, Mapping) else [request]:
        if name not in LAYOUT_NAMES:
            raise UsageError(f"{name!r} is not a layout; choose from {', '.join(LAYOUT_NAMES)}")


def _named_layout(name: str, rank: int) -> Layout:
    if block := re.fullmatch(r"NCHW(\d+)c", name):
        return Layout((*range(rank), (1, int(block[1]))))
    return Layout.plain(rank) if name == "NCHW" else Layout.channels_last(rank)


def assign_layouts(graph: Graph, request: LayoutRequest, default: str) -> dict[Value, Layout]:
    """The layouts of image-like values. Those that leave a graph, or that control flow reads, stay plain."""
    by_node = dict(request) if isinstance(request, Mapping) else {}
    general = request if isinstance(request, str) and request != "auto" else default
    layouts: dict[Value, Layout] = {}
    for part in graph.all_graphs():
        pinned = {
            *part.outputs,
            *(value for node in part.nodes if not isinstance(node, Region) for value in node.inputs),
        }
        regions = [node for node in part.nodes if isinstance(node, Region)]
        images = {op.inputs[0] for region in regions for op in region.operators if op.spatial}
        for region in regions:
            sources = [
                *(op.outputs[0] for op in region.operators if op.spatial),
                *(v for v in region.inputs if v in layouts),
            ]
            asked = [by_node[op.name] for op in region.operators if by_node.get(op.name, "auto") != "auto"]
            for value in region.outputs:
                if (
                    value.ndim >= 3
                    and value not in pinned
                    and (asked or value in images or any(_is_same_image(value, s) for s in sources))
                ):
                    layouts[value] = _named_layout(asked[-1] if asked else general, value.ndim)
    return layouts


def change_layouts(
    graph: Graph, layouts: dict[Value, Layout], images: Collection[Value], names: Mapping[int, str]
) -> None:
    """Stores those of the `images` that the node at each position computes in the layout of that name."""
    for position, node in enumerate(graph.nodes):
        for value in node.outputs if position in names else ():
            if value in images:
                layouts[value] = _named_layout(names[position], value.ndim)


def check_node_names(graph: Graph, request: LayoutRequest) -> None:
    names = {node.name for part in graph.all_graphs() for node in part.nodes}
    for name in request if isinstance(request, Mapping) else ():
        if name not in names:
            close = difflib.get_close_matches(str(name), names, n=3)
            hint = f"; did you mean {', '.join(map(repr, close))}?" if close else ""
            raise UsageError(f"layout names the node {name!r}, which the model does not compute{hint}")


def _is_same_image(value: Value, source: Value) -> bool:
    """Whether `value` still looks like `source` after whatever lies between: its channels or its pixels match."""
    return value.ndim == source.ndim and (
        arith.same(value.shape[1], source.shape[1]) or arith.same_shape(value.shape[2:], source.shape[2:])
    )
