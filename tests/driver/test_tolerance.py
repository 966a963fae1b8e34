"""Tuning within a tolerance: the integer layers, their rehearsal, the search, and what the records keep of it."""

import functools

import numpy as np
import pytest
from support.models import parse, random_array, reference

import tilewright as tw
from tilewright.driver.compile import build_plan
from tilewright.driver.mixes import Mix, range_of
from tilewright.driver.options import Options
from tilewright.driver.plan import Planner
from tilewright.errors import UsageError
from tilewright.graph.rehearsal import TYPES, add_switches, report_bounds
from tilewright.runtime.arrays import relative_error


def mixed_layers(rng):
    """Signed and unsigned images, groups, channels that fill no word, a residual, and matrices of an open height."""
    shapes = {"w1": [18, 6, 3, 3], "w2": [18, 9, 3, 3], "w3": [8, 18, 1, 1], "w4": [9, 21]}
    text = """(float[n,6,9,9] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, w1) b = Relu(a) c = Conv<pads=[1,1,1,1], group=2>(b, w2) d = Add(b, c)
        e = Conv(d, w3) y = MatMul(e, w4)
    }"""
    return parse(text, **{name: random_array(rng, shape) for name, shape in shapes.items()})


@pytest.mark.parametrize("types", [(2, 2, 2, 2), (0, 2, 0, 0), (2, 0, 2, 0), (0, 0, 0, 2)])
def test_a_rehearsal_rounds_as_the_integer_layers_do(rng, types):
    model, feed = mixed_layers(rng), {"x": random_array(rng, [3, 6, 9, 9])}
    planner = Planner(model, Options.parse(threads=2))

    def run(edit, more=()):
        built = build_plan(planner.plan(edit), False)
        return built.run(dict(zip([port.name for port in built.inputs], [feed["x"], *more], strict=True)))

    bounds = run(report_bounds)
    np.testing.assert_array_equal(bounds[1], feed["x"].max((0, 2, 3)))
    ranges = [range_of(np.maximum(-a, b), (a < 0).any()) for a, b in zip(bounds[::2], bounds[1::2], strict=True)]
    assert [seen.signed for seen in ranges] == [True, False, True, True]
    real = run(functools.partial(Mix([TYPES[at] for at in types], ranges).apply, target=planner.options.target))
    rehearsed = run(functools.partial(add_switches, ranges=ranges), [np.array(at, "int32") for at in types])
    error = relative_error(real, reference(model, feed))
    assert 1e-3 < error < 0.04
    assert relative_error(rehearsed, real) < 0.3 * error


def stack(seed):
    """Wide layers. The second one's input has a spike that dwarfs the rest, so bytes cannot hold it."""
    rng = np.random.default_rng(seed)
    weights = {f"w{at}": random_array(rng, [256, 256, 1, 1]) / 16 for at in range(3)}
    spike = np.zeros((1, 1, 24, 24), "float32")
    spike[..., 0, 0] = 1e4
    text = """(float[1,256,24,24] x) => (y) {
        a = Conv(x, w0) b = Add(a, spike) fragile = Conv(b, w1) c = Mul(fragile, mask) y = Conv(c, w2)
    }"""
    return parse(text, **weights, spike=spike, mask=(spike == 0).astype("float32"))


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tolerance"), np.random.default_rng(5)
    for at in range(6):
        np.savez(folder / f"{at}.npz", x=random_array(rng, [1, 256, 24, 24]))
    options = {"records": folder / "records.jsonl", "threads": 1}
    return tw.tune(stack(0), inputs=sorted(folder.glob("*.npz")), tolerance=0.05, trials=2, **options), options


def test_the_choice_holds_on_unseen_inputs_and_only_on_request(tuned, rng):
    (result, options), feed = tuned, {"x": random_array(rng, [1, 256, 24, 24])}
    right = reference(stack(0), feed)
    error = relative_error(tw.compile(stack(0), tolerance=0.06, **options).run(feed), right)
    assert error < 0.05
    assert error == pytest.approx(result.error, rel=0.2, abs=1e-4)
    stayed = result.precisions.splitlines()[-1]
    assert "fragile" in stayed or stayed.endswith("all")  # A processor may be no faster at bytes.
    assert ("int8" in result.precisions) == any(
        "integer" in t.name for t in tw.tasks(stack(0), tolerance=0.05, **options)
    )
    assert relative_error(tw.compile(stack(0), **options).run(feed), right) < 1e-4


def test_the_choice_is_tied_to_its_weights_and_tolerance(tuned):
    with pytest.raises(UsageError, match=r"no choice of precisions for these weights.*tw\.tune"):
        tw.compile(stack(1), tolerance=0.05, **tuned[1])
    with pytest.raises(UsageError, match=r"tolerance of 0\.01 \(only for 0\.05\)"):
        tw.compile(stack(0), tolerance=0.01, **tuned[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 0.01}, "real data"),
        ({"tolerance": 5}, "between 0 and 1"),
        ({"tolerance": 0.01, "precision": "bfloat16"}, "cannot be given with precision"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(UsageError, match=message):
        tw.tune(mixed_layers(rng), records=False, **options)
