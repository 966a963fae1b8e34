"""Computes chosen float32 layers in 8-bit integers, given how large their inputs are known to get.

Weights have a scale for each output channel. Images have fixed scales, so that the kernel which makes one stores it as
bytes; the rows of a matrix find theirs at run time. Input channels differ widely in size, so half of that difference,
in logarithms, is moved into the weights.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.graph.builder import GraphBuilder, constant
from tilewright.graph.model import DIRECT, Graph, Operator, Recipe, Value
from tilewright.graph.parameters import elements
from tilewright.graph.precision import is_product
from tilewright.ir import scalar
from tilewright.ir.expr import Expr
from tilewright.ops import convolution, matrices
from tilewright.ops.broadcast import elementwise
from tilewright.ops.quantization import to_integer
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.whole_words import in_whole_words
from tilewright.tensor import Tensor
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import maximum

_MIDDLE, _LIMIT = 128, 127
_QUIETEST = 1 / 64  # Of the largest channel. One that was quieter in calibration may not stay so.
_TINY = 1e-30


@dataclass(frozen=True)
class Range:
    """What a layer's input was seen to hold: the largest magnitude in each channel, and whether any was negative."""

    peaks: tuple[float, ...]
    signed: bool


def layers_of(graph: Graph) -> list[Operator]:
    """The convolutions and matrix products with constant weights, outside loops and branches."""

    def is_layer(node: Operator) -> bool:
        (x, weights), recipe = node.inputs, node.algorithms[DIRECT]
        is_dense = recipe is matrices.matmul and weights.ndim == 2 <= x.ndim
        is_known = is_dense or getattr(recipe, "func", None) is convolution.convolve
        return is_known and weights.is_constant and x.is_computed and isinstance(x.shape[channel_axis(node)], int)

    return [node for node in graph.nodes if is_product(node) and is_layer(node)]


def channel_axis(layer: Operator) -> int:
    return 1 if layer.spatial else layer.inputs[0].ndim - 1


def mapped(builder: GraphBuilder, op: str, function: Callable[..., Expr], *inputs: Value) -> Value:
    recipe = functools.partial(elementwise, function, name=op.lower())
    return builder.apply(inputs[0].name, op, recipe, inputs)[0]


class IntegerLayer:
    """The arithmetic of one layer in bytes."""

    def __init__(self, layer: Operator, seen: Range) -> None:
        self.layer, self._rank = layer, layer.inputs[0].ndim
        top = max(*seen.peaks, _TINY)
        self.zero = _MIDDLE if seen.signed or not layer.spatial else 0
        self.steps = np.sqrt(np.maximum(seen.peaks, _QUIETEST * top) * top) / (255 - self.zero)

    def _by_channel(self, numbers: np.ndarray, dtype: str = "float32") -> Value:
        shape = [-1, *[1] * (self._rank - 2)] if self.layer.spatial else [-1]
        return constant(self.layer.name, numbers.astype(dtype).reshape(shape))

    @functools.cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The codes, the scale of each output channel, and the step of the input that each weight meets."""
        weights = elements(self.layer.inputs[1])
        steps = self.steps.astype("float32").reshape(-1, 1)
        if self.layer.spatial:
            groups = self.layer.algorithms[DIRECT].keywords["groups"]  # type: ignore[attr-defined]
            steps = steps.reshape(groups, -1, *[1] * (self._rank - 2)).repeat(len(weights) // groups, axis=0)
        scaled = weights * steps
        scales = np.maximum(np.abs(scaled).max(self._summed_axes, keepdims=True) / _LIMIT, _TINY)
        return np.rint(scaled / scales).astype("int8"), scales, steps

    @property
    def _summed_axes(self) -> tuple[int, ...]:
        return tuple(range(1, self._rank)) if self.layer.spatial else (0,)

    def rounded_weights(self) -> np.ndarray:
        """The numbers that the codes stand for."""
        codes, scales, steps = self._weights
        return (codes * scales / steps).astype("float32")

    def quantize(self, builder: GraphBuilder, x: Value) -> tuple[Value, Value | None]:
        """The codes of `x`, and for a matrix the scale of each row."""
        zero = scalar.const(self.zero, "int32")
        in_steps = mapped(builder, "Mul", operator.mul, x, self._by_channel(1 / self.steps))
        if self.layer.spatial:
            return mapped(builder, "Quantize", lambda value: to_integer(value, zero, "uint8"), in_steps), None
        (rows,) = builder.apply(x.name, "RowScale", _row_scales, [in_steps])
        return mapped(builder, "Quantize", lambda v, s: to_integer(v * (1 / s), zero, "uint8"), in_steps, rows), rows

    def dequantize(self, builder: GraphBuilder, codes: Value, rows: Value | None) -> Value:
        steps = self._by_channel(self.steps)
        x = mapped(builder, "Dequantize", lambda code, step: (code.astype("float32") - self.zero) * step, codes, steps)
        return mapped(builder, "Mul", operator.mul, x, rows) if rows else x

    def _algorithms(self) -> dict[str, Recipe]:
        if not self.layer.spatial:
            return {DIRECT: lambda x, w: matrices.matmul(in_whole_words(x, x.ndim - 1), in_whole_words(w, 0))}
        geometry = self.layer.algorithms[DIRECT].keywords  # type: ignore[attr-defined]
        found = convolution.integer_algorithms(self.layer.inputs[1].shape, **geometry, whole_words=True)
        fill = scalar.const(self.zero, "uint8")
        return {name: functools.partial(algorithm, fill=fill) for name, algorithm in found.items()}

    def multiply(self, builder: GraphBuilder, codes: Value, rows: Value | None) -> Operator:
        """Adds the nodes that give the layer's output. Returns the product among them."""
        layer, (weights, scales, _) = self.layer, self._weights
        op, inputs = "ConvInteger" if layer.spatial else "MatMulInteger", [codes, constant(layer.name, weights)]
        (sums,) = builder.apply(layer.name, op, self._algorithms(), inputs, spatial=layer.spatial)
        product = builder.graph.nodes[-1]
        if self.zero:
            offsets = self.zero * weights.sum(self._summed_axes, dtype="int32")
            sums = mapped(builder, "Sub", operator.sub, sums, self._by_channel(offsets, "int32"))
        result = mapped(builder, "Dequantize", lambda v, s: v.astype("float32") * s, sums, self._by_channel(scales))
        if rows:
            mapped(builder, "Mul", operator.mul, result, rows)
        builder.graph.nodes[-1].outputs = layer.outputs
        return product


def _row_scales(x: Tensor) -> Tensor:
    return reduce_axes(
        x, [x.ndim - 1], True, lambda v, over: maximum(reduce.max(abs(v), over) / _LIMIT, _TINY), "scale"
    )


def stored_images(graph: Graph, layers: Mapping[Operator, Any]) -> dict[Value, list[Operator]]:
    """The images that the graph computes for these layers. Every user of one reads it in their precision."""
    images: dict[Value, list[Operator]] = {}
    for layer in layers:
        if layer.spatial and layer.inputs[0] not in (*graph.inputs, *graph.outputs):
            images.setdefault(layer.inputs[0], []).append(layer)
    return images


def compute_in_integers(graph: Graph, chosen: Mapping[Operator, Range]) -> dict[Operator, Operator]:
    """Replaces the chosen layers. Returns the integer product that stands for each."""
    builder, layers = GraphBuilder(), {layer: IntegerLayer(layer, seen) for layer, seen in chosen.items()}
    images, products = stored_images(graph, layers), {}
    quantized: dict[tuple[Value, bool], tuple[Value, Value | None]] = {}
    rounded: dict[Value, Value] = {}

    def operands(layer: Operator) -> tuple[Value, Value | None]:
        if (key := (layer.inputs[0], layer.spatial)) not in quantized:
            quantized[key] = layers[layer].quantize(builder, layer.inputs[0])
        return quantized[key]

    for node in graph.nodes:
        if node in layers:
            products[node] = layers[node].multiply(builder, *operands(node))
        else:
            if isinstance(node, Operator):
                node.inputs = [rounded.get(value, value) for value in node.inputs]
            builder.graph.nodes.append(node)
        for value in filter(images.__contains__, node.outputs):
            rounded[value] = layers[images[value][0]].dequantize(builder, *operands(images[value][0]))
    graph.nodes = builder.graph.nodes
    return products
