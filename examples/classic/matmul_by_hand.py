"""Speeds a matrix product up one scheduling step at a time.

tilewright classic examples/classic/matmul_by_hand.py [SIZE]
"""

import sys

import numpy as np
import tvm
import tvm.testing
from tvm import te

N = int(sys.argv[1]) if len(sys.argv) > 1 else 1024
BLOCK, DEPTH = 32, 4

dev = tvm.cpu(0)
a, b = (tvm.nd.array(np.random.rand(N, N).astype("float32"), dev) for _ in "ab")
expected = a.numpy() @ b.numpy()

A, B = te.placeholder((N, N), name="A"), te.placeholder((N, N), name="B")
k = te.reduce_axis((0, N), "k")
C = te.compute((N, N), lambda m, n: te.sum(A[m, k] * B[k, n], axis=k), name="C")


def report(step, s, result):
    matmul = tvm.build(s, [A, B, result], target="llvm", name="matmul")
    c = tvm.nd.empty((N, N), "float32", dev)
    seconds = matmul.time_evaluator(matmul.entry_name, dev, number=1, repeat=3, min_repeat_ms=N / 10)(a, b, c).min
    tvm.testing.assert_allclose(c.numpy(), expected, rtol=1e-4)
    print(f"{step:<22}{seconds * 1e3:9.2f} ms{2 * N**3 / seconds / 1e9:8.1f} GFLOP/s")


def blocked(result):
    s = te.create_schedule(result.op)
    mo, no, mi, ni = s[result].tile(*result.op.axis, BLOCK, BLOCK)
    ko, ki = s[result].split(k, factor=DEPTH)
    return s, (mo, no, ko, ki, mi, ni)


report("plain loops", te.create_schedule(C.op), C)

# A block of the result stays in the first-level cache while its sums are made.
s, (mo, no, ko, ki, mi, ni) = blocked(C)
s[C].reorder(mo, no, ko, ki, mi, ni)
report("blocking", s, C)

s[C].vectorize(ni)
report("vectorizing", s, C)

# With the rows outside, A is read along its own rows, and a row of sums stays in registers.
s[C].reorder(mo, no, ko, mi, ki, ni)
report("reordering", s, C)

# Packed, the rows of one block of B follow each other in memory.
packed = te.compute((N / BLOCK, N, BLOCK), lambda block, row, n: B[row, block * BLOCK + n], name="packed")
D = te.compute(
    (N, N), lambda m, n: te.sum(A[m, k] * packed[n // BLOCK, k, tvm.tir.indexmod(n, BLOCK)], axis=k), name="D"
)
s, (mo, no, ko, ki, mi, ni) = blocked(D)
s[D].reorder(mo, no, ko, mi, ki, ni)
s[D].vectorize(ni)
s[packed].vectorize(packed.op.axis[2])
report("packing", s, D)

# The sums get a stage of their own, which keeps eight rows in registers for the whole of k.
s = te.create_schedule(D.op)
sums = s.cache_write(D, "global")
mo, no, mi, ni = s[D].tile(*D.op.axis, BLOCK, BLOCK)
s[D].vectorize(ni)
s[sums].compute_at(s[D], no)
mc, nc = s[sums].op.axis
rows, row = s[sums].split(mc, factor=8)
s[sums].reorder(rows, *s[sums].op.reduce_axis, row, nc)
s[sums].unroll(row)
s[sums].vectorize(nc)
s[packed].vectorize(packed.op.axis[2])
report("caching and unrolling", s, D)

s[D].parallel(mo)
s[packed].parallel(packed.op.axis[0])
report("threads", s, D)

print(tvm.lower(s, [A, B, D], simple_mode=True))
