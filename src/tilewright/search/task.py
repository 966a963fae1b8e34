"""A task is a kernel to be tuned: one or more formulas of the same result."""

from __future__ import annotations

import copy
import functools
import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.analysis.fingerprint import digest, fingerprint, outline, skeleton
from tilewright.analysis.work import DEFAULT_SIZE, count_operations, typical
from tilewright.autoschedule import Choices, Setting
from tilewright.backends import backend_of
from tilewright.backends.bands import ALL_SIZES, Band, rows_of, sizes_for
from tilewright.errors import ScheduleError, TilewrightError, UsageError
from tilewright.ir import arith
from tilewright.ir.expr import Size, Var
from tilewright.lower.nests import resolve_nests
from tilewright.ops import narrow_products, online_softmax
from tilewright.ops.softmax_products import has_attention
from tilewright.schedule import Schedule
from tilewright.search.alarm import Overdue, processor_limit
from tilewright.search.migration import with_intrinsics
from tilewright.target import Target
from tilewright.tensor import Compute, Formula, Tensor

# The variants that count in a record's key. Any others stay out of it, so that adding one loses no records.
_KEYED_VARIANTS = ("direct", "winograd2", "winograd4", "winograd6")
# Attention as it is written takes at least this much longer than its estimate, beside its rewrite: its short, strided
# tiles miss the first cache in ways that no feature counts.
_PLAIN_ATTENTION = 1.3
# Strassen's stores more and moves more, so where its estimate is only a little better it loses as often as it wins.
_HANDICAPS = {"strassen": 1.06}
_SUPERSEDED = 1.5  # For a definition that has a `better` variant.


@dataclass(frozen=True, eq=False)
class Point:
    """A place in a task's space. `offered` holds every value that each of its knobs could take."""

    variant: str
    choices: dict[str, str]
    offered: dict[str, list[str]]

    @property
    def steps(self) -> list[Any]:
        """Those of its schedule, if it has one."""
        return []

    @cached_property
    def identity(self) -> str:
        return digest(self.variant, sorted(self.choices.items()))


@dataclass(frozen=True, eq=False)
class Candidate(Point):
    """One way to compute a task. `cycles` is its estimate, from the cost model's `features` where it has any."""

    formula: Formula
    schedule: Schedule
    cycles: float = 0.0
    features: Mapping[str, float] = field(default_factory=dict)

    @property
    def steps(self) -> list[Any]:
        return self.schedule.steps

    @cached_property
    def identity(self) -> str:
        """A digest of its schedule, since different choices often come to the same one."""
        return digest(self.variant, self.steps)


class Refused(ScheduleError):
    """The news that there is no schedule at `point`. If it is `filtered`, its template said so on purpose."""

    def __init__(self, point: Point, reason: str, cause: str = "illegal schedule", filtered: bool = False) -> None:
        super().__init__(reason)
        self.point, self.cause, self.filtered = point, cause, filtered


class Task:
    """A kernel to be tuned. `name` is that of the kernel that it becomes; `count` is how often that is called."""

    strategy = "neighbours"  # The one that suits its space.

    def __init__(
        self, name: str, variants: Sequence[str], build: Callable[[str], Formula], target: Target, threads: int
    ) -> None:
        self.name = name
        self.count = 1
        self.tunable = True
        self.clear_gain = 1.0  # The most that another variant's estimate may be of the definition's, to be the default.
        self.variants = list(variants)
        self.target, self.threads = target, threads
        self.sizes: dict[Var, int] = {}  # What its symbolic sizes are expected to be.
        self.weights: dict[Tensor, np.ndarray] = {}
        self.rows: Size = 1  # What chooses among its versions. It serves those in its `band`, and they the rest.
        self.band = ALL_SIZES
        self.other_versions: list[Task] = []
        self._keyed_variants = [variant for variant in variants if variant in _KEYED_VARIANTS]
        self._build = build
        self._rewrites: dict[str, Callable[[Formula], Formula]] = {}
        self._handicaps = dict(_HANDICAPS)
        self._defaults: dict[str, Candidate] = {}
        self._formulas: dict[str, Formula] = {}

    def __repr__(self) -> str:
        return f"Task({self.name!r}, count={self.count})"

    def describe(self, actual: bool = False) -> str:
        """The shapes of its inputs and outputs, as they are stored. If `actual`, open sizes are as expected."""
        formula = self.formula()
        main = [
            tensor for tensor in formula.inputs if sum(not arith.same(size, 1) for size in tensor.shape) > 1
        ] or formula.inputs

        def shape_of(tensor: Tensor) -> str:
            return f"[{','.join(str(typical(size, self.sizes) if actual else size) for size in tensor.shape)}]"

        return " -> ".join(", ".join(map(shape_of, side)) for side in (main, formula.outputs))

    @property
    def expected_sizes(self) -> dict[Var, int]:
        return {symbol: self.sizes.get(symbol, DEFAULT_SIZE) for symbol in self.formula().symbols}

    def expect(self, sizes: Mapping[Var, int]) -> None:
        if sizes != self.sizes:
            self.sizes = dict(sizes)
            self._defaults.clear()

    def add_versions(self) -> None:
        """Leaves it the sizes near those that it expects, and makes a task for each other band that can occur."""
        sizes, bands = self.expected_sizes, backend_of(self.target).bands
        self.rows = rows_of(self.formula(), sizes)
        if isinstance(self.rows, int) or not bands:
            return
        own = next(band for band in bands if band.holds(typical(self.rows, sizes)))
        found = {band: sizes if band is own else sizes_for(self.rows, band, sizes) for band in bands}
        possible = [band for band in bands if found[band]]
        starts = [0, *(band.least for band in possible[1:])]
        others = []
        for band, least, end in zip(possible, starts, [*starts[1:], math.inf], strict=True):
            version = self if band is own else copy.copy(self)
            version.band = Band(least, end - 1, band.usual)
            if band is not own:
                version.sizes, version._defaults, version.other_versions = found[band] or {}, {}, []
                others.append(version)
        self.other_versions = others

    @property
    def versions(self) -> list[Task]:
        return [self, *self.other_versions]

    def serves(self, sizes: Sequence[int]) -> bool:
        """Whether this is the version that runs when its formula's symbols have these values."""
        if self.band == ALL_SIZES:
            return True
        return self.band.holds(typical(self.rows, dict(zip(self.formula().symbols, sizes, strict=False))))

    def formula(self, variant: str | None = None) -> Formula:
        """The formula of a variant. The first is the task's definition, and the others must agree with it."""
        variant = variant or self.variants[0]
        if variant not in self._formulas:
            rewrite = self._rewrites.get(variant)
            self._formulas[variant] = rewrite(self.formula()) if rewrite else self._build(variant)
        return self._formulas[variant]

    def offer(self, variant: str, rewrite: Callable[[Formula], Formula], better: bool = False) -> None:
        """Adds a variant that is derived from the definition, when it is first needed.

        One that is simply `better` is preferred even where both wait for memory, so that versions share their weights.
        """
        if better:
            self._handicaps[self.variants[0]] = _SUPERSEDED
        self.variants.append(variant)
        self._rewrites[variant] = rewrite

    def offer_attention(self) -> None:
        backend = backend_of(self.target)
        may_round = bool(backend.matrix_types(self.target))
        if (tiling := backend.attention_tiling) and has_attention(self.formula(), may_round):
            self.offer(
                "attention",
                functools.partial(
                    online_softmax.rewrite, tiling_for=lambda found: tiling(found, self.target), may_round=may_round
                ),
            )
            self._handicaps[self.variants[0]] = _PLAIN_ATTENTION

    def offer_narrow_products(self) -> None:
        """Adds the variant, if there is one, that suits its narrow factors to a CPU's instructions."""
        is_offered = "narrow" in backend_of(self.target).rewrites
        if is_offered and (name := narrow_products.variant_for(self.formula(), self.target)):
            rewrite = functools.partial(narrow_products.rewrite, target=self.target)
            self.offer(name, rewrite, better=name == "widened")

    @cached_property
    def key(self) -> str:
        return digest(fingerprint(self.formula()), self._keyed_variants)

    @cached_property
    def family(self) -> str:
        """A digest that it shares with the tasks that differ only in what is fused around their reductions."""
        return digest(skeleton(self.formula()), self._keyed_variants)

    @cached_property
    def form(self) -> str:
        """A digest that it shares with the same formula at other shapes."""
        return digest(outline(self.formula()))

    @property
    def extents(self) -> list[int]:
        """What tells apart the tasks of one form."""
        reductions = [op for op in self.formula().ops if isinstance(op, Compute) and op.reduce_axis]
        loops = [axis.size for op in reductions for axis in (*op.axis, *op.reduce_axis)]
        return [typical(size, self.sizes) for size in loops or self.formula().outputs[0].shape]

    @property
    def operations(self) -> int:
        """Its operations, counted by the definition, so a faster algorithm shows as a higher rate."""
        return count_operations(self.formula(), self.sizes)

    def propose(self, variant: str, wanted: Mapping[str, str] | None = None) -> Candidate:
        return self._instantiate(variant, Choices(wanted))

    def try_to_propose(self, variant: str, wanted: Mapping[str, str], patience: float) -> Candidate:
        """Like `propose`, but whatever goes wrong is a `Refused`, and so is taking more than `patience` seconds."""
        choices = Choices(wanted)
        point = Point(variant, choices.taken, choices.offered)
        try:
            with processor_limit(patience):
                return self._instantiate(variant, choices)
        except Overdue as error:
            raise Refused(point, str(error), "timeout") from None
        except (Refused, UsageError):
            raise
        except TilewrightError as error:
            raise Refused(point, str(error)) from None
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise Refused(point, f"{error!r} at {place.filename}:{place.lineno}") from error

    def _instantiate(self, variant: str, choices: Choices) -> Candidate:
        formula, setting = self.formula(variant), Setting(self.target, self.threads, self.sizes)
        schedule, cycles = backend_of(self.target).schedule(formula, setting, choices)
        cycles *= self._handicaps.get(variant, 1)
        return Candidate(variant, choices.taken, choices.offered, formula, schedule, cycles, choices.features)

    def restore(self, variant: str, choices: dict[str, str], steps: list[Any]) -> Candidate:
        """The candidate that a record of this task describes."""
        formula = self.formula(variant)
        schedule = with_intrinsics(Schedule(formula.outputs).replay(steps))
        resolve_nests(schedule, formula.outputs, self.target)
        return Candidate(variant, choices, {}, formula, schedule)

    def with_knobs(self, candidate: Candidate) -> Candidate:
        """A restored candidate, with the options on offer around it."""
        return replace(
            candidate, offered=candidate.offered or self.propose(candidate.variant, candidate.choices).offered
        )

    def default_of(self, variant: str) -> Candidate:
        if variant not in self._defaults:
            self._defaults[variant] = self.propose(variant)
        return self._defaults[variant]

    def plausible(self, slack: float = 1.0) -> list[Candidate]:
        """The defaults of the variants estimated within `slack` times the best, best first."""
        setting, least_cycles = Setting(self.target, self.threads, self.sizes), backend_of(self.target).least_cycles
        found: list[Candidate] = []
        for floor, variant in sorted(
            (least_cycles(self.formula(variant), setting) * self._handicaps.get(variant, 1), variant)
            for variant in self.variants
        ):
            if not found or floor < slack * found[0].cycles:
                found = sorted([*found, self.default_of(variant)], key=lambda candidate: candidate.cycles)
        return [candidate for candidate in found if candidate.cycles <= slack * found[0].cycles]

    @property
    def default(self) -> Candidate:
        best = self.plausible()[0]
        if self.clear_gain < 1 and best.cycles > self.clear_gain * self.default_of(self.variants[0]).cycles:
            return self.default_of(self.variants[0])
        return best
