"""Seeded random ONNX graphs.

A node joins a graph only if ONNX Runtime and ONNX's reference evaluator both run it and agree, so the
makers below need not know every operator's rules, and neither reference's own faults get in.
"""

import functools
import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.referee import agreed_outputs

_SIZES = (0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33)
_SMALL_SIZES = (0, 1, 1, 1, 2, 2, 3, 4)
_SIDES = (256, 512, 768, 768, 1024)  # Of large products.
# Every implementation gives the same bits for these, so rounding cannot tip a comparison that follows them.
_EXACT = {
    *("Abs", "ArgMax", "ArgMin", "Cast", "Ceil", "Clip", "Compress", "Concat", "DepthToSpace", "Expand", "Flatten"),
    *("Floor", "Gather", "GatherElements", "Greater", "Identity", "Max", "MaxPool", "Min", "Neg", "NonZero", "Pad"),
    *("ReduceMax", "ReduceMin", "Relu", "Reshape", "Round", "Shape", "Sign", "Slice", "SpaceToDepth", "Split"),
    *("Squeeze", "Tile", "TopK", "Transpose", "Trilu", "Unsqueeze", "Where"),
}
MAKERS = []


class Unsuitable(Exception):
    pass


def _declared(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def _model(nodes, inputs, outputs, constants):
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "random", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


class RandomGraph:
    """`model`, and `feeds()` for it. `values` holds every tensor as it is for the first feed."""

    max_elements = 40_000
    length = (2, 14)  # How many makers have their turn.

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.values, self.constants, self.inputs, self.inexact = [], {}, {}, {}, set()
        self.recent, self.is_dynamic = [], self.chance(0.4)
        self.recent.append(self.fed(self.random(self.first_shape())))
        wanted = self.between(*self.length)
        for _ in range(20 * wanted):
            if len(self.recent) <= wanted:
                self._grow()
        used = {name for node in self.nodes for name in node.input}
        outputs = [name for name in dict.fromkeys(self.recent) if name not in used or self.chance(0.1)]
        inputs = [_declared(name, self.values[name], shape) for name, shape in self.inputs.items()]
        self.model = _model(self.nodes, inputs, outputs, self.constants)

    def first_shape(self):
        image = [
            self.pick([1, 1, 2, 3]),
            self.pick([1, 3, 8, 12, 16, 20]),
            *self.rng.integers(1, 14, self.pick([1, 2, 2, 2, 3])),
        ]
        return image if self.chance(0.5) else self.sizes(self.between(0, 4))

    def next_maker(self):
        return self.pick(MAKERS)

    def _grow(self):
        before = len(self.nodes), dict(self.inputs), dict(self.constants)
        x = self.recent[-1] if self.chance(0.7) else self.pick(self.recent)
        try:
            if self.values[x].dtype != np.float32:
                self.recent.append(self.op("Cast", x, to=1))
            else:
                self.recent.append(self.next_maker()(self, x, list(self.values[x].shape)))
        except Unsuitable:
            self.nodes, self.inputs, self.constants = self.nodes[: before[0]], *before[1:]

    def feeds(self):
        """The first, and then some with other sizes, which the model may or may not accept."""
        yield {name: self.values[name] for name in self.inputs}
        for _ in range(3 * self.is_dynamic):
            yield self._feed({name: self.pick(_SIZES) for name in self._open_sizes()})

    def small_feeds(self, count):
        """Feeds in which one open size, or most of them, may be too small for the operators."""
        for _ in range(count if (usual := self._open_sizes()) else 0):
            chosen = [name for name in usual if self.chance(0.7)] if self.chance(0.4) else [self.pick(list(usual))]
            yield self._feed(usual | {name: self.pick(_SMALL_SIZES) for name in chosen})

    def _open_sizes(self):
        return {
            name: size
            for x, shape in self.inputs.items()
            for name, size in zip(shape, self.values[x].shape, strict=True)
            if isinstance(name, str)
        }

    def _feed(self, sizes):
        return {
            name: self.random([sizes.get(size, size) for size in shape])
            if self.values[name].dtype == np.float32
            else self.values[name]
            for name, shape in self.inputs.items()
        }

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, low, high):
        if high < low:
            raise Unsuitable
        return int(self.rng.integers(low, high + 1))

    def pick(self, options):
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, items):
        return [items[at] for at in self.rng.permutation(len(items))]

    def sizes(self, count):
        sizes = [self.pick(_SIZES) for _ in range(count)]
        return sizes if math.prod(sizes) < self.max_elements // 4 else self.sizes(count)

    def axis(self, shape):
        return self.between(-len(shape), len(shape) - 1)

    def axes(self, shape):
        chosen = self.rng.permutation(len(shape))[: self.between(1, len(shape))]
        return [int(axis) - len(shape) * self.chance(0.3) for axis in chosen]

    def random(self, shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, "float32")

    def _named(self, array):
        name = f"v{len(self.values)}"
        self.values[name] = np.asarray(array)
        return name

    def constant(self, array):
        name = self._named(array)
        self.constants[name] = self.values[name]
        return name

    def fed(self, array):
        name = self._named(array)
        may_vary = self.is_dynamic and self.values[name].dtype == np.float32
        self.inputs[name] = [f"s{size}" if may_vary and self.chance(0.6) else size for size in self.values[name].shape]
        return name

    def operand(self, array):
        return self.constant(array) if self.chance(0.7) else self.fed(array)

    def integers(self, values):
        array = np.array(values, "int64")
        return self.constant(array) if self.chance(0.85) else self.fed(array)

    def exact(self, x):
        if x in self.inexact:
            raise Unsuitable
        return x

    def ops(self, kind, *inputs, count=1, **attributes):
        outputs = [f"v{len(self.values) + at}" for at in range(count)]
        node, feed = helper.make_node(kind, inputs, outputs, **attributes), {x: self.values[x] for x in inputs if x}
        model = _model([node], [_declared(*item, None) for item in feed.items()], outputs, {})
        results = agreed_outputs(model, feed, self.max_elements)
        if results is None:
            raise Unsuitable
        self.nodes.append(node)
        self.values.update(zip(outputs, results, strict=True))
        if kind not in _EXACT or not self.inexact.isdisjoint(inputs):
            self.inexact.update(outputs)
        return outputs

    def op(self, kind, *inputs, **attributes):
        return self.ops(kind, *inputs, **attributes)[0]

    def partner(self, shape):
        """A tensor that broadcasts with `shape`: an earlier one if there is any."""
        earlier = [x for x in self.recent if self.values[x].dtype == np.float32 and list(self.values[x].shape) == shape]
        if earlier and self.chance(0.5):
            return self.pick(earlier)
        sizes = [1 if self.chance(0.4) else self.pick([1, 1, 3]) if size == 1 else size for size in shape]
        return self.operand(self.random(sizes[self.between(0, len(shape)) if self.chance(0.4) else 0 :]))


def maker(weight):
    def register(function):
        MAKERS.extend([function] * weight)
        return function

    return register


@maker(4)
def _unary(g, x, shape):
    smooth = ["Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Erf", "Softplus", "HardSwish", "LeakyRelu", "Elu", "Sin"]
    kind = g.pick([*smooth, "Identity", "Floor", "Ceil", "Round", "Sign"])
    return g.op(kind, x if kind in smooth else g.exact(x))


@maker(5)
def _binary(g, x, shape):
    other, kind = g.partner(shape), g.pick(["Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max", "PRelu"])
    if kind == "Div":
        return g.op(kind, x, g.op("Add", g.op("Abs", other), g.constant(np.float32(1))))
    return g.op(kind, *((x, other) if g.chance(0.6) else (other, x)))


@maker(1)
def _choice(g, x, shape):
    if g.chance(0.3):
        return g.op("Clip", x, g.operand(np.float32(-0.5)), g.operand(np.float32(1)) if g.chance(0.5) else "")
    return g.op("Where", g.op("Greater", g.exact(g.partner(shape)), g.constant(np.float32(0))), x, g.partner(shape))


@maker(1)
def _integer_arithmetic(g, x, shape):
    dtype = g.pick(["int32", "int64"])
    whole = g.op("Cast", g.exact(x), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    return g.op(g.pick(["Add", "Mul", "Div", "Mod", "Max"]), whole, g.operand(np.array(g.pick([-3, -2, 2, 7]), dtype)))


@maker(3)
def _transpose(g, x, shape):
    return g.op("Transpose", x, **({"perm": g.rng.permutation(len(shape)).tolist()} if shape else {}))


@maker(3)
def _reshape(g, x, shape):
    if g.chance(0.2):
        return g.op("Flatten", x, axis=g.between(0, len(shape)))
    kept = g.between(0, len(shape))
    rest, sizes = math.prod(shape[kept:]), []
    for _ in range(g.between(0, 2)):
        sizes.append(g.pick([n for n in range(1, 20) if rest % n == 0]))
        rest //= sizes[-1]
    sizes.insert(g.between(0, len(sizes)), -1 if g.chance(0.7) else rest)
    if g.chance(0.5):
        return g.op("Reshape", x, g.op("Concat", g.op("Shape", x, end=kept), g.integers(sizes), axis=0))
    return g.op("Reshape", x, g.integers([0] * kept + sizes))


@maker(2)
def _squeeze(g, x, shape):
    if 1 in shape and g.chance(0.6):
        return g.op("Squeeze", x, g.integers([g.pick([dim for dim, size in enumerate(shape) if size == 1])]))
    return g.op("Unsqueeze", x, g.integers([g.axis([*shape, 1])]))


@maker(3)
def _slice(g, x, shape):
    axes = g.axes(shape)
    bounds = [[g.pick([0, 1, 2, -1, -3, 5, 100, -100, 2**63 - 1, -(2**63)]) for _ in axes] for _ in range(2)]
    if g.chance(0.6):
        bounds = [[g.pick([0, 0, 1]) for _ in axes], [g.pick([-1, 2**63 - 1, 6]) for _ in axes]]
    steps = [g.pick([1, 1, 1, 2, 3, -1, -2]) for _ in axes]
    starts, ends = ([bounds[side ^ (step < 0)][at] for at, step in enumerate(steps)] for side in (0, 1))
    return g.op("Slice", x, *map(g.integers, (starts, ends, axes, steps)))


@maker(2)
def _concat(g, x, shape):
    axis = g.axis(shape)
    others = [[g.pick(_SIZES) if dim == axis % len(shape) else n for dim, n in enumerate(shape)] for _ in range(2)]
    parts = [x, *(g.pick([x, g.operand(g.random(other))]) for other in others[: g.between(0, 2)])]
    return g.op("Concat", *parts[:: g.pick([1, -1])], axis=axis)


@maker(1)
def _split(g, x, shape):
    axis = g.axis(shape)
    first = g.between(0, shape[axis])
    parts = g.ops("Split", x, g.integers([first, shape[axis] - first]), count=2, axis=axis)
    g.recent.append(parts[0])
    return parts[1]


@maker(2)
def _enlarge(g, x, shape):
    if g.chance(0.3):
        return g.op("Tile", x, g.integers([g.pick([1, 1, 2, 3]) for _ in shape]))
    if g.chance(0.4):
        return g.op(
            "Expand", x, g.integers([*g.sizes(g.between(0, 1)), *(g.pick([1, 3 if n == 1 else n]) for n in shape)])
        )
    axes, mode = g.axes(shape), g.pick(["constant", "constant", "edge", "reflect", "wrap"])
    pads = g.integers([g.between(0, 2) for _ in 2 * axes])
    return g.op("Pad", x, pads, g.operand(np.float32(1.5)), g.integers(axes), mode=mode)


@maker(2)
def _gather(g, x, shape):
    axis, kind = g.axis(shape), g.pick(["Gather", "Gather", "GatherElements", "ScatterElements"])
    sizes = g.sizes(g.between(0, 2)) if kind == "Gather" else shape
    indices = g.integers(g.rng.integers(-shape[axis], max(shape[axis], 1), sizes))
    if kind == "ScatterElements":
        return g.op(kind, x, indices, g.operand(g.random(shape)), axis=axis, reduction=g.pick(["add", "max"]))
    return g.op(kind, x, indices, axis=axis)


@maker(4)
def _reduce(g, x, shape):
    kind = g.pick(["Sum", "Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"])
    return g.op(f"Reduce{kind}", x, g.integers(g.axes(shape)) if g.chance(0.9) else "", keepdims=g.between(0, 1))


@maker(2)
def _normalise(g, x, shape):
    axis, kind = g.axis(shape), g.pick(["Softmax", "LogSoftmax", "LayerNormalization", "CumSum"])
    if kind == "CumSum":
        return g.op(kind, x, g.integers(axis), exclusive=g.between(0, 1), reverse=g.between(0, 1))
    if kind == "LayerNormalization":
        return g.op(kind, x, *(g.operand(g.random(shape[axis:])) for _ in range(2)), axis=axis, epsilon=0.1)
    return g.op(kind, x, axis=axis)


@maker(2)
def _select(g, x, shape):
    axis, kind = g.axis(shape), g.pick(["ArgMax", "ArgMin", "TopK", "NonZero", "Compress", "Trilu"])
    if kind == "TopK":
        return g.pick(g.ops(kind, g.exact(x), g.integers([g.between(1, shape[axis])]), count=2, axis=axis))
    if kind == "Compress":
        return g.op(kind, x, g.fed(g.rng.random(shape[axis]) < 0.6), axis=axis)
    if kind == "NonZero":
        return g.op(kind, g.op("Relu", g.exact(x)))
    if kind == "Trilu":
        return g.op(kind, x, g.integers(g.between(-2, 2)), upper=g.between(0, 1))
    return g.op(kind, g.exact(x), axis=axis, keepdims=g.between(0, 1), select_last_index=g.between(0, 1))


def _quantised(g, x, axis=None):
    """Through 8 bits and back, with a scale for each slice along `axis`."""
    dtype, shape = g.pick(["int8", "uint8"]), [] if axis is None else [g.values[x].shape[axis]]
    zero = (g.rng.integers(-20, 20, shape) * g.between(0, 1) + 128 * (dtype == "uint8")).astype(dtype)
    parameters = g.constant(np.asarray(2.0 ** g.rng.integers(-7, -4, shape), "float32")), g.constant(zero)
    attributes = {} if axis is None else {"axis": axis}
    return g.op(
        "DequantizeLinear", g.op("QuantizeLinear", g.exact(x), *parameters, **attributes), *parameters, **attributes
    )


@maker(4)
def _matmul(g, x, shape):
    depth = g.pick(shape[-1:])
    batch = [g.pick([1, size]) for size in shape[:-2]][g.between(0, len(shape)) :]
    other = g.operand(
        g.random([depth] if g.chance(0.1) else [*batch, depth, g.pick([*_SIZES, 70])], max(depth, 1) ** -0.5)
    )
    if x not in g.inexact and g.chance(0.4):
        x, other = _quantised(g, x), _quantised(g, other, g.pick([None, -1]))
    if len(shape) == 2 and g.chance(0.4):
        bias = g.operand(g.random(g.values[other].shape[-1:]))
        return g.op("Gemm", x, g.op("Transpose", other), bias, transB=1, alpha=g.pick([1.0, 0.5]))
    return g.op("MatMul", x, other)


def _windows(g, rank, dilated=True):
    kernel = [g.pick([1, 2, 3, 3, 3])] * rank if g.chance(0.7) else [g.between(1, 4) for _ in range(rank)]
    strides = [g.pick([1, 1, 2])] * rank if g.chance(0.7) else [g.between(1, 3) for _ in range(rank)]
    window = {"kernel_shape": kernel, "strides": strides}
    if g.chance(0.15):
        return window | {"auto_pad": g.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    dilations = [g.pick([1, 1, 1, 2]) if dilated else 1] * rank
    return window | {"pads": [g.between(0, size - 1) for size in 2 * kernel], "dilations": dilations}


@maker(7)
def _convolve(g, x, shape):
    window, channels = _windows(g, g.between(max(len(shape) - 2, 1), min(len(shape) - 2, 3))), shape[1]
    groups = g.pick([1, 1, *(n for n in (1, 2, 4, channels) if n and channels % n == 0)])
    filters, kernel = groups * g.pick([1, 1, 2] if groups > 4 else [1, 3, 8, 17]), window["kernel_shape"]
    scale, bias = max(channels // groups * math.prod(kernel), 1) ** -0.5, g.operand(g.random([filters]))
    if g.chance(0.2):
        weights = g.operand(g.random([channels, filters // groups, *kernel], scale))
        return g.op("ConvTranspose", x, weights, bias, group=groups, **window)
    weights = g.operand(g.random([filters, channels // groups, *kernel], scale))
    if x not in g.inexact and g.chance(0.3):
        x, weights = _quantised(g, x), _quantised(g, weights, g.pick([None, 0]))
    return g.op("Conv", x, weights, bias if g.chance(0.6) else "", group=groups, **window)


@maker(3)
def _pool(g, x, shape):
    kind, rank = (
        g.pick(["MaxPool", "AveragePool", "GlobalAveragePool"]),
        g.between(max(len(shape) - 2, 1), len(shape) - 2),
    )
    if kind == "GlobalAveragePool":
        return g.op(kind, x)
    extra = {"count_include_pad": g.between(0, 1)} if kind == "AveragePool" else {}
    return g.op(kind, x, ceil_mode=g.between(0, 1), **_windows(g, rank, kind == "MaxPool"), **extra)


@maker(3)
def _image(g, x, shape):
    g.between(3, len(shape))
    kind = g.pick(["BatchNormalization", "BatchNormalization", "InstanceNormalization", "Resize", "DepthToSpace"])
    if kind == "Resize":
        scales = g.constant(np.array([1, 1, *(g.pick([0.5, 1, 2, 2]) for _ in shape[2:])], "float32"))
        how = {
            "mode": g.pick(["nearest", "linear"]),
            "coordinate_transformation_mode": g.pick(["half_pixel", "asymmetric"]),
        }
        return g.op(kind, x, "", scales, **how)
    if kind == "DepthToSpace":
        return g.op(g.pick([kind, "SpaceToDepth"]), x, blocksize=2)
    vectors = [g.random(shape[1:2]) for _ in range(3)] + [1 + np.abs(g.random(shape[1:2]))]
    return g.op(kind, x, *map(g.constant, vectors[: 4 if kind == "BatchNormalization" else 2]), epsilon=0.1)


@maker(1)
def _control_flow(g, x, shape):
    step, scans = g.pick(["Tanh(old)", "Add(old, old)", "Concat<axis=0>(old, old)"]), g.chance(0.5)
    if step.startswith("Concat") and len(shape) <= scans:
        raise Unsuitable  # The references do not notice an invalid body that never runs.
    if scans:
        body = f"""body (float[] old, float[] row) => (float[] new, float[] out) {{
            new = Add(old, row) out = {step} }}"""
        start = g.operand(g.random(shape[1:]))
        return g.pick(g.ops("Scan", start, x, count=2, body=onnx.parser.parse_graph(body), num_scan_inputs=1))
    body = f"body (int64 i, bool on, float[] old) => (bool again, float[] new) {{ again = Identity(on) new = {step} }}"
    return g.op("Loop", g.integers(g.between(0, 3)), g.constant(True), x, body=onnx.parser.parse_graph(body))


def _attend(g, x, shape):
    """Combines positions along the last axis but one, and along no other."""
    g.between(2, rank := len(shape))
    scores = g.op("MatMul", x, g.op("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2]))
    return g.op("MatMul", g.op("Softmax", g.op("Mul", scores, g.constant(np.float32(1 / max(shape[-1], 1))))), x)


def _moved(g, x, shape, axis, place):
    """With that axis at `place`, and the others in any order."""
    others = [int(dim) for dim in g.rng.permutation(len(shape)) if dim != axis]
    perm = [*others[:place], axis, *others[place:]]
    return x if perm == sorted(perm) else g.op("Transpose", x, perm=perm)


def _large_product(g, x, shape):
    depth, width = max(shape, default=0), g.pick(_SIDES)
    g.between(256, depth)
    x, weights = _moved(g, x, shape, shape.index(depth), len(shape) - 1), g.random([depth, width], depth**-0.5)
    if len(shape) == 4 and g.chance(0.5):
        return g.op("Conv", g.op("Transpose", x, perm=[0, 3, 1, 2]), g.constant(weights.T[..., None, None]))
    product = g.op("MatMul", x, g.constant(weights))
    if g.chance(0.4):
        return product
    # Strassen's algorithm may pair rows only if the model combines them.
    combined = g.pick([_attend, lambda g, x, _: g.op("Softmax", x, axis=-2)])
    return combined(g, product, list(g.values[product].shape))


def _large_convolution(g, x, shape):
    g.between(4, len(shape))
    if g.chance(0.4):
        x = _moved(g, x, shape, g.between(0, 3), 0)
    channels, filters = g.values[x].shape[1], g.pick([8, 17, 32, 64, 64])
    g.between(8, channels)
    weights = g.constant(g.random([filters, channels, 3, 3], (9 * channels) ** -0.5))
    stride, dilation = g.pick([(1, 1), (1, 1), (1, 1), (2, 1), (1, 2)])
    return g.op(
        "Conv", x, weights, pads=[g.pick([0, 1, 1]) * dilation] * 4, strides=[stride] * 2, dilations=[dilation] * 2
    )


class LargeGraph(RandomGraph):
    """Has layers that are large enough for Strassen's or Winograd's algorithm, with the batch on any axis."""

    max_elements = 600_000
    length = (1, 4)

    def first_shape(self):
        batch = self.between(2, 4)
        if self.chance(0.3):
            self.layer = _large_convolution
            return [batch, self.pick([8, 16, 32, 64]), self.between(8, 20), self.between(8, 20)]
        self.layer = _large_product
        rows = self.pick([[batch * 48], [batch, 64], [batch, 49], [batch, 128], [batch, 8, 8], [batch, 7, 10]])
        return [*self.shuffled(rows), self.pick(_SIDES)]

    def next_maker(self):
        between_layers = [_unary, _binary, _transpose, _reshape, _normalise, _squeeze, _attend]
        return self.layer if self.chance(0.5 if self.nodes else 0.8) else self.pick(between_layers)


def _width(g):
    return g.between(*g.pick([(4, 20), (4, 20), (20, 70), (70, 170), (170, 320)]))


def _branches(g, parts):
    """Some of `parts` go through an operator, which keeps their shapes."""
    share, kinds = g.pick([0, 0, 0.1, 1]), g.pick([["Relu"], ["Neg", "Tanh", "Abs"]])
    return [g.op(g.pick(kinds), part) if g.chance(share) else part for part in parts]


def _wide_join(g, x, shape):
    axis, lengths = g.axis(shape) % len(shape), g.pick([[1], [2], [0, 1, 2, 3]])
    shapes = [[*shape[:axis], g.pick(lengths), *shape[axis + 1 :]] for _ in range(_width(g))]
    source = g.pick([g.fed, g.operand])
    return g.op("Concat", *g.shuffled([x, *_branches(g, [source(g.random(s)) for s in shapes])]), axis=axis)


def _combined(g, parts):
    if g.chance(0.7):
        return g.op(g.pick(["Sum", "Sum", "Mean", "Max", "Min"]), *parts)
    return functools.reduce(lambda total, part: g.op("Add", total, part), parts)


def _wide_sum(g, x, shape):
    return _combined(g, [x, *_branches(g, [g.pick([g.fed, g.constant])(g.random(shape)) for _ in range(_width(g))])])


def _wide_split(g, x, shape):
    axis, count, length = g.axis(shape), _width(g), g.between(1, 2)
    lengths = [length] * count if g.chance(0.6) else g.rng.integers(0, 3, count).tolist()
    whole = g.op("Gather", x, g.constant(g.rng.integers(0, max(shape[axis], 1), sum(lengths))), axis=axis)
    parts = _branches(g, g.ops("Split", whole, g.constant(np.array(lengths, "int64")), count=count, axis=axis))
    if g.chance(0.25):
        g.recent.extend(parts[:-1])  # They become outputs.
        return parts[-1]
    if len(set(lengths)) == 1 and g.chance(0.5):
        return _combined(g, parts)
    return g.op("Concat", *g.shuffled(parts), axis=axis)


class WideGraph(RandomGraph):
    """Has a join, a sum or a split of up to a few hundred tensors, among ordinary nodes."""

    length = (2, 4)

    def first_shape(self):
        self.wide_at = self.between(1, 2)
        return [self.pick([1, 2, 3, 4, 8]) for _ in range(self.between(1, 3))]

    def next_maker(self):
        return self.pick([_wide_join, _wide_sum, _wide_split] if len(self.recent) == self.wide_at else MAKERS)
