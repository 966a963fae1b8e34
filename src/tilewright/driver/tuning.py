"""Tunes kernels or a whole model, then confirms the winners where they will really run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from tilewright.driver.assemble import Selection, assemble
from tilewright.driver.budget import Budget, TuneResult
from tilewright.driver.plan import Plan
from tilewright.driver.profiling import Feed, invented_feed, observe_sizes, profile_in_turns
from tilewright.driver.sharing import share_out
from tilewright.errors import ExecutionError, InputError, UsageError
from tilewright.runtime.model import executable_of, ordered_inputs
from tilewright.search.crew import LocalCrew
from tilewright.search.lab import Lab, parse_replay_code
from tilewright.search.lookup import choose, record_of
from tilewright.search.records import BEST, Store
from tilewright.search.stopwatch import Pacing
from tilewright.search.task import Refused, Task
from tilewright.search.tuner import Tuner
from tilewright.tensor import Tensor

NOTHING_TO_TUNE = "there is nothing to tune: the model has no convolution, matrix product or other reduction"
_RACE_SECONDS = 0.012
_MAX_COLD_BYTES = 256 << 20
_CLEAR_GAIN = 0.99  # In the whole model. Less than this is as likely to be noise.

Given = Mapping[Tensor, np.ndarray]


@contextmanager
def _open_lab(store: Store, budget: Budget, reserve: float, cold_bytes: int = 0) -> Iterator[Lab]:
    """`reserve` is the seconds to leave for what follows the search."""
    limit = min(budget.timeout / 4, budget.share(1 / 120, 1.0))
    pacing = Pacing(_RACE_SECONDS, limit, budget.number, budget.repeat, budget.min_repeat_ms / 1000)
    crew = budget.crew or LocalCrew(budget.parallel)
    lab = Lab(crew, Store(False) if budget.replay else store, pacing, budget.timeout, budget.strategy, budget.seed)
    lab.cold_bytes, lab.on_trial = min(cold_bytes, _MAX_COLD_BYTES), budget.on_trial
    if budget.seconds and not budget.replay:
        lab.deadline, lab.grace = budget.started + budget.seconds - reserve, 0.05 * budget.seconds
    try:
        yield lab
    finally:
        if crew is not budget.crew:
            crew.close()


def _result(lab: Lab, budget: Budget, before: float | None, after: float | None, notes: list[str]) -> TuneResult:
    if lab.shortened and (budget.number > 1 or budget.repeat > 3 or budget.min_repeat_ms):
        notes.append("the requested repeat counts were reduced to fit the time")
    for cause, example in lab.examples.items():
        count, replay = lab.failures[cause], budget.spell_replay(example.replay)
        notes.append(
            f"the trial failed ({cause}): {example.detail}"
            if budget.replay
            else f"{count} trial{'s' * (count > 1)} failed ({cause}), as in {example.task}: "
            f"{example.detail.splitlines()[0][:300] if example.detail else cause}\n  to replay it: {replay}"
        )
    return TuneResult(lab.trials, dict(lab.failures), before, after, tuple(notes), dict(lab.examples))


def _replay(tuners: Sequence[Tuner], lab: Lab, budget: Budget) -> TuneResult:
    name, variant, choices = parse_replay_code(budget.replay or "")
    tuner = next((tuner for tuner in tuners if tuner.task.name == name and variant in tuner.task.variants), None)
    if tuner is None:
        raise UsageError(f"there is no task {name!r} with a variant {variant!r} to replay; keep the other options too")
    try:
        tuner.replay(tuner.task.grant(variant, choices, budget.timeout))
    except Refused as refusal:
        lab.note(tuner.task, refusal.point, refusal.cause, None, str(refusal))
    return _result(lab, budget, None, tuner.seconds or None, [] if lab.failures else ["the trial worked this time"])


def _search(costs: Mapping[Tuner, float | None], fixed: float, lab: Lab, budget: Budget) -> list[str]:
    notes = share_out(costs, fixed, lab, budget)
    for tuner in costs if lab.store.refresh() else ():
        tuner.defend()
    return notes


def tune_kernels(tasks: Mapping[Task, Given], store: Store, budget: Budget) -> TuneResult:
    """Each task comes with the inputs that are not to be made up, and weighs as its `count` calls."""
    with _open_lab(store, budget, reserve=budget.share(0.05, 1.0)) as lab:
        tuners = [Tuner(task, lab, given) for task, given in tasks.items()]
        if budget.replay:
            return _replay(tuners, lab, budget)
        notes = _search(dict.fromkeys(tuners), 0.0, lab, budget)
        working = [tuner for tuner in tuners if tuner.incumbent] or tuners[:1]
        before, after = sum(np.array(tuner.confirm()) * tuner.task.count for tuner in working).tolist()  # type: ignore[union-attr]
    return _result(lab, budget, before, after, notes)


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
        if samples:
            raise
        raise InputError(
            f"the model does not run on random inputs ({error}); supply real ones with --inputs or inputs="
        ) from None
    (first,) = profile_in_turns(plan, [untuned], feeds, budget.share(0.01, 1.0))
    if not tasks:
        return TuneResult(0, {}, first.total, first.total, (NOTHING_TO_TUNE,))

    confirming = max(budget.share(0.04, 8.0), 10 * first.total)
    reserve = 0.5 * build_seconds + confirming + 0.3
    with _open_lab(store, budget, reserve, executable_of(untuned).weights.size) as lab:
        costs = {Tuner(task, lab): first.tasks[task] for task in tasks}
        if budget.replay:
            return _replay(list(costs), lab, budget)
        notes = _search(costs, max(first.total - sum(costs.values()), 1e-9), lab, budget)

    budget.report("confirming the winners in the whole model", lab.trials)
    selection = {task: choose(task, store) for task in plan.tasks}
    selection = {task: defaults[task] if choice[1] == "default" else choice for task, choice in selection.items()}
    tuned = assemble(plan, selection)
    if budget.seconds and lab.out_of_time():  # Whatever the second build left over goes to a surer comparison.
        confirming = max(confirming / 2, budget.seconds - budget.elapsed - 2 * first.total)
    before, after = profile_in_turns(plan, [untuned, tuned], feeds, confirming)
    changed = [task for task in tasks if selection[task][0].identity != defaults[task][0].identity]
    losers = [task for task in changed if after.tasks[task] > _CLEAR_GAIN * before.tasks[task]]
    total = after.total - sum(after.tasks[task] - before.tasks[task] for task in losers)
    if total >= before.total or losers == changed:
        losers, total = changed, before.total
    store.add(*(record_of(task, defaults[task][0], BEST, before.tasks[task] / task.count) for task in losers))
    return _result(lab, budget, before.total, total, notes)
