"""The rule for any stage: vectorize the cheapest loop, and tile reductions for registers.

It covers elementwise stages, transposes, stencils, row reductions and transforms by constant tables.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.cost import Cost
from tilewright.autoschedule.stencils import tile_shapes, tiled_row
from tilewright.autoschedule.threads import ENOUGH_TASKS, WORTH_THREADS, parallelise_outer, wants_threads
from tilewright.autoschedule.view import Access, View
from tilewright.autoschedule.words import has_words_in_lanes, word_in_lanes
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Size, Var
from tilewright.ir.rewrite import loads
from tilewright.lower.nests import Loop
from tilewright.schedule import Stage
from tilewright.tensor import Compute
from tilewright.tensor.reductions import is_sum

_MAX_TABLE_EXTENT = 12
_MAX_STATEMENTS = 128  # In the unrolled body of a reduction.
_MAX_TABLE_STATEMENTS = 1024  # Many of which fold away.
_CHUNK = 1024  # Elements of a long row that a thread takes at a time.
_LONG_ROW = 512
_MAX_INTERLEAVED = 4  # Rows.
_LONG_SUM, _PART = 4096, 512  # Terms that one accumulator may take, and that it takes of a longer sum.
_OPEN_TERMS = 128  # The least that an open size counts for, so that a sum over two of them is long.


@dataclass(frozen=True, eq=False)
class Elementwise:
    """A way to schedule a stage: with vectors along one loop, or with none."""

    view: View
    vector: Loop | None

    def __str__(self) -> str:
        return f"elementwise{self.view.nest.loops.index(self.vector)}" if self.vector else "scalar"

    @cached_property
    def repacked(self) -> dict[Access, int]:
        """The weights that will be stored anew for the vector loop, and the dimension that goes last."""
        view, vector = self.view, self.vector
        weights = [
            a
            for a in (*view.operands, *view.epilogue)
            if a.tensor.op.constant and vector and not a.is_contiguous(vector)
            if not (self._word and a in view.operands)
        ]
        return {a: dim for a in weights if vector and (dim := view.packing_dim(a, vector)) is not None}

    @cached_property
    def cost(self) -> Cost:
        view, vector = self.view, self.vector
        across = vector if vector and not vector.reduces else None
        finished, width = [*view.epilogue, view.store], self._filled_lanes(across)
        by_squares = [access for access in finished if self._transposed and access.is_contiguous(self._transposed)]
        scattered, shuffled = (self._count_scattered(accesses, across) for accesses in (finished, by_squares))
        each = Cost(
            accesses=len(finished) / width,
            instructions=(instructions_in(*view.nest.values) + 1) / width,
            scattered_elements=scattered - shuffled,
            shuffled_elements=0 if self._interleaved else shuffled,
            lane_merges=bool(vector and vector.reduces),
        )
        if view.nest.reduction is not None:
            each += self._step_cost() * view.extent(*view.reducing)
        return each * view.extent(*view.spatial)

    def _step_cost(self) -> Cost:
        """The cost of one term of the reduction."""
        view, width = self.view, self._filled_lanes(self.vector)
        if self._word:
            assert view.intrinsic is not None
            step = Cost(reduction_accesses=1, reduction_instructions=view.intrinsic.slots)
            return step * (1 / width / view.intrinsic.depth)
        paired = [a for a in view.operands if self.vector and a.has_stride(self.vector, 2) and a not in self.repacked]
        step = Cost(
            reduction_accesses=(len(view.operands) + 3 * len(paired)) / width,  # Two loads and two shuffles.
            reduction_instructions=instructions_in(*view.nest.sources) / width,
            scattered_elements=self._count_scattered(view.operands, self.vector) - len(paired),
        )
        if view.table_vars:
            ragged = width < view.lanes
            return Cost(table_steps=step.nominal, ragged_table_steps=step.nominal * ragged)
        return step if self.vector else step + Cost(scalar_sums=step.nominal)

    @cached_property
    def _word(self) -> Loop | None:
        return word_in_lanes(self.view, self.vector) if self.vector else None

    def _filled_lanes(self, loop: Loop | None) -> float:
        """The average number of elements in a vector along `loop`."""
        return self.view.extent(loop) / -(-self.view.extent(loop) // self.view.lanes) if loop else 1

    def _count_scattered(self, accesses: list[Access], loop: Loop | None) -> int:
        return sum(access.is_scattered(loop) for access in accesses if access not in self.repacked) if loop else 0

    @property
    def unrolled(self) -> list[Loop]:
        """The loops that index constant tables, here or in a producer that stays in registers."""
        view = self.view
        needed = set(view.table_vars)
        for producer in register_producers(view.stage):
            dims = _table_dims(producer)
            for access in view.operands:
                if access.tensor in producer.tensors:
                    needed.update(var for dim in dims for var in access.indices[dim].vars)
        loops = [loop for loop in view.spatial if loop.var in needed and loop is not self.vector and _is_short(loop)]
        fits = view.extent(*loops, *view.reducing) <= _MAX_TABLE_STATEMENTS and all(map(_is_short, view.reducing))
        return loops if fits and view.range_vars.isdisjoint(needed) else []

    @property
    def rows(self) -> list[Loop]:
        """The loops by which the stage can be cut into blocks."""
        inner = [self.vector, *self.unrolled]
        return [loop for loop in self.view.spatial if loop not in inner]

    @cached_property
    def _strided(self) -> list[Access]:
        """The loads and stores outside any reduction that move with the vector loop, but not element by element."""
        view, vector = self.view, self.vector
        return [a for a in (*view.epilogue, view.store) if vector and a.uses(vector) and not a.is_contiguous(vector)]

    @cached_property
    def _transposed(self) -> Loop | None:
        """If the stage is a transpose, the loop along which its other side is contiguous."""
        strided = [] if self.view.reducing else [access for access in self._strided if access not in self.repacked]
        return next((loop for access in strided for loop in self.rows if access.is_contiguous(loop)), None)

    @cached_property
    def _interleaved(self) -> Loop | None:
        """If the stage weaves a few rows together, as packing for an instruction does, the loop over them."""
        view, stride = self.view, self.vector and self.view.store.stride(self.vector)
        if view.reducing or not isinstance(stride, int) or not 1 < stride <= _MAX_INTERLEAVED:
            return None
        if not all(self.vector and access.has_stride(self.vector, stride) for access in self._strided):
            return None
        rows = (loop for loop in self.rows if view.store.is_contiguous(loop) and arith.same(loop.var.size, stride))
        return next(rows, None)

    def apply(self, choices: Choices, knob: str) -> Cost:
        """Schedules the stage, and returns its cost."""
        view, vector, cost = self.view, self.vector, self.cost
        for access, last in self.repacked.items():
            order = sorted(range(access.tensor.ndim), key=lambda dim: dim == last)
            view.stage.schedule.pack(access.tensor, order, view.stage.tensors[0])
        if self._sum_in_parts(choices, knob):
            return cost
        if vector and vector.reduces:
            self._along_reduction(vector, choices, knob)
        elif vector and self.unrolled:
            self._by_tables(vector)
        elif vector and view.reducing:
            self._reduce_across(vector, choices, knob)
        elif vector:
            self._map(vector)
        else:
            self._finish([loop.axis for loop in view.spatial], [loop.axis for loop in view.reducing])
        return cost

    @cached_property
    def _has_fixed_range(self) -> bool:
        """Whether every result reduces over the same range."""
        spatial = [loop.var for loop in self.view.spatial]
        return not any(bound.reads or not bound.vars.isdisjoint(spatial) for bound in self.view.nest.ranges)

    def _sum_in_parts(self, choices: Choices, knob: str) -> bool:
        """Cuts a long sum of floats into short ones, since its rounding grows with the terms that are added in turn."""
        view, stage, reduction = self.view, self.view.stage, self.view.nest.reduction
        if reduction is None or not is_sum(reduction.reducer) or not dtypes.is_float(view.nest.sources[0].dtype):
            return False
        terms = {
            loop: max(view.extent(loop), 0 if isinstance(loop.var.size, int) else _OPEN_TERMS)
            for loop in view.reducing
            if loop is not self.vector
        }
        has_weights = any(access.tensor.op.constant for access in view.operands)
        if math.prod(terms.values()) <= _LONG_SUM or has_weights or not view.is_root or not self._has_fixed_range:
            return False
        longest = max(terms, key=terms.__getitem__)
        part = longest.axis
        if (extent := terms[longest]) > _PART:
            even = (size for size in range(_PART, _PART // 4, -1) if extent % size == 0)
            part, _ = stage.split(part, next(even, _PART))
        stage.schedule.rfactor(stage.tensors[0], part)
        min(elementwise_ways(view.again()), key=lambda way: way.cost.cycles).apply(choices, f"{knob}.parts")
        return True

    def _finish(self, outer: list[Var], inner: list[Var]) -> list[Var]:
        self.view.arrange(*outer, *inner)
        return parallelise_outer(self.view, outer) if wants_threads(self.view, self.cost) else outer

    def _map(self, vector: Loop) -> None:
        view, stage = self.view, self.view.stage
        rows = self.rows
        transposed = self._interleaved or self._transposed
        long_and_few = view.extent(vector) > 4 * _CHUNK and view.extent(*rows) < ENOUGH_TASKS
        outer, inner = [loop.axis for loop in rows if loop is not transposed], [vector.axis]
        if self._interleaved:
            vector_outer, lanes = stage.split(vector.axis, view.lanes)
            outer, inner = [*outer, vector_outer], [self._interleaved.axis, lanes]
            stage.unroll(inner[0])
        elif transposed is not None:  # A transpose goes by squares, so that both sides use whole cache lines.
            transposed_outer, transposed_inner = stage.split(transposed.axis, 64 // view.itemsize)
            vector_outer, lanes = stage.split(vector.axis, view.lanes)
            outer, inner = [*outer, transposed_outer, vector_outer], [transposed_inner, lanes]
            if view.store not in self._strided and instructions_in(*view.nest.values) <= 8:
                inner[:1] = stage.split(transposed_inner, 4)  # Four neighbours share their loads and shuffles.
                stage.unroll(inner[1])
        elif view.is_root and (long_and_few or not rows):
            chunk, rest = stage.split(vector.axis, _CHUNK)
            outer, inner = [*outer, chunk], [rest]
        stage.vectorize(inner[-1])
        self._finish(outer, inner)

    def _by_tables(self, vector: Loop) -> None:
        """Schedules a transform by tables. Everything short is unrolled, so that their entries become constants."""
        view, stage = self.view, self.view.stage
        short = self.unrolled
        if stage.attachment and stage in register_producers(stage.attachment[0]):
            whole = [loop for loop in view.spatial if loop is not vector and _is_short(loop)]
            short = whole if view.extent(*whole, *view.reducing) <= _MAX_TABLE_STATEMENTS else short
        around = [loop.axis for loop in short if loop.var not in view.table_vars]
        within = [*(loop.axis for loop in view.reducing), *(loop.axis for loop in short if loop.var in view.table_vars)]
        vector_outer, lanes = stage.split(vector.axis, view.lanes)
        for axis in (*around, *within):
            stage.unroll(axis)
        stage.vectorize(lanes)
        rows = [loop.axis for loop in self.rows if loop not in short]
        outer = self._finish([*rows, vector_outer], [*around, *within, lanes])
        for producer in register_producers(stage):
            producer.compute_at(stage, outer[-1])

    def _reduce_across(self, vector: Loop, choices: Choices, knob: str) -> None:
        """Schedules a reduction by tiles of several vectors, or of neighbouring rows, which share a window's loads."""
        view, stage, rows = self.view, self.view.stage, self.rows
        vectors = -(-view.extent(vector) // view.lanes)
        row = tiled_row(view, rows, vectors, choices, knob)
        shapes = tile_shapes(view, row, vectors)
        looked_up = [access for access in view.operands if access.offset.reads and access.is_contiguous(vector)]
        if looked_up:
            shapes.sort(key=lambda shape: (-shape[1], shape[0]))  # A row that is looked up had better be read whole.
        height, count = choices.pick(f"{knob}.tile", shapes)

        vector_outer, lanes = stage.split(vector.axis, count * view.lanes)
        steps = {loop.axis: loop.var.size for loop in view.reducing if loop is not self._word}
        outer, tile = [*(loop.axis for loop in rows), vector_outer], [lanes]
        if self._word:
            *words, within = self._split_words(self._word, vector)
            # A window's taps come last, since neighbours in the tile share their shuffles.
            steps = {word: word.size for word in words} | steps
            tile.append(within)
        if row is not None and height > 1:
            outer[rows.index(row)], row_inner = stage.split(row.axis, height)
            stage.unroll(row_inner)
            tile.insert(0, row_inner)
        statements = height * count * max(1, instructions_in(*view.nest.sources) // 2)
        for axis, size in reversed(steps.items()):
            statements *= view.setting.typical(size)
            if not _is_few(size) or statements > _MAX_STATEMENTS:
                break
            stage.unroll(axis)
        self._finish(outer, [*steps, *tile])
        (stage.tensorize if self._word else stage.vectorize)(lanes)
        for access in looked_up if view.is_root and rows and not view.range_vars else ():
            # The processor cannot foresee these reads, so those of the next row are asked for during this one.
            is_large = view.exceeds_cache(access)
            if choices.pick(f"{knob}.look_ahead", [is_large, not is_large]):
                stage.prefetch(access.tensor, next(loop for loop in stage.loops if loop.hi > 0))

    def _split_words(self, depth: Loop, vector: Loop) -> Sequence[Var]:
        """Packs the weights in words. Returns the loop over those, unless there is only one, and that within one."""
        view, stage = self.view, self.view.stage
        assert view.intrinsic is not None
        group = view.intrinsic.depth
        for access in (a for a in view.operands if not has_words_in_lanes(a, vector, depth, group)):
            lanes, deep = view.packing_dim(access, vector), view.packing_dim(access, depth)
            order = sorted(range(access.tensor.ndim), key=lambda dim: (dim == lanes, dim == deep))
            stage.schedule.pack(access.tensor, [*order, (deep, group)], stage.tensors[0])
        return [depth.axis] if arith.same(depth.var.size, group) else stage.split(depth.axis, group)

    def _along_reduction(self, vector: Loop, choices: Choices, knob: str) -> None:
        view, stage = self.view, self.view.stage
        others = [loop.axis for loop in view.reducing if loop is not vector]
        few_rows = all(isinstance(loop.var.size, int) for loop in view.spatial) and view.extent(*view.spatial) < 8
        fixed_range = self._has_fixed_range
        if view.is_root and few_rows and fixed_range and self.cost.nominal > 4 * WORTH_THREADS:
            # Too few rows to share out, so the reduction itself is cut into parts.
            longest = max(view.reducing, key=view.extent)
            extent = view.extent(longest)
            even = (count for count in range(ENOUGH_TASKS, 2 * ENOUGH_TASKS) if extent % count == 0)
            part, _ = stage.split(longest.axis, nparts=next(even, min(ENOUGH_TASKS, extent)))
            stage.schedule.rfactor(stage.tensors[0], part)
            return
        outer, steps, tile = [loop.axis for loop in view.spatial], [vector.axis], []
        if view.is_root and fixed_range and outer and not view.table_vars and view.extent(vector) >= _LONG_ROW:
            # Several rows at once share the operands that they have in common, and keep more reads in flight.
            heights = [n for n in (4, 2, 1) if n <= view.extent(view.spatial[-1]) and n * len(view.nest.sources) <= 4]
            light = instructions_in(*view.nest.sources) <= 4
            if (height := choices.pick(f"{knob}.rows", (heights or [1]) if light else [1])) > 1:
                outer[-1], row = stage.split(outer[-1], height)
                stage.unroll(row)
                tile = [row]
                # Hardware prefetchers keep up best with rows from memory if each advances by one vector at a time.
                streams = height == 4 and any(map(view.exceeds_cache, view.operands))
                if choices.pick(f"{knob}.one_vector", [streams, not streams]):
                    steps = list(stage.split(vector.axis, view.lanes))
        stage.vectorize(steps[-1])
        self._finish(outer, [*others, *steps, *tile])


def elementwise_ways(view: View) -> list[Elementwise]:
    """The rule: a way for each loop that vectors could run along, and one with no vectors."""
    loops = [loop for loop in (*view.spatial, *view.reducing) if loop.var not in view.range_vars]
    long = [loop for loop in loops if not (loop.var in view.table_vars and _is_short(loop))]
    return [Elementwise(view, loop) for loop in reversed(long or loops)] + [Elementwise(view, None)]


def _is_short(loop: Loop) -> bool:
    return _is_few(loop.var.size)


def _is_few(size: Size) -> bool:
    return isinstance(size, int) and size <= _MAX_TABLE_EXTENT


def _table_dims(stage: Stage) -> list[int]:
    """The axes along which a reduction multiplies by a constant table."""
    if not isinstance(stage.op, Compute) or stage.op.reduction is None:
        return []
    reads = [read for read in loads(*stage.schedule.body_of(stage)) if read.buffer.table is not None]
    return [dim for dim, axis in enumerate(stage.op.axis) if any(axis in read.vars for read in reads)]


def register_producers(stage: Stage) -> list[Stage]:
    """The first passes of a separable table transform, which the second can keep in registers."""
    schedule = stage.schedule
    producers = (
        [schedule[tensor] for tensor in schedule.inputs_of(stage) if tensor not in schedule.outputs]
        if _table_dims(stage)
        else []
    )
    return [
        p
        for p in producers
        if not p.tensors[0].op.constant and (dims := _table_dims(p)) and schedule.readers_of(p) == [stage]
        if all(p.op.axis[dim].hi < _MAX_TABLE_EXTENT for dim in dims)
    ]
