"""Fusion pays for what it repeats, counted in the iterations of the loops that are really written."""

import math

import pytest
from random_layers import draw, kind_of
from support.kernels import assert_close, random_array, run

import tilewright as tw
from tilewright import te
from tilewright.analysis.work import typical
from tilewright.lower.nests import resolve_nests
from tilewright.target import parse_target

CHAINS = [seed for seed in range(3000) if kind_of(seed) in ("attention", "chain", "conv2d")]


def terms(task, candidate):
    """How many elements and terms of sums its stages compute, over all their blocks."""
    total = 0
    for nest in resolve_nests(candidate.schedule, candidate.formula.outputs, task.target):
        sizes = [*(loop.var.size for loop in nest.enclosing), *(span.size for span in nest.region)]
        sizes += [extent for _, extent in nest.reduction.ranges] if nest.reduction is not None else []
        total += math.prod(typical(size, task.sizes) for size in sizes)
    return total


def test_a_producer_computes_no_rows_for_the_tiles_that_overshoot_a_block(rng):
    A = te.placeholder((56, 8))
    B = te.compute(A.shape, lambda i, j: A[i, j] * 2)
    C = te.compute(A.shape, lambda i, j: B[i, j] + 1)
    s = te.create_schedule(C)
    block, rows = s[C].split(C.op.axis[0], 28)
    tiles, _ = s[C].split(rows, 6)
    s[C].split(tiles, 4)
    s[B].compute_at(s[C], block)
    producer, _ = resolve_nests(s, [C], parse_target(None))
    assert producer.stored_shape == [28, 8]
    a = random_array(rng, A.shape)
    assert_close(run([A, C], [a], s), a * 2 + 1)


@pytest.mark.seeds(12)
def test_a_fused_chain_does_little_more_work_than_its_stages_apart(seed):
    layer = draw(CHAINS[seed * 7 % len(CHAINS)], is_open=False)
    for task in tw.tasks(layer.model, threads=2):
        fused = task.default
        apart = task.propose(fused.variant, {f"stage{at}.blocks": "separate" for at in range(40)})
        assert terms(task, fused) <= 1.6 * terms(task, apart), layer.description
