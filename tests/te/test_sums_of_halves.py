"""A sum of 16-bit floats is made in float32 and rounded once."""

import numpy as np
import pytest
from support.formulas import matmul
from support.kernels import run
from support.zen4 import ZEN4

import tilewright as tw
from tilewright import te

HALVES = ["float16", "bfloat16"]


@pytest.mark.parametrize("dtype", HALVES)
def test_a_long_sum_does_not_stall(dtype):
    """Added in turn, ones would stop counting at 2,048, or at 256."""
    x, k = te.placeholder((8192, 3), dtype), te.reduce_axis((0, 8192))
    y = te.compute((3,), lambda i: te.sum(x[k, i], k, where=k % 2 < 1, init=512))
    for schedule in (None, te.create_schedule(y)):
        np.testing.assert_array_equal(run([x, y], [np.ones(x.shape, dtype)], schedule), np.full(3, 4608, dtype))


def check_product(rng, tensors, schedule=None, **options):
    a, b = (rng.integers(-60, 61, tensor.shape) // [1, 8][at] for at, tensor in enumerate(tensors[:2]))
    dtype = tensors[2].dtype
    result = run(tensors, [a.astype(dtype), b.astype(dtype)], schedule, **options)
    np.testing.assert_array_equal(result, (a @ b).astype("float32").astype(dtype))


@pytest.mark.parametrize("dtype", HALVES)
def test_a_product_is_the_exact_one_rounded(dtype, rng, zen4):
    for target in ("llvm", zen4):
        check_product(rng, matmul(37, 70, 130, dtype), target=target)


@pytest.mark.parametrize("dtype", HALVES)
def test_on_a_gpu_too(dtype, rng, gpu_target):
    check_product(rng, matmul(37, 70, 130, dtype), target=gpu_target)


@pytest.mark.parametrize("step", ["reorder", "cache_write", "rfactor"])
def test_and_under_a_schedule_of_ones_own(step, rng):
    *_, c = tensors = matmul(16, 24, 130, "bfloat16")
    s, (i, j), (k,) = te.create_schedule(c), c.op.axis, c.op.reduce_axis
    if step == "reorder":
        s[c].reorder(k, i, j)
        s[c].vectorize(j)
    elif step == "cache_write":
        s[s.cache_write(c, "local")].compute_at(s[c], i)
    else:
        s.rfactor(c, s[c].split(k, 8)[1])
    check_product(rng, tensors, s)


def test_a_product_with_no_casts_gets_the_instruction():
    assert "vdpbf16ps" in tw.build(matmul(64, 64, 64, "bfloat16"), target=ZEN4).source("asm")


def test_a_rounding_that_the_formula_asks_for_stays():
    x, k = te.placeholder((64,)), te.reduce_axis((0, 64))
    y = te.compute((1,), lambda _: te.sum(x[k].astype("bfloat16"), k))
    assert run([x, y], [np.tile(np.float32([257, -256]), 32)])[0] == 0
