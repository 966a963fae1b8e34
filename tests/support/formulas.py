"""Small formulas and templates that many tests use."""

from support.kernels import random_array
from support.models import parse
from tilewright import te


def matmul(m, n, k, dtype="float32"):
    A, B, r = te.placeholder((m, k), dtype, "A"), te.placeholder((k, n), dtype, "B"), te.reduce_axis((0, k), "k")
    return [A, B, te.compute((m, n), lambda i, j: te.sum(A[i, r] * B[r, j], axis=r), name="C")]


def dense(rng, activation="Tanh", batch="n"):
    text = f"(float[{batch},784] x) => (y) {{ t = Gemm(x, w, b) y = {activation}(t) }}"
    return parse(text, w=random_array(rng, (784, 128)) / 28, b=random_array(rng, 128))


def template(knobs):
    A = te.placeholder((64,))
    B = te.compute((64,), lambda i: A[i] + 1)
    schedule = te.create_schedule(B.op)
    knobs.split("i", schedule[B], B.op.axis[0])
    return schedule, [A, B]
