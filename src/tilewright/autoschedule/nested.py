"""The rule for a sum of short exact sums, as in a product of numbers that are quantised in blocks.

    for row block, panel:                        in parallel
      for row tile:
        for block:
          for step:  dots[rows, vectors] += ...  by an intrinsic
          tile[rows, vectors] += dots * scales

Both tiles stay in registers, and a panel of packed weights is read from start to end.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from tilewright import intrinsics
from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.cost import Cost
from tilewright.autoschedule.threads import pick_threads
from tilewright.autoschedule.view import View
from tilewright.intrinsics import Intrinsic
from tilewright.ir.expr import Var
from tilewright.ir.rewrite import loads
from tilewright.lower.nests import Loop
from tilewright.schedule import Stage
from tilewright.target import Target
from tilewright.tensor import Compute
from tilewright.tensor.core import tensors_read

_MOST_STEPS = 32  # Instructions in an inner sum that is unrolled.
_ROWS_IN_BLOCK = 128


def inner_sum(stage: Stage, target: Target) -> tuple[Stage, Intrinsic] | None:
    """The short sum within each term of a stage's reduction, and the instruction for it, if there are such."""
    schedule = stage.schedule
    if not isinstance(stage.op, Compute) or len(stage.op.reduce_axis) != 1:
        return None
    for inner in (schedule[tensor] for tensor in schedule.inputs_of(stage) if tensor not in schedule.outputs):
        op = inner.op
        if (
            not isinstance(op, Compute)
            or op.constant
            or len(op.reduce_axis) != 1
            or schedule.readers_of(inner) != [stage]
        ):
            continue
        (total,), steps = schedule.body_of(inner)[:1], op.reduce_axis[0].size
        found = intrinsics.fastest(total.args[0], target.lanes(4), target) if total is inner.reduction else None
        if found and isinstance(steps, int) and steps % found.depth == 0 and steps // found.depth <= _MOST_STEPS:
            weights = [read for read in loads(total) if op.axis[-1] in read.vars]
            if len(weights) == 1 and weights[0].args[0] is op.axis[-1] and weights[0].args[-1] is op.reduce_axis[0]:
                return inner, found
    return None


@dataclass(frozen=True, eq=False)
class NestedSums:
    view: View
    vector: Loop
    inner: Stage
    intrinsic: Intrinsic

    def __str__(self) -> str:
        return "nested"

    @property
    def rows(self) -> list[Loop]:
        """It is not computed by blocks together with other stages."""
        return []

    @property
    def _tiled(self) -> list[Loop]:
        return [loop for loop in self.view.spatial if loop is not self.vector]

    @cached_property
    def cost(self) -> Cost:
        view, steps = self.view, self.view.setting.typical(self.inner.op.reduce_axis[0].size) / self.intrinsic.depth
        each = steps * self.intrinsic.slots + instructions_in(*view.nest.sources)
        terms = view.extent(*view.spatial, *view.reducing) / view.lanes
        return Cost(multiply_adds=terms * each / view.setting.target.vector_units)

    def apply(self, choices: Choices, knob: str) -> Cost:
        view, stage, (block,) = self.view, self.view.stage, self.view.reducing
        # The width never depends on the rows, so that a kernel's versions share their packed weights.
        registers, rows = view.setting.target.instructions.registers, view.extent(*self._tiled)
        width = choices.pick(f"{knob}.vectors", [2, 4, 1, 3]) * view.lanes
        tallest = max(1, (registers - 2 * width // view.lanes - 3) * view.lanes // width // 2)
        heights = [min(height, rows) for height in (tallest, 2 * tallest, tallest + 2, max(1, tallest - 2))]
        height = choices.pick(f"{knob}.height", heights)

        tiled = [loop.axis for loop in self._tiled]
        view.arrange(*tiled, self.vector.axis, block.axis)
        panel, lanes = stage.split(self.vector.axis, width)
        outer, middle, tile = [*tiled[:-1], panel], [], [lanes]
        if tiled:
            row_tile, row = stage.split(tiled[-1], height)
            row_block, row_tile = stage.split(row_tile, -(-_ROWS_IN_BLOCK // height) if rows > 1 else 1)
            outer, middle, tile = [*tiled[:-1], row_block, panel], [row_tile], [row, lanes]
            stage.unroll(row)
        stage.vectorize(lanes)
        view.arrange(*outer, *middle, block.axis, *tile)
        if pick_threads(view, self.cost, choices, knob):
            outer = [stage.fuse(*outer)]
            stage.parallel(outer[0])
        for access in view.operands:
            if access.tensor.op.constant and view.packing_dim(access, self.vector) == 0:
                packed = stage.schedule.pack(access.tensor, [*range(access.tensor.ndim), (0, width)], stage.tensors[0])
                stage.prefetch(packed, outer[-1])
        self._schedule_inner(block.axis, outer[-1], width, choices, knob)
        return self.cost

    def _schedule_inner(self, block: Var, panel: Var, width: int, choices: Choices, knob: str) -> None:
        inner, schedule = self.inner, self.inner.schedule
        *rows, column = inner.op.axis
        weights = next(t for read in loads(*schedule.body_of(inner)) if column in read.vars for t in tensors_read(read))
        order = [*range(len(weights.shape)), (0, width), (len(weights.shape) - 1, self.intrinsic.depth)]
        packed = schedule.pack(weights, order, inner.tensors[0])
        inner.compute_at(self.view.stage, block)
        step, within = inner.split(inner.op.reduce_axis[0], self.intrinsic.depth)
        inner.reorder(step, *rows, column, within)
        for loop in (step, *rows):
            inner.unroll(loop)
        inner.tensorize(column)
        if packed.op.constant and choices.pick(f"{knob}.prefetch", [True, False]):
            self.view.stage.prefetch(packed, panel)


def nested_sums(view: View) -> list[NestedSums]:
    """The rule. Vectors run along the loop that moves the inner sum's last axis."""
    found = inner_sum(view.stage, view.setting.target) if view.is_root and len(view.reducing) == 1 else None
    reads = [access for access in view.operands if found and access.tensor in found[0].tensors]
    if found is None or len(reads) != 1 or not view.spatial or reads[0].indices[-1] is not view.spatial[-1].var:
        return []
    is_fixed = all(
        index.vars <= {loop.var for loop in view.nest.loops} and len(index.vars) <= 1 for index in reads[0].indices
    )
    return [NestedSums(view, view.spatial[-1], *found)] if is_fixed else []
