"""Well-known architectures with seeded random weights, so that trying Tilewright needs no download."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.errors import UsageError

PREFIX = "zoo:"


class Network:
    """Weights are scaled so that activations keep a variance near one."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.graph = onnx.GraphProto(name="zoo")
        self.channels: dict[str, int] = {}

    def input(self, name: str, shape: Sequence[int | str], kind: int = onnx.TensorProto.FLOAT) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        self.channels[name] = shape[1] if isinstance(shape[1], int) else 0
        return name

    def constant(self, values: Any, dtype: str = "float32") -> str:
        name = f"weight{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def normal(self, shape: Sequence[int], deviation: float) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) * np.float32(deviation))

    def near(self, size: int, centre: float) -> str:
        return self.constant(self.random.uniform(0.8, 1.2, size) * centre)

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = self.channels.get(inputs[0], 0)
        return name

    def conv(
        self,
        x: str,
        filters: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        gain: float = 1.0,
        padded: bool = True,
    ) -> str:
        """A convolution and its batch normalisation."""
        depth, sides = self.channels[x] // groups, (kernel, kernel) if isinstance(kernel, int) else kernel
        weights = self.normal([filters, depth, *sides], math.sqrt(2 / (depth * math.prod(sides))))
        y = self.op(
            "Conv",
            x,
            weights,
            strides=[stride] * 2,
            pads=[side // 2 * dilation * padded for side in sides] * 2,
            dilations=[dilation] * 2,
            group=groups,
        )
        self.channels[y] = filters
        statistics = (
            self.near(filters, gain),
            self.normal([filters], 0.1),
            self.normal([filters], 0.1),
            self.near(filters, 1),
        )
        return self.op("BatchNormalization", y, *statistics)

    def relu6(self, x: str) -> str:
        return self.op("Clip", x, self.constant(0), self.constant(6))

    def inverted_bottleneck(self, x: str, expansion: int, filters: int, stride: int = 1, dilation: int = 1) -> str:
        wide = self.channels[x] * expansion
        y = self.relu6(self.conv(x, wide)) if expansion > 1 else x
        return self.conv(self.relu6(self.conv(y, wide, 3, stride, wide, dilation)), filters, gain=0.6)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.op(
            "Add", self.op("MatMul", x, self.normal([inputs, outputs], inputs**-0.5)), self.normal([outputs], 0.1)
        )

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("Gemm", x, self.normal([outputs, inputs], inputs**-0.5), self.normal([outputs], 0.1), transB=1)

    def scores(self, x: str, classes: int = 1000) -> str:
        return self.dense(self.op("Flatten", self.op("GlobalAveragePool", x)), self.channels[x], classes)

    def residual_levels(self, x: str, depths: Sequence[int], bottlenecks: bool, first_width: int = 64) -> str:
        for level, depth in enumerate(depths):
            width = first_width << level
            for block in range(depth):
                stride, filters = 2 if level and not block else 1, 4 * width if bottlenecks else width
                y = self.op("Relu", self.conv(x, width)) if bottlenecks else x
                y = self.op("Relu", self.conv(y, width, 3, stride))
                y = self.conv(y, filters, 1 if bottlenecks else 3, gain=0.3)
                if stride > 1 or self.channels[x] != filters:
                    x = self.conv(x, filters, 1, stride, gain=0.7)
                x = self.op("Relu", self.op("Add", y, x))
        return x

    def resnet_stem(self, x: str) -> str:
        x = self.op("Relu", self.conv(x, 64, 7, 2))
        return self.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def finish(self, result: str, shape: Sequence[int | str]) -> onnx.ModelProto:
        self.graph.node[-1].output[0] = "output"
        assert self.graph.node[-1].name == result
        self.graph.output.append(helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, shape))
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _resnet(depths: Sequence[int], bottlenecks: bool) -> onnx.ModelProto:
    net = Network()
    x = net.residual_levels(net.resnet_stem(net.input("input", [1, 3, 224, 224])), depths, bottlenecks)
    return net.finish(net.scores(x), [1, 1000])


def _mobilenet_v2() -> onnx.ModelProto:
    net = Network()
    x = net.relu6(net.conv(net.input("input", [1, 3, 224, 224]), 32, 3, 2))
    levels = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, filters, depth, stride in levels:
        for block in range(depth):
            y = net.inverted_bottleneck(x, expansion, filters, 1 if block else stride)
            x = net.op("Add", y, x) if block else y
    return net.finish(net.scores(net.relu6(net.conv(x, 1280))), [1, 1000])


def bottleneck(channels: int = 312, size: int = 38, dilation: int = 1) -> onnx.ModelProto:
    net = Network()
    shape = [1, channels, size, size]
    return net.finish(net.inverted_bottleneck(net.input("input", shape), 6, channels, dilation=dilation), shape)


def bert(layers: int = 12, width: int = 768, heads: int = 12, vocabulary: int = 30522) -> onnx.ModelProto:
    net = Network()
    tokens, mask = (
        net.input(name, ["batch", "sequence"], onnx.TensorProto.INT64) for name in ("input_ids", "attention_mask")
    )

    def integers(*values: int) -> str:
        return net.constant(values, "int64")

    def normalised(x: str) -> str:
        return net.op("LayerNormalization", x, net.near(width, 1), net.normal([width], 0.1), epsilon=1e-12)

    def by_head(x: str, order: list[int]) -> str:
        return net.op(
            "Transpose",
            net.op("Reshape", net.linear(x, width, width), integers(0, 0, heads, width // heads)),
            perm=order,
        )

    positions = net.op("Slice", net.normal([512, width], 0.5), integers(0), net.op("Shape", tokens, start=1))
    x = normalised(net.op("Add", net.op("Gather", net.normal([vocabulary, width], 1), tokens), positions))
    visible = net.op("Cast", net.op("Unsqueeze", mask, integers(1, 2)), to=onnx.TensorProto.FLOAT)
    penalty = net.op("Mul", net.op("Sub", net.constant(1), visible), net.constant(-10000))
    for _ in range(layers):
        queries, keys, values = by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]), by_head(x, [0, 2, 1, 3])
        scores = net.op("Div", net.op("MatMul", queries, keys), net.constant(math.sqrt(width // heads)))
        mixed = net.op("MatMul", net.op("Softmax", net.op("Add", scores, penalty)), values)
        joined = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), integers(0, 0, width))
        x = normalised(net.op("Add", net.linear(joined, width, width), x))
        wide = net.linear(x, width, 4 * width)
        gate = net.op("Add", net.op("Erf", net.op("Div", wide, net.constant(math.sqrt(2)))), net.constant(1))
        gelu = net.op("Mul", net.op("Mul", wide, gate), net.constant(0.5))
        x = normalised(net.op("Add", net.linear(gelu, 4 * width, width), x))
    return net.finish(x, ["batch", "sequence", width])


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    "resnet18": lambda: _resnet([2, 2, 2, 2], bottlenecks=False),
    "resnet50": lambda: _resnet([3, 4, 6, 3], bottlenecks=True),
    "mobilenetv2": _mobilenet_v2,
    "bottleneck": bottleneck,
    "bert": bert,
}


def zoo_model(name: str) -> onnx.ModelProto:
    make = MODELS.get(name.removeprefix(PREFIX))
    if make is None:
        raise UsageError(f"there is no {name!r}; the zoo has {', '.join(PREFIX + known for known in MODELS)}")
    return make()
