"""Small transforms by constant tables, such as Winograd's, which one thread does whole in its registers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from tilewright.analysis.regions import span_of
from tilewright.autoschedule.view import View
from tilewright.ir.expr import Var
from tilewright.ir.rewrite import loads
from tilewright.lower.tree import Loop
from tilewright.schedule import Stage
from tilewright.tensor import Compute

_MAX_HELD = 64  # Results of one pass that a thread keeps.
_MAX_TAPS = 36
_MAX_STATEMENTS = 1536


@dataclass(frozen=True, eq=False)
class Transform:
    """A stage's multiplication by small constant tables.

    `loops` stay within a thread, unrolled. `first_pass` is a producer that is computed there too.
    """

    stage: Stage
    loops: list[Loop] = field(default_factory=list)
    first_pass: Stage | None = None

    def attach(self, thread: Var) -> None:
        if self.first_pass is not None:
            self.first_pass.compute_at(self.stage, thread)
            for axis in self.first_pass.loops:
                self.first_pass.unroll(axis)


def _fixed_size(sizes: list) -> float:
    return math.prod(sizes) if all(isinstance(size, int) for size in sizes) else math.inf


def _table_vars(stage: Stage) -> frozenset[Var]:
    reads = [read for read in loads(*stage.schedule.body_of(stage)) if read.buffer.table is not None]
    return frozenset().union(*(read.vars for read in reads if not any(arg.reads for arg in read.args)))


def find_transform(view: View) -> Transform:
    stage, taps = view.stage, _fixed_size([loop.var.size for loop in view.reducing])

    def fits(loops: list[Loop]) -> bool:
        held = _fixed_size([loop.var.size for loop in loops])
        return taps <= _MAX_TAPS and held <= _MAX_HELD and held * taps <= _MAX_STATEMENTS and loops != view.spatial

    if any(var.extent is not None for var in view.range_vars):
        return Transform(stage)
    for producer in dict.fromkeys(stage.schedule[access.tensor] for access in view.operands):
        if (loops := _with_first_pass(view, producer)) and fits(loops):
            return Transform(stage, loops, producer)
    loops = [loop for loop in view.spatial if loop.var in view.table_vars] if view.reducing else []
    return Transform(stage, loops if fits(loops) else [])


def _with_first_pass(view: View, producer: Stage) -> list[Loop]:
    """The loops that a thread must own to compute its part of `producer` alone, if that wastes little."""
    schedule, op = producer.schedule, producer.op
    if not isinstance(op, Compute) or producer.tensors[0].op.constant or set(producer.tensors) & set(schedule.outputs):
        return []
    dims = [dim for dim, axis in enumerate(op.axis) if axis in _table_vars(producer)]
    if not dims or schedule.readers_of(producer) != [view.stage]:
        return []
    reads = [access for access in (*view.operands, *view.epilogue) if access.tensor in producer.tensors]
    wanted = view.table_vars.union(*(access.indices[dim].vars for access in reads for dim in dims))
    loops = [loop for loop in view.spatial if loop.var in wanted]
    running = {loop.var for loop in (*loops, *view.reducing)}
    shape = producer.tensors[0].shape
    held = _fixed_size([span_of([a.indices[dim] for a in reads], running, n).size for dim, n in enumerate(shape)])
    threads = view.extent(*view.spatial) // view.extent(*loops)
    small = held <= _MAX_HELD and held * _fixed_size([axis.size for axis in op.reduce_axis]) <= _MAX_STATEMENTS
    return loops if small and threads * held <= 1.5 * view.setting.typical(producer.tensors[0].size) else []
