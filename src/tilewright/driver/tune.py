"""`tw.tune` and `tw.tasks`."""

from __future__ import annotations

import fnmatch
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilewright.driver.collector import seldom_collecting
from tilewright.driver.formulas import formula_task, given_arrays
from tilewright.driver.ignored import warn_ignored, warn_once
from tilewright.driver.options import Options, Shapes
from tilewright.driver.plan import Plan, plan_for
from tilewright.driver.sources import is_formula
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.estimating import estimate_only
from tilewright.driver.tuning.measuring import tune_kernels, tune_model
from tilewright.driver.tuning.progress import progress_display
from tilewright.driver.tuning.result import TuneResult
from tilewright.errors import UsageError
from tilewright.graph.layouts import LayoutRequest
from tilewright.search.cluster import open_cluster
from tilewright.search.records import RecordsArgument, RecordStore
from tilewright.search.task import Task
from tilewright.target.host import why_cannot_time


def tasks(
    source: Any,
    example_inputs: Any = None,
    *,
    shapes: Shapes = None,
    target: str | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    opt_level: int = 3,
    layout: LayoutRequest = "auto",
    fast_algorithms: bool = True,
    precision: str = "float32",
    tolerance: float | None = None,
) -> list[Task]:
    """What `tune` would tune, given the same arguments. Records never change that."""
    del records  # Taken so that one set of options serves every call.
    options = Options.parse(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance)
    return _plan_and_tasks(source, options, example_inputs)[1]


def tune(
    source: Any,
    example_inputs: Any = None,
    *,
    seconds: float | None = None,
    trials: int | None = None,
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    only: str | None = None,
    strategy: str = "auto",
    replay: str | None = None,
    ray: str | None = None,
    shapes: Shapes = None,
    target: str | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    opt_level: int = 3,
    layout: LayoutRequest = "auto",
    fast_algorithms: bool = True,
    precision: str = "float32",
    tolerance: float | None = None,
) -> TuneResult:
    """Searches for fast schedules of a model, a formula's list of tensors or a template, and records them.

    `seconds` and `trials` are totals; with neither, it takes 60 seconds. `inputs` is real data to
    measure with, and `only` a pattern that chooses tasks by name. `replay` runs one failed trial again.
    `ray` is the address of a Ray cluster to build and measure on, or "local" to start one.
    """
    options = Options.parse(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance)
    with progress_display(even_in_logs=False) as watcher:
        budget = Budget(seconds, trials, watcher=watcher, strategy=strategy, replay=replay)
        result = tune_within(budget, RecordStore(records), source, options, example_inputs, inputs, only, ray)
    for note in result.notes:
        print(f"note: {note}", file=sys.stderr)
    return result


@seldom_collecting()
def tune_within(
    budget: Budget,
    store: RecordStore,
    source: Any,
    options: Options,
    example_inputs: Any = None,
    inputs: Any = None,
    only: str | None = None,
    ray: str | None = None,
) -> TuneResult:
    """`tune`, for the doors that make their own budget and store."""
    samples = [] if inputs is None else [inputs] if isinstance(inputs, Mapping) else list(inputs)
    plan, tunable = _plan_and_tasks(source, options, example_inputs)
    chosen = _matching(tunable, only)
    if budget.replay:
        store = RecordStore(False)
    store.add()
    reason = why_cannot_time(options.target)

    def search(budget: Budget, reason: str | None) -> TuneResult:
        if plan is None:
            if len(samples) > 1:
                warn_once("tuning a formula ignores all inputs but the first feed: it is timed at one size")
            return tune_kernels({chosen[0]: given_arrays(chosen[0], samples[0] if samples else {})}, store, budget)
        if reason:  # This machine is unlike the cluster's, so it cannot confirm the winners in the whole model.
            warn_ignored(
                "tuning", "this machine cannot run the model on them; give the sizes with shapes=", inputs=inputs
            )
            return tune_kernels({task: {} for task in chosen}, store, budget)
        feeds = list(map(plan.exported.completed, samples)) if plan.exported else samples
        return tune_model(plan, chosen, feeds or ([plan.examples] if plan.examples else []), store, budget)

    if ray is None or not chosen:
        return estimate_only(chosen, store, reason, budget) if reason else search(budget, None)
    warn_ignored("tuning on a cluster", "every node with a CPU compiles", parallel=budget.parallel)
    budget.report("joining the cluster")
    with open_cluster(ray, options.target, options.threads) as pool:
        reason = reason or pool.objection_to_driver
        result = search(replace(budget, pool=pool), reason)
    unconfirmed = f"this machine cannot time the whole model ({reason}), so the times are sums over its tuned kernels"
    notes = [unconfirmed] if plan and reason else []
    return replace(result, notes=(*result.notes, *notes, pool.summary()))


def _plan_and_tasks(source: Any, options: Options, example_inputs: Any) -> tuple[Plan | None, list[Task]]:
    """A model's plan and its tunable tasks, or a formula's one task."""
    if is_formula(source):
        return None, [formula_task(source, options, example_inputs)]
    plan = plan_for(source, options, example_inputs)
    return plan, [task for task in plan.tasks if task.tunable]


def _matching(candidates: list[Task], pattern: str | None) -> list[Task]:
    """`pattern` is a shell pattern for the whole name, or else a regular expression to find in it."""
    if pattern is None:
        return candidates
    found = [task for task in candidates if fnmatch.fnmatchcase(task.name, pattern)]
    try:
        found = found or [task for task in candidates if re.search(pattern, task.name)]
    except re.error:
        found = []
    if not found:
        raise UsageError(
            f"no task matches {pattern!r}; the tasks are: {', '.join(task.name for task in candidates) or 'none'}"
        )
    return found
