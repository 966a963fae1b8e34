"""Instruments a float32 graph, so that two builds show what any mix of precisions would do to its outputs."""

import functools
from collections.abc import Sequence

from tilewright.graph.builder import GraphBuilder, constant
from tilewright.graph.integers import IntegerLayer, Range, channel_axis, layers_of, mapped, stored_images
from tilewright.graph.model import DIRECT, Graph, Operator, Value
from tilewright.ir import scalar
from tilewright.ir.expr import Expr
from tilewright.ops.reductions import reduce_axes
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import maximum

TYPES = ("float32", "bfloat16", "int8")  # A switch holds a position in this.


def report_bounds(graph: Graph) -> None:
    """Makes the outputs the least and then the greatest number in each channel of each layer's input."""
    builder, outputs = GraphBuilder(), list[Value]()
    for layer in layers_of(graph):
        x = layer.inputs[0]
        axes = set(range(x.ndim)) - {channel_axis(layer)}
        for reducer in (reduce.min, reduce.max):
            recipe = functools.partial(reduce_axes, axes=axes, keep=False, body=reducer)
            outputs += builder.apply(f"bound{len(outputs)}", "Bound", recipe, [x])
    graph.nodes += builder.graph.nodes
    graph.outputs, graph.output_ranks = outputs, {}


def _switched(exact: Expr, from_bytes: Expr, switch: Expr) -> Expr:
    halved = exact.astype("bfloat16").astype("float32")
    return scalar.select(switch.equal(0), exact, scalar.select(switch.equal(1), halved, from_bytes))


def add_switches(graph: Graph, ranges: Sequence[Range]) -> None:
    """Adds an input for each layer, which says in which of `TYPES` its operands are rounded. Sums stay in float32."""
    layers = {layer: IntegerLayer(layer, seen) for layer, seen in zip(layers_of(graph), ranges, strict=True)}
    switches = {layer: Value(f"precision of layer {at}", (), "int32") for at, layer in enumerate(layers)}
    builder, images = GraphBuilder(), stored_images(graph, layers)
    rounded: dict[Value, Value] = {}

    def rounded_input(layer: Operator, switch: Value) -> Value:
        x, integers = layer.inputs[0], layers[layer]
        from_bytes = integers.dequantize(builder, *integers.quantize(builder, x))
        return mapped(builder, "Round", _switched, x, from_bytes, switch)

    for node in graph.nodes:
        if node in layers:
            x, weights = node.inputs
            from_bytes = constant(weights.name, layers[node].rounded_weights())
            x = rounded[x] if x in rounded and node.spatial else rounded_input(node, switches[node])
            node.inputs = [x, mapped(builder, "Round", _switched, weights, from_bytes, switches[node])]
            node.algorithms = {DIRECT: node.algorithms[DIRECT]}
        elif isinstance(node, Operator):
            node.inputs = [rounded.get(value, value) for value in node.inputs]
        builder.graph.nodes.append(node)
        for value in filter(images.__contains__, node.outputs):
            narrowest = functools.partial(mapped, builder, "Max", maximum)
            switch = functools.reduce(narrowest, [switches[layer] for layer in images[value]])
            rounded[value] = rounded_input(images[value][0], switch)
    graph.nodes = builder.graph.nodes
    graph.inputs = [*graph.inputs, *switches.values()]
