"""Branches that sizes decide, and values whose rank depends on them."""

import pytest
from support.kernels import random_array
from support.models import assert_matches, parse, random_feed

import tilewright as tw
from tilewright.errors import ExecutionError


def branch(result, condition, then, otherwise):
    sides = [f"g () => ({result}{at}) {{ {result}{at} = {text} }}" for at, text in enumerate((then, otherwise))]
    return f"{result} = If({condition}) <then_branch = {sides[0]}, else_branch = {sides[1]}>\n"


def squeeze(result, x, axis="last"):
    """As PyTorch exports it for a size that is open."""
    test = f"{result}s = Shape({x})\n {result}n = Gather({result}s, {axis})\n {result}c = Equal({result}n, one)\n"
    return test + branch(result, f"{result}c", f"Squeeze({x}, {axis})", f"Identity({x})")


def model_of(body, inputs="float[a, b, c] x", **weights):
    return parse(f"({inputs}) => (y) {{ {body} }}", last=[-1], one=[1], zero=[0], two=2, **weights)


BODIES = {
    "output": squeeze("y", "x"),
    "mapped output": squeeze("s", "x") + squeeze("t", "s") + "y = Relu(t)",
    "every axis of one": "s = Squeeze(x)\n y = Neg(s)",
    "flattened": squeeze("s", "x") + "r = Relu(s)\n y = Flatten(r)",
    "normalised": squeeze("s", "x") + "r = Softmax(s)\n y = Reshape(r, last)",
    "shape": squeeze("s", "x") + "y = Shape(s)",
    "twice": squeeze("s", "x") + squeeze("t", "s") + "r = Softmax(t)\n y = Reshape(r, last)",
    "independent": squeeze("s", "x") + squeeze("t", "x", "zero") + "r = Neg(t)\n u = Sum(s, s)\n"
    "p = Flatten<axis=0>(r)\n q = Flatten<axis=0>(u)\n y = Add(p, q)",
    "restored": squeeze("s", "x")
    + "h = Shape(s)\n n = Size(h)\n flat = Equal(n, two)\n"
    + branch("y", "flat", "Unsqueeze(s, zero)", "Neg(s)"),
    "nested": "n = Size(x)\n big = Greater(n, two)\n"
    f"t = If(big) <then_branch = g () => (v) {{ e = Exp(x)\n {squeeze('s', 'e')} v = Neg(s) }},"
    "else_branch = g () => (w) { w = Reshape(x, last) }>\n r = Softmax(t)\n y = Flatten(r)",
    "by data": "m = ReduceSum<keepdims=0>(x)\n k = Cast<to=7>(m)\n big = Greater(k, one)\n"
    + branch("t", "big", "ReduceMax<keepdims=0>(x, last)", "Identity(x)")
    + "y = Flatten(t)",
    "rank by data within a branch": "n = Size(x)\n big = Greater(n, two)\n"
    "t = If(big) <then_branch = g () => (v) { m = ReduceSum<keepdims=0>(x)\n k = Cast<to=9>(m)\n"
    + branch("v", "k", "ReduceMax<keepdims=0>(x, last)", "Neg(x)")
    + "}, else_branch = g () => (w) { w = Reshape(x, last) }>\n y = Flatten(t)",
}
SHAPES = [(2, 3, 1), (2, 3, 4), (1, 1, 1), (3, 1, 1), (1, 2, 5), (1, 1, 2), (40, 50, 1), (40, 50, 3)]


@pytest.mark.parametrize("name", BODIES)
def test_a_rank_may_depend_on_the_path(name, rng):
    model = model_of(BODIES[name])
    compiled = tw.compile(model)
    for shape in SHAPES:
        assert_matches(model, {"x": random_array(rng, shape)}, compiled)


@pytest.mark.gpu
def test_a_rank_may_depend_on_the_path_on_a_gpu(rng):
    model = model_of(BODIES["mapped output"])
    compiled = tw.compile(model, target="cuda")
    for shape in SHAPES[:3]:
        assert_matches(model, {"x": random_array(rng, shape)}, compiled)


def test_a_path_that_a_later_node_refuses_fails_only_when_taken(rng):
    body = squeeze("s", "x") + "t = Unsqueeze(s, zero)\n y = LSTM<hidden_size=2>(t, w, r)"
    model = model_of(body, "float[a, 3, c] x", w=random_array(rng, (1, 8, 3)), r=random_array(rng, (1, 8, 2)))
    compiled = assert_matches(model, random_feed(model, rng, a=4, c=1))
    with pytest.raises(ExecutionError, match=r"node 'y'.*\[1, 4, 3, 2\].*three dimensions"):
        compiled.run(random_feed(model, rng, a=4, c=2))


def test_a_branch_that_sizes_rule_out_need_not_be_valid(rng):
    body = "n = Size(x)\n small = Less(n, two)\n" + branch("y", "small", "Transpose<perm=[1, 0]>(x)", "Neg(x)")
    model = model_of(body, "float[a] x")
    compiled, x = tw.compile(model), random_array(rng, [3])
    assert (compiled(x) == -x).all()
    with pytest.raises(ExecutionError, match=r"node 'y': where a size is 1, its branch cannot run: Transpose"):
        compiled(x[:1])
