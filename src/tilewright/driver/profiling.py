"""Timing whole models, and each kernel where it stands in one."""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.driver.plan import Plan
from tilewright.ir.rewrite import evaluate_size
from tilewright.runtime.arrays import filled_input, ordered_inputs
from tilewright.runtime.model import Model, executable_of
from tilewright.search.comparison import Comparison
from tilewright.search.task import Task

Feed = Sequence[np.ndarray]


@dataclass(frozen=True)
class Profile:
    """Seconds for one run in each round: of the whole model, and of all the calls of each task."""

    rounds: Sequence[float]
    task_rounds: Mapping[Task, Sequence[float]]

    @cached_property
    def total(self) -> float:
        return statistics.median(self.rounds)

    @cached_property
    def tasks(self) -> dict[Task, float]:
        return {task: statistics.median(rounds) for task, rounds in self.task_rounds.items()}


def compare(before: Profile, after: Profile, task: Task | None = None) -> Comparison:
    """Two profiles that were taken in turns, as a whole or in one task. They may be one and the same."""
    old, new = (profile.task_rounds[task] if task else profile.rounds for profile in (before, after))
    return Comparison.unchanged(old) if before is after else Comparison.of(old, new)


def invented_feed(plan: Plan, model: Model, seed: int = 0) -> Feed:
    """Random inputs at the default sizes."""
    return [
        filled_input(port, [evaluate_size(size, plan.sizes) for size in value.shape], seed=seed)
        for port, value in zip(model.inputs, plan.graph.inputs, strict=True)
    ]


def feed_for(plan: Plan, model: Model, inputs: Mapping[str, Any] | None) -> Feed:
    inputs = plan.examples if inputs is None else plan.exported.completed(inputs) if plan.exported else inputs
    return invented_feed(plan, model) if inputs is None else ordered_inputs(model.inputs, inputs)


def observe_sizes(plan: Plan, model: Model, feeds: Sequence[Feed]) -> dict[Task, dict[Task, float]]:
    """For each task, the versions that ran, each with its share of the time. Each now expects its slowest call's sizes.

    A task that never ran stands for itself.
    """
    executable = executable_of(model)
    calls = [
        (*call, step.kernel)
        for feed in feeds
        for step, call in zip(executable.program.steps, executable.profile(feed), strict=True)
    ]
    spent: dict[Task, dict[Task, float]] = {task: {} for task in plan.tasks}
    for seconds, sizes, kernel in sorted(calls):
        task = plan.tasks[kernel]
        symbols = task.formula().symbols
        # A call with no rows says nothing about the calls that will matter.
        seen = {symbol: size for symbol, size in zip(symbols, sizes, strict=True) if size > 0 or symbol.lo < 0}
        version = next(each for each in task.versions if each.serves(list((task.expected_sizes | seen).values())))
        version.expect(task.sizes | seen)
        spent[task][version] = spent[task].get(version, 1e-12) + seconds
    return {
        task: {version: seconds / sum(own.values()) for version, seconds in own.items()} or {task: 1.0}
        for task, own in spent.items()
    }


def profile_in_turns(
    plan: Plan,
    models: Sequence[Model],
    feeds: Sequence[Feed],
    seconds: float,
    least_rounds: int = 1,
    others: Sequence[tuple[Plan, Model]] = (),
) -> list[Profile]:
    """The profiles of `others`, which are builds of other plans, then those of the `models`."""
    return race_builds([*others, *((plan, model) for model in models)], feeds, seconds, least_rounds)


def race_builds(
    builds: Sequence[tuple[Plan, Model]], feeds: Sequence[Feed], seconds: float, least_rounds: int = 1
) -> list[Profile]:
    """Taking turns gives every model the same share of a noisy machine. The first round is not counted."""
    plans, models = zip(*builds, strict=True)
    executables = list(map(executable_of, models))
    totals: list[list[float]] = [[] for _ in models]
    parts: list[list[np.ndarray]] = [[] for _ in models]
    deadline = time.monotonic() + seconds
    while len(totals[0]) <= least_rounds or (time.monotonic() < deadline and len(totals[0]) < 300):
        for plan, executable, total, part in zip(plans, executables, totals, parts, strict=True):
            kernels = [step.kernel for step in executable.program.steps]
            for repeat in range(
                1 + (len(models) > 1 and sum(total[-1:]) < 0.05)
            ):  # The first brings its weights back into cache.
                start = time.perf_counter()
                times = [[call[0] for call in executable.profile(feed)] for feed in feeds]
                elapsed = (time.perf_counter() - start) / len(feeds)
                total[len(total) - repeat :] = [elapsed]
                part[len(part) - repeat :] = [np.bincount(kernels, np.mean(times, axis=0), len(plan.tasks))]
    return [
        Profile(total[1:], dict(zip(plan.tasks, np.transpose(part[1:]).tolist(), strict=True)))
        for plan, total, part in zip(plans, totals, parts, strict=True)
    ]
