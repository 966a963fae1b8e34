"""The shape of an ONNX model as a graph: what its nodes read, their order, and how large it is."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx

from tilewright.errors import ModelError

MAX_NESTING = 32  # Of subgraphs and functions.
MAX_NODES = 1_000_000  # With every call of a function expanded.

Functions = Mapping[tuple[str, str, str], onnx.FunctionProto]


def name_of(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        weights = [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]
        own = {item.name for item in (*graph.input, *weights)} | {name for inner in graph.node for name in inner.output}
        used = [
            *(name for inner in graph.node for name in names_read(inner)),
            *(output.name for output in graph.output),
        ]
        yield from (name for name in used if name not in own)


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Producers first, and otherwise as in the file."""
    producer: dict[str, int] = {}
    for at, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producer:
                raise ModelError(f"the value {name!r} is defined twice, the second time by the node {name_of(node)!r}")
            producer[name] = at
    waiting = [{producer[name] for name in names_read(node) if name in producer} for node in nodes]
    followers: list[list[int]] = [[] for _ in nodes]
    for at, sources in enumerate(waiting):
        for source in sources:
            followers[source].append(at)
    ready, order = [at for at, sources in enumerate(waiting) if not sources], []
    while ready:
        done = heapq.heappop(ready)
        order.append(nodes[done])
        for follower in followers[done]:
            waiting[follower].discard(done)
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) < len(nodes):
        stuck = next(node for node, sources in zip(nodes, waiting, strict=True) if sources)
        raise ModelError(f"the graph has a cycle, which the node {name_of(stuck)!r} depends on")
    return order


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ModelError(f"subgraphs and functions are nested more than {MAX_NESTING} deep, or a function calls itself")


def check_size(graph: onnx.GraphProto, functions: Functions) -> None:
    """Counts before expanding, since a few functions that call each other twice can stand for billions of nodes."""
    sizes: dict[tuple[str, str, str], int] = {}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        check_nesting(depth)
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            if key in functions and key not in sizes:
                sizes[key] = count(functions[key].node, depth + 1)
            total += 1 + sizes.get(key, 0) + sum(count(inner.node, depth + 1) for inner in subgraphs(node))
        return total

    if (total := count(graph.node, 0)) > MAX_NODES:
        raise ModelError(f"the model has {total:,} nodes with its functions expanded; the limit is {MAX_NODES:,}")
