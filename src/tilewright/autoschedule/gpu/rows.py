"""The rule for a map that needs statistics of its own row, as softmax and layer normalisation do.

A team of threads takes a row, reduces it as often as need be, and then writes it: all in one launch.
"""

from __future__ import annotations

from dataclasses import dataclass

from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.gpu import costs
from tilewright.autoschedule.gpu.costs import ceildiv, fused
from tilewright.autoschedule.view import View
from tilewright.ir import arith
from tilewright.ir.expr import Expr
from tilewright.ir.rewrite import loads
from tilewright.lower.tree import Loop
from tilewright.schedule import Stage
from tilewright.target.gpus import WARP, gpu_of
from tilewright.tensor import Compute

_TEAMS = (32, 128, 256, 1024)
_BLOCK = 128
_LONGEST_ROW = 1 << 16  # Beyond this, one block for a row leaves too much of the GPU idle.


@dataclass(frozen=True, eq=False)
class Rows:
    view: View
    rows: list[Loop]
    columns: list[Loop]
    statistics: list[Stage]

    def __str__(self) -> str:
        return "rows"

    def _cycles(self, team: int) -> float:
        view, passes = self.view, 1 + len(self.statistics)
        waves = ceildiv(view.extent(*self.rows) * team, gpu_of(view.setting.target).processors * costs.RESIDENT_THREADS)
        waiting = waves * passes * (costs.MEMORY_LATENCY * ceildiv(view.extent(*self.columns), 4 * team) + team)
        return costs.LAUNCH + max(waiting, costs.memory_cycles(view)) + 0.1 * waiting

    @property
    def cycles(self) -> float:
        """Less the launches that it saves, to compare with rules that leave the statistics to others."""
        return min(map(self._cycles, costs.allowed_blocks(self.view, _TEAMS))) - len(self.statistics) * costs.LAUNCH

    def apply(self, choices: Choices, knob: str) -> float:
        view, stage = self.view, self.view.stage
        team = choices.pick(f"{knob}.team", sorted(costs.allowed_blocks(view, _TEAMS), key=self._cycles)[:3])
        if self.rows:
            block, row = stage.split(fused(view, self.rows), max(1, costs.allowed_blocks(view, [_BLOCK])[0] // team))
            stage.bind(block, "blockIdx.x")
            stage.bind(row, "threadIdx.y")
        row, columns = stage.split(fused(view, self.columns), nparts=1)
        stage.bind(stage.split(columns, team)[1], "threadIdx.x")
        for producer in self.statistics:
            producer.compute_at(stage, row)
            if axes := producer.op.reduce_axis:
                producer.bind(producer.fuse(*axes) if len(axes) > 1 else axes[0], "threadIdx.x")
        return self._cycles(team)


def _varying(indices: tuple[Expr, ...]) -> list[int]:
    return [index.serial for index in indices if index.lo != index.hi]


def row_statistics(view: View) -> list[Rows]:
    stage, schedule = view.stage, view.stage.schedule
    if view.nest.reduction is not None:
        return []
    computed = [a for a in view.epilogue if isinstance(a.tensor.op, Compute) and not a.tensor.op.constant]
    first = next((a for a in computed if view.spatial and not a.uses(view.spatial[-1]) and not a.offset.reads), None)
    if first is None:
        return []
    rows = [loop for loop in view.spatial if first.uses(loop)]
    columns = [loop for loop in view.spatial if loop not in rows]
    if not WARP <= view.extent(*columns) <= _LONGEST_ROW:
        return []

    def reads_own_row(reader: Stage, producer: Stage) -> bool:
        if reader is stage:
            return all(_varying(a.indices) == _varying(first.indices) for a in computed if a.tensor in producer.tensors)
        reads = [read for read in loads(*schedule.body_of(reader)) if read.buffer in producer.tensors]
        return reader in found and all(_varying(read.args) == _varying(reader.op.axis) for read in reads)

    found: list[Stage] = []
    for producer in reversed(schedule.stages[: schedule.stages.index(stage)]):
        op, tensor = producer.op, producer.tensors[0]
        movable = isinstance(op, Compute) and not producer.inlined and not tensor.op.constant
        if (
            not movable
            or set(producer.tensors) & set(schedule.outputs)
            or not (readers := schedule.readers_of(producer))
        ):
            continue
        one_a_row = arith.same(tensor.size, arith.product(loop.var.size for loop in rows))
        short = view.setting.typical(arith.product(axis.size for axis in op.reduce_axis)) <= _LONGEST_ROW
        plain = all(
            var.extent is None for axis in op.reduce_axis for var in (*axis.start.vars, *arith.index(axis.size).vars)
        )
        if one_a_row and short and plain and all(reads_own_row(reader, producer) for reader in readers):
            found.append(producer)
    return [Rows(view, rows, columns, found)] if any(producer.op.reduce_axis for producer in found) else []
