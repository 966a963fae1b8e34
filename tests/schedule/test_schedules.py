"""What each primitive does to the loops, and how illegal steps are refused."""

import re

import numpy as np
import pytest
from support.formulas import matmul
from support.kernels import assert_close, random_array, run

import tilewright as tw
from tilewright import te
from tilewright.errors import ScheduleError
from tilewright.ops import convolution, winograd
from tilewright.ops.windows import slide


def test_a_hand_written_matmul_with_packing_a_register_tile_and_an_epilogue(rng):
    A, B, C = matmul(50, 70, 45)
    D = te.compute(C.shape, lambda i, j: te.max(C[i, j], 0), "D")
    s = te.create_schedule(D.op)
    s.fuse_epilogue(C, D)
    packed = s.pack(B, [1, 0, (1, 32)], D)
    io, jo, ii, ji = s[D].tile(*D.op.axis, 6, 32)
    ko, ki = s[D].split(s[D].op.reduce_axis[0], 16)
    s[D].reorder(jo, ko, io, ki, ii, ji)
    s[D].unroll(ii), s[D].vectorize(ji), s[D].parallel(jo)
    s[packed].compute_at(s[D], ko)

    a, b = random_array(rng, A.shape), random_array(rng, B.shape)
    assert_close(run([A, B, D], [a, b], s), np.maximum(a @ b, 0))
    loops = tw.build([A, B, D], s).source("loops")
    assert "B_packed: float32[1, 16, 32]" in loops
    assert "@ register" in loops
    assert "C:" not in loops


def test_compute_at_finds_a_tight_region_with_a_halo_through_fused_loops():
    A = te.placeholder((te.var("n"), 34, 34))
    B = te.compute(A.shape, lambda n, i, j: A[n, i, j] * 2, "B")
    C = te.compute((A.shape[0], 32, 32), lambda n, i, j: B[n, i, j] + B[n, i + 2, j + 1], "C")
    s = te.create_schedule(C)
    n, i, j = C.op.axis
    io, jo, _, _ = s[C].tile(i, j, 4, 8)
    s[B].compute_at(s[C], s[C].fuse(n, io, jo))
    assert "B: float32[1, 6, 9]" in tw.build([A, C], s).source("loops")


@pytest.mark.parametrize("tile", winograd.TILE_SIZES)
def test_winograd_is_a_formula_like_any_other(tile, rng):
    X, W = te.placeholder((2, 9, 11, 13)), te.placeholder((10, 9, 3, 3))
    windows = [slide(11, 3, pads=(1, 1)), slide(13, 3, dilation=2, pads=(0, 3))]
    arrays = [random_array(rng, X.shape), random_array(rng, W.shape)]
    direct = run([X, W, convolution.convolve(X, W, windows)], arrays)
    assert_close(run([X, W, winograd.convolve(X, W, windows, tile)], arrays), direct, 2e-5)


def test_printed_schedules_keep_names_as_text():
    A = te.placeholder((8,), name="import os; x\n")
    B = te.compute((8,), lambda i: A[i], "class")
    s = te.create_schedule(B)
    s[s.cache_read(A, "local", [B])].compute_at(s[B], s[B].split(B.op.axis[0], 4)[0])
    namespace = {}
    exec(s.to_python(), namespace)
    assert namespace["schedule"]([B]).steps == s.steps
    assert "import os" not in s.to_python() + tw.build([A, B], s).source()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, A, C, i, j, k: s[C].parallel(k), "use rfactor"),
        (lambda s, A, C, i, j, k: s[C].split(i, 0), "a whole number from 1"),
        (lambda s, A, C, i, j, k: s[C].fuse(j, i), "only adjacent loops can be fused"),
        (lambda s, A, C, i, j, k: s[C].fuse(j, k), "cannot be fused with a spatial one"),
        (lambda s, A, C, i, j, k: s[C].reorder(i, i), "twice"),
        (lambda s, A, C, i, j, k: s[C].unroll(te.reduce_axis((0, 2), "z")), "its loops are: i, j, k"),
        (lambda s, A, C, i, j, k: s[C].compute_inline(), "is an output"),
        (lambda s, A, C, i, j, k: s.rfactor(C, i), "those are: k"),
        (lambda s, A, C, i, j, k: s.pack(A, [0, 0], C), "name each axis once"),
        (lambda s, A, C, i, j, k: s.pack_along(A, [1, 0], C, 2), "dim must be a dimension of"),
        (lambda s, A, C, i, j, k: s.pack_along(A, [1, 0], C, 1), "does not read 'A' along 'j'"),
        (lambda s, A, C, i, j, k: s.cache_write(C, "texture"), "choose from global, local, shared"),
        (lambda s, A, C, i, j, k: s[te.placeholder((1,), name="Z")], "'Z' is not part of this schedule"),
        (lambda s, A, C, i, j, k: s.replay([["__init__", []]]), "does not fit this formula"),
    ],
)
def test_illegal_steps_are_refused_and_change_nothing(step, message):
    A, _, C = matmul(8, 8, 8)
    s = te.create_schedule(C)
    with pytest.raises(ScheduleError, match=re.escape(message)):
        step(s, A, C, *s[C].loops)
    assert (s.steps, len(s.stages), len(s[C].loops)) == ([], 3, 3)


def test_a_symbolic_loop_cannot_be_unrolled():
    tensors = matmul(te.var("m"), 4, 4)
    s = te.create_schedule(tensors[-1])
    s[tensors[-1]].unroll(tensors[-1].op.axis[0])
    with pytest.raises(ScheduleError, match="its extent is m; split it"):
        tw.build(tensors, s)


def test_a_step_keeps_the_form_that_records_hold():
    """A template's record applies only while its steps are equal to the stored ones, defaults included."""
    _, b, c = matmul(8, 8, 8)
    s = te.create_schedule(c)
    s.pack(b, [1, 0, (1, 4)], c)
    assert s.steps == [["pack", {"stage": 1, "output": 0}, [1, 0, [1, 4]], {"stage": 2, "output": 0}]]
