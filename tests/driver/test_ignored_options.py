"""No option is silently ignored: each is honoured, or warned of once."""

import ast
import warnings
from pathlib import Path

import pytest
from support.classic import auto_scheduler, autotvm, relay, tvm
from support.formulas import matmul, template

import tilewright as tw
from tilewright import te
from tilewright.classic.measuring import budget_of
from tilewright.driver.tuning.measuring import _open_measurer
from tilewright.errors import TilewrightWarning
from tilewright.frontends import zoo
from tilewright.search import stopwatch
from tilewright.search.records import RecordStore

SOURCE = Path(tw.__file__).parent
DOORS = sorted(
    [
        *(path for door in ("classic", "cli", "te") for path in (SOURCE / door).rglob("*.py")),
        *(SOURCE / "driver" / name for name in ("build.py", "compile.py", "tune.py")),
    ]
)
# Their parameters are set by Python, or by the method that they stand in for.
PROTOCOLS = {
    "__exit__",
    "__dlpack__",
    "__or__",
    "find_spec",
    "exec_module",
    "_query_inside",
    "_define",
    "_line",
    "_show_warning",
}


def unused_parameters(text):
    """Those that a function neither reads nor drops with `del` and a reason. Callbacks inside it are its own affair."""
    tree, lines = ast.parse(text), text.splitlines()
    scopes = [tree, *(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))]
    for function in (node for scope in scopes for node in scope.body if isinstance(node, ast.FunctionDef)):
        if function.name in PROTOCOLS or isinstance(function.body[0], ast.Raise):
            continue
        names = [node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Name)]
        used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        used |= {name.id for name in names if isinstance(name.ctx, ast.Del) and "  # " in lines[name.lineno - 1]}
        parameters = [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
        yield from (f"{function.name}({name})" for name in parameters if name not in {*used, "self", "cls"})


def test_every_parameter_is_used_or_dropped_for_a_reason():
    assert list(unused_parameters("def f(a, b, c, **_):\n del a  # A label.\n del b\n return c")) == ["f(b)", "f(_)"]
    found = {str(path.relative_to(SOURCE)): list(unused_parameters(path.read_text())) for path in DOORS}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize("options", [autotvm.LocalRunner(), autotvm.LocalBuilder(), auto_scheduler.TuningOptions()])
def test_every_stored_option_is_read(options):
    nodes = [node for path in DOORS for node in ast.walk(ast.parse(path.read_text()))]
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)}
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "getattr"]
    assert set(vars(options)) - read - {getattr(call.args[1], "value", None) for call in calls} == set()


def formula():
    return matmul(8, 8, 8)


def search_task(**options):
    return auto_scheduler.SearchTask(compute_dag=auto_scheduler.ComputeDAG(formula()), target="llvm", **options)


def tvmc_model():
    return tvm.driver.tvmc.TVMCModel(*relay.frontend.from_onnx(zoo.bottleneck(channels=4, size=6)))


def graph_tuner():
    return autotvm.graph_tuner.DPTuner(None, {}, [], [], "llvm")


IGNORED = {
    "opt_level=0": lambda: tw.tasks(formula(), opt_level=0),
    "layout='NHWC'": lambda: tw.tasks(template, layout="NHWC"),
    "fast_algorithms=False": lambda: tw.tune(template, trials=1, fast_algorithms=False),
    "shapes['A']=(4, 4)": lambda: tw.tasks(formula(), shapes={"A": (4, 4)}),
    "shapes['x']": lambda: tw.tasks(formula(), shapes={"x": (8, 8)}),
    "example_inputs": lambda: tw.tasks(formula(), [1]),
    "records='r'": lambda: tw.build(tensors := formula(), te.create_schedule(tensors[-1].op), records="r"),
    "'NCWH' for nn.conv2d": lambda: relay.transform.ConvertLayout({"nn.conv2d": ["NCWH", "default"]}),
    "'NCHW' for nn.dense": lambda: relay.transform.ConvertLayout({"nn.conv2d": ["NHWC"], "nn.dense": ["NCHW"]}),
    "objective_func": lambda: auto_scheduler.TaskScheduler([search_task()], objective_func=max),
    "load_model_file='m'": lambda: auto_scheduler.TaskScheduler([search_task()], load_model_file="m"),
    "strategy='round-robin'": lambda: auto_scheduler.TaskScheduler([search_task()], strategy="round-robin"),
    "hardware_params": lambda: search_task(hardware_params=auto_scheduler.HardwareParams(4)),
    "layout_rewrite_option": lambda: search_task(layout_rewrite_option=auto_scheduler.LayoutRewriteOption(2)),
    "target_host": lambda: search_task(target_host="llvm -mtriple=aarch64-linux-gnu"),
    "benchmark_layout_transform": lambda: graph_tuner().benchmark_layout_transform(min_exec_num=2000),
    "build_func='ndk'": lambda: autotvm.LocalBuilder(build_func="ndk"),
    "protocol='pickle'": lambda: autotvm.callback.log_to_file("log", "pickle"),
    "disabled_pass=['FuseOps']": lambda: tvm.transform.PassContext(3, disabled_pass=["FuseOps", "AlterOpLayout"]),
    "tir.disable_vectorize": lambda: tvm.transform.PassContext(config={"tir.disable_vectorize": True}),
    "dump_code='ll'": lambda: tvm.driver.tvmc.compile(tvmc_model(), "llvm", dump_code="ll"),
    "dtype=": lambda: relay.frontend.from_onnx(zoo.bottleneck(channels=4, size=6), dtype="float16"),
}


@pytest.mark.parametrize("option", IGNORED)
def test_an_option_with_no_effect_warns_once_at_its_caller(option):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TilewrightWarning)
        for _ in range(2):
            IGNORED[option]()
    (warning,) = (warning for warning in caught if warning.category is TilewrightWarning)
    assert option in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.gpu(emulated=True)
def test_a_second_gpu_is_not_passed_off_as_the_first():
    with pytest.warns(TilewrightWarning, match="ignores dev_id=1: code runs on the first GPU"):
        tvm.cuda(1)


def test_the_usual_calls_are_quiet():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TilewrightWarning)
        tw.tasks(formula(), opt_level=3, layout="auto", fast_algorithms=True, records=False)
        autotvm.LocalBuilder(build_func="default")
        auto_scheduler.LocalRPCMeasureContext(repeat=1, min_repeat_ms=300, timeout=10, enable_cpu_cache_flush=True)
        search_task(target_host="llvm", task_inputs_save_to_file=True)
        relay.transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"], "nn.max_pool2d": ["NHWC"]})
        tvm.transform.PassContext(3, disabled_pass=["FoldScaleAxis"], config={"relay.backend.use_auto_scheduler": True})
        graph_tuner().run()
    assert [str(warning.message) for warning in caught] == []


def test_shapes_give_the_sizes_that_a_formula_is_tuned_at():
    tw.tune(matmul(te.var("m"), 8, 16), trials=1, shapes={"A": (37, 16)})
    assert {tuple(record.sizes) for record in RecordStore(None)} == {(37,)}


def test_a_runner_rests_before_each_race_and_flushes_before_each_sample(monkeypatch):
    runner = autotvm.LocalRunner(number=1, repeat=2, cooldown_interval=0.25, enable_cpu_cache_flush=True)
    budget, events = budget_of(autotvm.LocalBuilder(timeout=7), runner, 1, None, "auto"), []
    budget.pool = object()
    with _open_measurer(RecordStore(False), budget, 0) as measurer:
        pacing = measurer.pacing
    monkeypatch.setattr(stopwatch.time, "sleep", events.append)
    monkeypatch.setattr(stopwatch.Runner, "sample", lambda run, number: events.append(f"{number} run") or 0.01)
    monkeypatch.setattr(stopwatch.Stopwatch, "_runner", lambda watch, compiled: stopwatch.Runner(None))
    monkeypatch.setattr(stopwatch.Stopwatch, "_flush", lambda watch, size: events.append("flush") or 0.01)
    compiled = stopwatch.CompiledCandidate("", None, 0, None)
    stopwatch.Stopwatch().race(compiled, compiled, pacing)
    assert (measurer.compile_timeout, events[0], events[-8:]) == (7, 0.25, ["flush", "1 run"] * 4)
