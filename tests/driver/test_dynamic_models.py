"""Symbolic sizes, sizes that depend on data, and control flow."""

import numpy as np
import pytest
from support.kernels import random_array
from support.models import assert_matches, parse, random_feed

import tilewright as tw
from tilewright.errors import ExecutionError, InputError
from tilewright.frontends import zoo


def test_one_transformer_serves_every_batch_and_length(rng):
    model = zoo.bert(layers=2, width=64, heads=4, vocabulary=50)
    compiled = tw.compile(model)
    for batch, length in [(1, 1), (2, 7), (3, 64), (1, 131), (8, 17), (1, 512)]:
        feed = {
            "input_ids": rng.integers(0, 50, (batch, length)),
            "attention_mask": (np.arange(length) <= rng.integers(0, length, (batch, 1))) * 1,
        }
        assert_matches(model, feed, compiled)

    with pytest.raises(
        InputError, match="disagree about the size 'sequence': 'input_ids' has 512, 'attention_mask' has 9"
    ):
        compiled.run(feed | {"attention_mask": np.ones((1, 9), "int64")})
    with pytest.raises(ExecutionError, match=r"'gather\d+'.*an index is out of range"):
        compiled.run(feed | {"input_ids": feed["input_ids"] + 49})
    with pytest.raises(ExecutionError, match=r"in node 'add\d+': the sizes .* cannot be broadcast"):
        compiled.run({name: np.ones((1, 513), "int64") for name in feed})
    assert_matches(model, feed, compiled)


def test_shape_arithmetic_folds_and_views_fuse_away(rng):
    model = parse("""(float[b,s,6] x) => (y) {
        shape = Shape(x)
        rows = Gather(shape, one)
        half = Div(shape, divisors)
        target = Concat<axis=0>(half, two)
        pairs = Reshape(x, target)
        turned = Transpose<perm=[0,2,1,3]>(pairs)
        count = Cast<to=1>(rows)
        y = Div(turned, count)
    }""", one=1, two=[2], divisors=[1, 1, 2])  # fmt: skip
    compiled = assert_matches(model, random_feed(model, rng, b=2, s=5))
    assert (len(compiled.kernels), compiled.outputs[0].shape) == (1, ("b", 3, "s", 2))


def test_two_symbols_broadcast_when_either_is_one(rng):
    model = parse("(float[a,b] x, float[c,d] z) => (y) { t = Add(x, z) y = Mul(t, x) }")
    compiled = tw.compile(model)
    for a, b, c, d in [(3, 20, 3, 20), (1, 20, 3, 1), (3, 1, 1, 1), (0, 4, 1, 4)]:
        assert_matches(model, random_feed(model, rng, a=a, b=b, c=c, d=d), compiled)
    with pytest.raises(ExecutionError, match="in node 't'"):
        compiled.run(random_feed(model, rng, a=2, b=2, c=3, d=2))


@pytest.mark.parametrize("count", [0, 1, 9, 60])
def test_filtering_ranking_and_suppressing_boxes(count, rng):
    model = parse("""(float[n,4] boxes, float[n] scores, float[1,5,12,12] image) => (kept, best, pooled) {
        good = Greater(scores, zero)
        where = NonZero(good)
        rows = Squeeze(where, first)
        b = Gather(boxes, rows)
        s = Gather(scores, rows)
        b3 = Unsqueeze(b, first)
        s3 = Unsqueeze(s, both)
        kept = NonMaxSuppression(b3, s3, limit, overlap)
        left = Shape(s)
        k = Min(left, limit)
        best, order = TopK(s, k)
        chosen = Gather(b, order)
        images = Mul(order, first)
        pooled = RoiAlign<output_height=3, output_width=2>(image, chosen, images)
    }""", zero=np.float32(0), first=[0], both=[0, 1], limit=[7], overlap=np.float32([0.3]))  # fmt: skip
    corners = rng.uniform(0, 8, (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 6, (60, 2))]).astype("float32")
    scores = np.where(np.arange(60) < count, rng.random(60), -1).astype("float32")
    assert_matches(model, {"boxes": boxes, "scores": scores, "image": random_array(rng, (1, 5, 12, 12))})


def test_branches_of_different_shapes(rng):
    model = parse("""(bool c, float[n,3] x) => (y) {
        r = Relu(x)
        t = If(c) <then_branch = a () => (float[] p) { p = Concat<axis=0>(r, x) },
                   else_branch = b () => (float[] q) { q = ReduceMax(r, first) }>
        y = Neg(t)
    }""", first=[0])  # fmt: skip
    compiled = tw.compile(model)
    for taken in (True, False, True):
        assert_matches(model, {"c": np.array(taken), "x": random_array(rng, (4, 3))}, compiled)


@pytest.mark.parametrize("stop", ["Identity(going)", "Less(total, cap)"])
def test_a_loop_that_carries_grows_appends_and_scans(stop, rng):
    model = parse(f"""(int64 trips, float[n,2] x) => (sum, grown, appended, scanned) {{
        sum, grown, appended, scanned = Loop(trips, yes, zero, x, x) <body = body
            (int64 i, bool going, float before, float[] rows, float[] log)
            => (bool again, float total, float[] more, float[] longer, float[] item) {{
                step = Cast<to=1>(i)
                total = Add(before, step)
                again = {stop}
                scaled = Mul(x, total)
                more = Concat<axis=0>(scaled, rows)
                longer = Concat<axis=0>(log, more)
                item = ReduceSum<keepdims=0>(more, first)
            }}>
    }}""", yes=True, zero=np.float32(0), cap=np.float32(9), first=[0])  # fmt: skip
    compiled, x = tw.compile(model), random_array(rng, (3, 2))
    for trips in (1, 3, 12):
        assert_matches(model, {"trips": np.array(trips), "x": x}, compiled)
    assert [result.shape for result in compiled(0, x)] == [(), (3, 2), (3, 2), (0, 2)]


def test_indices_from_the_end_and_out_of_range():
    data = np.arange(1, 13, dtype="float32").reshape(3, 4)
    gather = tw.compile(parse("(float[3,4] x, int64[2] i) => (y) { y = Gather(x, i) }"))
    np.testing.assert_array_equal(gather(data, [0, -1]), data[[0, -1]])
    running = tw.compile(parse("(float[3,4] x, int64 axis) => (y) { y = CumSum(x, axis) }"))
    assert running(data, 1)[0].tolist() == [1, 3, 6, 10]
    scatter = tw.compile(
        parse("(float[4] x, int64[1] i, float[1] u) => (placed) { placed = ScatterElements(x, i, u) }")
    )
    with pytest.raises(ExecutionError, match="in node 'placed': an index is out of range"):
        scatter(data[0], [4], [9.0])
    assert scatter(data[0], [-1], [9.0]).tolist() == [1, 2, 3, 9]


def test_scattering_whole_slices(rng):
    model = parse("""(float[6,3,5] x, int64[n,1,1] i, float[n,3,5] u) => (y) {
        shape = Shape(u)
        wide = Expand(i, shape)
        y = ScatterElements(x, wide, u)
    }""")
    compiled = tw.compile(model)
    for rows in ([4, -1, 0], []):
        feed = random_feed(model, rng, n=len(rows)) | {"i": np.array(rows, "int64").reshape(-1, 1, 1)}
        assert_matches(model, feed, compiled)
    with pytest.raises(ExecutionError, match="out of range"):
        compiled.run(random_feed(model, rng, n=1) | {"i": np.full((1, 1, 1), 6)})


def test_running_out_of_memory_is_an_error():
    model = tw.compile(parse("(int64[2] shape) => (y) { y = ConstantOfShape(shape) }"))
    for side in (2**24, 2**32, 2**62):
        with pytest.raises(ExecutionError, match=r"not enough memory|too large"):
            model([side, side])
    with pytest.raises(ExecutionError, match="would be negative"):
        model([2, -1])
    assert model([2, 3]).shape == (2, 3)
