"""The cost model's features describe the schedule that was chosen, and the benchmark's fit recovers coefficients."""

import json

import cost_model
import numpy as np
import pytest
from support.formulas import matmul
from support.models import Net, parse

import tilewright as tw
from tilewright import te
from tilewright.autoschedule import Setting, cost, least_cycles
from tilewright.frontends import zoo

OPTIONS = {"target": "llvm -mcpu=znver4", "threads": 1}


def test_the_data_file_has_a_coefficient_for_each_feature():
    stored = json.loads(cost.COEFFICIENTS_FILE.read_text())
    assert stored.keys() == cost.FEATURES.keys()
    assert min(stored.values()) >= 0


def test_features_count_the_chosen_tile():
    (task,) = tw.tasks(matmul(48, 128, 100), **OPTIONS)
    tiles = task.default.offered["stage0.tile"]
    assert len(tiles) > 2
    for tile in tiles:
        features, (rows, vectors) = task.propose("direct", {"stage0.tile": tile}).features, map(int, tile.split("x"))
        assert features["multiply_adds"] == 48 * 128 * 100 / 16 / 2
        assert features["tiles"] == -(-48 // rows) * -(-8 // vectors)


def test_the_estimate_is_linear_and_counts_what_a_fusion_repeats(rng, monkeypatch):
    net = Net(rng, [1, 32, 56, 56])
    (task,) = tw.tasks(net.model(net.conv(net.conv(net.conv("x", 192, 1), 192, group=192), 32, 1)), **OPTIONS)
    blockings = [task.propose("direct", {"stage0.blocks": label}) for label in task.default.offered["stage0.blocks"]]
    fused = max(blockings, key=lambda candidate: candidate.features.get("repeated_work", 0))
    apart = task.propose("direct", {f"stage{at}.blocks": "separate" for at in range(4)})
    assert fused.features["repeated_work"] > 0 == apart.features.get("repeated_work", 0)
    monkeypatch.setitem(cost.COEFFICIENTS, "multiply_adds", 1.01)
    again = task.propose("direct", fused.choices)
    assert again.features == pytest.approx(fused.features)
    assert again.cycles - fused.cycles == pytest.approx(0.01 * fused.features["multiply_adds"])


def test_no_blocking_is_estimated_to_cost_less_than_its_arithmetic():
    """A probe whose blocks were too thin for the first layer's vectors once made larger blocks seem to need less."""
    *_, task = tw.tasks(zoo.bottleneck(), precision="bfloat16", layout="NCHW", **OPTIONS)
    for label in task.default.offered["stage0.blocks"]:
        features = task.propose("direct", {"stage0.blocks": label}).features
        assert min(features.values()) >= 0
        assert features["multiply_adds"] >= 2 * 312 * 1872 * 38 * 38 / 64


def test_a_lookup_is_charged_for_the_rows_that_it_reads():
    def cycles(words):
        body = "rows = Gather(table, ids) y = LayerNormalization(rows, scale)"
        weights = {"table": np.ones((words, 256), "float32"), "scale": np.ones(256, "float32")}
        return tw.tasks(parse(f"(int64[64] ids) => (y) {{ {body} }}", **weights), **OPTIONS)[0].default.cycles

    assert cycles(20000) == cycles(2000)


def test_a_depthwise_convolution_after_a_shuffle_of_channels_gathers_nothing(rng):
    net = Net(rng, [1, 32, 28, 28])
    halves = net.op("Reshape", net.conv("x", 116, kernel=1), net.constant([1, 2, 58, 28, 28]))
    shuffled = net.op("Reshape", net.op("Transpose", halves, perm=[0, 2, 1, 3, 4]), net.constant([1, 116, 28, 28]))
    net.channels[shuffled] = 116
    model = net.model(net.conv(net.conv(shuffled, 116, group=116, strides=[2, 2]), 32, kernel=1))
    (task,) = (task for task in tw.tasks(model, **OPTIONS) if "[116,1,3,3]" in task.describe())
    assert task.default.features.get("scattered_elements", 0) < 116 * 14 * 14


def test_blocks_that_straddle_two_heads_are_not_chosen():
    body = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax<axis=-1>(s) y = MatMul(p, v)"
    inputs = ", ".join(f"float[6,1500,64] {name}" for name in "qkv")
    (task,) = tw.tasks(parse(f"({inputs}) => (y) {{ {body} }}"), **OPTIONS)
    flat = [int(label[5:]) for label in task.propose("direct").offered["stage0.blocks"] if label.startswith("flat:")]
    assert flat
    assert all(1500 % size == 0 or size > 1500 for size in flat)


def test_the_fit_finds_what_the_times_show_and_keeps_the_other_priors(rng):
    truth, at = cost_model.PRIORS.copy(), cost_model.NAMES.index("tiles")
    truth[at] *= 2
    seen = np.isin(cost_model.NAMES, ["multiply_adds", "tiles", "accesses"]) / np.maximum(cost_model.PRIORS, 1e-9)
    features = rng.uniform(0, 1e6, (30, 6, len(truth))) * seen
    fitted = cost_model.fit([cost_model.Measured(rows, rows @ truth / 3e9) for rows in features], stiffness=1)
    np.testing.assert_allclose(fitted, truth, rtol=0.02, atol=0.01)


@pytest.mark.parametrize(("left", "right", "total"), [("bfloat16", "bfloat16", "float32"), ("uint8", "int8", "int32")])
def test_the_floor_that_rules_variants_out_allows_for_narrow_products(left, right, total):
    A, B, k = te.placeholder((480, 512), left), te.placeholder((512, 256), right), te.reduce_axis((0, 512))
    C = te.compute((480, 256), lambda i, j: te.sum(A[i, k].astype(total) * B[k, j].astype(total), k))
    (task,) = tw.tasks([A, B, C], **OPTIONS)
    assert least_cycles(task.formula(), Setting(task.target, 1)) <= task.default_of("direct").cycles


@pytest.mark.parametrize(("depth", "is_tall"), [(1000, True), (1024, False), (3072, False)])
def test_a_tile_has_no_more_rows_in_one_cache_set_than_that_has_ways(depth, is_tall):
    (task,) = tw.tasks(matmul(260, 8, depth), target="llvm -mcpu=haswell", threads=1)
    tiles = task.propose("direct", {"stage0.rule": "contraction1"}).offered["stage0.tile"]
    assert (max(int(tile.split("x")[0]) for tile in tiles) >= 8) == is_tall


@pytest.mark.parametrize(("window", "is_late"), [(2, True), (7, False)])
def test_panels_that_overlap_are_transposed_once(window, is_late):
    X, W = te.placeholder((86, 11 + window)), te.placeholder((7, window))
    r, s = te.reduce_axis((0, 7)), te.reduce_axis((0, window))
    Y = te.compute((80, 12), lambda i, j: te.sum(X[i + r, j + s] * W[r, s], [r, s]))
    (task,) = tw.tasks([X, W, Y], target="llvm -mcpu=haswell", threads=1)
    choices = task.propose("direct", {"stage0.rule": "contraction0"}).choices
    assert choices["stage0.pack_late"] == str(is_late)


def test_threads_never_share_out_the_phases_of_a_transposed_convolution():
    text = "(float[1,16,4000] x) => (float[?,?,?] y) { y = ConvTranspose<strides=[7]>(x, w) }"
    (task,) = tw.tasks(parse(text, w=np.ones((16, 16, 14), "float32")), target="llvm -mcpu=haswell", threads=2)
    schedule = task.propose("direct", {"stage0.blocks": "separate", "stage0.rule": "contraction1"}).schedule
    stage = schedule[schedule.outputs[0]]
    (shared,) = (loop for loop, kind in stage.kinds.items() if kind == "parallel")
    assert stage.loops_within(shared)[0].size == 7
