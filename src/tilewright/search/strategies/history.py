"""What a strategy knows: the knobs seen so far, and how each trial went."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

Offered = Mapping[str, list[str]]
KnobValues = tuple[str, dict[str, str]]  # A variant, and the values wanted for its knobs.


@dataclass(frozen=True)
class Trial:
    """One tried point.

    `seconds` is None if it failed. `offered` is empty for a trial that is known only from a record.
    """

    variant: str
    choices: dict[str, str]
    seconds: float | None
    offered: Offered = field(default_factory=dict)


@dataclass
class History:
    random: random.Random
    # The knobs of each variant, and every option that they have offered. Which knobs there are may depend on others.
    knobs: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    related: list[list[Trial]] = field(default_factory=list)  # Those of the same formula at other shapes.
    best: Trial | None = None
    latest: Trial | None = None  # What the last proposal turned out to be.

    def learn_knobs(self, variant: str, offered: Offered) -> None:
        known = self.knobs.setdefault(variant, {})
        for knob, options in offered.items():
            if known.get(knob) != options:
                known[knob] = list(dict.fromkeys([*known.get(knob, ()), *options]))

    def ranked(self) -> list[Trial]:
        """The trials that worked, fastest first."""
        working = [trial for trial in self.trials if trial.seconds and trial.variant in self.knobs]
        return sorted(working, key=lambda trial: trial.seconds or 0)

    def draw(self) -> KnobValues:
        variant = self.random.choice(list(self.knobs))
        return variant, {knob: self.random.choice(options) for knob, options in self.knobs[variant].items()}

    def mutate(self, variant: str, choices: dict[str, str]) -> KnobValues:
        knobs = self.knobs[variant]
        turned = self.random.sample(list(knobs), min(len(knobs), self.random.choice((1, 1, 2))))
        return variant, choices | {knob: self.random.choice(knobs[knob]) for knob in turned}


Strategy = Callable[[History], Iterator[KnobValues]]
