"""Hand-written GPU schedules in the classic styles, and how those that cannot run are refused."""

import re

import numpy as np
import pytest
from support.docs import follow
from support.formulas import matmul
from support.gpu import assert_compiles_without_spills, needs_nvrtc
from support.gpu_schedules import BX, BY, BZ, TX, TY, tiled, tiled_matmul
from support.kernels import assert_close, call, random_array, run

import tilewright as tw
from tilewright import te
from tilewright.errors import ExecutionError, ScheduleError


@pytest.mark.parametrize("double_buffered", [False, True])
@pytest.mark.parametrize("sizes", [(64, 32, 96), (45, 21, 70), ("m", "k", "n")])
def test_matmul_with_shared_and_local_caches_and_virtual_threads(sizes, double_buffered, rng, gpu_target):
    tensors, s = tiled_matmul(*(te.var(size) if isinstance(size, str) else size for size in sizes), double_buffered)
    kernel = tw.build(tensors, s, target=gpu_target)
    for m, k, n in [(37, 19, 33), (1, 1, 1), (5, 0, 3), (0, 4, 4)] if "m" in sizes else [sizes]:
        a, b = random_array(rng, (m, k)), random_array(rng, (k, n))
        assert_close(call(kernel, [a, b], ((m, n), "float32"))[0], a @ b)
    assert kernel.source().count("__syncthreads" if gpu_target == "cuda" else "barrier(") - (gpu_target != "cuda") == (
        1 if double_buffered else 2
    )


@needs_nvrtc
@pytest.mark.gpu
def test_its_tiles_are_fetched_as_vectors_and_stay_in_registers():
    kernel = tw.build(*tiled_matmul(256, 256, 256, double_buffered=True), target="cuda")
    assert_compiles_without_spills(kernel.source())
    assert "ld.global.nc.v4" in kernel.source("ptx")


def test_convolution_with_inlined_padding_and_cooperative_fetching(rng, gpu_target):
    A, W = te.placeholder((5, 5, 16, 32), name="A"), te.placeholder((3, 3, 16, 40), name="W")
    padded = te.compute(
        (7, 7, 16, 32),
        lambda y, x, c, n: te.if_then_else(te.all(y >= 1, y < 6, x >= 1, x < 6), A[y - 1, x - 1, c, n], 0.0),
    )
    ry, rx, rc = (te.reduce_axis((0, size)) for size in (3, 3, 16))
    B = te.compute(
        (5, 5, 40, 32), lambda y, x, f, n: te.sum(padded[y + ry, x + rx, rc, n] * W[ry, rx, rc, f], [ry, rx, rc])
    )
    s = te.create_schedule(B.op)
    s[padded].compute_inline()
    y, x, f, n = B.op.axis
    s[B].bind(s[B].fuse(y, x), BZ)
    tiled(s, B, [padded, W], f, n)

    a, w = random_array(rng, A.shape), random_array(rng, W.shape)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, [(1, 1), (1, 1), (0, 0), (0, 0)]), (3, 3), (0, 1))
    assert_close(run([A, W, B], [a, w], s, target=gpu_target), np.einsum("yxcnrs,rscf->yxfn", windows, w))


def row_reduction(reducer=te.max):
    A = te.placeholder((te.var("n"), te.var("m")), name="A")
    k = te.reduce_axis((0, A.shape[1]), "k")
    return A, te.compute(A.shape[:1], lambda i: reducer(A[i, k], k), "B")


@pytest.mark.parametrize(
    ("team", "rows", "shuffles", "barriers"),
    [(16, 32, 4, 0), (32, 1, 5, 0), (128, 2, 5, 1), (12, 8, 2, 1), (7, 3, 0, 1)],
)
@pytest.mark.gpu
def test_a_row_maximum_across_threads_stays_negative(team, rows, shuffles, barriers, rng):
    A, B = row_reduction()
    s = te.create_schedule(B.op)
    partial = s.rfactor(B, s[B].split(B.op.reduce_axis[0], team)[1])
    block, row = s[B].split(s[B].op.axis[0], rows)
    s[B].bind(block, BX), s[B].bind(row, TY), s[B].bind(s[B].op.reduce_axis[0], TX)
    s[partial].compute_at(s[B], s[B].op.reduce_axis[0])
    s[B].set_store_predicate(TX.var.equal(0))
    kernel = tw.build([A, B], s, target="cuda")
    for shape in [(1024, 11), (37, 300)]:
        a = -1 - rng.random(shape, "float32")
        np.testing.assert_array_equal(call(kernel, [a], (shape[:1], "float32"))[0], a.max(1))
    assert (kernel.source().count("__shfl_xor_sync"), kernel.source().count("__syncthreads")) == (shuffles, barriers)


@pytest.mark.gpu
def test_softmax_with_a_warp_to_a_row(rng):
    A, top = row_reduction()
    k = te.reduce_axis((0, A.shape[1]))
    total = te.compute(top.shape, lambda i: te.sum(te.exp(A[i, k] - top[i]), k))
    B = te.compute(A.shape, lambda i, j: te.exp(A[i, j] - top[i]) / total[i])
    s = te.create_schedule(B.op)
    s[B].bind(B.op.axis[0], BX)
    thread, _ = s[B].split(B.op.axis[1], nparts=32)
    s[B].bind(thread, TX)
    for tensor in (top, total):
        s[tensor].bind(s[tensor].split(tensor.op.reduce_axis[0], 32)[1], TX)
        s[tensor].compute_at(s[B], thread)
    kernel, a = tw.build([A, B], s, target="cuda"), random_array(rng, (5, 75))
    assert_close(call(kernel, [a], (a.shape, "float32"))[0], np.exp(a) / np.exp(a).sum(1, keepdims=True))
    assert "__shared__" not in kernel.source()


@pytest.mark.gpu
def test_a_transpose_through_padded_shared_memory(rng):
    A = te.placeholder((70, 50), name="A")
    B = te.compute((50, 70), lambda i, j: A[j, i])
    s = te.create_schedule(B)
    tile = s.cache_read(A, "shared", [B])
    for axis, thread in zip(s[B].tile(*B.op.axis, 16, 16), (BY, BX, TY, TX), strict=True):
        s[B].bind(axis, thread)
    s[tile].compute_at(s[B], s[B].loops[1])
    s[tile].bind(tile.op.axis[0], TY), s[tile].bind(tile.op.axis[1], TX)
    s[tile].storage_align(tile.op.axis[0], 16, 1)
    a = random_array(rng, A.shape)
    np.testing.assert_array_equal(run([A, B], [a], s, target="cuda"), a.T)
    assert f"A_shared[{16 * 17}]" in tw.build([A, B], s, target="cuda").source()


@pytest.mark.gpu
def test_scopes_and_hints_change_nothing_on_a_cpu(rng):
    A, B, C = matmul(9, 10, 11)
    s = te.create_schedule(C)
    tile = s.cache_read(B, "shared", [C])
    s[tile].compute_at(s[C], C.op.axis[0]), s[tile].double_buffer(), s[tile].storage_align(tile.op.axis[0], 8, 3)
    a, b = random_array(rng, A.shape), random_array(rng, B.shape)
    assert_close(run([A, B, C], [a, b], s), a @ b)


def shared_at(s, tensor, C, loop):
    s[s.cache_read(tensor, "shared", [C])].compute_at(s[C], loop)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, A, C, i, j, k: None, "no loop of 'C' is bound, so one GPU thread would run all of 'i'"),
        (
            lambda s, A, C, i, j, k: s[C].bind(i, BY),
            "the loop 'i' of 'C' has 70000 iterations, but blockIdx.y allows 65535",
        ),
        (
            lambda s, A, C, i, j, k: s[C].bind(i, TX),
            "the loop 'i' of 'C' has 70000 iterations, but threadIdx.x allows 1024",
        ),
        (lambda s, A, C, i, j, k: s[C].bind(k, TX), "the loop 'k' of 'C' is bound to threadIdx.x, but its extent is k"),
        (lambda s, A, C, i, j, k: s[C].bind(k, BX), "can be bound only to a threadIdx; use rfactor"),
        (lambda s, A, C, i, j, k: s[C].bind(i, "warp"), "'warp' is not a thread axis; choose from blockIdx.x"),
        (lambda s, A, C, i, j, k: [s[C].bind(axis, BX) for axis in (i, j)], "'C' already binds 'i' to blockIdx.x"),
        (lambda s, A, C, i, j, k: s[C].parallel(i), "the loop 'i' of 'C' is parallel; on a GPU, bind it"),
        (lambda s, A, C, i, j, k: s[C].pragma(i, "import_llvm", ""), "'import_llvm' is not a pragma"),
        (lambda s, A, C, i, j, k: s[C].cache_operands(i), "needs a reduction loop of 'C'; those are: k"),
        (lambda s, A, C, i, j, k: s[C].set_store_predicate(i < 3), "would leave part of 'C' unwritten"),
        (
            lambda s, A, C, i, j, k: (s[C].bind(j, TX), s[C].bind(s[C].split(i, 32)[1], TY)),
            "'C' has 2048 threads in a block",
        ),
        (
            lambda s, A, C, i, j, k: (s[C].bind(i, BX), s.cache_read(A, "shared", [C])),
            "'A_shared' is in shared memory, which no other launch",
        ),
        (lambda s, A, C, i, j, k: (s[C].bind(i, BX), shared_at(s, A, C, i)), "so its size must be fixed"),
        (
            lambda s, A, C, i, j, k: (s[C].bind(i, BX), shared_at(s, A, C, s[C].split(k, 50_000)[0])),
            "'C' needs 200000 bytes of shared memory",
        ),
    ],
)
@pytest.mark.gpu
def test_what_cannot_be_launched_is_refused_by_stage_and_axis(step, message):
    A, B, C = matmul(70_000, 64, te.var("k"))
    s = te.create_schedule(C)
    with pytest.raises(ScheduleError, match=re.escape(message)):
        step(s, A, C, *s[C].loops), tw.build([A, B, C], s, target="cuda")


@pytest.mark.gpu
def test_threads_cannot_share_a_loop_that_they_run_for_different_lengths():
    A = te.placeholder((64,))
    B = te.compute((64,), lambda i: te.sum(A[(k := te.reduce_axis((0, i), "k"))], k), "B")
    s = te.create_schedule(B)
    s[B].bind(B.op.axis[0], TX)
    shared_at(s, A, B, B.op.reduce_axis[0])
    with pytest.raises(ScheduleError, match=r"inside the loop 'k', but its extent \(i\) may differ"):
        tw.build([A, B], s, target="cuda")


@pytest.mark.gpu
def test_a_symbolic_grid_is_checked_when_it_is_known():
    A, B = row_reduction()
    s = te.create_schedule(B)
    s[B].bind(B.op.axis[0], BY)
    with pytest.raises(ExecutionError, match=r"the loop 'i' of 'B' has 65536 iterations, but blockIdx\.y allows 65535"):
        tw.build([A, B], s, target="cuda")(np.zeros((65536, 1), "f"), np.zeros(65536, "f"))
    with pytest.raises(ScheduleError, match=r"'B' binds 'i' to blockIdx\.y, which needs target=\"cuda\""):
        tw.build([A, B], s)


@pytest.mark.gpu
def test_the_manuals_examples():
    assert follow("gpus.md")["kernel"].source().count("__global__") == 1
