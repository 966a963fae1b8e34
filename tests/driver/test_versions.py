"""Open sizes: what they are expected to be, and the versions of a kernel that serve the others."""

import numpy as np
import pytest
from support.kernels import random_array
from support.models import Net, assert_matches, parse

import tilewright as tw
from tilewright.errors import InputError
from tilewright.runtime.model import executable_of


def layer(rng, rows="n"):
    return parse(f"(float[{rows},300] x) => (y) {{ y = MatMul(x, w) }}", w=random_array(rng, [300, 200]))


def test_each_version_is_right_at_the_edges_of_its_band_and_they_share_their_weights(rng, tmp_path):
    model = layer(rng)
    compiled = tw.compile(model, threads=2)
    (kernel,) = compiled.kernels
    assert "# where n is 0 to 1\n" in kernel.source("loops")
    assert "385 or more" in kernel.source("loops")
    assert executable_of(compiled).weights.size < 1.3 * 300 * 200 * 4
    compiled.save(tmp_path / "layer.tw")
    for rows in (0, 1, 2, 7, 384, 385, 1000):
        for each in (compiled, tw.load(tmp_path / "layer.tw")):
            assert_matches(model, {"x": random_array(rng, [rows, 300])}, each)


def test_tuning_reaches_each_version_that_the_inputs_do_and_keeps_the_others_records(rng, tmp_path):
    model, records = layer(rng), tmp_path / "records.jsonl"

    def tuned_bands():
        from tilewright.search.lookup import choose
        from tilewright.search.records import RecordStore

        (task,) = tw.tasks(model, threads=1)
        return {v.band.least for v in task.versions if choose(v, RecordStore(records))[1] == "tuned"}

    tw.tune(model, inputs={"x": random_array(rng, [500, 300])}, trials=2, threads=1, records=records)
    assert tuned_bands() == {385}
    assert tw.compile(model, threads=1, records=records, require_tuned=True).kernels[0].tuned
    tw.tune(model, inputs=[{"x": random_array(rng, [n, 300])} for n in (1, 30)], trials=6, threads=1, records=records)
    assert tuned_bands() == {0, 2, 385}


@pytest.mark.parametrize("given", [lambda x: {"x": x}, lambda x: (x,), lambda x: x])
def test_examples_say_which_sizes_to_expect(rng, given):
    (task,) = tw.tasks(layer(rng), given(random_array(rng, [77, 300])))
    assert task.describe(actual=True).endswith("-> [77,200]")


def test_an_example_that_does_not_fit_is_refused(rng):
    with pytest.raises(InputError, match=r"'x' must be float32\[n, 300\].*\(4, 299\)"):
        tw.compile(layer(rng), {"x": np.zeros((4, 299), "f")})


def test_a_guess_leaves_no_later_layer_tiny(rng):
    net = Net(rng, [1, 1, "samples"])
    frames = net.op("Conv", "x", net.random(16, 1, 640), strides=[320])
    *_, last = tw.tasks(net.model(net.op("Conv", frames, net.random(16, 16, 5))))
    assert 96 <= int(last.describe(actual=True).rstrip("]").rpartition(",")[2]) < 256


def test_a_dropped_output_is_used_again_and_a_held_one_never_is(rng):
    compiled = tw.compile(parse("(float[n] x) => (y) { y = Neg(x) }"))
    inputs = [random_array(rng, [n]) for n in (50_000, 50_000, 90_000, 40_000, 3, 50_000)]
    address = compiled(inputs[0]).ctypes.data
    blocker = np.empty(50_000, "f")  # It would take that memory, had it been freed.
    held = [compiled(x) for x in inputs]
    assert held[0].ctypes.data == address != blocker.ctypes.data
    for x, y in zip(inputs, held, strict=True):
        np.testing.assert_array_equal(compiled(x + 1), -(x + 1))
        np.testing.assert_array_equal(y, -x)
