"""Seeded random layers and short chains of them, as ONNX models with an input to run them on."""

import math
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

MOST_OPERATIONS, MOST_ELEMENTS = 8e9, 3e7  # A larger draw is thrown away, so that a run of hundreds takes minutes.
SHARE_OPEN = 0.3


@dataclass(frozen=True)
class Layer:
    kind: str
    description: str
    model: onnx.ModelProto
    feed: dict[str, np.ndarray]
    is_open: bool


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Open:
    """A size that the model leaves open, if this draw has open sizes."""

    name: str
    value: int


class Drawing:
    """A model in the making, and the chance that decides it."""

    def __init__(self, chance, is_open):
        self.chance, self.is_open = chance, is_open
        self.values = np.random.default_rng(chance.getrandbits(32))
        self.nodes, self.inputs, self.weights, self.feed = [], [], [], {}

    def size(self, least, most, multiple=1):
        """Log-uniform, since people's sizes are."""
        return max(1, round(math.exp(self.chance.uniform(math.log(least), math.log(most))) / multiple)) * multiple

    def width(self, least, most):
        """A number of channels or features: half are round, as most models' are, and half are anything."""
        return self.size(least, most, self.pick(1, 8))

    def pick(self, *options):
        return self.chance.choice(options)

    def limit(self, operations=0, elements=0):
        if operations > MOST_OPERATIONS or elements > MOST_ELEMENTS:
            raise TooLarge

    def input(self, *shape, below=None):
        sizes = [size.value if isinstance(size, Open) else size for size in shape]
        self.limit(elements=math.prod(sizes))
        name = f"x{len(self.inputs)}"
        array = self.values.integers(below, size=sizes) if below else self.values.standard_normal(sizes, np.float32)
        declared = [s.name if isinstance(s, Open) and self.is_open else n for s, n in zip(shape, sizes, strict=True)]
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), declared))
        self.feed[name] = array
        return name

    def constant(self, values, dtype=None):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, fan_in=1):
        self.limit(elements=math.prod(shape))
        return self.constant(self.values.standard_normal(shape, np.float32) / np.float32(fan_in**0.5))

    def node(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def activation(self, x):
        operator = self.pick(None, "Relu", "Relu", "Tanh", "HardSwish")
        return self.node(operator, x) if operator else x

    def linear(self, x, inputs, outputs):
        return self.node(
            "Add", self.node("MatMul", x, self.weight(inputs, outputs, fan_in=inputs)), self.weight(outputs)
        )

    def convolution(self, x, inputs, outputs, window, groups=1, **attributes):
        weight = self.weight(outputs, inputs // groups, *window, fan_in=inputs // groups * math.prod(window))
        return self.node("Conv", x, weight, self.weight(outputs), group=groups, **attributes)

    def image(self, channels, sides):
        """A batch of images, in which either the batch or the sides may be open."""
        batch = self.pick(1, 1, 1, 2, 5, 8)
        if self.pick(True, False):
            return self.input(Open("batch", batch), channels, *sides), batch
        return self.input(batch, channels, *(Open(f"side{at}", side) for at, side in enumerate(sides))), batch

    def model(self):
        output = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "layer", self.inputs, [output], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def attention(d):
    form = d.pick("plain", "causal", "masked", "cross")
    batch, heads, depth = d.pick(1, 1, 1, 3), d.size(1, 16), d.pick(32, 40, 64, 64, 80, 128)
    keys = Open("keys", d.size(16, 4096))
    queries = Open("queries", d.size(1, 1024)) if form == "cross" else keys
    pairs = batch * heads * queries.value * keys.value
    d.limit(4 * pairs * depth, pairs)

    def by_heads(length, order):
        shape = d.constant([0, 0, heads, depth])
        return d.node("Transpose", d.node("Reshape", d.input(batch, length, heads * depth), shape), perm=order)

    q, k, v = by_heads(queries, [0, 2, 1, 3]), by_heads(keys, [0, 2, 3, 1]), by_heads(keys, [0, 2, 1, 3])
    scores = d.node("Mul", d.node("MatMul", q, k), d.constant(depth**-0.5, "float32"))
    if form == "masked":
        scores = d.node("Add", scores, d.input(batch, 1, 1, keys))
    if form == "causal":
        hidden = numpy_helper.from_array(np.float32([-np.inf]))
        square = d.node("ConstantOfShape", d.node("Shape", scores, start=2), value=hidden)
        scores = d.node("Add", scores, d.node("Trilu", square, d.constant(1)))
    mixed = d.node("MatMul", d.node("Softmax", scores, axis=-1), v)
    d.node("Reshape", d.node("Transpose", mixed, perm=[0, 2, 1, 3]), d.constant([0, 0, -1]))
    return f"{form}, {batch}×{heads} heads of {depth}, {queries.value} by {keys.value}"


def product(d):
    rows, depth, columns = d.pick(1, *(d.size(2, 4096) for _ in range(5))), d.width(16, 4096), d.width(8, 4096)
    form = d.pick("weights", "weights", "weights", "transposed weights", "two inputs")
    d.limit(2 * rows * depth * columns)
    x = d.input(Open("rows", rows), depth)
    if form == "weights":
        d.activation(d.linear(x, depth, columns))
    elif form == "transposed weights":
        d.node("Gemm", x, d.weight(columns, depth, fan_in=depth), d.weight(columns), transB=1)
    else:
        d.node("MatMul", x, d.input(depth, columns))
    return f"{form}, {rows}×{depth}×{columns}"


def _convolution(d, rank, transposed=False):
    sides = [d.size(*{1: (32, 32000), 2: (7, 256), 3: (6, 48)}[rank]) for _ in range(rank)]
    size = d.pick(*{1: (1, 3, 5, 7, 11, 31, 64), 2: (1, 1, 3, 3, 3, 5, 7), 3: (1, 3, 3)}[rank])
    stride, dilation = d.pick(1, 1, 1, 2, d.size(2, 5)), d.pick(1, 1, 1, 1, 2, 3)
    inputs, outputs, groups = d.width(1, 512), d.width(2, 512), d.pick(1, 1, 1, 1, 2, 4, 16, "depthwise")
    if groups == "depthwise":
        groups = outputs = inputs
    inputs, outputs = (-(-count // groups) * groups for count in (inputs, outputs))
    x, batch = d.image(inputs, sides)
    window, points = [size] * rank, batch * math.prod(sides)
    if transposed:
        stride, size = d.pick((2, 2), (2, 3), (2, 4), (4, 8), (8, 16) if rank == 1 else (1, 3))
        d.limit(2 * points * inputs * outputs / groups * size**rank, points * outputs * stride**rank)
        weight = d.weight(inputs, outputs // groups, *[size] * rank, fan_in=inputs)
        pads, dilation = [(size - stride) // 2] * 2 * rank, 1
        y = d.node("ConvTranspose", x, weight, d.weight(outputs), strides=[stride] * rank, pads=pads, group=groups)
    else:
        points /= stride**rank
        d.limit(2 * points * inputs * outputs / groups * size**rank, points * outputs)
        spacing = {"strides": [stride] * rank, "dilations": [dilation] * rank}
        y = d.convolution(x, inputs, outputs, window, groups, pads=[size // 2 * dilation] * 2 * rank, **spacing)
    d.activation(y)
    shape = "×".join(map(str, sides))
    return f"{batch}×{shape}, {inputs} to {outputs} in {groups}, window {size}, stride {stride}, dilation {dilation}"


def recurrent(d):
    operator, gates = d.pick(("LSTM", 4), ("GRU", 3))
    steps, batch, inputs, hidden = d.size(4, 400), d.pick(1, 1, d.size(2, 32)), d.width(16, 512), d.width(16, 512)
    directions = d.pick(1, 2)
    d.limit(2 * steps * batch * directions * gates * hidden * (inputs + hidden))
    weights = [d.weight(directions, gates * hidden, size, fan_in=size) for size in (inputs, hidden)]
    options = {"direction": ("forward", "bidirectional")[directions - 1], "hidden_size": hidden}
    options |= {"linear_before_reset": 1} if operator == "GRU" else {}
    x = d.input(Open("steps", steps), batch, inputs)
    d.node(operator, x, *weights, d.weight(directions, 2 * gates * hidden), **options)
    return f"{operator}, {directions}×{steps} steps of {batch}, {inputs} to {hidden}"


def norm(d):
    form = d.pick("layer", "root mean square", "softmax", "instance")
    if form == "instance":
        channels, sides = d.width(3, 256), [d.size(7, 200), d.size(7, 200)]
        x, batch = d.image(channels, sides)
        d.activation(d.node("InstanceNormalization", x, d.weight(channels), d.weight(channels)))
        return f"{form}, {batch}×{channels}×{sides[0]}×{sides[1]}"
    rows, width = d.size(1, 8192), d.width(16, 8192)
    x = d.input(Open("rows", rows), width)
    if form == "layer":
        d.node("LayerNormalization", x, d.weight(width), d.weight(width))
    elif form == "softmax":
        d.node(d.pick("Softmax", "LogSoftmax"), x)
    else:
        mean = d.node("ReduceMean", d.node("Mul", x, x), d.constant([-1]))
        d.node("Mul", d.node("Div", x, d.node("Sqrt", d.node("Add", mean, d.constant(1e-6, "f")))), d.weight(width))
    return f"{form}, {rows}×{width}"


def reduction(d):
    operator = d.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "MaxPool", "AveragePool")
    if operator.endswith("Pool"):
        channels, sides, (size, stride) = d.width(3, 512), [d.size(7, 256)] * 2, d.pick((2, 2), (3, 2), (3, 1), (5, 1))
        x, batch = d.image(channels, sides)
        d.node(operator, x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[(size - 1) // 2] * 4)
        return f"{operator}, {batch}×{channels}×{sides[0]}×{sides[1]}, window {size}, stride {stride}"
    shape = [d.size(2, 2000) for _ in range(d.pick(2, 3))]
    axes = sorted(d.chance.sample(range(len(shape)), d.pick(1, 1, 2)))
    d.node(operator, d.input(Open("first", shape[0]), *shape[1:]), d.constant(axes))
    return f"{operator}, {'×'.join(map(str, shape))} over {axes}"


def resize(d):
    mode, scale = d.pick("nearest", "linear", "linear", "cubic"), d.pick(2, 2, 4, 0.5, 1.5, 0.7)
    channels, sides = d.width(1, 256), [d.size(8, 512), d.size(8, 512)]
    x, batch = d.image(channels, sides)
    d.limit(elements=batch * channels * math.prod(sides) * scale**2 * (8 if mode == "cubic" else 1))
    d.node("Resize", x, "", d.constant([1, 1, scale, scale], "float32"), mode=mode)
    return f"{mode}, {batch}×{channels}×{sides[0]}×{sides[1]} by {scale}"


def gather(d):
    form, count = d.pick("embedding", "embedding", "columns", "elements"), d.size(8, 20000)
    rows, width = d.size(100, 50000), d.width(8, 1024)
    d.limit(elements=max(rows, count) * width)
    if form == "embedding":
        d.node("Gather", d.weight(rows, width), d.input(Open("count", count), below=rows))
    elif form == "columns":
        d.node("Gather", d.input(width, rows), d.input(Open("count", count), below=rows), axis=1)
    else:
        d.node("GatherElements", d.input(width, rows), d.input(width, Open("count", count), below=rows), axis=1)
    return f"{form}, {count} of {rows}×{width}"


def chain(d):
    form = d.pick("perceptron", "bottleneck", "residual", "audio")
    if form == "perceptron":
        rows, width, hidden = d.size(1, 2048), d.width(32, 1024), d.width(64, 4096)
        d.limit(4 * rows * width * hidden)
        x = d.input(Open("rows", rows), width)
        y = d.node("LayerNormalization", x, d.weight(width), d.weight(width))
        d.node("Add", x, d.linear(d.activation(d.linear(y, width, hidden)), hidden, width))
        return f"{form}, {rows}×{width}×{hidden}"
    if form == "audio":
        samples, width, stride, size = d.size(8000, 200000), d.size(32, 768, 16), d.size(16, 320), d.pick(3, 31, 128)
        d.limit(2 * samples / stride * width * (2 * stride + size * width / 16 + 4 * width))
        y = d.convolution(d.input(1, 1, Open("samples", samples)), 1, width, [2 * stride], strides=[stride])
        y = d.convolution(d.activation(y), width, width, [size], 16, pads=[size // 2] * 2)
        d.linear(d.node("Transpose", y, perm=[0, 2, 1]), width, 4 * width)
        return f"{form}, {samples} samples, stride {stride} to {width}, window {size}"
    width, sides = d.width(8, 256), [d.size(7, 128), d.size(7, 128)]
    x, batch = d.image(width, sides)
    if form == "residual":
        d.limit(36 * batch * math.prod(sides) * width**2)
        y = d.convolution(
            d.node("Relu", d.convolution(x, width, width, [3, 3], pads=[1] * 4)), width, width, [3, 3], pads=[1] * 4
        )
    else:
        inner, size = width * d.pick(2, 4, 6), d.pick(3, 5)
        d.limit(4 * batch * math.prod(sides) * width * inner, batch * math.prod(sides) * inner)
        y = d.node("Relu", d.convolution(x, width, inner, [1, 1]))
        y = d.node("Relu", d.convolution(y, inner, inner, [size] * 2, inner, pads=[size // 2] * 4))
        y = d.convolution(y, inner, width, [1, 1])
    d.node("Add", x, y)
    return f"{form}, {batch}×{width}×{sides[0]}×{sides[1]}"


KINDS = {
    "attention": attention,
    "product": product,
    "conv1d": lambda d: _convolution(d, 1),
    "conv2d": lambda d: _convolution(d, 2),
    "conv3d": lambda d: _convolution(d, 3),
    "transposed": lambda d: _convolution(d, d.pick(1, 2, 2), transposed=True),
    "recurrent": recurrent,
    "norm": norm,
    "reduction": reduction,
    "resize": resize,
    "gather": gather,
    "chain": chain,
}
# Seeds take these in turn, so the commoner kinds come more often.
_ROTATION = (*KINDS, "product", "conv2d", "conv2d")


def kind_of(seed):
    return _ROTATION[seed % len(_ROTATION)]


def draw(seed, is_open=None):
    """The layer of that seed. `is_open` says whether it has open sizes, and changes nothing else."""
    chance = random.Random(seed)
    drawn_open = chance.random() < SHARE_OPEN
    while True:
        drawing = Drawing(chance, drawn_open if is_open is None else is_open)
        try:
            description = KINDS[kind_of(seed)](drawing)
        except TooLarge:
            continue
        return Layer(kind_of(seed), description, drawing.model(), drawing.feed, drawing.is_open)
