"""The half of `metaschedule.py` that runs in TVM's environment, and the formulas that both halves tune."""

import json
import statistics
import sys
import tempfile
import time
import timeit

import numpy as np


def matmul(te):
    A, B, k = te.placeholder((1024, 1024), name="A"), te.placeholder((1024, 1024), name="B"), te.reduce_axis((0, 1024))
    return [A, B, te.compute((1024, 1024), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")]


def _padded(te, X):
    batch, height, width, channels = map(int, X.shape)

    def element(n, y, x, c):
        return te.if_then_else(te.all(y >= 1, y <= height, x >= 1, x <= width), X[n, y - 1, x - 1, c], 0.0)

    return te.compute((batch, height + 2, width + 2, channels), element, name="padded")


def convolution(te):
    X, W = te.placeholder((1, 56, 56, 64), name="X"), te.placeholder((3, 3, 64, 64), name="W")
    P, (i, j, c) = _padded(te, X), (te.reduce_axis((0, size)) for size in (3, 3, 64))
    Y = te.compute(X.shape, lambda n, y, x, o: te.sum(P[n, y + i, x + j, c] * W[i, j, c, o], axis=[i, j, c]), name="Y")
    return [X, W, Y]


def depthwise(te):
    X, W = te.placeholder((1, 56, 56, 144), name="X"), te.placeholder((3, 3, 144), name="W")
    P, (i, j) = _padded(te, X), (te.reduce_axis((0, 3)) for _ in range(2))
    Y = te.compute(X.shape, lambda n, y, x, c: te.sum(P[n, y + i, x + j, c] * W[i, j, c], axis=[i, j]), name="Y")
    return [X, W, Y]


FORMULAS = {formula.__name__: formula for formula in (matmul, convolution, depthwise)}


def arrays_for(tensors):
    return [np.random.default_rng(0).standard_normal(tuple(map(int, t.shape)), np.float32) for t in tensors]


def turn(function):
    time.sleep(0.2)  # For the other side's threads to stop spinning.
    return statistics.median(timeit.repeat(function, number=1, repeat=41))


def serve(name, threads, trials, replies):
    """Tunes, then takes a turn for each line of input."""
    import tvm
    from tvm.s_tir import meta_schedule

    tensors = FORMULAS[name](tvm.te)
    function = tvm.te.create_prim_func(tensors)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": threads})
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        builder = meta_schedule.builder.LocalBuilder(timeout_sec=300)  # Its workers take the default 30 s to start.
        database = meta_schedule.tune_tir(function, target, folder, trials, builder=builder, seed=0)
        seconds = time.monotonic() - start
        kernel = tvm.compile(meta_schedule.tir_integration.compile_tir(database, function, target).mod, target).jit()
    arrays = [tvm.runtime.tensor(array) for array in arrays_for(tensors)]
    kernel(*arrays)
    print(json.dumps([seconds, float(np.linalg.norm(arrays[-1].numpy()))]), file=replies, flush=True)
    for _ in sys.stdin:
        print(turn(lambda: kernel(*arrays)), file=replies, flush=True)


if __name__ == "__main__":
    with open(int(sys.argv[4]), "w") as pipe:
        serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), pipe)
