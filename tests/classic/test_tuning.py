"""AutoTVM and the auto-scheduler: spaces, logs old and new, tuners and resuming."""

import json
import logging

import numpy as np
import pytest
from support.classic import auto_scheduler, autotvm, evaluate, te, tvm
from support.kernels import assert_close, random_array

from tilewright.errors import TilewrightWarning

OPTION = autotvm.measure_option("local", autotvm.LocalRunner(number=1, repeat=1))
ConfigSpace = autotvm.task.space.ConfigSpace


def product(n):
    A, k = te.placeholder((n, n), name="A"), te.reduce_axis((0, n), "k")
    return [A, te.compute((n, n), lambda y, x: te.sum(A[y, k] * A[k, x], k), "C")]


@autotvm.template("test/product")
def tiled(n, options):
    A, C = product(n)
    s, cfg = te.create_schedule(C.op), autotvm.get_config()
    cfg.define_split("tile", C.op.axis[1], num_outputs=2)
    cfg.define_knob("mode", options)
    _, inner = cfg["tile"].apply(s, C, C.op.axis[1])
    if cfg["mode"].val == "illegal":
        s[C].parallel(C.op.reduce_axis[0])
    if cfg["mode"].val == "unwanted":
        cfg.raise_error("not this one")
    if cfg["mode"].val == "vector":
        s[C].vectorize(inner)
    return s, [A, C]


def inner_size(s):
    return s.stages[-1].leaf_iter_vars[2].dom.extent.value


def old_line(size, cost, target="llvm -keys=cpu -link-params=0", error=0):
    """As TVM 0.8 wrote them."""
    entity = [["tile", "sp", [-1, size]], ["mode", "ot", "plain"]]
    fields = {"input": [target, "test/product", [8, ["plain"]], {}], "config": {"index": 0, "entity": entity}}
    return json.dumps(fields | {"result": [[cost, cost], error, 0.3, 1.6e9], "version": 0.2, "tvm_version": "0.8.0"})


def test_spaces():
    cfg = ConfigSpace()
    a, b, c, _ = cfg.define_split("exact", 512, num_outputs=4)
    cfg.define_split("powers", 12, policy="power2", num_outputs=2)
    cfg.define_split("both", cfg.axis(12), policy="verbose", num_outputs=2, filter=lambda e: e.size[-1] > 3)
    cfg.define_reorder("listed", [a, b, c], "candidate", candidate=[[c, a, b]])
    cfg.define_reorder("woven", [a, b, c], "interleave", spatial=[[a, b]], reduce=[[c]])
    cfg.define_annotate("marks", [a, b], "try_unroll_vec")
    values = {name: [entity.value for entity in entities] for name, entities in cfg.space_map.items()}
    assert (len(values["exact"]), values["exact"][:2]) == (220, [[-1, 1, 1, 1], [-1, 2, 1, 1]])
    assert [[size for _, size in values[name]] for name in ("powers", "both")] == [[1, 2, 4, 8], [4, 6, 8, 12]]
    assert (values["listed"], values["woven"], len(values["marks"])) == ([[2, 0, 1]], [[0, 1, 2], [0, 2, 1]], 8)
    assert len(cfg) == 220 * 4 * 4 * 2 * 8
    assert (cfg.get(221)["exact"].size, cfg.get(221)["powers"].size, cfg.get(221).index) == (
        [-1, 2, 1, 1],
        [-1, 2],
        221,
    )
    cfg.fallback_split("exact", [-1, 3, 10, 5])
    assert cfg["exact"].size == [8, 2, 8, 4]


def test_an_order_ignores_the_placeholders_after_its_axes():
    _, C = product(4)
    s, cfg = te.create_schedule(C.op), ConfigSpace()
    y, x = C.op.axis
    first, second = cfg.define_reorder("order", [y, x], policy="all")
    assert cfg.get(1)["order"].apply(s, C, [y, x, first, second]) == [x, y]
    assert [axis.name for axis in s[C].leaf_iter_vars] == ["x", "y", "k"]


def test_a_pure_copy_counts_its_own_flop():
    @autotvm.template("test/copy")
    def copy(data):
        rows, columns = data.shape
        out = te.compute((rows, columns), lambda i, j: data[i][j])
        autotvm.get_config().add_flop(rows * columns * 2)
        return te.create_schedule(out.op), [data, out]

    task = autotvm.task.create("test/copy", [te.placeholder((3, 5))], "llvm")
    assert (task.flop, task.workload) == (30, ("test/copy", ("TENSOR", (3, 5), "float32")))


def test_without_a_record_a_template_falls_back_and_says_so(caplog, rng):
    with caplog.at_level(logging.WARNING, "autotvm"):
        s, (A, C) = tiled(6, ["plain"])
    assert "no record of ('test/product', 6, ('plain',))" in caplog.text
    a = random_array(rng, (6, 6))
    assert inner_size(s) == 1
    assert_close(evaluate([A], C, [a], s), a @ a)


@pytest.mark.parametrize("kind", ["GridSearchTuner", "RandomTuner", "GATuner", "XGBTuner"])
def test_a_tuner_exhausts_a_small_space_and_logs_its_failures(kind, tmp_path):
    task, log = autotvm.task.create("test/product", (4, ["vector", "illegal"]), "llvm"), tmp_path / "log"
    tuner = getattr(autotvm.tuner, kind)(task)
    assert tuner.tune(50, OPTION, callbacks=[autotvm.callback.log_to_file(str(log))]) is None
    pairs = list(autotvm.record.load_from_file(log))
    assert sorted((inp.config.index, result.error_no) for inp, result in pairs) == list(enumerate([0, 0, 0, 1, 1, 1]))
    assert tuner.best_flops == task.flop / min(result.costs[0] for _, result in pairs)
    assert task.flop == autotvm.task.task.compute_flop(task.instantiate(tuner.best_config)[0]) == 2 * 4**3
    autotvm.record.pick_best(log, tmp_path / "best")
    assert len((tmp_path / "best").read_text().splitlines()) == 1
    with autotvm.apply_history_best(tmp_path / "best"), tvm.target.Target("llvm"):
        assert inner_size(tiled(4, ["vector", "illegal"])[0]) == tuner.best_config["tile"].size[-1]


def test_if_every_trial_fails_it_warns():
    tuner = autotvm.tuner.RandomTuner(autotvm.task.create("test/product", (4, ["illegal", "unwanted"]), "llvm"))
    with pytest.warns(TilewrightWarning, match="gave no schedule"):
        tuner.tune(3, OPTION)
    assert tuner.best_config is None


def test_tvms_own_logs_apply_to_templates(tmp_path):
    lines = ["# a comment", old_line(1, 3.0), old_line(2, 2.0), old_line(8, 1e-9, error=4), '{"input": ["torn']
    lines += [old_line(4, 5.0, "llvm -keys=cpu -model=board"), old_line(8, 1.0, "cuda -keys=cuda,gpu")]
    (log := tmp_path / "old.log").write_text("\n".join(lines))
    for target, size in {"llvm -mcpu=core-avx2": 2, "llvm -model=board": 4, "cuda": 8}.items():
        with autotvm.apply_history_best(str(log)), tvm.target.Target(target):
            assert inner_size(tiled(8, ["plain"])[0]) == size
    inp, result = autotvm.record.decode(lines[2])
    assert autotvm.record.decode(autotvm.record.encode(inp, result))[1] == result
    log.write_text(old_line(2, 2.0).replace('"mode"', '"older"'))
    with autotvm.apply_history_best(log), pytest.raises(tvm.TVMError, match="cannot be replayed"):
        tiled(8, ["plain"])


def test_history_is_not_measured_again_and_a_configuration_can_be():
    task, seen = autotvm.task.create("test/product", (8, ["plain"]), "llvm"), []
    tuner = autotvm.tuner.GridSearchTuner(task)
    tuner.load_history(map(autotvm.record.decode, [old_line(1, 3.0), old_line(4, 1.0), old_line(2, 2.0)]))
    tuner.tune(9, OPTION, callbacks=[lambda _, inputs, results: seen.extend(inputs)])
    assert [inp.config["tile"].size[-1] for inp in seen] == [4, 8]  # The winner sets the pace, then the one left.
    (result,) = autotvm.measure.create_measure_batch(task, OPTION)(seen[1:])
    assert (result.error_no, result.costs[0] > 0) == (0, True)


def test_a_template_in_two_halves_measures_with_given_indices():
    @autotvm.register_topi_compute("test/lookup")
    def lookup(cfg, data, index):
        cfg.define_knob("unroll", [False, True])
        return te.compute(index.shape, lambda i: data[index[i]])

    @autotvm.register_topi_schedule("test/lookup")
    def schedule(cfg, outs):
        s = te.create_schedule(outs[0].op)
        if cfg["unroll"].val:
            s[outs[0]].unroll(outs[0].op.axis[0])
        return s

    task = autotvm.task.create("test/lookup", (te.placeholder((5,)), te.placeholder((3,), "int")), "llvm")
    tuner, runner = autotvm.tuner.XGBTuner(task), autotvm.LocalRunner()
    tuner.tune(2, autotvm.measure_option("local", runner))
    assert tuner.best_config is not None
    runner.ref_input = [np.zeros(5), np.array([0, 1, 5]), np.zeros(3)]
    with pytest.raises(tvm.TVMError, match="out of range"):
        tuner.tune(2, autotvm.measure_option("local", runner))


auto_scheduler.register_workload("test_product", product)


def options_for(log, trials):
    runner = auto_scheduler.LocalRunner(min_repeat_ms=0)
    return auto_scheduler.TuningOptions(trials, runner=runner, measure_callbacks=[auto_scheduler.RecordToFile(log)])


def test_auto_scheduling_resumes_and_prints_python_that_runs(tmp_path, rng):
    task, log = auto_scheduler.SearchTask(func=product, args=(48,), target="llvm"), str(tmp_path / "log.json")
    assert (task.workload_key, task.compute_dag.flop_ct) == ('["test_product", 48]', 2 * 48**3)
    task.tune(options_for(log, 4))
    policy = auto_scheduler.SketchPolicy(task, init_search_callbacks=[auto_scheduler.PreloadMeasuredStates(log)])
    task.tune(options_for(log, 4), search_policy=policy)
    pairs = list(auto_scheduler.load_records(log))
    assert (len(pairs), len({inp.state.identity for inp, _ in pairs})) == (8, 7)
    assert all(cost.value > 0 for _, result in pairs for cost in result.costs)

    later = auto_scheduler.SearchTask(workload_key=task.workload_key, target="llvm")
    (s, (A, C)), a, script = later.apply_best(log), random_array(rng, (48, 48)), {}
    assert_close(evaluate([A], C, [a], s), a @ a)
    exec(later.print_best(log), script)
    assert script["schedule"]([C]).steps == s.steps
    with pytest.raises(RuntimeError, match="no valid schedule"):
        auto_scheduler.SearchTask(func="test_product", args=(47,), target="llvm").apply_best(log)
    with pytest.raises(ValueError, match="cuda"):
        task.print_best(log, print_mode="cuda")


def test_tvms_own_steps_cannot_be_replayed(tmp_path):
    task = auto_scheduler.SearchTask(func=product, args=(8,), target="llvm")
    steps = [[], [["SP", 2, 0, 8, [1, 2, 4], 1]]]
    line = {"i": [[task.workload_key, "llvm -keys=cpu", []], steps], "r": [[0.1], 0, 1, 1], "v": "v0.6"}
    (log := tmp_path / "old.json").write_text(json.dumps(line))
    with pytest.raises(RuntimeError, match=r"made by TVM.*cannot be replayed"):
        task.apply_best(log)
    with pytest.warns(TilewrightWarning, match="cannot be replayed"):
        auto_scheduler.XGBModel().update_from_file(log)


def test_mistakes_with_tasks():
    with pytest.raises(RuntimeError, match="override"):
        auto_scheduler.register_workload("test_product", product)
    with pytest.raises(ValueError, match="'B' fits no placeholder"):
        auto_scheduler.SearchTask(func=product, args=(2,), task_inputs={"B": tvm.nd.empty((2, 2))})
    with pytest.raises(AssertionError, match="no tasks"):
        auto_scheduler.TaskScheduler([])
    tasks = [auto_scheduler.SearchTask(func=product, args=(n,)) for n in (2, 3)]
    with pytest.raises(ValueError, match="2 or more"):
        auto_scheduler.TaskScheduler(tasks).tune(auto_scheduler.TuningOptions(1))


def test_code_for_another_cpu_is_estimated_and_still_applies(tmp_path):
    here_is_arm = "aarch64" in tvm.build(*tiled(2, ["plain"])).get_source()
    target, log = f"llvm -mcpu={'skylake-avx512' if here_is_arm else 'cortex-a72'}", str(tmp_path / "a=b.json")
    task = auto_scheduler.SearchTask(func=product, args=(16,), target=target)
    with pytest.warns(TilewrightWarning, match="nothing was timed"):
        task.tune(options_for(log, 5))
    assert "vectorize" in task.print_best(log)
