"""The back end that docs/extending.md adds."""

import importlib
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
from support.commands import python
from support.models import assert_matches, parse, random_feed
from support.paths import ROOT

import tilewright as tw
from tilewright import te
from tilewright.errors import CompileError, ExecutionError
from tilewright.target.parse import KINDS

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/extending")
    with mock.patch.dict(KINDS):
        importlib.import_module("c_backend")
        yield
    del sys.modules["c_backend"]


def test_a_formula_builds_and_tunes(rng):
    n, k = te.var("n"), te.reduce_axis((0, 19))
    A, B = te.placeholder((n, 19)), te.placeholder((19, 21))
    tensors = [A, B, te.compute((n, 21), lambda i, j: te.sum(A[i, k] * B[k, j], k))]
    assert tw.tune(tensors, trials=2, target="c", threads=1).trials == 2
    kernel = tw.build(tensors, target="c", threads=1)
    a, b, c = (rng.standard_normal(shape, np.float32) for shape in [(7, 19), (19, 21), (7, 21)])
    kernel(a, b, c)
    np.testing.assert_allclose(c, a @ b, atol=1e-5)
    assert kernel.tuned
    assert "for (int64_t" in kernel.source()
    assert not tw.build(tensors, threads=1).tuned


def test_a_model_compiles_and_runs_where_its_back_end_is_absent(rng, tmp_path):
    body = """
        a = Conv<pads = [1, 1, 1, 1]>(x, w)
        b = Relu(a)
        c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
        d = Flatten(c)
        e = MatMul(d, v)
        y = Softmax(e)
    """
    weights = {"w": rng.standard_normal((4, 3, 3, 3), np.float32), "v": rng.standard_normal((36, 5), np.float32) / 30}
    source = parse(f"(float[2, 3, 6, 6] x) => (y) {{ {body} }}", **weights)
    feed = random_feed(source, rng)
    model = assert_matches(source, feed, target="c")
    assert {kernel.language for kernel in model.kernels} == {"c"}

    model.save(tmp_path / "net.tw")
    np.save(tmp_path / "x.npy", feed["x"])
    script = "import numpy, tilewright as tw; print(tw.load('net.tw')(numpy.load('x.npy')).tolist())"
    assert python(script, cwd=tmp_path) == str(model(feed["x"]).tolist())


def test_bad_data_and_missing_operations_are_errors():
    model = tw.compile(parse("(float[3] x, int64[2] i) => (y) { y = Gather(x, i) }"), target="c")
    assert model([1.0, 2.0, 3.0], [2, -3]).tolist() == [3, 1]
    with pytest.raises(ExecutionError, match="in node 'y': an index is out of range"):
        model([1.0, 2.0, 3.0], [0, 3])
    with pytest.raises(CompileError, match="the C emitter has no code for the operation 'sin'"):
        tw.compile(parse("(float[3] x) => (y) { y = Sin(x) }"), target="c")
