"""The register tiles that a contraction could use, and what each costs.

A tile of `height` rows by `width` vectors keeps its sums in registers. Each step of depth loads `width` vectors of
the panel, broadcasts `height` values, and does `height * width` multiply-adds. A step takes as long as the slowest of:
that arithmetic, those loads, the panel's way from the second cache, and the latency of one multiply-add.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass

from tilewright.autoschedule.cost import Cost
from tilewright.target import Target

Tile = tuple[int, int]  # Rows, and vectors.

_MAX_VECTORS = 8
_FMA_LATENCY = 4
_LOADS_PER_CYCLE = 2
_L2_BYTES_PER_CYCLE = 32


@dataclass(frozen=True)
class TileProblem:
    """All that decides the cost of covering one matrix of results with tiles."""

    target: Target
    rows: int
    vectors: int  # In a row.
    depth: int  # Steps, each of one instruction for each sum.
    tallest: int
    sums: int  # For each result; a reducer of tuples has several.
    arithmetic: float  # Instructions in a step, for each vector of results.
    panel_operations: float  # Further ones, for each column of vectors.
    broadcast_operations: float  # And for each row.
    broadcasts: int  # In a step, for each row.
    panels: int  # Vectors that a step holds, for each column of vectors.
    panel_loads: int  # That it takes to get those.
    index_checks: int  # In a step.
    epilogue_operations: int  # For each vector of results.
    epilogue_lanes: int
    row_divisions: int  # By open sizes, to find where a row is.

    def spare_registers(self, height: int, width: int) -> int:
        """Those left by the sums, the panel's vectors, a broadcast value and temporaries. Negative if it spills."""
        held = width * self.panels if height > 1 else 1  # A single row uses each vector once.
        return self.target.instructions.registers - (height * width * self.sums + held + math.ceil(self.arithmetic))

    def _step(self, height: int, width: int) -> Cost:
        """One step of depth. What it takes beyond its arithmetic is put down to the slowest of the other limits."""
        target = self.target
        own = width * self.panel_operations + height * self.broadcast_operations
        arithmetic = (height * width * self.arithmetic + own) / target.vector_units
        loads = height * self.broadcasts + width * self.panel_loads
        streamed = width * target.instructions.vector_bytes
        stays_in_l1 = self.rows > 1 and streamed * self.depth <= target.l1_cache / 2
        slowest, stall = max(
            (loads / _LOADS_PER_CYCLE, "load_stalls"),
            (0 if stays_in_l1 else streamed / _L2_BYTES_PER_CYCLE, "panel_stalls"),
            (_FMA_LATENCY, "latency_stalls"),
        )
        stalls = {stall: slowest - arithmetic} if slowest > arithmetic else {}
        return Cost(multiply_adds=arithmetic, tile_loads=loads, tile_steps=1, index_checks=self.index_checks, **stalls)

    def cost(self, height: int, width: int) -> Cost:
        """The whole matrix, by tiles of this shape and smaller ones at its edges."""
        pieces = list(itertools.product(_pieces(self.rows, height), _pieces(self.vectors, width)))
        results = self.rows * self.vectors
        finishing = Cost(
            tiles=sum(m * n for (_, m), (_, n) in pieces),
            tile_vectors=results,
            row_divisions=self.row_divisions * self.rows * -(-self.vectors // width),
            epilogue_operations=results * self.epilogue_operations,
            epilogue_lanes=results * self.epilogue_lanes,
        )
        cost = Cost.total([(finishing, 1), *((self._step(h, w), m * n * self.depth) for (h, m), (w, n) in pieces)])
        crowded = self.spare_registers(height, width) < self.target.instructions.registers // 16
        return cost + Cost(crowded_tiles=cost.nominal) if crowded else cost


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """(size, count) of the full tiles and of the tail."""
    return [(part, count) for part, count in ((size, extent // size), (extent % size, 1)) if part and count]


@functools.lru_cache(maxsize=512)  # A stage is looked at several times, and again for each of a tuner's trials.
def tile_costs(problem: TileProblem) -> dict[Tile, Cost]:
    """The cost with each tile that fits the registers."""
    heights, widths = range(1, min(problem.rows, problem.tallest) + 1), range(1, min(problem.vectors, _MAX_VECTORS) + 1)
    tiles = [tile for tile in itertools.product(heights, widths) if problem.spare_registers(*tile) >= 0]
    return {tile: problem.cost(*tile) for tile in tiles or [(1, 1)]}
