"""Weights that are quantised in blocks give ONNX Runtime's answers, and stay packed."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support.kernels import random_array
from support.models import assert_matches, parse, reference

import tilewright as tw
from tilewright.runtime.arrays import relative_error
from tilewright.runtime.model import executable_of


def with_contrib(text, **weights):
    model = parse(text, 21, **weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    return model


def n_bits(rng, bits, accuracy, zeros, depth=200, columns=150, block=32):
    blocks = -(-depth // block)
    weights = {
        "codes": rng.integers(0, 256, (columns, blocks, block * bits // 8), "uint8"),
        "scales": random_array(rng, [columns * blocks]),
    }
    weights |= {"zeros": rng.integers(0, 256, columns * -(-blocks * bits // 8), "uint8")} if zeros else {}
    form = f"K={depth}, N={columns}, bits={bits}, block_size={block}, accuracy_level={accuracy}"
    node = f"com.microsoft.MatMulNBits<{form}>(x, {', '.join(weights)})"
    return with_contrib(f"(float[b,n,{depth}] x) => (y) {{ y = {node} }}", **weights), weights["codes"].nbytes


@pytest.mark.parametrize(("bits", "zeros", "block"), [(4, False, 32), (4, True, 128), (8, False, 16), (8, True, 32)])
@pytest.mark.parametrize("accuracy", [0, 4])
def test_products(bits, zeros, block, accuracy, rng):
    model, size = n_bits(np.random.default_rng(1), bits, accuracy, zeros, block=block)
    exact, compiled = n_bits(np.random.default_rng(1), bits, 0, zeros, block=block)[0], tw.compile(model, threads=2)
    assert executable_of(compiled).weights.size < 1.8 * size
    for shape in ([1, 1, 200], [2, 7, 200], [1, 400, 200]):
        feed = {"x": random_array(rng, shape)}
        feed["x"][0, 0, :block] = 0
        error = relative_error(compiled.run(feed), reference(exact, feed))
        assert 1e-4 < error < 1e-2 if accuracy else error < 1e-5


@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v3", "alderlake", "x86-64-v4", "znver4"])
def test_every_instruction_gives_the_same_sums(cpu, rng, can_run):
    if not can_run(cpu):
        pytest.skip("this machine cannot run it")
    (model, _), feed = n_bits(rng, 4, 4, True), {"x": random_array(rng, [1, 9, 200])}
    shapes = {"x": (1, 9, 200)}
    results = [tw.compile(model, shapes=shapes, target=target).run(feed) for target in (cpu, "x86-64")]
    assert relative_error(*results) < 1e-6


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.uint8])
@pytest.mark.parametrize("use", ["MatMul(x, w)", "Gather(w, ids)"])
def test_blocked_dequantize_linear(rng, dtype, use):
    low, high, axis = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max + 1, int(use[0] == "G")
    by_block = [128, 4] if axis else [4, 128]
    weights = {"codes": rng.integers(low, high, (128, 128)).astype(dtype), "scales": random_array(rng, by_block)}
    weights["zeros"] = rng.integers(low, high, by_block).astype(dtype)
    nodes = f"w = DequantizeLinear<axis={axis}, block_size=32>(codes, scales, zeros) y = {use}"
    model = with_contrib(f"(float[n,128] x, int64[2,n] ids) => (y) {{ {nodes} }}", **weights)
    compiled = assert_matches(model, {"x": random_array(rng, [5, 128]), "ids": rng.integers(-128, 128, (2, 5))})
    assert executable_of(compiled).weights.size < 128 * 128 * (ml_dtypes.iinfo(dtype).bits + 3) / 8


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)])
@pytest.mark.parametrize("zeros", [False, True])
def test_lookups(rng, dtype, bits, zeros):
    info, per_item = ml_dtypes.iinfo(dtype), ml_dtypes.iinfo(dtype).bits // bits
    weights = {"codes": rng.integers(info.min, info.max + 1, (100, 96 // per_item)).astype(dtype)}
    weights["scales"] = random_array(rng, [100, 3])
    weights |= {"zeros": rng.integers(info.min, info.max + 1, (100, -(-3 // per_item))).astype(dtype)} if zeros else {}
    node = f"com.microsoft.GatherBlockQuantized<bits={bits}, block_size=32>(codes, ids, scales{', zeros' * zeros})"
    assert_matches(
        with_contrib(f"(int64[2,n] ids) => (y) {{ y = {node} }}", **weights), {"ids": rng.integers(-100, 100, (2, 5))}
    )


@pytest.mark.parametrize("last", ["Slice(logits, start, end, axis)", "Gather<axis=1>(logits, minus_one)"])
def test_only_the_rows_that_are_used_are_computed(rng, last):
    weights = {"w": random_array(rng, [64, 500]), "bias": random_array(rng, [500]), "minus_one": -1}
    text = f"(float[1,300,64] x) => (y) {{ p = MatMul(x, w) logits = Add(p, bias) y = {last} }}"
    model = parse(text, start=[-1], end=[2**62], axis=[1], **weights)
    assert_matches(model, {"x": random_array(rng, [1, 300, 64])})
    assert sum(task.operations for task in tw.tasks(model)) < 2 * 2 * 64 * 500
