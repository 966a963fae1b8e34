"""Gradients against float64 finite differences, and the size of their loops."""

import math

import numpy as np
import pytest
from support.kernels import TARGETS, assert_close, call, random_array, run
from support.random_formulas import Pipeline
from support.random_schedules import random_schedule

import tilewright as tw
from tilewright import te
from tilewright.errors import FormulaError
from tilewright.ir import scalar, semantics
from tilewright.ops import convolution, indexing, matrices, pooling, reductions, winograd
from tilewright.ops.windows import slide
from tilewright.tensor import Compute, Formula

pytestmark = pytest.mark.filterwarnings("ignore:.*may read outside")


def check_gradients(inputs, arrays, output, shape, rng, schedule=None, **options):
    """Compares the slope of `sum(head * output)` along a random direction of each float input."""
    head, weights = te.placeholder(output.shape, "float64"), rng.standard_normal(shape)
    floats = [at for at, tensor in enumerate(inputs) if tensor.dtype == "float64"]
    gradients = te.gradient(output, [inputs[at] for at in floats], head)
    backward = tw.build([*inputs, head, *gradients], schedule and schedule(gradients), **options)
    results = call(backward, [*arrays, weights], *((arrays[at].shape, "float64") for at in floats))
    forward = tw.build([*inputs, output], te.create_schedule(output))
    for at, result in zip(floats, results, strict=True):
        step = 1e-6 * rng.standard_normal(arrays[at].shape)
        high, low = (
            call(forward, [*arrays[:at], arrays[at] + sign * step, *arrays[at + 1 :]], (shape, "float64"))[0]
            for sign in (1, -1)
        )
        np.testing.assert_allclose((result * step).sum(), (weights * (high - low)).sum() / 2, rtol=1e-5, atol=1e-10)
    return gradients


@pytest.mark.seeds(60)
def test_random_formulas_under_random_schedules(seed):
    rng, target = np.random.default_rng(40_000 + seed), TARGETS[seed % len(TARGETS)]
    p = Pipeline(rng, "float64", differentiable=True)
    schedule = (lambda outputs: random_schedule(rng, outputs, target)) if seed % 2 else None
    check_gradients(p.inputs, p.arrays, p.output, p.expected.shape, rng, schedule, target=target)


def iterations(inputs, outputs):
    """Loop iterations of every reduction."""
    ops = [op for op in Formula([*inputs, *outputs]).ops if isinstance(op, Compute) and op.reduce_axis]
    return sum(math.prod(axis.size for axis in (*op.axis, *op.reduce_axis)) for op in ops)


def conv(stride=1, dilation=1, groups=1):
    windows = [slide(12, 3, stride, dilation, (dilation, dilation))] * 2
    return lambda x, w: convolution.convolve(x, w, windows, groups), [(2, 8, 12, 12), (8, 8 // groups, 3, 3)]


_LAYERS = {
    "matmul": (matrices.matmul, [(9, 20), (20, 7)]),
    "convolution": conv(),
    "strided": conv(stride=2),
    "dilated": conv(dilation=2),
    "depthwise": conv(groups=8),
    "grouped": conv(groups=2),
    "winograd": (lambda x, w: winograd.convolve(x, w, [slide(7, 3, pads=(1, 1))] * 2, 2), [(1, 8, 7, 7), (8, 8, 3, 3)]),
    "average pool": (lambda x: pooling.average_pool(x, [slide(12, 3, 2, pads=(1, 1))] * 2, False), [(2, 3, 12, 12)]),
    "max pool": (lambda x: pooling.max_pool(x, [slide(12, 2, 2)] * 2), [(2, 3, 12, 12)]),
    "softmax": (lambda x: reductions.softmax(x, [1]), [(5, 19)]),
    "layer norm": (lambda x: reductions.standardise(x, [1], 1e-5)[0], [(5, 19)]),
}


@pytest.mark.parametrize("name", _LAYERS)
def test_layers_and_the_size_of_their_gradients(name, rng):
    layer, shapes = _LAYERS[name]
    inputs = [te.placeholder(shape, "float64") for shape in shapes]
    output = layer(*inputs)
    check_gradients(inputs, [rng.standard_normal(shape) for shape in shapes], output, output.shape, rng)
    head = te.placeholder(output.shape, "float64")
    for gradient in te.gradient(output, inputs, head):
        assert iterations([*inputs, head], [gradient]) <= 3 * iterations(inputs, [output])


def test_an_embeddings_gradient_adds_repeated_rows_and_can_be_tuned(rng):
    table, ids, head = te.placeholder((50, 24)), te.placeholder((3, 40), "int64"), te.placeholder((3, 40, 24))
    tensors = [ids, head, *te.gradient(indexing.gather(table, ids, 0), table, head)]
    # Its one reduction visits just the entries of its own row, so there are as many steps as in the gather.
    (total,) = [op for op in Formula(tensors).ops if isinstance(op, Compute) and op.reduce_axis]
    assert [axis.name for axis in total.reduce_axis] == ["entry"]
    assert tw.tune(tensors, trials=2).failures == {}
    rows, weights, expected = rng.integers(-50, 50, ids.shape), random_array(rng, head.shape), np.zeros((50, 24))
    np.add.at(expected, rows, weights)
    assert_close(run(tensors, [rows, weights]), expected)


def test_the_gradient_of_a_gathers_gradient(rng):
    table, ids = te.placeholder((6, 3), "float64"), te.placeholder((9,), "int64")
    rows = indexing.gather(table, ids, 0)
    (first,) = te.gradient(rows, table, te.compute(rows.shape, lambda i, j: te.sin(rows[i, j])))
    check_gradients([table, ids], [rng.standard_normal((6, 3)), rng.integers(0, 6, 9)], first, (6, 3), rng)


@pytest.mark.parametrize("name", semantics.MATH_FUNCTIONS)
def test_math_functions_twice_over(name, rng):
    X, x = te.placeholder((9,), "float64"), rng.uniform(0.1, 0.4, 9) + (name == "acosh")
    Y = te.compute((9,), lambda i: scalar.call(name, *[X[i]] * (1 + (name == "pow"))) * te.sigmoid(X[i]))
    check_gradients([X], [x], Y, (9,), rng)
    check_gradients([X], [x], te.gradient(Y, X, te.compute((9,), lambda i: X[i]))[0], (9,), rng)


def test_ties_zeros_saturation_and_unused_inputs():
    X, unused, k = te.placeholder((4,)), te.placeholder((2,)), te.reduce_axis((0, 4))
    product = te.comm_reducer(lambda a, b: a * b, lambda dtype: te.const(1, dtype))

    def slopes(body, x):
        return run([X, *te.gradient(te.compute((), body), [X])], [np.array(x, "float32")]).tolist()

    assert slopes(lambda: te.max(X[k], k), [1, 5, 5, -2]) == [0, 0.5, 0.5, 0]
    assert slopes(lambda: product(X[k], k), [2, 0, 3, 4]) == [0, 24, 0, 0]
    assert slopes(lambda: te.sum(te.abs(X[k]) + te.max(X[k], 0), k), [-1, 0, 1, 2]) == [-1, 0.5, 2, 2]
    assert slopes(lambda: te.sum(te.sigmoid(X[k]), k), [-200, 0, 200, 0]) == [0, 0.25, 0, 0.25]
    assert run(te.gradient(te.compute((), lambda: X[0]), [unused]), []).tolist() == [0, 0]


def test_no_head_gives_the_jacobian_unless_it_is_huge(rng):
    X, A = te.placeholder((3,)), te.placeholder((2, 3))
    a = random_array(rng, (2, 3))
    assert_close(run([A, *te.gradient(matrices.matmul(A, X), X)], [a]), a)
    image, weights = te.placeholder((1, 64, 56, 56), name="image"), te.placeholder((64, 64, 3, 3))
    with pytest.raises(FormulaError, match="'image' is the full Jacobian, of 37,456,183,296 elements"):
        te.gradient(convolution.convolve(image, weights, [slide(56, 3)] * 2), image)


def test_what_cannot_be_differentiated_is_refused_by_name():
    X, k = te.placeholder((4,)), te.reduce_axis((0, 4))
    either = te.comm_reducer(lambda a, b: a + b - a * b, lambda dtype: te.const(0, dtype), "either")
    with pytest.raises(FormulaError, match="cannot differentiate 'odds': its reducer 'either'"):
        te.gradient(te.compute((), lambda: either(X[k], k), "odds"), X)


def spelled_softmax(x, total_of=lambda power, i, k: power[i, k]):
    """As a user would write it: along the last axis, by a division, and of scaled values."""
    k, m = te.reduce_axis((0, x.shape[1])), te.reduce_axis((0, x.shape[1]))
    top = te.compute(x.shape[:1], lambda i: te.max(x[i, m], m))
    power = te.compute(x.shape, lambda i, j: te.exp(x[i, j] * x[i, j] - top[i]))
    total = te.compute(x.shape[:1], lambda i: te.sum(total_of(power, i, k), k))
    return te.compute(x.shape, lambda i, j: power[i, j] / total[i])


_SAVED_LAYERS = {name: _LAYERS[name] for name in ("max pool", "softmax", "layer norm", "strided")} | {
    "softmax over two axes": (lambda x: reductions.softmax(x, [0, 2]), [(3, 4, 5)]),
    "spelled softmax": (spelled_softmax, [(5, 5)]),
    "total of another row": (lambda x: spelled_softmax(x, lambda power, i, k: power[4 - i, k]), [(5, 5)]),
    "total of a column": (lambda x: spelled_softmax(x, lambda power, i, k: power[k, i]), [(5, 5)]),
    "total of squares": (lambda x: spelled_softmax(x, lambda power, i, k: power[i, k] * power[i, k]), [(5, 5)]),
}


@pytest.mark.parametrize("name", _SAVED_LAYERS)
def test_a_saved_result_gives_the_same_gradient(name, rng):
    layer, shapes = _SAVED_LAYERS[name]
    inputs, arrays = [te.placeholder(s, "float64") for s in shapes], [rng.standard_normal(s).round(1) for s in shapes]
    output = layer(*inputs)
    head, holder = te.placeholder((2, *output.shape), "float64"), te.placeholder(output.shape, "float64")
    weights, result = rng.standard_normal(head.shape), run([*inputs, output], arrays)
    expected = run([*inputs, head, *te.gradient(output, inputs[0], head)], [*arrays, weights])
    reusing = te.gradient(output, inputs[0], head, saved={output: holder})
    assert_close(run([*inputs, holder, head, *reusing], [*arrays, result, weights]), expected)


def test_what_is_saved_is_not_computed_again():
    x = te.placeholder((2, 3, 12, 12))
    for output in [reductions.softmax(x, [3]), pooling.max_pool(x, [slide(12, 2, 2)] * 2)]:
        head, holder = te.placeholder(output.shape), te.placeholder(output.shape)
        assert iterations([x, holder, head], te.gradient(output, x, head, saved={output: holder})) == x.size
    with pytest.raises(FormulaError, match="same shape and dtype"):
        te.gradient(output, x, head, saved={output: x})
    with pytest.raises(FormulaError, match="neither the output nor a stage"):
        te.gradient(output, x, head, saved={head: holder})
