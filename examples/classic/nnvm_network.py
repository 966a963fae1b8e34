"""Tunes and runs a network with NNVM, all inside one `build_config`.

tilewright classic examples/classic/nnvm_network.py [TRIALS_FOR_EACH_TASK] [llvm | cuda | intel_graphics] [resnet]
"""

import sys

import nnvm.compiler
import nnvm.testing
import numpy as np
import tvm
from tvm import autotvm
from tvm.contrib import graph_runtime, util

trials = int(sys.argv[1]) if sys.argv[1:] else 4
target = tvm.target.intel_graphics() if "intel_graphics" in sys.argv else "cuda" if "cuda" in sys.argv else "llvm"
LOG = "nnvm.log"

if "resnet" in sys.argv:
    shape = (1, 3, 224, 224)
    net, params = nnvm.testing.resnet.get_workload(num_layers=18, batch_size=1)
else:
    shape, net = (1, 16, 12, 12), nnvm.sym.Variable("data")
    net = nnvm.sym.relu(nnvm.sym.batch_norm(nnvm.sym.conv2d(net, channels=16, kernel_size=(3, 3), padding=(1, 1))))
    net = nnvm.sym.softmax(nnvm.sym.dense(nnvm.sym.flatten(nnvm.sym.max_pool2d(net, pool_size=(2, 2))), units=10))
    net, params = nnvm.testing.utils.create_workload(net, shape[0], shape[1:])

with nnvm.compiler.build_config(opt_level=3):
    tasks = autotvm.task.extract_from_graph(net, {"data": shape}, "float32", target, symbols=(nnvm.sym.conv2d,))
    options = autotvm.measure_option(autotvm.LocalBuilder(), autotvm.LocalRunner(number=2))
    for task in tasks:
        task = autotvm.task.create(task.name, task.args, task.target, task.target_host, "direct")
        autotvm.tuner.XGBTuner(task, loss_type="rank").tune(
            min(trials, len(task.config_space)), options, callbacks=[autotvm.callback.log_to_file(LOG)]
        )
    with autotvm.apply_history_best(LOG):
        graph, lib, params = nnvm.compiler.build(net, target, {"data": shape}, "float32", params)

tuned = sum(kernel.origin != "default" for kernel in lib.model.kernels)
print(f"{len(tasks)} tasks, {tuned} kernels built from the log")
assert tuned == len(tasks)
folder = util.tempdir()
lib.export_library(folder.relpath("net.tar"))

context = tvm.context(str(target), 0)
if context.exist:
    module = graph_runtime.create(graph, tvm.module.load(folder.relpath("net.tar")), context)
    module.set_input("data", tvm.nd.array(np.random.default_rng(0).random(shape, "float32")))
    module.set_input(**params)
    print(f"{1e3 * module.module.time_evaluator('run', context, number=2)().mean:.2f} ms")
    np.testing.assert_allclose(module.get_output(0).asnumpy().sum(), 1, rtol=1e-4)
