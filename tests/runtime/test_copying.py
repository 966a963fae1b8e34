"""Models, kernels and sessions can be copied and pickled."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from support.models import parse

import tilewright as tw
from tilewright import te
from tilewright.errors import FileError, InputError, ModelError
from tilewright.runtime.model import executable_of
from tilewright.target import host

X, W = np.float32([[1, 2], [3, 4]]), np.float32([[1, -1], [2, 0]])
TARGETS = ["llvm -mtriple=aarch64-linux-gnu", "llvm -mtriple=x86_64-linux-gnu"]
on_linux = pytest.mark.skipif(host.system_of(host.host_target().triple) != "linux", reason="builds for Linux")


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


every_way = pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])


def product():
    return parse("(float[n, 2] x) => (y) { y = MatMul(x, w) }", w=W)


@every_way
def test_a_model_that_is_new_cached_or_loaded(clone, tmp_path):
    models = [tw.compile(product(), threads=3) for _ in range(2)]
    models[0].save(tmp_path / "net.tw")
    models.append(tw.load(tmp_path / "net.tw", threads=3))
    (tmp_path / "net.tw").unlink()
    for model in models:
        model.labels = ["cat"]
        before = clone(model)
        model(X)
        for twin in (before, clone(model), clone(clone(model))):
            assert np.array_equal(twin(X), X @ W)
            assert (twin.inputs, twin.kernels, executable_of(twin).threads) == (model.inputs, model.kernels, 3)
            assert twin.kernels[0].source("loops") == model.kernels[0].source("loops")
            assert twin.labels == ["cat"]
            assert (twin.labels is model.labels) == (clone is copy.copy)


@on_linux
@every_way
def test_a_model_keeps_all_its_targets(clone, tmp_path):
    model = tw.compile(product(), target=TARGETS)
    model.save(tmp_path / "net.tw")
    loaded = tw.load(tmp_path / "net.tw")
    for twin in map(clone, (model, loaded)):
        assert np.array_equal(twin(X), X @ W)
        twin.save(tmp_path / "again.tw")
        assert (tmp_path / "again.tw").read_bytes() == (tmp_path / "net.tw").read_bytes()
    (tmp_path / "net.tw").unlink()
    assert np.array_equal(clone(loaded)(X), X @ W)
    with pytest.raises(FileError, match=r"net\.tw"):
        clone(loaded).save(tmp_path / "again.tw")


@pytest.mark.gpu
def test_a_model_for_a_gpu():
    model = tw.compile(product(), target="cuda")
    model(X)
    assert np.array_equal(pickled(copy.deepcopy(model))(X), X @ W)


def doubling():
    x = te.placeholder((te.var("n"), 2), "float32", "x")
    return tw.build([x, te.compute(x.shape, lambda i, j: 2 * x[i, j], name="y")])


def double_buffered(kernel):
    kernel(X, y := np.empty_like(X))
    return y


@every_way
def test_a_kernel(clone):
    kernel = doubling()
    double_buffered(kernel)
    assert np.array_equal(double_buffered(clone(kernel)), 2 * X)
    assert (clone(kernel).source(), clone(kernel).tuned) == (kernel.source(), False)


@every_way
def test_a_model_from_a_module(clone):
    torch = pytest.importorskip("torch")

    class Local(torch.nn.Linear):  # Which itself cannot be pickled.
        def forward(self, x, scale):
            return {"y": super().forward(x) * scale, "rest": (x + 1, None)}

    module, x = Local(2, 3), torch.from_numpy(X)
    model, expected = tw.compile(module, (x, 2.0)), module(x, 2.0)
    twin = clone(model)
    torch.testing.assert_close(twin(x, scale=2.0), expected)
    with pytest.raises(InputError, match=r"'scale' was 2\.0"):
        twin(x, 3.0)
    with torch.no_grad():
        module.weight.zero_()
    if clone is copy.copy:
        with pytest.raises(ModelError, match="have changed"):
            twin(x, 2.0)
    else:
        torch.testing.assert_close(twin(x, 2.0), expected)


def test_in_another_process():
    model, session = tw.compile(product()), tw.InferenceSession(product())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        assert np.array_equal(other.submit(model, X).result(), X @ W)
        assert np.array_equal(other.submit(session.run, None, {"x": X}).result()[0], X @ W)
        assert np.array_equal(double_buffered(other.submit(copy.copy, doubling()).result()), 2 * X)
