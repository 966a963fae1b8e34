"""Tunes the tile sizes of a matrix product with AutoTVM, and builds the best.

tilewright classic examples/classic/matmul_template.py [SIZE] [TRIALS]
"""

import sys

import numpy as np
import tvm
import tvm.testing
from tvm import autotvm, te

size = int(sys.argv[1]) if len(sys.argv) > 1 else 512
trials = int(sys.argv[2]) if len(sys.argv) > 2 else 40
LOG = "matmul.log"


@autotvm.template("examples/matmul")
def matmul(rows, depth, columns, dtype):
    A, B = te.placeholder((rows, depth), dtype, "A"), te.placeholder((depth, columns), dtype, "B")
    k = te.reduce_axis((0, depth), "k")
    C = te.compute((rows, columns), lambda y, x: te.sum(A[y, k] * B[k, x], axis=k), name="C")
    s = te.create_schedule(C.op)

    cfg = autotvm.get_config()
    y, x = s[C].op.axis
    cfg.define_split("tile_y", y, num_outputs=2, max_factor=16)
    cfg.define_split("tile_x", x, num_outputs=2, filter=lambda split: 8 <= split.size[-1] <= 128)
    cfg.define_knob("unroll_rows", [False, True])

    yo, yi = cfg["tile_y"].apply(s, C, y)
    xo, xi = cfg["tile_x"].apply(s, C, x)
    s[C].reorder(xo, yo, k, yi, xi)
    s[C].vectorize(xi)
    if cfg["unroll_rows"].val:
        s[C].unroll(yi)
    return s, [A, B, C]


arguments = size, size, size, "float32"
task = autotvm.task.create("examples/matmul", args=arguments, target="llvm")
print(task.config_space)

tuner = autotvm.tuner.XGBTuner(task)
tuner.tune(
    n_trial=trials,
    measure_option=autotvm.measure_option(builder="local", runner=autotvm.LocalRunner(number=3)),
    callbacks=[autotvm.callback.progress_bar(trials), autotvm.callback.log_to_file(LOG)],
)
print("best:", tuner.best_config)

with autotvm.apply_history_best(LOG), tvm.target.Target("llvm"):
    function = tvm.build(*matmul(*arguments))

a, b = np.random.rand(2, size, size).astype("float32")
c = tvm.nd.empty((size, size))
function(tvm.nd.array(a), tvm.nd.array(b), c)
tvm.testing.assert_allclose(c.numpy(), a @ b, rtol=1e-4)
