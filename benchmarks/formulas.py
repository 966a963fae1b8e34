"""Twelve kernels written as a user would, tuned, against the best of NumPy, SciPy and PyTorch at equal threads."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.sparse
import scipy.special
import torch
import torch.nn.functional as F
from common import geometric_mean, parser, print_header, print_row, ratios_in_turns
from threadpoolctl import threadpool_limits

import tilewright as tw
from tilewright import te

KERNELS = {}
random = np.random.default_rng(0)
tensor = torch.from_numpy


def kernel(function):
    """`function` gives the tensors, the input arrays, and each library's way to the same result."""
    KERNELS[function.__name__.replace("_", " ")] = function
    return function


def operands(*shapes):
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    return [te.placeholder(shape, name=f"input{at}") for at, shape in enumerate(shapes)], arrays


def axes(*extents):
    return [te.reduce_axis((0, extent)) for extent in extents]


def products(a, b, out):
    left, right, result = map(tensor, (a, b, out))
    return {"NumPy": lambda: np.matmul(a, b, out=out), "PyTorch": lambda: torch.matmul(left, right, out=result)}


@kernel
def transposed_matmul():
    (A, B), (a, b) = operands((512, 768), (1024, 768))
    (k,) = axes(768)
    C = te.compute((512, 1024), lambda i, j: te.sum(A[i, k] * B[j, k], k))
    return [A, B, C], [a, b], products(a, b.T, np.empty(C.shape, np.float32))


@kernel
def batched_matmul():
    (A, B), (a, b) = operands((96, 128, 64), (96, 64, 128))
    (k,) = axes(64)
    C = te.compute((96, 128, 128), lambda n, i, j: te.sum(A[n, i, k] * B[n, k, j], k))
    return [A, B, C], [a, b], products(a, b, np.empty(C.shape, np.float32))


@kernel
def matrix_vector():
    (A, X), (a, x) = operands((4096, 4096), (4096,))
    (k,) = axes(4096)
    Y = te.compute((4096,), lambda i: te.sum(A[i, k] * X[k], k))
    return [A, X, Y], [a, x], products(a, x, np.empty(Y.shape, np.float32))


@kernel
def rank_4_contraction():
    (A, B), (a, b) = operands((24, 32, 24, 32), (32, 32, 32, 32))
    e, f = axes(32, 32)
    C = te.compute((24, 24, 32, 32), lambda p, q, r, s: te.sum(A[p, e, q, f] * B[s, f, r, e], [e, f]))
    libraries = {
        "NumPy": lambda: np.einsum("peqf,sfre->pqrs", a, b, optimize=True),
        "PyTorch": lambda: torch.einsum("peqf,sfre->pqrs", tensor(a), tensor(b)),
    }
    return [A, B, C], [a, b], libraries


@kernel
def convolution_3x3():
    (X, W), (x, w) = operands((1, 128, 56, 56), (128, 128, 3, 3))
    padded = te.compute(
        (1, 128, 58, 58),
        lambda n, c, y, x: te.if_then_else(te.all(y >= 1, y <= 56, x >= 1, x <= 56), X[n, c, y - 1, x - 1], 0.0),
    )
    c, i, j = axes(128, 3, 3)
    Y = te.compute(X.shape, lambda n, o, y, x: te.sum(padded[n, c, y + i, x + j] * W[o, c, i, j], [c, i, j]))
    return [X, W, Y], [x, w], {"PyTorch": lambda: F.conv2d(tensor(x), tensor(w), padding=1)}


@kernel
def convolution_3d():
    (X, W), (x, w) = operands((1, 32, 18, 30, 30), (64, 32, 3, 3, 3))
    c, h, i, j = axes(32, 3, 3, 3)
    Y = te.compute(
        (1, 64, 16, 28, 28),
        lambda n, o, z, y, x: te.sum(X[n, c, z + h, y + i, x + j] * W[o, c, h, i, j], [c, h, i, j]),
    )
    return [X, W, Y], [x, w], {"PyTorch": lambda: F.conv3d(tensor(x), tensor(w))}


@kernel
def two_pass_blur():
    (X,), (x,) = operands((1538, 2050))
    across = te.compute((1538, 2048), lambda i, j: (X[i, j] + X[i, j + 1] + X[i, j + 2]) / 3)
    Y = te.compute((1536, 2048), lambda i, j: (across[i, j] + across[i + 1, j] + across[i + 2, j]) / 3)

    def by_slices(image):
        rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
        return (rows[:-2] + rows[1:-1] + rows[2:]) / 3

    libraries = {
        "NumPy": lambda: by_slices(x),
        "SciPy": lambda: scipy.ndimage.uniform_filter(x, 3)[1:-1, 1:-1],
        "PyTorch": lambda: by_slices(tensor(x)),
    }
    return [X, Y], [x], libraries


@kernel
def row_softmax():
    (X,), (x,) = operands((2048, 1000))
    k, j = axes(1000, 1000)
    top = te.compute((2048,), lambda i: te.max(X[i, k], k))
    raised = te.compute(X.shape, lambda i, n: te.exp(X[i, n] - top[i]))
    total = te.compute((2048,), lambda i: te.sum(raised[i, j], j))
    Y = te.compute(X.shape, lambda i, n: raised[i, n] / total[i])
    out = torch.empty(X.shape)
    return (
        [X, Y],
        [x],
        {"SciPy": lambda: scipy.special.softmax(x, 1), "PyTorch": lambda: torch.softmax(tensor(x), 1, out=out)},
    )


@kernel
def matrix_norm():
    (X,), (x,) = operands((4096, 4096))
    i, j = axes(4096, 4096)
    squares = te.compute((), lambda: te.sum(X[i, j] * X[i, j], [i, j]))
    norm = te.compute((), lambda: te.sqrt(squares[()]))
    return [X, norm], [x], {"NumPy": lambda: np.linalg.norm(x), "PyTorch": lambda: torch.linalg.norm(tensor(x))}


@kernel
def transpose():
    (X,), (x,) = operands((2000, 3000))
    out = np.empty((3000, 2000), np.float32)
    libraries = {
        "NumPy": lambda: np.copyto(out, x.T) or out,
        "PyTorch": lambda: tensor(out).copy_(tensor(x).T),
    }
    return [X, te.compute(out.shape, lambda i, j: X[j, i])], [x], libraries


@kernel
def embedding_bag():
    (T,), (table,) = operands((100_000, 128))
    words, W = random.integers(0, 100_000, (2048, 32)), te.placeholder((2048, 32), "int64", "words")
    (k,) = axes(32)
    Y = te.compute((2048, 128), lambda bag, d: te.sum(T[W[bag, k], d], k))
    libraries = {
        "NumPy": lambda: table[words].sum(1),
        "PyTorch": lambda: F.embedding_bag(tensor(words), tensor(table), mode="sum"),
    }
    return [T, W, Y], [table, words], libraries


@kernel
def CSR_times_dense():
    sparse = scipy.sparse.random_array((4096, 4096), density=0.01, format="csr", dtype=np.float32, rng=random)
    parts = {"values": sparse.data, "columns": sparse.indices, "starts": sparse.indptr}
    V, J, P = (te.placeholder(array.shape, array.dtype.name, name) for name, array in parts.items())
    (B,), (b,) = operands((4096, 128))

    def element(i, j):
        k = te.reduce_axis((P[i], P[i + 1]))
        return te.sum(V[k] * B[J[k], j], k)

    theirs = torch.sparse_csr_tensor(*map(tensor, (sparse.indptr, sparse.indices, sparse.data)), sparse.shape)
    libraries = {"SciPy": lambda: sparse @ b, "PyTorch": lambda: theirs @ tensor(b)}
    return [V, J, P, B, te.compute((4096, 128), element)], [*parts.values(), b], libraries


def measure(name, threads, options):
    tensors, arrays, libraries = KERNELS[name]()
    out = np.empty(tensors[-1].shape, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        settings, start = {"threads": threads, "records": Path(folder, "records.jsonl")}, time.monotonic()
        feed = {placeholder.name: array for placeholder, array in zip(tensors, arrays, strict=False)}
        trials = tw.tune(tensors, seconds=options.seconds, inputs=feed, **settings).trials
        took, tuned = time.monotonic() - start, tw.build(tensors, **settings)
    default = tw.build(tensors, threads=threads, records=False)
    tuned(*arrays, out)
    for library in libraries.values():
        expected = np.asarray(library())
        assert np.linalg.norm(out - expected) < 1e-3 * np.linalg.norm(expected), f"{name} is wrong"
    ours = {"tuned": lambda: tuned(*arrays, out), "default": lambda: default(*arrays, out)}
    seconds, ratios = ratios_in_turns(ours | libraries, options.rounds)
    best = min(libraries, key=ratios.get)
    cells = (
        f"{seconds * 1e3:.2f}",
        best,
        f"{ratios[best]:.2f}×",
        f"{ratios['default']:.2f}×",
        f"{trials} in {took:.1f} s",
    )
    print_row(name, threads, *cells)
    return ratios[best], ratios["default"], trials / took


def main():
    arguments = parser(__doc__)
    arguments.add_argument("names", nargs="*", default=list(KERNELS))
    arguments.add_argument("--seconds", type=float, default=15, help="of tuning, for each kernel and thread count")
    options = arguments.parse_args()
    print_header("Kernel", "Threads", "Ours, ms", "Best library", "Speed", "Over our default", "Trials")
    for threads in options.threads:
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            speeds, gains, rates = zip(*(measure(name, threads, options) for name in options.names), strict=True)
        means = (f"{geometric_mean(values):.2f}×" for values in (speeds, gains))
        print_row("geometric mean", threads, "", "", *means, f"median {statistics.median(rates):.1f} a second")


if __name__ == "__main__":
    main()
