"""Contractions of 8-bit integers, which must be exact whichever instructions add them up."""

import numpy as np
import pytest
from support.kernels import call

import tilewright as tw
from tilewright import te
from tilewright.target import parse_target, runs_here


def product(left, right, rows=13, columns=75, depth=72):
    A, B, k = te.placeholder((rows, depth), left), te.placeholder((depth, columns), right), te.reduce_axis((0, depth))
    return [
        A,
        B,
        te.compute((rows, columns), lambda i, j: te.sum(A[i, k].astype("int32") * B[k, j].astype("int32"), k)),
    ]


def extremes(rng, tensor):
    """Mostly the least and greatest values, at which the instructions that saturate would go wrong."""
    info = np.iinfo(tensor.dtype)
    return rng.choice([info.min, info.max, info.max, info.max // 3, 1], tensor.shape).astype(tensor.dtype)


@pytest.mark.parametrize("cpu", ["native", "x86-64-v4", "x86-64-v3", "x86-64"])
@pytest.mark.parametrize(
    ("left", "right"), [("uint8", "int8"), ("int8", "uint8"), ("int8", "int8"), ("uint8", "uint8")]
)
def test_exact(cpu, left, right, rng):
    if not runs_here(parse_target(f"llvm -mcpu={cpu}")):
        pytest.skip("this machine cannot run it")
    for sizes in ({}, {"columns": 2, "depth": 8}, {"depth": 7}):
        A, B, C = product(left, right, **sizes)
        a, b = extremes(rng, A), extremes(rng, B)
        (c,) = call(tw.build([A, B, C], target=f"llvm -mcpu={cpu}"), [a, b], (C.shape, "int32"))
        np.testing.assert_array_equal(c, a.astype(int) @ b.astype(int))


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("cascadelake", "vpdpbusd"), ("alderlake", "vpdpbusd"), ("haswell", "vpmaddwd"), ("neoverse-n1", "sdot")],
)
def test_each_machine_uses_its_own_instruction(cpu, instruction):
    assembly = tw.build(product("uint8", "int8"), target=f"llvm -mcpu={cpu}").source("asm")
    assert instruction in assembly
    assert "vpmulld" not in assembly
