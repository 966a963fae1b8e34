"""Formulas that are deeper than Python's stack compile, and give NumPy's results."""

import functools

import numpy as np
import pytest
from support.kernels import assert_close, run

from tilewright import te
from tilewright.analysis.evaluate import evaluate
from tilewright.errors import ExecutionError

DEPTH, SIZE = 500, 21
TARGETS = pytest.mark.parametrize("target", ["llvm", pytest.param("cuda", marks=pytest.mark.gpu(emulated=True))])


def check(tensors, inputs, expected, target="llvm"):
    assert_close(run(tensors, inputs, target=target), expected, 1e-4)
    assert_close(evaluate(tensors[-1:], dict(zip(tensors, inputs, strict=False)))[0], expected, 1e-4)


@TARGETS
def test_a_sum_of_many_terms_inside_a_reduction(target, rng):
    a, x, r = te.placeholder((DEPTH + SIZE,)), rng.standard_normal(DEPTH + SIZE, np.float32), te.reduce_axis((0, 2))
    b = te.compute((SIZE,), lambda i: te.sum(sum(a[i + r + k] for k in range(DEPTH)), r))
    windows = np.convolve(x, np.ones(DEPTH), "valid")
    check([a, b], [x], windows[:-1] + windows[1:], target)


@TARGETS
def test_a_long_chain_of_choices_reads_only_what_it_chooses(target, rng):
    """The last choice fails if it is taken."""
    table, keys, count = te.placeholder((DEPTH,)), te.placeholder((SIZE,), "int32"), 300

    def element(i):
        cases = range(count)
        return functools.reduce(
            lambda rest, k: te.if_then_else(keys[i].equal(-k), table[k], rest), cases, table[keys[i]]
        )

    tensors = [table, keys, te.compute((SIZE,), element)]
    x, chosen = rng.standard_normal(DEPTH, np.float32), rng.integers(-count + 1, 100, SIZE, np.int32)
    check(tensors, [x, chosen], x[abs(chosen)], target)
    with pytest.raises(ExecutionError, match="out of range"):
        run(tensors, [x, np.full(SIZE, -count, np.int32)], target=target)


def test_a_long_chain_of_inlined_stages(rng):
    a, x = te.placeholder((SIZE,)), rng.standard_normal(SIZE, np.float32)
    b = functools.reduce(lambda t, _: te.compute((SIZE,), lambda i: t[SIZE - 1 - i] + 1), range(DEPTH), a)
    check([a, b], [x], x + DEPTH)


def test_a_long_chain_of_stored_stages(rng):
    def smoothed(t, _):
        r = te.reduce_axis((0, 2))
        return te.compute((t.shape[0] - 1,), lambda i: te.sum(t[i + r] * 0.5, r))

    a, x = te.placeholder((350 + SIZE,)), rng.standard_normal(350 + SIZE, np.float32)
    b = functools.reduce(smoothed, range(350), a)
    expected = functools.reduce(lambda v, _: (v[1:] + v[:-1]) / 2, range(350), x)
    assert_close(run([a, b], [x], te.create_schedule(b)), expected, 1e-4)
