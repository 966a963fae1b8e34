"""Operators mean what ONNX says, and valid models of every ordinary kind are accepted."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.kernels import assert_close
from support.models import Net, assert_matches, parse, random_feed, reference, small_classifier

import tilewright as tw
from tilewright import te
from tilewright.errors import ExecutionError, ModelError
from tilewright.frontends import custom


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
        ("(float[1,1,2] x) => (y) { y = MaxPool<kernel_shape=[3]>(x) }", 18, np.ones((1, 1, 2)), np.ones((1, 1, 0))),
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


@pytest.mark.parametrize("layout", ["NCHW8c", "NCHW16c"])
def test_a_factor_after_the_activation_stays_after_it(layout, rng):
    net = Net(rng, [1, 8, 6, 6])
    model = net.model(net.op("Mul", net.op("Relu", net.conv("x", 24)), net.constant(np.float32([-1.5]))))
    feed = random_feed(model, rng)
    assert_close(tw.compile(model, layout=layout).run(feed)[0], tw.compile(model, opt_level=0).run(feed)[0], 3e-5)
    assert_matches(model, feed, layout=layout)


def test_names_never_become_code(rng):
    model, name = small_classifier(rng), '"); @x = global i32 0 ; [bold]../../%s{0}\\\n'
    for at, node in enumerate(model.graph.node):
        node.name = f"{name}{at}"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    compiled = assert_matches(model, random_feed(model, rng, **{name: 2}))
    assert not any("global i32 0" in kernel.name + kernel.source() for kernel in compiled.kernels)


def test_a_node_of_a_thousand_inputs():
    assert tw.compile(parse(f"(float x) => (y) {{ y = Sum({', '.join('x' * 1000)}) }}"))(2.0) == 2000


def test_loops_nested_twenty_deep():
    body = "new0 = Concat<axis=0>(old0, old0)"
    for n in range(20):
        ports = f"(int64 i{n}, bool on{n}, float[] old{n}) => (bool on{n}, float[] new{n})"
        body = f"new{n + 1} = Loop(once, , old{n + 1}) <body = b {ports} {{ {body} }}>"
    assert tw.compile(parse(f"(float[2] old20) => (new20) {{ {body} }}", once=1))([1.0, 2.0]).tolist() == [1, 2, 1, 2]


def test_a_sparse_initializer():
    model = parse("(float[2,3] x) => (y) { y = Add(x, w) }")
    values, places = (
        numpy_helper.from_array(np.float32([5, 7]), "w"),
        numpy_helper.from_array(np.array([[0, 1], [1, 2]])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    assert tw.compile(model)(np.ones((2, 3), "float32")).tolist() == [[1, 6, 1], [1, 1, 8]]


def test_local_functions_with_attributes_defaults_and_omitted_inputs(rng):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "local": 1]>
        model (float[n] x) => (y) { t = local.Leaky(x) y = local.Twice<slope=0.25>(t) }
        <domain: "local", opset_import: ["": 18]>
        Leaky <slope: float = 0.5> (x, low) => (y) { t = LeakyRelu<alpha: float = @slope>(x) y = Clip(t, low) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <slope> (x) => (y) { t = local.Leaky<slope: float = @slope>(x) y = local.Leaky<slope: float = @slope>(t) }
    """)
    assert tw.compile(model)([-32.0, 3.0]).tolist() == [-1, 3]


def test_one_compiled_model_takes_any_axes(rng):
    model = parse("""(float[2,n,4] x, int64[1] a, int64[2] b) => (total, cut, wider, same) {
        total = ReduceSum<keepdims=0>(x, a)
        cut = Slice(x, starts, ends, b)
        wider = Pad(x, pads, , b)
        more = Unsqueeze(x, b)
        same = Squeeze(more, b)
    }""", starts=[1, 0], ends=[9, -1], pads=[1, 0, 2, 3])  # fmt: skip
    compiled, x = tw.compile(model), rng.standard_normal((2, 3, 4), np.float32)
    for a, b in [([0], [0, 1]), ([-1], [2, 0]), ([1], [-2, -1])]:
        assert_matches(model, {"x": x, "a": np.array(a), "b": np.array(b)}, compiled)
    for a, b, message in [([3], [0, 1], "'total': an axis does not exist"), ([0], [1, -2], "its axes repeat")]:
        with pytest.raises(ExecutionError, match=message):
            compiled(x, a, b)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x)"),
        (7, "y = BatchNormalization<spatial=0>(x, each, each, each, each)"),
        (9, "y = Slice<starts=[1], ends=[3], axes=[2]>(x)"),
        (9, "y, i = TopK<k=2>(x)"),
        (10, 'y = Pad<pads=[0,0,1,0,0,0,2,1], mode="reflect">(x)'),
        (10, "y = Clip<min=-0.5>(x)"),
        (11, "t = ReduceSum<axes=[1]>(x) y = Squeeze<axes=[1]>(t)"),
        (12, "t, y = Split<axis=1, split=[1,3]>(x)"),
        (12, "y = LogSoftmax(x)"),
        (18, "y = GroupNormalization<num_groups=2>(x, two, two)"),
    ],
)
def test_older_forms_of_operators(opset, body, rng):
    weights = {"each": rng.uniform(1, 2, (4, 3, 5)).astype("float32"), "two": np.float32([2, -1])}
    model = parse(f"(float[2,4,3,5] x) => (y) {{ {body} }}", opset, **weights)
    assert_matches(model, random_feed(model, rng))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 3e-3), ("bfloat16", 3e-2)])
def test_a_network_of_16_bit_floats(dtype, tolerance, rng, tmp_path):
    model = small_classifier(rng, batch=2)
    x = rng.standard_normal((2, 3, 16, 16)).astype(dtype)
    (expected,) = reference(model, {"x": x.astype("float32")})
    model.opset_import[0].version = 22
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name))
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    tw.compile(model).save(tmp_path / "half.tw")
    result = tw.load(tmp_path / "half.tw")(x)
    assert result.dtype == dtype
    assert np.abs(result.astype("float32") - expected).max() < tolerance * np.abs(expected).max()


def test_an_operator_of_the_users_own(monkeypatch, rng):
    monkeypatch.setitem(custom.OPERATORS, ("example", "Mix"), None)

    @tw.onnx_operator("Mix", "example")
    def mix(a, unused, b, gain=1.0):
        k = te.reduce_axis((0, a.shape[1]))
        return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k) * gain), a

    w, x = rng.standard_normal((2, 8, 8), np.float32)
    model = parse("(float[n,8] x) => (y, same) { t, same = example.Mix<gain=2.0>(x, , w) y = Relu(t) }", w=w)
    result, same = tw.compile(model)(x)
    assert_close(result, np.maximum(x @ w * 2, 0), 1e-5)
    np.testing.assert_array_equal(same, x)
    assert len(tw.tasks(model)) == 1
    with pytest.raises(ModelError, match=r"Mix: .*'loss'.* \(node 'y'\)"):
        tw.compile(parse("(float[8,8] x) => (y) { y = example.Mix<loss=2.0>(x, x, x) }"))


@pytest.mark.parametrize(
    ("stride", "dilation", "kernel"),
    [(1, 2, 3), (2, 3, 4), (3, 2, 3), (1, 3, 2), (3, 1, 1), (4, 1, 3), (2, 2, 3), (2, 1, 3), (3, 2, 5), (4, 6, 3)],
)
def test_a_transposed_convolution_spreads_a_nan_only_to_its_taps(stride, dilation, kernel, rng):
    nodes = f"y = ConvTranspose<strides=[{stride}], dilations=[{dilation}], pads=[1, 2]>(x, w)"
    model = parse(f"(float[1,3,n] x) => (y) {{ {nodes} }}", w=rng.standard_normal((3, 2, kernel), "float32"))
    feed = {"x": rng.standard_normal((1, 3, 9), "float32")}
    feed["x"][0, 1, 4] = np.nan
    np.testing.assert_allclose(
        tw.compile(model, fast_algorithms=False).run(feed)[0], reference(model, feed)[0], atol=1e-5
    )
