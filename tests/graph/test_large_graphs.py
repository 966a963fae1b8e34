"""Wide and deep graphs compile, with work in proportion to their size."""

import functools

import numpy as np
import pytest
from support.large_graphs import KINDS, Graph, large_graph
from support.models import assert_matches

import tilewright as tw
from tilewright.errors import ExecutionError

# Past what would exhaust Python's stack if a pass recursed on them.
COUNTS = dict.fromkeys(KINDS, 200) | {"views": 600, "shape_arithmetic": 1500, "constant_concat": 1000, "split": 30}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("blocks", "fan")])
def test_large_graphs_match_onnx_runtime(kind):
    assert_matches(*large_graph(kind, COUNTS[kind]))


@pytest.mark.parametrize("op", ["Tanh", "Erf", "Softplus"])
@pytest.mark.parametrize("count", [6, 60])
def test_chains_of_functions_that_become_polynomials(op, count, rng):
    g = Graph("batch")
    x = g.input(["batch", 9], rng.standard_normal((3, 9), "f"))
    assert_matches(g.model(functools.reduce(lambda value, _: g.op(op, value), range(count), x)), g.feed)


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_a_thousand_inputs_outputs_or_nodes(kind):
    assert_matches(*large_graph(kind, 1000))


@pytest.mark.parametrize("kind", ["ragged_concat", "growing"])
def test_joining_more_inputs_takes_no_more_kernels(kind):
    few, many = (len(tw.compile(large_graph(kind, count)[0]).kernels) for count in (128, 512))
    assert many <= few + 2


@pytest.mark.gpu(emulated=True)
def test_a_wide_join_on_cuda():
    assert_matches(*large_graph("ragged_concat", 20), target="cuda")


@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
def test_pieces_shorter_and_longer_than_a_vector(dtype, rng):
    g = Graph("batch")
    pieces = [rng.integers(-99, 99, (3, n)).astype(dtype) for n in rng.choice([0, 1, 2, 15, 16, 17, 100], 20)]
    names = [g.input(["batch", f"n{at}" if at % 2 else piece.shape[1]], piece) for at, piece in enumerate(pieces)]
    model = tw.compile(g.model(g.op("Concat", *names, axis=1)))
    np.testing.assert_array_equal(model(*pieces), np.concatenate(pieces, 1))


def test_a_wide_join_checks_every_input():
    g = Graph("batch")
    names = [g.input([f"n{at}", 2], np.ones((3, 2), "f")) for at in range(70)]
    model = tw.compile(g.model(g.op("Concat", *names, axis=1)))
    with pytest.raises(ExecutionError, match="dimension 0 of the tensors to concatenate must be equal"):
        model.run(g.feed | {names[-1]: np.ones((4, 2), "f")})
