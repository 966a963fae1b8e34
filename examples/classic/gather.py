"""Tunes a template that indexes one tensor by another. The tuner works out which indices are valid.

tilewright classic examples/classic/gather.py
"""

import numpy as np
import tvm
import tvm.testing
from tvm import autotvm, te

SHAPE, LOG = (1, 1, 5, 5), "gather.log"


@autotvm.template("examples/gather")
def gather(shape):
    data = te.placeholder(shape, name="data")
    index = te.placeholder((5,), dtype="int", name="index")
    n, c, h, w = data.shape
    out = te.compute((n, c, h, w), lambda n, c, h, w: data[n][c][index[c]][w], name="out")
    s = te.create_schedule(out.op)

    cfg = autotvm.get_config()
    cfg.add_flop(n * c * h * w)
    rows, columns = s[out].op.axis[2:]
    first, second = cfg.define_reorder("order", [rows, columns], policy="all")
    cfg["order"].apply(s, out, [rows, columns, first, second])
    return s, [data, index, out]


print(tvm.lower(*gather(SHAPE), simple_mode=True))  # Before tuning, each knob takes its first choice.

task = autotvm.task.create("examples/gather", args=(SHAPE,), target="llvm")
autotvm.tuner.XGBTuner(task).tune(
    n_trial=20,
    measure_option=autotvm.measure_option(builder=autotvm.LocalBuilder(), runner=autotvm.LocalRunner(repeat=3)),
    callbacks=[autotvm.callback.log_to_file(LOG)],
)
for inp, result in autotvm.record.load_from_file(LOG):
    print(inp.config, "error", result.error_no)

with autotvm.apply_history_best(LOG), tvm.target.Target("llvm"):
    function = tvm.build(*gather(SHAPE))
data, index, out = np.random.rand(*SHAPE).astype("float32"), np.array([3, 0, 4, 1, 2], "int32"), tvm.nd.empty(SHAPE)
function(tvm.nd.array(data), tvm.nd.array(index), out)
tvm.testing.assert_allclose(out.numpy(), np.broadcast_to(data[:, :, 3:4], SHAPE))
