"""Contractions of 8-bit integers, which must be exact whichever instructions add them up."""

import numpy as np
import pytest
from support.kernels import TARGETS, call, run
from support.random_schedules import RandomChoices, random_schedule

import tilewright as tw
from tilewright import te
from tilewright.autoschedule import Setting, auto_schedule
from tilewright.target import parse_target
from tilewright.tensor import Formula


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


@pytest.mark.parametrize("cpu", ["native", "znver4", "x86-64-v4", "x86-64-v3", "x86-64"])
@pytest.mark.parametrize(
    ("left", "right"), [("uint8", "int8"), ("int8", "uint8"), ("int8", "int8"), ("uint8", "uint8")]
)
def test_exact(cpu, left, right, rng, can_run):
    if not can_run(f"llvm -mcpu={cpu}"):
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


@pytest.mark.parametrize("target", TARGETS)
def test_one_array_may_be_read_both_by_bytes_and_by_words(target, rng):
    A, B, k = te.placeholder((68, 8), "uint8"), te.placeholder((8,), "int8"), te.reduce_axis((0, 8))
    C = te.compute((68,), lambda i: te.sum(A[i, k].astype("int32") * B[k].astype("int32"), k) + A[i, 4])
    s = te.create_schedule(C)
    outer, inner = s[C].split(C.op.axis[0], 64)
    k_outer, k_inner = s[C].split(k, 4)
    s[C].reorder(outer, k_outer, inner, k_inner)
    s[C].tensorize(inner)
    a, b = rng.integers(0, 256, A.shape, "uint8"), rng.integers(-128, 128, B.shape, "int8")
    np.testing.assert_array_equal(run([A, B, C], [a, b], s, target=target), np.int32(a) @ np.int32(b) + a[:, 4])


@pytest.mark.seeds(15)
def test_exact_under_any_schedule(seed):
    rng, target = np.random.default_rng(seed), TARGETS[seed % len(TARGETS)]
    rows, columns, depth = map(int, (*rng.choice([1, 3, 17, 68], 2), rng.choice([4, 8, 12, 30])))
    A, B, C = product(*map(str, rng.choice(["uint8", "int8"], 2)), rows, columns, depth)
    a, b = extremes(rng, A), extremes(rng, B)
    automatic, _ = auto_schedule(Formula([A, B, C]), Setting(parse_target(target), 2), RandomChoices(rng))
    for schedule in (automatic, random_schedule(rng, C, target)):
        np.testing.assert_array_equal(run([A, B, C], [a, b], schedule, target=target), np.int32(a) @ np.int32(b))
