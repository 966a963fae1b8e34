"""One sample never affects another, whichever axis holds the samples and whichever algorithm is used."""

import numpy as np
import pytest
from support.kernels import random_array
from support.models import Net, parse, with_variant

import tilewright as tw
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.graph.layouts import LAYOUT_NAMES

ATTENTION = """
    q = MatMul({0}, w) k = MatMul({0}, w2) keys = Transpose<perm=[0,2,1]>(k)
    scores = MatMul(q, keys) weights = Softmax(scores) {1} = MatMul(weights, {0})
"""
SWAP = "Transpose<perm=[1,0,2]>"
# Each is (inputs and outputs, body, how many of its products with weights may pair their rows).
GRAPHS = {
    "rows that nothing combines": ("(float[128,4,256] x) => (y)", "y = MatMul(x, w)", 0),
    "the same, batch first": ("(float[1,128,256] x) => (y)", "y = MatMul(x, w)", 0),
    "attention's positions": ("(float[n,96,256] x) => (y)", ATTENTION.format("x", "a") + "y = MatMul(a, w)", 3),
    "attention along another axis": (
        "(float[96,4,256] x) => (y)",
        f"p = MatMul(x, w) t = {SWAP}(p) {ATTENTION.format('t', 'a')} b = {SWAP}(a) y = MatMul(b, w)",
        2,
    ),
    "an output that is kept apart, beside one that is not": (
        "(float[2,96,256] x) => (y, z)",
        "y = MatMul(x, w) z = ReduceMean(y, one)",
        0,
    ),
    "one row picked": ("(float[2,96,256] x) => (y)", "p = MatMul(x, w) y = Gather<axis=1>(p, one)", 0),
    "a second input that is kept apart": (
        "(float[1,96,256] x, float[1,96,256] z) => (y)",
        "s = Softmax<axis=1>(z) a = Add(s, x) y = MatMul(a, w)",
        0,
    ),
    "samples and positions in one axis": (
        "(float[1,96,256] x) => (y)",
        "p = MatMul(x, w) r = Reshape(p, by_threes) y = Softmax<axis=1>(r)",
        0,
    ),
    "positions and samples in one axis": (
        "(float[1,96,256] x) => (y)",
        "p = MatMul(x, w) r = Reshape(p, by_threes) y = Softmax<axis=0>(r)",
        0,
    ),
    "samples that are flattened after attention": (
        "(float[32,3,256] x) => (y)",
        "s = Softmax<axis=1>(x) r = Reshape(s, flat) y = MatMul(r, w)",
        0,
    ),
    "positions that are flattened and restored": (
        "(float[2,48,256] x) => (y)",
        "r = Reshape(x, flat) s = Shape(x) u = Reshape(r, s) p = MatMul(u, w) y = Softmax<axis=1>(p)",
        1,
    ),
    "inputs laid end to end": (
        "(float[1,49,256] x, float[1,49,256] z) => (y)",
        "a = Softmax<axis=1>(x) b = Softmax<axis=1>(z) c = Concat<axis=1>(a, b) y = MatMul(c, w)",
        0,
    ),
    "windows that overlap": (
        "(float[2,96,256] x) => (y)",
        "p = MatMul(x, w) t = Transpose<perm=[0,2,1]>(p) y = MaxPool<kernel_shape=[3], strides=[2]>(t)",
        1,
    ),
    "windows that do not": (
        "(float[2,96,256] x) => (y)",
        "p = MatMul(x, w) t = Transpose<perm=[0,2,1]>(p) y = MaxPool<kernel_shape=[3], strides=[3]>(t)",
        0,
    ),
    "a running total before attention": (
        "(float[n,96,256] x) => (y)",
        "c = CumSum(x, two) s = Softmax<axis=1>(c) y = MatMul(s, w)",
        1,
    ),
    "a sort of each row": ("(float[2,96,256] x) => (y)", "s, i = TopK(x, all) y = MatMul(s, w)", 0),
    "a branch": (
        "(float[2,96,256] x, bool c) => (y)",
        "p = MatMul(x, w) y = If(c) <then_branch = a () => (r) { r = Softmax<axis=1>(p) },"
        "else_branch = b () => (r) { r = Relu(p) }>",
        0,
    ),
}


def graph(name, rng):
    ports, body, _ = GRAPHS[name]
    weights = {name: random_array(rng, (256, 256)) / 16 for name in ("w", "w2")}
    integers = {"one": [1], "two": 2, "all": [256], "by_threes": [32, 3, 256], "flat": [1, 96, 256]}
    return parse(f"{ports} {{ {body} }}", **weights, **{name: np.int64(value) for name, value in integers.items()})


@pytest.mark.parametrize("name", GRAPHS)
def test_rows_are_paired_only_where_the_model_combines_them(name, rng):
    assert sum(task.count for task in tw.tasks(graph(name, rng)) if "strassen" in task.variants) == GRAPHS[name][2]


def test_tasks_that_differ_only_in_their_variants_have_their_own_records(rng):
    body = "p = MatMul(x, w) y = MatMul(z, w) s = Softmax<axis=1>(p)"
    ports = "(float[1,96,256] x, float[1,96,256] z) => (s, y)"
    tasks = tw.tasks(parse(f"{ports} {{ {body} }}", w=random_array(rng, (256, 256))))
    paired, apart = (task for task in tasks if task.name.startswith("matmul"))
    assert (paired.variants, apart.variants) == (["direct", "strassen"], ["direct"])
    assert paired.family == apart.family
    assert paired.key != apart.key


def random_network(rng):
    """Three samples of an 8 by 6 image. The batch is on any axis when they meet a product, and perhaps flattened."""
    net = Net(rng, [3, 256, 8, 6])
    x = net.conv("x", 256, int(rng.choice([1, 3])))
    order = [*rng.permutation([0, 2, 3]).tolist(), 1]
    shape = [[3, 256, 8, 6][dim] for dim in order]
    x = net.op("Transpose", x, perm=order)
    if rng.random() < 0.4:
        x = net.op("Reshape", x, net.constant([shape[0], -1, 256]))
    x = net.op("Reshape", net.op("MatMul", x, net.random(256, 256, scale=1 / 16)), net.constant(shape))
    x = net.op("Transpose", x, perm=np.argsort(order).tolist(), channels=256)
    return net.model(net.conv(x, 16, 3) if rng.random() < 0.6 else x)


@pytest.mark.seeds(6)
def test_a_poisoned_sample_leaves_the_others_as_they_were(seed):
    rng = np.random.default_rng(seed)
    source, layout = random_network(rng), str(rng.choice(LAYOUT_NAMES))
    offered = {
        name for task in plan_for(source, Options.parse(threads=2, layout=layout)).tasks for name in task.variants
    }
    winograd = sorted(name for name in offered if "winograd" in name)
    for variant in sorted(offered - set(winograd) - {"direct"}) + ([rng.choice(winograd)] if winograd else ["direct"]):
        model, x = with_variant(source, variant, layout=layout), random_array(rng, (3, 256, 8, 6))
        clean = model(x)
        for victim, poison in enumerate([np.nan, 1e8, np.inf]):
            poisoned = x.copy()
            poisoned[victim] = poison
            result = model(poisoned)
            assert not np.array_equal(result[victim], clean[victim])
            np.testing.assert_array_equal(np.delete(result, victim, 0), np.delete(clean, victim, 0))
