"""Which of a model's products a lower precision is for."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tilewright.analysis.work import typical
from tilewright.graph.model import Graph, Kind, Operator, Value
from tilewright.ir import arith
from tilewright.ir.expr import Var

_PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "Gemm", "FusedMatMul")
_SMALL_SHARE = 0.1  # Of a model's arithmetic. A last layer with less stays wide, for the sake of the outputs' digits.
_NEAR_SOFTMAX = 4  # Operators.
_MANY_QUERIES = 32


def is_product(node: object) -> bool:
    """Whether it is a float32 convolution or matrix product, which has enough depth to share its operands."""
    if not isinstance(node, Operator) or node.op not in _PRODUCTS or len(node.inputs) != 2:
        return False
    if node.kind <= Kind.MAP:  # It only bears the name of the node that it is a part of.
        return False
    is_depthwise = node.op == "Conv" and arith.same(node.inputs[1].shape[1], 1)
    return not is_depthwise and all(value.dtype == "float32" for value in node.inputs)


def _work_of(node: Operator, sizes: Mapping[Var, int]) -> int:
    x, weights = node.inputs
    if node.spatial:
        return typical((node.outputs[0] if node.op == "Conv" else x).size * weights.size // weights.shape[0], sizes)
    return typical(node.outputs[0].size * x.shape[-1], sizes)


def _has_many_rows(node: Operator) -> bool:
    """Whether a product of attention pays for converting its keys or values.

    Its sizes must be fixed, since once narrowed it is not done by chunks of keys, which is what bounds its memory.
    """
    (*_, rows, depth), columns = (1, *node.inputs[0].shape), node.outputs[0].shape[-1:]
    return all(isinstance(size, int) for size in (rows, depth, *columns)) and arith.index(rows).lo >= _MANY_QUERIES


def worth_narrowing(graph: Graph, sizes: Mapping[Var, int], all_attention: bool = False) -> list[Operator]:
    """The products that a lower precision is for: not a small last layer, nor as a rule attention with few queries."""
    found = []
    for part in graph.all_graphs():
        hops: dict[Value, int] = {}  # From a softmax, or to one.
        for node, way in [*((node, 1) for node in part.nodes), *((node, -1) for node in reversed(part.nodes))]:
            sources, targets = (node.inputs, node.outputs)[::way]
            near = min((hops.get(value, _NEAR_SOFTMAX) for value in sources), default=_NEAR_SOFTMAX)
            if isinstance(node, Operator) and (node.kind <= Kind.MAP or "Softmax" in node.op):
                for value in targets:
                    hops[value] = min(hops.get(value, _NEAR_SOFTMAX), 0 if "Softmax" in node.op else near + 1)
        for node in filter(is_product, part.nodes):
            attends = any(hops.get(value, _NEAR_SOFTMAX) < _NEAR_SOFTMAX for value in (*node.inputs, *node.outputs))
            is_linear = not attends or any(value.is_weight for value in node.inputs)
            found += [node] * (all_attention or is_linear or _has_many_rows(node))
    work = [_work_of(node, sizes) for node in found]
    return found[:-1] if work and work[-1] < _SMALL_SHARE * sum(work) else found


def declared_narrow(graph: Graph, types: Collection[str]) -> dict[Operator, str]:
    """The products to which the model itself gives one of these types."""
    nodes = (node for part in graph.all_graphs() for node in part.nodes if isinstance(node, Operator))
    return {node: node.declared_type for node in nodes if is_product(node) and node.declared_type in types}  # type: ignore[misc]
