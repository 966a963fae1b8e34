"""Narrow arithmetic, and weights that stay narrow."""

import ml_dtypes
import numpy as np
import pytest
from support.kernels import call, random_array
from support.models import Net, assert_matches, parse, reference, small_classifier, with_variant

import tilewright as tw
from tilewright import te
from tilewright.errors import TilewrightWarning, UsageError
from tilewright.frontends import zoo
from tilewright.runtime.arrays import relative_error
from tilewright.runtime.model import executable_of
from tilewright.target import parse_target, runs_here


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype("float64")


def uses_pairs(kernel):
    return "dpbf16ps" in kernel.source("llvm")


def test_a_product_rounds_its_operands_and_nothing_else(rng, zen4):
    w, b, x = random_array(rng, [130, 75]), random_array(rng, [75]), random_array(rng, [37, 130])
    model = parse("(float[n,130] x) => (y) { p = MatMul(x, w) y = Add(p, b) }", w=w, b=b)
    (y,) = tw.compile(model, target=zen4, precision="bfloat16").run({"x": x})
    assert y.dtype == np.float32
    assert relative_error([y], [rounded(x) @ rounded(w) + b]) < 1e-6


def test_a_network_keeps_its_images_narrow_and_its_last_layer_wide(rng, zen4):
    model, feed = small_classifier(rng), {"x": random_array(rng, [1, 3, 16, 16])}
    compiled = tw.compile(model, target=zen4, precision="bfloat16")
    assert 1e-5 < relative_error(compiled.run(feed), reference(model, feed)) < 2e-2
    _, *inner, _, last = compiled.kernels
    assert all(map(uses_pairs, inner))
    assert not uses_pairs(last)
    stored = [task.formula().outputs[0].dtype for task in tw.tasks(model, target=zen4, precision="bfloat16")]
    assert stored[:2] == ["bfloat16", "bfloat16"]


@pytest.mark.parametrize("variant", ["direct", "winograd2"])
def test_every_algorithm_stays_near_one_rounding(rng, zen4, variant):
    net = Net(rng, [1, 32, 13, 10])
    model, feed = net.model(net.conv("x", 40)), {"x": random_array(rng, [1, 32, 13, 10])}
    compiled = with_variant(model, variant, target=zen4, precision="bfloat16")
    assert relative_error(compiled.run(feed), reference(model, feed)) < 6e-3


def test_a_float32_convolution_of_bfloat16_numbers_is_not_rounded_again(rng, zen4):
    w, x = (rounded(random_array(rng, shape)).astype("float32") for shape in ([16, 24, 3, 3], [1, 24, 28, 28]))
    model = parse("(bfloat16[1,24,28,28] x) => (y) { a = Cast<to=1>(x) y = Conv(a, w) }", w=w)
    wanted = reference(parse("(float[1,24,28,28] x) => (y) { y = Conv(x, w) }", w=w), {"x": x})
    assert any(map(uses_pairs, tw.compile(model, target=zen4).kernels))
    for variant in tw.tasks(model, target=zen4)[0].variants:
        compiled = with_variant(model, variant, target=zen4)
        assert relative_error(compiled.run({"x": x.astype(ml_dtypes.bfloat16)}), wanted) < 1e-6


def test_three_channels_an_odd_depth_and_a_shuffle_all_get_pairs(rng, zen4):
    net = Net(rng, [1, 3, 40, 40])
    grouped = net.op("Reshape", net.conv("x", 48, kernel=7), net.constant([1, 2, 24, 40, 40]))
    shuffled = net.op("Reshape", net.op("Transpose", grouped, perm=[0, 2, 1, 3, 4]), net.constant([1, 48, 40, 40]))
    net.channels[shuffled] = 48
    model, feed = (
        net.model(net.conv(net.conv(shuffled, 57, kernel=1), 64, kernel=1)),
        {"x": random_array(rng, [1, 3, 40, 40])},
    )
    compiled = tw.compile(model, target=zen4, precision="bfloat16")
    assert relative_error(compiled.run(feed), reference(model, feed)) < 1e-2
    assert [uses_pairs(kernel) for kernel in compiled.kernels if "conv" in kernel.name] == [True] * 3


@pytest.mark.parametrize("depth", [2, 4, 8])
def test_small_groups_fill_whole_vectors_of_pairs(rng, zen4, depth):
    net = Net(rng, [1, 32, 13, 10])
    grouped = net.conv(net.op("Sigmoid", net.conv("x", 64, kernel=1)), 64, group=64 // depth)
    model, feed = net.model(net.conv(grouped, 2, kernel=1)), {"x": random_array(rng, [1, 32, 13, 10])}
    compiled = tw.compile(model, target=zen4, precision="bfloat16", opt_level=2)
    assert relative_error(compiled.run(feed), reference(model, feed)) < 1e-2
    (kernel,) = (kernel for kernel in compiled.kernels if "tap0" in kernel.source("loops"))
    assert "dpbf16ps.512" in kernel.source("llvm")


def test_only_rounding_that_precision_adds_may_flush_subnormal_numbers(rng, zen4):
    model = parse("(float[37,130] x) => (y) { y = MatMul(x, w) }", w=random_array(rng, [130, 75]))
    assert "cvtneps2bf16" in tw.compile(model, target=zen4, precision="bfloat16").kernels[0].source("llvm")
    x = np.geomspace(1e-41, 1e-37, 64, dtype="float32")
    (y,) = tw.compile(parse("(float[64] x) => (y) { y = Cast<to=16>(x) }"), target=zen4).run({"x": x})
    np.testing.assert_array_equal(y.astype("float64"), rounded(x))


@pytest.mark.parametrize(("queries", "is_narrow"), [(48, True), (8, False), ("n", False)])
def test_attention_is_narrowed_for_many_queries(rng, zen4, queries, is_narrow):
    body = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax<axis=-1>(s) a = MatMul(p, v) y = MatMul(a, w)"
    inputs = f"float[4,{queries},32] q, float[4,75,32] k, float[4,75,32] v"
    model = parse(f"({inputs}) => (y) {{ {body} }}", w=random_array(rng, [32, 2]))
    feed = {name: random_array(rng, [4, 75, 32]) / 2 for name in "qkv"}
    feed["q"] = feed["q"][:, : 48 if queries == "n" else queries]
    compiled = tw.compile(model, target=zen4, precision="bfloat16")
    error = relative_error(compiled.run(feed), reference(model, feed))
    assert error < 1e-2
    assert any(uses_pairs(kernel) for kernel in compiled.kernels if "softmax" in kernel.name) == is_narrow


def test_a_transformer_of_any_length(rng, zen4):
    model = zoo.bert(layers=1, width=64, heads=4, vocabulary=50)
    compiled = tw.compile(model, target=zen4, precision="bfloat16")
    for length in (1, 45):
        feed = {"input_ids": rng.integers(0, 50, (2, length)), "attention_mask": np.ones((2, length), "int64")}
        assert 1e-6 < relative_error(compiled.run(feed), reference(model, feed)) < 1e-2


@pytest.mark.parametrize(("cpu", "precision"), [("x86-64", "bfloat16"), ("native", "float16")])
def test_without_a_fast_instruction_it_computes_wide_and_says_so(rng, cpu, precision):
    model = small_classifier(rng)
    with pytest.warns(TilewrightWarning, match=f"no faster in {precision}") as caught:
        assert_matches(model, {"x": random_array(rng, [1, 3, 16, 16])}, target=f"llvm -mcpu={cpu}", precision=precision)
    assert len(caught) == 1
    with pytest.raises(UsageError, match="float32, bfloat16, float16"):
        tw.compile(model, precision="int4")


def narrow_product(dtype):
    a, b, k = te.placeholder((13, 72), dtype), te.placeholder((72, 75), dtype), te.reduce_axis((0, 72))
    return [a, b, te.compute((13, 75), lambda i, j: te.sum(a[i, k].astype("float32") * b[k, j].astype("float32"), k))]


@pytest.mark.parametrize(
    ("cpu", "dtype", "instruction"),
    [("znver4", "bfloat16", "vdpbf16ps"), ("neoverse-v1", "bfloat16", "bfdot"), ("haswell", "float16", "vcvtph2ps")],
)
def test_a_formula_gets_the_same_instructions(rng, cpu, dtype, instruction):
    kernel = tw.build(narrow_product(dtype), target=f"llvm -mcpu={cpu}")
    assert instruction in kernel.source("asm")
    if runs_here(parse_target(f"llvm -mcpu={cpu}")):
        a, b = (random_array(rng, shape).astype(dtype) for shape in ([13, 72], [72, 75]))
        (c,) = call(kernel, [a, b], ((13, 75), "float32"))
        assert relative_error([c], [a.astype("d") @ b.astype("d")]) < 1e-6


def test_the_table_of_throughputs_decides():
    assert "vdpbf16ps" not in tw.build(narrow_product("bfloat16"), target="sapphirerapids").source("asm")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "uint8"])
@pytest.mark.parametrize("op", ["MatMul(x, w)", "Gemm<transB=1>(x, w)", "Conv<pads=[1,1,1,1]>(image, w)"])
def test_narrow_weights_take_about_their_files_size(rng, dtype, op):
    is_image = op.startswith("Conv")
    shape, axis = ([256, 32, 3, 3], 0) if is_image else ([256, 256], int(op[0] == "M"))
    x = random_array(rng, [1, 32, 9, 9] if is_image else [5, 256])
    weights = {"stored": (random_array(rng, shape) * 20).clip(-100, 100)}
    if "float" in dtype:
        weights["stored"], widening = weights["stored"].astype(dtype), "Cast<to=1>(stored)"
    else:
        middle = 128 * (dtype == "uint8")
        weights["stored"] = (weights["stored"] + middle).astype(dtype)
        weights |= {"scale": rng.uniform(0.1, 1, 256).astype("f"), "zero": np.full(256, middle, dtype)}
        widening = f"DequantizeLinear<axis={axis}>(stored, scale, zero)"
    declared = "float[1,32,9,9] image" if is_image else "float[n,256] x"
    model = parse(f"({declared}) => (y) {{ w = {widening} y = {op} }}", 19, **weights)
    compiled = assert_matches(model, {"image" if is_image else "x": x})
    assert executable_of(compiled).weights.size < 1.15 * weights["stored"].nbytes


@pytest.mark.parametrize(
    ("variant", "side", "stride"),
    [("winograd2", 13, 1), ("winograd4", 13, 1), ("strided_winograd2", 13, 2), ("taps", 2, 1)],
)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
def test_fast_algorithms_leave_narrow_weights_narrow(rng, dtype, variant, side, stride):
    stored, x = (random_array(rng, [80, 200, 3, 3]) * 20).astype(dtype), random_array(rng, [2, 200, side, side])
    widening = "DequantizeLinear(stored, scale)" if dtype == "int8" else "Cast<to=1>(stored)"
    body = f"w = {widening} y = Conv<pads=[1,1,1,1], strides=[{stride},{stride}]>(x, w)"
    model = parse(f"(float[n,200,{side},{side}] x) => (y) {{ {body} }}", 19, stored=stored, scale=np.float32(0.5))
    compiled = with_variant(model, variant)
    assert relative_error(compiled.run({"x": x}), reference(model, {"x": x})) < 1e-5
    assert executable_of(compiled).weights.size < 1.5 * stored.nbytes


def test_a_float16_table_is_widened_after_the_lookup(rng):
    table = random_array(rng, [500, 64]).astype("float16")
    model = parse("(int64[n] ids) => (y) { rows = Gather(table, ids) y = Cast<to=1>(rows) }", table=table)
    compiled = assert_matches(model, {"ids": rng.integers(0, 500, 9)})
    assert executable_of(compiled).weights.size == table.nbytes
