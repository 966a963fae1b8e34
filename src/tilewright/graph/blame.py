"""Says which node, and which of the model's inputs, a run-time error is about."""

from collections.abc import Hashable, Iterable

from tilewright.graph.fusion import Region
from tilewright.graph.model import DefineSize, Graph, ReadSizes, Value, values_used
from tilewright.ir.expr import Expr
from tilewright.ir.message import Message
from tilewright.ir.rewrite import free_vars
from tilewright.runtime import abi

_NODES_LISTED, _INPUTS_LISTED = 6, 2


class Blame:
    """Traces each value and each symbolic size of a graph back to the first few inputs that it depends on."""

    def __init__(self, graph: Graph) -> None:
        self._origins: dict[Hashable, tuple[Value, ...]] = {value: (value,) for value in graph.inputs}
        for value in graph.inputs:
            for symbol in free_vars(value.shape):
                self._origins.setdefault(symbol, (value,))
        self._trace(graph)

    def _trace(self, graph: Graph) -> None:
        for node in (part for n in graph.nodes for part in (n.operators if isinstance(n, Region) else [n])):
            for subgraph in node.subgraphs:
                self._trace(subgraph)
            if isinstance(node, DefineSize):
                self._origins[node.symbol] = self._inputs_behind(free_vars([node.definition]))
            results = node.symbols if isinstance(node, ReadSizes) else node.outputs
            self._origins.update(dict.fromkeys(results, self._inputs_behind(values_used(node))))

    def _inputs_behind(self, items: Iterable[Hashable]) -> tuple[Value, ...]:
        return tuple(dict.fromkeys(value for item in items for value in self._origins.get(item, ())))[:_INPUTS_LISTED]

    def of_requirement(self, node: str, condition: Expr, cause: Message) -> Message:
        message = Message.of("in node {}: {}", repr(node), cause)
        for value in self._inputs_behind(free_vars([condition])):
            longer = Message.of("{}; the input {} has the shape {}", message, repr(value.name), value.shape)
            message = longer if len(longer.values) <= abi.MAX_QUOTED else message
        return message

    def suspects(self, region: Region) -> list[tuple[str, str]]:
        """For each operator that checks its data, its name and a remark on where that data is from."""
        found = []
        for operator in (operator for operator in region.operators if operator.checks_data):
            # Indices come after the data that they index.
            names = [repr(value.name) for value in self._inputs_behind(reversed(operator.inputs))]
            remark = f"; check the input{'s' * (len(names) > 1)} {' and '.join(names)}" if names else ""
            found.append((f"node {operator.name!r}", remark))
        return found


def nodes_of(region: Region) -> str:
    """A region's nodes in words, for an error that is no one node's, such as a lack of memory."""
    names = list(dict.fromkeys(operator.name for operator in region.operators))
    more = f" and {len(names) - _NODES_LISTED} more" if len(names) > _NODES_LISTED else ""
    return f"{'one of the nodes' if len(names) > 1 else 'node'} {', '.join(map(repr, names[:_NODES_LISTED]))}{more}"
