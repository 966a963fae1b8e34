"""Weights keep their stored type until compiled code prepares them, once or on each call."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from support.kernels import assert_close, random_array
from support.models import assert_matches, parse, reference

import tilewright as tw
from tilewright.analysis import evaluate as evaluator
from tilewright.driver.assemble import assemble
from tilewright.driver.compile import build_plan
from tilewright.driver.options import Options
from tilewright.driver.plan import make_plan, plan_for
from tilewright.frontends.onnx import import_model
from tilewright.graph.parameters import elements, sources_of
from tilewright.runtime.model import executable_of

CONVOLUTION = "(float[1, 32, 20, 20] x{}) => (y) {{ c = Conv<pads = [1, 1, 1, 1]>(x, w)\n y = {} }}"


def stored_arrays(plan):
    values = {
        t: v for use in plan.uses.values() for t, v in zip(use.formulas.placeholders, use.formulas.inputs, strict=True)
    }
    sources = sources_of({tensor: value for tensor, value in values.items() if value.is_constant})
    return [source for source in sources.values() if isinstance(source, np.ndarray)]


def normalised_convolution(rng):
    scale, bias, mean = (random_array(rng, [32]) for _ in range(3))
    text = CONVOLUTION.format("", "BatchNormalization(c, s, b, m, v)")
    return parse(text, w=random_array(rng, [32, 32, 3, 3]), s=scale, b=bias, m=mean, v=1 + scale**2)


@pytest.fixture
def only_literals_in_numpy(monkeypatch):
    fill = evaluator._fill

    def checked(op, body, box, results, *rest):
        assert results[0].size < 1000, f"{op.name} was computed by NumPy"
        fill(op, body, box, results, *rest)

    monkeypatch.setattr(evaluator, "_fill", checked)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "int8", "uint8", ml_dtypes.int4])
def test_a_narrow_weight_stays_as_stored_until_it_is_packed(dtype, rng, only_literals_in_numpy):
    w, scale = (3 * abs(random_array(rng, [70, 90]))).clip(0, 7).astype(dtype), np.float32(rng.uniform(1, 2, 70))
    is_float = "float" in w.dtype.name
    widen = "Cast<to = 1>(w)" if is_float else "DequantizeLinear<axis = 0>(w, s)"
    model = parse(f"(float[5, 90] x) => (y) {{ wide = {widen}\n y = Gemm<transB = 1>(x, wide) }}", 21, w=w, s=scale)
    plan = plan_for(model, Options.parse())
    assert [array.dtype for array in stored_arrays(plan) if array.size >= w.size] == [w.dtype]
    x = random_array(rng, [5, 90])
    assert_close(build_plan(plan, False)(x), x @ (w.astype("float32").T * (1 if is_float else scale)), 1e-5)


def test_batch_norm_is_folded_and_winograd_transformed_by_compiled_code(rng, only_literals_in_numpy):
    model = normalised_convolution(rng)
    plan = plan_for(model, Options.parse())
    (task,) = plan.tasks
    compiled = assemble(plan, {task: (task.default_of("winograd4"), "default")})
    assert_matches(model, {"x": random_array(rng, [1, 32, 20, 20])}, compiled, 1e-4)
    assert [array.shape for array in task.weights.values()] == [(32, 32, 3, 3), (32, 1, 1)]


def test_widening_keeps_every_half_precision_number():
    codes = np.arange(1 << 16, dtype="uint16").view("float16")
    graph = import_model(parse("(float[1] x) => (y) { wide = Cast<to = 1>(w)\n y = Add(x, wide) }", w=codes))
    (wide,) = (value for value in graph.nodes[0].inputs if value.is_constant)
    assert wide.known is None
    np.testing.assert_array_equal(elements(wide), codes.astype("float32"))


def test_a_long_chain_of_operators_on_a_weight(rng):
    steps = "\n".join(f"t{at} = Transpose(w{at})\n w{at + 1} = Add(t{at}, w0)" for at in range(150))
    model = parse(f"(float[2, 65] x) => (y) {{ {steps}\n y = MatMul(x, w150) }}", w0=random_array(rng, [65, 65]))
    assert_matches(model, {"x": random_array(rng, [2, 65])})


@pytest.mark.parametrize(
    "derive",
    [
        "a, b = Split<axis = 1, num_outputs = 2>(w)\n v = Concat<axis = 1>(b, a)",
        "v = Gather(w, order)",
        "n = ReduceL2(w, first)\n v = Div(w, n)",
        "n = ReduceMax(w, first)\n v = Sub(w, n)",
        "n = ArgMax(w)\n f = Cast<to = 1>(n)\n v = Mul(w, f)",
        "n = ReduceMax<keepdims = 0>(w)\n v = Mul(w, n)",
        "v = Tanh(w)",
        "v = Trilu(w)",
        'v = Pad<mode = "reflect">(w, pads)',
    ],
)
def test_operators_on_weights_need_no_kernel(derive, rng):
    weights = {"w": random_array(rng, [60, 80]), "order": rng.permutation(60), "first": [0], "pads": [0, 3, 0, 2]}
    model = parse(f"(float[3, 60] x) => (y) {{ {derive}\n y = MatMul(x, v) }}", **weights)
    assert len(assert_matches(model, {"x": random_array(rng, [3, 60])}).kernels) == 1


def test_a_model_does_not_keep_the_stored_weights_alive(rng):
    plan = plan_for(normalised_convolution(rng), Options.parse())
    stored = weakref.ref(max(stored_arrays(plan), key=np.size))
    model = build_plan(plan, False)
    del plan
    gc.collect()
    assert stored() is None
    assert "def schedule" in model.kernels[0].source("schedule")


def test_a_plan_that_is_built_once_gives_up_its_stored_weights(rng):
    model = normalised_convolution(rng)
    plan = plan_for(model, Options.parse())
    stored, plan.built_once = weakref.ref(max(stored_arrays(plan), key=np.size)), True
    assert_matches(model, {"x": random_array(rng, [1, 32, 20, 20])}, build_plan(plan, False), 1e-4)
    assert stored() is None


@pytest.mark.parametrize("target", ["llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", "cuda -arch=sm_80"])
def test_weights_for_another_machine_are_prepared_here(target, rng):
    w = np.float16(rng.permutation(2000)[:, None] * [1, -1, 0.5])
    model = parse("(float[4, 2000] x) => (y) { wide = Cast<to = 1>(w)\n y = MatMul(x, wide) }", w=w)
    prepared = executable_of(tw.compile(model, target=target)).weights.view("float16")
    assert sorted(prepared[prepared != 0]) == sorted(w[w != 0])


@pytest.mark.parametrize("variant", ["direct", "winograd2", "winograd4"])
def test_a_parameter_is_prepared_on_each_call(variant, rng):
    model = parse(CONVOLUTION.format(", float[32, 32, 3, 3] raw", "Relu(c)").replace("c = ", "w = Neg(raw)\n c = "))
    assert make_plan(import_model(model), Options.parse()).tasks[-1].variants == ["direct"]
    plan = make_plan(import_model(model, parameters=["raw"]), Options.parse())
    chosen = {task: task.default_of(variant if task.tunable else "direct") for task in plan.tasks}
    compiled = assemble(plan, {task: (candidate, "default") for task, candidate in chosen.items()})
    assert compiled.kernels[-1].variant == variant
    feed = {"x": random_array(rng, [1, 32, 20, 20]), "raw": np.empty((32, 32, 3, 3), "float32")}
    for _ in range(2):
        feed["raw"][...] = random_array(rng, [32, 32, 3, 3])
        assert_close(compiled(**feed), reference(model, feed)[0], 1e-4)


@pytest.mark.parametrize(("side", "channels", "pays"), [(56, 64, True), (4, 512, False)])
def test_a_parameter_is_transformed_only_where_that_pays(side, channels, pays):
    ports = f"(float[1, {channels}, {side}, {side}] x, float[{channels}, {channels}, 3, 3] w) => (y)"
    graph = import_model(parse(ports + "{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }"), parameters=["w"])
    (task,) = make_plan(graph, Options.parse("llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512", 1)).tasks
    assert task.default.variant.startswith("winograd") == pays
