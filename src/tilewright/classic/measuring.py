"""Builders and runners as options of the one tuner, and the one way in which both tuning systems call it."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.classic.logs import MeasureResult, result_of
from tilewright.driver.budget import Budget
from tilewright.driver.estimating import estimate_only
from tilewright.driver.tuning import Given, tune_kernels
from tilewright.errors import ExecutionError, ScheduleError, TilewrightWarning
from tilewright.search.lookup import choose, record_of
from tilewright.search.records import BEST, Record, Store
from tilewright.search.task import Point, Task
from tilewright.target.host import why_cannot_time


class LocalBuilder:
    def __init__(self, timeout: float = 10, n_parallel: int | None = None, *args: Any, **build_options: Any) -> None:
        self.timeout, self.n_parallel = timeout, n_parallel


@dataclass
class LocalRunner:
    """`ref_input` lists the arrays to measure with. Counts shrink if they would not fit in the time."""

    timeout: float = 10
    number: int = 4
    repeat: int = 3
    min_repeat_ms: float = 0
    cooldown_interval: float = 0.1
    enable_cpu_cache_flush: bool = False
    module_loader: Any = None
    device: int = 0
    ref_input: Any = None


def budget_of(builder: Any, runner: Any, trials: int, early_stopping: float | None, strategy: str) -> Budget:
    """The builder and the runner may each be "local"."""
    runner = LocalRunner() if isinstance(runner, str) else runner
    return Budget(
        trials=int(trials),
        number=runner.number,
        repeat=runner.repeat,
        timeout=runner.timeout,
        min_repeat_ms=runner.min_repeat_ms,
        parallel=getattr(builder, "n_parallel", None),
        early_stopping=int(early_stopping) if early_stopping and 0 < early_stopping < trials else None,
        strategy=strategy,
    )


def run_trials(
    tasks: Mapping[Task, Given],
    store: Store,
    budget: Budget,
    report: Callable[[Task, Point, Record, MeasureResult], None],
) -> Sequence[str]:
    """Returns the tuner's notes.

    Failed trials never raise. Where the code cannot run, each task's best by estimate is reported.
    """
    last = time.monotonic()

    def on_trial(task: Task, point: Point, record: Record) -> None:
        nonlocal last
        report(task, point, record, result_of(record, time.monotonic() - last))
        last = time.monotonic()

    budget.on_trial = on_trial
    try:
        if reason := why_cannot_time(next(iter(tasks)).target):
            note = estimate_only(list(tasks), store, reason, budget).notes[0]
            warnings.warn(note, TilewrightWarning, stacklevel=3)
            for task in tasks:
                best = choose(task, store)[0]
                on_trial(task, best, record_of(task, best, BEST, None, measured=False))
        else:
            # A note's later lines say how to replay a trial, which these interfaces cannot.
            return [note.splitlines()[0] for note in tune_kernels(tasks, store, budget).notes]
    except (ExecutionError, ScheduleError) as error:
        warnings.warn(str(error), TilewrightWarning, stacklevel=3)
    return ()
