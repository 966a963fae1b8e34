"""Attention by online softmax, in models and in a user's formula."""

import re

import numpy as np
import pytest
from support.kernels import assert_close, random_array
from support.models import assert_matches, parse, random_feed, with_variant

import tilewright as tw
from tilewright import te

MASKS = {
    "none": "masked = Identity(scores)",
    "added": "masked = Add(scores, bias)",
    "chosen": "masked = Where(keep, scores, lowest)",
}


def attention(mask, queries, keys):
    sides = f"float[2,3,{queries},24] q, float[2,3,24,{keys}] k, float[2,3,{keys},40] v"
    text = f"""({sides}, float[2,1,{queries},{keys}] bias, bool[{queries},{keys}] keep) => (y) {{
        products = MatMul(q, k)
        scores = Div(products, five)
        {MASKS[mask]}
        weights = Softmax(masked)
        y = MatMul(weights, v)
    }}"""
    return parse(text, five=np.float32(5), lowest=np.finfo("f").min)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("declared", [(70, 210), ("n", "m")])
def test_masks_of_every_shape(rng, mask, declared):
    model = attention(mask, *declared)
    compiled = with_variant(model, "attention")
    for queries, keys in [(70, 210)] if declared[0] == 70 else [(1, 9), (64, 64), (131, 300)]:
        causal = np.tri(queries, keys, 3, bool)
        blind = causal & (np.arange(queries) != queries // 2)[:, None]  # One query sees nothing, and so everything.
        for keep in (causal, blind, causal[::-1].copy(), rng.random((queries, keys)) < 0.5):
            shapes = {"q": [2, 3, queries, 24], "k": [2, 3, 24, keys], "v": [2, 3, keys, 40]}
            bias = np.where(np.stack([keep, causal])[:, None], 0.5, np.finfo("f").min).astype("f")
            feed = {name: random_array(rng, shape) for name, shape in shapes.items()} | {"bias": bias, "keep": keep}
            assert_matches(model, feed, compiled)


def test_a_formula_gets_it_and_never_reads_the_keys_that_no_query_of_a_block_sees(rng):
    n = 320
    q, k, v = (te.placeholder((n, 32), name=name) for name in "qkv")
    d, a, b, c = (te.reduce_axis((0, size)) for size in (32, n, n, n))
    products = te.compute((n, n), lambda i, j: te.sum(q[i, d] * k[j, d], d))
    scores = te.compute((n, n), lambda i, j: te.if_then_else(j <= i, products[i, j] * 0.2, -np.inf))
    top = te.compute((n,), lambda i: te.max(scores[i, a], a))
    powers = te.compute((n, n), lambda i, j: te.exp(scores[i, j] - top[i]))
    total = te.compute((n,), lambda i: te.sum(powers[i, b], b))
    out = te.compute((n, 32), lambda i, f: te.sum(powers[i, c] / total[i] * v[c, f], c))
    (task,) = tw.tasks([q, k, v, out], threads=1)
    candidate = task.default_of("attention")
    kernel = tw.build(list(candidate.formula.arguments), candidate.schedule, threads=1)

    arrays, result = [random_array(rng, [n, 32]) for _ in range(3)], np.empty((n, 32), "f")
    weights = np.exp(arrays[0] @ arrays[1].T.astype("d") * 0.2) * np.tri(n)
    expected = weights / weights.sum(1, keepdims=True) @ arrays[2]
    arrays[2][192:] = np.nan  # Zero times this would show in the earlier rows.
    kernel(*arrays, result)
    assert_close(result[:192], expected[:192], 1e-5)


@pytest.mark.parametrize("declared", [(40, 700), ("n", "m")])
def test_chunks_of_very_different_scores_merge_exactly(rng, declared):
    """The greatest score comes first, last or in between, and whole chunks are hidden by infinities."""
    model = attention("added", *declared)
    compiled = with_variant(model, "attention")
    shapes = {"q": [2, 3, 40, 24], "k": [2, 3, 24, 700], "v": [2, 3, 700, 40]}
    feed = {name: random_array(rng, shape) for name, shape in shapes.items()} | {"keep": np.ones((40, 700), bool)}
    ramp = np.linspace(-300, 300, 700)
    for profile in (ramp, -ramp, -abs(ramp), np.where(abs(ramp) < 30, 0, -np.inf), np.full(700, -200)):
        assert_matches(model, feed | {"bias": np.broadcast_to(profile, (2, 1, 40, 700)).astype("f")}, compiled)


@pytest.mark.parametrize(
    "body",
    [
        "y = Attention(q, k, v, bias)",
        "t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, t) s = Add(p, bias) w = Softmax(s) bad = IsNaN(w)"
        " safe = Where(bad, zero, w) y = MatMul(safe, v)",  # As PyTorch exports it.
    ],
)
def test_a_query_that_sees_nothing_may_get_zeros(rng, body):
    sides = "float[1,2,n,16] q, float[1,2,m,16] k, float[1,2,m,16] v, float[n,m] bias"
    model = parse(f"({sides}) => (y) {{ {body} }}", opset=23, zero=np.float32(0))
    feed = random_feed(model, rng, n=40, m=150)
    feed["bias"][7], feed["bias"][9, :140] = -np.inf, -np.inf
    compiled = with_variant(model, "attention")
    assert_matches(model, feed, compiled)
    assert not compiled.run(feed)[0][:, :, 7].any()


def test_a_block_holds_as_many_scores_at_any_length():
    def scores_of(length):
        loops = with_variant(attention("none", 64, length), "attention").kernels[0].source("loops")
        return re.findall(r"scores: float32\[.*\]", loops)

    assert scores_of(1024) == scores_of(8192) != []


def test_no_buffer_is_quadratic_in_the_length():
    compiled = tw.compile(attention("none", 4096, 4096), threads=2)
    for line in compiled.kernels[0].source("loops").splitlines():
        if "@ heap" in line:
            assert np.prod(eval(line[line.index("[") : line.index("]") + 1])) < 4096 * 4096 / 8, line
