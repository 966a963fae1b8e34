"""Finds a fold: a reduction of tuples whose every term is made by other stages, as in an online softmax.

for batch, block:                    in parallel
    the stages that every step reads
    for step:
        the stages of one term       whose results stay in cache, or in shared memory
        total = merge(total, term)
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilewright.ir.expr import Expr, Var
from tilewright.ir.rewrite import loads
from tilewright.ops.online_softmax import OPERAND
from tilewright.schedule import Schedule, Stage
from tilewright.tensor import Compute


@dataclass(frozen=True)
class Fold:
    """A `stage`, and those that only it needs a slice of in each iteration of its `outer` axes. Readers come first."""

    stage: Stage
    outer: list[Var]
    step: Var
    terms: list[Stage]  # Of which each step needs its own slice.
    invariants: list[Stage]
    sliced: dict[Stage, set[Expr]]  # The axes of each that follow the fold's.

    @property
    def inner(self) -> list[Var]:
        return [axis for axis in self.stage.op.axis if axis not in set(self.outer)]

    def slice_size(self, member: Stage) -> float:
        """The most elements of it that are needed at once."""
        return math.prod(axis.hi + 1 for axis in member.op.axis if axis not in self.sliced[member])


def operand_copies(schedule: Schedule) -> list[Stage]:
    return [stage for stage in schedule.stages if stage.op.tag == OPERAND and not stage.tensors[0].op.constant]


def find_folds(schedule: Schedule) -> list[Fold]:
    tuples = (s for s in schedule.stages if isinstance(s.op, Compute) and len(s.op.reduce_axis) == 1)
    found = (_as_fold(stage) for stage in tuples if len(stage.op.reduction.sources) > 1 and stage.op.axis)
    return [fold for fold in found if any(term.op.reduce_axis for term in fold.terms)]


def _as_fold(stage: Stage) -> Fold:
    schedule, (step,) = stage.schedule, stage.op.reduce_axis
    outer = [axis for axis in stage.op.axis[:-1] if all(axis in term.vars for term in stage.op.reduction.sources)]
    # For each stage inside, the axis of the fold that each of its own follows.
    follows: dict[Stage, dict[Expr, Var]] = {stage: {axis: axis for axis in (*outer, step)}}
    for other in reversed(schedule.stages[: schedule.stages.index(stage)]):
        is_movable = isinstance(other.op, Compute) and not other.tensors[0].op.constant and not other.inlined
        readers = schedule.readers_of(other) if is_movable and other.tensors[0] not in schedule.outputs else []
        if not readers or not all(reader in follows for reader in readers):
            continue
        ways: list[dict[Expr, Var]] = [
            {
                axis: follows[reader][at]
                for axis, at in zip(other.op.axis, read.args, strict=True)
                if at in follows[reader]
            }
            for reader in readers
            for read in loads(*schedule.body_of(reader))
            if read.buffer in other.tensors
        ]
        followed = [set(way.items()) for way in ways]
        if all(way == followed[0] for way in followed) and {a for a in outer if a.hi > 0} <= set(ways[0].values()):
            follows[other] = ways[0]
    members = list(follows)[1:]
    terms = [member for member in members if step in set(follows[member].values())]
    invariants = [member for member in members if member not in terms]
    return Fold(stage, outer, step, terms, invariants, {member: set(follows[member]) for member in members})
