"""Products whose two factors are read from one tensor, as a Gram matrix or packed queries and keys are."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.kernels import call
from support.random_schedules import RandomChoices
from support.zen4 import ZEN4

import tilewright as tw
from tilewright import te
from tilewright.autoschedule import Setting, auto_schedule

TYPES = {"float32": "float32", "bfloat16": "float32", "int8": "int32"}


def with_itself(kind, dtype, n, depth):
    """A formula, and the same in NumPy."""
    k, total = te.reduce_axis((0, depth)), TYPES[dtype]
    shapes = {"columns": (depth, n), "heads": (n, 4 * depth), "lags": (n + depth - 1,), "squared": (depth, depth)}
    x = te.placeholder(shapes.get(kind, (n, depth)), dtype)

    def dot(a, b):
        return te.sum(a.astype(total) * b.astype(total), k)

    if kind == "rows":
        return [x, te.compute((n, n), lambda i, j: dot(x[i, k], x[j, k]))], lambda a: a @ a.T
    if kind == "columns":
        return [x, te.compute((n, n), lambda i, j: dot(x[k, i], x[k, j]))], lambda a: a.T @ a
    if kind == "lags":
        y = te.compute((n, n), lambda i, j: dot(x[i + k], x[j + k]))
        return [x, y], lambda a: np.inner(*[sliding_window_view(a, depth)] * 2)
    if kind == "heads":
        y = te.compute((2, n, n), lambda h, i, j: dot(x[i, h * depth + k], x[j, (h + 2) * depth + k]))
        return [x, y], lambda a: np.einsum("ihk,jhk->hij", *np.split(a.reshape(n, 4, depth), 2, 1))
    if kind == "squared":
        square = te.compute(x.shape, lambda i, j: dot(x[i, k], x[k, j]))
        return [x, te.compute(x.shape, lambda i, j: square[i, j] + x[i, j].astype(total))], lambda a: a @ a + a
    positive = te.compute(x.shape, lambda i, j: te.max(x[i, j].astype(total), 0).astype(dtype))
    y = te.compute((n, n), lambda i, j: dot(positive[i, k], positive[j, k]))
    return [x, y], lambda a: a.clip(0) @ a.clip(0).T


@pytest.mark.seeds(18)
def test_they_are_exact_under_any_choices(seed, can_run):
    rng = np.random.default_rng(seed)
    target = ZEN4 if rng.random() < 0.5 and can_run(ZEN4) else "llvm"
    kind = ["rows", "columns", "lags", "heads", "squared", "computed"][seed % 6]
    tensors, expected = with_itself(kind, list(TYPES)[seed // 6 % 3], *map(int, rng.choice([17, 32, 50, 72, 128], 2)))
    x, result = rng.integers(-9, 10, tensors[0].shape), (tensors[1].shape, tensors[1].dtype)
    (task,) = tw.tasks(tensors, target=target, fast_algorithms=False)
    kernels = [tw.build(tensors, target=target, fast_algorithms=False)]
    for formula in map(task.formula, task.variants):
        chosen, _ = auto_schedule(formula, Setting(task.target, 2), RandomChoices(rng))
        (replayed := te.create_schedule(formula.outputs)).replay(chosen.steps)
        kernels.append(tw.build(formula.arguments, replayed, target=target))
    for kernel in kernels:
        np.testing.assert_array_equal(call(kernel, [x.astype(tensors[0].dtype)], result)[0], expected(x))


@pytest.mark.parametrize("kind", ["rows", "columns", "heads", "computed"])
def test_one_side_is_packed_for_the_instruction(kind):
    assert "vdpbf16ps" in tw.build(with_itself(kind, "bfloat16", 128, 64)[0], target=ZEN4).source("asm")
