"""Tunes kernels or a whole model, confirms the winners where they will really run, then times them afresh."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from tilewright.driver.assemble import assemble
from tilewright.driver.plan import Plan
from tilewright.driver.profiling import Feed, Profile, compare, invented_feed, observe_sizes, profile_in_turns
from tilewright.driver.selection import Selection
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.result import TuneResult, with_race
from tilewright.driver.tuning.task_scheduler import schedule_tasks
from tilewright.errors import ExecutionError, InputError, UsageError
from tilewright.runtime.arrays import ordered_inputs
from tilewright.runtime.model import Model, executable_of
from tilewright.search.comparison import CLEAR_CHANGE, USUAL_ROUNDS, Comparison
from tilewright.search.lookup import choose, record_of
from tilewright.search.measurer import Measurer, parse_replay_code
from tilewright.search.pool import LocalPool
from tilewright.search.records import BEST, RecordStore
from tilewright.search.stopwatch import Pacing
from tilewright.search.task import Refused, Task
from tilewright.search.tuner import Tuner
from tilewright.tensor import Tensor

NOTHING_TO_TUNE = "there is nothing to tune: the model has no convolution, matrix product or other reduction"
_RACE_SECONDS = 0.012
_MAX_COLD_BYTES = 256 << 20
_FINAL_RUNS = 2 * (USUAL_ROUNDS + 2)  # Of two contenders, with their warming up.
_MOST_FOR_CLOSING = 0.3  # Of the budget, however slow the code.
_WENT_BACK = "{} lost the last race, so the default is recorded instead"

Given = Mapping[Tensor, np.ndarray]


@contextmanager
def _open_measurer(store: RecordStore, budget: Budget, reserve: float, cold_bytes: int = 0) -> Iterator[Measurer]:
    """A measurer within the budget. `reserve` is the seconds to leave for what follows the search."""
    limit = min(budget.timeout / 4, budget.share(1 / 120, 1.0))
    pacing = Pacing(_RACE_SECONDS, limit, budget.number, budget.repeat, budget.min_repeat_ms / 1000)
    pacing = replace(pacing, cooldown=budget.cooldown, flush_bytes=budget.flush_bytes)
    pool = budget.pool or LocalPool(budget.parallel)
    measurer = Measurer(
        pool, RecordStore(False) if budget.replay else store, pacing, budget.timeout, budget.strategy, budget.seed
    )
    measurer.cold_bytes, measurer.on_trial = min(cold_bytes, _MAX_COLD_BYTES), budget.on_trial
    measurer.compile_timeout = budget.compile_timeout
    if budget.seconds and not budget.replay:
        measurer.deadline, measurer.grace = budget.started + budget.seconds - reserve, 0.05 * budget.seconds
    try:
        yield measurer
    finally:
        if pool is not budget.pool:
            pool.close()


def _result(measurer: Measurer, budget: Budget, notes: list[str]) -> TuneResult:
    if measurer.shortened and (budget.number > 1 or budget.repeat > 3 or budget.min_repeat_ms):
        notes.append("the requested repeat counts were reduced to fit the time")
    for cause, example in measurer.examples.items():
        count, replay = measurer.failures[cause], budget.spell_replay(example.replay)
        notes.append(
            f"the trial failed ({cause}): {example.detail}"
            if budget.replay
            else f"{count} trial{'s' * (count > 1)} failed ({cause}), as in {example.task}: "
            f"{example.detail.splitlines()[0][:300] if example.detail else cause}\n  to replay it: {replay}"
        )
    return TuneResult(measurer.trials, dict(measurer.failures), None, None, tuple(notes), dict(measurer.examples))


def _replay(tuners: Sequence[Tuner], measurer: Measurer, budget: Budget) -> TuneResult:
    name, variant, choices = parse_replay_code(budget.replay or "")
    tuner = next((tuner for tuner in tuners if tuner.task.name == name and variant in tuner.task.variants), None)
    if tuner is None:
        raise UsageError(f"there is no task {name!r} with a variant {variant!r} to replay; keep the other options too")
    try:
        tuner.replay(tuner.task.try_to_propose(variant, choices, budget.timeout))
    except Refused as refusal:
        measurer.note(tuner.task, refusal.point, refusal.cause, None, str(refusal))
    result = _result(measurer, budget, [] if measurer.failures else ["the trial worked this time"])
    return replace(result, after=tuner.seconds or None)


def _search(costs: Mapping[Tuner, float | None], fixed: float, measurer: Measurer, budget: Budget) -> list[str]:
    notes = schedule_tasks(costs, fixed, measurer, budget)
    for tuner in costs if measurer.store.refresh() else ():
        tuner.defend()
    return notes


def tune_kernels(tasks: Mapping[Task, Given], store: RecordStore, budget: Budget) -> TuneResult:
    """Tunes tasks apart from any model.

    Each task comes with the inputs that are not to be made up, and weighs as its `count` calls.
    """
    with _open_measurer(store, budget, reserve=budget.share(0.05, 1.0)) as measurer:
        tuners = [Tuner(task, measurer, given) for task, given in tasks.items()]
        if budget.replay:
            return _replay(tuners, measurer, budget)
        most = _MOST_FOR_CLOSING * (budget.seconds or 0)
        measurer.reserve = lambda: min(
            most, sum(4 * _RACE_SECONDS + _closing_seconds(t) for t in tuners if t.incumbent)
        )
        notes = _search(dict.fromkeys(tuners), 0.0, measurer, budget)
        working = [tuner for tuner in tuners if tuner.incumbent] or tuners[:1]
        budget.report("timing the winners afresh", measurer.trials)
        races = _race_kernels(working, budget, notes)
    result = _result(measurer, budget, notes)
    if races is None:
        return result
    kernels = dict.fromkeys(tasks) | {tuner.task: race for tuner, race in races.items() if not tuner.has_default}
    return with_race(result, Comparison.total((tuner.task.count, race) for tuner, race in races.items()), kernels)


def _closing_seconds(tuner: Tuner) -> float:
    """About what the last choice and the last race of a kernel take."""
    return 2 * _FINAL_RUNS * tuner.seconds * tuner.speedup


def _race_kernels(tuners: Sequence[Tuner], budget: Budget, notes: list[str]) -> dict[Tuner, Comparison] | None:
    """Settles each kernel's winner, then times it on new samples. None if a race fails. Adds to `notes`."""
    for tuner in tuners:
        tuner.settle()
    races, seconds = {}, budget.share(0.02, 0.4) / len(tuners)
    for at, tuner in enumerate(tuners):
        name, share = tuner.task.name, _closing_seconds(tuner) / sum(map(_closing_seconds, tuners[at:]))
        affordable = min(_closing_seconds(tuner), 0.8 * share * budget.remaining, budget.timeout)
        race = tuner.final_race(seconds, max(tuner.measurer.pacing.limit, affordable))
        if race is None:
            notes.append(f"the last race of {name} failed, so there are no times to report")
            return None
        if not tuner.default_works:
            notes.append(f"the default of {name} does not work, so the first schedule that did stands in for it")
        if race.verdict == "slower":
            notes.append(_WENT_BACK.format(f"the winner of {name}"))
        races[tuner] = race
    return races


def _defaults(plan: Plan) -> Selection:
    return {each: (each.default, "default") for task in plan.tasks for each in task.versions}


def tune_model(
    plan: Plan,
    tasks: Sequence[Task],
    samples: Sequence[Mapping],
    store: RecordStore,
    budget: Budget,
    usual: Plan | None = None,
) -> TuneResult:
    """`usual` is the plan that is built with no records, if that is another. The gain is measured against it."""
    budget.report("building the untuned model")
    defaults = _defaults(plan)
    untuned = assemble(plan, defaults)
    baseline = [(usual, assemble(usual, _defaults(usual)))] if usual else []
    feeds: list[Feed] = [ordered_inputs(untuned.inputs, sample) for sample in samples] or [invented_feed(plan, untuned)]
    try:
        shares = observe_sizes(plan, untuned, feeds)
    except ExecutionError as error:
        if samples:
            raise
        raise InputError(
            f"the model does not run on random inputs ({error}); supply real ones with --inputs or inputs="
        ) from None
    (first,) = profile_in_turns(plan, [untuned], feeds, budget.share(0.01, 1.0))
    if not tasks:
        return with_race(TuneResult(0, {}, None, None, (NOTHING_TO_TUNE,)), compare(first, first), {})

    # What follows the search is a build and a race to choose the winners, and perhaps both again to time them.
    needed = min(1.5 * _FINAL_RUNS * first.total, _MOST_FOR_CLOSING * (budget.seconds or math.inf))
    racing = max(budget.share(0.06, 8.0), needed)
    reserve = 0.8 * plan.build_seconds + racing + 0.3
    with _open_measurer(store, budget, reserve, executable_of(untuned).weights.size) as measurer:
        costs = {
            Tuner(each, measurer): first.tasks[task] * share for task in tasks for each, share in shares[task].items()
        }
        if budget.replay:
            return _replay(list(costs), measurer, budget)
        notes = _search(costs, max(first.total - sum(costs.values()), 1e-9), measurer, budget)

    budget.report("confirming the winners in the whole model", measurer.trials)
    selection = {task: choose(task, store) for task in defaults}
    selection = {task: defaults[task] if choice[1] == "default" else choice for task, choice in selection.items()}

    def differs(version: Task) -> bool:
        return selection[version][0].identity != defaults[version][0].identity

    def differing(among: Sequence[Task]) -> list[Task]:
        return [task for task in among if any(map(differs, shares[task]))]

    def build() -> Model:
        return assemble(plan, selection) if differing(plan.tasks) else untuned

    def go_back(losers: Sequence[Task], times: Profile) -> None:
        seconds = {
            each: times.tasks[task] * share / task.count for task in losers for each, share in shares[task].items()
        }
        selection.update({each: defaults[each] for each in seconds})
        store.add(*(record_of(each, defaults[each][0], BEST, seconds[each]) for each in seconds))

    tuned = build()
    if changed := differing(tasks):
        before, after = profile_in_turns(plan, [untuned, tuned], feeds, racing / 3)
        if losers := _losers(changed, before, after):
            go_back(losers, before)
            del tuned  # Its weights need not share the memory with a third model's.
            tuned = build()

    budget.report("timing the tuned model afresh", measurer.trials)
    seconds = 2 * racing / 3
    if budget.seconds:  # Whatever the builds left over goes to a surer comparison.
        left = budget.remaining - 2 * len(feeds) * first.total
        seconds = left if measurer.out_of_time() else min(left, seconds)
    models = [untuned] if tuned is untuned else [untuned, tuned]
    seconds = max(seconds, racing / 6) if len(baseline) + len(models) > 1 else min(seconds, budget.share(0.01, 1.0))
    profiles = profile_in_turns(plan, models, feeds, seconds, 1 if budget.seconds else USUAL_ROUNDS, baseline)
    before, after = profiles[len(baseline)], profiles[-1]
    whole = compare(profiles[0], after)
    if whole.verdict == "slower" and (changed := differing(tasks)):
        go_back(changed, before)
        notes.append(_WENT_BACK.format("the tuned model"))
    kernels = dict.fromkeys(tasks) | {task: compare(before, after, task) for task in differing(tasks)}
    return with_race(_result(measurer, budget, notes), whole, kernels)


def _losers(changed: Sequence[Task], before: Profile, after: Profile) -> Sequence[Task]:
    """The kernels that gain nothing in the whole model; all of them if the model is no faster with the others."""
    losers = [task for task in changed if after.tasks[task] > (1 - CLEAR_CHANGE) * before.tasks[task]]
    without = after.total - sum(after.tasks[task] - before.tasks[task] for task in losers)
    return losers if without < before.total else changed
