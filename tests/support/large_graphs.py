"""Graphs of any width or depth, for tests and for `benchmarks/scaling.py`."""

import numpy as np
from onnx import helper, numpy_helper

WIDTH = 32


class Graph:
    """An ONNX graph under construction, with a feed for it. `batch` is 4, or the name of an open size."""

    def __init__(self, batch):
        self.batch, self.random = batch, np.random.default_rng(0)
        self.nodes, self.weights, self.inputs, self.feed = [], [], [], {}

    def input(self, shape, example=None):
        name = f"x{len(self.inputs)}"
        if example is None:
            example = self.random.standard_normal([4 if size == self.batch else size for size in shape], np.float32)
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(example.dtype), shape))
        self.feed[name] = example
        return name

    def rows(self, width=WIDTH):
        return self.input([self.batch, width])

    def ragged(self):
        """A vector of its own open length."""
        return self.input([f"n{len(self.inputs)}"], self.random.standard_normal(self.random.integers(40), np.float32))

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape, np.float32) / 8)

    def many(self, count, kind, *inputs, **attributes):
        outputs = [f"v{len(self.nodes)}.{at}" for at in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def op(self, kind, *inputs, **attributes):
        return self.many(1, kind, *inputs, **attributes)[0]

    def chain(self, x, count, step):
        while len(self.nodes) < count:
            x = step(x)
        return x

    def model(self, *names):
        ports = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "large", self.inputs, ports, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def blocks(g, count):
    def block(x):
        inner = g.op("Relu", g.op("Add", g.op("MatMul", x, g.weight(WIDTH, WIDTH)), g.weight(WIDTH)))
        return g.op("LayerNormalization", g.op("Add", x, inner), g.weight(WIDTH))

    return g.chain(g.rows(), count, block)


def chain(g, count):
    return g.chain(g.rows(), count, lambda x: g.op("Tanh", g.op("Add", x, g.weight(WIDTH))))


def fan(g, count):
    """Many branches that all stay live."""
    total = x = g.rows()
    for branch in [g.op("MatMul", x, g.weight(WIDTH, WIDTH)) for _ in range(count // 2)]:
        total = g.op("Add", total, branch)
    return total


def concat(g, count):
    return g.op("Concat", *(g.rows(1 + at % 7) for at in range(count)), axis=1)


def ragged_concat(g, count):
    return g.op("Concat", *(g.ragged() for _ in range(count)), axis=0)


def constant_concat(g, count):
    return g.op("Add", g.rows(2 * count), g.op("Concat", *(g.weight(2) for _ in range(count)), axis=0))


def stack(g, count):
    sequence = g.op("SequenceConstruct", *(g.rows() for _ in range(count)))
    return g.op("ConcatFromSequence", sequence, axis=1, new_axis=1)


def lookup(g, count):
    """One of a sequence's tensors, chosen when the model runs."""
    sequence = g.op("SequenceConstruct", *(g.ragged() for _ in range(count)))
    return g.op("SequenceAt", sequence, g.input([], np.array(count // 2)))


def embeddings(g, count):
    columns = [g.op("Gather", g.weight(10, 8), g.input([g.batch], g.random.integers(10, size=4))) for _ in range(count)]
    return g.op("MatMul", g.op("Concat", *columns, axis=1), g.weight(8 * count, WIDTH))


def folds(g, count):
    parts = [g.rows() for _ in range(count)]
    return [g.op(kind, *parts) for kind in ("Sum", "Max", "Mean")]


def ragged_sum(g, count):
    """Each input names its length differently."""
    return g.op("Sum", *(g.input([f"n{at}"], g.random.standard_normal(5, np.float32)) for at in range(count)))


def split(g, count):
    return g.many(count, "Split", g.rows(3 * count), axis=1, num_outputs=count)


def outputs(g, count):
    x = g.op("Transpose", g.rows())
    return [g.op("Add", x, g.weight(WIDTH, 1)) for _ in range(count)]


def views(g, count):
    shape = g.constant([-1, WIDTH])
    return g.chain(g.rows(), count, lambda x: g.op("Reshape", g.op("Transpose", x), shape))


def shape_arithmetic(g, count):
    x, three, seven, one = g.rows(), g.constant([3]), g.constant([7]), g.constant([1])
    first = g.op("Shape", x, end=1)
    size = g.chain(first, count, lambda n: g.op("Add", g.op("Mod", g.op("Mul", n, three), seven), first))
    return g.op("Slice", x, one, size, one)


def growing(g, count):
    """Each step appends an input of its own length."""
    return g.chain(g.ragged(), count, lambda x: g.op("Concat", x, g.ragged(), axis=0))


def resizing(g, count):
    """Pads, slices and joins, whose size is an ever deeper expression."""
    pads, (start, end, axis, step) = g.constant([2, 0, 1, 0]), (g.constant([n]) for n in (1, 1 << 62, 0, 3))

    def resize(x):
        cut = g.op("Slice", g.op("Pad", x, pads), start, end, axis, step)
        return g.op("Concat", cut, first, cut, axis=0)

    return g.chain(first := g.rows(), count, resize)


def pooling(g, count):
    """Like `resizing`, with nothing but divisions in the size."""

    def resize(x):
        return g.op("Concat", g.op("MaxPool", x, kernel_shape=[1], strides=[3]), first, first, axis=2)

    return g.chain(first := g.input([1, 2, g.batch]), count, resize)


def rolling(g, count):
    """Each step reads the one before at two places."""
    start, middle, end, axis = (g.constant([n]) for n in (0, 5, WIDTH, 1))

    def roll(x):
        return g.op("Concat", g.op("Slice", x, middle, end, axis), g.op("Slice", x, start, middle, axis), axis=1)

    return g.chain(g.rows(), count, roll)


def choosing(g, count):
    """Each step reads the one before on both sides of a choice."""
    mask, step = g.input([WIDTH], g.random.random(WIDTH) < 0.5), g.weight(WIDTH)
    return g.chain(g.rows(), count, lambda x: g.op("Where", mask, g.op("Add", x, step), g.op("Neg", x)))


def padding(g, count):
    """Pads and crops along an open size, with nothing between them."""
    pads, (start, end) = g.constant([2, 0, 0, 0]), (g.constant([n]) for n in (1, -1))
    return g.chain(g.rows(), count, lambda x: g.op("Slice", g.op("Pad", x, pads, mode="edge"), start, end))


def shuffling(g, count):
    """Views whose indices do not simplify."""
    folded, flat = g.constant([0, 5, 6]), g.constant([0, 30])

    def shuffle(x):
        return g.op("Reshape", g.op("Transpose", g.op("Reshape", x, folded), perm=[0, 2, 1]), flat)

    return g.chain(g.rows(30), count, shuffle)


_DEEP = blocks, chain, fan, views, shuffling, rolling, choosing, shape_arithmetic, padding, resizing, pooling
_WIDE = concat, ragged_concat, constant_concat, growing, stack, lookup, embeddings, folds, ragged_sum, split, outputs
KINDS = {kind.__name__: kind for kind in (*_DEEP, *_WIDE)}
DEEP = {kind.__name__ for kind in _DEEP}


def large_graph(kind, count, batch="batch"):
    """A model of `count` nodes, inputs or outputs, and a feed for it."""
    g = Graph(batch)
    results = KINDS[kind](g, count)
    return g.model(*[results] if isinstance(results, str) else results), g.feed
