"""Between tasks and records: writing a trial down, and finding the schedule to build."""

import contextlib
import math
import time
from typing import Literal

from tilewright.errors import ScheduleError
from tilewright.search.records import BEST, Record, RecordStore
from tilewright.search.task import Candidate, Point, Task

Origin = Literal["tuned", "estimated", "borrowed", "default"]
_MOST_TO_RECALL = 20_000  # Records of one family.


def record_of(
    task: Task, point: Point, outcome: str, seconds: float | None, detail: str = "", measured: bool = True
) -> Record:
    return Record(
        task.family,
        task.key,
        task.target.level,
        task.target.machine,
        task.threads,
        task.name,
        outcome,
        measured,
        seconds,
        point.variant,
        point.identity,
        list(task.expected_sizes.values()),
        point.choices,
        point.steps if outcome == BEST else [],
        detail,
        task.form,
        task.extents,
        round(time.time(), 3),
    )


def _fits(record: Record, task: Task) -> bool:
    return record.instructions == task.target.level and record.variant in task.variants and task.serves(record.sizes)


def is_exact(record: Record, task: Task) -> bool:
    return _fits(record, task) and record.key == (task.key, record.instructions, task.target.machine, task.threads)


def earlier_records(task: Task, store: RecordStore) -> list[Record]:
    """The trials of this very task, on this machine and at these sizes."""
    sizes = list(task.expected_sizes.values())
    records = store.of_family(task.family, _MOST_TO_RECALL)
    return [record for record in records if is_exact(record, task) and record.measured and record.sizes == sizes]


def similar_records(task: Task, store: RecordStore, count: int) -> list[tuple[Record, list[Record]]]:
    """The winner and all the trials of the same formula at the `count` nearest other shapes."""
    winners = [
        record
        for family in store.families_of_form(task.form)
        for record in store.winners(family)
        if _fits(record, task) and record.measured and not is_exact(record, task)
    ]

    def distance(record: Record) -> float:
        pairs = zip([record.threads, *record.extents], [task.threads, *task.extents], strict=False)
        return sum(abs(math.log(max(theirs, 1)) - math.log(max(ours, 1))) for theirs, ours in pairs)

    return [
        (winner, [r for r in store.of_family(winner.family, _MOST_TO_RECALL) if r.key == winner.key and r.measured])
        for winner in sorted(winners, key=distance)[:count]
    ]


def _runner_up(task: Task, store: RecordStore) -> list[Record]:
    """The fastest trial that fits, if the winner is of a variant that the task may not use, or no longer has."""
    if all(winner.variant in task.variants for winner in store.winners(task.family)):
        return []
    trials = [record for record in store.of_family(task.family, _MOST_TO_RECALL) if is_exact(record, task)]
    return sorted((record for record in trials if record.seconds), key=lambda record: record.seconds or 0)[:1]


def choose(task: Task, store: RecordStore) -> tuple[Candidate, Origin]:
    """The latest winner under the exact key, else the nearest one's choices, else the default."""
    winners = [r for r in store.winners(task.family) if is_exact(r, task) or (r.measured and _fits(r, task))]
    winners = winners or _runner_up(task, store)
    if not winners:
        return task.default, "default"
    record = max(
        reversed(winners),
        key=lambda r: (r.measured, r.threads == task.threads, r.formula == task.key, r.cpu == task.target.machine),
    )
    if record.formula == task.key and record.threads == task.threads:
        origin: Origin = "borrowed" if not is_exact(record, task) else "tuned" if record.measured else "estimated"
        with contextlib.suppress(ScheduleError):  # The steps may no longer fit, while the choices behind them do.
            if record.outcome != BEST:  # Only a winner's steps are kept.
                return task.propose(record.variant, record.choices), origin
            return task.restore(record.variant, record.choices, record.steps), origin
    try:
        return task.propose(record.variant, record.choices), "borrowed"
    except ScheduleError:
        return task.default, "default"


def why_missed(task: Task, store: RecordStore) -> str:
    """Why `choose` fell back on the default."""
    winners = store.winners(task.family)
    if any(_fits(record, task) and record.measured for record in winners):
        return "its record no longer gives a legal schedule"
    if any(_fits(record, task) for record in winners):
        return "only estimated, and for another CPU or thread count"
    if winners:
        return f"tuned only for {' and '.join(sorted({record.instructions for record in winners}))}"
    if any(_fits(record, task) for record in store.of_family(task.family, _MOST_TO_RECALL)):
        return "every trial failed"
    if store.unreadable(task.family):
        return "its records are damaged, or from a later release"
    if store.families_of_form(task.form):
        return "tuned only at other shapes or with other options"
    return "never tuned" if len(store) else "there are no records"
