"""A name that a model gives to several dimensions is a hint; one in `shapes=` binds."""

import pickle

import pytest
from support.kernels import random_array
from support.models import Net, assert_matches, parse

import tilewright as tw
from tilewright.errors import InputError


def feed_of(rng, **shapes):
    return {name: random_array(rng, shape) for name, shape in shapes.items()}


@pytest.mark.parametrize("name", ["None", "?", "unk", "N"])
def test_a_name_may_repeat_in_one_input(name, rng, tmp_path):
    net = Net(rng, [name, 3, name, name])
    model = net.model(net.op("Relu", net.conv("x", 4)))
    tw.compile(model).save(tmp_path / "net.tw")
    assert_matches(model, feed_of(rng, x=(1, 3, 6, 9)), tw.load(tmp_path / "net.tw"))
    assert_matches(model, feed_of(rng, x=(1, 3, 6, 9)), shapes={"x": (1, 3, -1, -1)})


def test_inputs_that_no_operator_compares_may_differ(rng, tmp_path):
    model = parse("(float[n, k] a, float[n, k] b) => (y) { y = Concat<axis=0>(a, b) }")
    tw.compile(model).save(tmp_path / "net.tw")
    compiled = assert_matches(model, feed_of(rng, a=(2, 3), b=(5, 3)), tw.load(tmp_path / "net.tw"))
    assert [port.shape for port in compiled.inputs] == [("n", "k"), ("n'", "k")]


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(a, b)",
        "s = Shape(a)\n r = Reshape(b, s)\n y = Mul(a, r)",
        "t = Transpose(b)\n y = MatMul(a, t)\n z = Add(a, b)",
    ],
)
def test_truthful_names_give_the_kernels_that_binding_ones_do(body):
    model = parse(f"(float[n, k] a, float[n, k] b) => (y) {{ {body} }}")
    hinted, bound = tw.compile(model), tw.compile(model, shapes=dict.fromkeys("ab", ("n", "k")))
    assert hinted.inputs == bound.inputs
    assert [kernel.source("loops") for kernel in hinted.kernels] == [kernel.source("loops") for kernel in bound.kernels]


def test_a_repeated_name_is_shared_only_as_far_as_operators_compare_it(rng):
    model = parse("(float[n, n] a, float[n, n] b) => (y) { y = Add(a, b) }")
    compiled = assert_matches(model, feed_of(rng, a=(2, 3), b=(2, 3)))
    assert [port.shape for port in compiled.inputs] == [("n", "n'")] * 2


def test_a_name_that_was_believed_gives_way_to_the_inputs(rng, tmp_path):
    model = parse("(float[n, k] a, float[n, k] b) => (y) { y = Add(a, b) }")
    stretched = feed_of(rng, a=(4, 3), b=(1, 3))
    compiled = assert_matches(model, stretched)
    with pytest.raises(InputError, match=r"'a' has 4, 'b' has 2.*node 'y': the sizes 4 and 2 cannot be broadcast"):
        compiled.run(feed_of(rng, a=(4, 3), b=(2, 3)))
    compiled.save(tmp_path / "net.tw")
    with pytest.raises(InputError, match="give them different names"):
        tw.load(tmp_path / "net.tw").run(stretched)


def test_copies_and_sessions_give_way_too(rng):
    model = parse("(float[n] a, float[n] b) => (y) { y = Add(a, b) }")
    stretched = feed_of(rng, a=[4], b=[1])
    assert_matches(model, stretched, pickle.loads(pickle.dumps(tw.compile(model))))
    (total,) = tw.InferenceSession(model.SerializeToString()).run(None, stretched)
    assert (total == stretched["a"] + stretched["b"]).all()


def test_a_second_build_is_never_of_another_model(rng, tmp_path):
    path = tmp_path / "net.onnx"
    path.write_bytes(parse("(float[n] a, float[n] b) => (y) { y = Add(a, b) }").SerializeToString())
    compiled = tw.compile(path)
    path.write_bytes(parse("(float[n] a, float[n] b) => (y) { y = Equal(a, b) }").SerializeToString())
    with pytest.raises(InputError, match="has changed since it was compiled"):
        compiled.run(feed_of(rng, a=[4], b=[1]))


def test_given_names_bind(rng):
    model = parse("(float[n] a, float[n] b) => (y) { y = Concat<axis=0>(a, b) }")
    with pytest.raises(InputError, match="disagree about the size 'm'"):
        tw.compile(model, shapes={"a": ["m"], "b": ["m"]}).run(feed_of(rng, a=[2], b=[3]))
