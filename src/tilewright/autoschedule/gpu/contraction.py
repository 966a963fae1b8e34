"""The rule for sums of products whose factors vary along different loops: an implicit matrix product.

    block: batch, row tile, column tile
      for depth tile:                      both factors go to shared memory, the next while this one is used
        for depth:  tile[rows, columns] += a[depth, rows] * b[depth, columns]      in each thread's registers

Rows, columns and depth are each any number of fused loops, so convolutions in any layout, their transposes
and gradients, and Winograd's batched products are all this one rule.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilewright.analysis.contraction import matrix_product, summed_factors
from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.gpu import costs
from tilewright.autoschedule.gpu.costs import ceildiv, fused
from tilewright.autoschedule.view import View
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Load, Var
from tilewright.lower.tree import Loop
from tilewright.target.gpus import REGISTERS, STATIC_SHARED_BYTES, WARP, gpu_of
from tilewright.tensor import Tensor

_SIDES = list(itertools.product((2, 4, 8, 16, 32), (1, 2, 4, 8)))  # Threads, and the elements of each.
_DEPTHS = (8, 16, 32)
_SLICES = (1, 2, 3, 4, 6, 8, 9, 16, 32, 64)
_RUN = 4  # A thread's neighbouring elements. More would collide in the banks of shared memory.
_MAX_TILE_BYTES = 256  # Of a thread's accumulators.
_MAX_FETCHED = 16  # Elements that a thread holds for the next tiles.
_BUSY_WARPS = 8  # On a processor, to hide the latency of shared memory.
_ENOUGH_ELEMENTS = 128 * 128  # For each processor. With fewer, slicing the depth among blocks may pay.
_OFFERED = 12


class GpuTile(NamedTuple):
    row_threads: int
    rows: int
    column_threads: int
    columns: int

    @property
    def threads(self) -> int:
        return self.row_threads * self.column_threads

    @property
    def height(self) -> int:
        return self.row_threads * self.rows

    @property
    def width(self) -> int:
        return self.column_threads * self.columns


class Block(NamedTuple):
    """The threads of the launch that a stage is placed in, and the shared memory that is left for its operands."""

    x: int
    y: int
    room: int


@dataclass(frozen=True, eq=False)
class GpuContraction:
    view: View
    rows: list[Loop]
    columns: list[Loop]
    may_slice: bool
    block: Block | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        return "contraction"

    @cached_property
    def batch(self) -> list[Loop]:
        return [loop for loop in self.view.spatial if loop not in self.rows and loop not in self.columns]

    @cached_property
    def depth(self) -> list[Loop]:
        """The reduction loops, as an operand stores them. Weights come second, since they can be packed to match."""
        view = self.view
        for access in sorted(view.operands, key=lambda access: access.tensor.op.constant):
            if any(access.is_contiguous(loop) and view.extent(loop) >= _RUN for loop in view.reducing):
                strides = {loop: access.stride(loop) for loop in view.reducing}
                return sorted(
                    view.reducing, key=lambda loop: -abs(s) if isinstance(s := strides[loop], int) else -(2**62)
                )
        return view.reducing

    @cached_property
    def _itemsize(self) -> int:
        return max(4, dtypes.itemsize(self.view.nest.sources[0].dtype))

    @cached_property
    def _extents(self) -> list[int]:
        return [self.view.extent(*loops) for loops in (self.batch, self.rows, self.columns, self.depth)]

    @property
    def multiply_adds_per_cycle(self) -> float:
        """Roughly what a processor does on small tiles."""
        return gpu_of(self.view.setting.target).lanes * 0.6

    def _cycles(self, tile: GpuTile, step: int, slices: int) -> float:
        gpu, (batch, rows, columns, depth) = gpu_of(self.view.setting.target), self._extents
        blocks = batch * ceildiv(rows, tile.height) * ceildiv(columns, tile.width) * slices
        turns, warps = ceildiv(depth // slices, step), tile.threads / WARP
        each = ceildiv(blocks, gpu.processors)  # Blocks for each processor.
        resident = min(each, max(1, min(2048, REGISTERS // (2 * tile.rows * tile.columns + 32)) // tile.threads))

        reads = ceildiv(tile.rows, _RUN) + ceildiv(tile.columns, _RUN)
        fetches = (tile.height + tile.width) / tile.threads
        arithmetic = tile.rows * tile.columns * WARP / gpu.lanes + (reads + 4 * fetches) / 4
        shared = sum(max(1, count / 2) for count in (tile.rows, tile.columns)) + fetches
        turn = warps * (step * max(arithmetic, shared) + 8) / min(1, resident * warps / _BUSY_WARPS) ** 0.5
        each = blocks if self.block else each
        computing = each * (turns * max(turn, costs.MEMORY_LATENCY / resident) + 2 * costs.MEMORY_LATENCY / resident)
        return self._with_memory(computing, blocks * turns * step * (tile.height + tile.width) * self._itemsize, slices)

    def _with_memory(self, computing: float, fetched: int, slices: int) -> float:
        bandwidth = gpu_of(self.view.setting.target).memory_bytes_per_cycle
        moving = max(fetched / costs.L2_SPEEDUP / bandwidth, self._streaming)
        return max(computing, moving) + 0.2 * min(computing, moving) + costs.slicing_cycles(self.view, slices)

    @cached_property
    def _streaming(self) -> float:
        return costs.memory_cycles(self.view)

    def _tiles(self) -> list[GpuTile]:
        tiles = [GpuTile(*row, *column) for row, column in itertools.product(_SIDES, _SIDES)]
        if self.block:
            tiles = [tile for tile in tiles if (tile.column_threads, tile.row_threads) == self.block[:2]]
        return [tile for tile in tiles if tile.rows * tile.columns * self._itemsize <= _MAX_TILE_BYTES]

    def _steps(self, tile: GpuTile) -> list[int]:
        sides, room = tile.height + tile.width, min(STATIC_SHARED_BYTES, gpu_of(self.view.setting.target).shared_bytes)
        room = self.block.room if self.block else room
        return [
            step
            for step in _DEPTHS
            if step * sides <= _MAX_FETCHED * tile.threads and 2 * step * (sides + 8) * self._itemsize <= room
        ]

    @cached_property
    def options(self) -> list[tuple[float, int, GpuTile, int]]:
        """The cycles of each number of slices, tile and depth step, best first."""
        batch, rows, columns, depth = self._extents
        gpu = gpu_of(self.view.setting.target)
        starved = batch * rows * columns < _ENOUGH_ELEMENTS * gpu.processors
        exact = self.may_slice and starved and all(isinstance(loop.var.size, int) for loop in self.depth)
        slicings = [n for n in _SLICES if n == 1 or (exact and depth % (n * _DEPTHS[0]) == 0 and depth // n >= 32)]
        return sorted(
            (self._cycles(tile, step, slices), slices, tile, step)
            for tile in self._tiles()
            if 64 <= tile.threads <= min(256, gpu.max_threads) and tile.height < 2 * rows and tile.width < 2 * columns
            for step in self._steps(tile)
            for slices in slicings
        )

    @property
    def cycles(self) -> float:
        return costs.LAUNCH + self.options[0][0]

    def apply(self, choices: Choices, knob: str) -> float | None:
        """Schedules the stage and returns its cycles; or slices it, to be scheduled again, and returns None."""
        slices = choices.pick(f"{knob}.slices", list(dict.fromkeys(option[1] for option in self.options))[:4])
        if slices > 1:
            costs.slice_reduction(self.view, self.depth, slices)
            return None
        options = [(cycles, tile, step) for cycles, count, tile, step in self.options if count == 1]
        tile = choices.pick(f"{knob}.tile", list(dict.fromkeys(tile for _, tile, _ in options))[:_OFFERED])
        step = choices.pick(f"{knob}.depth", [step for _, other, step in options if other == tile])
        return costs.LAUNCH + self._arrange(tile, step, choices, knob)

    def _arrange(self, tile: GpuTile, step: int, choices: Choices, knob: str) -> float:
        view, stage = self.view, self.view.stage
        self._pack_weights([*self.batch, *self.depth, *self.rows, *self.columns])
        row_block, row_thread, row_own = self._cut(self.rows, tile.row_threads, tile.rows)
        column_block, column_thread, column_own = self._cut(self.columns, tile.column_threads, tile.columns)
        self._spread_tiles(row_block, column_block)
        stage.bind(row_thread, "threadIdx.y")
        stage.bind(column_thread, "threadIdx.x")
        depth_outer, within = stage.split(fused(view, self.depth), step)
        self._put_innermost(depth_outer, within, *row_own, *column_own)
        for axis in (within, *row_own, *column_own[:-1]):
            stage.unroll(axis)
        stage.vectorize(column_own[-1])
        stage.cache_operands(depth_outer)
        double_buffered = choices.pick(f"{knob}.prefetch", [True, False])
        if double_buffered:
            stage.double_buffer()
        return self._cycles(tile, step, 1) * (1 if double_buffered else 1.15)

    def _spread_tiles(self, *axes: Var) -> None:
        """Each goes to a block, unless there is only the one that the stage is placed in."""
        tiles = fused(self.view, [*self.batch, *axes])
        if self.block is None:
            self.view.stage.bind(tiles, "blockIdx.x")

    def _put_innermost(self, *axes: Var) -> None:
        stage, inner = self.view.stage, [*(loop.axis for loop in self.view.units if loop.reduces), *axes]
        stage.reorder(*(axis for axis in stage.loops if axis not in set(inner)), *inner)

    def _cut(self, loops: list[Loop], threads: int, elements: int) -> tuple[Var, Var, list[Var]]:
        """The block's loop, the thread's loop, and the thread's own. Its runs of elements lie a block's width apart."""
        stage, run = self.view.stage, min(elements, _RUN)
        rest, inner = stage.split(fused(self.view, loops), run)
        rest, thread = stage.split(rest, threads)
        if elements == run:
            return rest, thread, [inner]
        block, far = stage.split(rest, elements // run)
        return block, thread, [far, inner]

    def _pack_weights(self, loops: list[Loop]) -> None:
        """Stores the weights in the order of `loops`, as their tiles are read."""
        ranks = {loop.var: at for at, loop in enumerate(loops)}
        for side in self.view.nest.sources[0].args:
            factor = side.args[0] if arith.is_op(side, "widen") or arith.is_op(side, "cast") else side
            if isinstance(factor, Load) and isinstance(factor.buffer, Tensor) and factor.buffer.op.constant:
                places = [max((ranks.get(var, -1) for var in index.vars), default=-1) for index in factor.args]
                if (used := [place for place in places if place >= 0]) != sorted(used):
                    order = sorted(range(len(places)), key=places.__getitem__)
                    self.view.stage.schedule.pack(factor.buffer, order, self.view.stage.tensors[0])


def contractions(view: View, may_slice: bool, block: Block | None = None) -> list[GpuContraction]:
    """The rule. The columns have the last loop, so that neighbouring threads write neighbouring elements."""
    if not view.reducing or not summed_factors(view.stage.reduction, view.stage.op.axis):
        return []
    loops, factors = {loop.var: loop for loop in view.spatial}, view.nest.sources[0].args
    if len(factors) != 2 or (found := matrix_product(list(loops), factors)) is None:
        return []
    rows, columns = ([loops[var] for var in side] for side in (found.rows, found.columns))
    way = GpuContraction(view, rows, columns, may_slice, block=block)
    return [way] if way.options else []
