"""Whatever is wrong with an ONNX file, the error is quick and says what."""

import contextlib
import re

import numpy as np
import onnx
import pytest
from onnx import helper
from support.models import assert_matches, parse, random_feed, small_classifier

import tilewright as tw
from tilewright.errors import ModelError
from tilewright.frontends.onnx import import_model
from tilewright.frontends.onnx.reading import read_model


def test_every_unsupported_node_is_listed_at_once():
    model = parse("""(float[2,2] x) => (y) {
        a = StringNormalizer(x) b = custom.Thing(a) c = Relu<odd=1>(x) d = StringNormalizer(b) y = Add(c, d)
    }""")
    with pytest.raises(ModelError) as caught:
        tw.compile(model)
    assert str(caught.value).splitlines()[1:] == [
        "  StringNormalizer: this operator is not supported (node 'a', 'd')",
        "  Thing: there is no supported operator of that name in the domain 'custom' (node 'b')",
        "  Relu: the attribute 'odd' is not supported (node 'c')",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (y) { y = Add(x, z) z = Relu(y) }", "has a cycle"),
        ("(float[2] x) => (y) { y = Add(x, z) }", "'z' is used, but nothing defines it"),
        ("(float[2] x, float[3] z) => (y) { y = Add(x, z) }", "2 and 3 cannot be broadcast together (node 'y')"),
        ("(float[2] x, int64[2] z) => (y) { y = Add(x, z) }", "float32 and int64"),
        ("(string[2] x) => (y) { y = Identity(x) }", "the input 'x' cannot be used: the element type string"),
        ("(float[2] x) => (y) { y = Relu(x) y = Neg(x) }", "'y' is defined twice"),
        ("(float[2] x, float[2] x) => (y) { y = Relu(x) }", "distinct"),
        ("(float[4000000,4000000] x) => (y) { y = Relu(x) }", "the limit is 1,099,511,627,776 elements"),
        ("(float[0,4000000000,4000000000] x) => (y) { y = Relu(x) }", "the limit is"),
        (f"(float[{','.join('1' * 33)}] x) => (y) {{ y = Relu(x) }}", "33 dimensions; the limit is 32"),
        ("(float[2] x) => (y) { s = Constant<value_ints=[9999999,9999999,2]>() y = Expand(x, s) }", "the limit is"),
        ("(float[2] x) => (y) { y, z = Split<num_outputs=30000000>(x) }", "outputs and parts differ in number"),
        ("(float[1,1,2] x) => (y) { y = MaxPool<kernel_shape=[4000000000]>(x) }", "must each be under 2**31"),
        ("(float[2] x) => (y) { y = Transpose<perm=[1]>(x) }", "not an ordering"),
        ("(float[2] x) => (y) { y = Softmax<axis=1.5>(x) }", "the attribute 'axis' is not valid"),
        ("(float[2] x) => (y) { y, z = Relu(x) }", "its output 1 is not supported"),
        ("(seq(float[2]) x) => (y) { y = SequenceLength(x) }", "give a list of its tensors' shapes"),
        ("(float[] x) => (y) { y = Relu(x) }", "declares no shape"),
    ],
)
def test_malformed_models(text, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        tw.compile(parse(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (small_classifier(np.random.default_rng(0)).SerializeToString()[:2000], "cut off"),
    ],
    ids=["empty", "lfs", "html", "cut"],
)
def test_files_that_are_not_models(content, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        tw.compile(tmp_path / "model.onnx")


def test_opsets_that_are_too_old_or_too_new():
    with pytest.raises(ModelError, match=r"Add: its form in opset 6 is not supported; convert .* \(node 'y'\)"):
        tw.compile(parse("(float[2] x) => (y) { t = Relu(x) y = Add(t, x) }", 6))
    with pytest.raises(ModelError, match="opset 999, but the onnx package knows only"):
        tw.compile(parse("(float[2] x) => (y) { y = Relu(x) }", 999))


@pytest.mark.parametrize("kind", [onnx.TensorProto.FLOAT, onnx.TensorProto.INT4])
@pytest.mark.parametrize("dims", [[3], [-1], [2**40, 2**20]])
def test_a_tensor_without_the_data_of_its_shape(dims, kind):
    model = parse("(float x) => (y) { y = Identity(w) }")
    model.graph.initializer.append(
        onnx.TensorProto(name="w", data_type=kind, dims=dims, raw_data=bytes(4 * (kind == 1) or 1))
    )
    with pytest.raises(ModelError, match="'w' does not hold the data of its shape"):
        tw.compile(model)


@pytest.mark.parametrize(
    ("calls", "message"), [("f{next}", "the limit is 1,000,000"), ("f0", "a function calls itself")]
)
def test_functions_that_expand_without_end(calls, message):
    model = parse("(float[2] x) => (y) { y = local.f0(x) }")
    for at in range(30):
        op, domain = (calls.format(next=at + 1), "local") if at < 29 else ("Relu", "")
        nodes = [helper.make_node(op, [a], [b], domain=domain) for a, b in ("xt", "ty")]
        model.functions.append(helper.make_function("local", f"f{at}", ["x"], ["y"], nodes, model.opset_import))
    with pytest.raises(ModelError, match=message):
        tw.compile(model)


@pytest.fixture
def stored(tmp_path, rng):
    """A model, and the path where it lies with its weights in the file "data"."""
    model, path = small_classifier(rng), tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(onnx.ModelProto.FromString(model.SerializeToString()), path, save_as_external_data=True, location="data")
    return model, path


def test_external_data_also_through_the_links_of_a_download_cache(stored, tmp_path, rng):
    model, path = stored
    assert_matches(model, random_feed(model, rng), tw.compile(path))
    for name in ("model.onnx", "data"):
        (path.parent / name).rename(tmp_path / f"{name}.blob")
        (path.parent / name).symlink_to(f"../{name}.blob")
    assert read_model(path).graph.initializer[0].raw_data == model.graph.initializer[0].raw_data


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no such file"), (b"0" * 100, "cut off"), (b"version https://git-lfs.github.com/spec/v1", "Git LFS")],
)
def test_external_data_that_is_missing_or_short(stored, content, message):
    data = stored[1].parent / "data"
    data.write_bytes(content) if content else data.unlink()
    with pytest.raises(ModelError, match=f"external data 'data': .*{message}"):
        tw.compile(stored[1])


@pytest.mark.parametrize("location", ["../data", "{outside}", "link"])
def test_external_data_outside_the_folder(stored, location, tmp_path):
    path = stored[1]
    outside = (path.parent / "data").rename(tmp_path / "data")
    (path.parent / "link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location.format(outside=outside) if entry.key == "location" else entry.value
    path.write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside the model's folder"):
        tw.compile(path)
    with pytest.raises(ModelError, match="pass the model's path"):
        tw.compile(model)


@pytest.mark.long
def test_a_weight_of_over_two_gigabytes(tmp_path):
    rows, path = 2**19 + 2, tmp_path / "large.onnx"
    table = np.memmap(tmp_path / "data", "float32", "w+", shape=(rows, 1024))
    table[[0, -1]] = np.arange(2048).reshape(2, 1024)
    table.flush()
    model = parse("(int64[2] i) => (y) { y = Gather(w, i) }")
    weight = model.graph.initializer.add(
        name="w", data_type=1, dims=table.shape, data_location=onnx.TensorProto.EXTERNAL
    )
    weight.external_data.add(key="location", value="data")
    path.write_bytes(model.SerializeToString())
    tw.compile(path).save(tmp_path / "large.tw")
    np.testing.assert_array_equal(tw.load(tmp_path / "large.tw")([rows - 1, 0]), table[[-1, 0]])


@pytest.mark.seeds(4)
def test_a_damaged_file_is_imported_or_refused_and_nothing_else(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "damaged.onnx"
    intact = parse("""(float[n,2,4,4] x, int64 trips) => (y, z) {
        c = Conv<pads=[1,1,1,1], strides=[1,2], group=2>(x, w)
        p = MaxPool<kernel_shape=[2,1], auto_pad="VALID">(c)
        r = Reshape(p, shape)
        t = Transpose<perm=[1,0]>(r)
        a, y = Split<axis=0, num_outputs=2>(t)
        z = Loop(trips, , a) <body = b (int64 i, bool on, float[] old) => (bool on, float[] new) { new = Softmax(old) }>
    }""", w=np.ones((2, 1, 2, 2), "float32"), shape=[0, -1]).SerializeToString()  # fmt: skip
    imported = 0
    for _ in range(150):
        data = np.frombuffer(intact, np.uint8).copy()
        data[rng.integers(len(data))] = rng.integers(256) if rng.random() < 0.5 else rng.integers(10)
        path.write_bytes(data)
        with contextlib.suppress(ModelError):
            import_model(read_model(path))
            imported += 1
    assert 0 < imported < 150
