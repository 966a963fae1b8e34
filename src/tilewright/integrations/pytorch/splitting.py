"""Splits an ATen graph into as few compiled segments as the operators that are left to PyTorch allow.

Views, constants and arithmetic on sizes belong to no segment: each is repeated wherever it is needed. So only whole
tensors pass in and out of compiled code, and a result that is a view has the strides and the base that eager gives it.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_leaves

from tilewright.frontends.aten import why_unsupported
from tilewright.frontends.aten.converter import example_of
from tilewright.frontends.aten.support import is_arithmetic
from tilewright.frontends.aten.symbols import SYMBOLIC

Compiler = Callable[[GraphModule], Callable[[Sequence[Any]], Sequence[Any]]]


def refusals(module: GraphModule) -> dict[Node, str]:
    """The operators that cannot be compiled, each with the reason."""
    calls = [node for node in module.graph.nodes if node.op == "call_function" and node.target is not operator.getitem]
    return {node: reason for node in calls if (reason := why_unsupported(node))}


def split(module: GraphModule, refused: Collection[Node], compiler: Compiler) -> GraphModule:
    """A module that does what `module` does, with one call of what `compiler` gives for each segment."""
    stages, repeated = _stages(module.graph, refused)
    inputs = module.graph.find_nodes(op="placeholder")
    outer = _Copier(repeated, inputs)
    for stage, nodes in sorted(stages.items()):
        if stage % 2 == 0:
            outer.copy(nodes)
            continue
        arguments, results = _arguments(nodes, repeated, inputs), _results(nodes, repeated)
        inner = _Copier(repeated, arguments)
        inner.copy(nodes)
        inner.graph.output([inner.copies[node] for node in results])
        call = outer.graph.call_function(
            operator.call, (outer.constant(compiler(GraphModule(module, inner.graph))), [*map(outer.get, arguments)])
        )
        for at, node in enumerate(results):
            outer.copies[node] = outer.graph.call_function(operator.getitem, (call, at))
    outer.copy([module.graph.output_node()])
    # What an operator of PyTorch's gives may not have the strides that were traced.
    for node in outer.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        node.target = torch.ops.aten.reshape.default
    attributes = {node.target: operator.attrgetter(node.target)(module) for node in repeated if node.op == "get_attr"}
    return GraphModule(attributes | outer.constants, outer.graph)


def _stages(graph: Graph, refused: Collection[Node]) -> tuple[dict[int, list[Node]], set[Node]]:
    """The nodes of each stage, and those that are repeated. PyTorch runs the even stages, and the odd are compiled."""
    stages: dict[int, list[Node]] = defaultdict(list)
    repeated: set[Node] = set()
    ready: dict[Node, int] = {}
    floor = last_effect = 0
    for node in graph.nodes:
        stage = ready[node] = max((ready[source] for source in node.all_input_nodes), default=0)
        if node.op in ("placeholder", "output"):
            continue
        if node.target is operator.getitem:
            repeated.add(node) if node.args[0] in repeated else stages[stage].append(node)
        elif node in refused:
            writes = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
            stage = max(ready.values()) if writes else max(stage, floor, last_effect if node.is_impure() else 0)
            stage = ready[node] = stage + stage % 2
            floor, last_effect = stage if writes else floor, stage if node.is_impure() else last_effect
            stages[stage].append(node)
        elif node.op == "get_attr" or is_arithmetic(node) or getattr(node.target, "is_view", False):
            repeated.add(node)
        else:
            ready[node] = max(stage, floor) | 1
            stages[ready[node]].append(node)
    return stages, repeated


def _through(nodes: Iterable[Node], repeated: Collection[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The nodes that are a `step` from `nodes`, where a step goes on through those that are repeated."""
    seen: dict[Node, None] = {}
    pending = list(nodes)
    for node in pending:
        fresh = [other for other in step(node) if other not in seen]
        seen.update(dict.fromkeys(fresh))
        pending += [other for other in fresh if other in repeated]
    return [node for node in seen if node not in repeated]


def _arguments(nodes: Sequence[Node], repeated: Collection[Node], inputs: Sequence[Node]) -> list[Node]:
    """What a segment reads, and the inputs that tell the symbols in its shapes."""
    own = set(nodes)
    read = [node for node in _through(nodes, repeated, lambda node: node.all_input_nodes) if node not in own]
    examples = tree_leaves([example_of(node) for node in (*read, *nodes)])
    sizes = [size for example in examples if isinstance(example, torch.Tensor) for size in example.shape]
    symbols = free_symbols(sizes)
    numbers = [
        node for node in inputs if isinstance(value := example_of(node), SYMBOLIC) and value.node.expr in symbols
    ]
    return list(dict.fromkeys([*read, *numbers]))


def _results(nodes: Sequence[Node], repeated: Collection[Node]) -> list[Node]:
    own = set(nodes)
    return [node for node in nodes if not own.issuperset(_through([node], repeated, lambda node: node.users))]


class _Copier:
    """A new graph, with a placeholder for each of `inputs`, into which nodes are copied."""

    def __init__(self, repeated: Collection[Node], inputs: Sequence[Node]) -> None:
        self.graph, self._repeated = Graph(), repeated
        self.copies = {node: self.graph.placeholder(node.name) for node in inputs}
        self.constants: dict[str, Any] = {}
        for node, placeholder in self.copies.items():
            placeholder.meta = dict(node.meta)

    def copy(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.copies[node] = self.graph.node_copy(node, self.get)

    def get(self, node: Node) -> Node:
        if node not in self.copies:
            assert node in self._repeated, f"{node} is used before its stage"
            self.copy([node])
        return self.copies[node]

    def constant(self, value: Any) -> Node:
        name = f"segment{len(self.constants)}"
        self.constants[name] = value
        return self.graph.get_attr(name)
