"""The layouts that tuning measured to be faster than the usual ones, and their place in the records."""

import time
from collections.abc import Mapping

from tilewright.analysis.fingerprint import digest
from tilewright.backends import backend_of
from tilewright.driver.options import Options
from tilewright.graph.fusion import Region
from tilewright.graph.layouts import LAYOUT_NAMES
from tilewright.graph.model import Graph
from tilewright.search.records import BEST, Record, RecordStore

# The layout of a region's images, by the region's position among the graph's nodes. The rest have the usual ones.
LayoutChoice = Mapping[int, str]


def layouts_are_open(options: Options) -> bool:
    """Whether the options leave layouts to the tuner. Precisions are chosen with the usual ones, and keep them."""
    is_open = (options.layout, options.opt_level, options.tolerance) == ("auto", 3, None)
    return is_open and bool(backend_of(options.target).layouts_to_time)


def _family(graph: Graph, options: Options) -> str:
    """Of the regions' operators, types and fixed sizes. Weights do not matter."""
    outline = [
        (
            [operator.op for operator in node.operators] if isinstance(node, Region) else [],
            [(v.dtype, [size if isinstance(size, int) else None for size in v.shape]) for v in node.outputs],
        )
        for node in graph.nodes
    ]
    return f"layouts-{digest(outline, options.precision, options.fast_algorithms)}"


def layout_record(choice: LayoutChoice, graph: Graph, options: Options, seconds: float) -> Record:
    family, target = _family(graph, options), options.target
    key = family, family, target.level, target.machine, options.threads
    choices = {str(position): name for position, name in choice.items()}
    return Record(*key, "layouts", BEST, True, seconds, "layouts", "", [], choices, time=time.time())


def recorded_layouts(graph: Graph, options: Options, store: RecordStore, borrow: bool = True) -> LayoutChoice | None:
    """The choice for this machine, else one for the same instructions, whose kernels' schedules are borrowed too."""

    def nearness(record: Record) -> tuple[bool, bool]:
        return record.cpu == options.target.machine, record.threads == options.threads

    found = [
        record
        for record in reversed(store.winners(_family(graph, options)))
        if record.instructions == options.target.level and (borrow or all(nearness(record)))
        if all(position.isdecimal() and name in LAYOUT_NAMES[1:] for position, name in record.choices.items())
    ]
    return {int(position): name for position, name in max(found, key=nearness).choices.items()} if found else None
