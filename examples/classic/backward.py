"""Differentiates a Winograd convolution, auto-schedules it for CUDA, and prints the schedule and the source.

    tilewright classic examples/classic/backward.py [CHANNELS] [TARGET]

With no GPU, the schedule is chosen by estimate, and the gradient is checked on the CPU.
"""

import sys

import numpy as np
import tvm
import tvm.testing
from tvm import auto_scheduler, te, topi
from tvm.topi.nn.winograd_util import winograd_transform_matrices
from tvm.topi.testing import conv2d_nchw_python
from tvm.topi.utils import get_const_tuple

channels = int(sys.argv[1]) if len(sys.argv) > 1 else 512
target = tvm.target.Target(sys.argv[2] if len(sys.argv) > 2 else "cuda")
SIDE, TILE, LOG = 7, 2, "backward.json"


def winograd(data, kernel):
    (batch, depth, side, _), filters = get_const_tuple(data.shape), kernel.shape[0]
    A, B, G = winograd_transform_matrices(TILE, 3, data.dtype)
    alpha, across = TILE + 2, (side + TILE - 1) // TILE
    tiles, div, mod = batch * across * across, tvm.tir.indexdiv, tvm.tir.indexmod
    padded = topi.nn.pad(data, (0, 0, 1, 1), name="padded")

    def pair(extent):
        return te.reduce_axis((0, extent), "r"), te.reduce_axis((0, extent), "s")

    # The last tiles reach one past the padding. Only outputs that are cropped depend on what they find there.
    patches = te.compute(
        (depth, tiles, alpha, alpha),
        lambda c, t, i, j: padded[div(t, across**2)][c][mod(div(t, across), across) * TILE + i][
            mod(t, across) * TILE + j
        ],
        name="patches",
    )
    r, s = pair(3)
    U = te.compute(
        (alpha, alpha, depth, filters), lambda i, j, c, k: te.sum(kernel[k][c][r][s] * G[i][r] * G[j][s], [r, s]), "U"
    )
    r, s = pair(alpha)
    V = te.compute(
        (alpha, alpha, depth, tiles), lambda i, j, c, t: te.sum(patches[c][t][r][s] * B[r][i] * B[s][j], [r, s]), "V"
    )
    c = te.reduce_axis((0, depth), "c")
    M = te.compute((alpha, alpha, filters, tiles), lambda i, j, k, t: te.sum(U[i][j][c][k] * V[i][j][c][t], c), "M")
    Y = te.compute(
        (filters, tiles, TILE, TILE), lambda k, t, i, j: te.sum(M[r][s][k][t] * A[r][i] * A[s][j], [r, s]), "Y"
    )
    return te.compute(
        (batch, filters, side, side),
        lambda n, k, h, w: Y[k, (n * across + div(h, TILE)) * across + div(w, TILE), mod(h, TILE), mod(w, TILE)],
        name="output",
    )


@auto_scheduler.register_workload
def forward_and_backward(channels):
    data = te.placeholder((1, channels, SIDE, SIDE), name="data")
    kernel = te.placeholder((channels, channels, 3, 3), name="kernel")
    output = winograd(data, kernel)
    dy = te.placeholder(output.shape, name="dy")
    [gradient] = te.gradient(output, [data], head=dy)
    return [data, kernel, output, dy, gradient]


task = auto_scheduler.SearchTask(func=forward_and_backward, args=(channels,), target=target)
task.tune(auto_scheduler.TuningOptions(num_measure_trials=10, measure_callbacks=[auto_scheduler.RecordToFile(LOG)]))
print(task.print_best(LOG, print_mode="schedule"))
if target.kind.name == "cuda":
    print(task.print_best(LOG, print_mode="cuda"))

schedule, tensors = task.apply_best(LOG)
if not tvm.device(target.kind.name).exist:
    with tvm.target.Target("llvm") as target:
        schedule = topi.generic.schedule_injective([tensors[2], tensors[4]])
data, kernel, _, dy, _ = values = [np.random.randn(*get_const_tuple(t.shape)).astype("float32") for t in tensors]
arrays = [tvm.nd.array(value, tvm.device(target.kind.name)) for value in values]
tvm.build(schedule, tensors, target)(*arrays)
tvm.testing.assert_allclose(arrays[2].numpy(), conv2d_nchw_python(data, kernel, 1, 1), rtol=1e-3, atol=1e-2)
turned = kernel[:, :, ::-1, ::-1].swapaxes(0, 1)
tvm.testing.assert_allclose(arrays[4].numpy(), conv2d_nchw_python(dy, turned, 1, 1), rtol=1e-3, atol=1e-2)
print(f"the gradient is right on {target.kind.name}")
