"""The rule for chains of stages: compute them together, a block of rows at a time.

Intermediate results then stay in cache, at the price of recomputed halos and of reading the weights
once for each block. Winograd convolution, softmax and attention are all cases of it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.elementwise import register_producers
from tilewright.autoschedule.threads import WORTH_THREADS
from tilewright.autoschedule.view import View
from tilewright.ir import dtypes
from tilewright.ir.expr import Var
from tilewright.lower.nests import place_nests
from tilewright.schedule import Stage
from tilewright.tensor import Compute

_BLOCK_ROWS = (1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 18, 24, 30, 36, 48, 64, 96, 128)
_PROBE = 12  # Regions grow linearly with the block, so two sizes of block tell them all.
_BARRIER_CYCLES = 2500
_BLOCK_OVERHEAD = 60
_SIZES_OFFERED = 5
_PLAUSIBLE = 1.6


@dataclass(frozen=True)
class Work:
    """A stage's arithmetic, and how many rows it needs at once to run at full speed."""

    cycles: float
    rows: int
    tile_rows: int


@dataclass(frozen=True)
class _Cut:
    """Blocks of `size` along the row loop at `level`, or along all of them fused if that is None."""

    level: int | None
    size: int


@dataclass(frozen=True)
class Blocking:
    cut: _Cut | None
    members: tuple[Stage, ...]
    cycles: float

    def __str__(self) -> str:
        return (
            "separate"
            if self.cut is None
            else f"{'flat' if self.cut.level is None else self.cut.level}:{self.cut.size}"
        )


def upstream(stage: Stage) -> list[Stage]:
    """The stages that only `stage` needs, directly or not, readers first."""
    schedule = stage.schedule
    group = [stage]
    for other in reversed(schedule.stages[: schedule.stages.index(stage)]):
        movable = isinstance(other.op, Compute) and not other.inlined and not other.tensors[0].op.constant
        if movable and not other.attachment and not set(other.tensors) & set(schedule.outputs):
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


def _bytes(stage: Stage, elements: float) -> float:
    return elements * sum(dtypes.itemsize(tensor.dtype) for tensor in stage.tensors)


def _weight_bytes(stage: Stage, setting: Setting) -> float:
    weights = [tensor for tensor in stage.schedule.inputs_of(stage) if tensor.op.constant]
    return sum(setting.typical(tensor.size) * dtypes.itemsize(tensor.dtype) for tensor in weights)


def overlapped(compute: float, transfer: float) -> float:
    return max(compute, transfer) + 0.25 * min(compute, transfer)


def _padding(rows: float, tile_rows: int) -> float:
    """A register tile that is short of rows takes not much less time than a full one."""
    rows = max(1.0, rows)
    return 1 + 0.6 * (math.ceil(rows / tile_rows - 0.01) * tile_rows / rows - 1) if rows < 4 * tile_rows else 1


def _traffic_cycles(count: float, setting: Setting) -> float:
    """To write an intermediate result of `count` bytes for each thread, and read it back."""
    target = setting.target
    if count * setting.threads > target.l3_cache / 2:
        return 2 * count / target.memory_bytes_per_cycle
    beyond_l2 = min(1.0, max(0.0, (count / target.l2_cache - 0.4) * 1.5))
    return 2 * beyond_l2 * count / target.l3_bytes_per_cycle


def separate_cycles(stages: Sequence[Stage], work: Mapping[Stage, Work], setting: Setting) -> float:
    """Of one thread, when each stage is shared out and finished before the next. All but the first are stored."""
    in_registers = {producer for stage in stages for producer in register_producers(stage)}
    threads = setting.threads
    total = sum(
        overlapped(work[stage].cycles, _weight_bytes(stage, setting) / setting.target.memory_bytes_per_cycle)
        for stage in stages
    )
    stored = [
        _bytes(stage, setting.typical(stage.tensors[0].size)) for stage in stages[1:] if stage not in in_registers
    ]
    # Between threads, about half of each result crosses from one core's cache to another's.
    crossing = (
        sum(stored) / setting.target.l3_bytes_per_cycle + _BARRIER_CYCLES * len(stored) * threads if threads > 1 else 0
    )
    return (total + crossing) / threads + _traffic_cycles(sum(stored) / threads, setting)


class BlockPlanner:
    def __init__(self, view: View, rows: Sequence[Var], producers: Sequence[Stage], work: Mapping[Stage, Work]) -> None:
        self.stage, self.setting, self.rows, self.producers, self.work = view.stage, view.setting, rows, producers, work
        self.extents = [self.setting.typical(row.size) for row in rows]
        self.in_registers = {p for stage in (self.stage, *producers) for p in register_producers(stage)}

    def _regions(self, cut: _Cut) -> list[float]:
        """The elements of each producer that one block needs, found by trying the cut on a copy."""
        trial = self.stage.schedule.copy()
        stage, *members = (trial[original.tensors[0]] for original in (self.stage, *self.producers))
        _cut(stage, self.rows, cut, members)
        nests = place_nests(trial, trial.outputs, self.setting.target)
        return [math.prod(self.setting.typical(span.size) for span in nests[member].region) for member in members]

    def plans(self) -> list[Blocking]:
        """Best first."""
        plans = [Blocking(None, (), separate_cycles([self.stage, *self.producers], self.work, self.setting))]
        levels: list[int | None] = [*range(len(self.rows))][-3:] + [None] * (len(self.rows) > 1)
        for level in levels:
            extent = math.prod(self.extents) if level is None else self.extents[level]
            probe = max(1, min(_PROBE, extent // 2))
            one = self._regions(_Cut(level, 1))
            many = self._regions(_Cut(level, probe)) if probe > 1 else one
            found = []
            even = {-(-extent // count) for count in range(2, 9)}
            for size in sorted(size for size in {*_BLOCK_ROWS, *even} if size < extent or size == 1):
                regions = [a + (b - a) * (size - 1) / max(probe - 1, 1) for a, b in zip(one, many, strict=True)]
                found += self._plan(_Cut(level, size), extent, dict(zip(self.producers, regions, strict=True)))
            plans += sorted(found, key=lambda plan: plan.cycles)[:_SIZES_OFFERED]
        plans.sort(key=lambda plan: plan.cycles)
        return [plan for plan in plans if plan.cut is None or plan.cycles < _PLAUSIBLE * plans[0].cycles]

    def _plan(self, cut: _Cut, extent: int, regions: dict[Stage, float]) -> list[Blocking]:
        setting, target = self.setting, self.setting.target
        repeats = 1 if cut.level is None else math.prod(self.extents[: cut.level])
        blocks, full_blocks = repeats * -(-extent // cut.size), repeats * extent / cut.size
        share = {self.stage: 1 / full_blocks}
        for producer, region in regions.items():
            fraction = min(1, region / setting.typical(producer.tensors[0].size))
            needed_inside = all(reader in share for reader in producer.schedule.readers_of(producer))
            if needed_inside and fraction * full_blocks <= 3:
                share[producer] = fraction
        members = tuple(share)[1:]
        if not set(members) - self.in_registers or (self.in_registers - set(members)) & {
            p for s in share for p in register_producers(s)
        }:
            return []

        scratch = sum(_bytes(stage, regions[stage]) for stage in members if stage not in self.in_registers)
        weights = sum(_weight_bytes(stage, setting) for stage in share)
        refetched = min(1.0, max(0.0, ((weights + scratch) / target.l2_cache - 0.5) * 2))
        each = _traffic_cycles(scratch, setting) + 0.02 * scratch * min(1.0, scratch / target.l1_cache)
        each += _BLOCK_OVERHEAD * len(share) * blocks / full_blocks
        rate = target.l3_bytes_per_cycle if weights < target.l3_cache / 2 else target.memory_bytes_per_cycle
        for stage, fraction in share.items():
            work, streamed = self.work[stage], _weight_bytes(stage, setting)
            compute = work.cycles * fraction * _padding(work.rows * fraction, work.tile_rows)
            transfer = refetched * streamed / rate + setting.threads * streamed / target.memory_bytes_per_cycle / blocks
            # The last block of each run may be short, but it reads all the weights too.
            short = extent % cut.size / cut.size
            cycles = extent // cut.size * overlapped(compute, transfer)
            if short:
                cycles += overlapped(
                    work.cycles * fraction * short * _padding(work.rows * fraction * short, work.tile_rows), transfer
                )
            each += cycles * cut.size / extent
        turns = -(-blocks // setting.threads)
        # A short last block helps only if it is the one that the last turn waits for.
        lone_last = repeats == 1 and (blocks - 1) % setting.threads == 0
        slowest = turns - (blocks - full_blocks) if lone_last else turns * (full_blocks / blocks if repeats > 1 else 1)
        # Threads never finish together, and large blocks leave less to even that out.
        cycles = each * (slowest + 0.1 * (setting.threads > 1))
        outside = [producer for producer in self.producers if producer not in share]
        if outside:
            cycles += separate_cycles(outside, self.work, setting)
        return [Blocking(cut, members, cycles)]

    def apply(self, choices: Choices, knob: str) -> tuple[Blocking, list[Var]]:
        """Returns the plan, and the block loop if it made one."""
        plan = choices.pick(f"{knob}.blocks", self.plans())
        if plan.cut is None:
            return plan, []
        block = _cut(self.stage, self.rows, plan.cut, plan.members)
        if plan.cycles * self.setting.threads > WORTH_THREADS or not isinstance(block.size, int):
            self.stage.parallel(block)
        return plan, [block]
