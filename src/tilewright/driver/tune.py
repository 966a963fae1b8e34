"""`tw.tune` and `tw.tasks`."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilewright.driver.assemble import assemble
from tilewright.driver.collector import seldom_collecting
from tilewright.driver.formulas import formula_task, given_arrays
from tilewright.driver.ignored import warn_ignored, warn_once
from tilewright.driver.layout_records import layout_record
from tilewright.driver.options import Options, Shapes
from tilewright.driver.plan import Plan, Planner, plan_for
from tilewright.driver.sources import is_formula
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.estimating import estimate_only
from tilewright.driver.tuning.layouts import choose_layouts
from tilewright.driver.tuning.measuring import tune_kernels, tune_model
from tilewright.driver.tuning.precisions import PrecisionSearch
from tilewright.driver.tuning.progress import progress_display
from tilewright.driver.tuning.result import TuneResult
from tilewright.errors import UsageError
from tilewright.graph.layouts import LayoutRequest
from tilewright.runtime.feeds import read_arrays
from tilewright.search.cluster import open_cluster
from tilewright.search.lookup import choose, record_of
from tilewright.search.records import BEST, RecordsArgument, RecordStore
from tilewright.search.task import Task
from tilewright.target.host import why_cannot_time

_WORTH_TUNING = 3  # Times what the last build and race take. With less time left, the precisions are all it chooses.
_Sample = Mapping[str, Any] | str | os.PathLike[str]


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
    """What `tune` would tune, given the same arguments. Records change that by the layouts and precisions in them."""
    options = Options.parse(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance)
    return _plan_and_tasks(source, options, example_inputs, records)[1]


def tune(
    source: Any,
    example_inputs: Any = None,
    *,
    seconds: float | None = None,
    trials: int | None = None,
    inputs: _Sample | Sequence[_Sample] | None = None,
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
    With a `tolerance` it first chooses each layer's precision, on the `inputs`.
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
    usual_layouts: bool = False,
) -> TuneResult:
    """`tune`, for the doors that make their own budget and store. Those that build from other records keep layouts."""
    listed = [] if inputs is None else [inputs] if isinstance(inputs, Mapping | str | os.PathLike) else inputs
    samples = [read_arrays(Path(each)) if isinstance(each, str | os.PathLike) else each for each in listed]
    keeps_plan = usual_layouts or only is not None or ray is not None or why_cannot_time(options.target)
    if is_formula(source) or budget.replay or (options.tolerance is None and keeps_plan):
        records: RecordsArgument = False if usual_layouts else store.path or False
        plan, tunable = _plan_and_tasks(source, options, example_inputs, records)
        return _tune_tasks(budget, store, plan, _matching(tunable, only), options, samples, ray)
    planner = Planner(source, options, example_inputs)
    if options.tolerance is None:
        return _tune_with_layouts(budget, store, planner, samples)
    return _tune_with_precisions(
        budget, store, planner, samples, only, ray, isinstance(source, str) and source.startswith("zoo:")
    )


def _tune_with_layouts(
    budget: Budget, store: RecordStore, planner: Planner, samples: Sequence[Mapping[str, Any]]
) -> TuneResult:
    usual = planner.plan()
    store.add()
    plan = choose_layouts(planner, usual, samples, store, budget)
    tunable = [task for task in plan.tasks if task.tunable]
    result = tune_model(plan, tunable, _feeds(plan, samples), store, budget, None if plan is usual else usual)
    if plan is usual:
        return result
    if result.verdict == "slower":
        store.add(layout_record({}, usual.graph, usual.options, result.before or 0.0))
        return replace(
            result, notes=(*result.notes, "other layouts lost the last race, so the usual ones are recorded")
        )
    return replace(result, notes=(*result.notes, "some images are stored in other layouts, which measured faster"))


def _feeds(plan: Plan, samples: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    feeds = list(map(plan.exported.completed, samples)) if plan.exported else samples
    return feeds or ([plan.examples] if plan.examples else [])


def _tune_with_precisions(
    budget: Budget,
    store: RecordStore,
    planner: Planner,
    samples: Sequence[Mapping[str, Any]],
    only: str | None,
    ray: str | None,
    from_zoo: bool,
) -> TuneResult:
    options = planner.options
    if reason := why_cannot_time(options.target):
        raise UsageError(f"tolerance needs a machine that can run and time the model, and this one cannot: {reason}")
    if not samples and not from_zoo:
        raise UsageError("tolerance is measured on real data; give several feeds with inputs= or --inputs")
    store.add()
    search = PrecisionSearch(
        planner, list(map(planner.exported.completed, samples)) if planner.exported else samples, budget
    )
    mix = search.choose(store)
    plan = planner.plan(functools.partial(mix.apply, target=options.target))
    chosen, result = _matching([task for task in plan.tasks if task.tunable], only), TuneResult(0, {}, None, None)
    if budget.remaining > _WORTH_TUNING * search.closing_seconds:
        rest = replace(budget, seconds=budget.seconds and budget.seconds - search.closing_seconds)
        result = _tune_tasks(rest, store, plan, chosen, options, samples, ray)
    selection = {version: choose(version, store) for task in plan.tasks for version in task.versions}
    result = search.against_float32(result, mix, plan, assemble(plan, selection))
    if result.verdict != "slower":
        return result
    # The mix alone was no slower than float32, so the loss is the tuned schedules'.
    store.add(
        *(record_of(task, task.default, BEST, None) for task, (_, origin) in selection.items() if origin == "tuned")
    )
    return replace(result, notes=(*result.notes, "the tuned kernels lost the last race, so the defaults are recorded"))


def _tune_tasks(
    budget: Budget,
    store: RecordStore,
    plan: Plan | None,
    chosen: list[Task],
    options: Options,
    samples: Sequence[Mapping[str, Any]],
    ray: str | None,
) -> TuneResult:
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
                "tuning",
                "this machine cannot run the model on them; give the sizes with shapes=",
                inputs=samples or None,
            )
            return tune_kernels({task: {} for task in chosen}, store, budget)
        return tune_model(plan, chosen, _feeds(plan, samples), store, budget)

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


def _plan_and_tasks(
    source: Any, options: Options, example_inputs: Any, records: RecordsArgument
) -> tuple[Plan | None, list[Task]]:
    """A model's plan and its tunable tasks, or a formula's one task."""
    if is_formula(source):
        return None, [formula_task(source, options, example_inputs)]
    plan = plan_for(source, options, example_inputs, records)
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
