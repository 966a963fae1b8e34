"""The graph IR. An operator is nothing but its formula, so the passes need no table of operators."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ir.message import Message
from tilewright.runtime.program import State
from tilewright.tensor import Tensor

Recipe = Callable[..., Tensor | Sequence[Tensor]]  # From input tensors to output tensors.
DIRECT = "direct"


@dataclass(frozen=True, eq=False)
class Derivation:
    """How a constant parameter follows from others: it is `tensor`, whose placeholders stand for `inputs`."""

    tensor: Tensor
    inputs: dict[Tensor, Value]


@dataclass(eq=False)
class Value:
    """A tensor in a graph. If it is `known`, those are its elements: numbers, or expressions of sizes.

    A known value that is small is a *literal*, and operators on literals are folded. A weight `is_parameter`, and so is
    whatever is computed from weights alone. A parameter is one of three things:

    - stored: `known`, in the type that the model gave it (`builder.constant`);
    - derived from stored ones by a `derivation`, which is not run until the kernels' weights are prepared;
    - given with each call (`builder.parameter`), or computed by the graph from those that are.

    A front end offers an operator's fast algorithms wherever its operand `is_weight`. For the numbers of anything that
    `is_constant`, it asks `parameters.elements`.
    """

    name: str
    shape: tuple[Size, ...]
    dtype: str
    known: np.ndarray | None = None
    compact: Value | None = None  # A smaller value of which this one is a broadcast.
    is_parameter: bool = False
    derivation: Derivation | None = None

    @property
    def size(self) -> Size:
        return arith.product(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        """Whether its numbers are fixed when the model is compiled."""
        return self.derivation is not None or (self.known is not None and self.known.dtype != object)

    @property
    def is_computed(self) -> bool:
        """Whether only a run gives its elements, so that it is an input or the output of a node."""
        return self.known is None and self.derivation is None

    @property
    def is_weight(self) -> bool:
        """Whether it is independent of the model's data, be it compiled in or given with each call."""
        return self.is_constant or self.is_parameter


class Kind(enum.IntEnum):
    """What a formula's structure says about fusing it, from the easiest to the hardest."""

    VIEW = enum.auto()
    MAP = enum.auto()
    REDUCTION = enum.auto()
    CONTRACTION = enum.auto()
    PROCEDURE = enum.auto()


@dataclass(eq=False)
class Node:
    name: str
    inputs: list[Value]
    outputs: list[Value]

    @property
    def subgraphs(self) -> Sequence[Graph]:
        return ()


@dataclass(eq=False)
class Operator(Node):
    """A node that computes tensors. Its `algorithms` are formulas of the same result; the first is `DIRECT`."""

    op: str
    algorithms: dict[str, Recipe]
    kind: Kind
    spatial: bool = False  # Works on (batch, channels, ...) and is fastest with the channels stored last.
    weight_axis: int | None = None  # Scaling this axis of input 1 scales axis 1 of the output.
    checks_data: bool = False  # Whether it can fail a run, as on an index that is out of range.
    declared_type: str | None = None  # The 16-bit float that the model gives it, though it computes in float32.


@dataclass(eq=False)
class ReadSizes(Node):
    """A node that gives `symbols` the elements of its input, when the model runs."""

    symbols: list[Var]


@dataclass(eq=False)
class DefineSize(Node):
    symbol: Var
    definition: Expr


@dataclass(eq=False)
class Require(Node):
    condition: Expr
    message: Message


@dataclass(eq=False)
class Extend(Node):
    """Appends its second input to its first, a cache with spare room along `axis`. A third says where, by batch.

    The first output is the cache with its spare room. The second is the model's output, if the cache has had to move.
    """

    axis: int


@dataclass(eq=False)
class Branch(Node):
    """A choice of two graphs, whose outputs are those of the side taken. They differ in the dimensions `symbols`."""

    condition: Expr
    then: Graph
    otherwise: Graph
    symbols: list[Var]

    @property
    def subgraphs(self) -> Sequence[Graph]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Repeat(Node):
    """A loop, which runs `body` while `iteration < trips`, as long as `proceed` (at first `start`) holds.

    The node's inputs and outputs and the body's outputs match one to one. The first ones are carried:
    they are the body's inputs too. To each of the others, every iteration appends rows.
    `symbols` are the dimensions, of the body's inputs and the node's outputs, that the loop decides.
    """

    body: Graph
    iteration: Var
    trips: Size
    start: Expr
    proceed: Expr
    symbols: list[Var]

    @property
    def subgraphs(self) -> Sequence[Graph]:
        return (self.body,)


@dataclass(eq=False)
class Graph:
    """Nodes in order of execution. Those of a subgraph may use the values of the graphs around it."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    # By position, the actual rank of each output whose rank only a run can tell. Its further dimensions are 1.
    output_ranks: dict[int, Size] = field(default_factory=dict)
    states: list[State] = field(default_factory=list)

    def all_graphs(self) -> Iterator[Graph]:
        yield self
        for node in self.nodes:
            for subgraph in node.subgraphs:
                yield from subgraph.all_graphs()

    def users(self) -> dict[Value, list[Node | None]]:
        """The nodes of this graph that use each value, their subgraphs included. None stands for an output."""
        found: dict[Value, list[Node | None]] = {value: [None] for value in self.outputs}
        for node in self.nodes:
            for value in values_used(node):
                found.setdefault(value, []).append(node)
        return found


def values_used(node: Node) -> list[Value]:
    nested = [value for graph in node.subgraphs for value in graph.users()]
    return list(dict.fromkeys([*node.inputs, *nested]))
