"""The rule for a contraction of 16-bit floats or of bytes, on tensor cores.

block: batch, row tile, column tile
  for depth tile:                        both factors go to shared memory, two tiles ahead
    warp, depth, fragments:  tensorize(16 rows, 8 columns, 32 bytes of depth)
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.gpu import costs
from tilewright.autoschedule.gpu.contraction import GpuContraction
from tilewright.autoschedule.gpu.costs import ceildiv, fused
from tilewright.intrinsics.matrices import COLUMNS, DEPTH_BYTES, ROWS, TOTALS, MatrixIntrinsic, matrix_intrinsic_for
from tilewright.ir.expr import Var
from tilewright.lower.gpu.matrices import MOST_STAGES, PORTABLE_SHARED_BYTES, stages_for
from tilewright.lower.tree import Loop
from tilewright.target.gpus import REGISTERS, VECTOR_BYTES, WARP, gpu_of

_WARPS = (1, 2, 4)
_STEPS = (1, 2, 4)  # Instructions in the depth of a tile.
_SHARED_BYTES_PER_CYCLE = 128
_MOST_CHUNKS = 8  # That a thread copies for one tile. Each takes registers for its address.
_MOST_COMPUTED = 32  # Elements that it may make itself instead, beside a large tile of totals.
_BUSY_WARPS = 8


class WarpTile(NamedTuple):
    row_warps: int
    row_fragments: int
    column_warps: int
    column_fragments: int

    @property
    def threads(self) -> int:
        return self.row_warps * self.column_warps * WARP

    @property
    def height(self) -> int:
        return self.row_warps * self.row_fragments * ROWS

    @property
    def width(self) -> int:
        return self.column_warps * self.column_fragments * COLUMNS

    @property
    def totals(self) -> int:
        return self.row_fragments * self.column_fragments * TOTALS


@dataclass(frozen=True, eq=False)
class TensorCores(GpuContraction):
    intrinsic: MatrixIntrinsic

    def __str__(self) -> str:
        return "tensor cores"

    @cached_property
    def _itemsize(self) -> int:
        return DEPTH_BYTES // self.intrinsic.depth

    @cached_property
    def _is_copied(self) -> bool:
        """Whether the factors seem to lie in whole chunks, which the copy engine takes with no help from a thread."""
        view, chunk = self.view, VECTOR_BYTES // self._itemsize
        ends = [self.depth[-1], *([self.rows[-1], self.columns[-1]] if self._itemsize == 2 else [])]
        whole = [loop for loop in ends if isinstance(loop.var.size, int) and loop.var.size % chunk == 0]
        return len(view.operands) == 2 and all(
            access.tensor.op.constant or any(map(access.is_contiguous, whole)) for access in view.operands
        )

    @property
    def multiply_adds_per_cycle(self) -> float:
        return gpu_of(self.view.setting.target).matrix_lanes * 0.4

    def _tiles(self) -> list[Any]:
        sides = itertools.product(_WARPS, (1, 2, 4), _WARPS, (1, 2, 4, 8))
        tiles = list(itertools.starmap(WarpTile, sides))
        if self.block:
            tiles = [tile for tile in tiles if (WARP, tile.column_warps, tile.row_warps) == (*self.block[:2], 1)]
        return [tile for tile in tiles if tile.totals <= (128 if self._is_copied and not self.block else 64)]

    def _steps(self, tile: Any) -> list[int]:
        most = _MOST_CHUNKS * VECTOR_BYTES if self._is_copied else _MOST_COMPUTED * self._itemsize
        sizes = {count * self.intrinsic.depth: count * DEPTH_BYTES * (tile.height + tile.width) for count in _STEPS}
        room = self.block.room // MOST_STAGES if self.block else PORTABLE_SHARED_BYTES // 2
        return [step for step, size in sizes.items() if size <= min(most * tile.threads, room)]

    def _cycles(self, tile: Any, step: int, slices: int) -> float:
        gpu, (batch, rows, columns, depth) = gpu_of(self.view.setting.target), self._extents
        blocks = batch * ceildiv(rows, tile.height) * ceildiv(columns, tile.width) * slices
        turns, warps = ceildiv(depth // slices, step), tile.threads / WARP
        size = (tile.height + tile.width) * step * self._itemsize
        each, stages = ceildiv(blocks, gpu.processors), stages_for(size, gpu)
        room = min(REGISTERS // (tile.totals + 80) // tile.threads, gpu.shared_bytes // (stages * size))
        resident = max(1, min(each, room))

        multiplying = tile.height * tile.width * step * self._itemsize / 2 / gpu.matrix_lanes
        loaded = (tile.height * tile.column_warps + tile.width * tile.row_warps) * step * self._itemsize
        computed = 0 if self._is_copied else 8 * size / self._itemsize / gpu.lanes
        busy = max(multiplying, (loaded + size) / _SHARED_BYTES_PER_CYCLE) + computed + 8 * warps
        turn = busy / min(1, resident * warps / _BUSY_WARPS) ** 0.5
        waiting = costs.MEMORY_LATENCY / resident
        each = blocks if self.block else each
        computing = each * (turns * max(turn, waiting / (stages - 1 if self._is_copied else 1)) + 2 * waiting)
        return self._with_memory(computing, blocks * turns * size, slices)

    def _arrange(self, tile: Any, step: int, choices: Choices, knob: str) -> float:
        view, stage = self.view, self.view.stage
        self._pack_weights([*self.batch, *self.rows, *self.columns, *self.depth])
        row_block, row_warp, *rows = self._cut_for_warps(self.rows, tile.row_warps, tile.row_fragments, ROWS)
        column_block, column_warp, *columns = self._cut_for_warps(
            self.columns, tile.column_warps, tile.column_fragments, COLUMNS
        )
        self._spread_tiles(row_block, column_block)
        stage.bind(row_warp, "threadIdx.z")
        stage.bind(column_warp, "threadIdx.y")
        depth_outer, within = stage.split(fused(view, self.depth), step)
        within, steps = stage.split(within, self.intrinsic.depth)
        self._put_innermost(depth_outer, within, rows[0], columns[0], rows[1], columns[1], steps)
        stage.cache_operands(depth_outer)
        stage.tensorize(rows[1], self.intrinsic.name)
        return self._cycles(tile, step, 1)

    def _cut_for_warps(self, loops: list[Loop], warps: int, fragments: int, size: int) -> tuple[Var, ...]:
        stage = self.view.stage
        rest, inner = stage.split(fused(self.view, loops), size)
        rest, fragment = stage.split(rest, fragments)
        return *stage.split(rest, warps), fragment, inner


def on_tensor_cores(plain: GpuContraction) -> GpuContraction:
    """The same contraction on tensor cores, or as it is if they do not take its types or sizes."""
    view = plain.view
    left, right = sorted(view.nest.sources[0].args, key=lambda factor: plain.columns[-1].var in factor.vars)
    intrinsic = matrix_intrinsic_for(left, right)
    if intrinsic is None or not gpu_of(view.setting.target).matrix_lanes:
        return plain
    way = TensorCores(view, plain.rows, plain.columns, plain.may_slice, intrinsic, block=plain.block)
    return way if way.options else plain
