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
from dataclasses import dataclass, replace
from functools import cached_property

from tilewright.analysis.contraction import contractions_of
from tilewright.analysis.work import conversions_in, instructions_in
from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.cost import Cost
from tilewright.autoschedule.packing import Packer
from tilewright.autoschedule.threads import imbalance, pick_threads
from tilewright.autoschedule.tiles import Tile, TileProblem, tile_costs
from tilewright.autoschedule.view import Access, View
from tilewright.autoschedule.words import grouped_depth
from tilewright.intrinsics import Intrinsic
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Fail, Var
from tilewright.ir.rewrite import walk
from tilewright.lower.nests import Loop
from tilewright.tensor import Placeholder

_MAX_ROWS = 14
_MAX_ROW_POINTERS = 8  # Rows that are not evenly spaced each take a general register.
_WAY_BYTES = 4096  # Addresses this far apart fall in one set of the first cache.
_TILES_OFFERED = 8
_PLAUSIBLE = 1.3
_CONVERSION = 0.5  # Of a multiply-add. Other units can do it, on most processors.
_SCALAR_CONVERSION = 4  # Which also moves the number to a vector register, and spreads it there.
_FAR_APART = 128  # Bytes.
_FEW_ROWS, _BYTES_ACROSS, _STEPS_ACROSS = 6, 16384, 8  # More steps would be more streams than prefetchers follow.
_MANY_ROWS = 840  # Which tiles of most heights divide.


@dataclass(frozen=True, eq=False)
class CpuContraction:
    """A way to schedule a contraction: with vectors along one of its columns, and tiles over the `tiled` rows."""

    view: View
    vector: Loop
    tiled: list[Loop]
    panel: list[Access]
    broadcast: list[Access]

    def __str__(self) -> str:
        return f"contraction{self.view.nest.loops.index(self.vector)}"

    @cached_property
    def batch(self) -> list[Loop]:
        return [loop for loop in self.view.spatial if loop is not self.vector and loop not in self.tiled]

    @cached_property
    def interleaved(self) -> list[Loop]:
        """The batch loops whose results share cache lines, as the phases of a transposed convolution do.

        One thread runs all of such a loop, or the lines would go back and forth between cores.
        """
        near = _FAR_APART // self.view.itemsize

        def spans_little(loop: Loop) -> bool:
            stride, size = self.view.store.stride(loop), loop.var.size
            return isinstance(stride, int) and isinstance(size, int) and abs(stride) * size <= near

        return list(filter(spans_little, self.batch)) if self.tiled and self.view.is_root else []

    @cached_property
    def _stored_depth(self) -> list[Loop]:
        """The reduction loops. If the panel can be packed to match, they follow the broadcast operand's storage."""
        view, strides = self.view, [self.broadcast[0].stride(loop) for loop in self.view.reducing]
        steps = [abs(stride) for stride in strides if isinstance(stride, int) and stride]
        if len(steps) < len(strides) or not all(access.tensor.op.constant for access in self.panel):
            return view.reducing
        deepest = max(view.reducing, key=view.extent)
        return sorted(view.reducing, key=lambda loop: loop is deepest and steps[view.reducing.index(loop)] == 1)

    @cached_property
    def depth(self) -> list[Loop]:
        """The reduction loops in the order in which they run."""
        return sorted(self._stored_depth, key=lambda loop: loop is self._grouped)

    @cached_property
    def _grouped(self) -> Loop | None:
        return grouped_depth(self.view, self.vector, self.panel[0], self.broadcast[0], self._stored_depth)

    @property
    def intrinsic(self) -> Intrinsic | None:
        """The target's instruction for several steps of depth at once, if the operands can be had as it needs them."""
        return self.view.intrinsic if self._grouped else None

    @property
    def _repacked(self) -> list[Access]:
        """The broadcast operand, if the instruction needs a copy of it."""
        return [a for a in self.broadcast if self._grouped and not a.lies_in_words(self._grouped, self.group)]

    @property
    def group(self) -> int:
        """How many steps of depth one instruction takes."""
        return self.intrinsic.depth if self.intrinsic else 1

    @property
    def rows(self) -> list[Loop]:
        """The loops by which the stage can be cut into blocks."""
        return [loop for loop in self.view.spatial if loop is not self.vector]

    def _tallest_tile(self) -> int:
        """Rows that are a power of two apart share sets of the first cache. Only scratch is padded against that."""
        most = _MAX_ROWS if len(self.tiled) < 2 else _MAX_ROW_POINTERS
        ways = max(self.view.setting.target.l1_cache // _WAY_BYTES - 1, 1)  # The panel passes through another.
        for access in self.broadcast if self.tiled else ():
            stride = access.stride(self.tiled[-1])
            if isinstance(stride, int) and stride and isinstance(access.tensor.op, Placeholder):
                sets = _WAY_BYTES // math.gcd(stride * dtypes.itemsize(access.tensor.dtype), _WAY_BYTES)
                most = min(most, sets * ways)
        return most

    def _tile_problem(self) -> TileProblem:
        view, vector, target = self.view, self.vector, self.view.setting.target
        # What depends on one operand alone, such as widening it, is done once for a whole row or column of the tile.
        sides = view.nest.sources[0].args if arith.is_op(view.nest.sources[0], "mul") and not self.intrinsic else ()
        own = {
            is_vector: instructions_in(side) + (_CONVERSION if is_vector else _SCALAR_CONVERSION) * conversions_in(side)
            for side, is_vector in ((side, vector.var in side.vars) for side in sides)
        }
        own = own if len(own) == 2 and len(view.nest.sources) == 1 else {}
        arithmetic = 1 if own else max(1, instructions_in(*view.nest.sources))
        if not own and not self.intrinsic:
            own = {True: _CONVERSION * _converted(self.panel), False: _SCALAR_CONVERSION * _converted(self.broadcast)}
        arithmetic *= 2 - target.instructions.fused_multiply_add
        gathered = sum(not a.is_contiguous(vector) and view.packing_dim(a, vector) is None for a in self.panel)
        finished = [*view.epilogue, view.store]
        scattered = sum(access.uses(vector) and not access.is_contiguous(vector) for access in finished)
        is_open = not isinstance(vector.var.size, int)  # Its rows will mostly end in part of a tile.
        # Where the edge of the result depends on both the row and the lane, no tile is free of masks.
        edges = [guard.vars for guard in view.nest.guards if vector.var in guard.vars and not is_open]
        arithmetic *= 1 + any(row.var in edge for edge in edges for row in self.tiled)
        return TileProblem(
            target,
            rows=view.extent(*self.tiled),
            vectors=-(-view.extent(vector) // view.lanes) + is_open,
            depth=view.extent(*view.reducing) // self.group,
            tallest=self._tallest_tile(),
            sums=len(view.nest.sources),
            arithmetic=self.intrinsic.slots_for(target.cpu) if self.intrinsic else arithmetic,
            panel_operations=own.get(True, 0),
            broadcast_operations=own.get(False, 0),
            broadcasts=len(self.broadcast),
            panels=len(self.panel),
            panel_loads=len(self.panel) + 2 * gathered * view.lanes,
            index_checks=sum(isinstance(node, Fail) for node in walk(*view.nest.sources)),
            epilogue_operations=instructions_in(*view.nest.values) + len(finished) - scattered,
            epilogue_lanes=scattered * view.lanes,
            row_divisions=sum(not isinstance(loop.var.size, int) for loop in self.tiled[1:]),
        )

    @cached_property
    def tiles(self) -> dict[Tile, Cost]:
        """The plausible register tiles, best first, each with the cost of the whole stage."""
        view, problem = self.view, self._tile_problem()
        costs = tile_costs(problem)
        ranked = sorted((cost.cycles, tile) for tile, cost in costs.items())[:_TILES_OFFERED]
        ranked = [(cycles, tile) for cycles, tile in ranked if cycles < _PLAUSIBLE * ranked[0][0]]
        if self.serves_any_rows:
            ranked.insert(
                0, min((c.cycles, tile) for tile, c in costs.items() if self._packed(tile) == self._shared_width)
            )
        copied = [*(a for a in self.panel if not a.is_contiguous(self.vector)), *self._repacked]
        transposed = [access for access in copied if not access.tensor.op.constant]
        packing = Cost(transposed_elements=sum(view.footprint(a, view.nest.loops) for a in transposed) / view.itemsize)
        return {tile: Cost.total([(costs[tile], view.extent(*self.batch)), (packing, 1)]) for _, tile in ranked}

    @cached_property
    def _shared_width(self) -> int:
        """The vectors of a panel that suit many rows. A kernel's versions keep to it, to share their packed weights."""
        many = tile_costs(replace(self._tile_problem(), rows=_MANY_ROWS))
        return min(many, key=lambda tile: many[tile].cycles)[1]

    def _packed(self, tile: Tile) -> int:
        """The vectors in a packed panel. A single row needs more sums than one may have, so it takes several."""
        height, vectors = tile
        is_several = self.serves_any_rows and height == 1 and vectors % self._shared_width == 0
        return self._shared_width if is_several else vectors

    @property
    def serves_any_rows(self) -> bool:
        """Whether it applies weights to an open number of rows, as a kernel with several versions does."""
        is_block_of_many = bool(self.tiled) and not isinstance(self.view.stage.tensors[0].size, int)
        return (self._has_open_rows or is_block_of_many) and all(access.tensor.op.constant for access in self.panel)

    @property
    def _may_have_many_more_rows(self) -> bool:
        """Whether it is the version for the most rows, which no cache can be counted on to hold."""
        return self._has_open_rows and self.view.extent(*self.tiled) >= _MANY_ROWS

    @property
    def _has_open_rows(self) -> bool:
        return any(not isinstance(loop.var.size, int) for loop in self.tiled)

    @property
    def cost(self) -> Cost:
        return next(iter(self.tiles.values()))

    def apply(self, choices: Choices, knob: str) -> Cost:
        """Schedules the stage, and returns the cost of what was chosen."""
        view, stage, target = self.view, self.view.stage, self.view.setting.target
        height, vectors = choices.pick(f"{knob}.tile", list(self.tiles))
        width = vectors * view.lanes
        row_tiles, panels = -(-view.extent(*self.tiled) // height), -(-view.extent(self.vector) // width)
        panel_bytes = width * view.extent(*view.reducing) * max(dtypes.itemsize(a.tensor.dtype) for a in self.panel)
        all_panels_fit = panel_bytes * panels <= target.l2_cache // 2
        threaded = pick_threads(view, self.cost, choices, knob)
        blocks = self._row_blocks(height, row_tiles, panels, all_panels_fit, threaded)
        block = choices.pick(f"{knob}.block", sorted(blocks, key=lambda size: blocks[size].cycles))
        # Whichever is not outermost is read again and again, and had better be the one that some cache holds.
        rows_bytes = sum(view.footprint(a, view.nest.loops) for a in self.broadcast)
        by_rows = all_panels_fit or rows_bytes > target.l3_cache / 4 or self._may_have_many_more_rows
        rows_first = choices.pick(f"{knob}.rows_first", [by_rows, not by_rows] if block and panels > 1 else [True])

        batch, depth = [loop.axis for loop in self.batch], [loop.axis for loop in self.depth]
        view.arrange(*batch, *(loop.axis for loop in self.tiled), self.vector.axis, *depth)
        panel, lanes = stage.split(self.vector.axis, width)
        phases = [loop.axis for loop in self.interleaved]
        batch = [axis for axis in batch if axis not in set(phases)]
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
        across = row_tiles == 1 and self._could_go_across(panels) and choices.pick(f"{knob}.across", [True, False])
        if across:
            share = -(-panels // view.setting.threads) if threaded else panels
            outer[-1], panel = stage.split(panel, min(share, _BYTES_ACROSS // (width * view.itemsize)))
            middle, parts = [panel, *middle], -(-outermost * self.group // _STEPS_ACROSS)
        if parts > 1:
            depth_block, depth[0] = stage.split(depth[0], -(-outermost // parts))
            middle.insert(0, depth_block)
        if len(depth) > 1 or (outermost % parts == 0 and isinstance(self.depth[0].var.size, int)):
            self._unroll_depth(depth, choices, knob)
        view.arrange(*outer, *phases, *middle, *depth, *tile)
        if self.intrinsic:
            stage.tensorize(lanes)
        if threaded:
            outer = [stage.fuse(*outer)]
            stage.parallel(outer[0])

        packer = Packer(view, self.vector, self.depth, self.group, choices, knob)
        for access in self.broadcast:
            if access in self._repacked:
                packer.store_depth_last(access, self.depth[-1])
            elif not self.intrinsic:
                packer.transpose(access, panels)
        panel_loop = panel if across else middle[0] if parts > 1 else [*outer, *phases][-1]
        for access in self.panel:
            source = packer.pack(access, self._packed((height, vectors)) * view.lanes, row_tiles)
            if source is access.tensor:
                continue
            if not source.op.constant and packer.is_late(access, height * (block or 0)):
                stage.schedule[source].compute_at(stage, panel_loop)
            elif choices.pick(f"{knob}.prefetch", [True, False]):
                stage.prefetch(source, panel_loop)
        cost = self.tiles[height, vectors]
        return cost + blocks[block] * cost.nominal if view.is_root else cost

    def _row_blocks(
        self, height: int, row_tiles: int, panels: int, all_panels_fit: bool, threaded: bool
    ) -> dict[int | None, Cost]:
        """The likely numbers of row tiles in a block, None for all, and what each adds to a cycle of the stage."""
        view, threads = self.view, self.view.setting.threads
        row_bytes = sum(
            view.footprint(a, [self.vector, *view.reducing]) for a in (*self.broadcast, *view.epilogue, view.store)
        )
        cached = max(1, view.setting.target.l2_cache // 8 // (height * row_bytes))
        others = panels * view.extent(*self.batch) // view.extent(*self.interleaved)

        def loss(size: int) -> Cost:
            tasks = others * -(-row_tiles // size)
            waiting = Cost(idle_threads=imbalance(tasks, threads) - 1, last_task=1 / tasks) if threaded else Cost()
            # Small panels stay in cache, so the rows should too; large ones are fetched again for each block.
            if all_panels_fit and panels > 1:
                return waiting + Cost(misfit_rows=max(size / cached, cached / size) ** 0.5 - 1)
            return waiting + Cost(panel_refetches=1 / size - 1 / largest)

        sizes = {-(-row_tiles // count) for count in (2, 3, 4, 6, 8, 16, 32, 64)} | {1, 2, 4, 8, 16}
        options: list[int | None] = [None, *sorted(size for size in sizes if size < row_tiles)]
        if self._may_have_many_more_rows or (self._has_open_rows and threaded and others < 4):
            options = [4, 16, 64] if len(options) == 1 else options[1:]  # There may be many more rows than expected.
        largest = max(size or row_tiles for size in options)
        return {size: loss(size or row_tiles) for size in options}

    def _depth_parts(self, panel_bytes: int, outermost: int) -> list[int]:
        """The numbers of blocks that the depth could be cut into, best first."""
        view, target = self.view, self.view.setting.target
        in_l1 = min(outermost, -(-panel_bytes * 2 // target.l1_cache))
        if len(self.depth) == 1 and any(map(self._is_read_across, self.broadcast)):
            # Each step is on a cache line of its own, which the next tiles want too while it is in the first cache.
            return [in_l1 if in_l1 > 2 else 1, 1, -(-in_l1 // 2), in_l1]
        if not isinstance(self.depth[0].var.size, int) or view.range_vars:
            return [1]
        # The panel shares the cache with the next one, which is being prefetched.
        needed = -(-panel_bytes * 3 // target.l2_cache)
        return [
            min(parts, outermost) for parts in (needed, 1, 2 * needed, -(-panel_bytes * 3 // (2 * target.l1_cache)))
        ]

    def _could_go_across(self, panels: int) -> bool:
        """Whether few rows meet a large matrix whose panels lie side by side, so that a panel's steps are far apart.

        A few steps are then taken across many panels before the next few, which reads the matrix in order.
        """
        view, (access, *others) = self.view, self.panel
        is_ragged = any(loop.var in view.range_vars for loop in view.spatial)
        if others or len(self.depth) > 1 or is_ragged or not view.is_root or self._has_open_rows:
            return False
        is_long = panels >= 4 and view.extent(*self.depth) >= 8 * _STEPS_ACROSS
        is_streamed = not access.tensor.op.constant and access.is_contiguous(self.vector) and view.exceeds_cache(access)
        return is_long and is_streamed and view.extent(*self.tiled) <= _FEW_ROWS

    def _is_read_across(self, access: Access) -> bool:
        """Whether an operand's rows are few and side by side, and its steps of depth far apart."""
        view, stride = self.view, access.stride(self.depth[-1])
        far_apart = stride is not None and view.setting.typical(stride) * view.itemsize >= _FAR_APART
        return far_apart and any(map(access.is_contiguous, self.tiled)) and view.extent(*self.tiled) <= _MANY_ROWS // 3

    @property
    def _slides_along_tile(self) -> bool:
        """Whether the next step of depth reads what the next row does. Unrolled, LLVM would keep it and spill sums."""
        tap, row = self.depth[-1].var, self.tiled[-1].var if self.tiled else None
        return any({tap, row} <= index.vars for access in self.broadcast for index in access.indices)

    def _unroll_depth(self, depth: list[Var], choices: Choices, knob: str) -> None:
        stage, extent = self.view.stage, depth[-1].size
        if not isinstance(extent, int):
            return
        if extent <= 4:
            if not self._slides_along_tile or choices.pick(f"{knob}.unroll_taps", [False, True]):
                stage.unroll(depth[-1])
        elif (factor := choices.pick(f"{knob}.unroll", [n for n in (1, 4, 2) if extent % n == 0])) > 1:
            depth[-1:] = stage.split(depth[-1], factor)
            stage.unroll(depth[-1])


def _converted(operands: list[Access]) -> int:
    """How many of them are stored in a narrower type than sums are made in."""
    return sum(dtypes.itemsize(access.tensor.dtype) < 4 for access in operands)


def contractions(view: View) -> list[CpuContraction]:
    """The rule: a way for each loop that vectors could run along. One that a sum's range depends on stays outside."""
    if not view.reducing or view.table_vars:
        return []
    loops = {loop.var: loop for loop in view.spatial if loop.var not in view.range_vars}
    return [
        CpuContraction(view, loops[found.column], [loops[row] for row in found.rows], found.right, found.left)
        for found in contractions_of(list(loops), view.operands)
    ]
