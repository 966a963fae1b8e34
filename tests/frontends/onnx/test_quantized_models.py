"""Quantised operators, and the rewrites that turn QDQ graphs into integer products."""

import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from support.models import parse, random_feed, reference, small_classifier

import tilewright as tw


def bytes_of(rng, dtype, *shape):
    info = np.iinfo(dtype)
    return np.asarray(rng.integers(info.min, info.max + 1, shape), dtype)


def integer_kernels(model):
    return [kernel.name for kernel in model.kernels if "integer" in kernel.name]


@pytest.mark.seeds(12)
def test_integer_convolution_is_exact(seed):
    rng = np.random.default_rng(seed)
    (first, second), groups, depth = rng.choice(["int8", "uint8"], 2), *rng.choice([1, 3, 4], 2)
    x, w = bytes_of(rng, first, 2, groups * depth, 7, 6), bytes_of(rng, second, groups * 6, depth, 3, 2)
    x_zero, w_zero = bytes_of(rng, first), bytes_of(rng, second, len(w)) * np.array(seed % 2, second)
    geometry = f"<group={groups}, pads=[1,0,2,1], strides=[2,1], dilations=[1,2]>"
    text = f"({first}[n,{x.shape[1]},7,6] x, {first} p) => (y) {{ y = ConvInteger{geometry}(x, w, p, q) }}"
    centred = {"x": np.float32(x) - x_zero, "w": np.float32(w) - w_zero.reshape(-1, 1, 1, 1)}
    (expected,) = reference(parse(f"(float[] x, float[] w) => (y) {{ y = Conv{geometry}(x, w) }}"), centred)
    np.testing.assert_array_equal(
        tw.compile(parse(text, w=w, q=w_zero))(x, x_zero), expected.astype("int32"), strict=True
    )


def test_integer_convolution_with_weights_of_a_size_left_open(rng):
    text = "(uint8[1,c,6,6] x, uint8[k,c,3,3] w) => (y) { y = ConvInteger(x, w, p, q) }"
    model = parse(text, p=np.uint8(3), q=np.uint8(100))
    feed = {"x": bytes_of(rng, "uint8", 1, 5, 6, 6), "w": bytes_of(rng, "uint8", 7, 5, 3, 3)}
    np.testing.assert_array_equal(tw.compile(model).run(feed), reference(model, feed), strict=True)


@pytest.mark.parametrize(
    ("left", "right", "left_zero", "right_zero"),
    [
        ((5, 7), (7, 33), (5,), (33,)),
        ((2, 5, 64), (64, 18), (), (18,)),
        ((2, 5, 6), (2, 6, 3), (2, 5, 1), (2, 1, 3)),
        ((9,), (2, 9, 4), (), ()),
        ((3, 9), (9,), (), ()),
        ((3, 0), (0, 2), (), ()),
    ],
)
@pytest.mark.parametrize("types", [("uint8", "int8"), ("int8", "uint8")])
def test_integer_matrix_products_are_exact(left, right, left_zero, right_zero, types, rng):
    a, b, p, q = (
        bytes_of(rng, t, *shape) for t, shape in zip(2 * types, (left, right, left_zero, right_zero), strict=True)
    )
    model = parse(f"({types[0]}{list(left)} a) => (y) {{ y = MatMulInteger(a, b, p, q) }}", b=b, p=p, q=q)
    expected = (np.int32(a) - (p[:, None] if p.ndim == 1 else p)) @ (np.int32(b) - q)
    np.testing.assert_array_equal(tw.compile(model)(a), expected, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_quantising_rounds_ties_to_even_before_the_zero_point_and_saturates(dtype):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e9, -1e9, np.inf, -np.inf]) * 2
    model = parse("(float[9] x) => (y) { y = QuantizeLinear(x, s, z) }", 21, s=np.float32(2), z=np.array(3, dtype))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert tw.compile(model)(x).tolist() == [3, 5, 5, 3, 1, high, low, high, low]


@pytest.fixture
def quantise(tmp_path, rng):
    """Quantises a small network with ONNX Runtime's own tool."""

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    source = small_classifier(rng, batch=4)
    feeds = iter([random_feed(source, rng) for _ in range(3)])

    def run(static=True, **options):
        onnx.save(source, tmp_path / "float.onnx")
        paths = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
        quantization.quantize_static(*paths, Samples(), **options) if static else quantization.quantize_dynamic(
            *paths, **options
        )
        return source, onnx.load(paths[1])

    return run


@pytest.mark.parametrize(
    "options",
    [
        {"per_channel": True},
        {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8},
        {"quant_format": quantization.QuantFormat.QOperator, "activation_type": quantization.QuantType.QUInt8},
        {"static": False, "weight_type": quantization.QuantType.QUInt8},
    ],
    ids=["qdq", "qdq-asymmetric", "operators", "dynamic"],
)
def test_a_quantised_network_runs_on_integers_and_is_as_close_as_onnx_runtime(options, quantise, rng):
    source, quantised = quantise(**options)
    feed, model = random_feed(source, rng), tw.compile(quantised)
    (exact,), (theirs,), (ours,) = reference(source, feed), reference(quantised, feed), model.run(feed)
    assert np.linalg.norm(ours - exact) < 1.25 * np.linalg.norm(theirs - exact)
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(exact)
    assert integer_kernels(model) == [
        kernel.name for kernel in model.kernels if re.search("conv|matmul|gemm", kernel.name)
    ]
    assert len(integer_kernels(model)) >= 3


@pytest.mark.parametrize(
    ("body", "on_integers"),
    [
        ("w = DequantizeLinear<axis=1>(raw, scales, zeros) y = MatMul(a, w)", True),
        ("w = DequantizeLinear<axis=0>(raw, scales, zeros) t = Transpose(w) y = MatMul(a, t)", True),
        ("w = DequantizeLinear<axis=0>(raw, scales, zeros) y = Gemm<transB=1>(a, w, scales)", True),
        ("w = DequantizeLinear(raw, s) b = DequantizeLinear(bias, square) y = Gemm(a, w, b)", True),
        ("w = DequantizeLinear(raw, s) b = DequantizeLinear(bias, s) y = Gemm(a, w, b)", True),
        ("w = DequantizeLinear<axis=0>(raw, scales, zeros) y = MatMul(a, w)", False),  # It varies within a sum.
        ("w = DequantizeLinear<axis=0, block_size=4>(raw, blocks) y = MatMul(a, w)", False),
        ("w = DequantizeLinear(raw, s) y = Gemm<alpha=2.0>(a, w)", False),
        ("r = Reshape(a, image) y = MaxPool<kernel_shape=[3]>(r)", False),
        ("n = DequantizeLinear(q, negative) r = Reshape(n, image) y = MaxPool<kernel_shape=[3]>(r)", False),
        ("t = QuantizeLinear(a, s) y = Cast<to=1>(t)", False),
        ("r = Relu(a) t = QuantizeLinear(r, square, z) y = DequantizeLinear(t, square, z)", False),
    ],
)
def test_each_rewrite_and_its_preconditions(body, on_integers, rng):
    weights = {
        "raw": bytes_of(rng, "int8", 8, 8), "scales": rng.uniform(0.01, 0.1, 8).astype("f"),
        "zeros": bytes_of(rng, "int8", 8), "blocks": rng.uniform(0.01, 0.1, (2, 8)).astype("f"),
        "s": np.float32(2**-4), "square": np.float32(2**-8), "negative": np.float32(-1), "z": np.int8(-7),
        "bias": rng.integers(-999, 999, 8, "int32"), "image": [1, 5, 8],
    }  # fmt: skip
    text = f"(float[5,8] x) => (y) {{ q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) {body} }}"
    source, x = parse(text, 21, **weights), rng.standard_normal((5, 8), np.float32) * 4
    (expected,), model = ReferenceEvaluator(source).run(None, {"x": x}), tw.compile(source)
    assert bool(integer_kernels(model)) == on_integers
    for result in (model(x), tw.compile(source, opt_level=0)(x)):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-4, strict=True)


@pytest.mark.parametrize(("layout", "channels"), [("NCHW8c", 20), ("NCHW8c", 22), ("NCHW16c", 20), ("NCHW16c", 44)])
def test_channels_that_end_within_a_block(layout, channels, rng):
    nodes = "r = Relu(x) q = QuantizeLinear(r, s, z) y = ConvInteger(q, w)"
    weights = {"s": np.float32(1 / 64), "z": np.uint8(0), "w": bytes_of(rng, "int8", 17, channels, 1, 1) // 2}
    model = parse(f"(float[3,{channels},3,1] x) => (y) {{ {nodes} }}", **weights)
    feed = random_feed(model, rng)
    np.testing.assert_array_equal(tw.compile(model, layout=layout).run(feed), reference(model, feed))
