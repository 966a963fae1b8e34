"""The public functions: `compile`, `tasks`, `tune` and `build`."""

from __future__ import annotations

import functools
import gc
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilewright.codegen.build import KernelDraft, show_source
from tilewright.driver.arguments import (
    Shapes,
    distinct_targets,
    formula_task,
    formula_task_with,
    given_arrays,
    is_formula,
    is_template,
    matching_tasks,
    traced,
)
from tilewright.driver.cached import cached_model
from tilewright.driver.hints import with_names_as_hints
from tilewright.driver.ignored import warn_ignored, warn_once
from tilewright.errors import ScheduleError, TilewrightWarning, UsageError
from tilewright.runtime.cuda.executable import executable_for
from tilewright.runtime.kernel import Kernel
from tilewright.runtime.model import Model, bundle, executable_of, preference
from tilewright.schedule import Schedule
from tilewright.search.coverage import Coverage
from tilewright.search.lookup import choose, why_missed
from tilewright.search.records import RecordsArgument, Store
from tilewright.search.task import Task
from tilewright.target import Target, parse_target, resolve_threads
from tilewright.target.host import why_cannot_time
from tilewright.tensor import Tensor

if TYPE_CHECKING:
    from tilewright.driver.assemble import Selection
    from tilewright.driver.budget import Budget
    from tilewright.driver.plan import Plan
    from tilewright.driver.result import TuneResult
    from tilewright.search.templates import Template

LayoutArgument = str | Mapping[str, str]


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Compiling makes millions of small objects, and the cycle collector would spend a fifth of the time on them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 200_000), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_seldom_collecting()
def plan_for(
    source: Any, example_inputs: Any, target: str | Target | None, threads: int | None, **options: Any
) -> Plan:
    from tilewright.driver.plan import Options, load_onnx, make_plan  # Here, so that kernels never import onnx.

    settled = Options(parse_target(target), resolve_threads(threads), **options)
    exported = traced(source, example_inputs, settled.shapes)
    return make_plan(exported.model if exported else load_onnx(source), settled, exported)


@_seldom_collecting()
def select(wanted: Sequence[Task], records: RecordsArgument, require_tuned: bool = False) -> tuple[Selection, Coverage]:
    store = Store(records, must_exist=True)
    selection = {task: choose(task, store) for task in wanted}
    coverage = Coverage(
        (task.name, origin, why_missed(task, store) if origin == "default" else None)
        for task, (_, origin) in selection.items()
        if task.tunable
    )
    if require_tuned:
        coverage.require()
    return selection, coverage


@_seldom_collecting()
def build_plan(plan: Plan, records: RecordsArgument, require_tuned: bool = False) -> Model:
    from tilewright.driver.assemble import assemble

    selection, coverage = select(plan.tasks, records, require_tuned)
    reasons = {name: reason for reason, names in coverage.misses.items() for name in names}
    model = assemble(plan, selection)
    model.kernels = [replace(kernel, miss=reasons.get(kernel.name)) for kernel in model.kernels]
    return model


def coverage_of(model: Model) -> Coverage:
    """From the kernels alone, since a model from the cache has no tasks."""
    return Coverage((kernel.name, kernel.origin, kernel.miss) for kernel in model.kernels if kernel.tunable)


def _log(coverage: Coverage) -> None:
    counts = ", ".join(f"{count} {origin}" for origin, count in coverage.counts.items())
    for line in (f"schedules of the tunable kernels: {counts or 'none'}", *coverage.explain()):
        logging.getLogger("tilewright").info("%s", line)


def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    shapes: Shapes = None,
    target: str | Sequence[str] | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    opt_level: int = 3,
    layout: LayoutArgument = "auto",
    fast_algorithms: bool = True,
    require_tuned: bool = False,
) -> Model:
    """Compiles an ONNX file or ModelProto, a "zoo:" name, or a PyTorch module traced on `example_inputs`.

    Kernels that have been tuned use their records; the others get a default schedule, or with `require_tuned`
    are an error. Given several targets, the model runs the best build that this machine can, and saves them all.
    """
    if is_formula(source):
        raise UsageError("tw.compile takes a model; for a formula use tw.build")
    targets, team = distinct_targets(target), resolve_threads(threads)
    options = {"shapes": shapes, "opt_level": opt_level, "layout": layout, "fast_algorithms": fast_algorithms}
    if exported := traced(source, example_inputs, shapes):
        source = exported.model

    def build_for(machine: Target) -> Model:
        def build_anew() -> Model:
            return build_plan(plan_for(source, None, machine, team, **options), records, require_tuned)

        key = options | {"require_tuned": require_tuned}
        model = build_anew() if machine.gpu else cached_model(build_anew, source, records, machine, team, key)
        _log(coverage_of(model))
        return model

    builds = list(map(build_for, targets))
    best = max(builds, key=lambda build: preference(executable_of(build).program.triple, build.features))
    settings: dict[str, Any] = {"target": target, "threads": team, "records": records, "require_tuned": require_tuned}
    settings.update(options)
    again = functools.partial(compile, **settings)
    best = exported.wrap(best) if exported else with_names_as_hints(best, source, shapes, again)
    return bundle(best, lambda: builds) if len(builds) > 1 else best


def tasks(
    source: Any,
    example_inputs: Any = None,
    *,
    shapes: Shapes = None,
    target: str | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    opt_level: int = 3,
    layout: LayoutArgument = "auto",
    fast_algorithms: bool = True,
) -> list[Task]:
    """What `tune` would tune, given the same arguments. Records never change that."""
    del records  # Taken so that one set of options serves every call.
    options: dict[str, Any] = {
        "shapes": shapes,
        "opt_level": opt_level,
        "layout": layout,
        "fast_algorithms": fast_algorithms,
    }
    if is_formula(source):
        return [formula_task_with(source, example_inputs, target, threads, **options)]
    plan = plan_for(source, example_inputs, target, threads, **options)
    return [task for task in plan.tasks if task.tunable]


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
    layout: LayoutArgument = "auto",
    fast_algorithms: bool = True,
) -> TuneResult:
    """Searches for fast schedules of a model, a formula's list of tensors or a template, and records them.

    `seconds` and `trials` are totals; with neither, it takes 60 seconds. `inputs` is real data to
    measure with, and `only` a pattern that chooses tasks by name. `replay` runs one failed trial again.
    `ray` is the address of a Ray cluster to build and measure on, or "local" to start one.
    """
    from tilewright.driver.budget import Budget
    from tilewright.driver.progress import progress_display

    with progress_display(even_in_logs=False) as watcher:
        budget = Budget(seconds, trials, watcher=watcher, strategy=strategy, replay=replay)
        options = {"shapes": shapes, "opt_level": opt_level, "layout": layout, "fast_algorithms": fast_algorithms}
        result = tune_within(
            budget, Store(records), source, example_inputs, inputs, only, target, threads, ray, **options
        )
    for note in result.notes:
        print(f"note: {note}", file=sys.stderr)
    return result


@_seldom_collecting()
def tune_within(
    budget: Budget,
    store: Store,
    source: Any,
    example_inputs: Any,
    inputs: Any,
    only: str | None,
    target: str | None,
    threads: int | None,
    ray: str | None = None,
    **options: Any,
) -> TuneResult:
    from tilewright.driver.estimating import estimate_only
    from tilewright.driver.tuning import tune_kernels, tune_model

    samples = [] if inputs is None else [inputs] if isinstance(inputs, Mapping) else list(inputs)
    plan = None if is_formula(source) else plan_for(source, example_inputs, target, threads, **options)
    chosen = matching_tasks(
        [task for task in plan.tasks if task.tunable]
        if plan
        else [formula_task_with(source, example_inputs, target, threads, **options)],
        only,
    )
    if budget.replay:
        store = Store(False)
    store.add()
    machine = parse_target(target)
    reason = why_cannot_time(machine)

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
        example = [plan.exported.feed] if plan.exported and not options["shapes"] else []
        return tune_model(plan, chosen, samples or example, store, budget)

    if ray is None or not chosen:
        return estimate_only(chosen, store, reason, budget) if reason else search(budget, None)
    from tilewright.search.fleet import open_fleet

    warn_ignored("tuning on a cluster", "every node with a CPU compiles", parallel=budget.parallel)
    budget.report("joining the cluster")
    with open_fleet(ray, machine, resolve_threads(threads)) as crew:
        reason = reason or crew.objection_to_driver
        result = search(replace(budget, crew=crew), reason)
    unconfirmed = f"this machine cannot time the whole model ({reason}), so the times are sums over its tuned kernels"
    notes = [unconfirmed] if plan and reason else []
    return replace(result, notes=(*result.notes, *notes, crew.summary()))


def build(
    tensors: Sequence[Tensor] | Template,
    schedule: Schedule | None = None,
    *,
    target: str | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    require_tuned: bool = False,
) -> Kernel:
    """Compiles a formula, given as the list of its input and output tensors, or a template.

    Without a `schedule`, it uses the tuned one if there is a record, and the default otherwise.
    """
    task = formula_task(tensors, target, threads)
    formula, origin = task.formula(), "default"
    if schedule is None:
        selection, coverage = select([task], records, require_tuned)
        _log(coverage)
        candidate, origin = selection[task]
        formula, schedule = candidate.formula, candidate.schedule
    elif is_template(tensors) or require_tuned:
        raise UsageError("a template, or require_tuned, chooses the schedule itself; leave out schedule=")
    elif not isinstance(schedule, Schedule):
        raise ScheduleError(f"schedule must come from te.create_schedule, not be a {type(schedule).__name__}")
    else:
        warn_ignored("tw.build", "schedule= is used as it is; leave that out to use them", records=records or None)
    if schedule.overruns:
        warnings.warn(f"{'; '.join(schedule.overruns[:3])}; such reads give zero", TilewrightWarning, stacklevel=2)
    kernel = KernelDraft(formula, schedule, task.target)
    written = [at for at, tensor in enumerate(formula.arguments) if tensor in formula.outputs]
    sources = functools.partial(show_source, lowered=kernel.lowered, schedule=schedule, target=task.target)
    return Kernel(
        executable_for(kernel.draft.compile(), task.threads), written, sources, origin in ("tuned", "borrowed")
    )
