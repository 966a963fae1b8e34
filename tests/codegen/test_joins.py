"""Choices between sources along a vector, as a concatenation makes."""

import numpy as np
import pytest
from support.kernels import TARGETS, random_array, run

import tilewright as tw
from tilewright import te


def scaled_join(first, second, backwards=False):
    A, B, total = te.placeholder((3, first)), te.placeholder((3, second)), first + second

    def element(row, column):
        at = total - 1 - column if backwards else column
        return te.if_then_else(at < first, A[row, at], B[row, at - first]) * 2 + 1

    s = te.create_schedule(C := te.compute((3, total), element))
    s[C].vectorize(s[C].split(C.op.axis[1], 8)[1])
    return [A, B, C], s


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("sizes", [(16, 24), (16, 5), (17, 23), (15, 16), (7, 1), (8, 8)])
def test_wherever_the_sources_meet(sizes, backwards, target, rng):
    tensors, schedule = scaled_join(*sizes, backwards)
    arrays = [random_array(rng, tensor.shape) for tensor in tensors[:2]]
    expected = np.concatenate(arrays, 1)[:, :: -1 if backwards else 1] * 2 + 1
    np.testing.assert_array_equal(run(tensors, arrays, schedule, target=target), expected)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("sizes", "is_masked"), [((16, 24), False), ((17, 23), True)])
def test_only_sources_that_meet_within_a_vector_need_masks(sizes, is_masked, backwards):
    code = tw.build(*scaled_join(*sizes, backwards), target="llvm -mcpu=haswell").source("llvm")
    assert ("llvm.masked" in code) == is_masked
