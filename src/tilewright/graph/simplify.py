"""Rewrites that leave a graph less to do."""

import functools
import operator

import numpy as np

from tilewright.graph.builder import GraphBuilder, constant
from tilewright.graph.model import Graph, Operator, Value, values_used
from tilewright.graph.parameters import elements
from tilewright.ir import arith, dtypes
from tilewright.ops.broadcast import elementwise


def remove_dead_nodes(graph: Graph) -> None:
    """Removes the operators that no output needs. Checks and size definitions stay, since shapes may rest on them."""
    live, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not isinstance(node, Operator) or not live.isdisjoint(node.outputs):
            for subgraph in node.subgraphs:
                remove_dead_nodes(subgraph)
            live.update(values_used(node))
            kept.append(node)
    graph.nodes = kept[::-1]


def _per_channel(node: object, op: str) -> tuple[Value, np.ndarray] | None:
    """(x, c) if `node` is `x op c`, for finite float constants `c` that vary at most along axis 1 of `x`."""
    if not isinstance(node, Operator) or node.op != op or len(node.inputs) != 2:
        return None
    x, other = sorted(node.inputs, key=lambda value: value.is_constant)
    if not other.is_constant or not dtypes.is_float(x.dtype) or not arith.same_shape(x.shape, node.outputs[0].shape):
        return None
    shape = (1,) * (x.ndim - other.ndim) + other.shape
    if x.ndim < 2 or other.size != shape[1]:
        return None
    array = elements(other).reshape(1, -1, *[1] * (x.ndim - 2))
    return (x, array) if np.isfinite(array).all() else None


def _scaled(weights: Value, factors: np.ndarray, axis: int | None) -> Value:
    """Constant `weights` times `factors` along an axis. For a parameter, that becomes part of its preparation."""
    spread = constant(weights.name, factors.reshape([-1 if dim == axis else 1 for dim in range(weights.ndim)]))
    return GraphBuilder().apply(weights.name, "Mul", functools.partial(elementwise, operator.mul), [weights, spread])[0]


def fold_channel_scales(graph: Graph) -> None:
    """Moves per-channel factors and offsets, such as batch normalisation, into a convolution's weights and bias.

    `(conv(x, w) + b) * s + t` becomes `conv(x, w * s) + (b * s + t)`, where nothing else uses the
    values in between and the weights are constant.
    """
    users = graph.users()
    # Each value that is a convolution plus a bias, with the nodes that apply the two.
    chains: dict[Value, tuple[Operator, Operator | None]] = {}
    kept = []
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            fold_channel_scales(subgraph)
        if isinstance(node, Operator) and node.weight_axis is not None and node.inputs[1].is_constant:
            chains[node.outputs[0]] = node, None
        x, array = _per_channel(node, "Mul") or _per_channel(node, "Add") or (None, None)
        if x is None or array is None or x not in chains or len(users[x]) > 1:
            kept.append(node)
            continue
        convolution, bias = chains[x]
        if node.op == "Add" and bias is None:
            chains[node.outputs[0]] = convolution, node
            kept.append(node)
            continue
        if node.op == "Mul":
            convolution.inputs[1] = _scaled(convolution.inputs[1], array, convolution.weight_axis)
        if bias is not None:
            biased, offset = _per_channel(bias, "Add")  # type: ignore[misc]
            bias.inputs = [biased, constant(bias.name, offset * array if node.op == "Mul" else offset + array)]
        (bias or convolution).outputs = node.outputs
        chains[node.outputs[0]] = convolution, bias
    graph.nodes = kept
