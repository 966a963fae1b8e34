"""Compiled preparation of weights, against the reference evaluator."""

import numpy as np
import pytest
from support.kernels import random_array

from tilewright import te
from tilewright.analysis.evaluate import evaluate
from tilewright.backends import generic
from tilewright.backends.prepare import Preparation
from tilewright.errors import ExecutionError
from tilewright.ops import winograd
from tilewright.ops.windows import slide
from tilewright.target import Target, host_target
from tilewright.target.description import BASELINE
from tilewright.tensor.core import topological_order, weight


def packed(tensor, order):
    reader = te.compute(tensor.shape, lambda *i: tensor[i])
    return te.create_schedule(reader).pack(tensor, order, reader)


def test_random_packings(rng):
    for _ in range(40):
        shape = rng.choice([1, 2, 3, 5, 16, 21], rng.integers(1, 5)).tolist()
        w, order = weight(shape, rng.choice(["float32", "int8"])), rng.permutation(len(shape)).tolist()
        order += [(dim, int(rng.choice([2, 4, 16, 24]))) for dim in rng.permutation(order)[: rng.integers(3)].tolist()]
        tensor, sources = packed(w, order), {w: random_array(rng, shape, w.dtype)}
        np.testing.assert_array_equal(Preparation(tensor, sources).elements(), evaluate([tensor], sources)[0])


def test_packings_of_other_shapes_share_a_kernel():
    generic._compiled.cache_clear()
    for shape, order in [((64, 7), [0, 1, (0, 16)]), ((96, 5, 3, 3), [0, 2, 3, 1, (0, 32)]), ((9, 40), [1, 0])]:
        w = weight(shape)
        Preparation(packed(w, order), {w: np.zeros(shape, "float32")})
    assert generic._compiled.cache_info().misses == 1


def test_ranges_that_vary_and_indices_that_fail():
    w, at = weight([20], "int32"), weight([2], "int32")
    values = np.arange(20, dtype="int32")

    def running_total(i):
        k = te.reduce_axis((0, i + 1))
        return te.sum(w[k], axis=k)

    assert Preparation(te.compute([20], running_total), {w: values}).elements().tolist() == values.cumsum().tolist()
    with pytest.raises(ExecutionError, match="whose size is 20: it is 25"):
        Preparation(te.compute([2], lambda i: w[at[i]]), {w: values, at: np.int32([3, 25])}).elements()


def test_every_host_makes_the_same_bits(rng, monkeypatch):
    """The plainest x86 has neither wide vectors nor a fused multiply-add."""
    host = host_target()
    if host.instructions.architecture != "x86_64":
        pytest.skip("every Arm processor has the same arithmetic")
    w = weight([24, 20, 3, 3])
    blended = te.compute(w.shape, lambda k, c, r, s: w[k, c, r, s] * 1.1 + te.exp(w[k, c, s, r]))
    result = winograd.convolve(te.placeholder([1, 20, 8, 8]), blended, [slide(8, 3, 1, 1, (1, 1))] * 2, 4)
    (tiles,) = (op.outputs[0] for op in topological_order([result]) if op.name == "weight_tiles")
    sources, made = {w: random_array(rng, w.shape)}, []
    for target in (Target(host.triple, "x86-64", BASELINE), host):
        monkeypatch.setattr(generic, "host_target", lambda target=target: target)
        generic._compiled.cache_clear()
        made.append(Preparation(tiles, sources).elements())
    assert made[0].tobytes() == made[1].tobytes()
    np.testing.assert_allclose(made[0], evaluate([tiles], sources)[0], rtol=1e-5, atol=1e-5)
