"""Attention as one launch."""

import numpy as np
import pytest
from support.gpu import assert_compiles_without_spills, needs_nvrtc
from support.kernels import random_array
from support.models import assert_matches, parse, reference, with_variant

import tilewright as tw
from tilewright.runtime.arrays import relative_error


def attention(queries, keys, depth, features, dtype="float", heads=2):
    sides = {"q": (queries, depth), "k": (keys, depth), "v": (keys, features)}
    ports = ", ".join(f"{dtype}[1,{heads},{rows},{columns}] {name}" for name, (rows, columns) in sides.items())
    return parse(f"({ports}, bool[{queries},{keys}] keep) => (y) {{ y = Attention(q, k, v, keep) }}", opset=23)


def feed_for(rng, queries, keys, depth, features, dtype="float32", heads=2):
    sides = {"q": (queries, depth), "k": (keys, depth), "v": (keys, features)}
    feed = {name: random_array(rng, (1, heads, *shape)).astype(dtype) for name, shape in sides.items()}
    return feed | {"keep": np.tri(queries, keys, 5, bool)}


def fused_source(compiled):
    (source,) = (kernel.source() for kernel in compiled.kernels if "chunk_max" in kernel.source())
    return source


@pytest.mark.parametrize(("is_open", "depth", "features"), [(False, 8, 8), (True, 5, 3)])
def test_masks_and_ragged_tiles(is_open, depth, features, rng, gpu_target):
    model = attention(*("nm" if is_open else (70, 75)), depth, features, heads=8)
    compiled = with_variant(model, "attention", target=gpu_target)
    feed = feed_for(rng, 70, 75, depth, features, heads=8)
    assert "scores: float32[1, 1, 1, " in "".join(kernel.source("loops") for kernel in compiled.kernels)
    assert_matches(model, feed, compiled)
    assert_matches(model, feed | {"keep": feed["keep"][::-1, ::-1].copy()}, compiled)


@pytest.mark.gpu
@needs_nvrtc
@pytest.mark.parametrize(
    ("dtype", "precision", "declared", "features"),
    [
        ("float16", "float32", ("n", "m"), 64),
        ("float", "bfloat16", (150, 201), 80),
        ("float16", "float32", (150, 271), 128),
    ],
)
def test_both_products_use_tensor_cores_at_any_length(dtype, precision, declared, features, rng):
    model = attention(*declared, 64, features, dtype)
    feed = feed_for(
        rng,
        *((150, 131) if "n" in declared else declared),
        64,
        features,
        "float16" if dtype == "float16" else "float32",
    )
    compiled = with_variant(model, "attention", target="cuda", precision=precision)
    assert fused_source(compiled).count("tw_mma_") == 3  # One is its definition.
    assert relative_error(compiled.run(feed), reference(model, feed)) < (2e-2 if precision == "bfloat16" else 2e-3)
    assert_compiles_without_spills(fused_source(compiled))


@pytest.mark.gpu
@pytest.mark.parametrize("length", [128, 4096, "n"])
def test_it_is_the_default_in_half_precision(length):
    assert "mma.sync" in fused_source(tw.compile(attention(length, length, 64, 64, "float16", 12), target="cuda"))


@pytest.mark.gpu
def test_heads_too_wide_for_shared_memory_are_stored(rng):
    model = attention("n", "m", 8, 1500)
    compiled = with_variant(model, "attention", target="cuda")
    assert_matches(model, feed_for(rng, 20, 40, 8, 1500), compiled)
