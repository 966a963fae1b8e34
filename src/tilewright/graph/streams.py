"""Gives each random operator the key of its stream, as a symbol that the entry function works out."""

import struct
from collections.abc import Iterator

from tilewright.graph.builder import GraphBuilder
from tilewright.graph.model import DefineSize, Graph, Repeat
from tilewright.ir import scalar
from tilewright.ir.expr import Var
from tilewright.ir.stmt import RUN_NUMBER
from tilewright.ops.random import bits

_UNSEEDED = 1 << 32  # Past the bits of any seed.


class DefineKey(DefineSize):
    """Defines the key of a stream. `separate_streams` completes its definition."""


def new_key(builder: GraphBuilder, name: str, seed: float | None) -> Var:
    """The key of a new stream. With a `seed` it is the same in every run; without, it follows the run's number."""
    start = bits(_UNSEEDED, RUN_NUMBER) if seed is None else bits(int.from_bytes(struct.pack(">f", seed), "big"), 0)
    key = Var("key", dtype="int64")
    builder.graph.nodes.append(DefineKey(name, [], [], key, start))
    return key


def separate_streams(graph: Graph) -> None:
    """Makes the keys of a finished graph differ between unseeded nodes, and between the iterations of loops."""
    for number, (node, iterations) in enumerate(_keys(graph, ())):
        key = bits(node.definition, number) if RUN_NUMBER in node.definition.vars else node.definition
        for iteration in iterations:
            key = bits(key, iteration)
        node.definition = scalar.cast(key, node.symbol.dtype)


def _keys(graph: Graph, iterations: tuple[Var, ...]) -> Iterator[tuple[DefineKey, tuple[Var, ...]]]:
    for node in graph.nodes:
        if isinstance(node, DefineKey):
            yield node, iterations
        for subgraph in node.subgraphs:
            yield from _keys(subgraph, (*iterations, node.iteration) if isinstance(node, Repeat) else iterations)
