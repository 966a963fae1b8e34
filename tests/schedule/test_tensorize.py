"""The step that puts an instruction in place of loops, and the table of instructions."""

import numpy as np
import pytest
from support.kernels import run

import tilewright as tw
from tilewright import te
from tilewright.analysis.evaluate import evaluate
from tilewright.errors import ScheduleError
from tilewright.intrinsics import INTRINSICS
from tilewright.ir.rewrite import substitute
from tilewright.target import parse_target

CPUS = ["cascadelake", "znver4", "haswell", "alderlake", "nehalem", "x86-64", "neoverse-n1", "neoverse-v1"]


def scheduled(left="uint8", right="int8", depth=24, steps=4, reducer=te.sum, packed=True):
    A, B = te.placeholder((5, depth), left, "A"), te.placeholder((depth, 37), right, "B")
    k = te.reduce_axis((0, depth), "k")
    C = te.compute((5, 37), lambda i, j: reducer(A[i, k].astype("int32") * B[k, j].astype("int32"), k), "C")
    s = te.create_schedule(C)
    if packed:
        s.pack(A, [0, 1, (1, steps)], C)
        s.pack(B, [0, 1, (0, steps)], C)
    k_outer, k_inner = s[C].split(k, steps)
    s[C].reorder(k_outer, C.op.axis[1], k_inner)
    return [A, B, C], s, s[C], C.op.axis[1]


@pytest.mark.parametrize("intrinsic", INTRINSICS, ids=lambda intrinsic: intrinsic.name)
def test_each_intrinsic_does_what_its_formula_says(intrinsic, rng, can_run):
    inputs = {read: te.placeholder((6, 37, intrinsic.depth), read.dtype) for read in intrinsic.operands}
    group, step = te.reduce_axis((0, 6)), te.reduce_axis((0, intrinsic.depth))

    def clipped(tensor, limit):
        return te.compute(tensor.shape, lambda *i: te.max(te.min(tensor[i], limit), -limit)) if limit else tensor

    def total(j):
        operands = {read: clipped(t, intrinsic.limits.get(read.buffer.name)) for read, t in inputs.items()}
        term = substitute(intrinsic.term, {read: t[group, j, step] for read, t in operands.items()})
        return te.sum(term, [group, step])

    s = te.create_schedule(C := te.compute((37,), total))
    s[C].reorder(group, C.op.axis[0], step)
    s[C].tensorize(C.op.axis[0], intrinsic.name)
    tensors = [*inputs.values(), C]
    able = [cpu for cpu in CPUS if set(intrinsic.features) <= set(parse_target(cpu).features)]
    assert intrinsic.name in tw.build(tensors, s, target=able[0]).source("llvm")
    assert tw.build(tensors, s, target=able[0]).source("asm")
    for cpu in [cpu for cpu in able if can_run(cpu)][:1]:
        arrays = {t: rng.integers(-128, 256, t.shape).astype(t.dtype) for t in inputs.values()}
        np.testing.assert_array_equal(run(tensors, list(arrays.values()), s, target=cpu), evaluate([C], arrays, {})[0])


def test_the_step_is_data_like_any_other():
    tensors, s, stage, j = scheduled()
    stage.tensorize(j, "sdot.uint8.int8")
    again = te.create_schedule(tensors[-1]).replay(s.steps)
    assert "tensorize(j, intrinsic='sdot.uint8.int8')" in again.to_python()
    assert "sdot" in tw.build(tensors, again, target="neoverse-n1").source("asm")


@pytest.mark.parametrize(
    ("options", "name", "shown"),
    [
        ({"left": "int8"}, "vpdpbusd.512", r"types differ\n.*A_packed is int8.*\n.*vpdpbusd.512.*a is uint8"),
        ({"left": "uint16"}, None, r"types differ\n.*A_packed is uint16"),
        ({"steps": 8}, None, r"split 'k_inner' by 4.*\n.*37 lanes by 8 steps.*\n.*by 4 steps"),
        ({"reducer": te.max}, None, "reduces by max"),
        ({}, "vpdpbusd", r"not an intrinsic; the nearest names are vpdpbusd\."),
    ],
)
def test_loops_that_differ_are_refused_and_nothing_changes(options, name, shown):
    _, s, stage, j = scheduled(**options)
    steps = list(s.steps)
    with pytest.raises(ScheduleError, match=shown):
        stage.tensorize(j, name)
    assert (s.steps, stage.kinds) == (steps, {})


def test_it_needs_one_reduction_loop_inside():
    tensors, _, stage, _ = scheduled()
    with pytest.raises(ScheduleError, match="inside 'i' of 'C' there is: k_outer, j, k_inner"):
        stage.tensorize(tensors[-1].op.axis[0])


@pytest.mark.parametrize(
    ("options", "name", "target", "shown"),
    [
        (
            {"packed": False},
            None,
            None,
            r"'B' is not laid out.*37 apart.*Use pack.*\n.*reads? B\[.*\n.*b\[lane, step\]",
        ),
        ({"depth": 22}, None, None, "pad it to a multiple of 4"),
        ({}, "vpdpbusd.512", "haswell", "lacks avx512vnni"),
        ({}, None, "cuda", "has no such instruction"),
    ],
)
def test_what_only_building_can_tell_is_refused_then(options, name, target, shown):
    tensors, s, stage, j = scheduled(**options)
    stage.tensorize(j, name)
    with pytest.raises(ScheduleError, match=shown):
        tw.build(tensors, s, target=target)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda s, stage, j: stage.reorder(stage.loops[-1], j),
        lambda s, stage, j: stage.unroll(stage.loops[-1]),
        lambda s, stage, j: s.stages[1].compute_at(stage, stage.loops[-1]),
    ],
)
def test_a_later_step_cannot_spoil_it_silently(spoil):
    tensors, s, stage, j = scheduled()
    stage.tensorize(j)
    spoil(s, stage, j)
    with pytest.raises(ScheduleError, match=r"rearranged|within one instruction"):
        tw.build(tensors, s)
