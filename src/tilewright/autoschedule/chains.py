"""What a chain of stages costs: one after another, or together by blocks. Every cost here is that of one thread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilewright.autoschedule.choices import Setting
from tilewright.autoschedule.cost import Cost, fetching_weights

_FEW_TILES = 4  # With more in a block, a short last one hardly shows.


@dataclass(frozen=True)
class Work:
    """A whole stage on one thread, with all its data at hand."""

    cost: Cost
    weight_bytes: float
    stored_bytes: float = 0  # Of its result, if that is an intermediate one and leaves the registers.
    rows: int = 1
    tile_rows: int = 1  # How many of them it needs at once to run at full speed.
    row_dims: frozenset[int] = frozenset()  # The dimensions of its result that those rows run along.
    vector_dim: int | None = None  # The one that its tiles' vectors run along.
    reread_bytes: float = 0  # That each block reads of earlier results, such as weights that the kernel transforms.

    @cached_property
    def nominal(self) -> float:
        return self.cost.nominal


class Share(NamedTuple):
    """The fractions that one block has of a stage's elements, and of the rows that its register tiles cover."""

    elements: float
    rows: float

    def scaled(self, factor: float) -> Share:
        return Share(self.elements * factor, self.rows * factor if self.rows < 1 else 1)


@dataclass(frozen=True)
class Blocks:
    """A loop of `extent` rows that is cut into blocks of `size`, and runs `repeats` times."""

    repeats: int
    extent: int
    size: int

    @property
    def count(self) -> int:
        return self.repeats * -(-self.extent // self.size)

    @property
    def full(self) -> float:
        """The count, with a short block as the part of a full one that it is."""
        return self.repeats * self.extent / self.size

    def longest_share(self, threads: int) -> float:
        """The full blocks that the busiest thread does."""
        turns = -(-self.count // threads)
        if self.repeats > 1:
            return turns * self.full / self.count
        # A short last block helps only if it is the one that the last turn waits for.
        return turns - (self.count - self.full) if (self.count - 1) % threads == 0 else turns


def _round_trip(count: float, setting: Setting) -> Cost:
    """To write an intermediate result of `count` bytes for each thread, and read it back."""
    target = setting.target
    if count * setting.threads > target.l3_cache / 2:
        return Cost(memory_traffic=2 * count / target.memory_bytes_per_cycle)
    beyond_l2 = min(1.0, max(0.0, (count / target.l2_cache - 0.4) * 1.5))
    return Cost(l3_traffic=2 * beyond_l2 * count / target.l3_bytes_per_cycle)


def separate_cost(stages: Sequence[Work], setting: Setting) -> Cost:
    """When each stage is shared out among the threads, and finished before the next begins."""
    target, threads = setting.target, setting.threads
    fetches = [fetching_weights(work.nominal, work.weight_bytes / target.memory_bytes_per_cycle) for work in stages]
    stored = [work.stored_bytes for work in stages if work.stored_bytes]
    parts = [(cost, 1 / threads) for cost in (*(work.cost for work in stages), *fetches)]
    parts.append((_round_trip(sum(stored) / threads, setting), 1))
    if threads > 1:  # About half of each result crosses from one core's cache to another's.
        parts.append((Cost(core_traffic=sum(stored) / target.l3_bytes_per_cycle / threads, barriers=len(stored)), 1))
    return Cost.total(parts)


def _missing_rows(rows: float, tile_rows: int) -> float:
    """The rows that would fill the last register tile, as a fraction of `rows`."""
    rows = max(1.0, rows)
    return math.ceil(rows / tile_rows - 0.01) * tile_rows / rows - 1 if rows < _FEW_TILES * tile_rows else 0


def _in_one_block(work: Work, share: Share, transfer: float) -> Cost:
    """What a block loses on its `share` of a stage: to short tiles, and to `transfer` cycles for the weights."""
    arithmetic = work.nominal * share.elements
    short = Cost(missing_rows=arithmetic * _missing_rows(work.rows * share.rows, work.tile_rows))
    return short + fetching_weights(arithmetic + short.nominal, transfer) if transfer else short


def blocked_cost(stages: Sequence[tuple[Work, Share]], blocks: Blocks, setting: Setting) -> Cost:
    """When each thread takes whole blocks. With each stage comes the share of it that a full block computes."""
    target, threads = setting.target, setting.threads
    scratch = sum(work.stored_bytes * share.elements for work, share in stages)
    weights = sum(work.weight_bytes + work.reread_bytes for work, _ in stages)
    # A thread fetches the weights from memory once, and again for each block as far as its own cache cannot hold them.
    evicted = min(1.0, max(0.0, ((weights + scratch) / target.l2_cache - 0.5) * 2))
    rate = target.l3_bytes_per_cycle if weights < target.l3_cache / 2 else target.memory_bytes_per_cycle
    cycles_per_weight = evicted / rate + threads / target.memory_bytes_per_cycle / blocks.count

    parts = [
        (Cost(blocks=len(stages)), blocks.count),
        (Cost(scratch_bytes=scratch * min(1.0, scratch / target.l1_cache)), blocks.full),
        (_round_trip(scratch, setting), blocks.full),
    ]
    whole, rest = divmod(blocks.extent, blocks.size)
    for work, share in stages:
        times = share.elements * blocks.full
        transfer = work.weight_bytes * cycles_per_weight + work.reread_bytes * evicted / rate
        parts += [(work.cost, min(times, 1)), (Cost(repeated_work=work.nominal), max(times - 1, 0))]
        parts.append((_in_one_block(work, share, transfer), blocks.repeats * whole))
        if rest:  # The last block of each run is short, but it reads all the weights too.
            parts.append((_in_one_block(work, share.scaled(rest / blocks.size), transfer), blocks.repeats))
    total = Cost.total(parts)
    if threads == 1:
        return total
    each = total.nominal / blocks.full
    waiting = Cost(idle_threads=each * (blocks.longest_share(threads) - blocks.full / threads), last_block=each)
    return Cost.total([(total, 1 / threads), (waiting, 1)])
