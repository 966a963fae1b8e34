"""What the records in samples/tuned1.jsonl were tuned for, by the first release. Changing it orphans them."""

import numpy as np

from support.models import Net, parse
from tilewright import te

OPTIONS = {"target": "llvm -mcpu=x86-64-v3", "threads": 2}


def formula():
    """A product, and a softmax of its rows."""
    A, B, k = te.placeholder((96, 80)), te.placeholder((80, 640)), te.reduce_axis((0, 80))
    C = te.compute((96, 640), lambda i, j: te.sum(A[i, k] * B[k, j], k))
    r = te.reduce_axis((0, 640))
    top = te.compute((96,), lambda i: te.max(C[i, r], r))
    total = te.compute((96,), lambda i: te.sum(te.exp(C[i, r] - top[i]), r))
    return [A, B, te.compute((96, 640), lambda i, j: te.exp(C[i, j] - top[i]) / total[i])]


def byte_formula():
    A, B, k = te.placeholder((50, 128), "uint8"), te.placeholder((128, 72), "int8"), te.reduce_axis((0, 128))
    return [A, B, te.compute((50, 72), lambda i, j: te.sum(A[i, k].astype("int32") * B[k, j].astype("int32"), k))]


def template(knobs):
    A, B, k = te.placeholder((96, 96)), te.placeholder((96, 96)), te.reduce_axis((0, 96))
    C = te.compute((96, 96), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k))
    s = te.create_schedule(C.op)
    i_outer, i_inner = knobs.split("rows", s[C], C.op.axis[0], filter=lambda inner: inner <= 8)
    j_outer, j_inner = knobs.split("columns", s[C], C.op.axis[1], filter=lambda inner: inner <= 32)
    s[C].reorder(i_outer, j_outer, k, i_inner, j_inner)
    s[C].vectorize(j_inner)
    if knobs.choose("unroll", [False, True]):
        s[C].unroll(i_inner)
    return s, [A, B, C]


def network():
    """Has a Winograd, a Strassen, a depthwise and a pooling task."""
    net = Net(np.random.default_rng(0), [1, 16, 12, 12])
    x = net.op("Relu", net.batch_norm(net.conv("x", 256)))
    x = net.op("Add", net.conv(net.op("Relu", net.conv(x, 256, 1)), 256, group=256), x)
    features = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(net.op("Gemm", features, net.random(10, 256), net.random(10), transB=1))


def linear_layer():
    """That release paired its rows by Strassen's algorithm, though they may be samples."""
    weights = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    return parse("(float[1,256,512] x) => (y) { y = MatMul(x, w) }", w=weights)
