"""The rule for matrix products, convolutions and whatever else has their structure.

Along the *vector* loop some operands vary (the panel) and the others are broadcast. Along the *row*
loops it is the other way round. So a tile of rows by vectors reuses every load:

    for batch, row block, panel:             in parallel
      for depth block:                       if a whole panel would not stay in cache
        for row tile:
          for depth:  tile[rows, vectors] += broadcast[rows] * panel[vectors]
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from tilewright import intrinsics
from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.packing import Packer
from tilewright.autoschedule.threads import imbalance, wants_threads
from tilewright.autoschedule.view import Access, View
from tilewright.intrinsics import Intrinsic
from tilewright.ir import arith
from tilewright.ir.expr import Fail, Var
from tilewright.ir.rewrite import walk
from tilewright.lower.nests import Loop
from tilewright.tensor.reductions import is_sum

_MAX_ROWS = 14
_MAX_VECTORS = 8
_MAX_ROW_POINTERS = 8  # Rows that are not evenly spaced each take a general register.
_FMA_LATENCY = 4
_LOADS_PER_CYCLE = 2
_L2_BYTES_PER_CYCLE = 32
_TILE_OVERHEAD = 24  # Cycles to enter and leave a tile's loop.
_TILES_OFFERED = 8


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """(size, count) of the full tiles and of the tail."""
    return [(part, count) for part, count in ((size, extent // size), (extent % size, 1)) if part and count]


@dataclass(frozen=True, eq=False)
class Contraction:
    view: View
    vector: Loop
    panel: list[Access]
    broadcast: list[Access]

    def __str__(self) -> str:
        return f"contraction{self.view.nest.loops.index(self.vector)}"

    @cached_property
    def tiled(self) -> list[Loop]:
        others = [
            loop for loop in self.view.spatial if loop is not self.vector and loop.var not in self.view.range_vars
        ]
        return [loop for loop in others if not any(access.uses(loop) for access in self.panel)]

    @cached_property
    def batch(self) -> list[Loop]:
        return [loop for loop in self.view.spatial if loop is not self.vector and loop not in self.tiled]

    @cached_property
    def depth(self) -> list[Loop]:
        """The reduction loops. If the panel can be packed to match, they follow the broadcast operand's storage."""
        view, strides = self.view, [self.broadcast[0].stride(loop) for loop in self.view.reducing]
        steps = [abs(stride) for stride in strides if isinstance(stride, int) and stride]
        if len(steps) < len(strides) or not all(access.tensor.op.constant for access in self.panel):
            return view.reducing
        deepest = max(view.reducing, key=view.extent)
        return sorted(view.reducing, key=lambda loop: loop is deepest and steps[view.reducing.index(loop)] == 1)

    @cached_property
    def intrinsic(self) -> Intrinsic | None:
        """The target's instruction for several steps of depth at once, if the operands can be had as it needs them."""
        view, last, reduction = self.view, self.depth[-1], self.view.nest.reduction
        if reduction is None or not is_sum(reduction.reducer) or len(view.operands) != 2:
            return None
        found = intrinsics.fastest(view.nest.sources[0], view.lanes, view.setting.target)
        if found is None or not isinstance(last.var.size, int) or last.var.size % found.depth:
            return None
        (panel,), (broadcast,) = self.panel, self.broadcast
        adjacent = broadcast.is_contiguous(last) and arith.same((broadcast.offset - last.var) % found.depth, 0)
        dims = view.packing_dim(panel, self.vector), view.packing_dim(panel, last)
        return found if adjacent and None not in dims and len(set(dims)) == 2 else None

    @property
    def group(self) -> int:
        """How many steps of depth one instruction takes."""
        return self.intrinsic.depth if self.intrinsic else 1

    @property
    def rows(self) -> list[Loop]:
        """The loops by which the stage can be cut into blocks."""
        return [loop for loop in self.view.spatial if loop is not self.vector]

    @cached_property
    def tiles(self) -> list[tuple[float, tuple[int, int]]]:
        """The cycles of the whole stage with each (rows, vectors) that fits the registers, best first."""
        view, target = self.view, self.view.setting.target
        rows, depth = view.extent(*self.tiled), view.extent(*view.reducing) // self.group
        vectors = -(-view.extent(self.vector) // view.lanes)
        arithmetic = max(1, instructions_in(*view.nest.sources)) * (2 - target.instructions.fused_multiply_add)
        if self.intrinsic:
            arithmetic = math.ceil(self.intrinsic.slots)
        gathered = sum(
            not access.is_contiguous(self.vector) and view.packing_dim(access, self.vector) is None
            for access in self.panel
        )
        finish = 1 + instructions_in(*view.nest.values) / 2 + sum(
            0.5 if access.is_contiguous(self.vector) or not access.uses(self.vector) else view.lanes
            for access in (*view.epilogue, view.store)
        )  # fmt: skip

        checks = sum(isinstance(node, Fail) for node in walk(*view.nest.sources))  # Of indices that come from data.

        def tile_cycles(height: int, width: int) -> float:
            loads = height * len(self.broadcast) + width * (len(self.panel) + 2 * gathered * view.lanes)
            streamed = width * target.instructions.vector_bytes
            from_l2 = streamed / _L2_BYTES_PER_CYCLE if streamed * depth > target.l1_cache / 2 or rows == 1 else 0
            step = max(
                height * width * arithmetic / target.vector_units, loads / _LOADS_PER_CYCLE, from_l2, _FMA_LATENCY
            )
            return depth * (step + 0.04 * loads + 0.2 + checks) + height * width * finish + _TILE_OVERHEAD

        tallest = _MAX_ROWS if len(self.tiled) < 2 else _MAX_ROW_POINTERS
        spare = arithmetic  # A broadcast value, and temporaries.
        found = []
        for width in range(1, min(vectors, _MAX_VECTORS) + 1):
            for height in range(1, min(rows, tallest) + 1):
                live = height * width * len(view.nest.sources) + (width * len(self.panel) if height > 1 else 1) + spare
                if live <= target.instructions.registers or height == width == 1:
                    cycles = sum(
                        m * n * tile_cycles(h, w) for h, m in _pieces(rows, height) for w, n in _pieces(vectors, width)
                    )
                    # With no register to spare, LLVM now and then spills inside the loop.
                    cycles *= 1.05 if target.instructions.registers - live < target.instructions.registers // 16 else 1
                    found.append((cycles * view.extent(*self.batch), (height, width)))
        return sorted(found)

    @property
    def cycles(self) -> float:
        view = self.view
        transposed = [a for a in self.panel if not a.is_contiguous(self.vector) and not a.tensor.op.constant]
        return self.tiles[0][0] + sum(view.footprint(a, view.nest.loops) / view.itemsize for a in transposed)

    def apply(self, choices: Choices, knob: str) -> None:
        view, stage, target = self.view, self.view.stage, self.view.setting.target
        close = [tile for cycles, tile in self.tiles[:_TILES_OFFERED] if cycles < 1.3 * self.tiles[0][0]]
        height, vectors = choices.pick(f"{knob}.tile", close)
        width = vectors * view.lanes
        row_tiles, panels = -(-view.extent(*self.tiled) // height), -(-view.extent(self.vector) // width)
        panel_bytes = width * view.itemsize * view.extent(*view.reducing) // self.group
        all_panels_fit = panel_bytes * panels <= target.l2_cache // 2
        threaded = wants_threads(view, self.cycles)
        block = self._pick_block(choices, knob, height, row_tiles, panels, all_panels_fit, threaded)
        # Whichever is not outermost is read again and again, and had better be the one that some cache holds.
        by_rows = (
            all_panels_fit or sum(view.footprint(a, view.nest.loops) for a in self.broadcast) > target.l3_cache / 4
        )
        rows_first = choices.pick(f"{knob}.rows_first", [by_rows, not by_rows] if block and panels > 1 else [True])

        batch, depth = [loop.axis for loop in self.batch], [loop.axis for loop in self.depth]
        view.arrange(*batch, *(loop.axis for loop in self.tiled), self.vector.axis, *depth)
        panel, lanes = stage.split(self.vector.axis, width)
        outer, middle, tile = [*batch, panel], [], [lanes]
        if self.tiled:
            row_tile, row = stage.split(stage.fuse(*(loop.axis for loop in self.tiled)), height)
            if block:
                row_block, row_tile = stage.split(row_tile, block)
                outer.insert(len(batch) if rows_first else len(outer), row_block)
            middle, tile = [row_tile], [row, lanes]
            stage.unroll(row)
        if self.intrinsic:
            depth[-1], within = stage.split(depth[-1], self.group)
            tile.append(within)
        else:
            stage.vectorize(lanes)

        outermost = view.setting.typical(depth[0].size)
        parts = choices.pick(f"{knob}.depth_parts", self._depth_parts(panel_bytes, outermost) if row_tiles > 1 else [1])
        if parts > 1:
            depth_block, depth[0] = stage.split(depth[0], -(-outermost // parts))
            middle.insert(0, depth_block)
        if len(depth) > 1 or outermost % parts == 0:
            self._unroll_depth(depth, choices, knob)
        view.arrange(*outer, *middle, *depth, *tile)
        if self.intrinsic:
            stage.tensorize(lanes)
        if threaded:
            outer = [stage.fuse(*outer)]
            stage.parallel(outer[0])

        packer = Packer(view, self.vector, self.depth, self.group, choices, knob)
        for access in self.broadcast:
            packer.transpose(access, panels)
        panel_loop = middle[0] if parts > 1 else outer[-1]
        for access in self.panel:
            source = packer.pack(access, width, row_tiles)
            if source is access.tensor:
                continue
            if not source.op.constant and packer.is_late(access, height * (block or 0)):
                stage.schedule[source].compute_at(stage, panel_loop)
            elif choices.pick(f"{knob}.prefetch", [True, False]):
                stage.prefetch(source, panel_loop)

    def _pick_block(
        self,
        choices: Choices,
        knob: str,
        height: int,
        row_tiles: int,
        panels: int,
        all_panels_fit: bool,
        threaded: bool,
    ) -> int | None:
        """The row tiles in a block, or None for all of them."""
        view, threads = self.view, self.view.setting.threads
        row_bytes = sum(
            view.footprint(a, [self.vector, *view.reducing]) for a in (*self.broadcast, *view.epilogue, view.store)
        )
        cached = max(1, view.setting.target.l2_cache // 8 // (height * row_bytes))
        others = panels * view.extent(*self.batch)

        def badness(block: int | None) -> float:
            size = block or row_tiles
            tasks = others * -(-row_tiles // size)
            waiting = (imbalance(tasks, threads) - 1 + 0.5 / tasks) if threaded else 0
            # Small panels stay in cache, so the rows should too; large ones are fetched again for each block.
            traffic = 0.02 * max(size / cached, cached / size) ** 0.5 if all_panels_fit and panels > 1 else 0.25 / size
            return waiting + traffic

        sizes = {-(-row_tiles // count) for count in (2, 3, 4, 6, 8, 16, 32, 64)} | {1, 2, 4, 8, 16}
        symbolic_rows = any(not isinstance(loop.var.size, int) for loop in self.tiled)
        options: list[int | None] = [None, *sorted(size for size in sizes if size < row_tiles)]
        if symbolic_rows and threaded and others < 4:
            options = [4, 16, 64] if len(options) == 1 else options[1:]  # There may be many more rows than expected.
        return choices.pick(f"{knob}.block", sorted(options, key=badness)) if self.tiled else None

    def _depth_parts(self, panel_bytes: int, outermost: int) -> list[int]:
        view, target = self.view, self.view.setting.target
        if not isinstance(self.depth[0].var.size, int) or view.range_vars:
            return [1]
        # The panel shares the cache with the next one, which is being prefetched.
        needed = -(-panel_bytes * 3 // target.l2_cache)
        return [
            min(parts, outermost) for parts in (needed, 1, 2 * needed, -(-panel_bytes * 3 // (2 * target.l1_cache)))
        ]

    def _unroll_depth(self, depth: list[Var], choices: Choices, knob: str) -> None:
        stage, extent = self.view.stage, depth[-1].size
        if not isinstance(extent, int):
            return
        if extent <= 4:
            stage.unroll(depth[-1])
        elif (factor := choices.pick(f"{knob}.unroll", [n for n in (1, 4, 2) if extent % n == 0])) > 1:
            depth[-1:] = stage.split(depth[-1], factor)
            stage.unroll(depth[-1])


def contractions(view: View) -> list[Contraction]:
    found = []
    for vector in reversed(view.spatial) if view.reducing and not view.table_vars else ():
        panel = [access for access in view.operands if access.uses(vector)]
        broadcast = [access for access in view.operands if not access.uses(vector)]
        if panel and broadcast and vector.var not in view.range_vars:
            found.append(Contraction(view, vector, panel, broadcast))
    return found
