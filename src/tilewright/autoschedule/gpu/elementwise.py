"""The rule that fits any stage: threads share its elements, neighbours along the loop that is contiguous in memory.

A thread may own a vector, a few rows of a stencil, or a whole small transform by constant tables. A long
reduction is shared by a *team* of threads, and a very long one is first sliced among blocks.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.gpu import costs
from tilewright.autoschedule.gpu.costs import ceildiv, fused
from tilewright.autoschedule.gpu.transforms import Transform, find_transform
from tilewright.autoschedule.view import Access, View
from tilewright.ir.expr import Var
from tilewright.lower.tree import Loop
from tilewright.target.gpus import WARP, gpu_of

_BLOCKS = (256, 128, 512)
_TRANSFORM_BLOCKS = (128, 64, 256)  # Its threads need many registers.
_TEAMS = (1, 4, 8, 32, 128, 256, 1024)
_SLICES = (1, 16, 128, 1024)
_SCATTERED = 8  # What a read costs when a warp's addresses are far apart, over when they are neighbours.
_LOADS_IN_FLIGHT = 4
_MAX_UNROLLED_TAPS = 49


@dataclass(frozen=True, eq=False)
class GpuElementwise:
    view: View
    may_slice: bool

    def __str__(self) -> str:
        return "elementwise"

    @cached_property
    def transform(self) -> Transform:
        return find_transform(self.view)

    def _scatter(self, loop: Loop) -> float:
        """The accesses of one element, weighed by how they coalesce when neighbouring threads differ in `loop`."""
        view = self.view

        def weight(access: Access) -> float:
            stride = access.stride(loop)
            return min(max(abs(stride), 1), _SCATTERED) if isinstance(stride, int) else _SCATTERED

        once = sum(map(weight, (*view.epilogue, view.store)))
        return once + view.extent(*view.reducing) * sum(map(weight, view.operands))

    @cached_property
    def spread(self) -> list[Loop]:
        """The loops that go to threads and blocks, fastest last."""
        loops = [loop for loop in self.view.spatial if loop not in self.transform.loops]
        long = [loop for loop in loops[:-1] if self.view.extent(loop) >= _SCATTERED]
        fastest = min([*loops[-1:], *long], key=self._scatter, default=None)
        return sorted(loops, key=lambda loop: loop is fastest)

    @cached_property
    def depth(self) -> list[Loop]:
        best = min(reversed(self.view.reducing), key=self._scatter, default=None)
        return sorted(self.view.reducing, key=lambda loop: loop is best)

    @cached_property
    def teams_are_neighbours(self) -> bool:
        """Whether reads coalesce better along the reduction than along the elements."""
        return not self.spread or self._scatter(self.depth[-1]) < self._scatter(self.spread[-1])

    def _cycles(self, team: int, slices: int) -> float:
        view, gpu = self.view, gpu_of(self.view.setting.target)
        elements, depth = view.extent(*view.spatial), view.extent(*view.reducing)
        threads, steps = view.extent(*self.spread) * team * slices, ceildiv(depth, team * slices)
        along = (
            self.depth[-1] if team >= _SCATTERED and self.teams_are_neighbours else next(reversed(self.spread), None)
        )
        reads = elements * (self._scatter(along) if along else depth) / (1 + len(self.transform.loops)) ** 2
        moving = max(costs.memory_cycles(view), 4 * reads / (gpu.processors * 64))
        work = elements * (depth * (instructions_in(*view.nest.sources) + 2) + instructions_in(*view.nest.values) + 8)
        computing = (work + threads * 4 * (team - 1).bit_length()) / (gpu.processors * gpu.lanes)
        waves = ceildiv(threads, gpu.processors * costs.RESIDENT_THREADS)
        waiting = waves * (costs.MEMORY_LATENCY * ceildiv(steps, _LOADS_IN_FLIGHT) + 30 * (team - 1).bit_length())
        busy = (moving, computing, waiting)
        return costs.LAUNCH + max(busy) + 0.1 * sum(busy) + costs.slicing_cycles(view, slices)

    @cached_property
    def options(self) -> list[tuple[float, int, int]]:
        """The cycles of each number of slices and size of team, best first."""
        view = self.view
        depth = view.extent(*view.reducing) if not self.transform.loops else 1
        fixed = not any(bound.reads for bound in view.nest.ranges) and all(v.extent is None for v in view.range_vars)
        slicings = [n for n in _SLICES if n == 1 or (self.may_slice and fixed and depth >= 64 * n)]
        # Threads that do not lie side by side have no shuffles, and must leave room for those that do.
        limit = gpu_of(view.setting.target).max_threads
        most = 1 if depth < WARP else limit if self.teams_are_neighbours else max(1, min(WARP, limit // WARP))
        return sorted(
            (self._cycles(team, slices), slices, team)
            for slices in slicings
            for team in _TEAMS
            if team <= min(most, max(1, depth // slices))
        )

    @property
    def cycles(self) -> float:
        return self.options[0][0]

    def apply(self, choices: Choices, knob: str) -> float | None:
        """The cycles of what it chose, or None if it sliced the stage, which is then still to be scheduled."""
        slices = choices.pick(f"{knob}.slices", list(dict.fromkeys(option[1] for option in self.options))[:3])
        if slices > 1:
            costs.slice_reduction(self.view, self.depth, slices)
            return None
        team = choices.pick(f"{knob}.team", [team for _, count, team in self.options if count == 1][:4])
        sizes = costs.allowed_blocks(self.view, _TRANSFORM_BLOCKS if self.transform.loops else _BLOCKS)
        threads = choices.pick(f"{knob}.threads", sizes)
        if team > 1:
            self._in_teams(team, threads)
        else:
            self._alone(threads, choices, knob)
        return self._cycles(team, 1)

    def _in_teams(self, team: int, threads: int) -> None:
        view, stage, side_by_side = self.view, self.view.stage, self.teams_are_neighbours
        if self.spread:
            block, thread = stage.split(fused(view, self.spread), max(threads // team, 1 if side_by_side else WARP))
            stage.bind(block, "blockIdx.x")
            stage.bind(thread, "threadIdx.y" if side_by_side else "threadIdx.x")
        _, member = stage.split(fused(view, self.depth), team)
        stage.bind(member, "threadIdx.x" if side_by_side else "threadIdx.y")
        stage.reorder(*sorted(stage.loops, key=lambda axis: axis in stage.reducing))

    def _alone(self, threads: int, choices: Choices, knob: str) -> None:
        view, stage = self.view, self.view.stage
        spread, own = [loop.axis for loop in self.spread], [loop.axis for loop in self.transform.loops]
        spare = view.extent(*self.spread) // (gpu_of(view.setting.target).processors * costs.RESIDENT_THREADS // 2)
        vector: list[Var] = []
        if spread and not own and all(var.extent is None for var in view.range_vars):
            widths = [view.lanes, 1] if self._fits_vectors(self.spread[-1]) else [1]
            if (width := choices.pick(f"{knob}.vector", sorted(widths, key=lambda n: n > max(1, spare)))) > 1:
                spread[-1], *vector = stage.split(spread[-1], width)
            if sliding := self._sliding():
                heights = sorted((4, 2, 1), key=lambda n: n > max(1, spare // width))
                if (height := choices.pick(f"{knob}.rows", heights)) > 1:
                    at = self.spread.index(sliding)
                    spread[at], *own = stage.split(spread[at], height)
        if spread:
            block, thread = stage.split(fused(view, spread), threads)
            stage.bind(block, "blockIdx.x")
            stage.bind(thread, "threadIdx.x")
        reducing = [axis for axis in stage.loops if axis in stage.reducing]
        inner = [*reducing, *own, *vector]
        stage.reorder(*(axis for axis in stage.loops if axis not in set(inner)), *inner)
        fixed = all(isinstance(loop.var.size, int) for loop in view.reducing)
        taps = view.reducing if fixed and view.extent(*view.reducing) <= _MAX_UNROLLED_TAPS else []
        for axis in (*(loop.axis for loop in taps), *own):
            stage.unroll(axis)
        for axis in vector:
            stage.vectorize(axis)
        if spread:
            self.transform.attach(thread)

    def _fits_vectors(self, loop: Loop) -> bool:
        size = loop.var.size
        return isinstance(size, int) and size % self.view.lanes == 0 and self.view.store.is_contiguous(loop)

    def _sliding(self) -> Loop | None:
        """A loop along which a window slides, so that neighbouring elements read the same data."""
        taps = {loop.var for loop in self.view.reducing}
        indices = [index for access in self.view.operands for index in access.indices if index.vars & taps]
        return next((loop for loop in self.spread[-2::-1] if any(loop.var in index.vars for index in indices)), None)
