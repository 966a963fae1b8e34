"""Rewrites of an ONNX model that tell the rounding of its quantisers from a fault.

Two right implementations differ in a float's last bit. Now and then a quantiser turns that into a whole step, which
tips many roundings in the next quantiser, and so on, until the outputs differ by several per cent.
"""

import copy
from collections.abc import Iterator, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Each rounds its first input.
_DYNAMIC = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
_JITTER = 1e-5  # Relative: well above float32's rounding, and well below a step of eight bits.


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from _graphs(attribute.g)


def _quantizers(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The graph's own nodes that round a float32 value which it computes."""
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    scales = {tensor.name for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT}
    return [
        node
        for node in graph.node
        if (node.op_type in _DYNAMIC or (node.op_type == "QuantizeLinear" and node.input[1] in scales))
        and node.input[0] in computed
    ]


def has_quantizers(model: onnx.ModelProto) -> bool:
    return any(map(_quantizers, _graphs(model.graph)))


def rounded_values(model: onnx.ModelProto) -> list[str]:
    """The names of the values that are quantised; none if a branch or a loop hides one."""
    _, *nested = _graphs(model.graph)
    return [] if any(map(_quantizers, nested)) else list(dict.fromkeys(n.input[0] for n in _quantizers(model.graph)))


def jittered(model: onnx.ModelProto, draw: int) -> onnx.ModelProto:
    """The model with a little noise on whatever it quantises. Draws 2n and 2n + 1 have opposite noise."""
    model = copy.copy(model)
    constants = {"jitter:frequency": 1e4 * (1 + draw // 2), "jitter:amplitude": _JITTER * (-1) ** draw}
    frequency, amplitude = constants
    model.graph.initializer.extend(numpy_helper.from_array(np.array(v, np.float32), k) for k, v in constants.items())
    for graph in reversed(list(_graphs(model.graph))):  # Inner ones first, since a node is copied with its graphs.
        rounding, nodes = {node.output[0] for node in _quantizers(graph)}, []
        for node in graph.node:
            if rounding.intersection(node.output):
                x, (phase, wave, share, noise, noisy) = (
                    node.input[0],
                    (f"jitter:{node.output[0]}:{n}" for n in range(5)),
                )
                nodes += [
                    helper.make_node("Mul", [x, frequency], [phase]),
                    helper.make_node("Sin", [phase], [wave]),
                    helper.make_node("Mul", [wave, amplitude], [share]),
                    helper.make_node("Mul", [x, share], [noise]),
                    helper.make_node("Add", [x, noise], [noisy]),
                ]
                node.input[0] = noisy
            nodes.append(copy.copy(node))
        del graph.node[:]
        graph.node.extend(nodes)
    return model


def exposing(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    """The model with those values among its outputs."""
    model, present = copy.copy(model), {info.name for info in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in present)
    return model


def pinned(model: onnx.ModelProto, values: Mapping[str, np.ndarray]) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model with its quantisers reading `values` from new inputs, and the feed for those.

    What they read before becomes an output, so that each stretch between quantisers can be compared by itself.
    """
    model, feed = exposing(model, list(values)), {f"pinned:{name}": array for name, array in values.items()}
    for node in _quantizers(model.graph):
        node.input[0] = f"pinned:{node.input[0]}"
    model.graph.input.extend(helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, x.shape) for n, x in feed.items())
    return model, feed
