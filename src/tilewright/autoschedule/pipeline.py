"""The rule for chains of stages: compute them together, a block of rows at a time.

Intermediate results then stay in cache, at the price of recomputed halos and of reading the weights
once for each block. Winograd convolution, softmax and attention are all cases of it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tilewright.autoschedule.chains import Blocks, Share, Work, blocked_cost, separate_cost
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.cost import Cost
from tilewright.autoschedule.elementwise import register_producers
from tilewright.autoschedule.nested import inner_sum
from tilewright.autoschedule.threads import WORTH_THREADS
from tilewright.autoschedule.view import View
from tilewright.ir.expr import Var
from tilewright.lower.nests import Loop, place_nests
from tilewright.schedule import Stage
from tilewright.target import Target
from tilewright.tensor import Compute

_BLOCK_ROWS = (1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 18, 24, 30, 36, 48, 64, 96, 128)
_PROBE = 12  # Regions grow linearly with the block, so two sizes of block tell them all.
_MAX_REPEATS = 3  # A producer that the blocks would compute more often than this stays outside them.
_SIZES_OFFERED = 5
_PLAUSIBLE = 1.6


@dataclass(frozen=True)
class _Cut:
    """Blocks of `size` along the row loop at `level`, or along all of them fused if that is None."""

    level: int | None
    size: int


@dataclass(frozen=True)
class Blocking:
    """A way to compute a chain of stages: by the blocks of a `cut`, or without one, each after the other."""

    stages: tuple[Stage, ...]  # Readers first.
    cut: _Cut | None = None
    blocks: Blocks | None = None
    fractions: Mapping[Stage, Share] = field(default_factory=dict)  # Of each stage in the blocks, that one computes.
    rereads: Mapping[Stage, float] = field(default_factory=dict)  # Bytes of outside stages that each reads in a block.
    is_exact: bool = True  # Whether those are known, and not only extrapolated.

    def __str__(self) -> str:
        if self.cut is None:
            return "separate"
        return f"{'flat' if self.cut.level is None else self.cut.level}:{self.cut.size}"

    def without(self, stages: Collection[Stage]) -> Blocking:
        return replace(self, stages=tuple(stage for stage in self.stages if stage not in stages))

    def cost(self, work: Mapping[Stage, Work], setting: Setting) -> Cost:
        outside = [work[stage] for stage in self.stages if stage not in self.fractions]
        if self.blocks is None:
            return separate_cost(outside, setting)
        inside = {stage: work[stage] for stage in self.fractions}
        for stage, count in self.rereads.items():
            inside[stage] = replace(work[stage], reread_bytes=count)
        (last, part), *producers = zip(inside.values(), self.fractions.values(), strict=True)
        if last.stored_bytes:  # Its result outlasts the blocks.
            outside, last = [*outside, Work(Cost(), 0, last.stored_bytes)], replace(last, stored_bytes=0)
        cost = blocked_cost([(last, part), *producers], self.blocks, setting)
        return cost + separate_cost(outside, setting) if outside else cost


def upstream(stage: Stage, target: Target) -> list[Stage]:
    """The stages that only `stage` needs, directly or not, readers first."""
    schedule = stage.schedule
    group = [stage]
    for other in reversed(schedule.stages[: schedule.stages.index(stage)]):
        movable = isinstance(other.op, Compute) and not other.inlined and not other.tensors[0].op.constant
        if (
            movable
            and not inner_sum(other, target)
            and not other.attachment
            and not other.kinds  # A fold, which has blocks of its own.
            and not set(other.tensors) & set(schedule.outputs)
        ):
            readers = schedule.readers_of(other)
            if readers and all(reader in group for reader in readers):
                group.append(other)
    return group[1:]


def _cut(stage: Stage, rows: Sequence[Var], cut: _Cut, members: Sequence[Stage]) -> Var:
    """Moves a block loop to the outside of `stage`, with `members` computed at it."""
    stage.reorder(*rows, *(loop for loop in stage.loops if loop not in set(rows)))
    if cut.level is None:
        block, _ = stage.split(stage.fuse(*rows), cut.size)
    else:
        block = stage.fuse(*rows[: cut.level], stage.split(rows[cut.level], cut.size)[0])
    for member in members:
        member.compute_at(stage, block)
    return block


def _extrapolated(of_one: float, of_many: float, growth: float) -> float:
    """The share of a producer that a block needs, from two probes. It falls only if the first was too thin to use."""
    if of_many < of_one:
        return of_one if growth < 1 else min(1, of_many * growth)
    return min(1, of_one + (of_many - of_one) * growth)


def _in_producers_order(view: View, rows: Sequence[Loop], producers: Sequence[Stage]) -> list[Loop]:
    """The rows in the order of a producer's dimensions, so that a block is one piece of it: one head, not all."""
    for access in (*view.operands, *view.epilogue):
        if (producer := view.stage.schedule[access.tensor]) in producers and all(map(access.uses, rows)):
            indices = producer.stored(access.indices)
            return sorted(rows, key=lambda loop: [loop.var in index.vars for index in indices].index(True))
    return list(rows)


class BlockPlanner:
    """Finds the blockings of a stage along its `rows`, together with those of its `producers` that can follow."""

    def __init__(
        self, view: View, rows: Sequence[Loop], producers: Sequence[Stage], work: Mapping[Stage, Work]
    ) -> None:
        self.stage, self.setting, self.producers, self.work = view.stage, view.setting, producers, work
        rows = _in_producers_order(view, rows, producers)
        self.rows = [loop.axis for loop in rows]
        tiled = [view.nest.position[dim] for dim in work[self.stage].row_dims]
        self.is_tiled = [any(loop.var in at.vars for at in tiled) for loop in rows]
        self.stages = (self.stage, *producers)
        self._probe = functools.cache(self._try_cut)
        self.extents = [self.setting.typical(row.size) for row in self.rows]
        self.readers = {producer: set(producer.schedule.readers_of(producer)) for producer in producers}
        self.in_registers = {producer for stage in self.stages for producer in register_producers(stage)}

    def _try_cut(self, cut: _Cut) -> list[Share]:
        """The share of each producer that one block needs, found by trying the cut on a copy."""
        trial, typical = self.stage.schedule.copy(), self.setting.typical
        stage, *members = (trial[original.tensors[0]] for original in self.stages)
        _cut(stage, self.rows, cut, members)
        nests = place_nests(trial, trial.outputs, self.setting.target)
        shares = []
        for producer, member in zip(self.producers, members, strict=True):
            spans = zip(nests[member].region, member.tensors[0].shape, strict=True)
            parts = [typical(span.size) / typical(size) for span, size in spans]
            work = self.work[producer]
            column = work.vector_dim
            if column is not None and parts[column] < 1 and typical(nests[member].region[column].size) <= _PROBE:
                parts = [1] * len(parts)  # Its vectors would be cut to pieces, so it had better stay outside.
            shares.append(Share(math.prod(parts), math.prod(parts[dim] for dim in work.row_dims)))
        return shares

    def _blockings(self, level: int | None) -> Iterator[Blocking]:
        """Those that cut the rows at `level`, into blocks of every likely size. Their regions are extrapolated."""
        extent = self._blocks(_Cut(level, 1)).extent
        even = {-(-extent // count) for count in range(2, 9)}
        for size in sorted(size for size in {*_BLOCK_ROWS, *even} if size < extent or size == 1):
            other = max(2, min(_PROBE, extent // 2))
            if level is None and self.extents[-1] % size:
                # These blocks straddle two runs of the last loop and may need all of both, so the probe must too.
                other = next(n for n in itertools.count(other) if self.extents[-1] % n)
            growth = (size - 1) / max(other - 1, 1)
            needs = [
                Share(*(_extrapolated(a, b, growth) for a, b in zip(one, many, strict=True)))
                for one, many in zip(self._probe(_Cut(level, 1)), self._probe(_Cut(level, other)), strict=True)
            ]
            yield from self._blocking(_Cut(level, size), needs)

    def _blocks(self, cut: _Cut) -> Blocks:
        if cut.level is None:
            return Blocks(1, math.prod(self.extents), cut.size)
        return Blocks(math.prod(self.extents[: cut.level]), self.extents[cut.level], cut.size)

    def _blocking(self, cut: _Cut, needs: Sequence[Share]) -> Iterator[Blocking]:
        """The blocking of a cut, unless its blocks are of no use."""
        blocks = self._blocks(cut)
        if fractions := self._fractions(blocks, self._own_share(cut.level, blocks), needs):
            yield Blocking(self.stages, cut, blocks, fractions, self._rereads(fractions, needs), cut.level is not None)

    def _own_share(self, level: int | None, blocks: Blocks) -> Share:
        cut = zip(self.extents[: None if level is None else level + 1], self.is_tiled, strict=False)
        untiled = math.prod(extent for extent, is_tiled in cut if not is_tiled)
        within = level is None or self.is_tiled[level]
        return Share(1 / blocks.full, min(1, untiled / blocks.full / (1 if within else blocks.size)))

    def _fractions(self, blocks: Blocks, own: Share, needs: Sequence[Share]) -> dict[Stage, Share]:
        """The stages to compute in the blocks, each with the fraction of it in one. Empty if blocks are of no use."""
        inside = {self.stage: own}
        for producer, need in zip(self.producers, needs, strict=True):
            if self.readers[producer] <= inside.keys() and need.elements * blocks.full <= _MAX_REPEATS + 1e-9:
                inside[producer] = need
        keeps_a_result = any(stage is not self.stage and stage not in self.in_registers for stage in inside)
        # What stays in registers cannot be left outside by its reader.
        parted = any(stage not in inside and self.readers[stage] <= inside.keys() for stage in self.in_registers)
        return inside if keeps_a_result and not parted else {}

    def _rereads(self, inside: Collection[Stage], needs: Sequence[Share]) -> dict[Stage, float]:
        """The bytes that stages `inside` the blocks read, in each one, of the producers that stay outside."""
        rereads: dict[Stage, float] = {}
        for producer, need in zip(self.producers, needs, strict=True):
            if producer not in inside and (reader := next((s for s in inside if s in self.readers[producer]), None)):
                rereads[reader] = rereads.get(reader, 0) + need.elements * self.work[producer].stored_bytes
        return rereads

    def plans(self) -> list[Blocking]:
        """The plausible blockings, best first. Computing the stages separately is always among them."""
        ranked = self._ranked([Blocking(self.stages)])
        levels: list[int | None] = [*range(len(self.rows))][-3:] + [None] * (len(self.rows) > 1)
        for level in levels:
            ranked += self._ranked(self._blockings(level))[:_SIZES_OFFERED]
        return self._plausible(sorted(ranked, key=lambda entry: entry[0]))

    @staticmethod
    def _plausible(ranked: Sequence[tuple[float, Blocking]]) -> list[Blocking]:
        return [plan for cycles, plan in ranked if plan.cut is None or cycles < _PLAUSIBLE * ranked[0][0]]

    def _ranked(self, plans: Iterable[Blocking]) -> list[tuple[float, Blocking]]:
        return sorted(((plan.cost(self.work, self.setting).cycles, plan) for plan in plans), key=lambda entry: entry[0])

    def apply(self, choices: Choices, knob: str) -> tuple[Blocking, list[Var]]:
        """Schedules the chosen blocking. Returns it, and the block loop if it made one."""
        plans = self.plans()
        # Fused rows may straddle several loops, which no extrapolation foresees. What is chosen is tried as it is.
        while (plan := Choices(choices.wanted).pick(f"{knob}.blocks", plans)).cut and not plan.is_exact:
            exact = self._blocking(plan.cut, self._probe(plan.cut))
            others = [other for other in plans if other is not plan]
            plans = self._plausible(self._ranked([*others, *(replace(each, is_exact=True) for each in exact)]))
        choices.pick(f"{knob}.blocks", plans)
        if plan.cut is None:
            return plan, []
        block = _cut(self.stage, self.rows, plan.cut, list(plan.fractions)[1:])
        cycles = plan.cost(self.work, self.setting).nominal * self.setting.threads
        if cycles > WORTH_THREADS or not isinstance(block.size, int):
            self.stage.parallel(block)
        return plan, [block]
