"""Random graphs against the references, and the comparison that users can make themselves."""

import sys

import numpy as np
import onnx
import pytest
from differential import check as check_random_graph
from support.commands import program
from support.models import parse, random_feed, small_classifier

import tilewright as tw
from tilewright import backend, te
from tilewright.errors import InputError, ModelError
from tilewright.frontends import custom
from tilewright.tools.check import check


@pytest.mark.seeds(24)
def test_random_graphs(seed):
    check_random_graph(seed)


def test_a_right_model_passes_the_check(rng):
    model = small_classifier(rng)
    verdict = check(model, random_feed(model, rng))
    assert verdict.difference is None
    assert str(verdict).startswith("the outputs match ONNX Runtime")


@pytest.mark.parametrize("fault", [lambda x: x * 1.01, lambda x: te.sqrt(x)])
def test_the_check_names_the_first_node_that_differs(fault, monkeypatch, rng):
    monkeypatch.setitem(custom.OPERATORS, ("", "Neg"), lambda x: te.compute(x.shape, lambda i: fault(-x[i])))
    model = parse("(float[n] x) => (y) { y = Add(a, d) a = Sin(x) b = Neg(a) c = Tanh(b) d = Neg(c) }")
    verdict = check(model, random_feed(model, rng, n=9))
    assert (verdict.node, verdict.op) == ("b", "Neg")
    assert "the first node that differs is 'b' (Neg)" in str(verdict)


def test_the_check_notices_code_that_was_compiled_from_another_model():
    stale = tw.compile(parse("(float[2] x) => (y) { y = Neg(x) }"))
    verdict = check(parse("(float[2] x) => (y) { y = Abs(x) }"), {"x": np.float32([0, 3])}, stale)
    assert verdict.node is None
    assert "at [1] it is -3.0, not 3.0" in str(verdict)


def test_the_check_says_when_it_has_no_reference(monkeypatch):
    monkeypatch.setitem(custom.OPERATORS, ("example", "Same"), lambda x: x)
    with pytest.raises(ModelError, match="no reference that can run the model"):
        check(parse("(float x) => (y) { y = example.Same(x) }"), {"x": np.array(1, "float32")})


def test_the_check_from_the_command_line(tmp_path):
    def run(*arguments, status=0):
        return program(sys.executable, "-m", "tilewright", "run", *arguments, "--check", status=status, cwd=tmp_path)

    onnx.save(parse("(float[9] x) => (y) { y = Abs(x) }"), tmp_path / "net.onnx")
    tw.compile(parse("(float[9] x) => (y) { y = Neg(x) }")).save(tmp_path / "other.tw")
    assert "the outputs match ONNX Runtime" in run("net.onnx")
    assert "give it with --reference" in run("other.tw", status=2)
    assert "the output 'y' differs from ONNX Runtime" in run("other.tw", "--reference", "net.onnx", status=1)


def test_the_backend_interface():
    model, x = parse("(float[] x) => (y) { y = Neg(x) }"), np.float32([[1, 2]])
    prepared = backend.prepare(model, opt_level=1)
    assert [prepared.run([x]).y.tolist(), prepared.run({"x": x[0]})["y"].tolist()] == [[[-1, -2]], [-1, -2]]
    assert backend.run_node(onnx.helper.make_node("ReduceSum", ["x", "a"], ["y"]), [x, np.array([1])])[0].tolist() == [
        [3]
    ]
    assert backend.is_compatible(model)
    assert not backend.is_compatible(parse("(float[2] x) => (y) { y = StringNormalizer(x) }"))
    assert not backend.supports_device("CUDA:0")
    with pytest.raises(InputError, match=r"takes 1 inputs \(x\), but got 2"):
        prepared.run([x, x])
