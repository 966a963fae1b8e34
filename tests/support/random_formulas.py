"""Random pipelines, each stage written twice: as a formula, and directly in NumPy."""

import contextlib

import numpy as np

from support.kernels import random_array
from tilewright import te
from tilewright.errors import ScheduleError
from tilewright.tensor import Compute

SIZES = (1, 2, 3, 5, 7, 8, 13, 16, 17, 33)


class Pipeline:
    """`pool` holds (tensor, value) pairs of rank 2. Some sizes are symbolic."""

    def __init__(self, rng, dtype=None, differentiable=False, sizes=SIZES):
        self.rng, self.sizes = rng, sizes
        self.dtype = dtype or str(rng.choice(["float32", "float32", "float64", "int32"]))
        self.inputs, self.arrays = [], []
        self.symbolic = rng.random() < 0.35
        self.pool = [self.input(self.size(), self.size())]
        for _ in range(rng.integers(1, 5)):
            steps = [self.map, self.stencil, self.matmul, self.row_reduction, self.transpose, self.window]
            steps += [self.reshape, self.gather, self.by_table, self.triangle] + [self.arg_max] * (not differentiable)
            self.pool.append(steps[rng.integers(len(steps))](*self.pool[-1]))
        self.output, self.expected = self.pool[-1]

    def size(self):
        value = int(self.rng.choice(self.sizes))
        return te.var("n") if self.symbolic and self.rng.random() < 0.5 else value, value

    def input(self, *sizes, array=None):
        array = random_array(self.rng, [n for _, n in sizes], self.dtype) if array is None else array
        self.inputs.append(te.placeholder([size for size, _ in sizes], array.dtype, f"in{len(self.inputs)}"))
        self.arrays.append(array)
        return self.inputs[-1], array

    def map(self, x, a):
        y, b = next((t, v) for t, v in self.pool if repr(t.shape) == repr(x.shape) and v.shape == a.shape)
        bias, c = self.input((x.shape[1], a.shape[1]))
        formula = te.compute(x.shape, lambda i, j: te.max(x[i, j] + bias[j], y[i, j] * 2) - 1, "map")
        return formula, np.maximum(a + c, b * 2) - 1

    def stencil(self, x, a):
        def at(i, j):
            return te.if_then_else(te.all(i >= 0, j < x.shape[1]), x[i, j], 3)

        padded = np.pad(a, ((1, 0), (0, 2)), constant_values=3)
        formula = te.compute(x.shape, lambda i, j: at(i - 1, j) - at(i, j + 2) + x[i, j], "stencil")
        return formula, padded[:-1, :-2] - padded[1:, 2:] + a

    def matmul(self, x, a):
        sizes, flip = [(x.shape[1], a.shape[1]), self.size()], self.rng.choice([1, -1])
        w, b = self.input(*sizes[::flip])
        k = te.reduce_axis((0, x.shape[1]), "k")
        formula = te.compute((x.shape[0], sizes[1][0]), lambda i, j: te.sum(x[i, k] * w[(k, j)[::flip]], k), "matmul")
        return formula, a @ (b if flip == 1 else b.T)

    def row_reduction(self, x, a):
        reducer, reference = [(te.max, np.max), (te.min, np.min), (te.sum, np.sum)][self.rng.integers(3)]
        k = te.reduce_axis((0, x.shape[1]), "k")
        row = te.compute(x.shape[:1], lambda i: reducer(x[i, k] - 20, k), "row")
        return te.compute(x.shape, lambda i, j: x[i, j] - row[i], "spread"), a - reference(a - 20, 1, keepdims=True)

    def transpose(self, x, a):
        return te.compute(x.shape[::-1], lambda i, j: x[j, x.shape[1] - 1 - i], "turn"), a[:, ::-1].T

    def window(self, x, a):
        padded = te.compute(
            (x.shape[0] + 2, x.shape[1] + 2),
            lambda i, j: te.if_then_else(te.all(i >= 1, i <= x.shape[0], j >= 1, j <= x.shape[1]), x[i - 1, j - 1], -5),
            "padded",
        )
        r, s = te.reduce_axis((-1, 2), "r"), te.reduce_axis((0, 3), "s")
        shape = ((x.shape[0] + 1) // 2, x.shape[1])
        formula = te.compute(shape, lambda i, j: te.max(padded[2 * i + r + 1, j + s], [r, s]), "window")
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, 1, constant_values=-5), (3, 3))
        return formula, windows[::2].max((2, 3))

    def reshape(self, x, a):
        m, n = x.shape
        return te.compute((n, m), lambda i, j: x[(i * m + j) // n, (i * m + j) % n], "reshape"), a.reshape(
            a.shape[::-1]
        )

    def gather(self, x, a):
        size = self.size()
        index, rows = self.input(size, array=self.rng.integers(0, len(a), size[1]).astype("int32"))
        return te.compute((size[0], x.shape[1]), lambda i, j: x[index[i], j], "gather"), a[rows]

    def arg_max(self, x, a):
        def combine(p, q):
            wins = te.any(p[1] > q[1], te.all(p[1] == q[1], p[0] < q[0]))
            return te.if_then_else(wins, p[0], q[0]), te.if_then_else(wins, p[1], q[1])

        first_max = te.comm_reducer(combine, lambda s, t: (te.max_value(s), te.min_value(t)), "argmax")
        keys, b = self.input(*zip(x.shape, a.shape, strict=True))
        k = te.reduce_axis((0, x.shape[0]), "k")
        where, top = te.compute(x.shape[1:], lambda j: first_max((k, keys[k, j]), k), "best")
        formula = te.compute(x.shape, lambda i, j: x[i, j] + top[j] + where[j].astype(self.dtype), "marked")
        return formula, a + b.max(0) + b.argmax(0).astype(self.dtype)

    def by_table(self, x, a):
        entries = self.rng.integers(-1, 3, (3, 2)).astype(self.dtype)
        table, k = te.table(entries), te.reduce_axis((0, 2), "k")
        formula = te.compute(
            (3 * x.shape[0], x.shape[1]),
            lambda i, j: te.sum(table[i % 3, k] * x[(i // 3 + k) % x.shape[0], j], k),
            "mixed",
        )
        return formula, np.einsum("pk,kij->ipj", entries, np.stack([a, np.roll(a, -1, 0)])).reshape(-1, a.shape[1])

    def triangle(self, x, a):
        def running(i, j):
            k = te.reduce_axis((0, i + 1), "k")
            return te.sum(x[k, j], k)

        return te.compute(x.shape, running, "running"), np.cumsum(a, 0)


def pipeline_with_empty_sizes(rng):
    while True:
        with contextlib.suppress(ValueError, IndexError, ZeroDivisionError):  # NumPy has no answer, as for a maximum.
            return Pipeline(rng, sizes=(0, 0, 1, 3, 17))


def random_step(rng, s):
    """Tries one primitive with random arguments. Many are illegal, and must be refused as such."""
    stages = [stage for stage in s.stages if isinstance(stage.op, Compute) and not stage.inlined and stage.loops]
    stage = stages[rng.integers(len(stages))]

    def pick(items):
        if not items:
            raise ScheduleError("nothing to choose from")
        return items[rng.integers(len(items))]

    def pack():
        tensor = pick(s.inputs_of(stage))
        blocks = [(int(rng.integers(tensor.ndim)), pick([2, 4, 5, 16]))] * int(rng.integers(2))
        s.pack(tensor, [*rng.permutation(tensor.ndim).tolist(), *blocks], stage.tensors[0])

    def attach():
        host = pick(s.readers_of(stage))
        host = host.attachment[0] if host.attachment and rng.random() < 0.5 else host
        stage.compute_at(host, pick(host.loops))

    loop, at = pick(stage.loops), int(rng.integers(len(stage.loops)))
    pick([
        lambda: stage.split(loop, factor=pick([1, 2, 3, 4, 5, 8, 16, 40])),
        lambda: stage.split(loop, factor=pick([2, 4, 6])),
        lambda: stage.split(loop, nparts=pick([1, 2, 3, 7])),
        lambda: stage.fuse(*stage.loops[at : at + 2]),
        lambda: stage.reorder(*(stage.loops[i] for i in rng.permutation(len(stage.loops)))),
        lambda: stage.vectorize(loop),
        lambda: stage.vectorize(stage.loops[-1]),
        lambda: stage.unroll(pick([axis for axis in stage.loops if isinstance(axis.size, int) and axis.size <= 6])),
        lambda: stage.parallel(loop),
        lambda: stage.prefetch(pick(s.inputs_of(stage)), loop),
        lambda: stage.reorder_storage(rng.permutation(stage.tensors[0].ndim).tolist()),
        stage.compute_inline,
        attach,
        attach,
        pack,
        lambda: s.cache_read(pick(s.inputs_of(stage)), "local", [stage.tensors[0]]),
        lambda: s.cache_write(stage.tensors[0], "local"),
        lambda: s.rfactor(stage.tensors[0], loop, int(rng.integers(2))),
        lambda: s.fuse_epilogue(stage.tensors[0], pick(s.readers_of(stage)).tensors[0]),
    ])()  # fmt: skip
