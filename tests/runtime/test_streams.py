"""State: outputs that are the next run's inputs."""

import ctypes
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support.kernels import assert_close, random_array
from support.models import assert_matches, parse, reference

import tilewright as tw
from tilewright.errors import ExecutionError, InputError, ModelError, UsageError
from tilewright.runtime.model import executable_of


def decoder(rng):
    """A cache that grows, a total that does not, and a lookup that can fail after both have been updated."""
    return parse(
        """(float[b,n,4] x, int64[1] at, float[b,p,4] past, float[b,4] total) => (y, present, next_total) {
        new = Tanh(x)
        present = Concat<axis=1>(past, new)
        sums = ReduceSum<keepdims=0>(present, one)
        next_total = Add(total, sums)
        factor = Gather(table, at)
        y = Mul(next_total, factor)
    }""",
        one=[1],
        table=random_array(rng, [3]),
    )


def follow(model, stream, rng, lengths, batch=2):
    state = {"past": np.zeros((batch, 0, 4), "f"), "total": np.zeros((batch, 4), "f")}
    for length in lengths:
        feed = {"x": random_array(rng, [batch, length, 4]), "at": np.array([length % 3])}
        y, state["past"], state["total"] = reference(model, feed | state)
        assert_close(stream.run(feed)[0], y, 1e-4)
    return state


def test_a_stream_gives_what_feeding_the_outputs_back_does(rng, tmp_path):
    model = decoder(rng)
    compiled = tw.compile(model, state="auto")
    assert [state.axis for state in executable_of(compiled).program.states] == [1, None]
    compiled.save(tmp_path / "model.tw")
    for each in (compiled, tw.load(tmp_path / "model.tw")):
        stream = each.stream()
        assert [port.name for port in (*stream.inputs, *stream.outputs)] == ["x", "at", "y"]
        state = follow(model, stream, rng, [5, 1, 0, 250, 1, 1, 600, 1])
        assert_close(stream.state["past"], state["past"], 1e-6)
        stream.reset()
        follow(model, stream, rng, [1, 2], batch=3)
    feed = {"x": random_array(rng, [2, 3, 4]), "at": np.array([0])}
    assert_matches(model, feed | state, compiled, 1e-4)
    assert_close(compiled.stream(state).run(feed)[0], reference(model, feed | state)[0], 1e-4)


def test_a_module_that_reads_the_cache_which_it_returns():
    import torch

    class Step(torch.nn.Module):
        def forward(self, x, past):
            present = torch.cat([past, x], 1)
            return {"y": torch.softmax(x @ present.mT, -1) @ present, "present": present}

    steps, past = torch.randn(300, 2, 1, 8, generator=torch.Generator().manual_seed(0)), torch.zeros(2, 0, 8)
    options = {"shapes": {"past": (2, "length", 8)}, "state": {"past": "output.present"}}
    stream = tw.compile(Step().eval(), (steps[0], torch.ones(2, 3, 8)), **options).stream()
    assert stream._states[0].axis == 1
    for x in steps:
        y, past = Step()(x, past).values()
        assert_close(stream.run({"x": x})[0], y.numpy())


def test_a_cache_stays_where_it_is_while_it_has_room(rng):
    stream, places = tw.compile(decoder(rng), state={"past": "present", "total": "next_total"}).stream(), []
    for _ in range(300):
        stream.run({"x": np.ones((1, 1, 4), "f"), "at": np.array([0])})
        places.append(stream._held[2][0].ctypes.data)
    assert np.count_nonzero(np.diff(places)) == 1


@pytest.mark.parametrize("added", [1, 400])
def test_a_failed_run_changes_nothing(rng, added):
    model = decoder(rng)
    stream = tw.compile(model, state="auto").stream()
    state = follow(model, stream, rng, [7])
    with pytest.raises(ExecutionError, match="out of range"):
        stream.run({"x": random_array(rng, [2, added, 4]), "at": np.array([9])})
    with pytest.raises(ExecutionError, match=r"must be|size"):
        stream.run({"x": random_array(rng, [3, 1, 4]), "at": np.array([0])})
    with pytest.raises(InputError, match="no input 'past'"):
        stream.run({"x": random_array(rng, [2, 1, 4]), "at": np.array([0]), "past": state["past"]})
    feed = {"x": random_array(rng, [2, 1, 4]), "at": np.array([1])}
    assert_close(stream.run(feed)[0], reference(model, feed | state)[0], 1e-4)


def test_streams_are_independent_in_any_threads(rng):
    model = decoder(rng)
    compiled = tw.compile(model, state="auto", threads=2)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: follow(model, compiled.stream(), np.random.default_rng(n), [n, 1, 1, 300, 1]), range(1, 9)
            )
        )


def test_mistakes_are_named(rng):
    model = decoder(rng)
    with pytest.raises(UsageError, match="not 'past' to 'future'"):
        tw.compile(model, state={"past": "future"})
    with pytest.raises(ModelError, match=r"'y' is float32.*cannot be the state 'past'"):
        tw.compile(model, state={"past": "y"})
    with pytest.raises(UsageError, match="found no names"):
        tw.compile(parse("(float[2] x) => (y) { y = Neg(x) }"), state="auto")
    with pytest.raises(UsageError, match="no state"):
        tw.compile(model).stream()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a linker")
def test_an_export_has_streams(rng, cli, tmp_path):
    class Tensor(ctypes.Structure):
        _fields_ = (("data", ctypes.c_void_p), ("shape", ctypes.c_int64 * 3))

    class Exported:
        def run(self, feed):
            inputs = (Tensor * 4)(*(Tensor(array.ctypes.data, array.shape) for array in feed.values()))
            outputs, error = (Tensor * 3)(), ctypes.create_string_buffer(512)
            if library.model_stream_run(stream, inputs, outputs, error):
                raise ExecutionError(error.value.decode())
            assert not outputs[1].data
            y = np.frombuffer(ctypes.string_at(outputs[0].data, 16 * outputs[0].shape[0]), "f").reshape(-1, 4)
            library.model_free_outputs(outputs)
            return [y]

    onnx.save(model := decoder(rng), "decoder.onnx")
    cli("export", "decoder.onnx", "--state", "auto", "-o", "out")
    assert "model_stream_run" in (tmp_path / "out/model.h").read_text()
    library = ctypes.CDLL(str(tmp_path / "out/libmodel.so"))
    library.model_open.restype = library.model_stream_open.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(library.model_open(b"out/model.weights", 1, None))
    stream = ctypes.c_void_p(library.model_stream_open(handle))
    for lengths in ([5, 1, 300, 1], [2, 1]):
        with pytest.raises(ExecutionError, match="out of range"):
            Exported().run({"x": np.ones((2, 1, 4), "f"), "at": np.array([9])})
        follow(model, Exported(), rng, lengths)
        library.model_stream_reset(stream)
    library.model_stream_close(stream)
    library.model_close(handle)
