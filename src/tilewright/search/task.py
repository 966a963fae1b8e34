"""A task is a kernel to be tuned: one or more formulas of the same result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tilewright.analysis.fingerprint import digest, fingerprint, skeleton
from tilewright.analysis.work import DEFAULT_SIZE, count_operations
from tilewright.autoschedule import Choices, Setting, auto_schedule, least_cycles
from tilewright.ir import arith
from tilewright.ir.expr import Var
from tilewright.schedule import Schedule
from tilewright.target import Target
from tilewright.tensor import Formula, Tensor


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to compute a task. `offered` holds the other values that each of its knobs could take."""

    variant: str
    formula: Formula
    schedule: Schedule
    choices: dict[str, str] = field(default_factory=dict)
    offered: dict[str, list[str]] = field(default_factory=dict)
    cycles: float = 0.0

    @cached_property
    def identity(self) -> str:
        return digest(self.variant, self.schedule.steps)


class Task:
    """`name` is shared with the kernel that it becomes; `count` is how often that is called."""

    def __init__(
        self, name: str, variants: Sequence[str], build: Callable[[str], Formula], target: Target, threads: int
    ) -> None:
        self.name = name
        self.count = 1
        self.tunable = True
        self.variants = list(variants)
        self.target, self.threads = target, threads
        self.sizes: dict[Var, int] = {}  # What its symbolic sizes are expected to be.
        self.weights: dict[Tensor, np.ndarray] = {}
        self._build = build
        self._defaults: dict[str, Candidate] = {}
        self._formulas: dict[str, Formula] = {}

    def __repr__(self) -> str:
        return f"Task({self.name!r}, count={self.count})"

    def describe(self) -> str:
        """The shapes of its inputs and outputs, as they are stored."""
        formula = self.formula()
        main = [
            tensor for tensor in formula.inputs if sum(not arith.same(size, 1) for size in tensor.shape) > 1
        ] or formula.inputs
        sides = (
            ", ".join(f"[{','.join(map(str, tensor.shape))}]" for tensor in side) for side in (main, formula.outputs)
        )
        return " -> ".join(sides)

    @property
    def expected_sizes(self) -> dict[Var, int]:
        return {symbol: self.sizes.get(symbol, DEFAULT_SIZE) for symbol in self.formula().symbols}

    def expect(self, sizes: Mapping[Var, int]) -> None:
        if sizes != self.sizes:
            self.sizes = dict(sizes)
            self._defaults.clear()

    def formula(self, variant: str | None = None) -> Formula:
        """The first variant is the task's definition; the others must agree with it."""
        variant = variant or self.variants[0]
        if variant not in self._formulas:
            self._formulas[variant] = self._build(variant)
        return self._formulas[variant]

    @cached_property
    def key(self) -> str:
        return digest(fingerprint(self.formula()), self.variants)

    @cached_property
    def family(self) -> str:
        """Shared with the tasks that differ only in what is fused around their reductions."""
        return digest(skeleton(self.formula()), self.variants)

    @property
    def operations(self) -> int:
        """Counted by the definition, so a faster algorithm shows as a higher rate."""
        return count_operations(self.formula(), self.sizes)

    def propose(self, variant: str, wanted: Mapping[str, str] | None = None) -> Candidate:
        formula, choices = self.formula(variant), Choices(wanted)
        schedule, cycles = auto_schedule(formula, Setting(self.target, self.threads, self.sizes), choices)
        return Candidate(variant, formula, schedule, choices.taken, choices.offered, cycles)

    def default_of(self, variant: str) -> Candidate:
        if variant not in self._defaults:
            self._defaults[variant] = self.propose(variant)
        return self._defaults[variant]

    def plausible(self, slack: float = 1.0) -> list[Candidate]:
        """The defaults of the variants estimated within `slack` times the best, best first."""
        setting = Setting(self.target, self.threads, self.sizes)
        found: list[Candidate] = []
        for floor, variant in sorted(
            (least_cycles(self.formula(variant), setting), variant) for variant in self.variants
        ):
            if not found or floor < slack * found[0].cycles:
                found = sorted([*found, self.default_of(variant)], key=lambda candidate: candidate.cycles)
        return [candidate for candidate in found if candidate.cycles <= slack * found[0].cycles]

    @property
    def default(self) -> Candidate:
        return self.plausible()[0]
