"""Tuning when nothing can be timed: schedules are ranked by estimate, and recorded as such."""

import functools
import math
from collections.abc import Callable, Sequence

from tilewright.backends import backend_of
from tilewright.backends.interface import Reviewer
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.result import TuneResult
from tilewright.errors import CompileError, ScheduleError
from tilewright.search.lookup import record_of
from tilewright.search.records import BEST, RecordStore
from tilewright.search.task import Candidate, Task

_PLAUSIBLE = 1.5  # Variants estimated at more than this times the best are left out.


def estimate_only(tasks: Sequence[Task], store: RecordStore, reason: str, budget: Budget) -> TuneResult:
    """Records the default of each task, which is the best by estimate, unless its back end's reviewer knows better."""
    note = f"nothing was timed, because {reason}; schedules were ranked by estimate"
    reviewer = backend_of(tasks[0].target).reviewer() if tasks else None
    if reviewer is None:
        store.add(*(record_of(v, v.default, BEST, None, measured=False) for task in tasks for v in task.versions))
        return TuneResult(0, {}, None, None, (note,))

    def may_go_on(trials: float, deadline: float, done: int) -> bool:
        return done < trials and budget.elapsed < deadline

    compiled = 0
    for at, task in enumerate(tasks):
        budget.report(f"ranking the schedules of {task.name}", compiled)
        left = len(tasks) - at
        trials = (budget.trials - compiled) / left if budget.trials else math.inf
        deadline = budget.elapsed + (budget.seconds - budget.elapsed) / left if budget.seconds else math.inf
        best, count = _best_compiled(task, reviewer, functools.partial(may_go_on, trials, deadline))
        store.add(record_of(task, best, BEST, None, measured=False))
        compiled += count
    return TuneResult(0, {}, None, None, (f"{note}, and {compiled} of them by {reviewer.description}",))


def _best_compiled(task: Task, reviewer: Reviewer, may_go_on: Callable[[int], bool]) -> tuple[Candidate, int]:
    """Compiles the most promising candidate, then looks at its neighbours, until none could win. Counts them too."""
    waiting = {candidate.identity: candidate for candidate in task.plausible(_PLAUSIBLE)}
    scores: dict[str, float] = {}
    best, least = task.default, math.inf
    while waiting and may_go_on(len(scores)):
        candidate = waiting.pop(min(waiting, key=lambda identity: waiting[identity].cycles))
        if candidate.cycles >= least:  # The report can only make an estimate worse.
            break
        score = scores[candidate.identity] = candidate.cycles * _slowdown(task, candidate, reviewer)
        if score < least:
            best, least = candidate, score
        if score > candidate.cycles and (best is candidate or least == math.inf):
            for knob, options in candidate.offered.items():
                for option in (option for option in options if may_go_on(len(scores))):
                    other = task.propose(candidate.variant, candidate.choices | {knob: option})
                    waiting.update({} if other.identity in scores else {other.identity: other})
    return best, len(scores)


def _slowdown(task: Task, candidate: Candidate, reviewer: Reviewer) -> float:
    try:
        lowered = backend_of(task.target).lower(candidate.formula, candidate.schedule, task.target)
        return reviewer.slowdown(lowered.function, task.target)
    except (ScheduleError, CompileError):
        return math.inf
