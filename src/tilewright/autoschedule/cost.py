"""The cost model: a schedule's estimated cycles are the sum of its features, each times a coefficient.

The rules count the features. Those counts never depend on the coefficients, so the estimate is linear in them, and
`benchmarks/cost_model.py` can fit them to measured times. It writes them to `coefficients.json`, beside this file.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Feature(NamedTuple):
    """Something that takes time. `prior` is the cycles that one of it should take, reasoning from the hardware."""

    prior: float
    meaning: str


# Where a feature is itself in cycles, those are *nominal* ones: by the priors and the target's rates.
FEATURES = {
    # A contraction's register tile.
    "multiply_adds": Feature(1, "Cycles for which the vector units are busy with a tile's arithmetic."),
    "load_stalls": Feature(1, "Cycles beyond those, where a step has more loads than the load units keep up with."),
    "panel_stalls": Feature(1, "Cycles beyond those, where a step waits for its panel from the second cache."),
    "latency_stalls": Feature(1, "Cycles beyond those, where a step waits for the sums of the step before."),
    "tile_loads": Feature(0.04, "Loads and broadcasts in a tile's loop."),
    "tile_steps": Feature(0.2, "Iterations of a tile's loop."),
    "index_checks": Feature(1, "Checks, in a tile's loop, of indices that come from data."),
    "tiles": Feature(24, "Tiles, each of which enters and leaves that loop."),
    "row_divisions": Feature(10, "Divisions by an open size, which find the rows of a tile."),
    "tile_vectors": Feature(1, "Accumulators that are cleared and finished."),
    "epilogue_operations": Feature(0.5, "Vector instructions, loads and stores that finish a tile."),
    "epilogue_lanes": Feature(1, "Elements that a tile's epilogue loads or stores one at a time."),
    "crowded_tiles": Feature(0.05, "Cycles in tiles that leave no register spare, where LLVM now and then spills."),
    "transposed_elements": Feature(1, "Elements of a panel that are transposed while the kernel runs."),
    "panel_refetches": Feature(0.25, "Cycles of the first row tile of each later block, which fetches a panel again."),
    "misfit_rows": Feature(
        0.02, "Cycles in blocks of rows, times how far those are from the size that the cache suits."
    ),
    "last_task": Feature(0.5, "Cycles of one task of a contraction; the last of them runs alone."),
    # Any other stage.
    "accesses": Feature(0.5, "Loads and stores outside a reduction, a vector counting as one."),
    "instructions": Feature(0.5, "Arithmetic instructions outside a reduction."),
    "reduction_accesses": Feature(0.5, "Loads within a reduction."),
    "reduction_instructions": Feature(0.5, "Arithmetic instructions within a reduction."),
    "scattered_elements": Feature(0.8, "Elements that are gathered or scattered one at a time."),
    "shuffled_elements": Feature(0.8, "Elements that are transposed by squares, within the first cache."),
    "table_steps": Feature(0.4, "Cycles of a transform by a table, before unrolling shares loads and drops zeros."),
    "ragged_table_steps": Feature(0, "Those of them in rows that end in part of a vector, which takes masks."),
    "scalar_sums": Feature(1, "Cycles of a reduction with no vectors, in which each step waits for the last."),
    "lane_merges": Feature(12, "Vectors whose lanes are combined into one result."),
    # Chains of stages.
    "repeated_work": Feature(1, "Cycles that a fusion repeats, since its blocks need overlapping parts of a stage."),
    "missing_rows": Feature(0.6, "Cycles for the rows by which a block is short of whole register tiles."),
    "blocks": Feature(60, "Times that a stage is entered for one block."),
    "scratch_bytes": Feature(0.02, "Bytes that a block stores for itself, as far as they crowd the first cache."),
    # Memory.
    "weight_stalls": Feature(1, "Cycles of fetching weights for which there is no arithmetic to hide behind."),
    "hidden_weights": Feature(0.25, "Cycles of fetching weights while arithmetic goes on."),
    "l3_traffic": Feature(1, "Cycles to write intermediate results to the third cache and read them back."),
    "memory_traffic": Feature(1, "Cycles to write intermediate results to memory and read them back."),
    "argument_traffic": Feature(0, "Cycles to move the inputs and outputs, if they overflow the second cache."),
    # Threads.
    "barriers": Feature(2500, "Times that the threads wait for each other between two stages."),
    "core_traffic": Feature(1, "Cycles to move intermediate results from one core's cache to another's."),
    "idle_threads": Feature(1, "Cycles that are lost because the tasks do not divide evenly among the threads."),
    "last_block": Feature(0.1, "Cycles of one block of a chain; threads never finish theirs together."),
}
PRIORS = {name: float(feature.prior) for name, feature in FEATURES.items()}
COEFFICIENTS_FILE = Path(__file__).with_name("coefficients.json")
COEFFICIENTS: dict[str, float] = PRIORS | json.loads(COEFFICIENTS_FILE.read_text())


class Cost:
    """How much of each of the `FEATURES` some work has. Costs add, and scale by numbers."""

    __slots__ = ("features",)

    def __init__(self, **features: float) -> None:
        self.features = features

    def __repr__(self) -> str:
        return f"Cost({', '.join(f'{name}={amount:.4g}' for name, amount in self.features.items() if amount)})"

    @staticmethod
    def total(parts: Iterable[tuple[Cost, float]]) -> Cost:
        """The sum of each cost times its number."""
        features: dict[str, float] = {}
        for cost, times in parts:
            for name, amount in cost.features.items():
                features[name] = features.get(name, 0) + amount * times
        return Cost(**features)

    def __add__(self, other: Cost) -> Cost:
        return Cost.total([(self, 1), (other, 1)])

    def __mul__(self, times: float) -> Cost:
        return Cost.total([(self, times)])

    @property
    def cycles(self) -> float:
        """The estimate. It is rounded so that equal costs tie, in whatever order they were added up."""
        return round(sum(COEFFICIENTS[name] * amount for name, amount in self.features.items()), 6)

    @property
    def nominal(self) -> float:
        """The cycles by the priors, for features that are measured in the time of others."""
        return sum(PRIORS[name] * amount for name, amount in self.features.items())


def fetching_weights(arithmetic: float, transfer: float) -> Cost:
    """What `transfer` cycles of fetching weights add to `arithmetic` cycles that run meanwhile."""
    return Cost(weight_stalls=max(0.0, transfer - arithmetic), hidden_weights=min(arithmetic, transfer))
