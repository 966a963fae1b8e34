"""The choices that a plan makes for speed: fast algorithms, layouts and fusion. None may change the answer."""

import numpy as np
import pytest
from support.kernels import TARGETS, assert_close, call, random_array
from support.models import Net, assert_matches, parse, random_feed, with_variant

import tilewright as tw
from tilewright import te
from tilewright.backends import backend_of
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.ir.stmt import Allocate, walk_stmts


def projection(rng, shape):
    """The softmax combines the rows, so Strassen's algorithm may too."""
    text = f"(float[{shape},258] x) => (y) {{ t = MatMul(x, w) u = Add(t, b) v = Relu(u) y = Softmax<axis=1>(v) }}"
    return parse(text, w=random_array(rng, (258, 260)) / 16, b=random_array(rng, 260))


@pytest.mark.parametrize("shape", ["1,96", "n,97", "7,14"])
def test_strassen_on_a_matrix_product(shape, rng):
    source = projection(rng, shape)
    assert_matches(source, random_feed(source, rng, n=2), with_variant(source, "strassen"))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "NCHW16c"])
def test_strassen_within_a_fused_block(layout, rng):
    net = Net(rng, [1, 256, 8, 12])
    wide = net.op("Relu", net.conv(net.op("Tanh", "x"), 512, 1))
    source = net.model(net.conv(net.conv(wide, 512, group=512), 256, 1))
    assert_matches(source, random_feed(source, rng), with_variant(source, "strassen", layout=layout))


def test_strassen_is_a_fast_algorithm(rng):
    tasks = tw.tasks(projection(rng, "2,97"), fast_algorithms=False)
    assert {name for task in tasks for name in task.variants} == {"direct"}


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize("pads", [[1, 1, 1, 1], [0, 0, 1, 0]])
def test_winograd_with_a_stride_of_two(tile, pads, rng):
    net = Net(rng, ["n", 64, "h", 11])
    source = net.model(net.op("Relu", net.conv("x", 72, strides=[2, 2], pads=pads)))
    model = with_variant(source, f"strided_winograd{tile}")
    for height in (3, 16, 19):
        assert_matches(source, random_feed(source, rng, n=2, h=height), model)


def test_winograd_before_a_reshape_that_cuts_across_its_tiles(rng):
    text = "(float[4, 64, 14, 17] x) => (y) { a = Conv<dilations = [2, 2]>(x, w) y = Reshape(a, shape) }"
    model = parse(text, w=random_array(rng, [64, 64, 3, 3]), shape=[-1, 5, 4])
    assert_matches(model, random_feed(model, rng), with_variant(model, "winograd6"), tolerance=1e-4)


def test_auto_layout_keeps_a_thin_image_plain_and_a_deep_one_channels_last(rng):
    net = Net(rng, [1, 3, 64, 128])
    thin = net.op("AveragePool", "x", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    thin = net.op("Add", net.op("MaxPool", thin, kernel_shape=[3, 1], pads=[1, 0, 1, 0]), thin)
    deep = net.conv("x", 32, 1)
    source = net.model(net.op("MaxPool", thin, kernel_shape=[3, 1]), net.conv(deep, 32))
    stored = {
        layout: " ".join(task.describe() for task in tw.tasks(source, layout=layout)) for layout in ("auto", "NHWC")
    }
    assert "[1,64,128,3]" in stored["NHWC"]
    assert "[1,64,128,3]" not in stored["auto"]
    assert "[1,64,128,32]" in stored["auto"]
    assert_matches(source, random_feed(source, rng))


def test_a_concatenation_with_one_reader_is_no_kernel_of_its_own(rng):
    net = Net(rng, [1, 8, 9, 9])
    joined = net.op("Concat", net.conv("x", 24, 1), net.conv("x", 10), channels=34, axis=1)
    source = net.model(net.conv(joined, 16))
    assert len(assert_matches(source, random_feed(source, rng)).kernels) == 3


def test_long_attention_never_holds_a_heads_whole_score_matrix(rng):
    body = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax<axis=-1>(s) y = MatMul(p, v)"
    source = parse(f"(float[2,1024,32] q, float[2,1024,32] k, float[2,1024,32] v) => (y) {{ {body} }}")
    plan = plan_for(source, Options.parse(threads=2))
    (task,) = plan.tasks
    loops = backend_of(task.target).lower(task.default.formula, task.default.schedule, task.target).outline
    assert max(stmt.buffer.size for stmt in walk_stmts(loops) if isinstance(stmt, Allocate)) <= 1024 * 1024 / 4
    assert_matches(source, random_feed(source, rng), tolerance=1e-4)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("per_group", [2, 4, 8])
def test_small_groups_share_a_vector(per_group, target, rng):
    net = Net(rng, [1, 32, 9, 10])
    source = net.model(net.conv(net.conv(net.conv("x", 32, 1), 32, group=32 // per_group, strides=[1, 2]), 32, 1))
    assert_matches(source, random_feed(source, rng), target=target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "place",
    [
        lambda i, j: 3 * j + i,
        lambda i, j: 4 * j + i % 4,
        lambda i, j: 639 - j - i,
        lambda i, j: j // 2 + i,
        lambda i, j: j // 4 * 4 + i % 4,
        lambda i, j: j // 16 * 16 + j % 2 * 8 + j % 16 // 2,
        lambda i, j: 20 * j + i,
        lambda i, j: 18 * j + i,
    ],
)
def test_lanes_that_are_not_side_by_side(place, target):
    A = te.placeholder((640,))
    B = te.compute((8, 32), lambda i, j: A[place(i, j)])
    s = te.create_schedule(B.op)
    s[B].unroll(B.op.axis[0])
    s[B].vectorize(B.op.axis[1])
    (b,) = call(tw.build([A, B], s, target=target), [np.arange(640, dtype="float32")], (B.shape, "float32"))
    np.testing.assert_array_equal(b, place(*np.indices(B.shape)))


@pytest.mark.parametrize(("size", "dilation", "stride"), [(7, 6, 1), (7, 9, 1), (9, 7, 2), (1, 1, 1)])
def test_taps_in_the_padding_are_skipped(size, dilation, stride, rng):
    net = Net(rng, ["n", 64, size, size + 1])
    source = net.model(net.op("Relu", net.conv("x", 20, dilation=dilation, strides=[stride] * 2)))
    assert_matches(source, random_feed(source, rng, n=2), with_variant(source, "taps"))


@pytest.mark.parametrize("bags", [1, 5])
def test_looking_ahead_for_looked_up_rows_stays_within_the_indices(bags, rng):
    table, words = te.placeholder((20_000, 32)), te.placeholder((te.var("bags"), 30), "int32")
    k = te.reduce_axis((0, 30))
    sums = te.compute((words.shape[0], 32), lambda i, j: te.sum(table[words[i, k], j], k))
    kernel = tw.build([table, words, sums])
    assert "prefetch" in kernel.source("loops")
    rows, chosen = random_array(rng, table.shape), rng.integers(0, 20_000, (bags, 30), "int32")
    assert_close(call(kernel, [rows, chosen], ((bags, 32), "float32"))[0], rows[chosen].sum(1))
