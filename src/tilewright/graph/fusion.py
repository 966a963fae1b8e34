"""Groups operators into regions, each of which becomes one kernel.

Any grouping is correct, since a region is just a formula of several stages. These rules only decide
how much the auto-scheduler gets to see at once.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from tilewright.analysis.work import typical
from tilewright.graph.model import Graph, Kind, Node, Operator, Value
from tilewright.ir import arith, dtypes
from tilewright.ir.dtypes import itemsize
from tilewright.ir.expr import Var

_MAX_OPERATORS = 48  # Bounds the depth of a kernel's expressions.
_MAX_READS = 128  # Inputs of its operators; bounds their width.
_MAX_HEAVY_OPERATORS = 5


@dataclass(eq=False)
class Region(Node):
    """The `operators` of one kernel, in order. Its outputs are the last one's; a view may be in several regions."""

    operators: list[Operator] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return max(operator.kind for operator in self.operators)

    @property
    def heavy(self) -> list[Operator]:
        return [operator for operator in self.operators if operator.kind > Kind.MAP]

    @property
    def anchor(self) -> Operator:
        """The operator that the region is named after."""
        return max(self.operators, key=lambda operator: operator.kind)

    def find_inputs(self) -> None:
        made = {value for operator in self.operators for value in operator.outputs}
        self.inputs = list(dict.fromkeys(v for operator in self.operators for v in operator.inputs if v not in made))
        self.name = self.anchor.name


def form_regions(graph: Graph, fuse: bool) -> None:
    """Replaces every operator with a region, gathering producers into their consumers' regions."""
    users = graph.users()
    homes: dict[Node | None, list[Region]] = {}
    before_heavy: set[tuple[Region, Node | None]] = set()
    nodes = []
    for node in reversed(graph.nodes):
        for subgraph in node.subgraphs:
            form_regions(subgraph, fuse)
        if not isinstance(node, Operator):
            nodes.append(node)
            continue
        consumers = [user for value in node.outputs for user in users.get(value, ())]
        regions = list(dict.fromkeys(region for user in consumers for region in homes.get(user, ())))
        feeding = {region for user in consumers for region in homes.get(user, ()) if (region, user) in before_heavy}
        if not (fuse and all(user in homes for user in consumers) and _can_join(node, regions, bool(feeding))):
            regions, feeding = [Region(node.name, [], [value for value in node.outputs if value in users])], set()
            nodes += regions
        homes[node] = regions
        for region in regions:
            region.operators.insert(0, node)
            if node.kind > Kind.MAP or region in feeding:
                before_heavy.add((region, node))
    graph.nodes = nodes[::-1]
    for node in graph.nodes:
        if isinstance(node, Region):
            node.find_inputs()


def _fit(operators: list[Operator]) -> bool:
    """Whether `operators` are few enough for one kernel."""
    return len(operators) <= _MAX_OPERATORS and sum(len(operator.inputs) for operator in operators) <= _MAX_READS


def _can_join(node: Operator, regions: list[Region], feeds_heavy: bool) -> bool:
    if len(node.outputs) > 1 or node.kind is Kind.PROCEDURE or not all(_fit([node, *r.operators]) for r in regions):
        return False
    if node.kind is Kind.VIEW:
        return True
    if node.op == "Concat" and len(regions) == 1 and feeds_heavy:
        return True  # A view too, but one that is worth storing if several kernels read it.
    if len(regions) > 1 or feeds_heavy:
        return False
    (region,) = regions
    if _narrows(node) and not _feeds_all(
        node, [op for op in region.operators if op.kind > Kind.MAP or _narrows(op)], region
    ):
        return False  # On a side branch it had better follow its own producer, which then stores less.
    if node.kind is Kind.MAP:
        tiny = arith.index(node.outputs[0].size).hi <= 16
        return tiny or arith.same(node.outputs[0].size, region.outputs[0].size)
    return not region.heavy and arith.same(node.outputs[0].size, region.outputs[0].size)


def _narrows(node: Operator) -> bool:
    """Whether an operator quantises, or rounds to 16 bits."""
    largest = max(node.inputs, key=lambda value: arith.index(value.size).hi, default=None)
    result = node.outputs[0]
    return (
        node.kind is Kind.MAP
        and result.dtype in ("int8", "uint8", *dtypes.HALVES)
        and largest is not None
        and itemsize(largest.dtype) > itemsize(result.dtype)
    )


def _feeds_all(node: Operator, others: list[Operator], region: Region) -> bool:
    reached = set(node.outputs)
    for operator in region.operators:
        reached.update(operator.outputs if not reached.isdisjoint(operator.inputs) else ())
    return all(other.outputs[0] in reached for other in others)


def merge_chains(graph: Graph, sizes: Mapping[Var, int]) -> None:
    """Merges a region into its only consumer where computing them by blocks may keep a large value in cache."""
    users: dict[Value, set[Node | None]] = {value: set(nodes) for value, nodes in graph.users().items()}
    kept = []
    for node in reversed(graph.nodes):
        for subgraph in node.subgraphs:
            merge_chains(subgraph, sizes)
        consumers = users[node.outputs[0]] if isinstance(node, Region) and len(node.outputs) == 1 else set()
        consumer = next(iter(consumers)) if len(consumers) == 1 else None
        if not isinstance(consumer, Region) or not _worth_merging(node, consumer, sizes):
            kept.append(node)
            continue
        consumer.operators = list(dict.fromkeys([*node.operators, *consumer.operators]))
        consumer.find_inputs()
        for value in node.inputs:
            users[value].discard(node)
            users[value].add(consumer)
    graph.nodes = kept[::-1]


def _worth_merging(producer: Region, consumer: Region, sizes: Mapping[Var, int]) -> bool:
    operators = producer.operators + consumer.operators
    if not _fit(operators) or len(producer.heavy + consumer.heavy) > _MAX_HEAVY_OPERATORS:
        return False
    if any(operator.kind is Kind.PROCEDURE or len(operator.algorithms) > 1 for operator in operators):
        return False
    if Kind.CONTRACTION not in (producer.kind, consumer.kind):
        # A normalisation or softmax that is spelled out.
        return bool(consumer.heavy + producer.heavy) and not any(operator.spatial for operator in operators)
    between, result = typical(producer.outputs[0].size, sizes), typical(consumer.outputs[0].size, sizes)
    fed = max((typical(value.size, sizes) for value in producer.inputs if value.is_computed), default=0)
    widens = producer.kind is not Kind.CONTRACTION or between > fed
    is_large = widens and between >= 2 * result and result >= 4096
    return bool(producer.heavy) and (is_large or _outgrows(producer.outputs[0], consumer.outputs[0], sizes))


def _outgrows(between: Value, result: Value, sizes: Mapping[Var, int]) -> bool:
    """Whether an intermediate value grows faster than the result as open sizes do, like the scores of attention."""
    larger = {symbol: 4 * size for symbol, size in sizes.items()}
    inner, outer = (typical(v.size, larger) / max(typical(v.size, sizes), 1) for v in (between, result))
    return inner > 2 * outer
