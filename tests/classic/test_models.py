"""The Relay front door, and tvmc."""

import json

import numpy as np
import onnxruntime
import pytest
from support.classic import auto_scheduler, autotvm, relay, run_classic, tvm
from support.kernels import assert_close, random_array

import tilewright as tw
from tilewright.errors import TilewrightWarning
from tilewright.frontends import zoo

graph_executor, tvmc = tvm.contrib.graph_executor, tvm.driver.tvmc


@pytest.fixture(scope="module")
def model():
    return zoo.bottleneck(channels=4, size=6)


def reference(model, **inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def run(lib, **inputs):
    module = graph_executor.GraphModule(lib["default"](tvm.cpu()))
    module.run(**inputs)
    return module.get_output(0).numpy()


def test_parameters_are_bound_given_later_or_changed(model, rng, tmp_path):
    x = random_array(rng, (1, 4, 6, 6))
    expected = reference(model, input=x)
    frozen, nothing = relay.frontend.from_onnx(model, {"input": x.shape})
    assert nothing == {}
    assert_close(relay.create_executor("graph", frozen, tvm.cpu(), "llvm").evaluate()(x).numpy(), expected)

    mod, params = relay.frontend.from_onnx(model, freeze_params=False)
    mod = tvm.ir.load_json(tvm.ir.save_json(mod))
    with relay.build_config(opt_level=1):
        graph, lib, _ = relay.build(mod, "llvm")
    lib.export_library(tmp_path / "net.tar")
    module = tvm.contrib.graph_runtime.create(graph, tvm.runtime.load_module(tmp_path / "net.tar"), ctx=tvm.cpu())
    module.load_params(bytearray(relay.save_param_dict(params)))
    module.set_input("input", x.astype("float64"), unknown=x)
    assert module.module.time_evaluator("run", tvm.cpu(), number=1, repeat=2)().results[1] > 0
    assert_close(module.get_output(0, tvm.nd.empty(x.shape)).numpy(), expected)

    shift = list(params)[-3]  # Of the last normalisation.
    params[shift] = tvm.nd.array(params[shift].numpy() + 1)
    bind = relay.transform.function_pass(lambda f, m, c: relay.build_module.bind_params_by_name(f, params), opt_level=1)
    assert_close(run(relay.build(tvm.transform.Sequential([bind])(mod), target="llvm"), input=x), expected + 1)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_convolutions_with_an_unknown_batch_are_tasks_in_any_layout(layout, rng):
    net = zoo.Network()
    model = net.finish(net.conv(net.input("input", ["n", 8, 6, 6]), 8, 3), ["n", 8, 6, 6])
    mod, params = relay.frontend.from_onnx(model, {"input": (relay.Any(), 8, 6, 6)})
    mod = relay.transform.ConvertLayout({"nn.conv2d": [layout, "default"]})(mod)
    (task,), weights = auto_scheduler.extract_tasks(mod["main"], params, "llvm")
    assert (weights, isinstance(task.compute_dag.tensors[0].shape[0], tvm.tir.Any)) == ([1], True)
    vm = tvm.runtime.vm.VirtualMachine(relay.vm.compile(mod, "llvm", params=params), tvm.cpu())
    for batch in (1, 3):
        x = random_array(rng, (batch, 8, 6, 6))
        assert_close(vm.run(tvm.nd.array(x)).numpy(), reference(model, input=x), 1e-4)


def test_both_kinds_of_log_reach_the_build(tmp_path):
    mod, params = relay.testing.mlp.get_workload(batch_size=2)
    assert autotvm.task.extract_from_program(mod, params, "llvm", ops=[relay.op.get("nn.conv2d")]) == []
    first = autotvm.task.extract_from_program(mod, params, "llvm", ops=[relay.op.get("nn.dense")])[0]
    logs = str(tmp_path / "autotvm.log"), str(tmp_path / "ansor.json")
    option = autotvm.measure_option("local", "local")
    autotvm.tuner.RandomTuner(first).tune(2, option, callbacks=[autotvm.callback.log_to_file(logs[0])])
    tasks, weights = auto_scheduler.extract_tasks(mod, params, "llvm")
    runner, callbacks = auto_scheduler.LocalRunner(min_repeat_ms=0), [auto_scheduler.RecordToFile(logs[1])]
    options = auto_scheduler.TuningOptions(len(tasks), runner=runner, measure_callbacks=callbacks)
    auto_scheduler.TaskScheduler(tasks, weights).tune(options)

    def tuned():
        return {kernel.name for kernel in relay.build(mod, "llvm", params=params).model.kernels if kernel.tuned}

    assert tuned() == set()
    with autotvm.apply_history_best(logs[0]):
        assert tuned() == {first.name}
    with auto_scheduler.ApplyHistoryBest(logs[1]):
        assert tuned() == {task.desc for task in tasks}
    assert tw.compile(relay.build_module.bind_params_by_name(mod, params).model, records=logs[0]).kernels[0].tuned

    entity = [["tile_ic", "sp", [-1, 8]], ["tile_oc", "sp", [-1, 16]]]
    old = {"input": ["llvm", "conv2d_NCHWc.x86", [], {}], "config": {"index": 1, "entity": entity}}
    (tmp_path / "old.log").write_text(json.dumps(old | {"result": [[0.1], 0, 1, 1], "version": 0.2}))
    with autotvm.apply_history_best(tmp_path / "old.log"), pytest.warns(TilewrightWarning, match="cannot be replayed"):
        assert tuned() == set()


@pytest.mark.parametrize(
    ("name", "options", "millions"),
    [
        ("resnet", {"num_layers": 50, "layout": "NHWC", "image_shape": (64, 64, 3)}, 25.6),
        ("resnet", {"num_layers": 20, "image_shape": (3, 28, 28), "num_classes": 10}, 0.3),
        ("mobilenet", {"image_shape": (3, 64, 64)}, 4.3),
        ("squeezenet", {"version": "1.1", "image_shape": (3, 64, 64)}, 1.3),
        ("vgg", {"image_shape": (3, 32, 32)}, 32.2),
        ("inception_v3", {"image_shape": (3, 75, 75)}, 23.9),
    ],
)
def test_workloads_have_their_usual_sizes_and_give_probabilities(name, options, millions, rng):
    mod, params = getattr(relay.testing, name).get_workload(batch_size=2, **options)
    assert sum(np.prod(value.shape) for value in params.values()) / 1e6 == pytest.approx(millions, abs=0.06)
    weights = {name: value.numpy() for name, value in params.items()}
    result = reference(mod.model, data=random_array(rng, (2, *options["image_shape"])), **weights)
    assert result.shape == (2, options.get("num_classes", 1000))
    assert_close(result.sum(1), [1, 1], 1e-4)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_module_takes_its_inputs_by_position(rng):
    torch = pytest.importorskip("torch")
    bag = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 3)).eval()
    tokens = torch.tensor([[1, 8, 2]])
    mod, params = relay.frontend.from_pytorch(torch.jit.trace(bag, tokens), [("ids", ((1, 3), "int64"))])
    assert_close(run(relay.build(mod, "llvm", params=params), ids=tokens.numpy()), bag(tokens).detach().numpy())


def test_tvmc(model, rng, tmp_path):
    (path := tmp_path / "expand=6.onnx").write_bytes(model.SerializeToString())
    loaded, x = tvmc.load(str(path), shape_dict={"input": [1, 4, 6, 6]}), random_array(rng, (1, 4, 6, 6))
    log = tvmc.tune(loaded, "llvm", trials=2, number=250, desired_layout="NHWC")  # 250 runs a trial, not 250 trials.
    package = tvmc.compile(loaded, "llvm", tuning_records=log, package_path=tmp_path / "m.tar", desired_layout="NHWC")
    assert sum(kernel.tuned for kernel in tw.load(package.package_path).kernels) >= 1
    result = tvmc.run(tvmc.TVMCPackage(package_path=package.package_path), device="cpu", inputs={"input": x})
    assert_close(result.outputs["output_0"], reference(model, input=x))
    assert run_classic("-m", "tvm.driver.tvmc", "run", "--output", "out.npz", "m.tar", cwd=tmp_path).returncode == 0
    assert np.load(tmp_path / "out.npz")["output_0"].shape == x.shape
    with pytest.raises(tvm.TVMError, match="mixed_precision"):
        tvmc.compile(loaded, "llvm", mixed_precision=True)
