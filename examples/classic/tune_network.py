"""Tunes a ResNet's convolutions with AutoTVM, one task at a time, then builds, exports and runs it.

tilewright classic examples/classic/tune_network.py [LAYERS] [IMAGE_SIDE] [TRIALS_FOR_EACH_TASK]
"""

import sys

import numpy as np
import tvm
import tvm.relay.testing
import tvm.testing
from tvm import autotvm, relay
from tvm.autotvm.graph_tuner import DPTuner
from tvm.autotvm.tuner import XGBTuner
from tvm.contrib import graph_executor

layers, side, trials = map(int, sys.argv[1:] or (18, 224, 10))
target, dev, shape = tvm.target.Target("llvm"), tvm.cpu(), (1, 3, side, side)
convolutions = [relay.op.get("nn.conv2d")]
mod, params = relay.testing.resnet.get_workload(num_layers=layers, batch_size=1, image_shape=shape[1:])

tasks = autotvm.task.extract_from_program(mod["main"], target=target, params=params, ops=convolutions)
option = autotvm.measure_option(autotvm.LocalBuilder(), autotvm.LocalRunner(number=1, repeat=3))
for position, task in enumerate(tasks, 1):
    count = min(trials, len(task.config_space))
    bar = autotvm.callback.progress_bar(count, prefix=f"[task {position}/{len(tasks)}]")
    XGBTuner(task, loss_type="rank").tune(count, option, callbacks=[bar, autotvm.callback.log_to_file("kernels.log")])

graph_tuner = DPTuner(mod["main"], {"data": shape}, "kernels.log", convolutions, target)
graph_tuner.benchmark_layout_transform(min_exec_num=100)
graph_tuner.run()
graph_tuner.write_opt_sch2record_file("graph.log")

with tvm.transform.PassContext(opt_level=3):
    untuned = relay.build(mod, target=target, params=params)
    with autotvm.apply_graph_best("graph.log"):
        relay.build(mod, target=target, params=params).export_library("resnet.so")

image, results = np.random.rand(*shape), []
for label, lib in (("untuned", untuned), ("tuned", tvm.runtime.load_module("resnet.so"))):
    module = graph_executor.GraphModule(lib["default"](dev))
    module.set_input("data", image)
    print(label, module.benchmark(dev))
    results.append(module.get_output(0).numpy())
tvm.testing.assert_allclose(*results, rtol=1e-3, atol=1e-6)
