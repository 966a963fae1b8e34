"""`tw.InferenceSession` beside the class that it stands in for."""

import numpy as np
import onnx
import onnxruntime
import pytest
from support.kernels import assert_close
from support.models import parse, random_feed

import tilewright as tw
from tilewright.errors import InputError, ModelError

MODEL = """(float[batch, 3] x, double[?, 2] other, int64[1] flag)
    => (float[batch, 3] y, double[?, 2] z, int64[1] same) {
    y = Relu(x)
    z = Neg(other)
    same = Identity(flag)
}"""


@pytest.fixture
def source():
    model = parse(MODEL)
    onnx.helper.set_model_props(model, {"names": "cat, dog"})
    return model


@pytest.mark.parametrize("form", ["path", "bytes", "compiled"])
def test_code_written_for_onnx_runtime(source, form, tmp_path, rng):
    onnx.save(source, tmp_path / "net.onnx")
    tw.compile(source).save(tmp_path / "net.tw")
    given = {"path": str(tmp_path / "net.onnx"), "bytes": source.SerializeToString(), "compiled": tmp_path / "net.tw"}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours = tw.InferenceSession(given[form], sess_options=options, providers=["CPUExecutionProvider"])
    theirs = onnxruntime.InferenceSession(given["bytes"], options, ["CPUExecutionProvider"])

    def described(session):
        return [(item.name, item.type, item.shape) for item in (*session.get_inputs(), *session.get_outputs())]

    assert described(ours) == described(theirs)
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_modelmeta().custom_metadata_map == ({} if form == "compiled" else {"names": "cat, dog"})
    feed = random_feed(source, rng, batch=4) | {"other": np.ones((5, 2))}
    for names in (None, [], ["z", "y"], ["same"]):
        for result, expected in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
            assert_close(result, expected)


def test_mistakes(source):
    with pytest.raises(InputError, match="no output 'Y'; the model's outputs are 'y', 'z', 'same'"):
        tw.InferenceSession(source).run(["Y"], {})
    with pytest.raises(ModelError, match="not an ONNX model"):
        tw.InferenceSession(source.SerializeToString()[:-3])
