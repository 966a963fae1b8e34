"""The operators of the domain com.microsoft, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.kernels import assert_close
from support.models import reference

import tilewright as tw
from tilewright.frontends.onnx.builtin import CONVERTERS
from tilewright.frontends.onnx.converter import MICROSOFT

_RANDOM = np.random.default_rng(0)


def floats(*shape):
    return _RANDOM.standard_normal(shape, np.float32)


def integers(dtype, high, *shape):
    return np.asarray(_RANDOM.integers(0, high, shape), dtype)


def quantised(*shape, dtype="uint8", scale=0.02):
    """A tensor, its scale and its zero point. Seven bits, since ONNX Runtime's AVX2 products saturate with eight."""
    shift = 64 * (dtype == "int8")
    return [(integers("int32", 128, *shape) - shift).astype(dtype), np.float32(scale), np.array(60 - shift, dtype)]


def result(scale=0.03):
    return [np.float32(scale), np.uint8(120)]


def padding(batch, length):
    return np.int32(np.arange(length) < length - 2 * np.arange(batch)[:, None])


def qkv(length=5, keys=5):
    return [floats(2, length, 16), floats(2, keys, 16), floats(2, keys, 16)]


def projection():
    return [floats(2, 5, 16), floats(16, 48) / 4, floats(48)]


def tables(rows, width):
    return [function(angles) for angles in [floats(rows, width)] for function in (np.cos, np.sin)]


def grouped(length, past, lasts):
    cache = [floats(len(lasts), 2, past, 16) if past else None for _ in range(2)]
    new = [floats(len(lasts), length, heads * 16) for heads in (4, 2, 2)]
    return [*new, *cache, np.int32(lasts), np.int32(max(lasts) + 1)]


def quantised_embedding():
    raw, scales, zeros = zip(*(quantised(*shape) for shape in [(9, 16), (7, 16), (2, 16), (16,), (16,)]), strict=True)
    return [integers("int32", 9, 2, 5), integers("int32", 2, 2, 5), *raw, padding(2, 5), *scales, *zeros]


def recurrent_weights():
    return [
        integers("int8", 60, 1, 4, 12),
        integers("int8", 60, 1, 3, 12),
        *[None] * 5,
        *[np.float32([0.01]), np.int8([0])] * 2,
    ]


HEADS = {"num_heads": 4, "kv_num_heads": 2}
NORM = [floats(16), floats(16)]
PER_COLUMN = [integers("int8", 60, 16, 6), np.abs(floats(6)) / 50, np.zeros(6, "int8")]
FOUR_BITS = [floats(2, 3, 40), integers("uint8", 256, 6, 3, 8), floats(6, 3)]
# The operator, its inputs, its attributes, and which outputs to compare.
CASES = [
    *[(op, [floats(3, 16)], {}, "y") for op in ("Gelu", "QuickGelu", "FastGelu")],
    *[(op, [floats(2, 3, 16), floats(16)], {}, "y") for op in ("BiasGelu", "FastGelu")],
    ("SimplifiedLayerNormalization", [floats(2, 3, 16), floats(16)], {}, "y"),
    ("SkipLayerNormalization", [*qkv()[:2], *NORM, floats(16)], {"epsilon": 1e-5}, "y--t"),
    ("SkipSimplifiedLayerNormalization", [*qkv()[:2], *NORM], {}, "y--t"),
    (
        "EmbedLayerNormalization",
        [
            integers("int32", 9, 2, 5),
            integers("int32", 2, 2, 5),
            floats(9, 16),
            floats(7, 16),
            floats(2, 16),
            *NORM,
            padding(2, 5),
        ],
        {},
        "ymt",
    ),
    ("QEmbedLayerNormalization", quantised_embedding(), {}, "ym"),
    ("FusedMatMul", [floats(2, 4, 3), floats(2, 5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}, "y"),
    ("FusedMatMul", [floats(3, 2, 4), floats(5, 2, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}, "y"),
    (
        "FusedGemm",
        [floats(3, 4), floats(5, 4), floats(5)],
        {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2},
        "y",
    ),
    (
        "FusedConv",
        [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3), floats(1, 3, 5, 5)],
        {"pads": [1] * 4, "activation": "Clip", "activation_params": [0.0, 2.0]},
        "y",
    ),
    ("Attention", [*projection(), padding(2, 5)], {"num_heads": 2}, "y"),
    ("Attention", [*projection(), np.int32([5, 3]), None, floats(1, 2, 5, 5)], {"num_heads": 2, "scale": 0.3}, "y"),
    ("Attention", [*projection(), np.int32([5, 4, 0, 1])], {"num_heads": 2, "qkv_hidden_sizes": [12, 12, 24]}, "y"),
    ("Attention", [*projection(), padding(2, 8), floats(2, 2, 2, 3, 8)], {"num_heads": 2, "unidirectional": 1}, "yp"),
    ("MultiHeadAttention", [*qkv(3), floats(48), padding(2, 5)], {"num_heads": 2}, "y"),
    ("MultiHeadAttention", [floats(2, 3, 16), floats(2, 2, 5, 8), floats(2, 2, 5, 8)], {"num_heads": 2}, "y"),
    (
        "MultiHeadAttention",
        [*qkv(), None, None, None, floats(2, 2, 3, 8), floats(2, 2, 3, 8)],
        {"num_heads": 2, "unidirectional": 1},
        "ykv",
    ),
    ("RotaryEmbedding", [floats(2, 5, 16), integers("int64", 9, 2, 5), *tables(9, 4)], {}, "y"),
    (
        "RotaryEmbedding",
        [floats(2, 2, 5, 8), np.array([3]), *tables(9, 2)],
        {"interleaved": 1, "rotary_embedding_dim": 4, "num_heads": 2},
        "y",
    ),
    ("GroupQueryAttention", grouped(5, 0, [4, 4]), HEADS | {"local_window_size": 2, "softcap": 2.0}, "ykv"),
    ("GroupQueryAttention", [*grouped(1, 4, [4, 2]), *tables(9, 8)], HEADS | {"do_rotary": 1}, "ykv"),
    (
        "GroupQueryAttention",
        [*grouped(3, 4, [6]), *tables(9, 8)],
        HEADS | {"do_rotary": 1, "rotary_interleaved": 1},
        "ykv",
    ),
    ("QuantizeLinear", [floats(3, 9), *result()], {}, "y"),
    ("DequantizeLinear", quantised(3, 9), {}, "y"),
    *[(op, [*quantised(3, 9), *quantised(9), *result()], {}, "y") for op in ("QLinearAdd", "QLinearMul")],
    ("QLinearSigmoid", [*quantised(3, 9), *result(0.008)], {}, "y"),
    ("QLinearLeakyRelu", [*quantised(3, 9), *result()], {"alpha": 0.3}, "y"),
    ("QLinearGlobalAveragePool", [*quantised(2, 3, 4, 5), *result(0.005)], {"channels_last": 1}, "y"),
    ("QLinearAveragePool", [*quantised(2, 3, 4, 5), *result()], {"kernel_shape": [3, 3], "pads": [1] * 4}, "y"),
    ("QLinearSoftmax", [*quantised(2, 3, 4), np.float32(1 / 256), np.uint8(0)], {"axis": 1, "opset": 11}, "y"),
    ("QLinearConcat", [*result(), *quantised(2, 3), *quantised(2, 4, scale=0.05)], {"axis": 1}, "y"),
    ("QLinearWhere", [floats(3, 9) > 0, *quantised(3, 9), *quantised(9), *result()], {}, "y"),
    ("QGemm", [*quantised(3, 16), *PER_COLUMN, integers("int32", 900, 6), *result()], {"alpha": 0.5}, "y"),
    ("QGemm", [*quantised(16, 3), *quantised(6, 16, dtype="int8")], {"transA": 1, "transB": 1}, "y"),
    ("DynamicQuantizeMatMul", [floats(2, 3, 16), *PER_COLUMN, floats(6)], {}, "y"),
    (
        "MatMulIntegerToFloat",
        [*(x for pair in zip(quantised(3, 16), PER_COLUMN, strict=True) for x in pair), floats(6)],
        {},
        "y",
    ),
    (
        "QAttention",
        [
            quantised(2, 5, 16)[0],
            integers("int8", 60, 16, 48),
            floats(48),
            np.float32(0.02),
            np.float32(0.005),
            padding(2, 5),
            np.uint8(60),
            np.int8(30),
        ],
        {"num_heads": 2},
        "y",
    ),
    ("DynamicQuantizeLSTM", [floats(5, 2, 4), *recurrent_weights()], {"hidden_size": 3}, "yhc"),
    ("MatMulNBits", FOUR_BITS, {"K": 40, "N": 6, "block_size": 16}, "y"),
    (
        "MatMulNBits",
        [*FOUR_BITS, integers("uint8", 256, 6, 2), None, floats(6)],
        {"K": 40, "N": 6, "block_size": 16},
        "y",
    ),
]


def model_of(op, inputs, attributes, outputs):
    """The first input is fed, with its first size open, and the others are constants."""
    names = ["" if value is None else f"x{at}" for at, value in enumerate(inputs)]
    domain = MICROSOFT if (MICROSOFT, op) in CONVERTERS else ""
    node = helper.make_node(op, names, [name.strip("-") for name in outputs], domain=domain, **attributes)
    first = np.asarray(inputs[0])
    shape = ["n", *first.shape[1:]] if first.ndim else []
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(first.dtype), shape)],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
        [numpy_helper.from_array(np.asarray(x), name) for x, name in zip(inputs[1:], names[1:], strict=True) if name],
    )
    opsets = [helper.make_opsetid("", 16), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9), {"x0": first}


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_against_onnx_runtime(case):
    model, feed = model_of(*case)
    for ours, theirs in zip(tw.compile(model).run(feed), reference(model, feed), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype == np.uint8:
            assert np.abs(np.int32(ours) - theirs).max() <= 1
        else:  # ONNX Runtime also quantises an LSTM's activations.
            assert_close(ours, theirs, 2e-2 if "LSTM" in case[0] else 3e-5)


def test_those_that_onnx_runtime_does_not_run_on_a_cpu():
    def run(op, *inputs, **attributes):
        model, feed = model_of(op, inputs, attributes, "y")
        return tw.compile(model).run(feed)[0]

    x, bias, gain = floats(2, 3, 5, 8), floats(8), floats(8)
    assert_close(run("BiasAdd", x[0], bias, x[1]), x[0] + bias + x[1], 1e-6)
    value, gate = np.split(x[0] + bias, 2, axis=-1)
    assert_close(run("BiasSplitGelu", x[0], bias), value * reference(*model_of("Gelu", [gate], {}, "y"))[0], 1e-5)
    groups = x.reshape(2, 15, 2, 4)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    normal = normal.reshape(x.shape) * gain + bias
    assert_close(run("GroupNorm", x, gain, bias, groups=2, activation=1), normal / (1 + np.exp(-normal)), 1e-5)
    raw, scale, zero = quantised(3, 9)
    mean = run("QLinearReduceMean", raw, scale, zero, scale, zero, axes=[1], keepdims=0)
    np.testing.assert_array_equal(mean, np.rint(raw.mean(1)))
