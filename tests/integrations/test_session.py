"""`tw.InferenceSession` beside the class that it stands in for."""

import copy
import inspect
import pickle
import queue
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from support.commands import python
from support.kernels import assert_close
from support.models import parse, random_feed

import tilewright as tw
from tilewright.errors import ExecutionError, InputError, ModelError, TilewrightWarning, UsageError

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


NEGATE = "(float[n, 2] x) => (float[n, 2] y, int64[2] size) { y = Neg(x) size = Shape(x) }"
SEQUENCES = """(seq(float[?]) s, float[n, 2] x, optional(float[2]) extra)
    => (seq(float[?]) longer, seq(float[?, 2]) rows, bool present) {
    flat = ReduceSum<keepdims = 0>(x, one)
    longer = SequenceInsert(s, flat)
    rows = SplitToSequence(x)
    present = OptionalHasElement(extra)
}"""
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def both(model):
    return [kind(model.SerializeToString()) for kind in (tw.InferenceSession, onnxruntime.InferenceSession)]


def described(session):
    return [(item.name, item.type, item.shape) for item in (*session.get_inputs(), *session.get_outputs())]


def plain(value):
    """As nested lists that tell a sequence from a tensor."""
    return list(map(plain, value)) if isinstance(value, list) else (value.dtype, value.shape, value.tolist())


def test_every_public_call_exists_and_takes_the_same_arguments():
    ours, theirs = both(parse(NEGATE))
    feed = {"x": onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((1, 2), "float32"))}
    values = [session.run_with_ort_values(None, feed)[0] for session in (ours, theirs)]
    for mine, model in [(ours, theirs), (ours.io_binding(), theirs.io_binding()), values]:
        for name, method in inspect.getmembers(model, inspect.ismethod):
            if not name.startswith("_") and method.__self__ is model and name != "as_sparse_tensor":
                assert list(inspect.signature(getattr(mine, name)).parameters) == [
                    *inspect.signature(method).parameters
                ]
    for name in ("get_provider_options", "get_tuning_results", "end_profiling", "get_profiling_start_time_ns"):
        assert getattr(ours, name)() == getattr(theirs, name)()
    for name in ("shape", "data_type", "element_type", "device_name", "tensor_size_in_bytes", "is_tensor"):
        assert getattr(values[0], name)() == getattr(values[1], name)()
    assert ours.get_session_options().intra_op_num_threads == theirs.get_session_options().intra_op_num_threads


def bound_runs(session):
    """What a program sees that binds in every way."""
    x, y, seen = np.float32([[1, 2], [3, 4]]), np.zeros((2, 2), "float32"), []
    binding = session.io_binding()

    def run():
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        seen.append(plain([*binding.copy_outputs_to_cpu(), x, y]))

    binding.bind_cpu_input("x", x)
    binding.bind_output("size")
    binding.bind_output("y", "cpu")
    run()
    kept, copied = binding.get_outputs()[1], binding.copy_outputs_to_cpu()[1]
    x += 1
    run()
    seen.append(plain([kept.numpy(), copied]))
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    run()
    value = onnxruntime.OrtValue.ortvalue_from_numpy(x.copy())
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(x))
    value.update_inplace(x * 10)
    run()
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", kept)
    binding.bind_ortvalue_output("y", session.create_ortvalue_from_shape_and_type([2, 2], np.float32, "cpu"))
    run()
    return seen


def test_bindings():
    ours, theirs = both(parse(NEGATE))
    assert bound_runs(ours) == bound_runs(theirs)


def test_mistakes_in_binding():
    session, y = tw.InferenceSession(parse(NEGATE)), np.zeros((3, 2), "float32")
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.ones((4, 2), "float32"))
    with pytest.raises(InputError, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    with pytest.raises(InputError, match=r"'y' is float32\[4, 2\], but it is bound to float32\[3, 2\]"):
        session.run_with_iobinding(binding)
    assert not y.any()
    binding.bind_input("x", "cpu", 0, np.float32, (0, 2), 0)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]
    with pytest.raises(InputError, match="at the address 0"):
        binding.bind_input("x", "cpu", 0, np.float32, y.shape, 0)
    with pytest.raises(InputError, match="only main memory"):
        binding.bind_input("x", "cuda", 0, np.float32, y.shape, y.ctypes.data)


def test_vectors_of_values():
    session, x = tw.InferenceSession(parse(NEGATE)), np.float32([[1, 2]])
    feeds, fetches = (onnxruntime.capi._pybind_state.OrtValueVector() for _ in range(2))
    feeds.push_back(x.__dlpack__())
    session.run_with_ortvaluevector(None, ["x"], feeds, ["y"], fetches, [])
    assert fetches[0].numpy().tolist() == [[-1, -2]]


def test_running_in_the_background():
    session, done = tw.InferenceSession(parse(NEGATE)), queue.Queue()
    session.run_async(["y"], {"x": np.float32([[1, 2]])}, lambda *given: done.put(given), "mine")
    (y,), data, error = done.get(timeout=60)
    assert (y.tolist(), data, error) == ([[-1, -2]], "mine", "")
    session.run_async(None, {"x": np.float32([1])}, lambda *given: done.put(given), None)
    assert done.get(timeout=60) == ([], None, "'x' must be float32[n, 2], but it is float32[1]")
    assert copy.deepcopy(session).run(["size"], {"x": np.float32([[1, 2]])})[0].tolist() == [1, 2]


def test_sequences_are_lists_and_optionals_may_be_left_out(rng):
    ours, theirs = both(parse(SEQUENCES, one=[1]))
    assert described(ours) == described(theirs)
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    for rest in ({"s": [x[0], x[:, 0]]}, {"s": [x[1]], "extra": x[0]}, {"s": [x[0], x[1]], "extra": None}):
        for names in (None, ["rows"]):
            assert plain(ours.run(names, rest | {"x": x})) == plain(theirs.run(names, rest | {"x": x}))
    assert plain(ours.run(["longer"], {"s": [], "x": x})) == plain([[x.sum(1)]])
    with pytest.raises(InputError, match="'s' is a sequence, so it must be a list of arrays"):
        ours.run(None, {"s": x, "x": x})


def test_a_sequence_whose_shapes_are_given_is_also_its_tensors(tmp_path):
    model = parse("(seq(float[?]) s) => (seq(float[?]) rest) { rest = SequenceErase(s) }")
    items, shapes = list(np.float32([[1, 2], [3, 4], [5, 6]])), {"s": [[2]] * 3}
    tw.compile(model, shapes=shapes).save(tmp_path / "net.tw")
    for session in (tw.InferenceSession(model, shapes=shapes), tw.InferenceSession(tmp_path / "net.tw")):
        assert [name for name, *_ in described(session)] == ["s.0", "s.1", "s.2", "rest.0", "rest.1"]
        feed = {f"s.{at}": item for at, item in enumerate(items)}
        assert plain(session.run(None, feed)) == plain(items[:2])
        assert plain(session.run(["rest.1", "rest"], {"s": items})) == plain([items[1], items[:2]])


def options_with(kind, **attributes):
    options = kind()
    for name, value in attributes.items():
        setattr(options, name, value)
    return options


def test_what_has_no_effect_is_warned_of_once(monkeypatch):
    monkeypatch.setattr("tilewright.integrations.session.inference.why_no_gpu", lambda: "there is no GPU")
    options = options_with(onnxruntime.SessionOptions, enable_profiling=True, log_severity_level=3)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = ["OpenVINOExecutionProvider", (CUDA, {"device_id": 1}), (CPU, {"use_arena": 0})]
    run_options = options_with(onnxruntime.RunOptions, only_execute_path_to_fetches=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = tw.InferenceSession(parse(NEGATE), options, providers, disabled_optimizers=["ConstantFolding"])
        for _ in range(2):
            session.set_providers(providers)
            assert session.run(["y"], {"x": np.float32([[1, 2]])}, run_options)[0].tolist() == [[-1, -2]]
    subjects = ["enable_profiling", "allow_spinning", "ConstantFolding", "OpenVINO", "no GPU", "use_arena", "only_exec"]
    for warning, subject in zip(caught, subjects, strict=True):
        assert (warning.category, warning.filename) == (TilewrightWarning, __file__)
        assert subject in str(warning.message)
    assert (session.get_providers(), session.get_session_options()) == ([CPU], options)
    with pytest.raises(UsageError, match="a dict for each provider"):
        session.set_providers([CPU], [{}, {}])


def test_options_that_are_honoured(monkeypatch):
    asked, real = [], tw.compile
    monkeypatch.setattr("tilewright.driver.compile.compile", lambda m, **options: asked.append(options) or real(m))
    level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options = options_with(onnxruntime.SessionOptions, graph_optimization_level=level, intra_op_num_threads=3)
    session = tw.InferenceSession(parse(NEGATE), options)
    assert asked == [{"threads": 3, "opt_level": 0}]
    assert pickle.loads(pickle.dumps(session)).get_session_options().intra_op_num_threads == 3
    with pytest.raises(ExecutionError, match="terminate is set"):
        session.run(None, {"x": np.float32([[1, 2]])}, options_with(onnxruntime.RunOptions, terminate=True))


@pytest.mark.gpu
def test_the_cuda_provider_is_honoured_where_there_is_a_gpu(monkeypatch):
    session, feed = tw.InferenceSession(parse(NEGATE), providers=[CUDA, CPU]), {"x": np.float32([[1, 2]])}
    assert (session.get_providers(), session.run(["y"], feed)[0].tolist()) == ([CUDA], [[-1, -2]])
    session.set_providers([CPU])
    assert (session.get_providers(), session.run(["y"], feed)[0].tolist()) == ([CPU], [[-1, -2]])

    def refuse(*arguments, **options):
        raise ModelError("it is too large")

    monkeypatch.setattr("tilewright.driver.compile.compile", refuse)
    session.disable_fallback()
    with pytest.raises(ModelError, match="too large"):
        session.set_providers([CUDA])
    session.enable_fallback()
    with pytest.warns(TilewrightWarning, match="compiling for the GPU failed"):
        session.set_providers([CUDA])
    assert (session.get_providers(), session.run(["y"], feed)[0].tolist()) == ([CPU], [[-1, -2]])


def test_a_session_needs_neither_onnx_runtime_nor_for_a_saved_model_the_compiler(tmp_path):
    onnx.save(parse(NEGATE), tmp_path / "net.onnx")
    tw.compile(parse(NEGATE)).save(tmp_path / "net.tw")
    script = """
        import sys
        sys.modules["onnxruntime"] = None
        import tilewright as tw
        for name in ("net.tw", "net.onnx"):
            session = tw.InferenceSession(name, providers=["CPUExecutionProvider"])
            binding = session.io_binding()
            binding.bind_cpu_input("x", [[1.0, 2.0]])
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            print(binding.get_outputs()[0].numpy().tolist(), "onnx" in sys.modules)
    """
    assert python(script, cwd=tmp_path).splitlines() == ["[[-1.0, -2.0]] False", "[[-1.0, -2.0]] True"]
