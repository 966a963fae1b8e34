"""Random operators: their distributions, and what their numbers may and may not depend on."""

import numpy as np
import onnx
import pytest
from scipy import stats
from support.commands import program
from support.models import parse

import tilewright as tw
from tilewright.errors import ExecutionError, ModelError
from tilewright.ops.random import bits

COUNT = 100_000
UNLIKELY = 1e-4
NOISE = """(float[n, 5] x) => (a, b, c) {
    a = RandomNormalLike(x) b = RandomUniformLike(x) c = RandomUniformLike<seed=3.0>(x)
}"""
ROWS = {"x": np.zeros((37, 5), "f")}


def uncorrelated(*samples):
    matrix = np.corrcoef([np.ravel(sample) for sample in samples])
    return np.abs(matrix - np.eye(len(samples))).max() < 4.5 / np.sqrt(np.size(samples[0]))


def test_the_generator_is_splitmix64():
    assert [bits(0, at).value for at in range(3)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@pytest.mark.parametrize(("dtype", "code"), [("float32", 1), ("float64", 11), ("float16", 10)])
def test_normal_and_uniform_distributions(dtype, code):
    normal, uniform = tw.compile(
        parse(f"""() => (a, b) {{
            a = RandomNormal<shape=[100, 1000], mean=2.0, scale=3.0, dtype={code}>()
            b = RandomUniform<shape=[{COUNT}], low=-1.0, high=3.0, dtype={code}>()
        }}""")
    ).run({})
    assert (normal.shape, normal.dtype, uniform.dtype) == ((100, 1000), dtype, dtype)
    assert stats.kstest(normal.ravel().astype("d"), stats.norm(2, 3).cdf).pvalue > UNLIKELY
    assert stats.kstest(uniform.astype("d"), stats.uniform(-1, 4).cdf).pvalue > UNLIKELY
    assert -1 <= uniform.min() <= uniform.max() < 3
    assert uncorrelated(normal.ravel()[1:], normal.ravel()[:-1], uniform[1:], uniform[:-1])


def test_bernoulli():
    chances = np.array([0, 0.01, 0.5, 0.9, 1], "f")
    hits = tw.compile(parse("(float[n, 5] p) => (y) { y = Bernoulli<dtype=9>(p) }"))(np.tile(chances, (COUNT, 1)))
    assert hits.dtype == bool
    assert all(stats.binomtest(n, COUNT, p).pvalue > UNLIKELY for n, p in zip(hits.sum(0), chances, strict=True))


def test_multinomial():
    chances = np.array([[0.1, 0.2, 0.7, 0], [0, 0.5, 0.25, 0.25], [0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances).astype("f") + np.array([[0], [500], [-500]], "f")
    model = tw.compile(parse(f"(float[n, c] x) => (y) {{ y = Multinomial<sample_size={COUNT}>(x) }}"))
    drawn = model(logits)
    assert (drawn.shape, drawn.dtype) == ((3, COUNT), np.int32)
    for row, expected in zip(drawn, chances, strict=True):
        counts = np.bincount(row, minlength=4)
        assert all(stats.binomtest(n, COUNT, p).pvalue > UNLIKELY for n, p in zip(counts, expected, strict=True))
    with pytest.raises(ExecutionError, match="at least one class"):
        model(logits[:, :0].copy())


def test_dropout_in_training_mode(rng):
    model = tw.compile(parse("(float[n] x, float ratio, bool on) => (y, mask) { y, mask = Dropout(x, ratio, on) }"))
    x = rng.standard_normal(COUNT, np.float32)
    y, mask = model(x, np.float32(0.25), np.bool_(True))
    assert stats.binomtest(mask.sum(), COUNT, 0.75).pvalue > UNLIKELY
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
    y, mask = model(x, np.float32(0.25), np.bool_(False))
    assert mask.all()
    np.testing.assert_array_equal(y, x)
    with pytest.raises(ExecutionError, match="ratio"):
        model(x, np.float32(1), np.bool_(True))


def test_a_seed_repeats_and_no_seed_draws_afresh():
    model = tw.compile(
        parse("""() => (a, b, c, d) {
            a = RandomUniform<shape=[9999], seed=1.0>() b = RandomUniform<shape=[9999], seed=1.5>()
            c = RandomUniform<shape=[9999]>() d = RandomUniform<shape=[9999]>()
        }""")
    )
    first, second = model.run({}), model.run({})
    np.testing.assert_array_equal(first[:2], second[:2])
    assert uncorrelated(*first, *second[2:])


def test_one_number_is_not_folded():
    model = tw.compile(parse("() => (y) { u = RandomUniformLike(one) y = Add(u, one) }", one=np.float32(1)))
    assert len({float(model.run({})[0]) for _ in range(5)}) == 5


@pytest.mark.parametrize("seed", ["", ", seed=2.0"])
def test_the_iterations_of_nested_loops_are_independent(seed):
    text = f"""() => (y) {{
        y = Loop(three, yes) <body = outer (int64 i, bool go) => (bool again, float[3, 9999] rows) {{
            again = Identity(go)
            rows = Loop(three, yes) <body = inner (int64 j, bool on) => (bool more, float[9999] row) {{
                more = Identity(on)
                row = RandomNormal<shape=[9999]{seed}>()
            }}>
        }}>
    }}"""
    model = tw.compile(parse(text, three=np.int64(3), yes=np.bool_(True)))
    (first,), (second,) = model.run({}), model.run({})
    assert uncorrelated(*first.reshape(9, -1))
    assert np.array_equal(first, second) == bool(seed)


def test_threads_layouts_and_fusion_change_nothing():
    text = """(float[n, 16, 50, 70] x) => (y) {
        a = Conv(x, w) u = RandomUniformLike(a) z = RandomNormalLike(a) b = Max(a, u, z) y = Conv(b, w)
    }"""
    model, x = parse(text, w=np.eye(16, dtype="f")[..., None, None]), np.zeros((2, 16, 50, 70), "f")
    settings = [{"threads": 1, "opt_level": 0}, {"threads": 2}, {"threads": 2, "layout": "NCHW8c"}]
    first, *others = (tw.compile(model, **options)(x) for options in settings)
    assert first.std() > 0.1
    for other in others:
        np.testing.assert_array_equal(other, first)


def assert_same_series(model):
    fresh = tw.compile(parse(NOISE))
    for _ in range(3):
        np.testing.assert_allclose(model.run(ROWS), fresh.run(ROWS), atol=1e-5)


def test_a_saved_model_starts_the_series_again(tmp_path):
    model = tw.compile(parse(NOISE))
    model.run(ROWS)
    model.save(tmp_path / "noise.tw")
    assert_same_series(tw.load(tmp_path / "noise.tw"))


@pytest.mark.gpu(emulated=True)
def test_cuda_draws_the_same_numbers():
    assert_same_series(tw.compile(parse(NOISE), target="cuda"))


def test_a_c_export_draws_the_same_numbers(cli):
    onnx.save(parse(NOISE), "noise.onnx")
    np.save("x.npy", ROWS["x"])
    cli("export", "noise.onnx", "--output", "out")
    program("cc", "main.c", "model.o", "-lm", "-pthread", "-o", "example", cwd="out")
    program("out/example", "out/model.weights", "x.npy")
    exported = [np.load(f"output_{at}.npy") for at in range(3)]
    np.testing.assert_allclose(exported, tw.compile(parse(NOISE)).run(ROWS), atol=1e-5)


def test_a_kernel_that_draws_can_be_tuned(tmp_path, rng):
    text = "(float[n, 64] x) => (y) { a = MatMul(x, w) z = RandomNormalLike(a) y = Add(a, z) }"
    model, x = parse(text, w=rng.standard_normal((64, 64), np.float32)), np.ones((8, 64), "f")
    tw.tune(model, trials=2, records=tmp_path / "records.jsonl")
    tuned = tw.compile(model, records=tmp_path / "records.jsonl", require_tuned=True)
    np.testing.assert_allclose(tuned(x), tw.compile(model, records=False)(x), atol=1e-4)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("RandomNormalLike(x)", "it draws floats, not int32"),
        ("RandomUniform<shape=[2], low=2.0, high=1.0>()", "low=2.0 is above high=1.0"),
        ("RandomNormal<shape=[-2]>()", "negative: -2"),
    ],
)
def test_bad_nodes_are_refused(node, message):
    with pytest.raises(ModelError, match=message):
        tw.compile(parse(f"(int32[2] x) => (y) {{ y = {node} }}"))
