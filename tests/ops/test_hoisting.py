"""What a sum does to one operand alone is done once for each element. Whole numbers keep every result exact."""

import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.kernels import call
from support.random_schedules import RandomChoices
from support.zen4 import ZEN4

import tilewright as tw
from tilewright import te
from tilewright.analysis.ranges import clipped_range
from tilewright.autoschedule import Setting, auto_schedule
from tilewright.errors import TilewrightWarning

TYPES = {"uint8": "int32", "int8": "int32", "float16": "float32", "float32": "float32"}
# Each is a term of an element of either matrix, of a number for its row or column, and of the step.
TERMS = {
    "zero points": lambda a, b, row, column, k: (a - 3) * (b + 2),
    "zero points of their own": lambda a, b, row, column, k: (a - row) * (b - column),
    "one side": lambda a, b, row, column, k: a * (b - column),
    "too large for 16 bits": lambda a, b, row, column, k: (a + 32700) * b,
    "scaled": lambda a, b, row, column, k: 2 * a * b + row,
    "by position": lambda a, b, row, column, k: (a + k) * b,
    "distance": lambda a, b, row, column, k: (a * 2 - b) * (a * 2 - b),
}


def formula(term, dtype, rows, columns, depth):
    shapes = (rows, depth), (columns, depth), (rows,), (columns,)
    (a, b, row, column), k = (te.placeholder(shape, dtype) for shape in shapes), te.reduce_axis((0, depth))

    def element(i, j):
        return te.sum(term(*(x.astype(TYPES[dtype]) for x in (a[i, k], b[j, k], row[i], column[j], k))), k)

    return [a, b, row, column, te.compute((rows, columns), element)]


@pytest.mark.seeds(14)
def test_it_is_exact_under_any_choices(seed, can_run):
    rng, term = np.random.default_rng(seed), list(TERMS.values())[seed % len(TERMS)]
    target = ZEN4 if rng.random() < 0.5 and can_run(ZEN4) else "llvm"
    dtype = str(rng.choice(list(TYPES)[: 2 if term is TERMS["too large for 16 bits"] else None]))
    tensors = formula(term, dtype, *map(int, rng.choice([16, 21, 40, 67], 3)))
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if "int" in dtype else (-20, 20)
    a, b, row, column = arrays = [rng.integers(low, high + 1, tensor.shape) for tensor in tensors[:4]]
    wanted = term(a[:, None], b, row[:, None, None], column[:, None], np.arange(a.shape[1])).sum(-1)
    (task,) = tw.tasks(tensors, target=target)
    hoisted = task.formula("hoisted")
    for choices in (None, RandomChoices(rng)):
        schedule, _ = auto_schedule(hoisted, Setting(task.target, 2), choices)
        kernel = tw.build(hoisted.arguments, schedule, target=target)
        (result,) = call(kernel, [x.astype(dtype) for x in arrays], (wanted.shape, TYPES[dtype]))
        np.testing.assert_array_equal(result, wanted)


def test_bytes_less_their_zero_points_get_a_dot_product():
    tensors = formula(TERMS["zero points of their own"], "uint8", 128, 128, 255)
    assert "vpdpwssd" in tw.build(tensors, target=ZEN4).source("asm")


def test_the_range_of_a_deep_sum_with_shared_terms():
    """Followed branch by branch, it would take 2 ** 2000 steps, or overflow the stack."""
    value = te.placeholder((1,), "uint8")[0].astype("int32") - 3
    for _ in range(20):
        value += value
    assert clipped_range(value) == (-3 << 20, 252 << 20)
    for _ in range(2000):
        value += value
    assert clipped_range(value) == (-(2**31), 2**31 - 1)


def test_a_plain_product_has_nothing_to_hoist():
    (task,) = tw.tasks(formula(lambda a, b, *_: a * b, "int8", 64, 64, 64))
    assert "hoisted" not in task.variants


@pytest.mark.parametrize("overruns", [False, True])
def test_a_window_keeps_its_edge(rng, overruns):
    x, w = te.placeholder((100 if overruns else 104, 8), "uint8"), te.placeholder((5, 8, 32), "int8")
    tap, c = te.reduce_axis((0, 5)), te.reduce_axis((0, 8))
    y = te.compute(
        (100, 32), lambda i, j: te.sum((x[i + tap, c].astype("int32") - 7) * w[tap, c, j].astype("int32"), [tap, c])
    )
    data, weights = rng.integers(0, 256, x.shape, "uint8"), rng.integers(-128, 128, w.shape, "int8")
    windows = sliding_window_view(np.pad(data.astype(int), [(0, 4 * overruns), (0, 0)]) - 7, 5, 0)
    with warnings.catch_warnings(action="ignore", category=TilewrightWarning):
        (task,) = tw.tasks([x, w, y])
        candidate = task.default_of(task.variants[-1])
        kernel = tw.build(candidate.formula.arguments, candidate.schedule)
    assert ("hoisted" in task.variants) != overruns
    np.testing.assert_array_equal(
        call(kernel, [data, weights], (y.shape, "int32"))[0], np.einsum("ict,tcj->ij", windows, weights)
    )
