"""Whole models against ONNX Runtime, at every level, layout and algorithm."""

import re

import numpy as np
import pytest
from support.kernels import TARGETS, assert_close
from support.models import Net, assert_matches, branching_network, parse, random_feed, small_classifier

import tilewright as tw
from tilewright.driver.assemble import assemble
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.errors import CompileError, FileError, InputError, UsageError
from tilewright.frontends import zoo
from tilewright.graph.arena import Arena
from tilewright.graph.layouts import LAYOUT_NAMES


@pytest.mark.seeds(16)
def test_any_mix_of_layouts_and_algorithms_gives_the_same_answer(seed):
    rng = np.random.default_rng(seed)
    model = branching_network(rng, symbolic=seed % 4 == 3)
    layouts = {node.name: str(rng.choice(LAYOUT_NAMES)) for node in model.graph.node if node.op_type == "Conv"}
    level = min(3, int(rng.integers(7)))
    plan = plan_for(model, Options.parse(TARGETS[seed % len(TARGETS)], 3, layout=layouts, opt_level=level))
    compiled = assemble(plan, {task: (task.propose(str(rng.choice(task.variants))), "default") for task in plan.tasks})
    for sizes in ({"n": 2, "h": 7, "w": 10}, {"n": 1, "h": 13, "w": 3}):
        assert_matches(model, random_feed(model, rng, **sizes), compiled, tolerance=1e-4)


@pytest.mark.parametrize("level", range(4))
def test_the_tasks_are_the_tunable_kernels(level, rng):
    model = small_classifier(rng)
    compiled = assert_matches(model, random_feed(model, rng), opt_level=level)
    tasks = tw.tasks(model, opt_level=level)
    assert [task.name for task in tasks] == [kernel.name for kernel in compiled.kernels if kernel.tunable]
    assert [task.count for task in tasks] == [1, 2, 1, 1]
    assert (len(compiled.kernels) == len(tasks)) == (level > 0)


def test_batch_norm_folds_into_the_weights(rng):
    model = small_classifier(rng)
    assert [tw.tasks(model, opt_level=level)[0].name for level in (1, 2)] == ["conv_add_mul_relu_0", "conv_add_relu_0"]


def test_without_fast_algorithms_a_nan_stays_within_its_window(rng):
    net = Net(rng, [1, 64, 24, 24])
    model, x = net.model(net.conv("x", 64)), np.zeros((1, 64, 24, 24), "float32")
    x[0, 0, 10, 10] = np.nan
    assert tw.compile(model).kernels[0].variant.startswith("winograd")
    assert np.isnan(tw.compile(model, fast_algorithms=False)(x)[0, 0]).sum() == 9


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "bottleneck"])
def test_zoo(name, rng):
    model = zoo.zoo_model(name)
    assert_matches(model, random_feed(model, rng), tolerance=1e-4)


def test_wrong_options_and_inputs_say_what_was_expected(rng):
    source = parse("(float[n,3] x) => (y) { y = Relu(x) }")
    for options, message in [
        ({"shapes": {"z": (1,)}}, "the model's inputs are: 'x'"),
        ({"shapes": {"x": (1,)}}, "has 2 dimensions"),
        ({"layout": "NWHC"}, "choose from auto, NCHW"),
        ({"layout": {"yy": "NHWC"}}, "did you mean 'y'"),
        ({"opt_level": 4}, "0, 1, 2 or 3"),
        ({"threads": 0}, "from 1 to"),
    ]:
        with pytest.raises(UsageError, match=message):
            tw.compile(source, **options)
    with pytest.raises(FileError, match="No such file"):
        tw.compile("absent.onnx")
    model, x = tw.compile(source), rng.standard_normal((4, 6), "float32")
    with pytest.raises(
        InputError, match=re.escape("there is no input 'X'; 'x' is missing. The model's inputs are 'x': float32[n, 3]")
    ):
        model.run({"X": x})
    with pytest.raises(InputError, match=re.escape("'x' must be float32[n, 3], but it is float32[4, 6]")):
        model(x)
    assert_close(model(x[:, ::2]), x[:, ::2].clip(0))


@pytest.mark.seeds(5)
def test_the_memory_plan_reuses_space_and_never_overlaps(seed):
    rng, arena, live, total = np.random.default_rng(seed), Arena(), {}, 0
    for owner in range(200):
        size = int(rng.integers(1, 5000))
        start, total = arena.allocate(owner, size), total + size
        assert all(start >= end or start + size <= other for other, end in live.values())
        live[owner] = start, start + size
        while len(live) > 5:
            arena.release(gone := list(live)[rng.integers(len(live))])
            del live[gone]
    arena.check()
    assert arena.size < total / 8


def test_the_plan_checker_catches_an_overlap():
    arena = Arena()
    arena.allocate("a", 256)
    arena._gaps.append((64, 192))
    arena.allocate("b", 64)
    with pytest.raises(CompileError, match="twice"):
        arena.check()


def test_layers_share_a_kernel_though_an_input_that_it_never_reads_is_a_weight_in_only_one(rng):
    nodes = "first = ScatterElements(x, given, updates) y = ScatterElements(first, stored, updates)"
    model = parse(
        f"(float[3,4] x, int64[0,4] given, float[0,4] updates) => (y) {{ {nodes} }}", stored=np.zeros((0, 4), "int64")
    )
    x = rng.standard_normal((3, 4), "f")
    np.testing.assert_array_equal(tw.compile(model)(x, np.zeros((0, 4), "int64"), np.zeros((0, 4), "f")), x)
