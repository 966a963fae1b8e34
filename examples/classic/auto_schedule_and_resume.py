"""Auto-schedules a convolution with its bias and ReLU, then goes on from the log.

tilewright classic examples/classic/auto_schedule_and_resume.py [CHANNELS] [TRIALS]
"""

import sys

import numpy as np
import tvm
import tvm.testing
from tvm import auto_scheduler, te, topi
from tvm.topi.testing import conv2d_nchw_python

channels = int(sys.argv[1]) if len(sys.argv) > 1 else 128
trials = int(sys.argv[2]) if len(sys.argv) > 2 else 16
LOG = "layer.json"


@auto_scheduler.register_workload
def layer(channels, side):
    data = te.placeholder((1, channels, side, side), name="data")
    kernel = te.placeholder((channels, channels, 3, 3), name="kernel")
    bias = te.placeholder((1, channels, 1, 1), name="bias")
    return [data, kernel, bias, topi.nn.relu(topi.nn.conv2d_nchw(data, kernel, 1, 1, 1) + bias)]


task = auto_scheduler.SearchTask(func=layer, args=(channels, 14), target="llvm")
print(task.compute_dag)
context = auto_scheduler.LocalRPCMeasureContext()
options = auto_scheduler.TuningOptions(
    num_measure_trials=trials, runner=context.runner, measure_callbacks=[auto_scheduler.RecordToFile(LOG)]
)
task.tune(options)

# The second search learns from the first, and measures only its winner again.
model = auto_scheduler.XGBModel()
model.update_from_file(LOG)
policy = auto_scheduler.SketchPolicy(task, model, init_search_callbacks=[auto_scheduler.PreloadMeasuredStates(LOG)])
task.tune(options, search_policy=policy)
del context
print(task.print_best(LOG))

schedule, tensors = task.apply_best(LOG)
data, kernel, bias, out = (np.random.randn(*topi.utils.get_const_tuple(t.shape)).astype("float32") for t in tensors)
arrays = [tvm.nd.array(array) for array in (data, kernel, bias, out)]
tvm.build(schedule, tensors, "llvm")(*arrays)
expected = np.maximum(conv2d_nchw_python(data, kernel, 1, 1) + bias, 0)
tvm.testing.assert_allclose(arrays[-1].numpy(), expected, rtol=1e-3, atol=1e-3)
