"""Computes only the rows of a product that are used, such as a decoder's logits at its last position."""

import functools

from tilewright.graph.builder import GraphBuilder
from tilewright.graph.model import DIRECT, Graph, Kind, Operator, Value
from tilewright.graph.tracing import run_recipe, stand_in
from tilewright.ir import arith
from tilewright.ir.rewrite import loads
from tilewright.ops import shapes
from tilewright.tensor import Compute, placeholder


def keep_last_position(graph: Graph, name: str) -> None:
    """Cuts the output of that name to the end of its axis 1."""
    at, whole = next((at, value) for at, value in enumerate(graph.outputs) if value.name == name)
    builder, length = GraphBuilder(), whole.shape[1]
    builder.require(name, arith.index(length) > 0, "there must be at least one position")
    last = functools.partial(shapes.strided_slice, cuts={1: (arith.maximum(length - 1, 0), 1, 1)})
    graph.outputs[at] = builder.apply(name, "Slice", last, [whole], stored=True)[0]
    graph.nodes += builder.graph.nodes


def _keeps_rows_whole(node: Operator) -> bool:
    """Whether a slice or a lookup picks rows of its first input, and leaves their elements as they are."""
    x, (result,) = node.inputs[0], node.outputs
    if not x.is_computed or not x.ndim or not result.ndim or any(value.is_computed for value in node.inputs[1:]):
        return False
    data = placeholder(x.shape, x.dtype)
    (picked,) = run_recipe(node.algorithms[DIRECT], [data, *(stand_in(value, "") for value in node.inputs[1:])])
    reads = [read for read in loads(*getattr(picked.op, "body", ())) if read.buffer is data]
    is_whole = isinstance(picked.op, Compute) and len(reads) == 1 and reads[0].args[-1] is picked.op.axis[-1]
    return is_whole and arith.same(x.shape[-1], result.shape[-1]) and (node.op == "Slice" or result.ndim <= x.ndim)


def _works_by_rows(node: object) -> bool:
    """Whether each row of its result comes from that row of its first input, and from weights."""
    if not isinstance(node, Operator) or len(node.outputs) != 1 or not node.inputs or node.inputs[0].is_weight:
        return False
    x, *others = node.inputs
    if not arith.same_shape(x.shape[:-1], node.outputs[0].shape[:-1]) or not all(v.is_weight for v in others):
        return False
    if node.op == "MatMul":
        return others[0].ndim == 2 or len(others) > 1
    return node.op in ("Identity", "Cast", "Add", "Mul", "Div", "Tanh") and all(v.ndim <= 1 for v in others)


def slice_before_products(graph: Graph) -> None:
    users, producers = graph.users(), {value: node for node in graph.nodes for value in node.outputs}
    builder = GraphBuilder()
    for node in graph.nodes:
        chain: list[Operator] = []
        if isinstance(node, Operator) and node.op in ("Slice", "Gather") and len(node.outputs) == 1:
            value: Value = node.inputs[0]
            while len(users[value]) == 1 and _works_by_rows(producers.get(value)) and not _has_product(chain):
                chain.append(producers[value])
                value = chain[-1].inputs[0]
        if not _has_product(chain) or not _keeps_rows_whole(node) or _cuts_last_axis(node, value):
            builder.graph.nodes.append(node)
            continue
        for step in (node, *reversed(chain)):
            (value,) = builder.apply(step.name, step.op, step.algorithms, [value, *step.inputs[1:]], stored=True)
        builder.graph.nodes[-1].outputs = node.outputs
    graph.nodes = builder.graph.nodes


def _has_product(chain: list[Operator]) -> bool:
    return bool(chain) and chain[-1].kind > Kind.MAP


def _cuts_last_axis(node: Operator, rows: Value) -> bool:
    """Whether a slice names the last axis, though it takes all of it: it would not take all of these `rows`."""
    given = [placeholder(rows.shape, rows.dtype), *(stand_in(value, "") for value in node.inputs[1:])]
    return not arith.same(run_recipe(node.algorithms[DIRECT], given)[0].shape[-1], rows.shape[-1])
