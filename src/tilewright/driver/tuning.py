"""Shares a budget among tasks, then confirms the winners where they will really run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tilewright.driver.assemble import Selection, assemble
from tilewright.driver.plan import Plan
from tilewright.driver.profiling import Feed, invented_feed, observe_sizes, profile_in_turns
from tilewright.errors import ExecutionError, InputError, UsageError
from tilewright.runtime.model import executable_of, ordered_inputs
from tilewright.search.lookup import BEST, choose, record_of
from tilewright.search.records import Store
from tilewright.search.stopwatch import Pacing
from tilewright.search.task import Task
from tilewright.search.tuner import Lab, Tuner
from tilewright.tensor import Tensor

DEFAULT_SECONDS = 60.0
NOTHING_TO_TUNE = "there is nothing to tune: the model has no convolution, matrix product or other reduction"
_BATCH = 5  # Trials that a task gets before the next is chosen.
_RACE_SECONDS = 0.02
_MAX_COLD_BYTES = 256 << 20


@dataclass(frozen=True)
class TuneResult:
    """`before` and `after` are seconds for one run, untuned and tuned; None if this machine cannot run the code."""

    trials: int
    failures: dict[str, int]
    before: float | None
    after: float | None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Progress:
    fraction: float
    activity: str
    trials: int = 0
    speedup: float = 1.0


@dataclass
class Budget:
    """`seconds` and `trials` are totals. The rest say how to measure, and are tvmc's flags of those names."""

    seconds: float | None = None
    trials: int | None = None
    number: int = 1
    repeat: int = 3
    timeout: float = 10.0
    min_repeat_ms: float = 0.0
    parallel: int | None = None
    early_stopping: int | None = None
    watcher: Callable[[Progress], None] = lambda progress: None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        for name, kind in (("seconds", int | float), ("trials", int)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and 0 < value < float("inf")):
                raise UsageError(f"{name} must be a positive number, not {value!r}")
        if self.seconds is None and self.trials is None:
            self.seconds = DEFAULT_SECONDS

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def share(self, fraction: float, most: float) -> float:
        return min(most, fraction * self.seconds) if self.seconds else most / 2

    def report(self, activity: str, trials: int = 0, speedup: float = 1.0) -> None:
        spent = max(self.elapsed / self.seconds if self.seconds else 0, trials / self.trials if self.trials else 0)
        self.watcher(Progress(min(spent, 1.0), activity, trials, speedup))


@contextmanager
def _open_lab(store: Store, budget: Budget, cold_bytes: int) -> Iterator[Lab]:
    limit = min(budget.timeout / 4, budget.share(1 / 120, 1.0))
    pacing = Pacing(_RACE_SECONDS, limit, budget.number, budget.repeat, budget.min_repeat_ms / 1000)
    lab = Lab(store, pacing, budget.timeout, min(cold_bytes, _MAX_COLD_BYTES), budget.parallel)
    try:
        yield lab
    finally:
        lab.close()


def _search(costs: Mapping[Tuner, float], fixed: float, lab: Lab, budget: Budget, reserve: float) -> list[str]:
    """Gives each batch of trials to the task with the most to gain for the time that it takes. Returns notes."""
    spent = dict.fromkeys(costs, 0.0)
    notes = []

    def out_of_time() -> bool:
        return budget.seconds is not None and budget.elapsed > budget.seconds - reserve

    def promise(tuner: Tuner) -> float:
        return costs[tuner] / tuner.speedup / (0.3 + spent[tuner]) / (1 + tuner.trials_since_gain / 15)

    def is_open(tuner: Tuner) -> bool:
        return not tuner.exhausted and tuner.trials_since_gain < (budget.early_stopping or float("inf"))

    while open_tuners := list(filter(is_open, costs)):
        remaining = _BATCH if budget.trials is None else budget.trials - lab.trials
        if remaining <= 0 or (lab.trials and out_of_time()):
            break
        # Every task is seen once before any is seen again, unless that would use up most of the budget.
        unseen = [tuner for tuner in open_tuners if not tuner.trials]
        early = budget.seconds is None or budget.elapsed < 0.6 * budget.seconds
        tuner = max(unseen if unseen and early else open_tuners, key=promise)
        count = (
            min(_BATCH, remaining) if tuner.trials else min(3, max(1, remaining // len(unseen)) if budget.trials else 3)
        )
        speedup = (fixed + sum(costs.values())) / (fixed + sum(cost / other.speedup for other, cost in costs.items()))
        budget.report(tuner.task.name, lab.trials, speedup)
        start = time.monotonic()
        try:
            tuner.run(count, out_of_time)
        except InputError as error:
            if len(costs) == 1 and not fixed:
                raise
            tuner.exhausted = True
            notes.append(str(error))
        spent[tuner] += time.monotonic() - start
    if lab.shortened and (budget.number > 1 or budget.repeat > 3 or budget.min_repeat_ms):
        notes.append("the requested repeat counts were reduced to fit the time")
    return notes + [
        f"{count} trials failed ({cause}), as in {lab.examples[cause]}" for cause, count in lab.failures.items()
    ]


def estimate_only(tasks: Sequence[Task], store: Store, reason: str) -> TuneResult:
    store.add(*(record_of(task, task.default, BEST, None, measured=False) for task in tasks))
    note = f"nothing was timed, because the code cannot run here ({reason}); schedules were ranked by estimate"
    return TuneResult(0, {}, None, None, (note,))


def tune_kernel(task: Task, inputs: Mapping[Tensor, np.ndarray], store: Store, budget: Budget) -> TuneResult:
    with _open_lab(store, budget, 0) as lab:
        tuner = Tuner(task, lab, inputs)
        notes = _search({tuner: 1.0}, 0.0, lab, budget, reserve=budget.share(0.04, 1.0))
        before, after = tuner.confirm()
    return TuneResult(lab.trials, dict(lab.failures), before, after, tuple(notes))


def tune_model(
    plan: Plan, tasks: Sequence[Task], samples: Sequence[Mapping], store: Store, budget: Budget
) -> TuneResult:
    budget.report("building the untuned model")
    start = budget.elapsed
    defaults: Selection = {task: (task.default, "default") for task in plan.tasks}
    untuned = assemble(plan, defaults)
    build_seconds = budget.elapsed - start
    feeds: list[Feed] = [ordered_inputs(untuned.inputs, sample) for sample in samples] or [invented_feed(plan, untuned)]
    try:
        observe_sizes(plan, untuned, feeds)
    except ExecutionError as error:
        raise (
            error
            if samples
            else InputError(
                f"the model does not run on random inputs ({error}); supply real ones with --inputs or inputs="
            )
        ) from None
    (first,) = profile_in_turns(plan, [untuned], feeds, budget.share(0.01, 1.0))
    if not tasks:
        return TuneResult(0, {}, first.total, first.total, (NOTHING_TO_TUNE,))

    confirming = max(budget.share(0.04, 8.0), 10 * first.total)
    with _open_lab(store, budget, executable_of(untuned).weights.size) as lab:
        tuners = {Tuner(task, lab): first.tasks[task] for task in tasks}
        fixed = max(first.total - sum(tuners.values()), 1e-9)
        notes = _search(tuners, fixed, lab, budget, reserve=0.7 * build_seconds + confirming + 0.5)

    budget.report("confirming the winners in the whole model", lab.trials)
    selection = {task: choose(task, store) for task in plan.tasks}
    selection = {task: defaults[task] if choice[1] == "default" else choice for task, choice in selection.items()}
    before, after = profile_in_turns(plan, [untuned, assemble(plan, selection)], feeds, confirming)
    changed = [task for task in tasks if selection[task][0].identity != defaults[task][0].identity]
    losers = [task for task in changed if after.tasks[task] > before.tasks[task]]
    total = after.total - sum(after.tasks[task] - before.tasks[task] for task in losers)
    if total >= before.total or losers == changed:
        losers, total = changed, before.total
    store.add(*(record_of(task, defaults[task][0], BEST, before.tasks[task] / task.count) for task in losers))
    return TuneResult(lab.trials, dict(lab.failures), before.total, total, tuple(notes))
