"""Whole models against ONNX Runtime, at every level, layout and algorithm."""

import re

import numpy as np
import onnx
import pytest
from support.kernels import TARGETS, assert_close
from support.models import Net, assert_matches, parse, random_feed, small_classifier

import tilewright as tw
from tilewright.driver.api import plan_for
from tilewright.driver.assemble import assemble
from tilewright.errors import CompileError, FileError, InputError, ModelError, UsageError
from tilewright.frontends import zoo
from tilewright.graph.arena import Arena
from tilewright.graph.layouts import LAYOUT_NAMES


def branching_network(rng, symbolic):
    """Random layers, each fed by any earlier one of the same size."""
    net = Net(rng, ["n", 8, "h", "w"] if symbolic else [int(rng.integers(1, 3)), 8, 9, 14])
    pool = ["x"]

    def pick(items):
        return items[rng.integers(len(items))]

    def residual(x):
        return net.op("Add", net.conv(x, net.channels[x], pick([1, 3])), x)

    def through_a_view(x):
        flat = net.op("Reshape", x, net.constant([0, 0, -1]))
        return net.op("Reshape", net.op("Softmax", flat, axis=pick([1, 2])), net.op("Shape", x))

    layers = [
        lambda x: net.op("Relu", net.batch_norm(net.conv(x, pick([8, 12, 20])))),
        lambda x: net.conv(x, pick([8, 24]), dilation=2),
        lambda x: net.conv(x, net.channels[x] * pick([1, 2]), pick([3, 5]), group=net.channels[x]),
        lambda x: net.conv(x, 16, pick([1, 3]), group=pick([2, 4])),
        lambda x: net.conv(net.op("Relu", net.conv(net.op("Tanh", net.conv(x, 48, 1)), 48, group=48)), 8, 1),
        lambda x: net.op("Mul", net.op("Relu", net.conv(x, 12, 1)), net.random(1)),
        lambda x: net.op(pick(["MaxPool", "AveragePool"]), x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda x: net.op("Concat", x, other := pick(pool), axis=1, channels=net.channels[x] + net.channels[other]),
        lambda x: net.op("Mul", x, net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), net.channels[x], 1))),
        residual,
        through_a_view,
    ]
    for _ in range(5):
        pool.append(pick(layers)(pick(pool[-2:])))
    up = net.op(
        "ConvTranspose", pool[-1], net.random(net.channels[pool[-1]], 4, 3, 3), strides=[2, 2], pads=[1, 0, 0, 1]
    )
    return net.model(net.conv(pool[-2], 8, strides=[2, 2]), up)


@pytest.mark.seeds(16)
def test_any_mix_of_layouts_and_algorithms_gives_the_same_answer(seed):
    rng = np.random.default_rng(seed)
    model = branching_network(rng, symbolic=seed % 4 == 3)
    layouts = {node.name: str(rng.choice(LAYOUT_NAMES)) for node in model.graph.node if node.op_type == "Conv"}
    plan = plan_for(
        model, None, TARGETS[seed % len(TARGETS)], 3, layout=layouts, opt_level=min(3, int(rng.integers(7)))
    )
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


@pytest.mark.parametrize(
    ("text", "opset", "x", "expected"),
    [
        ("(float[2,3,4] x) => (y) { y = Softmax(x) }", 11, np.zeros((2, 3, 4)), np.full((2, 3, 4), 1 / 12)),
        ("(float[3] x) => (y) { y = Relu(x) }", 18, [np.nan, 1, -2], [np.nan, 1, 0]),
        ("(float[2] x) => (y) { y = Softplus(x) }", 18, [250, -30], [250, np.exp(-30)]),
        (
            "(float[4] x) => (y) { s = Constant<value_floats=[1.0]>() y = LayerNormalization(x, s) }",
            18, np.arange(80000, 80004), [-1.3416354, -0.4472118, 0.4472118, 1.3416354],
        ),
        ("(float[10] x) => (y) { a, b, y = Split<num_outputs=3>(x) }", 18, np.arange(10), [8, 9]),
        ("(float[30] x) => (y) { s = Constant<value_floats=[0.0]>() y = Min(x, s) }", 18, np.ones(30), np.zeros(30)),
        (
            "(float[1,3,17,17] x) => (y) "
            "{ y = AveragePool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x) }",
            18, np.ones((1, 3, 17, 17)), np.ones((1, 3, 9, 9)),
        ),
        ("(float x) => (y) { y = Neg(x) }", 18, 2, -2),
        ("(float[0,3] x) => (y) { y = ReduceSum<keepdims=0>(x) }", 18, np.zeros((0, 3)), 0),
    ],
)  # fmt: skip
def test_known_values(text, opset, x, expected):
    np.testing.assert_allclose(
        tw.compile(parse(text, opset))(np.array(x, "float32")), np.array(expected, "float32"), rtol=1e-5, strict=True
    )


def test_transposed_convolution_with_output_padding(rng):
    net = Net(rng, [1, 3, 28, 28])
    model = net.model(
        net.op("ConvTranspose", "x", net.random(3, 6, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    )
    assert assert_matches(model, random_feed(model, rng)).outputs[0].shape == (1, 6, 56, 56)


def test_ordinary_variety_just_works(rng):
    model = parse(
        "(float[2] x, float[2] w) => (y, x, y, w) { y = Relu(t) t = Add(x, w) }", w=np.array([1, -5], "float32")
    )
    name = 'вход "0"\n%'
    model.graph.input[0].name = model.graph.output[1].name = model.graph.node[1].input[0] = name
    results = tw.compile(model).run({name: np.ones(2, "float32")})
    assert [result.tolist() for result in results] == [[2, 0], [1, 1], [2, 0], [1, -5]]


def test_every_unsupported_node_is_listed_at_once():
    model = parse(
        "(float[2,2] x) => (y) { a = Det(x) b = custom.Thing(a) c = Relu<odd=1>(x) d = Det(b) y = Add(c, d) }"
    )
    with pytest.raises(ModelError) as caught:
        tw.compile(model)
    assert str(caught.value).splitlines()[1:] == [
        "  Det: this operator is not supported (node 'a', 'd')",
        "  Thing: there is no supported operator of that name in the domain 'custom' (node 'b')",
        "  Relu: the attribute 'odd' is not supported (node 'c')",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (y) { y = Add(x, z) z = Relu(y) }", "has a cycle"),
        ("(float[2] x) => (y) { y = Add(x, z) }", "'z' is used, but nothing defines it"),
        ("(float[2] x, float[3] z) => (y) { y = Add(x, z) }", "2 and 3 cannot be broadcast together (node 'y')"),
        ("(float[2] x, int64[2] z) => (y) { y = Add(x, z) }", "float32 and int64"),
        ("(float16[2] x) => (y) { y = Relu(x) }", "the input 'x' cannot be used: the element type float16"),
        ("(float[] x) => (y) { y = Relu(x) }", "declares no shape"),
    ],
)
def test_malformed_models(text, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        tw.compile(parse(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (small_classifier(np.random.default_rng(0)).SerializeToString()[:2000], "cut off"),
    ],
    ids=["empty", "lfs", "html", "cut"],
)
def test_files_that_are_not_models(content, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        tw.compile(tmp_path / "model.onnx")


def test_external_data(tmp_path, rng):
    model, path = small_classifier(rng), tmp_path / "model.onnx"
    onnx.save(onnx.ModelProto.FromString(model.SerializeToString()), path, save_as_external_data=True, location="data")
    assert_matches(model, random_feed(model, rng), tw.compile(path))
    (tmp_path / "data").unlink()
    with pytest.raises(ModelError, match="external data"):
        tw.compile(path)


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
