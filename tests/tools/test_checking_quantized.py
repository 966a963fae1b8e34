"""`--check` on models whose quantisers blow up rounding."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from support.models import Net

import tilewright as tw
from tilewright import te
from tilewright.frontends import custom
from tilewright.tools.check import check


def quantized(folder, seed):
    """Layers that each amplify a difference in their input."""
    net, x = Net(np.random.default_rng(seed), [64, 96]), "x"
    for _ in range(14):
        x = net.op("Tanh", net.op("MatMul", x, net.random(96, 96, scale=0.4)))
    onnx.save(net.model(net.op("Neg", x)), folder / "float.onnx")
    quantize_dynamic(folder / "float.onnx", folder / "quantized.onnx", reduce_range=True)
    return onnx.load(folder / "quantized.onnx")


@pytest.fixture(scope="module")
def chaotic(tmp_path_factory):
    """A model, and a feed for which right answers are further apart than the usual tolerance."""
    model, rng = quantized(tmp_path_factory.mktemp("model"), 0), np.random.default_rng(0)
    compiled = tw.compile(model, opt_level=0)  # Its layers then share their kernels.
    feeds = ({"x": rng.standard_normal((64, 96), np.float32)} for _ in range(200))
    verdicts = ((feed, check(model, feed, compiled, tolerance=np.inf)) for feed in feeds)
    return model, next(feed for feed, verdict in verdicts if max(verdict.errors.values()) > 0.05)


def test_rounding_is_no_fault(chaotic):
    verdict = check(*chaotic, opt_level=0)
    assert verdict.difference is None
    assert "the rounding of its quantisers" in str(verdict)
    assert max(verdict.errors.values()) > 0.05


def test_a_fault_smaller_than_the_rounding_is_found(chaotic, monkeypatch):
    monkeypatch.setitem(custom.OPERATORS, ("", "Neg"), lambda x: te.compute(x.shape, lambda *i: x[i] * -1.02))
    assert check(*chaotic, opt_level=0).op == "Neg"


def test_code_from_another_model_is_noticed(chaotic, tmp_path):
    assert "compile it again" in str(check(*chaotic, tw.compile(quantized(tmp_path, 1), opt_level=0), opt_level=0))


@pytest.mark.long
def test_minilm():
    hub = pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    model = tw.compile(path)
    for length in (16, 64, 128):
        ones = np.ones((1, length), "int64")
        for tokens in (ones, np.random.default_rng(length).integers(1000, 20000, ones.shape)):
            feed = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": 0 * ones}
            assert check(path, feed, model).difference is None
